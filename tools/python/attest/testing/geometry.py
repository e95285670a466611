"""Where the batches, heads and tokens of a call lie in its tensors, with a message for each way to get that wrong."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attest.testing.arguments import Settings
from attest.testing.arrays import Array


def listed(shape: Sequence[int]) -> str:
    return str(list(shape))


@dataclass
class Side:
    """The sequences of q, or those of k and v."""

    axes: str  # of its tensors, after any batch dims: "hsd", "shd", or "hd" for one query in each sequence
    batch_shape: tuple[int, ...] = ()
    starts: list[int] = field(default_factory=list)  # if packed: cu_seqlens
    lengths: list[int] = field(default_factory=list)  # empty if every row is live

    def in_order(self, data: NDArray[Any]) -> NDArray[Any]:
        """As [batches or pages, heads, rows, columns], without a copy unless there are several batch dims."""
        if self.axes == "hd":
            return data[:, :, None]
        data = data.reshape((1,) * (3 - data.ndim) + data.shape) if self.axes == "hsd" else data.swapaxes(-3, -2)
        return data.reshape(math.prod(data.shape[:-3]), *data.shape[-3:])

    def own_index(self, index: Sequence[int], rank: int) -> list[int]:
        batch, head, row, column = index
        if self.starts:
            return [self.starts[batch] + row, head, column]
        inner = [{"h": head, "s": row, "d": column}[axis] for axis in self.axes]
        return [*map(int, np.unravel_index(batch, self.batch_shape)), *inner][-rank:]

    def describe(self) -> str:
        outer = ["batch"] * bool(self.batch_shape)
        return "[" + ", ".join(outer + [{"h": "heads", "s": "tokens", "d": "size"}[axis] for axis in self.axes]) + "]"


def _integers(name: str, array: Array, rank: int) -> NDArray[Any]:
    if "int" not in array.type:
        raise TypeError(f"{name} is {array.type}, and must hold integers")
    if array.data.ndim != rank or array.data.size == 0:
        wanted = "[batch, pages]" if rank == 2 else "one dim"
        raise ValueError(f"{name} has shape {listed(array.shape)}; expected {wanted}")
    return array.data


def _starts(name: str, array: Array, tokens: int | None) -> list[int]:
    starts: list[int] = _integers(name, array, 1).tolist()
    if len(starts) < 2 or starts[0] != 0 or any(b < a for a, b in pairwise(starts)):
        raise ValueError(f"{name} must start at 0, have batch + 1 entries and never fall; are these the lengths?")
    if tokens is not None and starts[-1] > tokens:
        raise ValueError(f"{name} ends at {starts[-1]}, but there are only {tokens} tokens, in [tokens, heads, size]")
    return starts


class Geometry:
    def __init__(self, tensors: Mapping[str, Array], settings: Settings) -> None:
        self._tensors = tensors
        self._axes = settings.layout[1:]
        self.is_paged = "block_table" in tensors
        for name in "qkv":
            if tensors[name].data.ndim < 2 or tensors[name].data.size == 0:
                raise ValueError(
                    f"{name} has shape {listed(tensors[name].shape)}; expected [batch, heads, tokens, size]"
                )
        self._check_ranks()
        self.queries = self._side("q", "cu_seqlens_q")
        self.keys = self._side("k", "cu_seqlens_k")
        q, k, v = (self.side_of(name).in_order(tensors[name].data).shape for name in "qkv")
        self.batches = len(self.queries.starts) - 1 if self.queries.starts else q[0]
        self.heads, self.head_size = q[1], q[3]
        self._check_sizes(q, k, v, settings.enable_gqa)
        self.pages: list[int] = []
        self.max_queries, self.max_keys = q[2], k[2]
        self._add_lengths(k)
        self.output_shape = (*tensors["q"].shape[:-1], v[3])

    def side_of(self, name: str) -> Side:
        return self.keys if name in ("k", "v", "grad_k", "grad_v") else self.queries

    def _shapes(self, *names: str) -> str:
        return " and ".join(f"{name} has shape {listed(self._tensors[name].shape)}" for name in names)

    def _check_ranks(self) -> None:
        q, k, v = (self._tensors[name].data.ndim for name in "qkv")
        if k != v:
            raise ValueError(f"{self._shapes('k', 'v')}; they need the same number of dims")
        if self.is_paged and (k != 4 or q not in (3, 4)):
            raise ValueError(
                f"{self._shapes('q', 'k')}; with block_table, k and v are caches of [pages, heads, page size, size], "
                "or [pages, page size, heads, size] with layout='bshd', and q has 3 or 4 dims"
            )
        if q != k and not {"cu_seqlens_q", "cu_seqlens_k", "block_table"} & set(self._tensors):
            raise ValueError(
                f"{self._shapes('q', 'k')}; is a dim missing? Packed tensors need cu_seqlens_q and cu_seqlens_k, "
                "and a paged cache needs block_table"
            )

    def _side(self, name: str, sums: str) -> Side:
        shape = self._tensors[name].shape
        if sums in self._tensors and not (name == "k" and self.is_paged):
            if len(shape) != 3:
                raise ValueError(f"{self._shapes(name)}; with {sums} it must be packed, as [tokens, heads, size]")
            return Side("shd", starts=_starts(sums, self._tensors[sums], shape[0]))
        if len(shape) == 3 and self.is_paged:
            return Side("hd", shape[:1])
        if len(shape) != 4 and {"cu_seqlens_q", "cu_seqlens_k"} & set(self._tensors):
            raise ValueError(f"{self._shapes(name)}; if it is packed, it needs {sums}")
        return Side("hsd" if len(shape) == 2 else self._axes, shape[:-3])

    def _check_sizes(self, q: Sequence[int], k: Sequence[int], v: Sequence[int], enable_gqa: bool) -> None:
        read_as = f"read as {self.queries.describe()}"
        if q[3] != k[3]:
            doubt = "; is k transposed?" if q[3] == k[2] else ""
            raise ValueError(f"{self._shapes('q', 'k')}, so their head sizes differ{doubt}")
        if (k[0], k[2]) != (v[0], v[2]):
            doubt = "; is v transposed?" if k[2] in (v[1], v[3]) else ""
            raise ValueError(f"{self._shapes('k', 'v')}; {read_as}, they differ in their batches or tokens{doubt}")
        for name, heads in (("k", k[1]), ("v", v[1])):
            if q[1] % heads:
                raise ValueError(f"{self._shapes('q', name)}; {read_as}, {heads} heads do not divide {q[1]}")
            if heads not in (1, q[1]) and not enable_gqa:
                raise ValueError(f"q has {q[1]} heads and {name} has {heads}, {read_as}; pass enable_gqa=True")
        if self.keys.starts and len(self.keys.starts) - 1 != self.batches:
            raise ValueError(f"cu_seqlens_k has {len(self.keys.starts) - 1} sequences, and q has {self.batches}")
        is_dense = not (self.is_paged or self.keys.starts)
        same = k[0] == self.batches if self.queries.starts else self.keys.batch_shape == self.queries.batch_shape
        if is_dense and not same and k[0] != 1:
            raise ValueError(f"{self._shapes('q', 'k')}, so their batches differ; a paged cache needs block_table")

    def _lengths(self, side: Side, suffix: str, rows: int) -> list[int]:
        name, sums = f"seqlens_{suffix}", f"cu_seqlens_{suffix}"
        room = [b - a for a, b in pairwise(side.starts)] or [rows] * self.batches
        if name in self._tensors:
            lengths: list[int] = _integers(name, self._tensors[name], 1).tolist()
        elif sums in self._tensors and not side.starts:
            name, lengths = sums, [b - a for a, b in pairwise(_starts(sums, self._tensors[sums], None))]
        else:
            return room
        if len(lengths) != self.batches:
            doubt = f"; running sums are {sums}" if len(lengths) == self.batches + 1 else ""
            raise ValueError(f"{name} gives {len(lengths)} lengths for {self.batches} sequences{doubt}")
        for batch, (length, most) in enumerate(zip(lengths, room, strict=True)):
            if not 0 <= length <= most:
                raise ValueError(f"{name} gives sequence {batch} {length} tokens, and it has room for {most}")
        return lengths

    def _add_lengths(self, k: Sequence[int]) -> None:
        given = {"seqlens_q", "seqlens_k", "cu_seqlens_q", "cu_seqlens_k"} & set(self._tensors)
        if self.is_paged:
            table = _integers("block_table", self._tensors["block_table"], 2)
            if len(table) != self.batches:
                raise ValueError(f"block_table has {len(table)} rows for {self.batches} sequences")
            if not given & {"seqlens_k", "cu_seqlens_k"}:
                raise ValueError("block_table needs seqlens_k, the number of keys in each sequence")
            self.max_keys = table.shape[1] * k[2]
        if not given:
            return
        self.queries.lengths = self._lengths(self.queries, "q", self.max_queries)
        self.keys.lengths = self._lengths(self.keys, "k", self.max_keys)
        if self.queries.starts:
            self.max_queries = max(*self.queries.lengths, 1)
        if self.keys.starts:
            self.max_keys = max(*self.keys.lengths, 1)
        if self.is_paged:
            in_use = np.arange(table.shape[1]) * k[2] < np.array(self.keys.lengths)[:, None]
            for batch, entry in np.argwhere(in_use & ((table < 0) | (table >= k[0])))[:1]:
                raise ValueError(f"block_table[{batch}, {entry}] is {table[batch, entry]}, and k has {k[0]} pages")
            self.pages = np.where(in_use, table, 0).ravel().tolist()
