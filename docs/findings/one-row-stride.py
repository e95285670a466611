"""Seen on attest's executor for gfx942, not on hardware: A buffer's size is rows times row stride, which cuts off a
row whose stride is below D.

This script makes the same call with other random values, and exits 1 if the result is far off. It needs a GPU,
PyTorch and the library.
"""

import torch
from aiter.ops import mha

CONVERSIONS = {'rtna': 1, 'rtne': 0, 'rtz': 2}


def shared_bias(bias, q):
    return None if bias is None else bias[0, 0]


def window_size(window, causal):
    return (window[0], -1 if causal else window[1], 0)


def with_lse(result):
    """AITER's entry points give +inf for a row without keys."""
    return (result[0], result[1].masked_fill(result[1] == torch.inf, -torch.inf)) if isinstance(result,
            tuple) else result


def dense(q, k, v, scale, causal, window, return_lse, dropout_p, deterministic, options, bias=None, alibi_slopes=None,
        sinks=None):
    return with_lse(mha.flash_attn_func(q, k, v, dropout_p, scale, causal, window_size(window, causal),
            shared_bias(bias, q), alibi_slopes, deterministic, return_lse,
            how_v3_bf16_cvt=CONVERSIONS[options['rounding']], sink_ptr=sinks))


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
    q = strided((1, 129, 1, 128), (16512, 128, 128, 1), torch.bfloat16, 16512, unused)
    k = strided((1, 1, 1, 128), (128, 128, 128, 1), torch.bfloat16, 128, unused)
    v = strided((1, 1, 1, 128), (128, 1, 128, 1), torch.bfloat16, 128, unused)
    # Where each sequence lies.
    q_rows = [(b, slice(n)) for b, n in enumerate([129])]
    k_rows = [(b, slice(n)) for b, n in enumerate([1])]
    for rows in q_rows:
        q[rows] = uniform(q[rows], -1.0, 1.0).to(q)
    for rows in k_rows:
        k[rows] = uniform(k[rows], -1.0, 1.0).to(k)
        v[rows] = uniform(v[rows], -1.0, 1.0).to(v)
    expected = [
        reference(q[q_at].double(), k[k_at].double(), v[k_at].double())
        for q_at, k_at in zip(q_rows, k_rows, strict=True)
    ]

    torch.use_deterministic_algorithms(True, warn_only=True)  # so that torch.empty() gives NaN
    returned = dense(q=q, k=k, v=v, scale=0.0883883461356163, causal=False, window=(-1, -1), return_lse=False,
            dropout_p=0.0, deterministic=False, options={'rounding': 'rtna', 'atomics': 'auto'})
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
