"""AITER's routes to Composable Kernel. A module of it takes minutes to hours to build, and so only a run builds one."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from attest.adapters import aiter_sources
from attest.host import fingerprints, steps
from attest.replies import Unsupported


class _Wanted(BaseException):
    """Leaves AITER's JIT at the point where it would build. It is no Exception, so that nothing there catches it."""

    def __init__(self, module: str, sources: list[str], recipe: str) -> None:
        self.module, self.sources, self.recipe = module, sources, recipe


def defer_composable_kernel(mha: Any, checkout: Path) -> None:
    core: Any = importlib.import_module("aiter.jit.core")
    build, load = core.build_module, core.get_module
    has_source = (Path(core.CK_DIR) / "include/ck_tile").is_dir()

    def is_composable(module: str) -> bool:
        return module.startswith(aiter_sources.COMPOSABLE_OPS)

    def load_unless_routing(module: str) -> Any:
        if is_composable(module) and steps.is_routing():
            raise ModuleNotFoundError(module)
        return load(module)

    def build_unless_routing(module: str, sources: list[str], *rest: Any, **more: Any) -> None:
        if is_composable(module) and steps.is_routing():
            raise _Wanted(module, sources, repr(rest[:3]))
        if is_composable(module) and not has_source:
            raise Unsupported(
                "Composable Kernel's source is not at hand: run git submodule update --init, or set CK_DIR"
            )
        build(module, sources, *rest, **more)

    @functools.cache
    def hash_of(sources: tuple[str, ...], recipe: str) -> str:
        files = [checkout / Path(each).relative_to(core.AITER_META_DIR) for each in sources]
        portable = recipe.replace(core.CK_DIR, "").replace(core.AITER_META_DIR, "")
        return fingerprints.digest([aiter_sources.composable_hash(checkout, Path(core.CK_DIR), tuple(files)), portable])

    def deferred(name: str, op: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return op(*args, **kwargs)
            except _Wanted as wanted:
                content_hash = hash_of(tuple(wanted.sources), wanted.recipe)
                outputs = _outputs_of(name, args, kwargs)
                steps.record_kernel(f"ck/{wanted.module}", content_hash, 0, *args, kwargs, outputs)
                return outputs

        return call

    # It parses AITER's whole configuration each time, and its caller changes what it returns.
    read_arguments = functools.cache(core.get_args_of_build)
    core.get_args_of_build = lambda module: dict(read_arguments(module))
    core.build_module, core.get_module = build_unless_routing, load_unless_routing
    vars(mha).update({name: deferred(name, getattr(mha, name)) for name in aiter_sources.COMPOSABLE_OPS})


def _outputs_of(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[torch.Tensor, ...]:
    """The callers of the backward operators use only the gradients that they pass in."""
    if name.endswith("bwd"):
        return tuple(torch.empty(1) for _ in range(4))
    q, _, v = args[:3]
    *rows, heads, _ = q.shape
    out = kwargs.get("out")
    if out is None:
        out = q.new_empty((*rows, heads, v.shape[-1]), dtype=torch.bfloat16 if q.element_size() == 1 else q.dtype)
    return out, torch.empty((*rows[:-1], heads, rows[-1])), torch.empty(1), torch.empty(2, dtype=torch.int64)
