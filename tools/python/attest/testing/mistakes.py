"""A failure is often a call that does not say what the kernel was asked. This tries the usual slips."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from attest.testing.arrays import NARROW, WIDE, Array
from attest.testing.call import Call, Judgement


@dataclass(frozen=True)
class Mistake:
    remedy: str  # as the assertion spells it
    flags: str | None  # as `attest judge` does, if it can
    changes: Mapping[str, Any]

    @property
    def misreads_tensors(self) -> bool:
        return bool({"layout", "dtype"} & set(self.changes))


def _setting(flags: str, **changes: Any) -> Mistake:
    return Mistake(", ".join(f"{name}={value!r}" for name, value in changes.items()), flags, changes)


def _of_settings(call: Call) -> Iterator[Mistake]:
    settings = call.settings
    layout = "bshd" if settings.layout == "bhsd" else "bhsd"
    yield Mistake(f"layout={layout!r}", f"--layout {layout}", {"layout": layout, "enable_gqa": True})
    if settings.dtype is None and call.tensors["out"].type in WIDE:
        yield from (_setting(f"--type {dtype}", dtype=dtype) for dtype in (*NARROW, "float32"))
    if settings.is_causal:
        yield _setting("no --causal", is_causal=False)
    else:
        yield _setting("--causal", is_causal=True)
        yield _setting("--causal --bottom-right", is_causal=True, alignment="bottom-right")
    left, right = settings.window_size
    if settings.is_causal or max(left, right) >= 0:
        was_top_left = settings.alignment == "top-left"
        other = "bottom-right" if was_top_left else "top-left"
        yield _setting("--bottom-right" if was_top_left else "no --bottom-right", alignment=other)
    for near in (left - 1, left + 1) if left > 0 else ():
        yield _setting(f"--window-size {near} {right}", window_size=(near, right))
    yield _setting("--scale 1", scale=1.0) if settings.scale is None else _setting("no --scale", scale=None)


def _of_tensors(call: Call) -> Iterator[Mistake]:
    tensors = call.arguments.tensors
    if mask := tensors.get("attn_mask"):
        if mask.type == "bool":
            inverse = mask.with_data(~mask.data)
            yield Mistake("attn_mask inverted: True is a key that is seen", None, {"attn_mask": inverse})
        else:
            seen = Array(mask.numbers() != 0, "bool")
            yield Mistake("attn_mask as bool: a floating mask is added to the scores", None, {"attn_mask": seen})
    if lse := tensors.get("lse"):
        natural = lse.with_data((lse.data.astype(np.float64) * math.log(2)).astype(lse.data.dtype))
        yield Mistake("lse times ln 2: it must be in base e", None, {"lse": natural})
    rotated = dict(zip(("q", "k", "v", "out"), (tensors[name] for name in ("out", "q", "k", "v")), strict=True))
    yield Mistake("the arguments in the order out, q, k, v", None, rotated)


def _all_pass(judgements: Mapping[str, Judgement]) -> bool:
    return all(each.passes for each in judgements.values())


def likely_mistake(call: Call) -> Mistake | None:
    """One change under which every output passes."""
    for mistake in (*_of_settings(call), *_of_tensors(call)):
        try:
            changed = Call(call.arguments.changed(**mistake.changes))
            if not any(each.wrong for each in changed.judge(glances=True).values()) and _all_pass(changed.judge()):
                return mistake
        except (ValueError, TypeError, NotImplementedError):
            continue
    return None
