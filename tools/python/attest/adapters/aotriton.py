"""AOTriton's kernels: `--engine python:attest.adapters.aotriton:attention`.

A checkout's `modules/flash/kernel` must be on $PYTHONPATH. Its Python launcher stands in for the library's C++.
"""

from __future__ import annotations

import importlib
import os
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from attest import Declined, Numerics, Problem, Profile, serves
from attest.adapters.models import Functions, Model, any_integer, only, versions
from attest.host.masks import OPEN
from attest.host.triton_hooks import without_launches
from attest.serves import Specialisation

os.environ["TRITON_F32_DEFAULT"] = "ieee"  # the launcher insists
library = importlib.import_module("attn_torch_function")

BANDS = ("causal", "right-bound", "window", "bottom-right")
FORWARD = Profile(
    "*", ["bfloat16", "half"], [(32, 32), (64, 64), (72, 72), (80, 80), (128, 128)], [],
    ["gqa", *BANDS, "stats", "bias"], query_tile=128,
)  # fmt: skip
BACKWARD = replace(FORWARD, required=["backward"], query_tile=64, key_tile=16)


def check(problem: Problem) -> None:
    if problem.k_heads != problem.v_heads or problem.v_dim > problem.qk_dim:
        raise Declined("head_size", "v must have the heads of k, and no more columns")
    if any(tensor.dims[-1] > 1 and tensor.strides[-1] != 1 for tensor in problem.tensors.values()):
        raise Declined("layout", "AOTriton builds its kernels for contiguous rows")
    if "bias" in problem.features and problem.tensors["attn_mask"].type != problem.tensors["q"].type:
        raise Declined("attn_mask", "AOTriton builds its kernels for a bias of Q's type")


def as_built(name: str, chosen: Specialisation) -> Specialisation:
    """AOTriton compiles ahead of time: for 64-bit strides, any other integer, and buffers of any size."""
    kind, assumed = chosen
    if kind.startswith("*"):
        return kind, assumed and assumed.replace("S", "")
    if name.startswith("stride_"):
        return chosen if kind == "constexpr" else ("u64", assumed)
    return any_integer(chosen)


described = serves(
    profiles=[FORWARD, BACKWARD], numerics=Numerics(flushes_subnormals=True), check=check, specialise=as_built,
    version=versions("Triton"),
)  # fmt: skip


def launch(q: Tensor, k: Tensor, v: Tensor, scale: float, band: Any, bias: Tensor | None) -> tuple[Tensor, Tensor]:
    """O and Stats. The launcher keeps Stats only for autograd."""
    inputs = (each.requires_grad_().transpose(1, 2) for each in (q, k, v))
    bias = None if bias is None else bias.expand(len(q), q.shape[2], -1, -1)
    out, *_ = library.attention(
        *inputs, bias, band, scale, 0.0, library.AttentionExtraArgs(autotune=True, is_testing=False)
    )
    return out.transpose(1, 2), out.grad_fn.saved_tensors[5].view(out.shape[:3])


def band_of(window: tuple[int, int], top_left: bool, queries: int, keys: int) -> tuple[int, int] | bool:
    """AOTriton's windows are top-left, and may be negative."""
    (left, right), shift = window, 0 if top_left else keys - queries
    return window != (OPEN, OPEN) and (
        queries if left == OPEN else left - shift,
        keys if right == OPEN else right + shift,
    )


@described
def forward(
    q: Tensor, k: Tensor, v: Tensor, scale: float, window: tuple[int, int], top_left: bool, return_lse: bool,
    bias: Tensor | None = None,
) -> Any:  # fmt: skip
    out, lse = launch(q, k, v, scale, band_of(window, top_left, q.shape[1], k.shape[1]), bias)
    # A row without keys gets +inf, or in a block with other rows the logarithm of the initial maximum.
    return (out, lse.masked_fill((lse == torch.inf) | (lse < -2e38), -torch.inf)) if return_lse else out


@described
def backward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor, scale: float, window: tuple[int, int],
    top_left: bool, bias: Tensor | None = None,
) -> Any:  # fmt: skip
    with without_launches():
        own_out, own_lse = launch(q, k, v, scale, band_of(window, top_left, q.shape[1], k.shape[1]), bias)
    own_out.data.copy_(out)
    own_lse.data.copy_(lse.masked_fill(lse == -torch.inf, torch.inf))
    return torch.autograd.grad(own_out, (q, k, v), dout)


MODELS = (
    Model(FORWARD, "bfloat16", 128, free=["gqa", "stats"], autotune=4),
    Model(FORWARD, "half", 80, None, ["window"], free=["gqa", "stats", *BANDS], autotune=5),
    Model(FORWARD, "bfloat16", 64, None, ["causal"], free=["gqa", "stats", *BANDS], autotune=0),
    Model(BACKWARD, "bfloat16", 64, None, ["causal"], free=["gqa", *BANDS], autotune=0),
    Model(BACKWARD, "half", 32, free=["gqa"], autotune=4),
)
attention: Functions = [forward, backward]
only_profiles = only(MODELS, attention)
