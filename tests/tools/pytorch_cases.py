"""Seeded calls of PyTorch's attention, which the assertion must accept with no numerics declared.

As a program: pytorch_cases.py DEVICE COUNT BACKEND...
"""

import collections
import random
import sys
import warnings

import torch
from attest.testing import assert_attention, hard_inputs
from torch.nn.attention import SDPBackend, sdpa_kernel

BACKENDS = {
    "math": SDPBackend.MATH,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
}


def draw_mask(draw, dtype, shape):
    shape = [draw.choice([1, size]) for size in shape[:2]] + shape[2:]
    if draw.random() < 0.5:
        return torch.randn(shape).to(dtype)
    seen = torch.rand(shape) < draw.choice([0.3, 0.9])
    seen[..., 0] = True
    return seen if draw.random() < 0.7 else torch.zeros(shape, dtype=dtype).masked_fill(~seen, torch.finfo(dtype).min)


def draw_call(seed, device):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    dtype = draw.choice([torch.bfloat16, torch.bfloat16, torch.float16, torch.float32, torch.float64])
    queries, keys = (draw.choice([1, 2, 17, 64, 129, draw.randint(1, 300), draw.randint(1, 1100)]) for _ in "qk")
    batch, kv_heads, group = draw.randint(1, 2), draw.randint(1, 2), draw.choice([1, 1, 2, 4])
    size = draw.choice([8, 32, 64, 80, 128, 128, 256])
    sizes = {"batch": batch, "heads": kv_heads * group, "kv_heads": kv_heads, "queries": queries, "keys": keys}
    family = hard_inputs(**sizes, head_size=size, seed=seed)
    (inputs,) = draw.choice([family[0], draw.choice(family)]).values
    tensors = inputs.torch(dtype, device)
    if draw.random() < 0.5:
        tensors = [each.transpose(1, 2).contiguous().transpose(1, 2) for each in tensors]
    keywords = {"enable_gqa": group > 1, "scale": draw.choice([None, None, None, 0.05, 0.3])}
    masking = draw.choice(["none", "causal", "mask"])
    if masking == "mask":
        keywords["attn_mask"] = draw_mask(draw, dtype, [batch, kv_heads * group, queries, keys]).to(device)
    return inputs.name, tensors, keywords | {"is_causal": masking == "causal"}, draw.random() < 0.5


def check(seed, device, backend, gradients=True):
    """False if the backend does not serve the call."""
    _, tensors, keywords, is_backward = draw_call(seed, device)
    q, k, v = (each.requires_grad_(is_backward and gradients) for each in tensors)
    try:
        with sdpa_kernel(BACKENDS[backend]), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            out = torch.nn.functional.scaled_dot_product_attention(q, k, v, **keywords)
    except RuntimeError as error:
        if "No available kernel" in str(error) or "No viable backend" in str(error):
            return False
        raise
    if q.requires_grad:
        grad_out = torch.randn_like(out)
        out.backward(grad_out)
        keywords |= {"grad_out": grad_out, "grad_q": q.grad, "grad_k": k.grad, "grad_v": v.grad}
    assert_attention(out, q, k, v, **keywords, save=False)
    return True


def survey(device, count, backend):
    counts = collections.Counter()
    seed = 0
    while counts.total() < count:
        seed += 1
        try:
            counts["accepted"] += check(seed, device, backend)
        except (AssertionError, RuntimeError) as error:
            name, (q, k, _), keywords, _ = draw_call(seed, "cpu")
            counts[type(error).__name__] += 1
            mask = getattr(keywords.pop("attn_mask", None), "dtype", None)
            print(backend, seed, name, q.dtype, list(q.shape), list(k.shape), keywords, mask, f"\n{error}", flush=True)
    print(f"{device} {backend}: {dict(counts)}", flush=True)


if __name__ == "__main__":
    for each in sys.argv[3:]:
        survey(sys.argv[1], int(sys.argv[2]), each)
