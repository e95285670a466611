"""The ready engines against their libraries, and what attest does for any Triton kernel."""

import importlib.util
import json
import os
import sys
from pathlib import Path

import pytest
from routing_support import HERE, answers, space

ADAPTERS = HERE.parents[1] / "tools/python/attest/adapters"
OWN_ENGINE = HERE / "stand_ins/triton_engine.py"
# For each: a package, the variable that names its checkout, and the way from there to what Python imports.
LIBRARIES = {
    "aiter_triton_decode": ("triton", "AITER_ASM_DIR", ".."),
    "aiter_triton_mha": ("triton", "AITER_ASM_DIR", ".."),
    "aiter_triton_unified": ("triton", "AITER_ASM_DIR", ".."),
    "aotriton": ("triton", "AOTRITON_DIR", "modules/flash/kernel"),
    "flydsl": ("flydsl", "FLYDSL_DIR", "."),
    "vllm": ("vllm", None, None),
}


def need(package):
    if not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed")


def library_path(name):
    package, variable, folder = LIBRARIES[name]
    need(package)
    if variable and not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    path = (Path(os.environ[variable]) / folder).resolve() if variable else ""
    if name.startswith("aiter") and not (path / "aiter/ops/triton").is_dir():
        pytest.skip("AITER_ASM_DIR is not in a whole checkout")
    return str(path)


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
@pytest.mark.parametrize("name", LIBRARIES)
def test_a_ready_engine_shows_its_known_causes_and_nothing_else(attest, name, arch):
    env = {"ATTEST_PYTHON": sys.executable, "PYTHONPATH": library_path(name)}
    known = ADAPTERS / f"{name.replace('_', '-')}-known.json"
    (attest.folder / "small.json").write_text('{"format": "attest-fuzz-space", "version": 1, "huge_offsets": false}')
    report = attest.json(
        "fuzz", "--engine", f"python:attest.adapters.{name}:only_profiles", "--arch", arch, "--cases", 8, "--jobs", 1,
        "--space", "small.json", "--known", known, "--out", "run", env=env,
    )  # fmt: skip
    assert report["counts"]["pass"] >= 2
    assert report["counts"]["unjudged"] == 0
    assert not report["fixed"]
    # FlyDSL has kernels that only gfx950 takes.
    assert not report["not_tried"] or (name, arch) == ("flydsl", "gfx942")


@pytest.fixture
def own_triton(attest):
    need("triton")
    attest.environment |= {"ATTEST_PYTHON": sys.executable, "TRITON_CACHE_DIR": str(attest.folder / "triton")}
    return attest


def test_routing_compiles_nothing_and_tells_specialisations_apart(own_triton):
    def hashes(function):
        flags = space(own_triton, batch=[1], heads=[1], lengths=[[4, 1], [4, 7], [4, 9], [4, 16]], head_size=[64])
        own_triton("route", "record", "--engine", f"python:{OWN_ENGINE}:{function}", "--out", "r.jsonl", *flags)
        return [each["route"][0][1] for each in answers(own_triton.folder / "r.jsonl")]

    one, seven, nine, sixteen = hashes("attention")
    assert seven == nine
    assert len({one, seven, sixteen}) == 3
    assert len(set(hashes("for_any_length"))) == 1
    assert not list((own_triton.folder / "triton").glob("*/*.hsaco"))


def write_small_case(attest):
    def tensor(uid, name, rows):
        dims, strides = [1, 1, rows, 64], [64 * rows, 64 * rows, 64, 1]
        return {"uid": uid, "name": name, "dims": dims, "strides": strides, "data_type": "half", "virtual": False}

    case = json.loads((ADAPTERS / "flydsl-known.json").read_text())["causes"][0]["example"]["case"]
    case["graph"]["tensors"] = [tensor(0, "q", 4), tensor(1, "k", 5), tensor(2, "v", 5), tensor(22, "o", 4)]
    (attest.folder / "case.json").write_text(json.dumps(case))
    return "case.json"


def test_a_fault_in_one_autotuned_configuration_is_found_with_its_option(own_triton):
    command = "check", write_small_case(own_triton), "--engine", f"python:{OWN_ENGINE}:attention", "--jobs", 1
    assert own_triton.json(*command)["counts"]["pass"] == 1
    (finding,) = own_triton.json(*command, "--option", "autotune=1", status=1)["findings"]
    assert finding["kind"] == "wrong-mask"


def test_an_autotuned_kernel_that_is_imported_during_a_call_does_not_pass_on_one_configuration(own_triton):
    (own_triton.folder / "late.py").write_text(
        "def attention(q, k, v, scale):\n    import triton_engine\n    return triton_engine.attention(q, k, v, scale)\n"
    )
    (own_triton.folder / "triton_engine.py").write_text(OWN_ENGINE.read_text())
    command = "check", write_small_case(own_triton), "--engine", "python:late.py:attention", "--jobs", 1
    assert "import triton_engine at the top" in own_triton(*command, status=3).stdout
