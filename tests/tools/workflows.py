"""Runs the steps of a workflow template as GitHub would, on a local folder. It evaluates no expression."""

import os
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest
from conftest import ROOT

yaml = pytest.importorskip("yaml")

TEMPLATES = ROOT / "tools" / "templates"
BASH = "bash --noprofile --norc -eo pipefail {0}"


def load(name):
    return yaml.safe_load((TEMPLATES / name).read_text())


def run_step(job, name, folder, **variables):
    """`variables` are the runner's, and the values of the expressions in `env`."""
    (step,) = (step for step in job["steps"] if step.get("name") == name)
    script, output, summary = (folder / f".{each}" for each in ("script", "output", "summary"))
    for path, text in ((script, step["run"]), (output, ""), (summary, "")):
        path.write_text(text)
    declared = job.get("env", {}) | step.get("env", {})
    environment = {name: value for name, value in declared.items() if "${{" not in value}
    environment |= {"PATH": os.environ["PATH"], "GITHUB_OUTPUT": output, "GITHUB_STEP_SUMMARY": summary, **variables}
    shell = step.get("shell", BASH).replace("python3", sys.executable)
    done = subprocess.run(
        shlex.split(shell.format(script)),
        cwd=folder,
        env={name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
        check=False,
    )
    outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
    return SimpleNamespace(status=done.returncode, log=done.stdout, outputs=outputs, summary=summary.read_text())


def lint(name):
    try:
        done = subprocess.run(["actionlint", TEMPLATES / name], capture_output=True, text=True, check=False)
    except FileNotFoundError:
        pytest.skip("actionlint is not installed")
    assert done.returncode == 0, done.stdout + done.stderr
