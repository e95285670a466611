"""PyTorch's scaled_dot_product_attention: its choice of backend is the route."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from attest import Declined, Engine, Kernel, Numerics, Problem, Profile, Route, Tensor, serve

BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "math": SDPBackend.MATH,
}
TYPES = {"bfloat16": torch.bfloat16, "half": torch.float16, "float": torch.float32}
FEATURES = ("gqa", "causal", "right-bound", "window", "bottom-right", "bias")
HEAD_SIZES = ((8, 8), (13, 13), (32, 32), (64, 64), (80, 80), (128, 128), (192, 128), (256, 256))
# A larger buffer is mostly gaps, and only its elements are copied to a GPU.
WHOLE_UPLOAD_BYTES = 1 << 28


class PyTorch(Engine):
    version = f"PyTorch {torch.__version__}"

    def __init__(self, device: str, backends: Sequence[str]) -> None:
        self.device = torch.device(device)
        self.backends = backends
        offered = [name for name in backends if self.device.type != "cpu" or name in ("flash", "math")]
        self.profiles = [Profile(self.name_of(name), list(TYPES), HEAD_SIZES, optional=FEATURES) for name in offered]

    def name_of(self, backend: str) -> str:
        return f"torch/{self.device.type}/{backend}"

    def route(self, problem: Problem) -> Route:
        backend = self.choose(problem)
        numerics = numerics_of(self.device.type, backend, problem.tensors["q"].type)
        return Route([Kernel(self.name_of(backend), f"{torch.__version__}+{torch.version.git_version}")], numerics)

    def choose(self, problem: Problem) -> str:
        problem.allow_only(FEATURES)
        problem.common_type(TYPES)
        bias = problem.tensors.get("attn_mask")
        if bias and bias.type not in ("float", problem.tensors["q"].type):
            raise Declined("data_type", f"attn_mask is {bias.type}")
        mask = None
        if needs_mask(problem):
            dims = (problem.batches, problem.q_heads, problem.max_queries, problem.max_keys)
            mask = self.stand_in(dims, 1, (bias or problem.tensors["q"]).type)
        inputs = [
            self.stand_in(each.dims, each.strides[3], each.type) for each in map(problem.tensors.__getitem__, "qkv")
        ]
        with sdpa_kernel([BACKENDS[name] for name in self.backends]), warnings.catch_warnings(record=True) as reasons:
            warnings.simplefilter("always")
            try:
                choice = torch._fused_sdp_choice(*inputs, **keywords(problem, mask))
            except RuntimeError as error:
                detail = " ".join(str(each.message).split(" (Triggered")[0] for each in reasons)
                raise Declined("no_backend", detail or str(error)) from error
        return next(name for name, backend in BACKENDS.items() if int(backend) == choice)

    def stand_in(self, dims: Sequence[int], column_stride: int, type_name: str) -> torch.Tensor:
        """All that the choice looks at, in the memory of one row."""
        strides = (0, 0, 0, min(column_stride, 2))
        return torch.empty_strided(dims, strides, dtype=TYPES[type_name], device=self.device)

    def run(self, problem: Problem, files: Mapping[int, Path]) -> None:
        def load(port: str) -> torch.Tensor:
            tensor = problem.tensors[port]
            flat = mapped(tensor, files[tensor.uid])
            if tensor.bytes <= WHOLE_UPLOAD_BYTES:
                flat = flat.to(self.device)
            return flat.as_strided(tensor.dims, tensor.strides).to(self.device)

        mask = self.additive_mask(problem, load) if needs_mask(problem) else None
        with sdpa_kernel(BACKENDS[self.choose(problem)]):
            result = torch.nn.functional.scaled_dot_product_attention(*map(load, "qkv"), **keywords(problem, mask))
        out = problem.tensors["o"]
        mapped(out, files[out.uid]).as_strided(out.dims, out.strides).copy_(result.cpu())

    def additive_mask(self, problem: Problem, load: Callable[[str], torch.Tensor]) -> torch.Tensor:
        rows, keys = problem.max_queries, problem.max_keys
        centre = keys - rows if problem.bottom_right else 0
        visible = torch.ones(rows, keys, dtype=torch.bool, device=self.device)
        if problem.right_bound is not None:
            visible = visible.tril(centre + min(problem.right_bound, rows + keys))
        if problem.left_bound is not None:
            visible = visible.triu(centre + 1 - min(problem.left_bound, rows + keys))
        zero = torch.zeros((), dtype=TYPES[problem.tensors["q"].type], device=self.device)
        bias = load("attn_mask") if "attn_mask" in problem.tensors else zero
        mask = torch.where(visible, bias, -torch.inf).contiguous()
        return mask.expand(problem.batches, problem.q_heads, rows, keys)


def numerics_of(device: str, backend: str, type_name: str) -> Numerics:
    if backend == "math":  # works in fp32 throughout, and puts a root of the scale on each of Q and K
        return Numerics(weights="float", scaled_query="float")
    if device == "cpu":  # the bf16 dot products of AVX-512 and AMX take subnormals for 0
        return Numerics(flushes_subnormals=type_name == "bfloat16" and torch.cpu._is_avx512_bf16_supported())
    # The efficient backend splits an fp32 operand into two of tf32, whose smallest step is 2^-136.
    return Numerics(flushes_subnormals=backend == "cudnn" or (backend == "efficient" and type_name == "float"))


def needs_mask(problem: Problem) -> bool:
    """`is_causal` can say only top-left causal."""
    return not set(problem.features) <= {"gqa", "causal"}


def keywords(problem: Problem, mask: torch.Tensor | None) -> dict[str, Any]:
    return {
        "attn_mask": mask,
        "is_causal": mask is None and problem.right_bound == 0,
        "scale": problem.scale,
        "enable_gqa": "gqa" in problem.features,
    }


def mapped(tensor: Tensor, path: Path) -> torch.Tensor:
    dtype = TYPES[tensor.type]
    return torch.from_file(str(path), shared=True, size=tensor.bytes // dtype.itemsize, dtype=dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="a PyTorch device, such as cpu or cuda")
    parser.add_argument("--backend", action="append", choices=BACKENDS, help="enable only these; may be repeated")
    parser.add_argument("--threads", type=int, default=1, help="on the CPU; attest starts an adapter for each job")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    serve(lambda _arch: PyTorch(arguments.device, arguments.backend or list(BACKENDS)))


if __name__ == "__main__":
    main()
