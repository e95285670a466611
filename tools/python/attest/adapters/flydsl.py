"""FlyDSL's flash attention, with a checkout on $PYTHONPATH: `--engine python:attest.adapters.flydsl:attention`."""

from __future__ import annotations

import importlib
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from attest import Declined, Numerics, Problem, Profile, serves
from attest.adapters.models import Functions, Model, only, versions
from attest.rocm import environment

library = importlib.import_module("kernels.attention.flash_attn_interface")

CAUSAL = ("causal", "bottom-right")
DENSE = Profile(
    "*", ["bfloat16", "half"], [(64, 64), (96, 96), (128, 128)], [], ["gqa", *CAUSAL, "stats"], query_tile=128
)
VARLEN = replace(DENSE, head_sizes=[(64, 64), (128, 128)], required=["ragged-q", "ragged-kv"])


def check(problem: Problem) -> None:
    if problem.qk_dim != problem.v_dim or problem.k_heads != problem.v_heads:
        raise Declined("head_size", "k and v must have one shape")


def numerics(problem: Problem) -> Numerics:
    """The kernel for long queries on gfx950 scales Q before the product. The other truncates bf16."""
    if {"ragged-q", "ragged-kv"} & {*problem.features}:
        is_long = max(problem.queries) > library._VARLEN_LIGHT_MAX_SEQ
    else:
        is_long = library._dense_routes_to_dualwave(problem.batches, problem.max_queries)
    element = problem.tensors["q"].type
    if is_long and environment.architecture() == "gfx950" and problem.qk_dim in (64, 128):
        return Numerics(scaled_query=element, flushes_subnormals=True)
    return Numerics(rounding="toward-zero" if element == "bfloat16" else "nearest-even", flushes_subnormals=True)


described = serves(profiles=[DENSE, VARLEN], numerics=numerics, check=check, version=versions("FlyDSL"))


@described
def dense(q: Tensor, k: Tensor, v: Tensor, causal: bool, return_lse: bool) -> Any:
    return library.flydsl_flash_attn_func(q, k, v, causal=causal, return_lse=return_lse)


@described
def varlen(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    causal: bool, return_lse: bool, problem: Problem,
) -> Any:  # fmt: skip
    result = library.flydsl_flash_attn_func(
        q, k, v, causal=causal, cu_seqlens_q=cu_seqlens_q, cu_seqlens_kv=cu_seqlens_k, max_seqlen_q=max_seqlen_q,
        max_seqlen_kv=max_seqlen_k, cross_seqlen=problem.queries != problem.keys, return_lse=return_lse,
    )  # fmt: skip
    if not return_lse:
        return result
    out, padded_lse = result
    return out, torch.cat([rows[:, :length] for rows, length in zip(padded_lse, problem.queries, strict=True)], 1)


MODELS = (
    Model(DENSE, "bfloat16", 128, (4, 2), (*CAUSAL, "stats")),
    Model(DENSE, "half", 64, (1, 1)),
    Model(VARLEN, "bfloat16", 64, (3, 1), (*CAUSAL, "stats")),
)
attention: Functions = [dense, varlen]
only_profiles = only(MODELS, attention)
