"""Cases to the first detection of each planted fault, with and without guidance.

$ATTEST_REAL_BUGS may name a JSON list of {"old": DIR, "fixed": DIR, "arch": A, "kernel": REGEX}: AITER trees that
differ by one code object. What a campaign on the fixed tree finds does not count as a detection on the old one.
"""

import json
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row, run_program

LIMIT = 2000
BASELINE = 300
SEEDS = (1, 2)


def campaign(bench: Bench, *flags: str) -> tuple[Path, int]:
    """Its folder, and the number of cases that it ran."""
    out = Path(tempfile.mkdtemp(dir=bench.scratch))
    done = run_program([bench.attest, "fuzz", "--jobs", "1", "--out", out, "--json", *flags], statuses=(0, 1))
    return out, sum(json.loads(done.stdout)["counts"].values())


def compare(bench: Bench, what: str, targets: list[list[str]]) -> Row:
    summaries = []
    for mode in ("--guidance", "--no-guidance"):
        stop = ("--cases", str(LIMIT), "--max-findings", "1", "--strict", mode)
        cases = [campaign(bench, *target, *stop, "--seed", str(seed))[1] for target in targets for seed in SEEDS]
        summaries.append(f"mean {statistics.mean(cases):.0f}, median {statistics.median(cases):.0f}, most {max(cases)}")
    return Row(f"cases to detect {len(targets)} {what}", f"guided: {summaries[0]}; unguided: {summaries[1]}")


def planted_faults(bench: Bench) -> list[list[str]]:
    refusal = subprocess.run([bench.attest, "check", ".", "--engine", "builtin:fault="], capture_output=True, text=True)
    return [["--engine", f"builtin:fault={name}"] for name in re.findall(r"^  (\S+)", refusal.stderr, re.MULTILINE)]


def real_bug(bench: Bench, bug: dict[str, str]) -> list[str]:
    aim = ["--arch", bug["arch"], "--kernel", bug["kernel"]]
    baseline, _ = campaign(bench, "--engine", f"aiter:{bug['fixed']}", *aim, "--cases", str(BASELINE))
    return ["--engine", f"aiter:{bug['old']}", *aim, "--known", str(baseline / "known.json")]


def run(bench: Bench) -> Iterator[Row]:
    yield compare(bench, "planted faults", planted_faults(bench))
    if listing := os.environ.get("ATTEST_REAL_BUGS"):
        yield compare(bench, "real bugs", [real_bug(bench, bug) for bug in json.loads(Path(listing).read_text())])
    else:
        yield Row("cases to detect real bugs", "skipped: ATTEST_REAL_BUGS is not set")
