"""A mock of rocKE's compiler. Its IR is the name of a kernel in kernels.hip, and that file's macros."""

import subprocess
from pathlib import Path
from types import SimpleNamespace


def compile_kernel(kernel, *, arch, backend):
    name, macros = kernel
    flags = ["-O1", "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib", "-o", "-"]
    flags += [f"--offload-arch={arch}", *(f"-D{macro}={int(value)}" for macro, value in macros.items())]
    code = subprocess.check_output(["clang-22", *flags, Path(__file__).with_name("kernels.hip")])
    return SimpleNamespace(kernel_name=name, hsaco=code)
