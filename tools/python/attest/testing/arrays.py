"""Tensors of any library as NumPy arrays, with the types that NumPy lacks kept as their bits."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from attest.native import judge


class _Type(NamedTuple):
    in_contract: str
    storage: str  # NumPy's type
    dlpack_code: int


# By PyTorch's names.
TYPES = {
    "bfloat16": _Type("bfloat16", "uint16", 4),
    "float16": _Type("half", "float16", 2),
    "float32": _Type("float", "float32", 2),
    "float64": _Type("double", "float64", 2),
    "float8_e4m3fn": _Type("fp8_e4m3", "uint8", 10),
    "float8_e4m3fnuz": _Type("fp8_e4m3_fnuz", "uint8", 11),
    "float8_e5m2": _Type("fp8_e5m2", "uint8", 12),
    "float8_e5m2fnuz": _Type("fp8_e5m2_fnuz", "uint8", 13),
    "float8_e8m0fnu": _Type("fp8_e8m0", "uint8", 14),
    "bool": _Type("boolean", "bool", 6),
    **{f"int{bits}": _Type(f"int{bits}", f"int{bits}", 0) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": _Type(f"uint{bits}", f"uint{bits}", 1) for bits in (8, 16, 32, 64)},
}
NARROW = ("bfloat16", "float16")
WIDE = ("float32", "float64")
FP8 = tuple(name for name in TYPES if name.startswith(("float8_e4", "float8_e5")))
_SPELLINGS = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32", "fp64": "float64"}
_SPELLINGS |= {each.in_contract: name for name, each in TYPES.items()}
_DLPACK_CPU = (1, 0)


@dataclass(frozen=True)
class Array:
    data: NDArray[Any]
    type: str

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def with_data(self, data: NDArray[Any]) -> Array:
        return Array(data, self.type)

    def numbers(self) -> NDArray[Any]:
        """Not for fp8."""
        return (self.data.astype(np.uint32) << 16).view(np.float32) if self.type == "bfloat16" else self.data

    def widened(self) -> Array:
        return Array(self.numbers().astype(np.float32), "float32") if self.type in NARROW else self

    def narrowed(self, type_name: str) -> Array | None:
        """The same numbers in bfloat16, float16 or float32, if that type holds them all."""
        with np.errstate(over="ignore", invalid="ignore"):
            if type_name == "bfloat16":
                data = (self.data.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
            else:
                data = self.data.astype(type_name)
        narrow = Array(data, type_name)
        return narrow if np.array_equal(narrow.numbers(), self.data, equal_nan=True) else None


def type_named(argument: str, given: object) -> str:
    """From a name, or a type of PyTorch or NumPy."""
    name = (given.__name__ if isinstance(given, type) else str(given)).lower().removeprefix("torch.")
    name = _SPELLINGS.get(name, name)
    if name not in TYPES:
        raise TypeError(f"{argument}: attest has no type {given}; it has {', '.join((*NARROW, *WIDE, *FP8, 'int8'))}")
    return name


def _from_numpy(name: str, array: NDArray[Any]) -> Array:
    if array.dtype.name in ("void8", "void16"):
        # What np.load makes of a type of ml_dtypes. Only one of those has two bytes.
        type_name = "bfloat16" if array.itemsize == 2 else "uint8"
    else:
        type_name = type_named(name, array.dtype.name)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return Array(np.require(array.view(TYPES[type_name].storage), requirements="A"), type_name)


def _from_torch(name: str, tensor: Any) -> Array:
    torch = sys.modules["torch"]
    type_name = type_named(name, tensor.dtype)
    if tensor.is_nested or tensor.is_meta or tensor.layout != torch.strided:
        raise TypeError(f"{name} is a nested, sparse or meta tensor; pass a dense one, with cu_seqlens if it is packed")
    # Older releases export neither bool nor fp8.
    same_size = getattr(torch, f"int{8 * tensor.element_size()}")
    bits = np.from_dlpack(tensor.detach().cpu().resolve_neg().view(same_size))
    return Array(bits.view(TYPES[type_name].storage), type_name)


def _from_dlpack(name: str, tensor: Any) -> Array:
    on_host = tensor.__dlpack_device__()[0] == _DLPACK_CPU[0]
    bits, code = judge.bits_of(tensor.__dlpack__(**({} if on_host else {"dl_device": _DLPACK_CPU, "copy": True})))
    for type_name, each in TYPES.items():
        if each.dlpack_code == code and np.dtype(each.storage).itemsize == bits.itemsize:
            return Array(bits.view(each.storage), type_name)
    raise TypeError(f"{name}: attest has no type with DLPack's code {code} and {8 * bits.itemsize} bits")


def array_of(name: str, value: object) -> Array:
    if isinstance(value, Array):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return _from_numpy(name, np.asarray(value))
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        return _from_torch(name, value)
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(name, value)
    if isinstance(value, list | tuple) and any(hasattr(each, "__dlpack__") and each.shape for each in value):
        raise TypeError(f"{name} is a {type(value).__name__} of tensors; if a kernel returned it, pass its part")
    if isinstance(value, list | tuple | int | float):
        return _from_numpy(name, np.asarray(value))
    raise TypeError(f"{name} is {'None' if value is None else 'a ' + type(value).__name__}, and not a tensor")
