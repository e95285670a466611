"""Entries of the cache: named by their content, and made once however many processes want them."""

import fcntl
import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from attest.rocm import environment


def digest(parts: Iterable[str | bytes]) -> str:
    total = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        total.update(len(data).to_bytes(8, "little") + data)
    return total.hexdigest()[:24]


def files_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)


def contents(root: Path, files: Iterable[Path]) -> Iterator[str | bytes]:
    """What to digest of these files, so that the place of `root` does not count."""
    for path in files:
        yield str(path.relative_to(root))
        yield path.read_bytes()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds a lock that the kernel frees if this process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def entry(kind: str, key: str, fill: Callable[[Path], object]) -> Path:
    """The folder of this key. If there is none, `fill` gets an empty folder, which then takes its name."""
    folder = environment.cache() / kind / key
    if not folder.exists():
        with locked(folder):
            if not folder.exists():
                partial = folder.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                fill(partial)
                partial.rename(folder)
    return folder
