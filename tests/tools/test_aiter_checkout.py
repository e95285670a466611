"""`--engine aiter:CHECKOUT`, and attest's copy of the launchers beside it."""

import json
import re

import pytest
from benchmarks.host import changed_copy
from benchmarks.host_edits import BREAKING, reworded
from conftest import ROOT

BOTH = {"launcher": ["checkout", "attest"]}
FLASH = {"heads": [2, [8, 2]], "layout": ["bshd"], "storage": ["dense", "ragged"], "alignment": ["bottom-right"]}
BLOCKS = [
    FLASH
    | {
        "lengths": [[130, 140], 256, [300, 130], [140, 300]],
        "head_size": [64, 80, 128, [192, 128], 192],
        "type": ["bfloat16", "half"],
        "right_bound": [None, 0, 130],
        "features": [["stats"], ["backward"]],
        "options": BOTH | {"atomics": ["auto", "a16"]},
    },
    FLASH
    | {
        "lengths": [[130, 140]],
        "features": [["stats"], ["backward"]],
        "options": BOTH | {"rounding": ["rtne", "rtz"], "chip": ["mi300", "mi308"]},
    },
    FLASH
    | {
        "lengths": [[130, 140]],
        "head_size": [128, 256],
        "type": ["fp8_e4m3", "fp8_e4m3_fnuz"],
        "right_bound": [None, 0],
        "descales": ["scalar", "per-head"],
        "options": BOTH,
    },
    FLASH
    | {
        "lengths": [[130, 140]],
        "left_bound": [3],
        "right_bound": [None, 0, 5],
        "features": [["backward"]],
        "options": BOTH,
    },
    FLASH
    | {
        "batch": [1, 3],
        "heads": [[8, 1], [6, 2], [32, 2]],
        "lengths": [[1, 300], [3, 70]],
        "type": ["bfloat16", "half"],
        "storage": ["paged", "ragged-paged"],
        "right_bound": [0],
        "scale": [128**-0.5],
        "options": BOTH,
    },
]
UNSET = "aaaaaaaa"  # what hipcc leaves in a field that the launcher does not set


def write_space(folder, blocks):
    (folder / "space.json").write_text(json.dumps({"format": "attest-route-space", "version": 1, "blocks": blocks}))
    return "--space", "space.json"


def launches(answer):
    """Each with the first word of each of its 16-byte slots."""
    for *shape, arguments in re.findall(r"(\S+) grid=(\S+) block=(\S+) lds=(\d+) args=(\S+)", answer["launch"]):
        words = []
        for word in arguments.split(","):
            words += ["0"] * int(word[2:]) if word.startswith("0*") else [word] * (1 + word.startswith("@"))
        yield shape, words[::4]


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
def test_the_copy_launches_as_the_checkout_does_wherever_that_picks_assembly(hosting, checkout, tmp_path, arch):
    hosting(
        "route", "record", "--engine", f"aiter:{checkout}", "--arch", arch, *write_space(tmp_path, BLOCKS), "--out", "r"
    )
    answers = {each["request"]: each for each in map(json.loads, (tmp_path / "r").read_text().splitlines()[1:])}
    compared = 0
    for request, real in answers.items():
        if "launcher=checkout" not in request or not real.get("route", [[""]])[0][0].endswith(".co"):
            continue
        copy = answers[request.replace("launcher=checkout", "launcher=attest")]
        assert (copy.get("route"), copy.get("numerics")) == (real["route"], real["numerics"]), request
        for (shape, words), (own_shape, own_words) in zip(launches(real), launches(copy), strict=True):
            assert shape == own_shape, request
            # The library allocates the outputs and its tables.
            for word, own in zip(words, own_words, strict=True):
                assert word in (own, UNSET) or (word.startswith("@s") and own.startswith("@")), request
        compared += 1
    assert compared > 500


def test_the_known_faults_of_the_host_code_show_and_are_known(hosting, checkout):
    known = ROOT / "kernels/engines/aiter/known.json"
    causes = json.loads(known.read_text())["causes"]
    names = [each["id"] for each in causes if each["example"]["case"]["options"]["launcher"] == "checkout"]
    cases = [ROOT / f"docs/findings/{name}.json" for name in names]
    report = hosting.json("check", *cases, "--engine", f"aiter:{checkout}", "--known", known, "--quick")
    assert report["counts"]["fail"] == len(names) > 0


SMALL = [{"lengths": [[4, 40], [130, 140]], "layout": ["gaps"], "scale": [0.125], "features": [[], ["backward"]]}]


def gate(hosting, checkout, files, status):
    head = changed_copy(checkout, hosting.folder / "head", files)
    before = {path: path.lstat().st_mtime_ns for path in head.rglob("*")}
    sides = ("--base", f"aiter:{checkout}", "--head", f"aiter:{head}", *write_space(hosting.folder, SMALL))
    groups = hosting.json("route", "diff", *sides, status=status)["groups"]
    assert {path: path.lstat().st_mtime_ns for path in head.rglob("*")} == before
    return {(group["change"], group["verdict"]) for group in groups}


def test_comments_and_names_change_nothing(hosting, checkout):
    assert gate(hosting, checkout, reworded(checkout), 0) == set()


def test_each_kind_of_change_is_told_apart_beside_the_others(hosting, checkout):
    edit = next(each for each in BREAKING if each.what == "the backward drops the scale")
    text = edit.applied(checkout).replace('md_name = "mha_fwd"', 'md_name = "mha_fwd_other"')
    files = {edit.file: text, "aiter/mla.py": (checkout / "aiter/mla.py").read_text() + "SPLITS = 3\n"}
    assert gate(hosting, checkout, files, 1) >= {
        ("launch-changed", "regression"),
        ("rerouted", "unverified"),
        ("file-changed", "unjudged"),
    }
