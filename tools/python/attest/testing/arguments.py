"""The arguments of one call, as the user gave them."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from attest.replies import Numerics
from attest.testing.arrays import NARROW, TYPES, WIDE, Array, array_of, type_named

GRADIENTS = {"grad_q": "q", "grad_k": "k", "grad_v": "v", "grad_attn_mask": "attn_mask", "grad_sinks": "sinks"}
OUTPUTS = ("out", "lse", *GRADIENTS)
# Those that have a row for each token.
OF_QUERIES = ("q", "out", "grad_out", "grad_q")
OF_KEYS = ("k", "v", "grad_k", "grad_v")
TENSORS = (
    *("q", "k", "v", "grad_out", "attn_mask", "sinks", "q_descale", "k_descale", "v_descale"),
    *("cu_seqlens_q", "cu_seqlens_k", "seqlens_q", "seqlens_k", "block_table", *OUTPUTS),
)


@dataclass(frozen=True)
class Settings:
    """All that is not a tensor, in forms that JSON holds."""

    is_causal: bool = False
    scale: float | None = None
    enable_gqa: bool = False
    window_size: tuple[int, int] = (-1, -1)
    alignment: str = "top-left"
    sink_size: int = 0
    softcap: float = 0.0
    layout: str = "bhsd"
    dtype: str | None = None
    numerics: dict[str, Any] = field(default_factory=dict)


SETTINGS = tuple(each.name for each in dataclasses.fields(Settings))


@dataclass(frozen=True)
class Arguments:
    tensors: Mapping[str, Array]
    settings: Settings

    def changed(self, **keywords: Any) -> Arguments:
        return arguments_of({**self.tensors, **dataclasses.asdict(self.settings), **keywords})

    def typed_tensors(self) -> dict[str, Array]:
        """With `dtype` applied."""
        dtype = self.settings.dtype
        return {
            name: _as_type(name, array, dtype) if dtype and name in OF_QUERIES + OF_KEYS else array
            for name, array in self.tensors.items()
        }


def _as_type(name: str, array: Array, dtype: str) -> Array:
    storage = np.dtype(TYPES[dtype].storage)
    if array.type in ("int16", "uint16", "uint8", "int8") and array.data.itemsize == storage.itemsize:
        return Array(array.data.view(storage), dtype)
    if array.type not in WIDE or array.type == dtype or dtype not in (*NARROW, "float32"):
        return array
    if (narrow := array.narrowed(dtype)) is None:
        raise ValueError(f"{name} holds numbers that {dtype} cannot; pass the tensor that the kernel read or wrote")
    return narrow


def _choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    text = str(value).lower().replace("_", "-")
    if text not in choices:
        raise ValueError(f"{name} is {value!r}; it can be {' or '.join(map(repr, choices))}")
    return text


def _flag(name: str, value: Any) -> bool:
    if isinstance(value, str) or value not in (False, True):
        raise TypeError(f"{name} is {value!r}, and not True or False")
    return bool(value)


def _number(name: str, value: Any, least: float = -math.inf) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{name} is not one number") from None
    if not math.isfinite(number) or number < least:
        raise ValueError(f"{name} cannot be {number}")
    return number


def _window(value: Any) -> tuple[int, int]:
    try:
        left, right = (-1 if side is None else operator.index(side) for side in value)
    except (TypeError, ValueError):
        raise TypeError(
            f"window_size is {value!r}, and not (left, right); a causal window of W keys is (W - 1, 0)"
        ) from None
    if min(left, right) < -1:
        raise ValueError(f"window_size is {value!r}; a side is a number of keys, or -1 if it is open")
    return left, right


def _numerics(value: object) -> dict[str, Any]:
    """Only what differs from the default."""
    usual = dataclasses.asdict(Numerics())
    if isinstance(value, Numerics):
        return {key: each for key, each in dataclasses.asdict(value).items() if each != usual[key]}
    if not isinstance(value, Mapping):
        raise TypeError(f"numerics is {value!r}, and neither a Numerics nor a dict")
    if unknown := set(value) - set(usual):
        raise ValueError(f"numerics has no {min(map(str, unknown))}; it has {', '.join(usual)}")
    return dict(value)


def _numerics_in_contract(value: object) -> dict[str, Any]:
    def spelt(key: str, each: object) -> object:
        is_type = key not in ("rounding", "weight_scale") and not isinstance(each, int | float | None)
        return TYPES[type_named(f"numerics.{key}", each)].in_contract if is_type else each

    return {key: spelt(key, each) for key, each in _numerics(value).items()}


def _without_causal_bias(keywords: dict[str, Any]) -> dict[str, Any]:
    """torch.nn.attention.bias makes a tensor that holds no mask, but names one."""
    if type(mask := keywords.get("attn_mask")).__name__ != "CausalBias" or mask is None:
        return keywords
    alignment = "bottom-right" if mask.variant.name == "LOWER_RIGHT" else "top-left"
    return keywords | {"attn_mask": None, "is_causal": True, "alignment": alignment}


def arguments_of(keywords: Mapping[str, Any]) -> Arguments:
    """A keyword that is None has its default."""
    if unknown := set(keywords) - {*TENSORS, *SETTINGS, "dropout_p"}:
        raise TypeError(f"there is no keyword {min(unknown)}")
    given = {name: value for name, value in _without_causal_bias(dict(keywords)).items() if value is not None}
    if _number("dropout_p", given.get("dropout_p", 0)) != 0:
        raise ValueError("dropout_p is not 0, and attest cannot know which weights the kernel dropped")
    settings = Settings(
        is_causal=_flag("is_causal", given.get("is_causal", False)),
        scale=_number("scale", given["scale"]) if "scale" in given else None,
        enable_gqa=_flag("enable_gqa", given.get("enable_gqa", False)),
        window_size=_window(given.get("window_size", (-1, -1))),
        alignment=_choice("alignment", given.get("alignment", "top-left"), ("top-left", "bottom-right")),
        sink_size=int(_number("sink_size", given.get("sink_size", 0), least=0)),
        softcap=_number("softcap", given.get("softcap", 0), least=0),
        layout=_choice("layout", given.get("layout", "bhsd"), ("bhsd", "bshd")),
        dtype=type_named("dtype", given["dtype"]) if "dtype" in given else None,
        numerics=_numerics_in_contract(given.get("numerics", {})),
    )
    required = {name: keywords.get(name) for name in ("q", "k", "v")}
    tensors = {name: array_of(name, value) for name, value in (required | given).items() if name in TENSORS}
    return Arguments(tensors, settings)
