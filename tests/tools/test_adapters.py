"""The Python package and its adapters, as exec: engines."""

import importlib.util
import re
import sys

import pytest
from routing_support import HERE, answers, python_engine, space, toy

PYTORCH_KNOWN = HERE.parents[1] / "tools/python/attest/adapters/pytorch-known.json"


def adapter(name, *flags):
    return python_engine("-m", f"attest.adapters.{name}", *flags)


def fuzz(attest, engine, cases, *flags, **options):
    return attest.json("fuzz", "--engine", engine, "--cases", cases, "--jobs", 1, "--out", "run", *flags, **options)


def record(attest, engine, status=0, **block):
    attest("route", "record", "--engine", engine, "--out", "r.jsonl", *space(attest, **block), status=status)
    return answers(attest.folder / "r.jsonl")


def test_a_right_engine_passes_a_campaign(attest):
    assert fuzz(attest, toy("run"), 60)["counts"]["pass"] > 40


@pytest.mark.parametrize(("quirk", "kind"), [("gain", "wrong-value"), ("clobber", "stray-write"), ("crash", "crash")])
def test_a_campaign_finds_what_an_engine_does_wrong(attest, quirk, kind):
    assert {finding["kind"] for finding in fuzz(attest, toy("run", quirk), 12, status=1)["findings"]} == {kind}


def test_an_engine_with_its_own_dropout_stream_is_judged_by_the_mask_that_it_reports(attest):
    report = fuzz(attest, toy("drop"), 40, status=3)
    assert report["counts"]["pass"] > 5
    assert "no rng_dump" in (attest.folder / "run/campaign.json").read_text()


@pytest.mark.parametrize(("quirk", "summary"), [("undeclared", "o["), ("other-dump", "o["), ("keep-all", "keeps")])
def test_a_wrong_dropout_mask_is_found(attest, quirk, summary):
    findings = fuzz(attest, toy("drop", quirk), 40, "--max-findings", 1, status=1)["findings"]
    assert summary in findings[0]["summary"].lower()


def test_an_engine_that_only_routes_is_not_judged(attest):
    assert fuzz(attest, toy("route"), 3, status=3)["counts"]["unjudged"] > 0


def test_the_router_in_the_docs_works(attest):
    example = re.search(r"```python\n(.*?)```", (HERE.parents[1] / "docs/protocol.md").read_text(), re.DOTALL)[1]
    (attest.folder / "router.py").write_text(example)
    decode, refused = record(attest, python_engine("router.py"), lengths=[[1, 8]], head_size=[128, 64])
    assert (decode["route"], refused["declined"]) == ([["decode", "v1"]], "head_size")


def test_pytorch_passes_a_campaign_on_both_cpu_backends(attest):
    assert fuzz(attest, adapter("pytorch"), 30)["counts"]["pass"] > 20


def test_pytorchs_known_file_explains_what_its_flash_backend_gets_wrong_on_the_cpu(attest):
    flags = ("--engine", adapter("pytorch", "--backend", "flash"), "--cases", 300, "--jobs", 1)
    unaided = attest.json("fuzz", *flags, "--max-findings", 1, "--out", "unaided", status=1)
    assert [finding["kind"] for finding in unaided["findings"]] == ["wrong-value"]
    report = attest.json("fuzz", *flags, "--known", PYTORCH_KNOWN, "--out", "run")
    assert [(finding["id"], finding["known"]) for finding in report["findings"]] == [("cpu-scale-sign", True)]
    assert report["findings"][0]["cases"] == report["counts"]["fail"] > 0
    assert report["library"].startswith("PyTorch 2.")


def test_a_diff_of_two_pytorch_backends_judges_what_moved_and_what_was_lost(attest):
    flags = space(attest, lengths=[[4, 9]], head_size=[16, [32, 16]], left_bound=[None, 3], right_bound=[0])
    math, flash = (adapter("pytorch", "--backend", name) for name in ("math", "flash"))
    report = attest.json("route", "diff", "--base", math, "--head", flash, *flags, status=1)
    assert [(group["verdict"], group["change"], group["condition"]) for group in report["groups"]] == [
        ("regression", "lost", "Dqk=32"),
        ("regression", "rerouted", "gfx942"),  # fuzzing the new kernel meets its fault with a scale of 0 or below
        ("looser", "numerics-changed", "Dqk=16"),
        ("verified", "rerouted", "Dqk=16"),
    ]


@pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="vLLM is not installed")
def test_vllms_exec_command_serves_its_ready_engine(attest):
    engine = f"exec:{sys.executable} -m attest.adapters.vllm --only-profiles"
    report = fuzz(attest, engine, 4, "--arch", "gfx950", env={"PYTHONPATH": str(HERE.parents[1] / "tools/python")})
    assert report["counts"]["pass"] >= 2
    assert report["redrawn"]["model"] > 0
    assert re.fullmatch(r"vLLM \S+, Triton \S+", report["library"])
