"""As much of rocKE's dispatcher as its adapter calls. The kernel's name spells out the request's mask."""

from dataclasses import dataclass
from types import SimpleNamespace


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
    dtype: str = "fp16"
    mask_type: int = 0
    sliding_window: int = 0
    right_bound: int = -1
    diagonal_alignment: int | None = None
    num_cus: int = 0
    spec_id: str = "auto"


def dispatch_attention(request):
    assert request.num_cus > 0, "routing would depend on the host"
    if request.spec_id != "auto":
        raise PinRefused(f"{request.spec_id} is stale")
    if request.hdim_q != 128:
        raise ValueError("no candidate supports request: dense: head size")
    name = f"m{request.mask_type}_w{request.sliding_window}_r{request.right_bound}_a{request.diagonal_alignment}"
    pointers = [{"name": f"{port}_ptr", "type": "ptr<bf16, global>"} for port in "qkvo"]
    return SimpleNamespace(
        candidate=SimpleNamespace(name="dense"),
        spec=SimpleNamespace(kernel_name=lambda: name, seqlen_kv=request.seqlen_k),
        kernel_id=SimpleNamespace(spec_hash="abc"),
        grid=(1, request.nhead_q, request.batch),
        block=(512, 1, 1),
        signature=(*pointers, {"name": "scale", "type": "f32"}, {"name": "seqlen_kv", "type": "i32"}),
        build=lambda: name,
    )
