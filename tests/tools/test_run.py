"""`attest run`, on a HIP program and a Triton kernel."""

import json
import sys

import pytest
from conftest import ROOT

SOURCE = ROOT / "tests/tools/stand_ins/program.hip"


@pytest.fixture
def program(run, hip_headers):
    def built_and_run(asked, arch="gfx942", **options):
        run("hipcc", "-g", "-c", SOURCE, "-o", "program.o", arch=arch)
        run("hipcc", "program.o", "-o", "program", arch=arch)
        return run("./program", asked, arch=arch, launches=True, **options)

    return built_and_run


@pytest.mark.parametrize(("arch", "units", "lds"), [("gfx942", 304, 65536), ("gfx950", 256, 163840)])
def test_a_right_program_passes(program, arch, units, lds):
    done = program("properties fork", arch)
    assert done.stdout == f"{arch}:sramecc+:xnack- {units} {units} {lds} 64 2048 4194304\n7 126\n"
    assert done.stderr == "attest: 4 launches of 3 kernels: 0 failures, 0 hazards; the program exited with status 0\n"


@pytest.mark.parametrize("beside", ["", "race", "graph"])
def test_an_overrun_fails_at_its_source_line(program, tmp_path, beside):
    done = program(f"overrun {beside}", status=1, flags=("--report", "report.json"))
    line = next(number for number, text in enumerate(SOURCE.read_text().splitlines(), 1) if "the store" in text)
    assert "fail out-of-bounds in count_up, launch 2, grid (3,1,1), block (64,1,1)" in done.stderr
    assert f"program.hip:{line}" in done.stderr
    first = json.loads((tmp_path / "report.json").read_text())["findings"][0]
    assert (first["kind"], first["first_launch"]) == ("out-of-bounds", 2)


def test_a_race_is_a_hazard_that_strict_fails(program):
    assert "hazard race in reverse" in program("race").stderr
    program("race", status=1, flags=("--strict",))


@pytest.mark.parametrize(
    ("asked", "status", "words"),
    [
        ("graph", 3, "lacks hipStreamBeginCapture"),
        ("attribute", 3, "lacks the device attribute 39"),
        ("printf", 3, "printf"),
        ("nothing", 3, "nothing was checked"),
        ("copy", 1, "a hipMemcpy of 516 bytes"),
        ("exit", 1, "exited with status 5"),
    ],
)
def test_nothing_else_exits_0(program, asked, status, words):
    assert words in program(asked, status=status).stderr


def test_a_command_that_does_not_exist_is_bad_usage(run):
    assert "no-such-program" in run("no-such-program", launches=True, status=2).stderr


TRITON = """
import sys, torch, triton
import triton.language as tl

@triton.jit
def double(source, target, count, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + index, 2 * tl.load(source + index, index < 100), index < count)

source = torch.arange(100.0, device="cuda")
target = torch.empty_like(source)
double[(2,)](source, target, int(sys.argv[1]), BLOCK=64)
assert torch.equal(target, 2 * source)
"""


def test_a_triton_kernel_runs_and_its_overrun_fails_at_its_line(python):
    assert "1 launch of 1 kernel: 0 failures" in python(TRITON, 100, launches=True).stderr
    failed = python(TRITON, 101, launches=True, status=1).stderr
    assert "fail out-of-bounds in double" in failed and "script.py:8" in failed


def test_doctor_and_an_engine_give_the_same_advice_without_pytorch(hosting, tmp_path):
    (tmp_path / "bare").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    (tmp_path / "bare").chmod(0o755)
    env = {"ATTEST_PYTHON": str(tmp_path / "bare")}
    advice = next(part for part in hosting.json("doctor", env=env)["parts"] if part["name"] == "torch")
    assert not advice["works"] and "pip install torch" in advice["detail"]
    done = hosting("fuzz", "--engine", "python:engine.py:attention", "--cases", 1, "--out", "run", env=env, status=3)
    assert done.stderr == f"attest: {advice['detail']}\n"
