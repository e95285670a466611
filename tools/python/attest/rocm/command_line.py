"""A compiler's command line, sorted into the parts that hipcc treats differently."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

_HIP_SUFFIXES = (".hip", ".cu", ".cpp", ".cc", ".cxx")
_JOINED = ("-I", "-D", "-U", "-L", "-l", "-isystem", "-idirafter", "-iquote")
_PAIRED = (
    *("-mllvm", "-Xclang", "-Xarch_host", "-Xarch_device", "-Xlinker", "-Xassembler", "-Xpreprocessor"),
    *("-Xoffload-linker", "-include", "-imacros", "-isysroot", "-target", "--param", "-MF", "-MT", "-MQ", "-u", "-z"),
)
_FOR_LINKER = ("-L", "-l", "-Wl,", "-Xlinker", "-shared", "-static", "-rdynamic", "-fuse-ld", "-z", "--hip-link")
_FOR_MAKE = ("-MD", "-MMD", "-MF", "-MT", "-MQ", "-MP")
# With these, clang 22 takes minutes over one kernel of Composable Kernel.
_DROPPED = ("amdgpu-early-inline-all", "amdgpu-function-calls")

# An option with its value, as one word where the compiler takes that.
Flag = tuple[str, ...]


def words(flags: list[Flag]) -> list[str]:
    return [word for flag in flags for word in flag]


@dataclass
class CommandLine:
    flags: list[Flag] = field(default_factory=list)
    dependency_flags: list[Flag] = field(default_factory=list)
    # Files and the linker's flags, in order.
    inputs: list[Flag] = field(default_factory=list)
    # The language of each input that is a source.
    languages: dict[str, str] = field(default_factory=dict)
    output: str | None = None

    def has(self, *names: str) -> bool:
        return any(flag[0] in names for flag in self.flags)


def parse(arguments: list[str]) -> CommandLine:
    line, language = CommandLine(), "none"
    rest = iter(
        word
        for argument in arguments
        for word in (shlex.split(Path(argument[1:]).read_text()) if argument.startswith("@") else [argument])
    )
    for word in rest:
        flag: Flag = (
            (word, next(rest, "")) if word in _PAIRED else (word + next(rest, ""),) if word in _JOINED else (word,)
        )
        if word.startswith("-x"):
            language = word[2:] or next(rest, "none")
        elif word.startswith("-o"):
            line.output = word[2:] or next(rest, "")
        elif word == "-" or not word.startswith("-"):
            line.inputs.append(flag)
            if language != "none":
                line.languages[word] = "hip" if language == "cu" else language
            elif word.endswith((*_HIP_SUFFIXES, ".c")):
                line.languages[word] = "c" if word.endswith(".c") else "hip"
        elif word.startswith(_FOR_LINKER):
            line.inputs.append(flag)
        elif word.startswith(_FOR_MAKE):
            line.dependency_flags.append(flag)
        elif not (word == "-mllvm" and flag[1].lstrip("-").startswith(_DROPPED)):
            line.flags.append(flag)
    return line
