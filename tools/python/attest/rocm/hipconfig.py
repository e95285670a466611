"""hipconfig: answers a build system's questions about this environment."""

import sys
from collections.abc import Callable

from attest.replies import Unsupported
from attest.rocm import environment, sdk

_ANSWERS: dict[tuple[str, ...], Callable[[], object]] = {
    ("-v", "--version"): lambda: f"{sdk.hip_version()}-0",
    ("-p", "--path", "-R", "--rocmpath"): environment.home,
    ("-l", "--hipclangpath"): lambda: environment.home() / "llvm/bin",
    ("-P", "--platform"): lambda: "amd",
    ("-c", "--compiler"): lambda: "clang",
    ("-r", "--runtime"): lambda: "rocclr",
    ("-C", "--cpp_config"): lambda: " ".join(["-D__HIP_PLATFORM_AMD__=", *sdk.include_flags()]),
}


def main(arguments: list[str]) -> str | None:
    answers = [answer for names, answer in _ANSWERS.items() if len(arguments) == 1 and arguments[0] in names]
    if not answers:
        return f"hipconfig: give one of {', '.join(name for names in _ANSWERS for name in names)}"
    try:
        print(answers[0](), end="")
    except Unsupported as missing:
        return f"hipconfig: {missing}"
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
