"""AITER's hsa/ folder: the kernels that attest reaches in it, and copies of it with some files replaced."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks.code_object import CodeObject

ARCHS = ("gfx942", "gfx950")
FOLDERS = ("fmha_v3_fwd", "fmha_v3_bwd", "pa")
FAMILIES = ("forward", "backward", "fp8", "paged")
# It would follow a group kernel with 16-bit atomics at D = 192, and AITER has none.
UNREACHABLE = "gfx950/fmha_v3_bwd/bwd_hd192_dq_shuffle_group.co"


@dataclass(frozen=True, order=True)
class Kernel:
    name: str
    family: str
    stage: str = "main"
    """Or `before` or `after`, for the helper passes of backward. No route has two kernels of one stage."""

    @property
    def arch(self) -> str:
        return arch_of(self.name)

    def code(self, hsa: Path) -> CodeObject:
        return CodeObject(hsa / self.name, self.arch)


def arch_of(name: str) -> str:
    return name.split("/")[0]


def rows(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(table.read_text().splitlines()))


def kernels(hsa: Path) -> list[Kernel]:
    """Read from the tables, so that a kernel which attest stopped reaching would show as a miss."""
    found = set()
    for arch in ARCHS:
        for row in rows(hsa / arch / "fmha_v3_fwd/fmha_fwd.csv"):
            for chip in ("MI300/", "MI308/") if arch == "gfx942" else ("",):
                family = "fp8" if "fp8" in row["dtype"] else "forward"
                found.add(Kernel(f"{arch}/fmha_v3_fwd/{chip}{row['co_name']}", family))
        for table, stage in {"odo": "before", "dqdkdv": "main", "dq_convert": "after", "dq_shuffle": "after"}.items():
            for row in rows(hsa / arch / f"fmha_v3_bwd/fmha_bwd_{table}.csv"):
                found.add(Kernel(f"{arch}/fmha_v3_bwd/{row['co_name']}", "backward", stage))
        for row in rows(hsa / arch / "pa/pa_asm.csv"):
            if row["qType"] == row["kvType"]:
                found.add(Kernel(f"{arch}/pa/{row['co_name']}", "paged"))
    return sorted(kernel for kernel in found if kernel.name != UNREACHABLE)


def overlay(hsa: Path, folder: Path, files: Mapping[str, bytes]) -> str:
    """Makes `folder`/hsa, of links to the attention files of `hsa` but for `files`, and returns its engine's name.

    Both sides of a gate should be made so, or they would also differ in all that is left out.
    """
    tree = folder / "hsa"
    folders = {*FOLDERS, *(name.split("/")[1] for name in files)}
    for source in (path for arch in ARCHS for name in folders for path in (hsa / arch / name).rglob("*.*")):
        link = tree / source.relative_to(hsa)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(source.absolute())
    for name, image in files.items():
        (tree / name).unlink()  # or the write would go through the link
        (tree / name).write_bytes(image)
    return f"aiter:{tree}"
