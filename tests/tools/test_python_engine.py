"""`--engine python:FILE.py:NAME`, on a library of our own with faults to be switched on."""

import json
import shlex
import sys

import pytest
from conftest import ROOT

STAND_INS = ROOT / "tests/tools/stand_ins"
SPACE = {"format": "attest-route-space", "version": 1}
SPACE["blocks"] = [{"type": ["float", "half"], "head_size": [8], "lengths": [[2, 5], 3], "right_bound": [None, 0]}]


def engine(name):
    return f"python:{STAND_INS / 'library.py'}:{name}"


@pytest.fixture
def library(hosting, run, hip_headers, tmp_path):
    built = tmp_path.parent / "library.so"  # for all tests
    if not built.exists():
        run("hipcc", "-g", "-fPIC", "-c", STAND_INS / "library.hip", "-o", "library.o")
        run("hipcc", "-shared", "library.o", "-o", built)
    (tmp_path / "library.so").symlink_to(built)
    (tmp_path / "space.json").write_text(json.dumps(SPACE))
    return hosting


def case(fault, batch_stride=4096, row_stride=8, keys=5, **placement):
    def tensor(uid, name, rows):
        strides = [batch_stride, 1024, row_stride, 1]
        return {"uid": uid, "name": name, "dims": [2, 1, rows, 8], "strides": strides, "data_type": "float"}

    node = {
        "type": "SdpaAttributes",
        "inputs": {"q_tensor_uid": 0, "k_tensor_uid": 1, "v_tensor_uid": 2},
        "outputs": {"o_tensor_uid": 3},
        "attributes": {"attn_scale_value": 0.25},
    }
    graph = {
        "nodes": [node],
        "tensors": [tensor(0, "q", 3), tensor(1, "k", keys), tensor(2, "v", keys), tensor(3, "o", 3)],
    }
    header = {"format": "attest-case", "version": 1, "seed": 0}
    return header | {"graph": graph, "options": {"fault": fault}, "placement": placement}


# Each fault that needs an edge stands beside the same fault without it, and the same edge without the fault.
CASES = {
    "right": (case("none"), "pass", None),
    "right-with-every-edge": (case("none", 1 << 31, 12, straddle=True, exact_alignment=True), "pass", None),
    "poison": (case("extra-key"), "fail", "wrong-value"),
    "near": (case("narrow-offset"), "pass", None),
    "far": (case("narrow-offset", 1 << 30), "fail", "wrong-value"),
    "off-the-line": (case("lost-carry"), "pass", None),
    "on-the-line": (case("lost-carry", straddle=True), "fail", "out-of-bounds"),
    "race": (case("no-barrier"), None, "race"),
    "stale": (case("stale-lds"), "fail", "uninitialised"),
    "gap": (case("extra-column", row_stride=12), "fail", "stray-write"),
    "not-zeroed": (case("not-zeroed"), "fail", None),
    "writes-input": (case("scales-input"), "fail", "stray-write"),
    "abort": (case("abort"), "declined", None),
    "abort-again": (case("abort", keys=7), "declined", None),
    "refuses": (case("refuses"), "declined", None),
    "segv": (case("segv"), "fail", "crash"),
    "typo": (case("typo"), "fail", "crash"),
    "bad-view": (case("bad-view"), "fail", "crash"),
    "wrong-shape": (case("wrong-shape"), "fail", "crash"),
    "graph": (case("graph"), "unjudged", None),
}


def test_nothing_is_lost_on_the_way_across(library, tmp_path):
    for name, (spec, _, _) in CASES.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(spec))
    report = library.json("check", *(f"{name}.json" for name in CASES), "--engine", engine("attention"), status=1)
    outcomes = dict(zip(CASES, report["cases"], strict=True))
    findings = {name: [each for each in report["findings"] if each["case"] == f"{name}.json"] for name in CASES}
    for name, (_, verdict, kind) in CASES.items():
        assert verdict in (None, outcomes[name]["verdict"]), (name, outcomes[name])
        assert kind in (None, *(each["kind"] for each in findings[name])), (name, findings[name])
    assert any("is nan" in each["summary"] for each in findings["poison"])
    checked = outcomes["right"]["checked"]
    assert checked["sanitized"] and checked["orders"] > 1
    assert 0 < checked["blocks"]["attend"]["executed"] < checked["blocks"]["attend"]["of"]
    assert outcomes["abort"]["cause"] == outcomes["abort-again"]["cause"] == "unsupported-number-of-keys"
    assert "hipStreamBeginCapture" in outcomes["graph"]["reason"]


def test_a_campaign_finds_nothing_in_a_right_function(library):
    space = ROOT / "tests/data/green/tiny-space.json"
    report = library.json(
        "fuzz", "--engine", engine("right"), "--space", space, "--cases", 30, "--jobs", 1, "--out", "run"
    )
    assert report["counts"]["pass"] >= 20


def gate(library, base, head, status):
    sides = ("--base", base, "--head", head, "--space", "space.json", "--jobs", 1)
    return library.json("route", "diff", *sides, status=status)


def test_the_gate_sees_a_step_of_the_host_that_changes_no_launch(library):
    groups = gate(library, engine("right"), engine("not_zeroed"), 1)["groups"]
    assert {(group["change"], group["verdict"]) for group in groups} == {("launch-changed", "regression")}


def test_a_record_is_the_same_each_time_and_never_starts_its_function(library):
    library("route", "record", "--engine", engine("right"), "--space", "space.json", "--out", "base.jsonl")
    assert gate(library, "base.jsonl", engine("right"), 0)["groups"] == []
    report = gate(library, "base.jsonl", engine("refusing"), 1)
    assert {group["change"] for group in report["groups"]} == {"lost"}
    assert "a record does not start its engine" in json.dumps(report)


@pytest.mark.parametrize(
    ("name", "words"),
    [(engine("misspelt"), "did you mean causal?"), (engine("absent"), "named absent"), ("python:x", "FILE.py")],
)
def test_a_mistake_in_the_function_is_bad_usage(library, name, words):
    assert words in library("route", "record", "--engine", name, "--out", "r.jsonl", status=2).stderr


def test_a_command_can_serve_a_function_unless_it_replaces_pythonpath(library):
    (library.folder / "case.json").write_text(json.dumps(case("extra-key")))
    program = f"from attest.host.program import serve_function; serve_function('{STAND_INS}/library.py:attention')"
    command = f"{sys.executable} -c {shlex.quote(program)}"
    package = {"PYTHONPATH": str(ROOT / "tools/python")}
    finding = library.json("check", "case.json", "--engine", f"exec:{command}", env=package, status=1)["findings"][0]
    assert "--save-repro" in finding["gpu_replay"] and "--device hip" not in finding["gpu_replay"]
    replacing = f"exec:PYTHONPATH={package['PYTHONPATH']} {command}"
    assert "replaces PYTHONPATH" in library("check", "case.json", "--engine", replacing, status=3).stderr
