"""AITER's Triton flash attention, both ways: `--engine python:attest.adapters.aiter_triton_mha:attention`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from attest import Declined, Numerics, Problem, Profile, serves
from attest.adapters.aiter_triton import attention_module
from attest.adapters.models import Functions, Model, any_integer, only, versions
from attest.host.triton_hooks import without_launches
from attest.serves import Specialisation

library = attention_module("mha")

CAUSAL = ("causal", "bottom-right")
RAGGED = ("ragged-q", "ragged-kv")
FORWARD = Profile(
    "*", ["bfloat16", "half"], [(32, 32), (64, 64), (80, 80), (128, 128), (192, 128)], [],
    ["gqa", *RAGGED, *CAUSAL, "window", "stats", "alibi", "sink"], query_tile=128,
)  # fmt: skip
BACKWARD = replace(FORWARD, required=["backward"])


def check(problem: Problem) -> None:
    if problem.k_heads != problem.v_heads:
        raise Declined("heads", "k and v must have equally many heads")


described = serves(
    profiles=[FORWARD, BACKWARD], numerics=Numerics(flushes_subnormals=True), check=check, version=versions("Triton")
)


def mask(causal: bool, window: tuple[int, int], slopes: Tensor | None, batches: int) -> dict[str, Any]:
    size = window[0], -1 if causal else window[1]
    return {
        "causal": causal,
        "window_size": size,
        "alibi_slopes": None if slopes is None else slopes.expand(batches, -1),
    }


@described
def dense(
    q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool, window: tuple[int, int], return_lse: bool,
    alibi_slopes: Tensor | None = None, sinks: Tensor | None = None,
) -> Any:  # fmt: skip
    masked = mask(causal, window, alibi_slopes, len(q))
    return library.flash_attn_func(q, k, v, softmax_scale=scale, return_lse=return_lse, sink=sinks, **masked)


@described
def varlen(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    scale: float, causal: bool, window: tuple[int, int], return_lse: bool, alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
) -> Any:  # fmt: skip
    out, lse = library.flash_attn_varlen_func(
        q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, softmax_scale=scale, return_lse=True,
        sink=sinks, **mask(causal, window, alibi_slopes, len(cu_seqlens_q) - 1),
    )  # fmt: skip
    return (out, lse.T) if return_lse else out


def gradients(forward: Callable[..., Any], inputs: list[Tensor], out: Tensor, lse: Tensor, dout: Tensor) -> Any:
    with without_launches():
        own_out, own_lse = forward(*(each.requires_grad_() for each in inputs))
    own_out.data.copy_(out)
    own_lse.data.copy_(lse.masked_fill(lse == -torch.inf, 0))  # as its forward marks a row without keys
    return torch.autograd.grad(own_out, inputs, dout)


@described
def dense_backward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor, scale: float, causal: bool,
    window: tuple[int, int], alibi_slopes: Tensor | None = None, sinks: Tensor | None = None,
) -> Any:  # fmt: skip
    settings = scale, causal, window, True, alibi_slopes, sinks
    return gradients(lambda q, k, v: dense(q, k, v, *settings), [q, k, v], out, lse, dout)


@described
def varlen_backward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor,
    max_seqlen_q: int, max_seqlen_k: int, scale: float, causal: bool, window: tuple[int, int],
    alibi_slopes: Tensor | None = None, sinks: Tensor | None = None,
) -> Any:  # fmt: skip
    settings = cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, scale, causal, window, True, alibi_slopes, sinks
    return gradients(lambda q, k, v: varlen(q, k, v, *settings), [q, k, v], out, lse, dout)


def for_any_lengths(name: str, chosen: Specialisation) -> Specialisation:
    is_length = name.lower().startswith(("seqlen", "max_seqlen", "batch", "stride_lse", "stride_delta"))
    return any_integer(chosen) if is_length else chosen


MODELS = (
    Model(FORWARD, "bfloat16", 128, (4, 2), CAUSAL, free=["stats"]),
    Model(FORWARD, "half", 64, (1, 1), free=["stats"]),
    Model(FORWARD, "bfloat16", 64, (2, 1), (*RAGGED, *CAUSAL), free=["stats"]),
    Model(FORWARD, "half", 80, (3, 1), RAGGED, free=["stats"]),
    Model(FORWARD, "bfloat16", 64, (2, 1), (*CAUSAL, "window", "sink"), free=["stats"], window=5),
    Model(BACKWARD, "bfloat16", 64, (2, 1), (*RAGGED, *CAUSAL)),
    Model(BACKWARD, "half", 32, (1, 1)),
)
attention: Functions = [dense, varlen, dense_backward, varlen_backward]
only_profiles = only(MODELS, attention, specialise=for_any_lengths)
