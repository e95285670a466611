"""What went wrong with an output, in words."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from attest.testing.arguments import OF_KEYS, OF_QUERIES
from attest.testing.call import Call, Judgement

_MOST_RUNS = 5
_FEWEST_FOR_A_PATTERN = 8


def _places(one: str, many: str, wrong: Sequence[bool]) -> str:
    places = np.flatnonzero(wrong)
    if len(places) == len(wrong):
        return f"every {one}"
    steps = np.diff(places)
    if len(places) > 3 and steps[0] > 1 and (steps == steps[0]).all():
        return f"{many} {places[0]} to {places[-1]} in steps of {steps[0]}"
    runs = np.split(places, np.flatnonzero(steps > 1) + 1)
    if len(runs) > _MOST_RUNS:
        return f"{len(places):,} of {len(wrong):,} {many}, from {places[0]} to {places[-1]}"
    listing = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"{one if len(places) == 1 else many} {listing} of {len(wrong)}"


def _element(call: Call, name: str, index: Sequence[int]) -> str:
    if name in OF_QUERIES + OF_KEYS:
        return name + str(call.geometry.side_of(name).own_index(index, len(call.arguments.tensors[name].shape)))
    column = f", key {index[3]}" if name == "grad_attn_mask" else ""
    return f"{name} of batch {index[0]}, head {index[1]}, row {index[2]}{column}"


def _kind_of_errors(judgement: Judgement) -> list[str]:
    if judgement.not_finite:
        return [f"{judgement.not_finite:,} of them are NaN or infinite."]
    if judgement.gain == 0 and judgement.too_large == 0:
        return ["All of them are 0."]
    if judgement.wrong >= _FEWEST_FOR_A_PATTERN and judgement.too_large in (0, judgement.wrong) and judgement.gain >= 0:
        size = "large" if judgement.too_large else "small"
        return [f"All of them are too {size}: on average {judgement.gain:.4g} times the right value."]
    return []


def _wrong(call: Call, name: str, judgement: Judgement) -> list[str]:
    actual = "infinite" if name == "lse" and math.isinf(judgement.actual) else f"{judgement.actual:.7g}"
    axes = ("batch", "batches"), ("head", "heads"), ("row", "rows"), ("column", "columns")
    places = [_places(*axis, wrong) for axis, wrong in zip(axes, judgement.along, strict=True) if len(wrong) > 1]
    details = [
        f"{_element(call, name, judgement.index)} is {actual}; expected {judgement.expected:.7g} "
        f"within {judgement.bound:.3g}.",
        *([f"The wrong ones lie in {'; '.join(places)}."] if places else []),
        *_kind_of_errors(judgement),
        *([f"I{judgement.missing_rounding[1:]}."] if judgement.missing_rounding else []),
    ]
    return [
        f"{name} is wrong in {judgement.wrong:,} of {judgement.elements:,} elements.",
        *("  " + each for each in details),
    ]


def _why_not_judged(judgement: Judgement) -> str:
    if judgement.elements == 0:
        return "it has no live element"
    if judgement.unspecified:
        return f"{judgement.unspecified:,} of its elements depend on an input that is NaN or infinite"
    return "with these inputs and numerics, rounding alone could turn it into zeros or NaN"


def describe(call: Call, judgements: Mapping[str, Judgement]) -> list[str]:
    """Lines for the outputs that did not pass."""
    lines = []
    for name, judgement in judgements.items():
        if judgement.wrong:
            lines += _wrong(call, name, judgement)
        elif judgement.common_gain:
            gain, explained = judgement.common_gain
            lines.append(
                f"{name} is wrong as a whole: its large elements are on average {gain:.4f} times the right value, and "
                f"rounding explains a gain of at most {explained:.2%}."
            )
        elif not judgement.is_judged:
            lines.append(f"{name} could not be judged: {_why_not_judged(judgement)}.")
    queries = call.geometry.queries
    if lines and not (queries.batch_shape or queries.starts):
        lines.append(
            f"q was read as {queries.describe()}. Packed sequences need cu_seqlens_q and cu_seqlens_k, and heads "
            "that share the last dim need a dim of their own."
        )
    return lines
