"""Shards and `attest merge`."""

import json
import shutil

import pytest
from campaigns import FAULTY, state
from conftest import ROOT

# These have several causes, with and without triggers.
CAMPAIGN = ("--engine", "builtin:fault=window-off-by-one+batch-offset-32+lds-read-not-awaited", "--seed", 3)
SHARDS = [f"shard-{index}" for index in range(4)]


def edit_state(folder, change):
    campaign = json.loads((folder / "campaign.json").read_text())
    change(campaign)
    (folder / "campaign.json").write_text(json.dumps(campaign))


def cases_in_groups(report):
    return sum(finding["cases"] for finding in report["findings"])


def test_four_shards_merged_equal_one_run(attest, tmp_path):
    attest("fuzz", *CAMPAIGN, "--cases", 4, "--out", "earlier", status=1)
    for known in ((), ("--known", "earlier/known.json")):
        assert len(attest.json("fuzz", *CAMPAIGN, *known, "--cases", 120, "--out", "whole", status=1)["findings"]) > 2
        for index, shard in enumerate(SHARDS):
            for cases in (60, 120):
                flags = ("--cases", cases, "--shard", f"{index}/4", "--out", shard, "--resume")
                attest("fuzz", *CAMPAIGN, *known, *flags, status=None)
        attest("merge", *reversed(SHARDS), "--out", "merged", status=1)
        assert state(tmp_path / "merged") == state(tmp_path / "whole")
        for folder in ("whole", "merged", *SHARDS):
            shutil.rmtree(tmp_path / folder)


@pytest.fixture
def stored(tmp_path):
    """Copies of the two shards of a version 2 campaign."""
    return [shutil.copytree(ROOT / "tests/samples/campaign-v2" / shard, tmp_path / shard) for shard in SHARDS[:2]]


def test_version_2_shards_merge_and_resume_with_their_notes(attest, stored):
    edit_state(stored[0], lambda campaign: campaign["findings"][0].update(note="seen in May"))
    total = sum(cases_in_groups(attest.json("report", shard, status=1)) for shard in stored)
    assert cases_in_groups(attest.json("merge", *stored, "--out", "merged", status=1)) == total > 0
    flags = ("--kernel", "fwd_bf16", "--cases", 60, "--shard", "0/2", "--resume", "--out", stored[0])
    resumed = attest.json("fuzz", *FAULTY, *flags, status=1)
    assert sum(resumed["counts"].values()) == 30
    assert "seen in May" in {finding["note"] for finding in resumed["findings"]}
    assert "seen in May" in (stored[0] / "known.json").read_text()


def test_a_merge_refuses_what_is_not_one_campaign(attest, stored):
    assert "1 shard is missing from the merge" in attest.json("merge", stored[1], "--out", "half", status=1)["unmet"]
    assert "also in" in attest("merge", stored[0], stored[0], "--out", "twice", status=2).stderr
    attest("fuzz", "--cases", 1, "--out", "other")
    assert "not a shard" in attest("merge", stored[0], "other", "--out", "mixed", status=2).stderr
    assert "overwrite" in attest("merge", *stored, "--out", "other", status=2).stderr


def test_a_merge_refuses_shards_that_ran_different_builds(attest, tmp_path):
    for index, shard in enumerate(SHARDS[:2]):
        attest("fuzz", "--kernel", "bf16", "--cases", 24, "--shard", f"{index}/2", "--out", shard)
    attest("merge", *SHARDS[:2], "--out", "merged")
    edit_state(tmp_path / SHARDS[1], lambda campaign: campaign["kernels"][0]["build"].update(hash="other"))
    assert "another build of builtin/fwd_bf16" in attest("merge", *SHARDS[:2], "--out", "merged", status=2).stderr
