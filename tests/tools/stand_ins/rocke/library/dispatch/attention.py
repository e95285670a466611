"""A mock of rocKE's forward dispatcher. It gives a path with no signature, unless the dense candidate is pinned.

A path's name spells out the fields of the request that are not at their defaults.
"""

from dataclasses import dataclass, fields
from types import SimpleNamespace

import rocke  # noqa: F401 (rocKE's dispatcher needs its platform too)


class PinRefused(ValueError):
    pass


@dataclass(frozen=True)
class AttentionRequest:
    batch: int
    nhead_q: int
    nhead_k: int
    seqlen_q: int
    seqlen_k: int
    hdim_q: int
    hdim_v: int
    arch: str
    dtype: str
    num_cus: int
    mask_type: int = 0
    sliding_window: int = 0
    right_bound: int = -1
    diagonal_alignment: int | None = None
    layout: str = "auto"
    tensor_layout: str = "auto"
    kv_layout: str = "paged"
    kv_block_size: int = 16
    use_sinks: bool = False
    emit_lse: bool = False
    use_fp8: bool = False
    fp8_fnuz: bool = False
    spec_id: str = "auto"
    tuning_id: str = "auto"


def dispatch_attention(request):
    if request.spec_id not in ("auto", "gfx942_dense"):
        raise PinRefused(f"{request.spec_id} is stale")
    if request.hdim_q != 64:
        raise ValueError("no candidate supports request: dense: head size")
    return path(request) if request.spec_id == "auto" else dense(request)


def result(request, candidate, spec, **launch):
    names = {"candidate": SimpleNamespace(name=candidate), "kernel_id": SimpleNamespace(spec_hash=spec.hash)}
    return SimpleNamespace(request=request, spec=spec, block=(64, 1, 1), **names, **launch)


def path(request):
    values = [(field, getattr(request, field.name)) for field in fields(request)[10:]]
    name = ",".join(["2d", *(f"{field.name}={value}" for field, value in values if value != field.default)])
    spec = SimpleNamespace(path="2d", kernel_name=lambda: name, hash="h")
    return result(request, "unified", spec, grid=(0, 0, 0), signature=())


def dense(request):
    segments = 3 if request.tuning_id == "split" else 1
    is_plain = request.mask_type in (0, 1) and request.sliding_window == 0 and request.right_bound == -1
    if not is_plain or request.dtype != "bf16" or (segments > 1 and (request.use_sinks or request.emit_lse)):
        raise ValueError("no candidate supports request: dense: mask, type or split")
    inner = SimpleNamespace(request=request, dtype=request.dtype, kv_segments=segments)
    signature = [(f"{port}_ptr", "ptr<bf16, global>") for port in "qkvo"] + [("scale", "f32")]
    signature += [("sink_ptr", "ptr<bf16, global>")] * request.use_sinks
    signature += [("lse_ptr", "ptr<f32, global>")] * request.emit_lse
    signature += [(f"segm_{part}_ptr", "ptr<f32, global>") for part in ("output", "max", "expsum") if segments > 1]
    signature += [(name, "i32") for name in ("seqlen_q", "seqlen_kv", "num_query_heads", "num_kv_heads")]
    signature += [(f"stride_{port}_{axis}", "i32") for port in "qkvo" for axis in ("batch", "head", "token")]
    signature += [("novelty", "i32")] * (request.tuning_id == "novel")
    spec_hash = f"m{request.mask_type}s{request.use_sinks:d}l{request.emit_lse:d}"
    spec_hash += f"h{request.nhead_q}" * (segments > 1)
    return result(
        request,
        "dense",
        SimpleNamespace(path="dense", kernel_name=lambda: "dense", kernel_spec=inner, hash=spec_hash),
        grid=(request.seqlen_q * segments, request.nhead_q, request.batch),
        signature=[{"name": name, "type": kind} for name, kind in signature],
    )
