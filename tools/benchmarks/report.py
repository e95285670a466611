"""A browser's time to show the page of a campaign with 10,000 findings, against one with a single finding."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Row, Timer, run_program, timed

FINDINGS = 10_000


def multiply_findings(folder: Path, count: int) -> None:
    """Replaces a campaign's findings by copies of its first."""
    campaign = json.loads((folder / "campaign.json").read_text())
    campaign["findings"] = [campaign["findings"][0] | {"id": f"copy-{number}"} for number in range(count)]
    (folder / "campaign.json").write_text(json.dumps(campaign))


def screenshot(bench: Bench, folder: Path) -> Timer:
    run_program([bench.attest, "report", folder], statuses=(1,))
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    browser += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"]
    return timed(
        lambda: run_program([*browser, f"--screenshot={folder / 'page.png'}", (folder / "report.html").as_uri()])
    )


def run(bench: Bench) -> Iterator[Row]:
    one, many = bench.scratch / "one", bench.scratch / "many"
    flags = "--engine", "builtin:fault=window-off-by-one", "--cases", "500", "--max-findings", "1"
    run_program([bench.attest, "fuzz", *flags, "--out", one], statuses=(1,))
    multiply_findings(Path(shutil.copytree(one, many)), FINDINGS)
    small, large = bench.race(screenshot(bench, one), screenshot(bench, many))
    measured = f"{large / small:.1f}x the time of a page with one ({large:.1f} s, {small:.1f} s)"
    yield Row(f"Chromium shows a page with {FINDINGS:,} findings", measured)
