"""AITER's Triton unified attention: `--engine python:attest.adapters.aiter_triton_unified:attention`."""

from dataclasses import replace

from torch import Tensor

from attest import Numerics, Profile, serves
from attest.adapters import serving
from attest.adapters.aiter_triton import attention_module
from attest.adapters.models import Model, any_integer, only, versions
from attest.serves import Specialisation

library = attention_module("unified_attention")

WHOLE = Profile(
    "kernel_unified_attention_2d", ["bfloat16", "half"], [(64, 64), (80, 80), (128, 128)],
    ["paged", "ragged-q", "causal", "bottom-right"], ["gqa", "window", "sink", "softcap"], page_sizes=[16, 48, 64],
    query_tile=16,
)  # fmt: skip
# The keys are split from 513 on.
SPLIT = replace(WHOLE, name="kernel_unified_attention_3d", key_tile=256, query_limit=4)


@serves(
    profiles=[WHOLE, SPLIT], numerics=Numerics(flushes_subnormals=True), check=serving.check_unified,
    version=versions("Triton"),
)  # fmt: skip
def attention(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, cu_seqlens_q: Tensor, max_seqlen_q: int, seqlens_k: Tensor,
    max_seqlen_k: int, scale: float, causal: bool, window: tuple[int, int], block_table: Tensor, softcap: float,
    sinks: Tensor | None = None,
) -> None:  # fmt: skip
    library.unified_attention(
        q, k, v, out, cu_seqlens_q, max_seqlen_q, seqlens_k, max_seqlen_k, scale, causal, window, block_table, softcap,
        q_descale=None, k_descale=None, v_descale=None, sinks=sinks,
    )  # fmt: skip


def for_any_lengths(name: str, chosen: Specialisation) -> Specialisation:
    return any_integer(chosen) if name in ("num_seqs", "block_table_stride") else chosen


MODELS = (
    Model(WHOLE, "bfloat16", 128, (4, 1), page_size=16),
    Model(WHOLE, "bfloat16", 64, (8, 1), ("window", "sink"), window=5, page_size=64),
    Model(WHOLE, "half", 80, (3, 1), ("softcap",), page_size=48),
    Model(WHOLE, "half", 80, (3, 1), page_size=48),
    Model(SPLIT, "half", 64, (1, 1), ("sink",), page_size=64),
)
only_profiles = only(MODELS, [attention], default_scale=True, specialise=for_any_lengths)
