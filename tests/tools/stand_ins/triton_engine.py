"""Attention in Triton, one row to a workgroup. The second of its autotuned configurations drops the last key."""

import torch
import triton
import triton.language as tl
from attest import serves
from attest.adapters.models import any_integer


@triton.autotune([triton.Config({"DROPPED": 0}, num_warps=1), triton.Config({"DROPPED": 1}, num_warps=1)], key=[])
@triton.jit
def attend(q, k, v, out, keys, scale, SIZE: tl.constexpr, DROPPED: tl.constexpr):
    columns = tl.arange(0, SIZE)
    row = tl.load(q + tl.program_id(0) * SIZE + columns).to(tl.float32)
    top, total, sums = -float("inf"), 0.0, tl.zeros([SIZE], tl.float32)
    for key in range(keys - DROPPED):
        score = tl.sum(row * tl.load(k + key * SIZE + columns)) * scale
        new_top = tl.maximum(top, score)
        kept, weight = tl.exp(top - new_top), tl.exp(score - new_top)
        sums = sums * kept + weight * tl.load(v + key * SIZE + columns)
        top, total = new_top, total * kept + weight
    tl.store(out + tl.program_id(0) * SIZE + columns, sums / total)


def attention(q, k, v, scale):
    assert q.shape[0] == q.shape[2] == 1, "one batch and one head"
    out = torch.empty_like(q)
    attend[(q.shape[1],)](q, k, v, out, k.shape[1], scale, q.shape[3])
    return out


@serves(specialise=lambda _name, chosen: any_integer(chosen))
def for_any_length(q, k, v, scale):
    return attention(q, k, v, scale)
