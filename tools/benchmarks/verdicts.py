"""Running attest for its verdict."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class AttestError(RuntimeError):
    """attest gave no verdict."""


@dataclass(frozen=True)
class Answer:
    status: int
    report: Json

    def groups(self, kernel: str) -> list[Json]:
        """Those of a gate's groups that are about this changed binary."""
        return [group for group in self.report["groups"] if group.get("kernel") == kernel]

    def verdict(self, kernel: str) -> str:
        """What a gate said of a changed binary. Of several groups, a regression counts first, then one that blocks."""
        groups = sorted(self.groups(kernel), key=lambda group: (group["verdict"] != "regression", not group["blocks"]))
        return str(groups[0]["verdict"]) if groups else "no group"

    def blocks(self, kernel: str) -> bool:
        return self.status == 1 and any(group["blocks"] for group in self.groups(kernel))


def ask(attest: Path, *arguments: object) -> Answer:
    command = [str(attest), *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1, 3) or not done.stdout:
        last_words = "".join(done.stderr.splitlines()[-1:])
        raise AttestError(f"`{' '.join(command)}` ended with status {done.returncode}: {last_words}")
    return Answer(done.returncode, json.loads(done.stdout))


def gate(attest: Path, base: str, head: str, arch: str, out: Path, jobs: int = 1, *flags: object) -> Answer:
    return ask(
        attest, "route", "diff", *flags, "--base", base, "--head", head, "--arch", arch, "--jobs", jobs, "--out", out
    )
