"""The calls of AITER's own entry points for assembly, HIP and Composable Kernel. Reproducers quote them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from unittest import mock

import torch
from aiter.ops import attention, mha
from torch import Tensor

from attest import Declined, Numerics, Option, Problem, serves
from attest.host import steps

Options = Mapping[str, str]
Window = tuple[int, int]

CONVERSIONS = {"rtna": 1, "rtne": 0, "rtz": 2}  # how_v3_bf16_cvt
PRECISIONS = {"high": 1, "normal": 0, "ultra": 2}  # high_precision
RUN_BYTES = 16  # of a paged cache, that one load takes


def numerics(problem: Problem) -> Numerics:
    """Of Composable Kernel and the HIP kernels, which truncate. attest has those of each assembly kernel."""
    partial = problem.tensors["q"].type if "backward" in problem.features and "gqa" in problem.features else None
    return Numerics(rounding="toward-zero", partial_dkv=partial, flushes_subnormals=True)


def check(problem: Problem) -> None:
    if problem.options.get("entry", "plain") != "plain":
        raise Declined("option", f"entry={problem.options['entry']} needs launcher=attest")


described = serves(
    numerics=numerics,
    options=[
        Option("rounding", list(CONVERSIONS)),
        Option("atomics", ["auto", "a32", "a16"]),
        Option("precision", list(PRECISIONS)),
    ],
    check=check,
)


def shared_bias(bias: Tensor | None, q: Tensor) -> Tensor | None:
    if bias is not None and (bias.shape[:2] != (1, 1) or bias.dtype != q.dtype):
        raise Declined("attn_mask", "AITER takes one bias of Q's type for all batches and heads")
    return None if bias is None else bias[0, 0]


def window_size(window: Window, causal: bool) -> tuple[int, int, int]:
    return window[0], -1 if causal else window[1], 0


def with_lse(result: Any) -> Any:
    """AITER's entry points give +inf for a row without keys."""
    return (
        (result[0], result[1].masked_fill(result[1] == torch.inf, -torch.inf)) if isinstance(result, tuple) else result
    )


@described
def dense(
    q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool, window: Window, return_lse: bool, dropout_p: float,
    deterministic: bool, options: Options, bias: Tensor | None = None, alibi_slopes: Tensor | None = None,
    sinks: Tensor | None = None,
) -> Any:  # fmt: skip
    return with_lse(
        mha.flash_attn_func(
            q, k, v, dropout_p, scale, causal, window_size(window, causal), shared_bias(bias, q), alibi_slopes,
            deterministic, return_lse, how_v3_bf16_cvt=CONVERSIONS[options["rounding"]], sink_ptr=sinks,
        )
    )  # fmt: skip


@described
def varlen(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    scale: float, causal: bool, window: Window, return_lse: bool, dropout_p: float, softcap: float, deterministic: bool,
    options: Options, out: Tensor | None = None, starts_q: Tensor | None = None, starts_k: Tensor | None = None,
    alibi_slopes: Tensor | None = None, sinks: Tensor | None = None,
) -> Any:  # fmt: skip
    return with_lse(
        mha.flash_attn_varlen_func(
            q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, dropout_p=dropout_p, softmax_scale=scale,
            logits_soft_cap=softcap, causal=causal, window_size=window_size(window, causal), alibi_slopes=alibi_slopes,
            deterministic=deterministic, return_lse=return_lse, how_v3_bf16_cvt=CONVERSIONS[options["rounding"]],
            out=out, cu_seqlens_q_padded=starts_q, cu_seqlens_k_padded=starts_k, sink_ptr=sinks,
        )
    )  # fmt: skip


@described
def dense_fp8(
    q: Tensor, k: Tensor, v: Tensor, q_descale: Tensor, k_descale: Tensor, v_descale: Tensor, scale: float,
    causal: bool, window: Window,
) -> Any:  # fmt: skip
    descales = q_descale, k_descale, v_descale
    return mha.flash_attn_fp8_pertensor_func(q, k, v, *descales, causal, window_size(window, causal), scale)


@described
def varlen_fp8(
    q: Tensor, k: Tensor, v: Tensor, q_descale: Tensor, k_descale: Tensor, v_descale: Tensor, cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int, scale: float, causal: bool, window: Window,
    softcap: float,
) -> Any:  # fmt: skip
    return mha.flash_attn_varlen_fp8_pertensor_func(
        q, k, v, q_descale, k_descale, v_descale, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k,
        logits_soft_cap=softcap, causal=causal, window_size=window_size(window, causal), softmax_scale=scale,
    )  # fmt: skip


def forward_giving(out: Tensor, lse: Tensor) -> Any:
    """To test the backward pass alone, the forward pass that autograd needs returns these and launches nothing."""

    def given(*_args: object, **_kwargs: object) -> tuple[Tensor, ...]:
        padded = torch.nn.functional.pad(out, (0, -out.shape[-1] % 8)) if out.shape[-1] % 8 else out
        return padded, lse.contiguous(), torch.empty(0), torch.zeros(2, dtype=torch.int64, device=out.device)

    ops = dict.fromkeys(("mha_fwd", "fmha_v3_fwd", "mha_varlen_fwd", "fmha_v3_varlen_fwd"), given)
    return mock.patch.multiple(mha, **ops, mha_fwd_native_splitkv=lambda *_: given()[:2])  # type: ignore[call-overload]


@described
def dense_backward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor, scale: float, causal: bool, window: Window,
    dropout_p: float, deterministic: bool, options: Options, bias: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
) -> Any:  # fmt: skip
    inputs = [each.requires_grad_() for each in (q, k, v)]
    with forward_giving(out, lse):
        result, _ = mha.flash_attn_func(
            *inputs, dropout_p, scale, causal, window_size(window, causal), shared_bias(bias, q), alibi_slopes,
            deterministic, return_lse=True, how_v3_bf16_cvt=CONVERSIONS[options["rounding"]],
        )  # fmt: skip
    return gradients(result, inputs, dout, options)


@described
def varlen_backward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor,
    max_seqlen_q: int, max_seqlen_k: int, scale: float, causal: bool, window: Window, dropout_p: float,
    deterministic: bool, options: Options, starts_q: Tensor | None = None, starts_k: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
) -> Any:  # fmt: skip
    inputs = [each.requires_grad_() for each in (q, k, v)]
    with forward_giving(out, lse):
        result, _ = mha.flash_attn_varlen_func(
            *inputs, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, dropout_p=dropout_p, softmax_scale=scale,
            causal=causal, window_size=window_size(window, causal), alibi_slopes=alibi_slopes,
            deterministic=deterministic, return_lse=True, how_v3_bf16_cvt=CONVERSIONS[options["rounding"]],
            cu_seqlens_q_padded=starts_q, cu_seqlens_k_padded=starts_k,
        )  # fmt: skip
    return gradients(result, inputs, dout, options)


def gradients(result: Tensor, inputs: list[Tensor], dout: Tensor, options: Options) -> Any:
    # The public functions always ask for fp32 atomics, and keep that choice for their backward.
    if options["atomics"] == "a16":
        result.grad_fn.is_v3_atomic_fp32 = False
    return torch.autograd.grad(result, inputs, dout)


def packed_cache(cache: Tensor, strides: tuple[int, int], table: Tensor, lengths: Tensor, is_key: bool) -> Tensor:
    """K as [pages, H, D/run, rows, run] and V as [pages, H, rows/run, D, run]. Unused pages are not written."""
    count, rows, heads, size = cache.shape
    run = RUN_BYTES // cache.element_size()
    inner = (size // run, rows, run) if is_key else (rows // run, size, run)
    shape, steps_between = (count, heads, *inner), (*strides, inner[1] * run, run, 1)
    with steps.allocating_like("input"):
        packed = torch.empty_strided(shape, steps_between, dtype=cache.dtype, device=cache.device)
    for batch, length in () if steps.is_routing() else enumerate(lengths.tolist()):
        for page in table[batch, : (length + rows - 1) // rows].tolist():
            runs = cache[page].unflatten(2 if is_key else 0, (-1, run))
            packed[page] = runs.permute(1, 2, 0, 3) if is_key else runs.permute(2, 0, 3, 1)
    return packed


def cache_strides(k: Tensor) -> tuple[int, int]:
    """Pages and heads lie as far apart as they do in k, where that leaves room for the packed form."""
    _, rows, heads, size = k.shape

    def kept(stride: int, least: int) -> int:
        return stride if stride >= least and stride * k.element_size() % RUN_BYTES == 0 else least

    head = kept(k.stride(2), rows * size) if k.stride(2) * heads <= k.stride(0) else rows * size
    return kept(k.stride(0), heads * head), head


def packed_descales(descales: Tensor | None, k: Tensor, table: Tensor, lengths: Tensor) -> Tensor | None:
    """As [pages, H, rows], from one for each row of the cache's pages."""
    if descales is None:
        return None
    if descales.shape != (*k.shape[:3], 1) or descales.dtype != torch.float32:
        raise Declined("fp8", "pa_fwd_asm takes an fp32 descale for each row of each page")
    with steps.allocating_like("input"):
        packed = torch.empty((k.shape[0], k.shape[2], k.shape[1]), device=k.device)
    for batch, length in () if steps.is_routing() else enumerate(lengths.tolist()):
        for page in table[batch, : (length + k.shape[1] - 1) // k.shape[1]].tolist():
            packed[page] = descales[page, :, :, 0].T
    return packed


@described
def paged(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, block_table: Tensor, seqlens_k: Tensor, cu_seqlens_q: Tensor,
    max_seqlen_q: int, causal: bool, problem: Problem, options: Options, k_descales: Tensor | None = None,
    v_descales: Tensor | None = None,
) -> Any:  # fmt: skip
    if max_seqlen_q > 1 and not causal:
        raise Declined("mask", "pa_fwd_asm masks several queries causally")
    if max_seqlen_q <= 1 and min(problem.queries) < 1:
        raise Declined("seq_len_q", "with single queries, pa_fwd_asm takes one for every sequence")
    is_quantised = k.element_size() == 1
    if k.dtype != v.dtype or (k_descales is not None, v_descales is not None) != (is_quantised, is_quantised):
        raise Declined("data_type", "pa_fwd_asm takes K and V of one type, with descales if that is of 8 bits")
    run = RUN_BYTES // k.element_size()
    if k.shape[1] % run or k.shape[3] % run or k.shape[3] != v.shape[3]:
        raise Declined("block_size", f"a page of {k.shape[1]} rows of {k.shape[3]} and {v.shape[3]} cannot be packed")
    # It takes only Q's stride between tokens, and checks no other.
    if not (q[0].is_contiguous() and out.is_contiguous() and block_table[0].is_contiguous()):
        raise Declined("layout", "pa_fwd_asm needs contiguous tokens of Q, rows of the table, and O")
    caches = (packed_cache(each, cache_strides(k), block_table, seqlens_k, each is k) for each in (k, v))
    tokens = cu_seqlens_q if max_seqlen_q > 1 else None
    descales = (packed_descales(each, k, block_table, seqlens_k) for each in (k_descales, v_descales))
    return attention.pa_fwd_asm(
        q, *caches, block_table, seqlens_k, block_table.stride(0), max_seqlen_q, *descales, out, tokens,
        PRECISIONS[options["precision"]],
    )  # fmt: skip


FUNCTIONS = [dense, varlen, dense_fp8, varlen_fp8, dense_backward, varlen_backward, paged]
