"""--mfma exact, in every command that runs the executor."""

import json
import shlex
import shutil

import pytest
from campaigns import ONE_CAUSE, dense_graph, state
from conftest import ROOT
from routing_support import numpy, space

EXACT = ("--mfma", "exact")


@pytest.fixture
def graph(tmp_path):
    (tmp_path / "graph.json").write_text(dense_graph(1, 1, 16))
    return "graph.json"


def test_check_runs_the_form_that_it_names(attest, tmp_path):
    # Only the exact form loses the small products beside one with a subnormal factor, and Stats shows it.
    graph = json.loads(dense_graph(1, 1, 64, head_size=128))
    graph["nodes"][0]["outputs"]["stats_tensor_uid"] = 4
    graph["tensors"].append({"uid": 4, "dims": [1, 1, 64, 1], "strides": [64, 64, 1, 1], "data_type": "float"})
    for tensor in graph["tensors"][:4]:
        tensor["data_type"] = "half"
    inputs = {
        "0": {"kind": "fixed", "value": 2**-24},
        "1": {"kind": "values", "values": [60000, *[1.9] * 7]},
        "2": {"kind": "fixed", "value": 1},
    }
    graph["nodes"][0]["attributes"]["attn_scale_value"] = 1024
    case = {"format": "attest-case", "version": 1, "seed": 1, "graph": graph, "inputs": inputs}
    (tmp_path / "case.json").write_text(json.dumps(case))
    fast, exact = attest.json("check", "case.json"), attest.json("check", "case.json", *EXACT)
    assert (fast["mfma"], exact["mfma"]) == ("fast", "exact")
    assert exact["cases"][0]["worst_ratio"] > 10 * fast["cases"][0]["worst_ratio"]
    assert "with exact MFMA" in attest("check", "case.json", *EXACT).stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((*EXACT, "--arch", "gfx950"), "no exact model of the MFMA arithmetic of 'gfx950'"),
        ((*EXACT, "--device", "hip"), "only the device cpu"),
        (("--mfma", "slow"), "neither fast nor exact"),
    ],
)
def test_it_is_bad_usage_where_there_is_no_such_form(attest, graph, flags, message):
    for command in (
        ("check", graph),
        ("shrink", graph),
        ("fuzz", "--cases", 1, "--out", "run"),
        ("route", "diff", "--base", "builtin", "--head", "builtin"),
    ):
        assert message in attest(*command, *flags, status=2).stderr


def test_it_is_bad_usage_for_a_record_of_gfx950_and_an_engine_with_no_kernels(attest, graph):
    attest("route", "record", "--arch", "gfx950", "--out", "base.jsonl", *space(attest, head_size=[64]))
    assert "gfx950" in attest("route", "diff", "--base", "base.jsonl", "--head", "builtin", *EXACT, status=2).stderr
    assert "computes its own outputs" in attest("check", graph, "--engine", numpy(), *EXACT, status=2).stderr


def test_a_campaign_keeps_its_form_in_shards_and_replays(attest, tmp_path):
    campaign = ("fuzz", *ONE_CAUSE, "--cases", 24)
    finding = attest.json(*campaign, *EXACT, "--jobs", 2, "--out", "exact", status=1)["findings"][0]
    assert attest.json(*shlex.split(finding["replay"])[1:], status=1)["mfma"] == "exact"
    assert "--mfma" not in finding["gpu_replay"]
    shrunk = attest.json("shrink", finding["case"], *ONE_CAUSE[:2], *EXACT, status=1)
    assert "--mfma exact" in shrunk["findings"][0]["replay"]

    for index in (0, 1):
        attest(*campaign, *EXACT, "--jobs", 1, "--shard", f"{index}/2", "--out", f"shard-{index}", status=None)
    assert attest.json("merge", "shard-0", "shard-1", "--out", "merged", status=1)["mfma"] == "exact"
    assert state(tmp_path / "merged") == state(tmp_path / "exact")

    assert "mfma" in attest(*campaign, "--resume", "--out", "exact", status=2).stderr
    attest(*campaign, "--shard", "1/2", "--out", "fast-shard", status=None)
    assert "mfma" in attest("merge", "shard-0", "fast-shard", "--out", "mixed", status=2).stderr


def test_a_stored_campaign_that_names_no_form_is_a_fast_one(attest, tmp_path):
    stored = shutil.copytree(ROOT / "tests/samples/campaign-v2/shard-0", tmp_path / "stored")
    assert attest.json("report", stored, status=1)["mfma"] == "fast"


def test_the_gate_names_the_form_and_its_witnesses_replay_with_it(attest, tmp_path):
    flags = (*space(attest, head_size=[64], lengths=[33]), "--cases", 8, "--out", "gate", *EXACT)
    report = attest.json("route", "diff", "--base", "builtin", "--head", ONE_CAUSE[1], *flags, status=1)
    assert report["mfma"] == "exact"
    text = (tmp_path / "gate" / "report.md").read_text()
    assert "with exact MFMA" in text
    assert "--device cpu --mfma exact" in text
