"""A call whose arguments have been checked, and what the judge says of it."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from attest.native import judge
from attest.testing.arguments import GRADIENTS, OUTPUTS, Arguments
from attest.testing.arrays import FP8, NARROW, TYPES, Array
from attest.testing.geometry import Geometry
from attest.testing.ports import PORTS, in_contract


@dataclass(frozen=True)
class Judgement:
    """Of one output. See tools/python/native/judgement.hpp."""

    elements: int
    unspecified: int
    is_vacuous: bool
    worst_ratio: float
    common_gain: tuple[float, float] | None
    wrong: int
    not_finite: int
    too_large: int
    gain: float
    along: Sequence[Sequence[bool]]
    index: Sequence[int]
    actual: float
    expected: float
    bound: float
    missing_rounding: str | None

    @property
    def is_judged(self) -> bool:
        return self.elements > 0 and not self.unspecified and not self.is_vacuous

    @property
    def passes(self) -> bool:
        return self.is_judged and not self.fails

    @property
    def fails(self) -> bool:
        return bool(self.wrong or self.common_gain)


def _shortfall(judgements: Mapping[str, Judgement]) -> tuple[int, int]:
    return sum(each.wrong for each in judgements.values()), sum(not each.is_judged for each in judgements.values())


def threads() -> int:
    return len(os.sched_getaffinity(0))


def blank(like: Array, type_name: str, shape: Sequence[int] | None = None) -> Array:
    """Stands for a tensor that is not given, and takes no memory."""
    return Array(np.broadcast_to(np.zeros((), TYPES[type_name].storage), shape or like.shape), type_name)


class Call:
    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        self.settings = arguments.settings
        tensors = arguments.typed_tensors()
        self.geometry = Geometry(tensors, self.settings)
        self.tensors = in_contract(tensors, self.geometry)
        self.scale = self.geometry.head_size**-0.5 if self.settings.scale is None else self.settings.scale
        self.has_gradients = any(name in tensors for name in GRADIENTS)
        if "grad_out" in tensors and not self.has_gradients:
            raise ValueError("grad_out is given, and grad_q, grad_k and grad_v are all None; has backward() run?")
        if self.has_gradients and self.geometry.is_paged:
            raise ValueError("block_table: attest has no gradients for a paged cache")

    def judge(self, glances: bool = False) -> dict[str, Judgement]:
        """With `glances`, only a few rows of the forward outputs."""
        judgements = self._judge(self.forward(self.tensors), glances)
        if not self.has_gradients or glances:
            return judgements
        gradients = self._judge(self.backward(self.tensors))
        if not all(each.passes for each in gradients.values()):
            # A fused kernel starts from the out that it stored. Autograd starts from the weights, which is to say
            # from the unrounded out.
            unrounded = self._judge(self.backward(set(self.tensors) - {"out", "lse"}))
            gradients = min(gradients, unrounded, key=_shortfall)
        return judgements | gradients

    def forward(self, given: Collection[str]) -> Any:
        return self._native({name: each for name, each in self.tensors.items() if not name.startswith("grad_")}, given)

    def backward(self, given: Collection[str]) -> Any:
        tensors = dict(self.tensors)
        out = tensors["out"]
        wide = "float64" if out.type == "float64" else "float32"
        if "out" not in given:
            tensors["out"] = blank(out, wide)
        if "lse" not in given:
            tensors["lse"] = blank(out, wide, (*out.shape[:3], 1))
        for name in "qkv":
            tensors.setdefault(f"grad_{name}", blank(tensors[name], tensors[name].type))
        return self._native(tensors, given)

    @staticmethod
    def _judge(native: Any, glances: bool = False) -> dict[str, Judgement]:
        found = native.judge(threads(), glances)
        return {name: Judgement(**found[PORTS[name]]) for name in OUTPUTS if PORTS[name] in found}

    def _native(self, tensors: Mapping[str, Array], given: Collection[str]) -> Any:
        queries, keys = self.geometry.queries, self.geometry.keys
        sides = (queries.lengths, queries.starts), (keys.lengths, keys.starts)
        attributes, numerics = json.dumps(self._attributes()), json.dumps(self._numerics("grad_out" in tensors))
        native = judge.Call(attributes, self.scale, numerics, *sides, self.geometry.pages)
        for name, array in tensors.items():
            native.add(PORTS[name], TYPES[array.type].in_contract, array.shape, array.data if name in given else None)
        return native

    def _attributes(self) -> dict[str, Any]:
        settings = self.settings
        left, right = settings.window_size
        return {
            "left_bound": left + 1 if left >= 0 else None,
            "right_bound": 0 if settings.is_causal else right,
            "diagonal_alignment": settings.alignment.upper().replace("-", "_"),
            "sink_size": settings.sink_size or None,
            "attest_softcap": settings.softcap or None,
        }

    def _numerics(self, is_backward: bool) -> dict[str, Any]:
        """docs/assertion.md gives the reason for each default."""
        q = self.tensors["q"].type
        accumulator = "double" if q == "float64" else "float"
        own = TYPES["bfloat16" if q == "int8" else q].in_contract
        usual = {"accumulator": accumulator, "weights": own, "flushes_subnormals": True}
        if q not in (*NARROW, *FP8, "int8"):
            usual["scaled_query"] = accumulator
        if q in NARROW and any(self.tensors[name].shape[1] != self.geometry.heads for name in "kv"):
            usual["partial_dkv"] = own
        if q == "float16" and is_backward:
            usual["weight_floor"] = 2**-25 / max(abs(self.scale), 2**-19)
        return usual | self.settings.numerics


def checked_call(arguments: Arguments) -> Call:
    """A message about shapes says so if the other layout would do."""
    try:
        return Call(arguments)
    except ValueError as error:
        other = "bshd" if arguments.settings.layout == "bhsd" else "bhsd"
        try:
            Call(arguments.changed(layout=other, enable_gqa=True))
        except (ValueError, TypeError):
            raise error from None
        raise ValueError(f"{error}. The shapes would fit layout={other!r}") from None
