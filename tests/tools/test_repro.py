"""The script that comes with a finding of host code: it needs no attest, and fails where the library is wrong."""

import importlib.util
import json
import os
import re
import sys

import pytest
from conftest import ROOT

FINDINGS = ROOT / "docs/findings"

LIBRARY = """
import os

import torch


def attend(q, k, v, scale, causal, fault=None):
    k, v = (each.repeat_interleave(q.shape[2] // each.shape[2], 2).double() for each in (k, v))
    scores = torch.einsum("bihd,bjhd->bhij", q.double(), k) * scale
    if causal:
        diagonal = k.shape[1] - q.shape[1] + (int(os.environ["FAULT"]) if fault is None else fault)
        seen = torch.ones(scores.shape[2:], dtype=torch.bool, device=q.device).tril(diagonal)
        scores = scores.masked_fill(~seen, -torch.inf)
    return torch.einsum("bhij,bjhd->bihd", scores.softmax(-1).nan_to_num(), v).to(q.dtype)
"""

ENGINE = """
import library
from torch import Tensor

import attest
from attest import Declined, Option, serves

described = serves(head_sizes=[(16, 16)], options=[Option("mood", ['\\'\\"\\"\\"\\nraise SystemExit(7)\\\\'])])


def unrelated():
    return attest.Engine


def uniform(scale: float) -> float:
    # The script has a function of this name too.
    return scale


@described
def attend(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool, options, problem) -> Tensor:
    if q.shape[3] > 256:
        raise Declined("head_size")
    assert "mood" in options and problem.tensors["q"].dims[1] == q.shape[2]
    return library.attend(q, k, v, uniform(scale), causal)


def entangled(q, k, v, scale, causal):
    assert attest.Engine
    return library.attend(q, k, v, scale, causal)
"""

BASE_CALL = "library.attend(q, k, v, scale, causal, fault=0)"
SMALL_SPACE = {
    "format": "attest-fuzz-space",
    "version": 1,
    "require": ["causal"],
    "max_length": 8,
    "huge_offsets": False,
}

# Python takes seconds to import PyTorch, so scripts share a process. Each gets a child, since a fault is sticky.
RUN_EACH = """
import os, runpy, sys, torch, torch._inductor.config
sys.modules["attest"] = None
for path in sys.argv[2:]:
    for fault in sys.argv[1]:
        if os.fork() == 0:
            os.environ["FAULT"] = fault
            runpy.run_path(path, run_name="__main__")
            sys.exit()
        print("status", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture
def host(attest, tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "engine.py").write_text(ENGINE)
    case = json.loads((FINDINGS / "scale-zero.json").read_text())
    case["graph"]["nodes"][0]["attributes"] |= {"attn_scale_value": 0.25, "right_bound": 0}
    for tensor in case["graph"]["tensors"]:
        tensor |= {"dims": [2, 2, 5, 16], "strides": [400, 24, 64, 1]}
    (tmp_path / "case.json").write_text(json.dumps(case))
    cache = os.environ.get("ATTEST_CACHE") or str(tmp_path / "cache")
    attest.environment |= {"ATTEST_CACHE": cache, "ATTEST_PYTHON": sys.executable, "FAULT": "1"}
    return attest


def statuses(attest, scripts, faults="10"):
    """Of each script, with the fault and without it. This library launches no kernel, hence --setup."""
    done = attest("run", "--setup", "--", sys.executable, "-c", RUN_EACH, faults, *scripts, env={"PYTHONPATH": "."})
    return [int(line.split()[1]) for line in done.stdout.splitlines() if line.startswith("status")]


def test_a_script_fails_with_the_fault_and_passes_without_it(host, tmp_path):
    engine = ("--engine", "python:engine.py:attend", "--jobs", 1)
    finding = host.json("check", "case.json", *engine, "--save-repro", "repro", status=1)["findings"][0]
    assert (finding["script"], finding["gpu_replay"]) == ("repro/case.repro.py", "python repro/case.repro.py")
    text = (tmp_path / finding["script"]).read_text()
    assert "(2, 5, 2, 16), (400, 64, 24, 1)" in text and "holds library on PYTHONPATH" in " ".join(text.split())
    assert not any(word in text for word in ("unrelated", "Declined", "described"))

    shrunk = host.json("shrink", "case.json", *engine, "--out", "small.json", status=1)["findings"][0]
    assert shrunk["script"] == "small.repro.py"
    assert statuses(host, [finding["script"], shrunk["script"]]) == [1, 0, 1, 0]


def test_a_campaign_keeps_scripts_beside_its_cases(host, tmp_path):
    engine = ("--engine", "python:engine.py:attend", "--jobs", 1)
    (tmp_path / "space.json").write_text(json.dumps(SMALL_SPACE))
    host("fuzz", *engine, "--space", "space.json", "--cases", 40, "--max-findings", 1, "--out", "run", status=1)
    merged = host.json("merge", "run", "--out", "all", status=1)["findings"][0]
    assert merged["script"] == merged["case"].removesuffix(".json") + ".repro.py"
    host("report", "all", status=1)
    report = (tmp_path / "all/report.md").read_text()
    assert merged["script"] in report and "--device hip" not in report
    assert statuses(host, [merged["script"]], faults="1") == [1]

    again = host.json("check", "all/findings", *engine, status=1)
    assert len(again["cases"]) == 1 and "--save-repro" in again["findings"][0]["gpu_replay"]


def test_a_witness_of_the_gate_has_a_script(host, tmp_path):
    (tmp_path / "base.py").write_text(ENGINE.replace("library.attend(q, k, v, uniform(scale), causal)", BASE_CALL))
    (tmp_path / "space").mkdir()
    (tmp_path / "case.json").rename(tmp_path / "space/case.json")
    sides = ("--base", "python:base.py:attend", "--head", "python:engine.py:attend")
    report = host.json(
        "route", "diff", *sides, "--space", "space", "--cases", 1, "--jobs", 1, "--out", "gate", status=1
    )
    witness = next(group["witness"] for group in report["groups"] if group["blocks"] and "witness" in group)
    assert witness["script"] in (tmp_path / "gate/report.md").read_text()
    assert statuses(host, [witness["script"]]) == [1, 0]


def test_a_function_that_needs_attest_keeps_its_finding(host, tmp_path):
    done = host("check", "case.json", "--engine", "python:engine.py:entangled", "--save-repro", "repro", status=1)
    assert "needs attest's Engine" in done.stderr and not (tmp_path / "repro").exists()


def test_other_engines_have_no_scripts(host):
    assert "--save-repro" in host("check", "case.json", "--engine", "builtin", "--save-repro", "x", status=2).stderr


def test_each_script_of_aiter_is_named_in_the_findings():
    page = (ROOT / "docs/findings.md").read_text()
    scripts = {f"findings/{path.name}" for path in FINDINGS.glob("*.py")}
    assert scripts and scripts == set(re.findall(r"findings/[\w-]+\.py", page))


@pytest.mark.parametrize("name", ["fp8-descales-twice", "paged-241-keys", "backward-no-queries"])
def test_scripts_of_aiter_fail(host, aiter_dir, name):
    checkout = aiter_dir.parent
    if not (checkout / "csrc").is_dir() or not all(map(importlib.util.find_spec, ("triton", "pandas", "pybind11"))):
        pytest.skip("AITER_ASM_DIR is not in a whole checkout, or this Python lacks what AITER needs")
    script = FINDINGS / f"{name}.py"
    done = host("run", "--arch", "gfx942", "--", sys.executable, script, env={"PYTHONPATH": str(checkout)}, status=1)
    assert "at row, head, column" in done.stdout and "exited with status 1" in done.stderr
