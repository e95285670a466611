"""How many cases a first campaign judges, tracing and shrinking included, and how that grows with the jobs."""

import json
import tempfile
from collections.abc import Iterator

from benchmarks.aiter_tree import ARCHS
from benchmarks.harness import Bench, Row, run_program, torch_sdpa

CASES_PER_UNIT = 50
SCALING_SECONDS = 15


def cases_per_second(bench: Bench, jobs: int, seconds: int, *flags: str) -> float:
    out = tempfile.mkdtemp(dir=bench.scratch)
    command = ["fuzz", "--time", f"{seconds}s", "--jobs", str(jobs), "--out", out, "--json", *flags]
    done = run_program([bench.attest, *command], statuses=(0, 1, 3))
    counts: dict[str, int] = json.loads(done.stdout)["counts"]
    return (counts["pass"] + counts["fail"] + counts["hazard"]) / done.seconds


def run(bench: Bench) -> Iterator[Row]:
    one = cases_per_second(bench, 1, SCALING_SECONDS, "--engine", "builtin")
    for jobs, least in ((2, 1.8), (16, 12)):
        if jobs <= max(bench.threads, 2):
            rate = cases_per_second(bench, jobs, SCALING_SECONDS, "--engine", "builtin")
            measured = f"{rate:.0f} judged cases/s, {rate / one:.2f}x one job"
            yield Row(f"campaign, builtin, {jobs} jobs", measured, f"at least {least}x", rate >= least * one)
    for arch in ARCHS if bench.aiter else ():
        (unit,) = bench.race(torch_sdpa())
        flags = ("--engine", str(bench.aiter), "--arch", arch, "--kernel", "fmha_v3|noquant")
        rate = cases_per_second(bench, bench.threads, 60, *flags)
        measured = f"{rate * unit:.1f} judged cases a unit ({rate:.0f} a second)"
        yield Row(f"first campaign, {arch}", measured, f"at least {CASES_PER_UNIT}", rate * unit >= CASES_PER_UNIT)
