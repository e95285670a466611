"""How many cases a campaign judges in a second, shrinking included."""

import json
import tempfile
from collections.abc import Iterator

from benchmarks.harness import Bench, Row, run_program

CASES = 1500


def cases_per_second(bench: Bench, jobs: int, *flags: str) -> float:
    out = tempfile.mkdtemp(dir=bench.scratch)
    command = ["fuzz", "--cases", str(CASES), "--jobs", str(jobs), "--out", out, "--json", *flags]
    done = run_program([bench.attest, *command], statuses=(0, 1))
    counts: dict[str, int] = json.loads(done.stdout)["counts"]
    return (counts["pass"] + counts["fail"] + counts["hazard"]) / done.seconds


def run(bench: Bench) -> Iterator[Row]:
    one, two = (cases_per_second(bench, jobs, "--engine", "builtin") for jobs in (1, 2))
    measured = f"{two:.0f} judged cases/s, {two / one:.2f}x one job"
    yield Row("campaign, builtin, two jobs", measured, "at least 1.7x", two >= 1.7 * one)
    for arch in ("gfx942", "gfx950") if bench.aiter else ():
        flags = ("--engine", str(bench.aiter), "--arch", arch, "--kernel", "fmha_v3_fwd/.*bf16")
        rate = cases_per_second(bench, bench.threads, *flags)
        yield Row(f"campaign, AITER bf16 forward, {arch}", f"{rate:.0f} judged cases/s")
