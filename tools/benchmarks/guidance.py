"""The time to the first finding of each rare fault of the built-in kernel, with and without guidance."""

import json
import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from benchmarks.harness import Bench, Row, run_program

FAULTS = range(1, 21)
SEEDS = (1, 2, 3)


@dataclass(frozen=True)
class Search:
    """One that finds nothing counts with what it spent."""

    seconds: float
    cases: int
    has_found: bool


def search(bench: Bench, mode: str, fault: int, seed: int) -> Search:
    target = ("--engine", f"builtin:rare={fault}", "--seed", str(seed), mode, "--jobs", "1")
    stop = ("--time", f"{bench.options.long}s", "--max-findings", "1")
    out = tempfile.mkdtemp(dir=bench.scratch)
    done = run_program([bench.attest, "fuzz", *target, *stop, "--out", out, "--json"], statuses=(0, 1, 3))
    report = json.loads(done.stdout)
    return Search(done.seconds, sum(report["counts"].values()), bool(report["findings"]))


def medians(searches: list[Search]) -> str:
    seconds = statistics.median(each.seconds for each in searches)
    cases = statistics.median(each.cases for each in searches)
    return f"{seconds:.1f} s, {cases:.0f} cases, found in {sum(each.has_found for each in searches)} of {len(searches)}"


def run(bench: Bench) -> Iterator[Row]:
    faults = bench.options.only or FAULTS
    with ThreadPoolExecutor(bench.threads) as pool:
        started = {
            (fault, mode): [pool.submit(search, bench, mode, fault, seed) for seed in SEEDS]
            for fault in faults
            for mode in ("--guidance", "--no-guidance")
        }
    guided: list[Search] = []
    blind: list[Search] = []
    for fault in faults:
        guided += [each.result() for each in started[fault, "--guidance"]]
        blind += [each.result() for each in started[fault, "--no-guidance"]]
        yield Row(
            f"rare fault {fault}", f"guided {medians(guided[-len(SEEDS) :])}; blind {medians(blind[-len(SEEDS) :])}"
        )
    ratio = statistics.median(each.seconds for each in guided) / statistics.median(each.seconds for each in blind)
    measured = f"{ratio:.2f}x the median time (guided {medians(guided)}; blind {medians(blind)})"
    yield Row("guidance", measured, "at most 0.5x", ratio <= 0.5)
