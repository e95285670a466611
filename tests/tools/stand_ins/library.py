"""`python:` engines on library.hip, which must have been built into the working folder."""

import ctypes
import functools

import torch
from attest import Numerics, Option, serves

FAULTS = [
    "none",
    "extra-key",
    "narrow-offset",
    "lost-carry",
    "no-barrier",
    "stale-lds",
    "extra-column",
    "abort",
    "segv",
]
FAULTS += ["graph", "not-zeroed", "scales-input", "refuses", "typo", "bad-view", "wrong-shape"]
library = ctypes.CDLL("./library.so")
described = serves(["float"], [(8, 8)], numerics=Numerics(weights="float"), options=[Option("fault", FAULTS)])


def call(q, k, v, out, scale, fault):
    assert q.dtype == torch.float32, f"unsupported type {q.dtype}"
    assert q.shape[2:] == k.shape[2:] == v.shape[2:] and q.shape[3] <= 60 and fault != "refuses", (
        f"unsupported shape {q.shape}"
    )
    assert all(each.stride(3) == 1 for each in (q, k, v, out)), "the columns must be contiguous"
    if fault != "not-zeroed":
        out.zero_()
    if fault == "scales-input":
        q.mul_(2)
    if fault == "typo":
        q.shpae  # noqa: B018
    if fault == "bad-view":
        q.view(-1, 1009)
    tensors = (ctypes.c_long * 16)(
        *(value for each in (q, k, v, out) for value in (each.data_ptr(), *each.stride()[:3]))
    )
    sizes = (ctypes.c_int * 5)(*q.shape[:3], k.shape[1], q.shape[3])
    library.attention(tensors, sizes, ctypes.c_float(scale), FAULTS.index(fault))
    return out[:, :1] if fault == "wrong-shape" else out


@described
def attention(q, k, v, out, scale, options):
    return call(q, k, v, out, scale, options["fault"])


def allocating(q, k, v, scale, fault="none"):
    return call(q, k, v, torch.empty(q.shape, dtype=q.dtype, device="cuda"), scale, fault)


plain = serves(["float"], [(8, 8)], numerics=Numerics(weights="float"))
right = plain(functools.partial(allocating))
not_zeroed = plain(functools.partial(allocating, fault="not-zeroed"))
refusing = plain(functools.partial(allocating, fault="refuses"))


def misspelt(q, k, v, casual=False):
    raise NotImplementedError
