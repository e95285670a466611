"""Finds LLVM 22's programs, whatever their package calls them. As a program, it runs one."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path


@functools.cache
def _folder() -> Path | None:
    """Beside the real clang, every program has its plain name."""
    if compiler := shutil.which("clang++-22"):
        return Path(compiler).resolve().parent
    for folder in os.get_exec_path():
        compiler = shutil.which("clang++", path=folder)
        if compiler and subprocess.check_output([compiler, "-dumpversion"], text=True).startswith("22."):
            return Path(compiler).resolve().parent
    return None


def program(name: str) -> str:
    """The plain name if LLVM 22 is not installed."""
    return str((_folder() or Path()) / name)


def is_installed(name: str) -> bool:
    return _folder() is not None and os.access(program(name), os.X_OK)


if __name__ == "__main__":
    os.execvp(program(sys.argv[1]), sys.argv[1:])
