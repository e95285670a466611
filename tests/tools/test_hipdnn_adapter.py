"""The hipDNN adapter, against the mock in stand_ins/hipdnn."""

import json
import subprocess

import pytest
from campaigns import dense_graph
from routing_support import HERE, answers, nonzero, python_engine, space

MOCK = HERE / "stand_ins" / "hipdnn"
SERVED = {"type": ["float"], "head_size": [8]}


@pytest.fixture(scope="module")
def hipdnn(tmp_path_factory):
    backend = tmp_path_factory.mktemp("hipdnn") / "libhipdnn_backend.so"
    subprocess.run(["clang++-22", "-shared", "-fPIC", MOCK / "backend.cpp", "-o", backend], check=True)

    def engine(*flags, quirk=""):
        command = python_engine("-m", "attest.adapters.hipdnn", *flags, MOCK_BACKEND=backend, MOCK_QUIRK=quirk)
        return command.replace("PYTHONPATH=", f"PYTHONPATH={MOCK}:")

    return engine


def record(attest, engine, status=0, **block):
    attest("route", "record", "--engine", engine, "--out", "r.jsonl", *space(attest, **block), status=status)
    return answers(attest.folder / "r.jsonl")


def write_graph(attest, scale=None, kv_heads=2):
    graph = json.loads(dense_graph(1, 2, 4))
    graph["tensors"] = [tensor | {"data_type": "float"} for tensor in graph["tensors"]]
    for tensor in graph["tensors"][1:3]:
        tensor["dims"] = [1, kv_heads, 4, 16]
    if scale is not None:
        graph["nodes"][0]["inputs"]["scale_tensor_uid"] = 9
        graph["tensors"].append({"uid": 9, "dims": [1] * 4, "strides": [1] * 4, "data_type": "float", **scale})
    (attest.folder / "graph.json").write_text(json.dumps(graph))


def test_each_graph_gets_its_own_cause_though_the_log_file_is_buffered(attest, hipdnn):
    recorded = record(attest, hipdnn(), status=3, lengths=list(range(1, 10)))
    assert [(answer["declined"], answer["detail"]) for answer in recorded] == [
        ("data_type", f"e:Dense: q is not fp32, at Sq={rows}") for rows in range(1, 10)
    ]


def test_a_key_may_share_its_brackets_with_the_detail(attest, hipdnn):
    (answer,) = record(attest, hipdnn(), status=3, features=[["alibi"]], right_bound=[0], **SERVED)
    assert (answer["declined"], answer["detail"]) == ("ALIBI", "e:Dense: no slopes")


@pytest.mark.parametrize("flags", [(), ("--only", "ASM_SDPA_ENGINE")])
def test_the_asm_engine_declines_without_a_key(attest, hipdnn, flags):
    (answer,) = record(attest, hipdnn(*flags, quirk="asm"), status=3, **SERVED)
    assert (answer["declined"], answer["detail"]) == ("SdpaFwdPlanBuilder", "SdpaFwdPlanBuilder: q must be bf16")


def test_the_asm_engine_declares_the_roundings_of_aiters_kernels(attest, hipdnn):
    recorded = record(attest, hipdnn(quirk="asm"), type=["bfloat16", "half"], features=[["backward"]])
    assert [answer["numerics"] for answer in recorded] == [
        {"weights": "bfloat16", "flushes_subnormals": True},
        {"weights": "half", "rounding": "toward-zero", "flushes_subnormals": True},
    ]


def test_a_changed_kernel_is_found_though_the_engine_keeps_its_name_and_version(attest, hipdnn):
    flags = (*space(attest, lengths=[40], right_bound=[0], **SERVED), "--cases", 1, "--jobs", 1)
    report = attest.json("route", "diff", "--base", hipdnn(), "--head", hipdnn(quirk="half-grid"), *flags, status=1)
    assert [(group["change"], group["verdict"]) for group in report["groups"]] == [("no-hash", "regression")]


def test_an_unchanged_library_passes_by_being_run(attest, hipdnn):
    flags = (*space(attest, lengths=[4], **SERVED), "--cases", 1, "--jobs", 1)
    report = attest.json("route", "diff", "--base", hipdnn(), "--head", hipdnn(), *flags)
    assert nonzero(report["counts"]) == {"no-hash": 1, "verified": 1}


def test_only_ignores_the_other_engines(attest, hipdnn):
    (answer,) = record(attest, hipdnn("--only", "other", quirk="asm"), status=3, **SERVED)
    assert answer["declined"] == "no_engine"


def test_a_graph_is_validated(attest, hipdnn):
    write_graph(attest, kv_heads=3)
    assert attest.json("check", "graph.json", "--engine", hipdnn(), "--expect-rejection")["counts"]["pass"] == 1


def test_a_refusal_to_build_the_plan_is_a_decline(attest, hipdnn):
    refused, served = record(attest, hipdnn(), type=["float"], head_size=[24, 8])
    assert (refused["declined"], refused["detail"]) == ("build_plans", "no kernel for D=24")
    assert served["route"] == [["e:Dense", ""]]


def test_another_error_in_ranking_is_no_decline(attest, hipdnn):
    (answer,) = record(attest, hipdnn(quirk="no-device"), status=1, **SERVED)
    assert answer["failed"] == "crash"
    assert "hipErrorNoDevice" in answer["detail"]


@pytest.mark.parametrize(
    "scale",
    [{"is_runtime_pass_by_value": True}, {"value": 0.25, "value_type": "Float32Value"}, {}],
    ids=["on the host", "baked", "on the device"],
)
def test_a_scale_tensor_is_passed_where_hipdnn_reads_it(attest, hipdnn, scale):
    write_graph(attest, scale)
    report = attest.json("check", "graph.json", "--engine", hipdnn())
    assert (nonzero(report["counts"]), report["library"]) == ({"pass": 1}, "hipDNN 0.0-mock")
