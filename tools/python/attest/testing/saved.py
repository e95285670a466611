"""The format `attest-tensors`: an .npz file with the arguments of one call (docs/formats.md)."""

from __future__ import annotations

import dataclasses
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attest.testing.arguments import Arguments
from attest.testing.arrays import TYPES, Array

FORMAT = "attest-tensors"
VERSION = 1
HEADER = "attest"  # the entry that holds the JSON


def save(arguments: Arguments, folder: Path | None) -> Path:
    """Under a new name in `folder`, or in the system's temporary one."""
    header = {
        "format": FORMAT,
        "version": VERSION,
        "types": {name: array.type for name, array in arguments.tensors.items()},
        "settings": dataclasses.asdict(arguments.settings),
    }
    entries: dict[str, Any] = {name: array.data for name, array in arguments.tensors.items()}
    entries[HEADER] = json.dumps(header)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(prefix="attest-", suffix=".part", dir=folder, delete=False) as file:
        partial = Path(file.name)
        try:
            np.savez(file, **entries)
            file.flush()
            return partial.rename(partial.with_suffix(".npz"))
        finally:
            partial.unlink(missing_ok=True)


def restore(entries: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    """The keywords of the call."""
    header = json.loads(str(entries[HEADER]))
    if header["format"] != FORMAT or header["version"] != VERSION:
        raise ValueError(f"it is {header['format']} version {header['version']}; this attest reads {FORMAT} {VERSION}")
    types = header["types"]
    tensors = {
        name: Array(data.view(TYPES[types[name]].storage), types[name])
        for name, data in entries.items()
        if name != HEADER
    }
    return {**tensors, **header["settings"]}
