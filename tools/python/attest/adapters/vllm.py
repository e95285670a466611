"""vLLM's Triton unified attention."""

# As a program, this must leave before it imports PyTorch.
if __name__ == "__main__":
    import argparse

    from attest.host.program import serve_function

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only-profiles", action="store_true", help="decline all but four models, to compile less")
    serve_function(f"attest.adapters.vllm:{'only_profiles' if parser.parse_args().only_profiles else 'attention'}")
    raise SystemExit

from dataclasses import replace

import torch
from torch import Tensor

from attest import Declined, Numerics, Problem, Profile, serves
from attest.adapters import serving
from attest.adapters.models import Model, only, versions
from attest.adapters.vllm_source import load_unified_attention

library = load_unified_attention()

# As vLLM's Triton backend sets them: the keys are split if the grid would have fewer workgroups than this.
LEAST_GRID_WITHOUT_SPLIT = 128
SEGMENTS = 16

CAUSAL = ("causal", "bottom-right")
WHOLE = Profile(
    "kernel_unified_attention", ["bfloat16", "half"], [(64, 64), (80, 80), (128, 128)], ["paged", "ragged-q"],
    ["gqa", *CAUSAL, "window", "sink", "softcap"], page_sizes=[16, 32, 48], query_tile=16, key_tile=32,
)  # fmt: skip
SPLIT = replace(WHOLE, name="reduce_segments", query_limit=8)


def check(problem: Problem) -> None:
    serving.check_unified(problem)
    if problem.qk_dim < 32:
        raise Declined("head_size", f"vLLM's backend takes no head size of {problem.qk_dim}")
    if "paged" in problem.features and problem.tensors["k"].dims[2] % 16:
        raise Declined("block_size", "vLLM's backend takes only pages of a multiple of 16 keys")


@serves(
    profiles=[WHOLE, SPLIT], numerics=Numerics(flushes_subnormals=True), check=check, version=versions("vLLM", "Triton")
)
def attention(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, cu_seqlens_q: Tensor, max_seqlen_q: int, seqlens_k: Tensor,
    max_seqlen_k: int, scale: float, causal: bool, window: tuple[int, int], block_table: Tensor, softcap: float,
    sinks: Tensor | None = None,
) -> None:  # fmt: skip
    segments = (*q.shape[:2], SEGMENTS)
    library.unified_attention(
        q, k, v, out, cu_seqlens_q, max_seqlen_q, seqlens_k, max_seqlen_k, scale, causal, window, block_table, softcap,
        q_descale=None, k_descale=None, v_descale=None, sinks=sinks,
        seq_threshold_3D=LEAST_GRID_WITHOUT_SPLIT // k.shape[2], num_par_softmax_segments=SEGMENTS,
        softmax_segm_output=torch.empty(*segments, 1 << (q.shape[2] - 1).bit_length()),
        softmax_segm_max=torch.empty(segments), softmax_segm_expsum=torch.empty(segments),
    )  # fmt: skip


# Between them: each mask, odd groups and sizes, and pages below and above a tile.
MODELS = [
    model
    for family in (WHOLE, SPLIT)
    for model in (
        Model(family, "bfloat16", 128, (8, 2), CAUSAL, page_size=16),
        Model(family, "bfloat16", 64, (8, 1), (*CAUSAL, "window", "sink"), window=33, page_size=16),
        Model(family, "half", 80, (3, 1), (*CAUSAL, "window", "softcap"), window=5, page_size=48),
        Model(family, "half", 64, (2, 2), page_size=32),
    )
]
only_profiles = only(MODELS, [attention])
