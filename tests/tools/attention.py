"""Attention in plain PyTorch, in fp64, for the tests of the assertion to judge."""

import torch


def randn(*shapes, dtype=torch.bfloat16, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


def attend(q, k, v, *, bias=None, window=(-1, -1), bottom_right=False, first=0, sinks=None, softcap=0, scale=None):
    """Gives out and lse, for [..., heads, tokens, size]."""
    group = q.shape[-3] // k.shape[-3]
    q, k, v = q.double(), k.double().repeat_interleave(group, -3), v.double().repeat_interleave(group, -3)
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    scores = softcap * torch.tanh(scores / softcap) if softcap else scores
    scores = scores if bias is None else scores + bias.double()
    rows, keys = scores.shape[-2:]
    offset = torch.arange(keys) - torch.arange(rows)[:, None] - (keys - rows if bottom_right else 0)
    if window[0] >= 0:
        scores = scores.masked_fill((offset < -window[0]) & (torch.arange(keys) >= first), -torch.inf)
    if window[1] >= 0:
        scores = scores.masked_fill(offset > window[1], -torch.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks.double()[:, None, None].expand(*scores.shape[:-1], 1)], -1)
    return scores.softmax(-1).nan_to_num()[..., :keys] @ v, scores.logsumexp(-1)
