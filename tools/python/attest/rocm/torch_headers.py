"""PyTorch's C++ headers: where they are, and a precompiled form, since reading them is most of an extension's build."""

import json
import re
import shlex
import subprocess
from pathlib import Path

from attest.rocm import cache, environment
from attest.rocm.command_line import Flag, words

_PRECOMPILED = "#include <torch/extension.h>\n#include <ATen/hip/HIPContext.h>\n"
_LARGE = ("torch/extension.h", "torch/all.h", "torch/python.h", "torch/torch.h")
_DIRECTIVE = re.compile(r'^[ \t]*#[ \t]*(?:include[ \t]*[<"]([^>"]+)|(?:define|undef)[ \t]+(\w+))', re.MULTILINE)


def _folder(flag: Flag) -> Path | None:
    found = re.fullmatch(r"(?:-I|-isystem)(.+)", flag[0])
    return Path(found[1]) if found else None


def _package(flag: Flag) -> Path | None:
    """The torch package, if this flag names one of its include folders."""
    folder = _folder(flag)
    above = [folder, *folder.parents] if folder else []
    return next((path.parent for path in above if path.parts[-2:] == ("torch", "include")), None)


def arranged(flags: list[Flag]) -> list[Flag]:
    """Puts PyTorch's folders behind the shims, and in one order: some builds give them in a random one."""
    package = next(filter(None, map(_package, flags)), None)
    if not package:
        return flags
    # conda keeps the headers beside the libraries that the package links to.
    root = (
        package / "include"
        if (package / "include/ATen").exists()
        else (package / "lib/libc10.so").resolve().parents[1] / "include"
    )
    # An inline is_cuda() must not bind to libtorch's copy.
    added = [f"-isystem{root}", f"-isystem{root}/torch/csrc/api/include", "-fvisibility-inlines-hidden"]
    return [flag for flag in flags if not _package(flag)] + [(word,) for word in added]


def _macros_before_torch(source: Path, folders: list[Path]) -> set[str] | None:
    """The macros that a source defines before it includes one of the large headers, or None if it includes none."""
    macros: set[str] = set()
    seen: set[Path] = set()

    def reaches_torch(path: Path) -> bool:
        seen.add(path.resolve())
        for header, macro in _DIRECTIVE.findall(path.read_text(errors="replace")):
            if header in _LARGE:
                return True
            macros.add(macro)
            found = next((f / header for f in (path.parent, *folders) if header and (f / header).is_file()), None)
            if found and found.resolve() not in seen and reaches_torch(found):
                return True
        return False

    return macros if reaches_torch(source) else None


def _stamps(files: list[str]) -> list[list[int] | None]:
    found = [Path(file).stat() if Path(file).exists() else None for file in files]
    return [[stat.st_size, stat.st_mtime_ns] if stat else None for stat in found]


def _survey(command: list[str]) -> tuple[str, set[str]]:
    """A digest of the headers that `command` would precompile, and each name in them that could be a macro."""
    path = environment.cache() / "pch" / f"{cache.digest(command)}.json"
    with cache.locked(path):
        survey = json.loads(path.read_text()) if path.exists() else None
        if not survey or survey["stamps"] != _stamps(survey["files"]):
            rule = subprocess.run([*command, "-M", "-"], input=_PRECOMPILED, text=True, capture_output=True, check=True)
            files = shlex.split(rule.stdout.replace("\\\n", " "))[1:]
            texts = [Path(file).read_text(errors="replace") for file in files]
            code = re.sub(r"//[^\n]*", "", "\n".join(texts))
            names = sorted(set(re.findall(r"\w+", code)))
            survey = {"files": files, "stamps": _stamps(files), "digest": cache.digest(texts), "names": names}
            path.with_suffix(".partial").write_text(json.dumps(survey))
            path.with_suffix(".partial").rename(path)
    return survey["digest"], set(survey["names"])


def _is_shared(flag: Flag) -> bool:
    """Whether this flag bears on PyTorch's headers, and not only on the extension's own code."""
    if flag[0].startswith("-I"):
        return any(Path(flag[0][2:], header).exists() for header in ("pybind11/pybind11.h", "Python.h"))
    return not flag[0].startswith(("-W", "-mllvm"))


def _macro(flag: Flag) -> str | None:
    return flag[0][2:].partition("=")[0] if flag[0].startswith(("-D", "-U")) else None


def precompiled(compiler: list[str], flags: list[Flag], source: Path) -> Path | None:
    """The precompiled header that suits this source and these flags, if one does. Modules of a library share it."""
    own_folders = [Path(flag[0][2:]) for flag in flags if flag[0].startswith("-I") and not _is_shared(flag)]
    macros = _macros_before_torch(source, own_folders)
    if macros is None or any(flag[0] in ("-include", "-imacros") for flag in flags):
        return None

    shared = list(filter(_is_shared, flags))
    try:
        # The few macros that choose what PyTorch includes are the same for every extension.
        headers, names = _survey([*compiler, *words([f for f in shared if _macro(f) in (None, "USE_ROCM")])])
        if macros & names:
            return None
        command = [*compiler, *words([flag for flag in shared if _macro(flag) is None or _macro(flag) in names])]
        key = cache.digest([headers, *command])
        header = cache.entry(
            "pch", cache.digest([_PRECOMPILED]), lambda into: (into / "torch.h").write_text(_PRECOMPILED)
        )

        def build(into: Path) -> None:
            emit = [
                "-S",
                "-emit-llvm",
                "-fpch-instantiate-templates",
                "-Xclang",
                "-emit-pch",
                "-Xclang",
                "-fno-pch-timestamp",
            ]
            subprocess.run(
                [*command, *emit, header / "torch.h", "-o", into / "torch.pch"], capture_output=True, check=True
            )
            # ccache reads this in place of the large file.
            (into / "torch.pch.sum").write_text(key)

        return cache.entry("pch", key, build) / "torch.pch"
    except subprocess.CalledProcessError:
        # Compiling the source itself will say what is wrong.
        return None
