"""AITER's latent attention through its own host code: the planner, the assembly kernel and the reduction.

`--engine python:attest.adapters.aiter_mla:attention`
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import aiter
import aiter.mla
import torch
from torch import Tensor

from attest import Declined, Numerics, Option, Problem, Profile, serves
from attest.rocm import environment

FP8 = {"gfx942": "fp8_e4m3_fnuz", "gfx950": "fp8_e4m3"}[environment.architecture()]
SIZES = (576, 512)
ENTRIES = ["persistent", "plain"]


def numerics(problem: Problem) -> Numerics:
    if problem.tensors["q"].type == FP8:
        return Numerics(weights=FP8, rounding="nearest-away", flushes_subnormals=True, weight_scale="score")
    return Numerics(rounding="nearest-away", flushes_subnormals=True)


def check(problem: Problem) -> None:
    k, v = problem.tensors["k"], problem.tensors["v"]
    if (problem.qk_dim, problem.v_dim) != SIZES or problem.k_heads != 1:
        raise Declined("head_size", "a latent cache has one head, Dqk 576 and Dv 512")
    if (v.uid, v.start, v.strides) != (k.uid, 0, k.strides) or k.dims[2] != 1:
        raise Declined("layout", "v must be the first columns of k, in pages of one token")
    descales = [problem.tensors.get(f"descale_{name}") for name in "qkv"]
    if any(each and max(each.dims) > 1 for each in descales) or len({each and each.uid for each in descales[1:]}) > 1:
        raise Declined("fp8", "Q has one descale, and the cache has one")
    if k.type not in (FP8, "bfloat16") or any((each is None) == (k.type == FP8) for each in descales):
        raise Declined("data_type", f"the tensors must be bfloat16, or {FP8} with descales")


def profile(kind: str, entry: str) -> Profile:
    required = ["paged", "view", "gqa", "causal", "bottom-right", *["descale"] * (kind == FP8)]
    return Profile(
        "*", [kind], [SIZES], required, ["ragged-q", "stats"], ["bfloat16"], options={"entry": entry},
        group_sizes=[16, 128], page_sizes=[1], query_limit=4, key_tile=64,
    )  # fmt: skip


def planned_work(
    q: Tensor, k: Tensor, lists: list[Tensor], queries: int, causal: bool, splits: int | None
) -> dict[str, Tensor]:
    batches, heads = len(lists[2]), q.shape[1]
    names = "work_meta_data work_indptr work_info_set reduce_indptr reduce_final_map reduce_partial_map".split()  # noqa: SIM905
    shapes = aiter.get_mla_metadata_info_v1(batches, queries, heads, q.dtype, k.dtype, is_sparse=False)
    work = {
        name: torch.empty(size, dtype=kind, device=q.device) for name, (size, kind) in zip(names, shapes, strict=True)
    }
    aiter.get_mla_metadata_v1(
        *lists, heads, 1, causal, *(work[names[index]] for index in (0, 2, 1, 3, 4, 5)), max_seqlen_qo=queries,
        uni_seqlen_qo=queries, max_split_per_batch=splits or -1, dtype_q_nope=q.dtype, dtype_kv_nope=k.dtype,
    )  # fmt: skip
    return work


@serves(
    profiles=[profile(kind, entry) for kind in ("bfloat16", FP8) for entry in ENTRIES],
    numerics=numerics,
    options=[Option("entry", ENTRIES), Option("splits", ["auto", "none"])],
    check=check,
)
def attention(
    q: Tensor, k: Tensor, out: Tensor, block_table: Tensor, seqlens_k: Tensor, cu_seqlens_q: Tensor, max_seqlen_q: int,
    scale: float, causal: bool, return_lse: bool, options: Mapping[str, str], problem: Problem,
    q_descale: Tensor | None = None, k_descale: Tensor | None = None, v_descale: Tensor | None = None,
) -> Any:  # fmt: skip
    del v_descale  # it is k_descale
    if not (q.is_contiguous() and out.is_contiguous() and k.is_contiguous()) or min(problem.queries) < max_seqlen_q:
        raise Declined("layout", "mla_decode_fwd takes contiguous tensors, and as many queries for each sequence")

    def integers(values: list[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.int32, device=q.device)

    starts = integers(list(accumulate(problem.keys, initial=0)))
    pages = integers([page for each in problem.tensors["k"].pages for page in each])
    last_rows = integers([1] * problem.batches)
    causal = causal or max_seqlen_q == 1
    is_persistent = options["entry"] == "persistent"
    splits = 1 if options["splits"] == "none" else None
    work = planned_work(q, k, [cu_seqlens_q, starts, last_rows], max_seqlen_q, causal, splits) if is_persistent else {}
    try:
        _, lse = aiter.mla.mla_decode_fwd(
            q, k, out, cu_seqlens_q, starts, pages, last_rows, max_seqlen_q, sm_scale=scale, q_scale=q_descale,
            kv_scale=k_descale, return_lse=return_lse, causal=causal, num_kv_splits=splits, **work,
        )  # fmt: skip
    except KeyError as rows:
        raise Declined("gqa", f"get_meta_param has no entry for {rows} queries times heads in fp8") from rows
    return (out, lse.T) if return_lse else out
