"""Dresses a PyTorch for the CPU as a PyTorch for ROCm. The stand-in has already made its memory device memory."""

import os
from types import ModuleType
from typing import Any

from attest.rocm import environment, torch_cuda, torch_tensors

# The release whose interface the stand-in serves. It needs no headers to be installed.
_HIP_VERSION = "7.1.25424"


def _dress_operators(library: Any) -> None:
    """Calls of a library's own operator come with CPU tensors, and must reach what it registered for "CUDA"."""
    register = library.impl
    for_gpu: set[tuple[str, str]] = set()

    def impl(self: Any, op_name: object, fn: object, dispatch_key: str = "", **options: object) -> None:
        key, operator = dispatch_key or self.dispatch_key, (self.ns, str(op_name))
        # PyTorch's own operators keep their code for the CPU.
        if key == "CUDA" and not self.ns.startswith(("aten", "_")):
            for_gpu.add(operator)
            register(self, op_name, fn, "CPU", **(options | {"allow_override": True}))
        elif key != "CPU" or operator not in for_gpu:
            register(self, op_name, fn, dispatch_key, **options)

    library.impl = impl


def dress(torch: ModuleType) -> None:
    # Inductor would generate code for the CPU, and Dynamo would trace the dressing. Compiled functions run as written.
    os.environ["TORCH_COMPILE_DISABLE"] = "1"
    os.environ.setdefault("PYTORCH_ROCM_ARCH", environment.architecture())
    torch.version.hip = _HIP_VERSION
    torch.version.cuda = None
    torch_tensors.dress()
    torch_cuda.dress()
    _dress_operators(torch.library.Library)
