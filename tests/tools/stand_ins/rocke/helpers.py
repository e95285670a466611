"""rocKE's compiler, as far as its adapter calls it. The result is not a code object."""

from types import SimpleNamespace


def compile_kernel(kernel, *, arch):
    return SimpleNamespace(kernel_name=kernel, hsaco=f"{kernel} for {arch}".encode())
