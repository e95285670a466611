"""A million small cases on the built-in kernel: no alarm, and no more memory than a fiftieth of them take."""

import json
from collections.abc import Iterator

from benchmarks.harness import Bench, Finished, Row, run_program

CASES = 1_000_000
SPACE = {"max_batches": 2, "max_heads": 2, "max_length": 40, "head_sizes": [[16, 16]]}


def campaign(bench: Bench, cases: int) -> Finished:
    space = bench.scratch / "space.json"
    space.write_text(json.dumps({"format": "attest-fuzz-space", "version": 1} | SPACE))
    flags = ("--cases", str(cases), "--jobs", str(bench.threads), "--out", bench.scratch / str(cases), "--json")
    return run_program([bench.attest, "fuzz", "--engine", "builtin", "--space", space, *flags], statuses=(0, 1, 3))


def run(bench: Bench) -> Iterator[Row]:
    few, many = campaign(bench, CASES // 50), campaign(bench, CASES)
    counts = json.loads(many.stdout)["counts"]
    measured = ", ".join(f"{count} {verdict}" for verdict, count in counts.items() if count)
    alarms = counts["fail"] + counts["hazard"] + counts["unjudged"]
    yield Row(f"{CASES} small cases", f"{measured} in {many.seconds:.0f} s", "no alarm", alarms == 0)
    measured = f"{many.peak_mib:.0f} MiB, against {few.peak_mib:.0f} MiB"
    yield Row("their largest process", measured, "at most 1.25x", many.peak_mib <= 1.25 * few.peak_mib)
