"""Wrong outputs that a wide bound or a thin sample could let pass."""

import json

import pytest
from routing_support import GREEN, numpy


def check(attest, name, *switches, status):
    engine = numpy(*switches)
    return attest("check", GREEN / name, "--engine", engine, "--quick", "--json", status=status)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("vacuous-bound-one-key.json", "zero:o"),
        ("vacuous-bound-one-key.json", "gain:o:0.02"),
        ("large.json", "heads:o:1:3"),
    ],
)
def test_the_fault_fails_and_the_sound_engine_passes(attest, name, fault):
    check(attest, name, status=0)
    assert "wrong-value" in check(attest, name, f"fault={fault}", status=1).stdout


@pytest.mark.parametrize(
    ("name", "switches"),
    [
        ("overflow.json", ["type=half", "fault=nan:o"]),
        ("fp8-long.json", ["type=fp8_e4m3", "fault=zero:o"]),
        ("large.json", ["fault=zero:o", "numerics=" + json.dumps({"exp_error": 0.5})]),
    ],
)
def test_an_output_that_its_bound_cannot_judge_does_not_pass(attest, name, switches):
    assert check(attest, name, *switches, status=None).returncode in (1, 3)
