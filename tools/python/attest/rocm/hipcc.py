"""hipcc on clang 22. Host and device code are compiled apart: each is cached, and a needless pass is left out."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from attest.replies import Unsupported
from attest.rocm import cache, command_line, environment, llvm, sdk, torch_headers
from attest.rocm.command_line import CommandLine, Flag, words

_CLANG = llvm.program("clang++")
# These ask for something other than an object or a program, and go to clang in one piece.
_OTHER_PRODUCTS = (
    *("-E", "-S", "-M", "-MM", "-fsyntax-only", "-emit-llvm", "-fgpu-rdc", "-save-temps", "--save-temps", "-###"),
    *("--genco", "--cuda-device-only", "--offload-device-only", "--cuda-host-only", "--offload-host-only"),
)
# Padding in a kernel's argument struct is then the same in every run.
_HOST_FLAGS = ["-Xarch_host", "-ftrivial-auto-var-init=pattern"]
# A host object that has kernels or device variables refers to its device code by this name.
_DEVICE_CODE_ASSEMBLY = """
.globl __hip_fatbin
.section .hip_fatbin, "a"
.p2align 12
__hip_fatbin: .incbin "device.hipfb"
.section .note.GNU-stack, "", @progbits
"""


class Failed(Exception):
    """A tool failed, and this is what it said."""


def _run(command: Sequence[str | Path], cwd: Path | None = None) -> None:
    result = subprocess.run(command, cwd=cwd, stderr=subprocess.PIPE, text=True, errors="replace", check=False)
    if result.returncode:
        raise Failed(result.stderr or f"error: {command[0]} ended with status {result.returncode}\n")
    sys.stderr.write(result.stderr)


def _hip_compiler() -> list[str]:
    folder = sdk.folder()
    paths = [f"--rocm-path={folder}", f"--hip-path={folder}", f"--hip-version={sdk.hip_version()}"]
    return [_CLANG, *paths, *sdk.include_flags(), "-Qunused-arguments"]


def _hip_flags(line: CommandLine) -> list[Flag]:
    architecture = f"--offload-arch={environment.architecture()}"
    renamed = {"--offload-arch=native": architecture, "--genco": "--cuda-device-only"}
    home = environment.home()
    ours = (f"-isystem{home}/include", f"-I{home}/include", f"--rocm-path={home}", f"--hip-path={home}", "-c")
    flags = [(renamed.get(f[0], f[0]).replace("--amdgpu-target=", "--offload-arch="), *f[1:]) for f in line.flags]
    flags = [flag for flag in flags if flag[0] not in ours]
    if not any(flag[0].startswith("--offload-arch=") for flag in flags):
        flags.append((architecture,))
    if not any(flag[0].startswith("-O") for flag in flags):
        flags.append(("-O3",))
    return torch_headers.arranged(flags)


def _compile_side(side: list[str], flags: list[Flag], source: str, rest: list[str]) -> None:
    # Without an identifier made from its path, a source gives the same code object in any folder.
    compiler = [*_hip_compiler(), "-fuse-cuid=none", *side, "-x", "hip"]
    command = ["ccache", *compiler, *words(flags), "-c", source, *rest]
    if header := torch_headers.precompiled(compiler, flags, Path(source)):
        try:
            return _run([*command, "-include-pch", str(header), "-Xclang", "-fno-pch-timestamp"])
        except Failed:
            # The header declares more than the source asked for, which can clash. Only the plain build may fail it.
            pass
    return _run(command)


def _compile_device_side(flags: list[Flag], source: str, scratch: Path) -> None:
    """Makes device.o, which holds the code object as data."""
    rule = f"{scratch}/device.d"
    # The driver writes no dependency file for device code, so ask the compiler proper. The name must not be hashed.
    asked = [f"-Xclang={word}" for word in ("-dependency-file", rule)]
    os.environ["CCACHE_IGNOREOPTIONS"] = f"-Xclang={rule}"
    _compile_side(["--cuda-device-only"], flags, source, ["-MD", "-MF", rule, *asked, "-o", f"{scratch}/device.hipfb"])
    (scratch / "device.s").write_text(_DEVICE_CODE_ASSEMBLY)
    _run([_CLANG, "-c", "device.s"], cwd=scratch)


def _compile(line: CommandLine, source: str, output: Path) -> None:
    flags = _hip_flags(line)
    # An extension's host code is glue: optimising it would cost more time than it could ever save.
    is_extension = any(Path(re.sub("^(-I|-isystem)", "", flag[0]), "Python.h").exists() for flag in flags)
    host_flags = [*flags, ("-O0",)] if is_extension else flags
    with tempfile.TemporaryDirectory(prefix="attest-hipcc-") as name:
        scratch = Path(name)
        # ccache learns from the dependency file which headers to hash.
        rule = [flag for flag in line.dependency_flags if flag[0] not in ("-MD", "-MMD")]
        default = output.with_suffix(".d") if line.dependency_flags else scratch / "host.d"
        named = [] if any(flag[0].startswith("-MF") for flag in rule) else ["-MF", str(default)]
        host = scratch / "host.o"
        target = [] if any(flag[0].startswith(("-MT", "-MQ")) for flag in rule) else ["-MQ", str(output)]
        _compile_side(
            ["--cuda-host-only", *_HOST_FLAGS],
            host_flags,
            source,
            ["-MD", *words(rule), *named, *target, "-o", str(host)],
        )
        whole = host
        if b"__hip_fatbin\0" in host.read_bytes():
            _compile_device_side(flags, source, scratch)
            whole = scratch / "both.o"
            _run([llvm.program("ld.lld"), "-r", host, scratch / "device.o", "-o", whole])
        # Every object has these names.
        hidden = ["--localize-symbol=__hip_fatbin", "--localize-symbol=__hip_cuid_"]
        _run([llvm.program("llvm-objcopy"), *hidden, whole, output])


def _link_flags() -> list[str]:
    return ["-fuse-ld=lld", "-no-hip-rt", f"-L{environment.home()}/lib", "-lamdhip64"]


def _in_one_piece(line: CommandLine) -> None:
    inputs = [
        word
        for flag in line.inputs
        for word in (("-x", line.languages[flag[0]], *flag, "-x", "none") if flag[0] in line.languages else flag)
    ]
    is_hip = "hip" in line.languages.values()
    flags = [*words(_hip_flags(line)), *_HOST_FLAGS] if is_hip else words(line.flags)
    stop = ["-c"] if line.has("-c", "--genco") else []
    output = ["-o", line.output] if line.output else []
    _run(
        [
            *_hip_compiler(),
            *flags,
            *stop,
            *words(line.dependency_flags),
            *inputs,
            *output,
            *(_link_flags() if inputs else []),
        ]
    )


def _probe(line: CommandLine) -> None:
    """Builds try each of their flags on an empty source, every time. One success is remembered."""
    cache.entry(
        "probes",
        cache.digest([sdk.folder().name, environment.architecture(), repr(line)]),
        lambda _: _in_one_piece(line),
    )


def _build(line: CommandLine) -> None:
    sources = [source for source, language in line.languages.items() if language == "hip"]
    if sources == [os.devnull] and line.output == os.devnull:
        _probe(line)
    elif (
        not sources
        or sources != list(line.languages)
        or "-" in sources
        or line.output == os.devnull
        or line.has(*_OTHER_PRODUCTS)
    ):
        _in_one_piece(line)
    elif line.has("-c"):
        if line.output and len(sources) > 1:
            raise Failed("hipcc: error: -c with -o takes one source\n")
        for source in sources:
            _compile(line, source, Path(line.output or f"{Path(source).stem}.o"))
    else:
        with tempfile.TemporaryDirectory(prefix="attest-hipcc-") as scratch:
            objects = {source: f"{scratch}/{index}.o" for index, source in enumerate(sources)}
            for source, output in objects.items():
                _compile(line, source, Path(output))
            inputs = [objects.get(word, word) for word in words(line.inputs)]
            _run(
                [
                    _CLANG,
                    "-Qunused-arguments",
                    *words(line.flags),
                    *inputs,
                    "-o",
                    line.output or "a.out",
                    *_link_flags(),
                ]
            )


def _record(message: str) -> None:
    """Lets an engine tell a library that failed to build from one that refused a request."""
    if path := os.environ.get("ATTEST_COMPILE_ERRORS"):
        lines = re.sub(r"\x1b\[[0-9;]*[mK]", "", message).splitlines()
        with open(path, "a") as errors:
            errors.write(next((line for line in lines if "error:" in line), lines[0]) + "\n")


def main(arguments: list[str]) -> int:
    is_probe = "-E" in arguments or os.devnull in arguments
    try:
        os.environ |= {
            "CCACHE_DIR": str(environment.cache() / "ccache"),
            "CCACHE_DEPEND": "1",
            "CCACHE_PCH_EXTSUM": "1",
            "CCACHE_COMPILERCHECK": f"string:{sdk.folder().name}",
            # Generated headers are only a moment old when they are compiled.
            "CCACHE_SLOPPINESS": "pch_defines,time_macros,include_file_mtime,include_file_ctime",
        }
        if arguments == ["--version"]:
            print(f"HIP version: {sdk.hip_version()}-0", flush=True)
        _build(command_line.parse(arguments))
        return 0
    except Failed as failure:
        message = str(failure)
    except (Unsupported, OSError) as problem:
        message = f"hipcc: error: {problem}\n"
    sys.stderr.write(message)
    if not is_probe:
        _record(message)
    return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
