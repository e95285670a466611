"""Source lines, attest check --save-outputs and attest trace."""

import json
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from campaigns import FAULTY, dense_graph
from conftest import ROOT
from routing_support import GREEN, numpy, python_engine

SAMPLE = ROOT / "tests" / "samples" / "case-v1.json"
EXAMPLE = ROOT / "docs" / "examples"
DEVICE = "kernels/engines/builtin/device/"


def line_at(place):
    file, line = place.rsplit(":", 1)
    return (ROOT / file).read_text().splitlines()[int(line) - 1]


def example(attest, name="attention", edit=lambda source: source, flags=("-g",)):
    """The guide's engine, with its kernel edited."""
    (attest.folder / f"{name}.hip").write_text(edit((EXAMPLE / "attention.hip").read_text()))
    command = ["clang++-22", "-x", "hip", "-O2", "-c", "--cuda-device-only", "-nogpulib", "-nogpuinc", *flags]
    command += ["--offload-arch=gfx942,gfx950", f"{name}.hip", "-o", f"{name}.co"]
    subprocess.run(command, cwd=attest.folder, check=True)
    return python_engine(EXAMPLE / "engine.py", f"{name}.co")


def repaired(source):
    return source.replace("total = 1;", "total = 0;")


@pytest.mark.parametrize(
    ("fault", "kind", "text"),
    [
        ("stats-in-base-2+one-percent-gain", "wrong-value", "= octet"),
        ("window-off-by-one", "wrong-mask", "= octet"),
        ("lds-read-not-awaited", "missing-wait", "ds_bpermute_b32"),
        ("query-written-back+window-off-by-one", "stray-write", "global<"),
        ("pad-values-loaded", "padding-leak", "= octet"),
        ("sum-uninitialised", "uninitialised", "= octet"),
    ],
)
def test_a_finding_names_its_line(attest, fault, kind, text):
    findings = attest.json("check", SAMPLE, "--engine", f"builtin:fault={fault}", status=1)["findings"]
    assert all(finding["source"].startswith(DEVICE) for finding in findings)
    finding = next(finding for finding in findings if finding["kind"] == kind)
    assert text in line_at(finding["source"])
    assert "forward<__bf16>()" in line_at(re.search(r"inlined at (\S+) in fwd_bf16", finding["detail"])[1])


def test_code_without_dwarf_gets_no_line_and_a_bundle_without_the_chip_is_a_crash(attest):
    engine = example(attest, flags=["--offload-compress"])
    (finding,) = attest.json("check", EXAMPLE / "case.json", "--engine", engine, status=1)["findings"]
    assert (finding["kind"], finding["detail"], finding.get("source")) == ("wrong-value", "", None)
    assert "without -g" in attest("trace", EXAMPLE / "case.json", "--engine", engine, "--at", "a:1", status=2).stderr

    code = attest.folder / "attention.co"
    example(attest)
    code.write_bytes(code.read_bytes().replace(b"amdhsa--gfx942", b"amdhsa--gfx90a", 1))
    assert "it holds gfx90a, gfx950" in attest("check", EXAMPLE / "case.json", "--engine", engine, status=1).stdout
    assert "it holds gfx90a" in attest("trace", EXAMPLE / "case.json", "--engine", engine, status=3).stderr


def test_a_result_that_varies_names_its_store(attest):
    flags = ("--engine", "builtin:fault=arrival-order", "--cases", 300, "--max-findings", 1, "--out", "run")
    (finding,) = attest.json("fuzz", *flags, status=1)["findings"]
    assert finding["kind"] == "nondeterministic"
    assert "global<" in line_at(finding["source"])


def test_aiters_tables_may_name_a_bundle(attest, aiter_dir):
    shutil.copytree(aiter_dir / "gfx950/fmha_v3_bwd", attest.folder / "hsa/gfx950/fmha_v3_bwd")
    name = "gfx950/fmha_v3_bwd/bwd_hd128_bf16_causal_br_a32_psskddv.co"
    bundler = ["clang-offload-bundler-22", "--type=o", "--compress", f"--output={attest.folder / 'hsa' / name}"]
    bundler += ["--targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx950"]
    subprocess.run([*bundler, f"--input={os.devnull}", f"--input={aiter_dir / name}"], check=True)
    check = ("check", ROOT / "docs/findings/backward-overrun.json", "--arch", "gfx950", "--engine")
    plain, bundled = (attest.json(*check, f"aiter:{tree}", status=1)["findings"] for tree in (aiter_dir, "hsa"))
    for finding in plain + bundled:
        del finding["replay"], finding["gpu_replay"]
    assert bundled == plain


def test_a_campaigns_reports_show_the_line(attest):
    done = attest("fuzz", *FAULTY, "--cases", 500, "--max-findings", 1, "--out", "run", status=1)
    place = re.search(r"source: (\S+)", done.stdout)[1]
    assert "global<" in line_at(place)
    attest("report", "run", status=1)
    for name in ("campaign.json", "report.html", "report.md", "junit.xml"):
        assert re.search(rf"source\W.{{0,20}}{place}", (attest.folder / "run" / name).read_text()), name


def test_the_gates_reports_show_the_line_as_text(attest):
    base = example(attest, "base", repaired)
    head = example(attest, "head", lambda source: '#line 1 "<b>`x`\\033[2J.hip"\n' + source)
    (attest.folder / "graphs").mkdir()
    shutil.copy(EXAMPLE / "case.json", attest.folder / "graphs")
    flags = ("--space", "graphs", "--cases", 4, "--out", "gate")
    done = attest("route", "diff", "--base", base, "--head", head, *flags, status=1)
    assert "source in head: <b>`x`\\x1b[2J.hip:14" in done.stdout
    gate = attest.folder / "gate"
    assert json.loads((gate / "report.json").read_text())["groups"][0]["witness"]["head"]["source"].endswith(".hip:14")
    assert "source in head: <b>" in "".join(ET.parse(gate / "junit.xml").getroot().itertext())
    for name in ("report.html", "report.md"):
        text = (gate / name).read_text()
        assert re.search(r"source in head.*2J\.hip(:|&#58;)14", text)
        assert "<b>`" not in text
        assert "\x1b" not in text
    for command in ("check", "trace"):
        assert "\x1b" not in attest(command, EXAMPLE / "case.json", "--engine", head, status=1).stdout


def arrays(folder, name):
    return [np.load(folder / f"{name}{part}.npy", allow_pickle=False) for part in ("", ".expected", ".bound", ".ratio")]


@pytest.mark.parametrize(("engine", "status"), [("builtin", 0), ("builtin:fault=window-off-by-one", 1)])
def test_saved_outputs_agree_with_the_verdict(attest, engine, status):
    report = attest.json("check", SAMPLE, "--engine", engine, "--save-outputs", "saved", status=status)
    folder = attest.folder / report["cases"][0]["tensors"]
    out, expected, bound, ratio = arrays(folder, "o")
    assert (out.shape, out.dtype, expected.dtype) == ((2, 2, 3, 8), np.float32, np.float64)
    within = abs(out - expected) <= bound
    assert within.all() == (status == 0)
    assert (within == (ratio <= 1)).all()
    assert ratio.max() == pytest.approx(report["cases"][0]["worst_ratio"])
    if status:
        assert f"({(~within).sum()} elements)" in report["findings"][0]["detail"]
    q = np.load(folder / "q.npy")
    assert np.isnan(q).all(axis=(1, 3)).tolist() == [[False, False, True], [False] * 3], "Q is ragged: 2 and 3 rows"
    assert np.load(folder / "seq_len_kv.npy").ravel().tolist() == [7, 0]


def test_the_saved_inputs_give_the_saved_expectation(attest):
    attest("check", GREEN / "paged-255-keys.json", "--engine", "reference", "--quick", "--save-outputs", "saved")
    folder = attest.folder / "saved" / "paged-255-keys"
    tensors = json.loads((folder / "index.json").read_text())["tensors"]
    assert (tensors["k"]["storage"], tensors["k"]["type"]) == ("paged", "bfloat16")
    keys = tensors["k"]["lengths"][0]
    q, k, v = (np.load(folder / f"{name}.npy")[0, 0].astype(float) for name in "qkv")
    assert np.isnan(k[keys:]).all()
    case = json.loads((GREEN / "paged-255-keys.json").read_text())
    weights = np.exp(case["graph"]["nodes"][0]["attributes"]["attn_scale_value"] * k[:keys] @ q[0])
    assert arrays(folder, "o")[1][0, 0, 0] == pytest.approx(weights @ v[:keys] / weights.sum())


def test_a_sampled_case_lists_the_rows_of_its_large_tensors(attest):
    (attest.folder / "large.json").write_text(dense_graph(33, 32, 1024))
    assert attest.json("check", "large.json", "--quick", "--save-outputs", "saved")["cases"][0]["sampled"]
    folder = attest.folder / "saved" / "large"
    out, expected, bound, _ = arrays(folder, "o")
    assert out.shape == (len(np.load(folder / "o.rows.npy")), 16)
    assert (abs(out - expected) <= bound).all()
    assert np.isfinite(np.load(folder / "k.npy")).all()
    heads = [{tuple(row) for row in np.load(folder / f"{name}.rows.npy")[:, :2].tolist()} for name in "ok"]
    assert heads[0] == heads[1]
    absent = next(f"o:{batch},{head},0,0" for batch in range(33) for head in range(32) if (batch, head) not in heads[0])
    assert "--whole" in attest("trace", "large.json", "--element", absent, status=2).stderr


def test_arrays_above_the_limit_are_refused_before_any_is_written(attest):
    case = json.loads(SAMPLE.read_text())
    del case["graph"]["nodes"][0]["inputs"]["attn_mask_tensor_uid"], case["inputs"]["3"], case["graph"]["tensors"][3]
    for cache in case["graph"]["tensors"][1:3]:
        cache.update(dims=[2, 1, 1 << 26, 8], strides=[1 << 29, 1 << 29, 8, 1])
    (attest.folder / "long.json").write_text(json.dumps(case))
    assert "above the limit of 2" in attest("check", "long.json", "--save-outputs", "saved", status=2).stderr
    assert not (attest.folder / "saved").exists()


def test_each_case_has_a_folder_that_holds_only_its_last_run(attest):
    (attest.folder / "other").mkdir()
    (attest.folder / "other" / SAMPLE.name).write_text(dense_graph(1, 1, 4))
    attest("check", SAMPLE, "other", "--save-outputs", "saved")
    first, second = attest.folder / "saved" / "case-v1", attest.folder / "saved" / "case-v1-2"
    assert [np.load(folder / "o.npy").shape for folder in (first, second)] == [(2, 2, 3, 8), (1, 1, 4, 16)]
    (first / "mine.npy").touch()
    attest("check", "other", "--engine", numpy(), "--save-outputs", "saved")
    assert {path.name.split(".")[0] for path in first.iterdir()} == {"q", "k", "v", "o", "index", "mine"}
    attest("check", "other", "saved")
    assert "mine.npy" in attest("check", SAMPLE, "--save-outputs", first / "mine.npy", status=2).stderr


def test_a_trace_follows_the_worst_element_into_the_registers(attest):
    flags = (SAMPLE, "--engine", "builtin:fault=window-off-by-one")
    (finding,) = attest.json("check", *flags, status=1)["findings"]
    trace = attest.json("trace", *flags, "--print", "v[0:127],exec", status=1)
    (store,) = trace["stores"]
    assert f"{trace['subject']} is {store['value']:.7g};" in finding["detail"]
    assert store["source"] == finding["source"]
    (hit,) = (hit for hit in trace["hits"] if hit["stores"])
    column = int(trace["subject"].rstrip("]").split(",")[3])
    first = int(re.search(r"v\[\d+:\d+\], v\[(\d+):", store["instruction"])[1])
    half = hit["values"][f"v{first + column // 2}"][store["lane"]] >> 16 * (column % 2) & 0xFFFF
    assert np.uint32(half << 16).view(np.float32) == store["value"]


def test_a_trace_says_when_nothing_stored_and_puts_a_bad_write_first(attest):
    (attest.folder / "tail.json").write_text(dense_graph(1, 1, 70))
    unwritten = ("trace", "tail.json", "--engine", "builtin:fault=grid-rounded-down")
    assert "no instruction stored to o[0,0,64,0]" in attest(*unwritten, status=1).stdout
    assert "--wave" in attest(*unwritten, "--print", "v0", status=2).stderr
    trace = attest.json("trace", SAMPLE, "--engine", "builtin:fault=window-off-by-one+query-written-back", status=1)
    assert trace["subject"].startswith("q[")
    assert "global<" in line_at(trace["stores"][0]["source"])


def test_a_trace_of_a_finding_without_an_element_stops_at_its_instruction(attest):
    flags = (SAMPLE, "--engine", "builtin:fault=lds-read-not-awaited")
    trace = attest.json("trace", *flags, "--limit", 1, status=1)
    assert "ds_bpermute_b32" in line_at(trace["hits"][0]["source"])


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ((), 3, "shows no fault"),
        (("--element", "o:1,1,2,7"), 0, "so it is right"),
        (("--element", "o:1,1,3,7"), 2, "outside the shape [2,2,3,8]"),
        (("--element", "q:0,0,2,0"), 2, "its batch has 2 rows"),
        (("--element", "dq:0,0,0,0"), 2, "has no dq"),
        (("--element", "o:1"), 2, "--element"),
        (("--print", "w3"), 2, '--print: "w3"'),
        (("--element", "o:0,0,0,0", "--at", "0x2"), 2, "no instruction at 0x2"),
        (("--element", "o:0,0,0,0", "--wave", "0,9,0,0,0"), 2, "never ran"),
        (("--engine", numpy()), 3, "computes its own outputs"),
    ],
)
def test_a_trace_refuses_by_name(attest, flags, status, message):
    done = attest("trace", SAMPLE, *flags, status=status)
    assert message in done.stdout + done.stderr
