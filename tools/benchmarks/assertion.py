"""assert_attention at 1x8x2048x128 against PyTorch's fp64 math SDPA, and its memory at 32,768 tokens."""

import sys
from collections.abc import Iterator

import torch
from attest.testing import assert_attention

from benchmarks.harness import HEAD_SIZE, HEADS, LENGTH, Bench, Row, run_program, timed, torch_sdpa

LONG = f"""
import torch
from attest.testing import assert_attention
q, k, v = (torch.randn(1, {HEADS}, 32768, {HEAD_SIZE}, dtype=torch.bfloat16) for _ in range(3))
assert_attention(torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True), q, k, v, is_causal=True)
"""


def run(bench: Bench) -> Iterator[Row]:
    q, k, v = (torch.randn(1, HEADS, LENGTH, HEAD_SIZE, dtype=torch.bfloat16) for _ in range(3))
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v)
    peer, ours = bench.race(torch_sdpa(), timed(lambda: assert_attention(out, q, k, v)))
    measured = f"{ours / peer:.2f}x PyTorch math's time ({ours:.2f} s, {peer:.2f} s)"
    yield Row("assertion", measured, "at most 1x", ours <= peer)
    peak = run_program([sys.executable, "-c", LONG]).peak_mib
    yield Row("assertion, a whole process at 32,768 tokens", f"{peak:.0f} MiB", "under 2 GiB", peak < 2048)
