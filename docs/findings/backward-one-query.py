"""Seen on attest's executor for gfx950, not on hardware: A row stride that is not below the head or batch stride is
taken to mean that rows are the outer axis.

This script makes the same call with other random values, and exits 1 if the result is far off. It needs a GPU,
PyTorch and the library.
"""

from unittest import mock

import torch
from aiter.ops import mha

CONVERSIONS = {'rtna': 1, 'rtne': 0, 'rtz': 2}


def window_size(window, causal):
    return (window[0], -1 if causal else window[1], 0)


def forward_giving(out, lse):
    """To test the backward pass alone, the forward pass that autograd needs returns these and launches nothing."""

    def given(*_args, **_kwargs):
        padded = torch.nn.functional.pad(out, (0, -out.shape[-1] % 8)) if out.shape[-1] % 8 else out
        return (padded, lse.contiguous(), torch.empty(0), torch.zeros(2, dtype=torch.int64, device=out.device))
    ops = dict.fromkeys(('mha_fwd', 'fmha_v3_fwd', 'mha_varlen_fwd', 'fmha_v3_varlen_fwd'), given)
    return mock.patch.multiple(mha, **ops, mha_fwd_native_splitkv=lambda *_: given()[:2])


def varlen_backward(q, k, v, out, lse, dout, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, scale, causal,
        window, dropout_p, deterministic, options, starts_q=None, starts_k=None, alibi_slopes=None):
    inputs = [each.requires_grad_() for each in (q, k, v)]
    with forward_giving(out, lse):
        result, _ = mha.flash_attn_varlen_func(*inputs, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k,
                dropout_p=dropout_p, softmax_scale=scale, causal=causal, window_size=window_size(window, causal),
                alibi_slopes=alibi_slopes, deterministic=deterministic, return_lse=True,
                how_v3_bf16_cvt=CONVERSIONS[options['rounding']], cu_seqlens_q_padded=starts_q,
                cu_seqlens_k_padded=starts_k)
    return gradients(result, inputs, dout, options)


def gradients(result, inputs, dout, options):
    if options['atomics'] == 'a16':
        result.grad_fn.is_v3_atomic_fp32 = False
    return torch.autograd.grad(result, inputs, dout)


def strided(shape, strides, dtype, size, fill, offset=0):
    buffer = torch.empty(size, dtype=dtype, device="cuda")
    return (buffer if fill is None else buffer.fill_(fill)).as_strided(shape, strides, offset)


def uniform(like, low, high):
    return torch.empty(like.shape, dtype=torch.float64).uniform_(low, high)


def reference(q, k, v, dout):
    """One sequence, as [rows, heads, columns] in fp64. Each result comes with the size of its terms."""
    q, k, v, dout = (each.transpose(0, 1) for each in (q, k, v, dout))
    s = q @ k.mT * 0.0883883461356163
    lse = s.logsumexp(-1, keepdim=True)
    p = (s - lse).exp().nan_to_num()
    dp, terms = dout @ v.mT, dout * (p @ v)
    ds = p * (dp - terms.sum(-1, keepdim=True)) * 0.0883883461356163
    ds_size = p * (dp.abs() + terms.abs().sum(-1, keepdim=True)) * 0.0883883461356163
    results = {
        "out": (p @ v, p @ v.abs()),
        "lse": (lse, 1 + lse.nan_to_num(neginf=0).abs() / 100),
        "dq": (ds @ k, ds_size @ k.abs()),
        "dk": (ds.mT @ q, ds_size.mT @ q.abs()),
        "dv": (p.mT @ dout, p.mT @ dout.abs()),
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
    q = strided((1, 2, 128), (128, 128, 1), torch.bfloat16, 256, unused)
    k = strided((2, 2, 128), (256, 128, 1), torch.bfloat16, 512, unused)
    v = strided((2, 2, 128), (256, 128, 1), torch.bfloat16, 512, unused)
    out = strided((1, 2, 128), (256, 128, 1), torch.bfloat16, 256, unused)
    lse = strided((2, 1), (1, 1), torch.float32, 2, unused)
    dout = strided((1, 2, 128), (128, 128, 1), torch.bfloat16, 256, unused)
    cu_seqlens_q = torch.tensor([0, 1], dtype=torch.int32, device="cuda")
    cu_seqlens_k = torch.tensor([0, 2], dtype=torch.int32, device="cuda")
    # Where each sequence lies.
    q_rows = [slice(*span) for span in [(0, 1)]]
    k_rows = [slice(*span) for span in [(0, 2)]]
    for rows in q_rows:
        q[rows] = uniform(q[rows], -1.0, 1.0).to(q)
        dout[rows] = uniform(dout[rows], -1.0, 1.0).to(dout)
    for rows in k_rows:
        k[rows] = uniform(k[rows], -1.0, 1.0).to(k)
        v[rows] = uniform(v[rows], -1.0, 1.0).to(v)
    expected = [
        reference(q[q_at].double(), k[k_at].double(), v[k_at].double(), dout[q_at].double())
        for q_at, k_at in zip(q_rows, k_rows, strict=True)
    ]
    for rows, results in zip(q_rows, expected, strict=True):
        out[rows] = results["out"][0].to(out)
        lse.mT[..., None][rows] = results["lse"][0].to(lse)

    torch.use_deterministic_algorithms(True, warn_only=True)  # so that torch.empty() gives NaN
    returned = varlen_backward(q=q, k=k, v=v, out=out, lse=lse, dout=dout, cu_seqlens_q=cu_seqlens_q,
            cu_seqlens_k=cu_seqlens_k, max_seqlen_q=1, max_seqlen_k=2, scale=0.0883883461356163, causal=False,
            window=(-1, -1), dropout_p=0.0, deterministic=False, options={'rounding': 'rtna', 'atomics': 'auto'})
    torch.use_deterministic_algorithms(False)
    torch.cuda.synchronize()

    returned = returned if isinstance(returned, (tuple, list)) else [returned]
    got = dict(zip(['dq', 'dk', 'dv'], returned, strict=False))
    wrong = False
    for b, results in enumerate(expected):
        wrong |= differs(f"dq of sequence {b}", got["dq"][q_rows[b]], *results["dq"])
        wrong |= differs(f"dk of sequence {b}", got["dk"][k_rows[b]], *results["dk"])
        wrong |= differs(f"dv of sequence {b}", got["dv"][k_rows[b]], *results["dv"])
    return wrong


if is_wrong(unused=torch.nan):
    raise SystemExit("wrong")
print("right, within a loose tolerance")
