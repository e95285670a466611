"""attest fuzz, and campaigns that are interrupted."""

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


def children(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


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
    for kernel in state(tmp_path / "run")[0]["kernels"].values():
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
    # With the device named, no child is started to look for a GPU, so the only child is the worker.
    with start(attest, "fuzz", "--device", "cpu", "--cases", 200, "--jobs", 1, "--out", "run") as process:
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
