"""The inputs that campaigns use to expose faults, as parameters for pytest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from attest.native import judge


@dataclass(frozen=True)
class Inputs:
    """Makes q, k and v as [batch, heads, tokens, size], for the default scale. They are the same on any machine."""

    name: str
    shapes: Sequence[tuple[int, int, int, int]]
    seed: int
    _recipes: Any = field(repr=False)

    def numpy(self, dtype: DTypeLike = np.float32) -> tuple[NDArray[Any], ...]:
        arrays = [np.empty(shape) for shape in self.shapes]
        for name, array in zip("qkv", arrays, strict=True):
            self._recipes.fill(name, self.seed, array)
        return tuple(array.astype(dtype) for array in arrays)

    def torch(self, dtype: Any, device: Any = "cpu") -> tuple[Any, ...]:
        import torch

        return tuple(torch.from_numpy(array).to(dtype).to(device) for array in self.numpy())


def _parameters(
    family: Callable[[int, int, int], Sequence[Any]],
    *,
    batch: int = 2,
    heads: int = 2,
    kv_heads: int | None = None,
    queries: int = 130,
    keys: int | None = None,
    head_size: int = 128,
    v_head_size: int | None = None,
    seed: int = 0,
) -> list[Any]:
    import pytest

    q = batch, heads, queries, head_size
    k = batch, heads if kv_heads is None else kv_heads, queries if keys is None else keys, head_size
    v = *k[:3], head_size if v_head_size is None else v_head_size
    if min(*q, *k, *v) < 1:
        raise ValueError(f"q, k and v would have the shapes {q}, {k} and {v}; every size must be 1 or more")
    return [pytest.param(Inputs(each.name, (q, k, v), seed, each), id=each.name) for each in family(k[2], k[3], v[3])]


def hard_inputs(**sizes: int) -> list[Any]:
    """One Inputs for each shape of scores and values that breaks kernels.

    The keywords are batch, heads, kv_heads, queries, keys, head_size, v_head_size and seed.
    """
    return _parameters(judge.hard_inputs, **sizes)


def mask_probes(**sizes: int) -> list[Any]:
    """Inputs for which each column of the output shows one key, and is exactly 0 if that key is hidden."""
    return _parameters(judge.mask_probes, **sizes)
