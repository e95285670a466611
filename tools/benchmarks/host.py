"""The gate on whole checkouts of AITER, whose own Python and C++ decide and launch."""

import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.harness import Bench, Row
from benchmarks.host_edits import BREAKING, reworded
from benchmarks.verdicts import Answer, gate

ARCH = "gfx942"


def changed_copy(checkout: Path, folder: Path, files: Mapping[str, str]) -> Path:
    for part in ("aiter", "csrc", "3rdparty", "gradlib"):
        shutil.copytree(checkout / part, folder / part, symlinks=True)
    shutil.copytree(checkout / "hsa", folder / "hsa", copy_function=lambda source, link: Path(link).symlink_to(source))
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def compare(bench: Bench, checkout: Path, files: Mapping[str, str]) -> tuple[Answer, float]:
    folder = Path(tempfile.mkdtemp(prefix="host-", dir=bench.scratch))
    head = changed_copy(checkout, folder / "head", files)
    start = time.perf_counter()
    answer = gate(bench.attest, f"aiter:{checkout}", f"aiter:{head}", ARCH, folder / "report", bench.threads)
    shutil.rmtree(head)
    return answer, time.perf_counter() - start


def blocking(answer: Answer) -> str:
    verdicts = Counter(group["verdict"] for group in answer.report["groups"] if group["blocks"])
    return ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items())) or "nothing blocks"


def run(bench: Bench) -> Iterator[Row]:
    if not bench.hsa or not (checkout := bench.hsa.parent).joinpath("csrc").is_dir():
        yield Row("host", "skipped: AITER_ASM_DIR is not in a checkout")
        return
    changes = [("nothing", {}), ("comments and names", reworded(checkout))]
    changes += [(edit.what, {edit.file: edit.applied(checkout)}) for edit in BREAKING]
    for number in bench.options.only or range(len(changes)):
        what, files = changes[number]
        answer, seconds = compare(bench, checkout, files)
        status = int(number >= len(changes) - len(BREAKING))
        measured = f"exit {answer.status} in {seconds:.0f} s: {blocking(answer)}"
        yield Row(f"{number}: {what}", measured, f"exit {status}", answer.status == status)
