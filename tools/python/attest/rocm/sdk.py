"""The headers and device libraries that hipcc compiles with, gathered in the cache from what is installed."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import ModuleType

from attest.rocm import cache, environment, llvm, needs

# ROCm has a library of one constant for each setting, and clang links those that its flags choose. Triton has none.
_SWITCHES = {
    "daz_opt": "daz_opt",
    "unsafe_math": "unsafe_math_opt",
    "finite_only": "finite_only_opt",
    "correctly_rounded_sqrt": "correctly_rounded_sqrt32",
}
_CONSTANTS: dict[str, dict[str, str]] = {
    **{f"oclc_{file}_on": {name: "i8 1"} for file, name in _SWITCHES.items()},
    **{f"oclc_{file}_off": {name: "i8 0"} for file, name in _SWITCHES.items()},
    **{f"oclc_abi_version_{version}": {"ABI_version": f"i32 {version}"} for version in (400, 500, 600)},
    "oclc_wavefrontsize64_on": {"wavefrontsize64": "i8 1", "wavefrontsize_log2": "i32 6"},
    "oclc_wavefrontsize64_off": {"wavefrontsize64": "i8 0", "wavefrontsize_log2": "i32 5"},
    "oclc_isa_version_90a": {"ISA_version": "i32 9010"},
    "oclc_isa_version_942": {"ISA_version": "i32 9402"},
    "oclc_isa_version_950": {"ISA_version": "i32 9500"},
    "opencl": {},
    "hip": {},
}


def hip_version() -> str:
    """The version of the headers, as MAJOR.MINOR.PATCH."""
    text = (needs.require("hip-headers") / "hip/hip_version.h").read_text()
    return ".".join(re.findall(r"#define HIP_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", text))


def _gather_headers(into: Path) -> None:
    headers, fallback = needs.require("hip-headers"), environment.home() / "fallback"
    shutil.copytree(environment.home() / "include", into / "shims")
    if headers.is_relative_to(environment.real_rocm()):
        (into / "include").symlink_to(headers)
        shutil.copytree(fallback / "thrust", into / "fallback/thrust")
        return
    # One tree, so that Debian's few headers find their newer neighbours.
    shutil.copytree(needs.DEBIAN_HEADERS, into / "include/hip")
    shutil.copytree(headers / "hip", into / "include/hip", dirs_exist_ok=True)
    shutil.copytree(fallback, into / "include", dirs_exist_ok=True)


def _gather_device_libraries(into: Path) -> None:
    shutil.copytree(needs.require("device-libraries"), into)
    for name, constants in _CONSTANTS.items():
        if not (into / f"{name}.bc").exists():
            source = "".join(
                f"@__oclc_{constant} = linkonce_odr hidden local_unnamed_addr addrspace(4) constant {value}\n"
                for constant, value in constants.items()
            )
            flags = ["--target=amdgcn-amd-amdhsa", "-nogpulib", "-w", "-x", "ir", "-emit-llvm", "-c", "-", "-o"]
            subprocess.run([llvm.program("clang++"), *flags, into / f"{name}.bc"], input=source, text=True, check=True)


@functools.cache
def folder() -> Path:
    """Its name stands for the compiler, the headers and the libraries, and not for where attest is installed."""
    home = environment.home()
    key = [
        str(needs.require("compiler").stat().st_size),
        subprocess.check_output([needs.require("compiler"), "-dumpversion"]),
        hip_version(),
        str(
            needs.require("hip-headers") if needs.require("hip-headers").is_relative_to(environment.real_rocm()) else ""
        ),
        (needs.require("device-libraries") / "ocml.bc").read_bytes(),
        repr(_CONSTANTS),
        *cache.contents(home, cache.files_under(home / "include") + cache.files_under(home / "fallback")),
    ]

    def gather(into: Path) -> None:
        _gather_headers(into)
        _gather_device_libraries(into / "amdgcn/bitcode")

    return cache.entry("sdk", cache.digest(key), gather)


def include_flags() -> list[str]:
    sdk = folder()
    return [f"-isystem{sdk / name}" for name in ("shims", "include", "fallback") if (sdk / name).exists()]


def offer_device_libraries(_: ModuleType) -> None:
    """MLIR looks for them under $ROCM_PATH. That becomes a likeness of the ROCm-shaped folder which has them."""
    home = environment.home()

    def link(into: Path) -> None:
        for part in (*home.iterdir(), folder() / "amdgcn"):
            (into / part.name).symlink_to(part)

    os.environ["ROCM_PATH"] = str(cache.entry("homes", cache.digest([str(home), folder().name]), link))
