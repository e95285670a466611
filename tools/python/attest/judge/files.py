"""Reads each kind of file with its own library, in the way that runs none of the file's code."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from attest.testing import saved
from attest.testing.arrays import TYPES, Array

Entries = list[tuple[str, Any]]  # a lone tensor has the name ""

_SAFETENSORS_TYPES = {
    **{"BF16": "bfloat16", "BOOL": "bool", "F8_E8M0": "float8_e8m0fnu"},
    **{"F8_E4M3": "float8_e4m3fn", "F8_E4M3FNUZ": "float8_e4m3fnuz"},
    **{"F8_E5M2": "float8_e5m2", "F8_E5M2FNUZ": "float8_e5m2fnuz"},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{kind[0].upper()}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}
_FIRST_SAFE_TORCH = "2.6"  # before it, weights_only could be got around (CVE-2025-32434)
_MOST_LEVELS = 8


def _numpy(path: Path) -> Entries:
    try:
        loaded = np.load(path, allow_pickle=False)
        entries = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        raise ValueError(
            "it holds pickled objects, which could run code, or is not NumPy's; use np.savez(FILE, q=q, ...)"
        ) from None
    if any(isinstance(each, bytes) for each in entries.values()):
        raise ValueError("it is a zip file, but not NumPy's; if torch.save wrote it, name it .pt")
    return list((saved.restore(entries) if saved.HEADER in entries else entries).items())


def _safetensors(path: Path) -> Entries:
    import safetensors

    entries = []
    for name, tensor in safetensors.deserialize(path.read_bytes()):
        if not (type_name := _SAFETENSORS_TYPES.get(tensor["dtype"])):
            raise ValueError(f"{name} is {tensor['dtype']}, which attest cannot read")
        data = np.frombuffer(tensor["data"], TYPES[type_name].storage).reshape(tensor["shape"])
        entries.append((name, Array(data, type_name)))
    return entries


def _flattened(name: str, value: Any, levels: int) -> Iterator[tuple[str, Any]]:
    holds_tensors = isinstance(value, list | tuple) and any(getattr(each, "shape", ()) for each in value)
    if not (holds_tensors or isinstance(value, Mapping)):
        yield name, value
        return
    if levels == _MOST_LEVELS:
        raise ValueError(f"it is nested over {_MOST_LEVELS} deep")
    for key, each in enumerate(value) if holds_tensors else value.items():
        yield from _flattened(f"{name}.{key}" if name else str(key), each, levels + 1)


def _torch(path: Path) -> Entries:
    import pickle

    import torch

    if torch.__version__ < _FIRST_SAFE_TORCH:
        raise ValueError(f"PyTorch {torch.__version__} could run code from it; use {_FIRST_SAFE_TORCH} or later")
    try:
        return list(_flattened("", torch.load(path, map_location="cpu", weights_only=True), 0))
    except pickle.UnpicklingError:
        raise ValueError(
            "it holds objects that could run code, or is not PyTorch's; save a dict of tensors and plain numbers"
        ) from None


READERS: dict[str, Callable[[Path], Entries]] = {
    ".npy": _numpy,
    ".npz": _numpy,
    ".safetensors": _safetensors,
    ".pt": _torch,
    ".pth": _torch,
}


def read(path: Path) -> Entries:
    """Raises ValueError with the path and the cause."""
    if not path.is_file():
        raise ValueError(f"{path}: there is no such file")
    if not (reader := READERS.get(path.suffix.lower())):
        raise ValueError(f"{path}: attest reads files that end in {', '.join(READERS)}")
    try:
        return reader(path)
    except ModuleNotFoundError as missing:
        raise ValueError(f"{path}: to read it, run `pip install {missing.name}`") from None
    except Exception as error:  # each library has its own for a damaged file
        raise ValueError(f"{path}: cannot be read: {error or type(error).__name__}") from None
