"""A checkout of rocKE: its modules, its dispatchers' refusals and its compiler."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import importlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from attest import Declined, Launch, Scratch

TYPES = {"bfloat16": "bf16", "half": "fp16"}
COMPUTE_UNITS = {"gfx942": 304, "gfx950": 256}
# The packages that turn a spec into code.
GENERATORS = ("kernels", "rocke")


@dataclasses.dataclass(frozen=True)
class Step:
    """A launch whose kernel is not compiled yet."""

    launch: Launch
    build: Callable[[], Any]  # gives rocKE's IR


@dataclasses.dataclass(frozen=True)
class Binding:
    steps: Sequence[Step]
    scratch: Sequence[Scratch] = ()


class Library:
    def __init__(self, arch: str) -> None:
        self.arch = arch
        self.compute_units = COMPUTE_UNITS.get(arch, 256)  # unless it is told, rocKE asks the host's GPU
        self.code: dict[tuple[str, str], tuple[str, str]] = {}
        # First on the path, or both sides of a diff could get one installed `rocke`.
        sys.path.insert(0, str(folders_of("dispatch")[0].parents[1] / "platform" / "python"))

    @functools.cached_property
    def generator_hash(self) -> str:
        """A spec's hash says nothing of the code that is generated from it."""
        digest = hashlib.sha256()
        for folder in (folder for package in GENERATORS for folder in folders_of(package)):
            for path in sorted(folder.rglob("*")):
                if path.is_file() and "__pycache__" not in path.parts:
                    digest.update(bytes(path.relative_to(folder.parent)) + hashlib.sha256(path.read_bytes()).digest())
        return digest.hexdigest()[:16]

    def compile(self, step: Step, spec_hash: str) -> Launch:
        """The launch with its code, in a file that lasts as long as this process."""
        key = step.launch.symbol, spec_hash
        if key not in self.code:
            compiler = importlib.import_module("rocke.helpers.compile")
            artifact = compiler.compile_kernel(step.build(), arch=self.arch, backend="python")
            file, name = tempfile.mkstemp()
            Path(name).unlink()  # attest ends this process with no chance to tidy up
            os.write(file, artifact.hsaco)
            self.code[key] = artifact.kernel_name, f"/proc/{os.getpid()}/fd/{file}"
        symbol, path = self.code[key]
        return dataclasses.replace(step.launch, symbol=symbol, code=path)


def folders_of(package: str) -> list[Path]:
    found = importlib.util.find_spec(package)
    if found is None or not found.submodule_search_locations:
        raise ModuleNotFoundError(f"rocKE's package {package} is missing; put its folder rocke/library on PYTHONPATH")
    return [Path(folder).resolve() for folder in found.submodule_search_locations]


def request_of(kind: Any, fields: Mapping[str, Any]) -> Any:
    """An older rocKE lacks some fields, and so serves no graph that needs them."""
    if unknown := sorted(fields.keys() - {field.name for field in dataclasses.fields(kind)}):
        raise Declined("request", f"{kind.__name__} has no {', '.join(unknown)}")
    return kind(**fields)


def ask(dispatcher: Callable[[Any], Any], request: Any) -> Any:
    try:
        return dispatcher(request)
    except Exception as error:
        if type(error).__name__ == "PinRefused":
            raise Declined("pin", str(error)) from error
        if isinstance(error, ValueError):
            raise Declined("no_candidate", str(error)) from error
        raise


def name_of(result: Any, kernel: str) -> str:
    return f"{result.candidate.name}/{kernel}"
