"""Python runs this at start-up. It costs next to nothing until a program imports a package named below."""

import importlib
import importlib.machinery
import importlib.util
import os
import shlex
import sys
from collections.abc import Sequence
from types import ModuleType

# Each is called with the package, just before or just after the package's own code runs.
_BEFORE = {
    "aiter": ("attest.adapters.aiter_checkout", "prepare"),
    "flydsl": ("attest.rocm.sdk", "offer_device_libraries"),
}
_AFTER = {"torch": ("attest.rocm.dress", "dress")}
if os.environ.get("ATTEST_HOSTED"):
    _AFTER["triton"] = ("attest.host.triton_hooks", "install")


def _call(hook: tuple[str, str] | None, package: ModuleType) -> None:
    if hook:
        getattr(importlib.import_module(hook[0]), hook[1])(package)


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        _call(_BEFORE.get(self.name), module)
        super().exec_module(module)
        _call(_AFTER.get(self.name), module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in _BEFORE and name not in _AFTER:
            return None
        found = (finder.find_spec(name, path, target) for finder in sys.meta_path if not isinstance(finder, _Finder))
        spec = next(filter(None, found), None)
        if spec and spec.origin and spec.origin.endswith(".py"):
            spec.loader = _Loader(name, spec.origin)
        return spec


def _run_the_hidden_sitecustomize() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    others = [p for p in sys.path if os.path.dirname(os.path.realpath(os.path.join(p, "sitecustomize.py"))) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.meta_path.insert(0, _Finder())
if sys.pycache_prefix:
    # The prefix hides the bytecode that packages came with, and compiling PyTorch's anew takes seconds.
    sys.dont_write_bytecode = False
if cache := os.environ.get("ATTEST_CACHE"):
    # What is compiled for the stand-in stays apart from what a real GPU would load.
    os.environ.setdefault("TRITON_CACHE_DIR", os.path.join(cache, "triton"))
    os.environ.setdefault("FLYDSL_RUNTIME_CACHE_DIR", os.path.join(cache, "flydsl"))
    # pytest would write its own cache into the checkout whose tests it runs.
    pytest_options = f"-o cache_dir={shlex.quote(os.path.join(cache, 'pytest'))}"
    if pytest_options not in os.environ.get("PYTEST_ADDOPTS", ""):
        os.environ["PYTEST_ADDOPTS"] = f"{pytest_options} {os.environ.get('PYTEST_ADDOPTS', '')}"
# hipcc should take its headers from the Triton of the Python that is running.
if os.environ.get("ATTEST_PYTHON", "python3") == "python3":
    os.environ["ATTEST_PYTHON"] = sys.executable
_run_the_hidden_sitecustomize()
