"""Each tensor of a call as the port of the contract that it is, with four dims in the contract's order."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from attest.testing.arguments import GRADIENTS, OF_KEYS, OF_QUERIES
from attest.testing.arrays import FP8, NARROW, WIDE, Array
from attest.testing.geometry import Geometry, listed

PORTS = {
    **{"q": "q", "k": "k", "v": "v", "out": "o", "lse": "stats", "attn_mask": "attn_mask", "sinks": "sink_token"},
    **{"grad_out": "do", "grad_q": "dq", "grad_k": "dk", "grad_v": "dv"},
    **{"grad_attn_mask": "dbias", "grad_sinks": "dsink_token"},
    **{f"{name}_descale": f"descale_{name}" for name in "qkv"},
}
_BFLOAT16_MINUS_INFINITY = 0xFF80


def _check_types(tensors: Mapping[str, Array]) -> None:
    for name in (name for name in OF_QUERIES + OF_KEYS if name in tensors):
        allowed = (*NARROW, *WIDE, *FP8, *["int8"] * (name in "qkv"))
        if (own := tensors[name].type) not in allowed:
            advice = "; if these are the bits of another type, name that with dtype= (--type)" if "int" in own else ""
            raise TypeError(f"{name} is {own}, and not a floating type{advice}")
    types = {name: tensors[name].type for name in "qkv" if tensors[name].type in NARROW + WIDE}
    if len(set(types.values())) > 1:
        listing = ", ".join(f"{name} is {each}" for name, each in types.items())
        raise TypeError(f"{listing}; pass the tensors that the kernel read, after any cast")
    if tensors["q"].type in WIDE and tensors["out"].type in NARROW:
        raise TypeError(
            f"q is {tensors['q'].type} and out is {tensors['out'].type}; if the inputs were cast on their way into the "
            "kernel, as autocast does, pass the cast ones"
        )


def _check_shape(name: str, array: Array, wanted: tuple[int, ...], reason: str) -> None:
    if array.shape == wanted:
        return
    doubt = ""
    if sorted(array.shape) == sorted(wanted):
        doubt = "; is it in another layout? Transpose it to match"
    elif array.data.size == np.prod(wanted):
        doubt = "; are two of its dims merged, or is one missing? Reshape it to match"
    raise ValueError(f"{name} has shape {listed(array.shape)}, and {reason} {listed(wanted)}{doubt}")


def _tokens(name: str, tensors: Mapping[str, Array], geometry: Geometry) -> Array:
    array = tensors[name]
    if name in ("out", "grad_out"):
        _check_shape(name, array, geometry.output_shape, "q and v give")
    side = geometry.side_of(name)
    data = side.in_order(array.data)
    if name in OF_KEYS and not (geometry.is_paged or side.starts) and len(data) != geometry.batches:
        if name in GRADIENTS:
            raise ValueError(f"{name}: attest cannot sum a gradient over batches; expand {name[-1]} first")
        data = np.broadcast_to(data, (geometry.batches, *data.shape[1:]))
    return array.with_data(data)


def lse_shape(q: Array, geometry: Geometry) -> tuple[int, ...]:
    """FlashAttention's and PyTorch's: the heads come before the tokens, in any layout."""
    shape = q.shape[:-1]
    return (*shape[:-2], shape[-1], shape[-2]) if geometry.queries.axes == "shd" else shape


def _lse(lse: Array, q: Array, geometry: Geometry) -> Array:
    if lse.type not in WIDE:
        raise TypeError(f"lse is {lse.type}, and must be float32")
    wanted = lse_shape(q, geometry)
    data = lse.data[..., 0] if lse.shape[-1:] == (1,) and lse.data.ndim == len(wanted) + 1 else lse.data
    if data.shape != wanted and data.shape == q.shape[:-1]:
        data = data.swapaxes(-2, -1)
    _check_shape("lse", lse.with_data(data), wanted, "with its heads before its tokens it would have")
    # FlashAttention and PyTorch mark a row without keys by +inf, and the contract by -inf.
    data = np.where(data == np.inf, -np.inf, data).astype(data.dtype)
    return lse.with_data(data.reshape(1 if geometry.queries.starts else geometry.batches, geometry.heads, -1, 1))


def _mask(name: str, mask: Array, geometry: Geometry, keeps_dims: bool) -> Array:
    if mask.type not in (*NARROW, *WIDE, "bool"):
        raise TypeError(f"{name} is {mask.type}; pass a bool mask, True where a key is seen, or a floating one to add")
    inner = (geometry.heads, geometry.max_queries, geometry.max_keys)
    wanted = (*(geometry.queries.batch_shape or (geometry.batches,)), *inner)
    shape = (1,) * (len(wanted) - mask.data.ndim) + mask.shape
    if len(shape) > len(wanted) or any(own not in (1, full) for own, full in zip(shape, wanted, strict=True)):
        doubt = "; a mask of [batch, keys] needs [:, None, None]" if mask.shape == (wanted[0], wanted[-1]) else ""
        raise ValueError(f"{name} has shape {listed(mask.shape)}, which does not broadcast to {listed(wanted)}{doubt}")
    data = mask.data.reshape(shape)
    if not keeps_dims:
        data = data[tuple(slice(1 if stride == 0 else None) for stride in data.strides)]
    if np.prod(data.shape[:-3]) > 1:
        data = np.broadcast_to(data, wanted[:-3] + data.shape[-3:])
    data = data.reshape(-1, *data.shape[-3:])
    if mask.type == "bool":
        return Array(np.where(data, np.uint16(0), np.uint16(_BFLOAT16_MINUS_INFINITY)), "bfloat16")
    return mask.with_data(data)


def _sinks(name: str, sinks: Array, q: Array, geometry: Geometry) -> Array:
    if sinks.type not in NARROW + WIDE:
        raise TypeError(f"{name} is {sinks.type}, and must be a floating logit for each head; a count is sink_size")
    if sinks.data.size != geometry.heads:
        raise ValueError(f"{name} has shape {listed(sinks.shape)}, and q has {geometry.heads} heads")
    sinks = sinks.with_data(sinks.data.reshape(1, -1, 1, 1))
    return sinks if sinks.type == q.type else sinks.widened()


def _descale(name: str, descale: Array, operand: Array, geometry: Geometry) -> Array:
    descale = Array(descale.data.astype(np.float32), "float32") if descale.type == "int64" else descale.widened()
    if descale.type not in (*WIDE, "float8_e8m0fnu"):
        raise TypeError(f"{name} is {descale.type}, and must be float32 or float8_e8m0fnu")
    data, side = descale.data, geometry.side_of(name[0])
    if data.size == 1 or data.ndim == 1 or (data.ndim == 2 and len(data) == geometry.batches):
        return descale.with_data(data.reshape(-1, data.shape[-1] if data.ndim else 1, 1, 1))
    data = data[..., None] if data.ndim == operand.data.ndim - 1 else data
    if data.ndim != operand.data.ndim or (side.starts and len(data) != operand.shape[0]):
        raise ValueError(
            f"{name} has shape {listed(descale.shape)}; expected one number, [heads], [batch, heads], or the dims of "
            f"{name[0]} with fewer columns"
        )
    data = side.in_order(data)
    if side.starts:
        rows = np.array(side.starts[:-1])[:, None] + np.arange(max(*side.lengths, 1))
        data = data[0][:, np.minimum(rows, data.shape[2] - 1)].swapaxes(0, 1)
    elif geometry.is_paged and side is geometry.keys and data.shape[2] == 1 and len(data) > 1:
        # Rule 36 would take as many pages as there are batches for batches.
        data = data.repeat(side.in_order(operand.data).shape[2], axis=2)
    return descale.with_data(data)


def in_contract(tensors: Mapping[str, Array], geometry: Geometry) -> dict[str, Array]:
    """By the names of the arguments."""
    _check_types(tensors)
    for gradient in (name for name in GRADIENTS if name in tensors):
        of = GRADIENTS[gradient]
        if missing := {of, "grad_out"} - set(tensors):
            raise ValueError(f"{gradient} needs {min(missing)}")
        _check_shape(gradient, tensors[gradient], tensors[of].shape, f"{of} has")
    placed = {}
    for name, array in tensors.items():
        if name in OF_QUERIES + OF_KEYS:
            placed[name] = _tokens(name, tensors, geometry)
        elif name == "lse":
            placed[name] = _lse(array, tensors["q"], geometry)
        elif name.endswith("attn_mask"):
            placed[name] = _mask(name, array, geometry, keeps_dims="grad_attn_mask" in tensors)
        elif name.endswith("sinks"):
            placed[name] = _sinks(name, array, tensors["q"], geometry)
        elif name.endswith("descale"):
            placed[name] = _descale(name, array, tensors[name[0]], geometry)
    return placed
