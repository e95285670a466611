"""attest fuzz, and campaigns that are interrupted."""

import contextlib
import json
import os
import random
import re
import resource
import shlex
import signal
import time
from pathlib import Path

import pytest
from campaigns import FAULTY, start, state, wait_until
from conftest import ROOT
from routing_support import GREEN, misbehaving, numpy, toy

TINY = ("--space", GREEN / "tiny-space.json")


def children(process):
    pids = []
    for listing in Path(f"/proc/{process.pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):  # the thread has ended
            pids += map(int, listing.read_text().split())
    return pids


def test_a_finding_is_shrunk_replays_and_passes_without_the_fault(attest):
    report = attest.json("fuzz", *FAULTY, "--cases", 500, "--max-findings", 1, "--out", "run", status=1)
    finding = report["findings"][0]
    assert (finding["verdict"], finding["kind"]) == ("fail", "wrong-mask")
    assert re.search(r"B=1 \S+ Sq=[1-3] Skv=[1-3] D=8,", finding["shape"])
    replayed = attest.json(*shlex.split(finding["replay"])[1:], status=1)
    assert replayed["findings"][0]["summary"] == finding["summary"]
    attest("check", finding["case"], "--engine", "builtin")


@pytest.mark.parametrize("extent", [("--cases", 300), ("--cases", 600, "--shard", "1/2")])
def test_a_campaign_killed_20_times_ends_like_an_unbroken_one_on_other_jobs(attest, tmp_path, extent):
    flags = ("fuzz", *FAULTY, *extent)
    whole = attest.json(*flags, "--jobs", 1, "--out", "whole", status=1)
    moments = random.Random(1)
    for _ in range(20):
        with start(attest, *flags, "--jobs", 2, "--out", "broken", "--resume") as process:
            time.sleep(moments.uniform(0, whole["seconds"]["wall"] / 6))
            process.kill()
    attest(*flags, "--out", "broken", "--resume", status=1)
    assert state(tmp_path / "broken") == state(tmp_path / "whole")


def test_a_kernels_coverage_leaves_out_the_others_in_its_code_object(attest, tmp_path):
    attest("fuzz", "--cases", 200, "--out", "run")
    for kernel in state(tmp_path / "run")[0]["kernels"]:
        assert kernel["coverage"].count("1") > len(kernel["coverage"]) / 2


def test_a_folder_has_one_writer_and_an_interrupt_saves_the_campaign(attest, tmp_path):
    with start(attest, "fuzz", "--engine", "builtin", "--time", "5m", "--out", "run", "--json") as process:
        wait_until((tmp_path / "run" / "campaign.json").exists)
        second = attest("fuzz", "--cases", 5, "--out", "run", "--resume", status=None)
        process.send_signal(signal.SIGINT)
        counts = json.loads(process.stdout.read())["counts"]
    assert (second.returncode, process.returncode) == (2, 3)
    assert "another attest" in second.stderr
    assert state(tmp_path / "run")[0]["counts"] == counts


def test_a_worker_that_dies_costs_one_case(attest):
    with start(attest, "fuzz", "--cases", 200, "--jobs", 1, "--out", "run") as process:
        os.kill(wait_until(lambda: children(process))[0], signal.SIGKILL)
        shown = process.stdout.read()
    assert process.returncode == 3
    assert "worker was killed by signal 9" in shown
    assert ", 1 unjudged" in shown


def test_a_full_disk_loses_nothing(attest, tmp_path):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    flags = ("fuzz", *FAULTY, "--out", "run", "--resume")
    attest(*flags, "--cases", 500, "--max-findings", 1, status=1)
    before = state(tmp_path / "run")
    assert "cannot write" in attest(*flags, "--cases", 500, status=2, preexec_fn=fill_disk).stderr
    assert state(tmp_path / "run") == before


def test_a_campaign_is_never_overwritten_or_resumed_with_other_settings(attest):
    attest("fuzz", "--cases", 5, "--out", "run")
    assert "--resume" in attest("fuzz", "--cases", 5, "--out", "run", status=2).stderr
    assert (
        "started with seed 0" in attest("fuzz", "--cases", 9, "--seed", 1, "--out", "run", "--resume", status=2).stderr
    )
    assert sum(attest.json("fuzz", "--cases", 9, "--out", "run", "--resume")["counts"].values()) == 9


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--cases"),
        (["--time", "soon"], "--time"),
        (["--cases", "5", "--shard", "2/2"], "--shard"),
        (["--cases", "5", "--kernel", "absent"], "no kernel matches"),
        (["--cases", "5", "--space", "absent.json"], "absent.json"),
    ],
)
def test_bad_flags_are_named_and_leave_no_folder(attest, tmp_path, flags, message):
    assert message in attest("fuzz", "--out", "run", *flags, status=2).stderr
    assert not (tmp_path / "run").exists()


def test_report_and_merge_say_3_after_a_kill_or_an_unmet_requirement(attest, tmp_path):
    with start(attest, "fuzz", "--time", "5m", "--out", "killed") as process:
        path = tmp_path / "killed" / "campaign.json"
        wait_until(lambda: path.exists() and json.loads(path.read_text())["counts"]["pass"] > 0)
        process.kill()
    attest("fuzz", "--cases", 2, "--require", ROOT / "tests/samples/require-v1.json", "--out", "short", status=3)
    for folder, reason in (("killed", "stopped before its end"), ("short", "judged cases")):
        assert reason in attest("report", folder, status=3).stdout
        assert reason in attest("merge", folder, "--out", f"{folder}-merged", status=3).stdout
    for folder, cases in (("killed", 1), ("short", 90)):
        attest("fuzz", "--cases", cases, "--resume", "--out", folder)
        attest("report", folder)


def test_a_campaign_is_not_resumed_on_another_build(attest, tmp_path):
    flags = ("fuzz", "--engine", numpy("d=16").replace("d=16", "d=16 hash=$(cat build)"), *TINY, "--out", "run")
    (tmp_path / "build").write_text("1")
    attest(*flags, "--cases", 3)
    attest(*flags, "--cases", 6, "--resume")
    (tmp_path / "build").write_text("2")
    assert "the kernel np has changed" in attest(*flags, "--cases", 9, "--resume", status=2).stderr


def test_invalid_graphs_prove_nothing_of_an_engine_that_is_not_asked_or_declines_all(attest):
    flags = ("fuzz", "--invalid", "--cases", 30, *TINY)
    assert "only an exec: engine" in attest(*flags, "--engine", "builtin", "--out", "a", status=3).stderr
    assert attest.json(*flags, "--engine", numpy("decline=True"), "--out", "b", status=3)["counts"]["pass"] == 0
    assert attest.json(*flags, "--engine", numpy("d=16"), "--out", "c")["counts"]["pass"] > 25


def test_graphs_that_were_declined_and_drawn_again_are_shown(attest):
    flags = ("fuzz", "--engine", numpy("d=16", "decline=p['max_keys']>1"), "--cases", 5, *TINY)
    assert attest.json(*flags, "--out", "run")["redrawn"]["shape"] > 20
    assert "declined, and drawn again: shape" in attest("report", "run").stdout


def test_cases_whose_bounds_accept_zeros_are_no_passes(attest):
    flags = ("fuzz", "--cases", 40, *TINY)
    loose = ("d=16", 'numerics={"exp_error":0.5}')
    counts = attest.json(*flags, "--engine", numpy(*loose), "--out", "right")["counts"]
    assert counts["vacuous"] > 0 == counts["unjudged"]
    zeros = attest.json(*flags, "--engine", numpy(*loose, "fault=zero:o"), "--out", "zeros", status=1)["counts"]
    assert zeros["pass"] <= 1 < zeros["vacuous"]


def test_an_engine_that_cannot_be_asked_about_a_case_costs_that_case(attest):
    report = attest.json("fuzz", "--engine", misbehaving("unsupported"), "--cases", 30, *TINY, "--out", "run", status=3)
    assert report["counts"]["unjudged"] == 30
    assert "cannot ask about decode" in attest("report", "run", status=3).stdout


def test_a_campaign_does_not_wait_for_an_engine_that_hangs_past_its_time(attest):
    flags = ("--engine", misbehaving("hang-route"), "--time", "0.1s", "--out", "run")
    report = attest.json("fuzz", *flags, status=3, env={"ATTEST_EXEC_TIMEOUT": "9999"})
    assert report["unmet"] == ["case 0 was still running 5 s after the time was up"]


def test_a_campaign_with_thousands_of_kernels_is_read_back(attest, tmp_path):
    attest("fuzz", "--engine", misbehaving("names"), "--cases", 5, *TINY, "--out", "run", status=3)
    campaign = state(tmp_path / "run")[0] | {
        "seconds": dict.fromkeys(("inputs", "engine", "oracle", "judge", "wall"), 0)
    }
    campaign["kernels"] = [campaign["kernels"][0] | {"name": f"k{number}"} for number in range(5000)]
    (tmp_path / "run/campaign.json").write_text(json.dumps(campaign | {"merged": False}))
    assert "of 5000 kernels" in attest("report", "run", status=3).stdout


@pytest.mark.parametrize("arguments", [("text", "decline"), ("text",)])
def test_an_engine_cannot_forge_a_line_of_the_log(attest, arguments):
    engine = ("--engine", misbehaving(*arguments))
    for command in (("fuzz", "--cases", 3, *TINY, "--out", "run"), ("check", GREEN / "vacuous-bound-one-key.json")):
        done = attest(*command, *engine, status=None)
        assert "forged" in done.stdout
        assert not re.search(r"^\s*(::|pass  )|\x1b", done.stdout + done.stderr, re.MULTILINE)


def test_a_finding_says_where_it_really_ran(attest):
    flags = ("fuzz", "--engine", toy("run", "gain"), "--cases", 3, *TINY, "--out", "run")
    shown = attest(*flags, status=1).stdout
    assert "which computes its own outputs" in shown
    assert not re.search("executor|--device hip", shown)
