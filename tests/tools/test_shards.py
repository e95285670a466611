"""Shards, their journals and `attest merge`."""

import json
import shutil

import pytest
from campaigns import FAULTY, state
from conftest import ROOT

# This fault has several groups, and each shard shrinks cases that one run does not.
CAMPAIGN = (*FAULTY, "--kernel", "fwd_bf16", "--cases", 120)
SHARDS = [f"shard-{index}" for index in range(4)]


def first_cases(folder):
    return {group["first_case"] for group in state(folder)[0]["findings"]}


def edit_state(folder, change):
    campaign = json.loads((folder / "campaign.json").read_text())
    change(campaign)
    (folder / "campaign.json").write_text(json.dumps(campaign))


def cases_in_groups(report):
    return sum(finding["cases"] for finding in report["findings"])


def test_four_shards_merged_equal_one_run(attest, tmp_path):
    whole = attest.json("fuzz", *CAMPAIGN, "--out", "whole", status=1)
    for index, shard in enumerate(SHARDS):
        flags = ("--shard", f"{index}/4", "--out", shard, "--resume")
        attest("fuzz", *CAMPAIGN[:-1], 60, *flags, status=1)
        with (tmp_path / shard / "journal.txt").open("a") as journal:
            journal.write("61 0 1\n62 0")  # as a kill between the journal and the state leaves it
        attest("fuzz", *CAMPAIGN, *flags, status=1)
    assert {case for shard in SHARDS for case in first_cases(tmp_path / shard)} > first_cases(tmp_path / "whole")

    assert "may differ" not in attest("merge", *reversed(SHARDS), "--out", "merged", status=1).stderr
    assert state(tmp_path / "merged") == state(tmp_path / "whole")

    # One run seldom shrinks a case that its shard does not. Here no shard has shrunk any that it needs.
    for shard in SHARDS:
        edit_state(tmp_path / shard, lambda campaign: [group.update(first_case=999) for group in campaign["findings"]])
    attest("merge", *SHARDS, "--out", "late", status=1)
    assert state(tmp_path / "late") == state(tmp_path / "whole")

    # A folder cannot start a command. The merge does without, and says so, until the engine is named.
    for shard in SHARDS:
        edit_state(tmp_path / shard, lambda campaign: campaign["settings"].update(engine="exec:touch started"))
    blind = attest("merge", *SHARDS, "--out", "blind", "--json", status=1)
    assert "only --engine can start" in blind.stderr
    assert not (tmp_path / "started").exists()
    assert cases_in_groups(json.loads(blind.stdout)) == cases_in_groups(whole)
    assert (
        "does not fail as it did" in attest("merge", *SHARDS, "--out", "blind", "--engine", "builtin", status=1).stderr
    )
    attest("merge", *SHARDS, "--out", "named", *FAULTY[:2], status=1)
    assert state(tmp_path / "named")[1] == state(tmp_path / "whole")[1]


@pytest.fixture
def stored(tmp_path):
    """Copies of the two shards of a version 2 campaign."""
    return [shutil.copytree(ROOT / "tests/samples/campaign-v2" / shard, tmp_path / shard) for shard in SHARDS[:2]]


def test_version_2_shards_merge_with_or_without_their_journals(attest, stored):
    total = sum(cases_in_groups(attest.json("report", shard, status=1)) for shard in stored)
    assert cases_in_groups(attest.json("merge", *stored, "--out", "merged", status=1)) == total > 0

    for shard in stored:
        edit_state(shard, lambda campaign: (campaign.pop("journal"), campaign.update(version=1)))
    older = attest("merge", *stored, "--out", "merged", "--json", status=1)
    assert "has no journal" in older.stderr
    assert cases_in_groups(json.loads(older.stdout)) == total


def test_a_merge_refuses_what_is_not_one_campaign(attest, stored):
    assert attest.json("merge", stored[1], "--out", "half", status=1)["unmet"] == ["1 shard is missing from the merge"]
    assert "also in" in attest("merge", stored[0], stored[0], "--out", "twice", status=2).stderr
    attest("fuzz", "--cases", 1, "--out", "other")
    assert "not a shard" in attest("merge", stored[0], "other", "--out", "mixed", status=2).stderr
    assert "overwrite" in attest("merge", *stored, "--out", "other", status=2).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0", "line 1: cut short"),
        ("0 0\n2 99\n", "line 2: expected the number of a finding"),
        ("0 0 999\n", "line 1: expected the number of a trait"),
        ("-1 0\n", "line 1: expected the number of a case"),
    ],
)
def test_a_damaged_journal_is_named(attest, stored, text, message):
    (stored[0] / "journal.txt").write_text(text)
    assert f"shard-0/journal.txt: {message}" in attest("merge", *stored, "--out", "merged", status=2).stderr


def test_a_shard_does_not_resume_over_a_journal_that_lost_its_end(attest, stored):
    (stored[0] / "journal.txt").write_text("")
    flags = ("--kernel", "fwd_bf16", "--cases", 60, "--shard", "0/2", "--resume", "--out", stored[0])
    assert "journal.txt: cut short" in attest("fuzz", *FAULTY, *flags, status=2).stderr
