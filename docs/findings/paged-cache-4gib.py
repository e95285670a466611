"""Seen on attest's executor for gfx942, not on hardware: A page's offset has no high half.

This script makes the same call with other random values, and exits 1 if the result is far off. It needs a GPU,
PyTorch and the library.
"""

import torch
from aiter.ops import attention

PACKED_RUN = 8


def packed_cache(cache, strides, table, lengths, is_key):
    """K as [pages, H, D/8, rows, 8] and V as [pages, H, rows/8, D, 8]. Unused pages are not written."""
    count, rows, heads, size = cache.shape
    inner = (size // PACKED_RUN, rows, PACKED_RUN) if is_key else (rows // PACKED_RUN, size, PACKED_RUN)
    shape, steps_between = ((count, heads, *inner), (*strides, inner[1] * PACKED_RUN, PACKED_RUN, 1))
    packed = torch.empty_strided(shape, steps_between, dtype=cache.dtype, device=cache.device)
    for batch, length in enumerate(lengths.tolist()):
        for page in table[batch, :(length + rows - 1) // rows].tolist():
            runs = cache[page].unflatten(2 if is_key else 0, (-1, PACKED_RUN))
            packed[page] = runs.permute(1, 2, 0, 3) if is_key else runs.permute(2, 0, 3, 1)
    return packed


def cache_strides(k):
    """Pages and heads lie as far apart as they do in k, where that leaves room for the packed form."""
    _, rows, heads, size = k.shape

    def kept(stride, least):
        return stride if stride >= least and stride % PACKED_RUN == 0 else least
    head = kept(k.stride(2), rows * size) if k.stride(2) * heads <= k.stride(0) else rows * size
    return (kept(k.stride(0), heads * head), head)


def paged(q, k, v, out, block_table, seqlens_k, cu_seqlens_q, max_seqlen_q, causal):
    caches = (packed_cache(each, cache_strides(k), block_table, seqlens_k, each is k) for each in (k, v))
    tokens = cu_seqlens_q if max_seqlen_q > 1 else None
    return attention.pa_fwd_asm(q, *caches, block_table, seqlens_k, block_table.stride(0), max_seqlen_q, out_=out,
            qo_indptr=tokens)


def strided(shape, strides, dtype, size, fill, offset=0):
    buffer = torch.empty(size, dtype=dtype, device="cuda")
    return (buffer if fill is None else buffer.fill_(fill)).as_strided(shape, strides, offset)


def uniform(like, low, high):
    return torch.empty(like.shape, dtype=torch.float64).uniform_(low, high)


def reference(q, k, v):
    """One sequence, as [rows, heads, columns] in fp64. Each result comes with the size of its terms."""
    q, k, v = (each.transpose(0, 1) for each in (q, k, v))
    s = q @ k.mT * 0.0883883461356163
    lse = s.logsumexp(-1, keepdim=True)
    p = (s - lse).exp().nan_to_num()
    results = {
        "out": (p @ v, p @ v.abs()),
    }
    return {name: [each.transpose(0, 1) for each in pair] for name, pair in results.items()}


def differs(name, got, expected, size):
    """`size` is that of the terms which add up to an element, and so of its rounding errors."""
    if not expected.numel():
        return False
    allowed = 2**-6 * (size.amax(-1, keepdim=True) + size.max() / 100) + 1e-38
    wrong = ~((got.double() == expected) | ((got.double() - expected).abs() <= allowed))
    if wrong.any():
        at = tuple(wrong.nonzero()[0].tolist())
        print(f"{name}: {got[at]:.4g}, not {expected[at]:.4g}, at row, head, column {at}; {wrong.sum()} in all")
    return bool(wrong.any())


def is_wrong(unused):
    torch.manual_seed(0)
    q = strided((1, 1, 128), (128, 128, 1), torch.bfloat16, 128, unused)
    k = strided((1048577, 16, 1, 128), (2048, 128, 2048, 1), torch.bfloat16, 2147485696, None)
    v = strided((1048577, 16, 1, 128), (2048, 128, 2048, 1), torch.bfloat16, 2147485696, None)
    out = strided((1, 1, 128), (128, 128, 1), torch.bfloat16, 128, torch.nan)
    block_table = strided((1, 1), (1, 1), torch.int32, 1, 0)
    seqlens_k = torch.tensor([16], dtype=torch.int32, device="cuda")
    cu_seqlens_q = torch.tensor([0, 1], dtype=torch.int32, device="cuda")
    block_table[:] = torch.tensor([1048576]).view(block_table.shape).to(block_table)
    # Where each sequence lies.
    q_rows = [slice(*span) for span in [(0, 1)]]
    k_rows = [(block_table[b, j // 16], j % 16) for b, j in enumerate(torch.arange(n, device="cuda") for n in [16])]
    for rows in q_rows:
        q[rows] = torch.full(q[rows].shape, 0.0, dtype=torch.float64).to(q)
    for rows in k_rows:
        k[rows] = uniform(k[rows], -1.0, 1.0).to(k)
        v[rows] = torch.full(v[rows].shape, 1.0, dtype=torch.float64).to(v)
    expected = [
        reference(q[q_at].double(), k[k_at].double(), v[k_at].double())
        for q_at, k_at in zip(q_rows, k_rows, strict=True)
    ]

    returned = paged(q=q, k=k, v=v, out=out, block_table=block_table, seqlens_k=seqlens_k, cu_seqlens_q=cu_seqlens_q,
            max_seqlen_q=1, causal=False)
    torch.cuda.synchronize()

    returned = returned if isinstance(returned, (tuple, list)) else [returned]
    got = dict(zip(['out'], returned, strict=False))
    got["out"] = out if got.get("out") is None else got["out"]
    wrong = False
    for b, results in enumerate(expected):
        wrong |= differs(f"out of sequence {b}", got["out"][q_rows[b]], *results["out"])
    return wrong


if is_wrong(unused=torch.nan):
    raise SystemExit("wrong")
print("right, within a loose tolerance")
