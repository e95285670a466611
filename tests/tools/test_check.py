"""attest check."""

import json
import os
import shlex
import subprocess

import pytest
from campaigns import dense_graph
from conftest import ROOT
from routing_support import GREEN, numpy

SAMPLE = ROOT / "tests" / "samples" / "case-v1.json"


def write_case(path, edit):
    case = json.loads(SAMPLE.read_text())
    edit(case, case["graph"]["nodes"][0]["attributes"])
    path.write_text(json.dumps(case))
    return path.name


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
def test_a_stored_case_passes_and_the_report_names_the_device(attest, arch):
    report = attest.json("check", SAMPLE, "--arch", arch)
    assert report["counts"] == {"pass": 1, "fail": 0, "hazard": 0, "declined": 0, "invalid": 0, "unjudged": 0}
    assert set(report["seconds"]) == {"wall", "inputs", "engine", "oracle", "judge"}
    assert (report["device"], report["findings"]) == ("cpu", [])


def test_a_wrong_mask_says_what_the_kernel_computed(attest):
    shown = attest("check", SAMPLE, "--engine", "builtin:fault=window-off-by-one", status=1).stdout
    assert "wrong-mask" in shown
    assert "left bound 5" in shown
    assert "seen on the executor" in shown


def test_statuses_rank_finding_then_bad_input_then_unjudged(attest, tmp_path):
    invalid = write_case(tmp_path / "invalid.json", lambda _, attributes: attributes.update(left_bound=0))
    unknown = write_case(tmp_path / "unknown.json", lambda _, attributes: attributes.update(new_thing=1))
    assert "attributes.new_thing" in attest("check", SAMPLE, unknown, status=3).stdout
    assert "rule 4: left_bound" in attest("check", unknown, invalid, status=2).stdout
    attest("check", unknown, invalid, SAMPLE, "--engine", "builtin:fault=window-off-by-one", status=1)
    assert "was not asked" in attest("check", invalid, "--expect-rejection", status=3).stdout
    attest("check", invalid, "--expect-rejection", "--engine", numpy())
    assert "missing.json" in attest("check", "missing.json", status=2).stdout


def test_a_decline_judges_nothing_and_fails_if_the_graph_was_claimed(attest, tmp_path):
    (tmp_path / "Small.json").write_text(dense_graph(1, 1, 4).replace("bfloat16", "double"))
    assert "nothing was judged" in attest("check", "Small.json", status=3).stdout

    claims = {"version": 1, "claims": {"theirs": {"gfx942": ["linux"]}}}
    (tmp_path / "Small.support.json").write_text(json.dumps(claims))
    report = attest.json("check", "Small.json", "--claims-of", "theirs", status=1)
    assert report["findings"][0]["kind"] == "broken-claim"
    attest("check", "Small.json", "--claims-of", "theirs", "--arch", "gfx950", status=3)
    assert "but has theirs" in attest("check", "Small.json", "--claims-of", "thiers", status=2).stderr
    assert "they name theirs" in attest("check", "Small.json", "--claims-of", "mine", status=2).stderr


def test_a_batch_beyond_4_gib_costs_little_memory(attest, tmp_path):
    (tmp_path / "far.json").write_text(dense_graph(4, 1, 256, batch_stride=3 << 28))
    command = ["time", "-f", "%M", *attest.command("check", tmp_path / "far.json", "--engine", "builtin")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert int(done.stderr.split()[-1]) < 256 * 1024
    attest("check", "far.json", "--engine", "builtin:fault=batch-offset-32", status=1)


def test_a_huge_problem_is_sampled_and_says_so(attest, tmp_path):
    (tmp_path / "huge.json").write_text(dense_graph(4, 8, 8200))
    assert "a sample" in attest("check", "huge.json", "--quick").stdout


def test_a_replay_command_survives_an_awkward_file_name(attest, tmp_path):
    name = write_case(tmp_path / "it's $(touch x); a case.json", lambda *_: None)
    replay = attest.json("check", name, "--engine", "builtin:fault=window-off-by-one", status=1)["findings"][0][
        "replay"
    ]
    path = f"{attest.path.parent}:{os.environ['PATH']}"
    again = subprocess.run(replay, shell=True, cwd=tmp_path, env={"PATH": path}, capture_output=True, check=False)
    assert again.returncode == 1
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--engine", "nothing"], "not an engine"),
        (["--engine", "aiter"], "AITER_ASM_DIR"),
        (["--engine", "builtin:fault=nothing"], "window-off-by-one"),
        (["--arch", "gfx9"], "gfx9"),
        (["--device", "tpu"], "tpu"),
        (["--option", "speed=11"], "speed"),
        (["--jobs", "0"], "--jobs"),
    ],
)
def test_bad_flags_are_named(attest, flags, message):
    assert message in attest("check", SAMPLE, *flags, status=2).stderr


def test_every_hipdnn_example_is_evaluated(attest, hipdnn_graphs):
    counts = attest.json("check", hipdnn_graphs, "--engine", "reference", "--quick")["counts"]
    assert counts["pass"] == sum(counts.values()) == 20


def test_an_outcome_has_every_finding_and_says_what_was_checked(attest):
    engine = "builtin:fault=window-off-by-one+query-written-back+lds-read-not-awaited+no-barrier-after-staging"
    report = attest.json("check", SAMPLE, "--engine", engine, status=1)
    kinds = {finding["kind"].replace("mask", "value") for finding in report["findings"]}
    assert kinds >= {"wrong-value", "stray-write", "missing-wait", "race"}
    checked = report["cases"][0]["checked"]
    assert (checked["sanitized"], checked["orders"], checked["vacuous"]) == (True, 4, [])
    assert "o" in checked["outputs"]
    assert next(iter(checked["blocks"].values()))["executed"] > 0


def test_other_orders_are_run_unless_they_are_proved_alike(attest):
    for engine, wanted in (("builtin", (True, 1)), ("builtin:fault=arrival-order", (False, 4))):
        checked = attest.json("check", "--shape", "1x2x70x32", "--engine", engine, status=None)["cases"][0]["checked"]
        assert (checked["all_orders"], checked["orders"]) == wanted


def test_a_saved_case_shows_the_finding_that_it_was_saved_for(attest, aiter_dir):
    report = attest.json("check", GREEN / "replay-differs.json", "--engine", f"aiter:{aiter_dir}", status=1)
    assert {finding["kind"] for finding in report["findings"]} >= {"unwritten", "stray-write"}


def test_a_misspelt_option_in_a_case_is_named(attest, aiter_dir, tmp_path):
    name = write_case(tmp_path / "case.json", lambda case, _: case.update(options={"rouding": "rtz"}))
    assert "but has rounding" in attest("check", name, "--engine", f"aiter:{aiter_dir}", status=2).stdout
    attest("check", name)


def test_a_users_own_graph_shrinks(attest, tmp_path):
    graph = json.loads(dense_graph(3, 4, 200, batch_stride=20000))
    graph["nodes"][0]["attributes"] = {"left_bound": 50, "right_bound": 0}
    node = graph["nodes"][0]
    for tensor in graph["tensors"]:
        tensor["uid"] = 100 + 7 * tensor["uid"]
    for ports in (node["inputs"], node["outputs"]):
        ports.update({port: 100 + 7 * uid for port, uid in ports.items()})
    (tmp_path / "Mine.json").write_text(json.dumps(graph))
    faulty = ("--engine", "builtin:fault=window-off-by-one")
    (finding,) = attest.json("shrink", "Mine.json", *faulty, status=1)["findings"]
    assert (finding["kind"], finding["case"]) == ("wrong-mask", "Mine.shrunk.json")
    assert "B=1 H=1 Sq=2 Skv=2 D=8," in finding["shape"]
    attest("check", finding["case"], *faulty, status=1)
    attest("check", finding["case"])
    assert "exists already" in attest("shrink", "Mine.json", *faulty, status=2).stderr
    assert "the case itself" in attest("shrink", "Mine.json", *faulty, "--out", "./Mine.json", status=2).stderr
    assert "nothing to shrink" in attest("shrink", "Mine.json", "--out", "none.json", status=3).stderr


def test_a_case_from_flags_replays_and_can_be_saved(attest):
    flags = "--shape", "2X4x70x32", "--kv-heads", 2, "--keys", 90, "--window", 9, "--bottom-right", "--layout", "BSHD"
    attest("check", *flags, "--type", "fp16", "--page-size", 8, "--feature", "stats")
    faulty = "--engine", "builtin:fault=window-off-by-one"
    (finding,) = attest.json("check", *flags, *faulty, "--save-case", "case.json", status=1)["findings"]
    assert finding["shape"].startswith(
        "bfloat16 B=2 H=4/2 Sq=70 Skv=90 D=32, bottom-right, left bound 9, right bound 0"
    )
    for arguments in (shlex.split(finding["replay"])[2:], ["case.json", *faulty]):
        assert attest.json("check", *arguments, status=1)["findings"][0]["summary"] == finding["summary"]
    tensors = json.loads((attest.folder / "case.json").read_text())["graph"]["tensors"]
    assert next(each for each in tensors if each["name"] == "q")["strides"] == [8960, 32, 128, 1]
    for more in (["--backward"], ["--type", "fp8"]):
        attest("check", "--shape", "(1, 1, 8, 16)", *more, "--engine", "reference")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--shape 8x128x64", "--shape"),
        ("--shape 1x0x8x8", "--shape"),
        ("--causal", "need --shape"),
        ("case.json --causal", "either files, or"),
        ("--shape 1x8x8x8 --kv-heads 3", "--kv-heads: 3 does not divide"),
        ("--shape 1x8x8x8 --type bf17", "--type"),
        ("--shape 1x8x8x8 --scale 1/8", "--scale"),
        ("--shape 1x8x8x8 --bottom-right", "needs --causal"),
        ("--shape 1x8x8x8 --feature stat", "is not a feature"),
    ],
)
def test_bad_flags_of_a_case_are_named(attest, flags, words):
    assert words in attest("check", *flags.split(), status=2).stderr
