"""Which of a checkout's attention sources no call runs, so that a change to them is not taken for no change."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from attest.adapters.aiter_checkout import attention_modules
from attest.host import fingerprints
from attest.rocm import cache

COMPOSABLE_OPS = ("mha_fwd", "mha_varlen_fwd", "mha_bwd", "mha_varlen_bwd")
_ATTENTION = re.compile(r"(?<![a-z0-9])(attention|fav3|fmha|mha|mla|pa|sage|sdpa|[a-z0-9]*attn)(?![a-z0-9])", re.I)
_SUFFIXES = (".cpp", ".csv", ".cu", ".cuh", ".h", ".hip", ".hpp", ".inc", ".jinja", ".json", ".py", ".s")
_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
# Files of which only what these definitions lead to is run.
_ENTRY_POINTS = {
    "aiter/ops/mha.py": (
        "flash_attn_func",
        "flash_attn_varlen_func",
        "flash_attn_fp8_pertensor_func",
        "flash_attn_varlen_fp8_pertensor_func",
    ),
    "aiter/ops/attention.py": ("pa_fwd_asm",),
    "csrc/py_itfs_cu/asm_pa.cu": ("pa_fwd",),
}
# AITER's modules for Composable Kernel are built without this macro.
_ASSEMBLY_ONLY = ("FAV3_ON",)


def _with_headers(checkout: Path, sources: Iterable[Path]) -> list[Path]:
    found: set[Path] = set()
    pending = [source for source in sources if source.is_file()]
    while pending:
        if (path := pending.pop()) in found:
            continue
        found.add(path)
        folders = (path.parent, checkout / "csrc/include", checkout / "csrc/include/torch")
        for name in _INCLUDE.findall(path.read_text(encoding="utf-8", errors="replace")):
            pending += [(folder / name).resolve() for folder in folders if (folder / name).is_file()]
    return sorted(found)


@functools.cache
def _kernel_hash(folder: Path) -> str:
    parts = ("include/ck_tile", "example/ck_tile/01_fmha")
    return cache.digest(cache.contents(folder, [path for part in parts for path in cache.files_under(folder / part)]))


@functools.cache
def composable_hash(checkout: Path, kernels: Path, sources: tuple[Path, ...]) -> str:
    """Of the headers that all operators share, those about attention count."""
    files = [path for path in _with_headers(checkout, sources) if path in sources or _ATTENTION.search(path.name)]
    return fingerprints.digest(
        [_kernel_hash(kernels), *(fingerprints.fingerprint(path, _ASSEMBLY_ONLY) for path in files)]
    )


def _sources_of_modules(checkout: Path) -> Iterator[Path]:
    configuration = json.loads((checkout / "aiter/jit/optCompilerConfig.json").read_text(encoding="utf-8"))
    for module in (*attention_modules(), *(f"module_{op}" for op in COMPOSABLE_OPS)):
        for source in configuration[module]["srcs"]:
            yield checkout / "csrc" / source.partition("}/")[2].rstrip("'\"")


def unreached(checkout: Path) -> dict[str, str]:
    run = set(_with_headers(checkout, _sources_of_modules(checkout)))
    hashes: dict[str, str] = {}
    for path in (*cache.files_under(checkout / "aiter"), *cache.files_under(checkout / "csrc")):
        name = path.relative_to(checkout).as_posix()
        if name in _ENTRY_POINTS:
            for part in fingerprints.unreached(fingerprints.parts_of(path), _ENTRY_POINTS[name]):
                key = f"{name}:{part.name}"
                hashes[key] = fingerprints.digest([hashes.get(key, ""), part.text])
        elif path not in run and path.suffix in _SUFFIXES and _ATTENTION.search(name) and "/build/" not in name:
            hashes[name] = _cached_fingerprint(path)
    return hashes


def _cached_fingerprint(path: Path) -> str:
    """Parsing all of them takes a quarter of a minute."""

    def write(into: Path) -> None:
        (into / "hash").write_text(fingerprints.fingerprint(path), encoding="ascii")

    key = cache.digest([*cache.contents(path.parent, [path]), _own_hash()])
    return (cache.entry("fingerprints", key, write) / "hash").read_text(encoding="ascii")


@functools.cache
def _own_hash() -> str:
    return fingerprints.digest([Path(fingerprints.__file__).read_text(encoding="utf-8")])
