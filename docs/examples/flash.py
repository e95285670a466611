"""A small flash-attention kernel in Triton, with two planted faults. docs/guides/check-my-kernel.md finds them."""

import torch
import triton
import triton.language as tl


@triton.jit
def flash(q, k, v, out, queries, keys, scale, SIZE: tl.constexpr, TILE: tl.constexpr):
    head = tl.program_id(1)
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    row_places = (head * queries + rows[:, None]) * SIZE + tl.arange(0, SIZE)
    query = tl.load(q + row_places, mask=rows[:, None] < queries, other=0)
    top = tl.full([TILE], -float("inf"), tl.float32)
    total = tl.zeros([TILE], tl.float32)
    sums = tl.zeros([TILE, SIZE], tl.float32)
    for first in range(0, keys, TILE):
        columns = first + tl.arange(0, TILE)
        places = (head * keys + columns[:, None]) * SIZE + tl.arange(0, SIZE)
        key = tl.load(k + places)
        value = tl.load(v + places, mask=columns[:, None] < keys, other=0)
        scores = tl.where(columns < keys - 1, tl.dot(query, key.T) * scale, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        total = total * shrink + tl.sum(weights, 1)
        sums = sums * shrink[:, None] + tl.dot(weights.to(value.dtype), value)
        top = new_top
    tl.store(out + row_places, sums / total[:, None], mask=rows[:, None] < queries)


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """For [batch, heads, tokens, size]."""
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    batch, heads, queries, size = q.shape
    out = torch.empty_like(q)
    flash[triton.cdiv(queries, 64), batch * heads](q, k, v, out, queries, k.shape[2], size**-0.5, size, 64)
    return out
