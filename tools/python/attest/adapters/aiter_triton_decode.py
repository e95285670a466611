"""AITER's Triton paged decode: `--engine python:attest.adapters.aiter_triton_decode:attention`."""

from dataclasses import replace

import torch
from torch import Tensor

from attest import Declined, Numerics, Problem, Profile, serves
from attest.adapters import serving
from attest.adapters.aiter_triton import attention_module
from attest.adapters.models import Model, any_integer, only, versions
from attest.serves import Specialisation

library = attention_module("pa_decode")

WHOLE = Profile(
    "*", ["bfloat16", "half"], [(64, 64), (80, 80), (128, 128)], ["paged"], ["gqa"], page_sizes=[16, 24, 32, 64],
    query_tile=1, key_tile=32, query_limit=1,
)  # fmt: skip
# The keys are split from 1,025 on.
SPLIT = replace(WHOLE, name="_paged_attn_decode_v2_wo_dot_kernel", optional=[], key_tile=512)
SPLIT_GROUPED = replace(SPLIT, name="_paged_attn_decode_v2_w_dot_kernel", required=["paged", "gqa"])


def check(problem: Problem) -> None:
    serving.check_step(problem)
    serving.check_contiguous(problem, ("q", "k", "o", "page_table_k"))
    if set(problem.queries) != {1}:
        raise Declined("seq_len_q", "each sequence must have one query")
    if problem.tensors["k"].strides != problem.tensors["v"].strides:
        raise Declined("layout", "the kernels read V with the strides of K")


def numerics(problem: Problem) -> Numerics:
    """Each part of split keys is rounded to O's type."""
    kind, is_split = problem.tensors["q"].type, max(problem.keys) > library._SEQ_PARTITION_SIZE
    return Numerics(scaled_query=kind, partial_o=kind if is_split else None, flushes_subnormals=True)


@serves(profiles=[WHOLE, SPLIT, SPLIT_GROUPED], numerics=numerics, check=check, version=versions("Triton"))
def attention(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, cu_seqlens_q: Tensor, seqlens_k: Tensor, max_seqlen_k: int,
    scale: float, block_table: Tensor,
) -> None:  # fmt: skip
    types = {torch.bfloat16: library.triton.language.bfloat16, torch.half: library.triton.language.float16}
    if q.dtype not in types:
        raise Declined("data_type", f"q is {q.dtype}")
    caches, one = (k.transpose(1, 2), v.transpose(1, 2)), torch.ones(1, device=q.device)
    library.paged_attention_decode(
        out, q, *caches, seqlens_k, block_table, scale, max_seqlen_k, types[q.dtype], one, one
    )


def for_any_lengths(name: str, chosen: Specialisation) -> Specialisation:
    return any_integer(chosen) if name.startswith(("stride_bt", "stride_exp", "stride_max")) else chosen


MODELS = [
    model
    for single, grouped in ((WHOLE, WHOLE), (SPLIT, SPLIT_GROUPED))
    for model in (
        Model(grouped, "half", 128, (3, 1), page_size=32),
        Model(grouped, "half", 80, (3, 1), page_size=32),
        Model(grouped, "bfloat16", 64, (8, 2), page_size=16),
        Model(single, "half", 80, (1, 1), page_size=24),
        Model(single, "half", 80, (1, 1), page_size=32),
    )
]
only_profiles = only(MODELS, [attention], specialise=for_any_lengths)
