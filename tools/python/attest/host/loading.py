"""Finds the function that `--engine python:FILE.py:NAME` names."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from attest.host.function_engine import FunctionEngine
from attest.replies import Unsupported
from attest.rocm import needs


def open_engine(name: str) -> FunctionEngine:
    place, _, attribute = name.rpartition(":")
    try:
        module = _load_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    except ModuleNotFoundError as missing:
        if missing.name == "triton":
            needs.require("triton")
        raise Unsupported(f"{place}: {missing}, in {sys.executable}; $ATTEST_PYTHON names another Python") from missing
    found: Any = getattr(module, attribute, None)
    functions = list(found) if isinstance(found, list | tuple) else [found]
    if not functions or not all(map(callable, functions)):
        raise LookupError(f"{place} has no function or list of functions named {attribute}")
    return FunctionEngine(functions)


def _load_file(path: Path) -> ModuleType:
    """As Python runs a script: the modules beside it can be imported."""
    spec = importlib.util.spec_from_file_location("attest_engine", path.resolve(strict=True))
    assert spec is not None and spec.loader is not None
    sys.path.insert(0, str(path.resolve().parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
