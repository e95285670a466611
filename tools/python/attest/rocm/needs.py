"""What must be installed. As a program, it prints NAME, yes or no, and what was found or what to install."""

import importlib.util
import shutil
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from attest.replies import Unsupported
from attest.rocm import environment, llvm

DEBIAN_HEADERS = Path("/usr/include/hip")
_TRITON = "triton==3.7.1"
_LLVM_PACKAGES = {"clang++": "clang-22", "ld.lld": "lld-22", "llvm-objcopy": "llvm-22"}
# The module that AITER imports, and the package that holds it.
_AITER_PACKAGES = {
    name: name for name in ("einops", "numpy", "packaging", "pandas", "psutil", "pybind11", "setuptools")
}
_AITER_PACKAGES |= {"yaml": "pyyaml", "flydsl": "flydsl==0.3.1", "triton": _TRITON}


def _package(name: str) -> Path | None:
    """Finds a package without the cost of importing it."""
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def _pip(*packages: str) -> str:
    return f"{sys.executable} -m pip install {' '.join(packages)}"


def _in_triton(path: str) -> Path | None:
    triton = _package("triton")
    return triton / "backends/amd" / path if triton and (triton / "backends/amd" / path).exists() else None


def _compiler() -> Path:
    missing = [package for program, package in _LLVM_PACKAGES.items() if not llvm.is_installed(program)]
    missing += [] if shutil.which("ccache") else ["ccache"]
    if missing:
        elsewhere = "conda install -c conda-forge clangxx=22 lld=22 llvm-tools=22 ccache"
        raise Unsupported(f"hipcc cannot compile: apt-get install {' '.join(missing)}, or {elsewhere}")
    return Path(llvm.program("clang++"))


def _hip_headers() -> Path:
    real = environment.real_rocm() / "include"
    if (real / "hip/hip_bf16.h").exists():
        return real
    runtime = _in_triton("include/hip/hip_runtime.h")
    steps = [] if runtime else [_pip(_TRITON)]
    steps += [] if (DEBIAN_HEADERS / "hip_fp16.h").exists() else ["apt-get install libamdhip64-dev"]
    if steps or not runtime:
        raise Unsupported(f"HIP's headers are missing: install ROCm 6 or later, or run {' and '.join(steps)}")
    return runtime.parent.parent


def _device_libraries() -> Path:
    real = environment.real_rocm() / "amdgcn/bitcode/ocml.bc"
    if not (library := real if real.exists() else _in_triton("lib/ocml.bc")):
        raise Unsupported(f"ROCm's device libraries are missing: install ROCm 6 or later, or run {_pip(_TRITON)}")
    return library.parent


def _torch() -> Path:
    if not (torch := _package("torch")):
        raise Unsupported(f"PyTorch is missing (a build for the CPU will do): {_pip('torch')}")
    return torch


def _triton() -> Path:
    if not (driver := _in_triton("driver.py")):
        raise Unsupported(f"Triton is missing: {_pip(_TRITON)}")
    if not (shutil.which("gcc") or shutil.which("clang")):
        raise Unsupported("Triton needs a C compiler: apt-get install gcc")
    return driver.parents[2]


def _python_headers() -> Path:
    folder = Path(sysconfig.get_path("include", scheme="posix_prefix"))
    if not (folder / "Python.h").exists():
        raise Unsupported("Python's headers are missing, which Triton and extensions need: apt-get install python3-dev")
    return folder


def _aiter_packages() -> Path:
    missing = [package for module, package in _AITER_PACKAGES.items() if not _package(module)]
    if missing:
        raise Unsupported(f"packages that AITER imports are missing: {_pip(*missing)}")
    if not shutil.which("ninja"):
        raise Unsupported("AITER builds with Ninja, which is missing: apt-get install ninja-build")
    return Path(sys.executable)


NEEDS: dict[str, Callable[[], Path]] = {
    "compiler": _compiler,
    "hip-headers": _hip_headers,
    "device-libraries": _device_libraries,
    "python-headers": _python_headers,
    "torch": _torch,
    "triton": _triton,
    "aiter-packages": _aiter_packages,
}


def require(name: str) -> Path:
    """Where this need was found. Raises Unsupported, saying what to install, if it was not."""
    return NEEDS[name]()


def main() -> None:
    for name in NEEDS:
        try:
            print(name, "yes", require(name), sep="\t")
        except Unsupported as missing:
            print(name, "no", missing, sep="\t")


if __name__ == "__main__":
    main()
