"""cuDNN, and PyTorch on CUDA, against their files of known causes. These tests need an NVIDIA GPU."""

import json
import re

import pytest
from conftest import ROOT
from routing_support import python_engine

CUDNN_KNOWN = ROOT / "kernels/engines/cudnn/known.json"
PYTORCH_KNOWN = ROOT / "tools/python/attest/adapters/pytorch-known.json"
TRACED_WITH = ("cuDNN 9.19.", "PyTorch 2.11.")


@pytest.fixture
def cudnn(attest):
    """The report on one case, if this build and machine can run cuDNN."""
    done = attest("check", ROOT / "tests/data/cudnn/results/window-top-left.json", "--engine", "cudnn", status=None)
    if done.returncode == 3 and not done.stdout:
        pytest.skip(done.stderr.strip())
    return done.stdout


def expect_each_example_to_show_its_cause(attest, known, family, *flags):
    causes = [cause for cause in json.loads(known.read_text())["causes"] if family in cause["example"]["kernel"]]
    expected = {(f"{cause['id']}.json", cause["id"]) for cause in causes}
    for cause in causes:
        (attest.folder / f"{cause['id']}.json").write_text(json.dumps(cause["example"]["case"]))
    done = attest("check", *(name for name, _ in sorted(expected)), *flags, "--known", known, "--json", status=None)
    report = json.loads(done.stdout)
    if not report["library"].startswith(TRACED_WITH):
        pytest.skip(f"the causes were not traced with {report['library']}")
    assert [finding for finding in report["findings"] if not finding["known"]] == []
    assert expected <= {(finding["case"], finding["id"]) for finding in report["findings"]}
    assert done.returncode == 0


def test_cudnn_takes_no_parameter(attest):
    done = attest("fuzz", "--engine", "cudnn:raw", "--device", "cpu", "--cases", 1, "--out", "run", status=2)
    assert "is not an engine" in done.stderr


def test_the_summary_and_doctor_name_cudnns_version(attest, cudnn):
    version = re.search(r"cuDNN 9\.\d+\.\d+", cudnn)[0]
    parts = {part["name"]: part for part in attest.json("doctor")["parts"]}
    assert version in parts["engine cudnn"]["detail"]


@pytest.mark.usefixtures("cudnn")
def test_each_example_of_cudnn_shows_its_cause_and_nothing_new(attest):
    expect_each_example_to_show_its_cause(attest, CUDNN_KNOWN, "cudnn/", "--engine", "cudnn")


def test_each_example_of_pytorch_on_cuda_shows_its_cause_and_nothing_new(attest):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("PyTorch has no CUDA device")
    engine = python_engine("-m", "attest.adapters.pytorch", "--device", "cuda")
    expect_each_example_to_show_its_cause(attest, PYTORCH_KNOWN, "torch/cuda/", "--engine", engine)
