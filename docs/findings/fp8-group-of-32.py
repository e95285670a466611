"""Seen on attest's executor for gfx950, not on hardware: The shift that finds the KV head stops at 16.

This script makes the same call with other random values, and exits 1 if the result is far off. It needs a GPU,
PyTorch and the library.
"""

import torch
from aiter.ops import mha


def window_size(window, causal):
    return (window[0], -1 if causal else window[1], 0)


def dense_fp8(q, k, v, q_descale, k_descale, v_descale, scale, causal, window):
    descales = (q_descale, k_descale, v_descale)
    return mha.flash_attn_fp8_pertensor_func(q, k, v, *descales, causal, window_size(window, causal), scale)


def strided(shape, strides, dtype, size, fill, offset=0):
    buffer = torch.empty(size, dtype=dtype, device="cuda")
    return (buffer if fill is None else buffer.fill_(fill)).as_strided(shape, strides, offset)


def uniform(like, low, high):
    return torch.empty(like.shape, dtype=torch.float64).uniform_(low, high)


def reference(q, k, v, q_descale, k_descale, v_descale):
    """One sequence, as [rows, heads, columns] in fp64. Each result comes with the size of its terms."""
    q = q * q_descale.repeat_interleave(q.shape[1] // len(q_descale))[:, None]
    k = k * k_descale.repeat_interleave(k.shape[1] // len(k_descale))[:, None]
    v = v * v_descale.repeat_interleave(v.shape[1] // len(v_descale))[:, None]
    k = k.repeat_interleave(32, 1)
    v = v.repeat_interleave(32, 1)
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
    allowed = 2**-3 * (size.amax(-1, keepdim=True) + size.max() / 100) + 1e-38
    wrong = ~((got.double() == expected) | ((got.double() - expected).abs() <= allowed))
    if wrong.any():
        at = tuple(wrong.nonzero()[0].tolist())
        print(f"{name}: {got[at]:.4g}, not {expected[at]:.4g}, at row, head, column {at}; {wrong.sum()} in all")
    return bool(wrong.any())


def is_wrong(unused):
    torch.manual_seed(0)
    q = strided((1, 129, 64, 128), (1056768, 8192, 128, 1), torch.float8_e4m3fn, 1056768, unused)
    k = strided((1, 16, 2, 128), (4096, 256, 128, 1), torch.float8_e4m3fn, 4096, unused)
    v = strided((1, 16, 2, 128), (4096, 256, 128, 1), torch.float8_e4m3fn, 4096, unused)
    q_descale = strided((1,), (1,), torch.float32, 1, unused)
    k_descale = strided((1,), (1,), torch.float32, 1, unused)
    v_descale = strided((1,), (1,), torch.float32, 1, unused)
    # Where each sequence lies.
    q_rows = [(b, slice(n)) for b, n in enumerate([129])]
    k_rows = [(b, slice(n)) for b, n in enumerate([16])]
    for rows in q_rows:
        q[rows] = uniform(q[rows], -1.0, 1.0).to(q)
    for rows in k_rows:
        k[rows] = uniform(k[rows], -1.0, 1.0).to(k)
        v[rows] = uniform(v[rows], -1.0, 1.0).to(v)
    q_descale[:] = torch.full(q_descale.shape, 1.0, dtype=torch.float64).to(q_descale)
    k_descale[:] = torch.full(k_descale.shape, 1.0, dtype=torch.float64).to(k_descale)
    v_descale[:] = torch.full(v_descale.shape, 1.0, dtype=torch.float64).to(v_descale)
    expected = [
        reference(q[q_at].double(), k[k_at].double(), v[k_at].double(), q_descale, k_descale, v_descale)
        for q_at, k_at in zip(q_rows, k_rows, strict=True)
    ]

    torch.use_deterministic_algorithms(True, warn_only=True)  # so that torch.empty() gives NaN
    returned = dense_fp8(q=q, k=k, v=v, q_descale=q_descale, k_descale=k_descale, v_descale=v_descale,
            scale=0.0883883461356163, causal=False, window=(-1, -1))
    torch.use_deterministic_algorithms(False)
    torch.cuda.synchronize()

    returned = returned if isinstance(returned, (tuple, list)) else [returned]
    got = dict(zip(['out'], returned, strict=False))
    wrong = False
    for b, results in enumerate(expected):
        wrong |= differs(f"out of sequence {b}", got["out"][q_rows[b]], *results["out"])
    return wrong


if is_wrong(unused=torch.nan):
    raise SystemExit("wrong")
print("right, within a loose tolerance")
