"""The rocKE adapter, against the mock checkout in stand_ins/rocke, whose small kernels run on the executor."""

import json
import shutil

import pytest
from routing_support import HERE, answers, nonzero, python_engine, space

MOCK = HERE / "stand_ins" / "rocke"
DENSE = {"spec_id": ["gfx942_dense"]}
SMALL = {"head_size": [64], "lengths": [[3, 5]]}

pytestmark = pytest.mark.skipif(not shutil.which("clang-22"), reason="the mock compiles its kernels with clang-22")


def rocke(*flags, checkout=MOCK):
    """Only the library folder is on the path."""
    command = python_engine("-m", "attest.adapters.rocke", *flags)
    return command.replace("PYTHONPATH=", f"PYTHONPATH={checkout / 'library'}:")


def edited(attest, path, old, new):
    checkout = shutil.copytree(MOCK, attest.folder / "head", ignore=shutil.ignore_patterns("__pycache__"))
    text = (checkout / path).read_text()
    assert old in text
    (checkout / path).write_text(text.replace(old, new))
    return rocke(checkout=checkout)


def record(attest, engine, status=0, **block):
    flags = space(attest, **SMALL | block)
    attest("route", "record", "--engine", engine, "--out", "r.jsonl", *flags, status=status)
    return answers(attest.folder / "r.jsonl")


def diff(attest, head, *flags, status, **block):
    flags = (*space(attest, **SMALL | block), "--cases", 2, "--jobs", 1, *flags)
    return attest.json("route", "diff", "--base", rocke(), "--head", head, *flags, status=status)


def main_kernels(recorded):
    return [answer["route"][0][0] for answer in recorded]


def tensor(uid, dims, order="bshd", data_type="bfloat16"):
    strides, span = [0] * 4, 1
    for axis in map("bhsd".index, reversed(order)):
        strides[axis], span = span, span * dims[axis]
    return {"uid": uid, "dims": dims, "strides": strides, "data_type": data_type}


def write_graph(attest, order="bshd", **ports):
    """Causal, with grouped heads."""
    dims = {"q": [2, 4, 5, 64], "k": [2, 2, 7, 64], "v": [2, 2, 7, 64], "o": [2, 4, 5, 64]}
    ports = {port: tensor(uid, dims[port], order) for uid, port in enumerate(dims)} | ports
    node = {"type": "SdpaAttributes", "inputs": {}, "outputs": {}}
    node["attributes"] = {"right_bound": 0, "attn_scale_value": 0.25}
    for port, each in ports.items():
        node["outputs" if port in ("o", "stats") else "inputs"][f"{port}_tensor_uid"] = each["uid"]
    (attest.folder / "graph.json").write_text(json.dumps({"nodes": [node], "tensors": list(ports.values())}))


def check(attest, *flags, spec_id="gfx942_dense", status=0):
    report = attest.json(
        "check", "graph.json", "--engine", rocke(*flags), "--option", f"spec_id={spec_id}", status=status
    )
    return report["cases"][0]


def test_each_spelling_of_a_mask_is_an_option(attest):
    band = {"alignment": ["bottom-right"], "left_bound": [3], "right_bound": [0]}
    assert main_kernels(record(attest, rocke(), options={"spelling": ["kind", "bounds"]}, **band)) == [
        "unified/2d,mask_type=2,sliding_window=3",
        "unified/2d,sliding_window=3,right_bound=0,diagonal_alignment=1",
    ]


def test_each_kind_of_refusal_has_a_cause(attest):
    (pinned,) = record(attest, rocke("--field", "spec_id=old"), status=3)
    (refused,) = record(attest, rocke(), status=3, head_size=[128])
    (unknown,) = record(attest, rocke(), status=3, features=[["softcap"]])
    assert [answer["declined"] for answer in (pinned, refused, unknown)] == ["pin", "no_candidate", "request"]


def test_the_request_can_name_the_layouts(attest):
    recorded = record(attest, rocke(), layout=["bshd", "bhsd", "sbhd"], options={"layout": ["explicit"]})
    assert main_kernels(recorded) == [
        "unified/2d,layout=dense,tensor_layout=bshd",
        "unified/2d,layout=dense,tensor_layout=bhsd",
        "unified/2d,layout=dense",
    ]
    recorded = record(attest, rocke(), storage=["dense", "padded", "paged"], options={"layout": ["strided"]})
    assert main_kernels(recorded) == ["unified/2d,kv_layout=strided", "unified/2d,kv_layout=strided", "unified/2d"]


def test_an_fp8_cache_is_routed_and_not_judged(attest):
    cache = {port: tensor(uid, [2, 2, 7, 64], data_type="fp8_e4m3_fnuz") for uid, port in enumerate("kv", 1)}
    write_graph(attest, **cache)
    case = check(attest, spec_id="auto", status=3)
    assert (case["verdict"], case["kernels"][0]) == ("unjudged", "unified/2d,mask_type=1,use_fp8=True,fp8_fnuz=True")
    assert "fp8 cache" in check(attest, status=3)["reason"]


@pytest.mark.parametrize("order", ["bshd", "bhsd"])
def test_a_dense_kernel_gets_its_run_time_arguments_and_passes(attest, order):
    write_graph(attest, order)
    assert check(attest)["verdict"] == "pass"


def test_sinks_and_statistics_are_bound(attest):
    write_graph(attest, sink_token=tensor(4, [1, 4, 1, 1]), stats=tensor(5, [2, 4, 5, 1], "bhsd", "float"))
    case = check(attest)
    assert (case["verdict"], case["checked"]["outputs"]) == ("pass", ["o", "stats"])


def test_split_keys_are_combined(attest):
    write_graph(attest)
    case = check(attest, "--field", "tuning_id=split")
    assert (case["verdict"], case["kernels"]) == ("pass", ["dense/dense", "dense/combine"])


@pytest.mark.parametrize(
    ("graph", "tuning", "reason"),
    [
        ({"order": "sbhd"}, "auto", "packed BSHD"),
        ({"order": "bhsd"}, "split", "combines split keys"),
        ({"q": tensor(0, [2, 4, 5, 64]) | {"alignment": 2}}, "auto", "aligned"),
        ({"sink_token": tensor(4, [1, 4, 1, 1], data_type="float")}, "auto", "sinks of Q's type"),
        ({"stats": tensor(5, [2, 4, 5, 1], data_type="float")}, "auto", "packed BHS statistics"),
        ({}, "novel", "the parameter novelty"),
    ],
)
def test_what_cannot_be_bound_is_unjudged_by_name(attest, graph, tuning, reason):
    write_graph(attest, **graph)
    case = check(attest, "--field", f"tuning_id={tuning}", status=3)
    assert (case["verdict"], case["kernels"][-1]) == ("unjudged", "unbound")
    assert reason in case["reason"]


def test_a_path_with_no_kernel_is_never_unchanged(attest):
    assert nonzero(diff(attest, rocke(), status=1)["counts"]) == {"no-hash": 1, "unverified": 1}


def test_one_approval_leaves_a_differential_of_the_dispatcher(attest):
    approvals = {"format": "attest-approvals", "version": 1, "approvals": [{"change": "no-hash", "reason": "Routes."}]}
    (attest.folder / "approvals.json").write_text(json.dumps(approvals))
    diff(attest, rocke(), "--approvals", "approvals.json", status=0)
    head = edited(attest, "library/dispatch/attention.py", 'hash="h"', 'hash="other"')
    groups = diff(attest, head, "--approvals", "approvals.json", status=1)["groups"]
    assert [group["change"] for group in groups if group["requests"]] == ["binary-changed"]


def test_a_change_to_the_platform_beside_the_library_is_found_though_the_spec_is_the_same(attest):
    head = edited(attest, "platform/python/rocke/helpers/kernels.hip", "key <= row", "key < row")
    report = diff(attest, head, status=1, layout=["bshd"], right_bound=[0], options=DENSE)
    assert ("binary-changed", "regression") in [(group["change"], group["verdict"]) for group in report["groups"]]


def test_a_dense_route_keeps_its_hash_when_only_the_dispatcher_is_edited(attest):
    head = edited(attest, "library/dispatch/attention.py", "is stale", "is out of date")
    before, after = (record(attest, engine, layout=["bshd"], options=DENSE)[0] for engine in (rocke(), head))
    assert before == after
    assert all(kernel_hash for _, kernel_hash in after["route"])


def test_a_campaign_can_keep_to_what_is_bound(attest):
    limits = {"format": "attest-fuzz-space", "version": 1, "max_length": 8, "max_heads": 2, "max_batches": 2}
    (attest.folder / "space.json").write_text(json.dumps(limits | {"forbid": ["backward"], "huge_offsets": False}))
    flags = ("--space", "space.json", "--cases", 6, "--jobs", 1, "--out", "run")
    counts = attest.json("fuzz", "--engine", rocke("--only-bound"), *flags)["counts"]
    assert (counts["pass"] >= 4, counts["unjudged"]) == (True, 0)


def test_a_backward_plan_is_bound_stage_by_stage(attest):
    block = {"features": [["backward"]], "left_bound": [3], "scale": [0.5], "storage": ["dense", "padded"]}
    dense, padded = record(attest, rocke(), **block)
    assert [name for name, _ in dense["route"]] == ["bwd/main", "bwd/prep", "bwd/convert"]
    shape, scalars = "grid=1,2,2 block=64,1,1 lds=0", "c0,0,3f000000,2"  # Q's head stride, the scale, 3 keys less 1
    assert dense["launch"] == (
        f"prep {shape} args=@23,@s1,0*2,{scalars} main {shape} args=@29,@s0,0*2,{scalars} "
        f"convert {shape} args=@s0,@30,0*2,{scalars} workspace=1000,24"
    )
    assert "args=@29,@s0,@5," in padded["launch"]


def test_a_backward_plan_is_compiled_and_judged(attest):
    """The mock's backward kernels do nothing."""
    limits = {"format": "attest-fuzz-space", "version": 1, "max_length": 8, "huge_offsets": False}
    (attest.folder / "space.json").write_text(
        json.dumps(limits | {"require": ["backward"], "forbid": ["deterministic"]})
    )
    flags = ("--space", "space.json", "--cases", 1, "--jobs", 1, "--out", "run")
    report = attest.json("fuzz", "--engine", rocke(), *flags, status=1)
    assert {finding["kind"] for finding in report["findings"]} == {"unwritten"}


def test_backward_work_that_cannot_be_bound_has_no_hash(attest):
    ragged, staged, refused = (
        record(attest, rocke(), status=status, features=[["backward", *features]], storage=[storage])[0]
        for status, features, storage in [(0, [], "ragged"), (0, ["deterministic"], "dense"), (3, ["sink"], "dense")]
    )
    assert ragged["route"][-1] == staged["route"][-1] == ["unbound", ""]
    assert refused["detail"] == "UNSUPPORTED_FEATURE: sink"
