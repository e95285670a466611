from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attest.replies import Numerics
from attest.testing import saved
from attest.testing.arguments import Arguments, arguments_of
from attest.testing.arrays import NARROW, array_of
from attest.testing.call import Call, Judgement, checked_call
from attest.testing.description import describe
from attest.testing.mistakes import likely_mistake

_MOST_SAVED_BYTES = 1 << 31


class NotJudged(AssertionError):
    """Nothing was found wrong, but an output could not be checked."""


def _save(arguments: Arguments, where: bool | str | os.PathLike[str]) -> list[str]:
    if where is False:
        return []
    if where is True and sum(array.data.nbytes for array in arguments.tensors.values()) > _MOST_SAVED_BYTES:
        return ["The case is over 2 GiB, and is saved only if save= names a folder."]
    try:
        path = saved.save(arguments, None if where is True else Path(where))
    except OSError as error:
        return [f"The case could not be saved: {error}"]
    return [f"The case is saved. To judge it again: attest judge {shlex.quote(str(path))}"]


def _judge(call: Call, out: Any) -> dict[str, Judgement]:
    """Autograd records which of PyTorch's backends made `out`. One of them sums gradients in the inputs' type."""
    judgements = call.judge()
    own = call.tensors["q"].type
    is_narrow = own in NARROW and "FlashAttentionForCpu" in type(getattr(out, "grad_fn", None)).__name__
    if not (is_narrow and call.has_gradients and any(each.fails for each in judgements.values())):
        return judgements
    declared = {"running_dkv": own, "partial_dq": own} | call.settings.numerics
    again = Call(call.arguments.changed(numerics=declared)).judge()
    return judgements | {name: each for name, each in again.items() if each.passes}


def assert_attention(
    out: Any,
    q: Any,
    k: Any,
    v: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    layout: str = "bhsd",
    alignment: str = "top-left",
    window_size: tuple[int | None, int | None] = (-1, -1),
    sink_size: int = 0,
    sinks: Any = None,
    softcap: float = 0.0,
    lse: Any = None,
    cu_seqlens_q: Any = None,
    cu_seqlens_k: Any = None,
    seqlens_q: Any = None,
    seqlens_k: Any = None,
    block_table: Any = None,
    q_descale: Any = None,
    k_descale: Any = None,
    v_descale: Any = None,
    grad_out: Any = None,
    grad_q: Any = None,
    grad_k: Any = None,
    grad_v: Any = None,
    grad_attn_mask: Any = None,
    grad_sinks: Any = None,
    dtype: Any = None,
    numerics: Numerics | Mapping[str, Any] | None = None,
    save: bool | str | os.PathLike[str] = True,
) -> None:
    """Asserts that `out` is attention over q, k and v, but for the rounding that a correct kernel does.

    The first keywords and their defaults are those of PyTorch's scaled_dot_product_attention, and docs/assertion.md
    explains the others. Every element of `out`, `lse` and each gradient is held to its own bound.

    Raises AssertionError if one is wrong, NotJudged if an output could not be checked, and ValueError or TypeError
    if the arguments do not fit together.
    """
    keywords = {name: value for name, value in locals().items() if name != "save"}
    __tracebackhide__ = True
    try:
        call = checked_call(arguments_of(keywords | {"out": array_of("out", out)}))
        judgements = _judge(call, out)
    except (ValueError, TypeError) as error:
        raise error.with_traceback(None) from None
    except NotImplementedError as limit:
        raise NotJudged(f"attest cannot judge this call: {limit}") from None
    if not (lines := describe(call, judgements)):
        return
    is_wrong = any(each.fails for each in judgements.values())
    if is_wrong and (mistake := likely_mistake(call)):
        lines.append(f"Everything would pass with {mistake.remedy}.")
    raise (AssertionError if is_wrong else NotJudged)("\n".join(lines + _save(call.arguments, save)))
