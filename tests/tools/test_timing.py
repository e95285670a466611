"""Waits and wait states, as a user meets them: in `check`, in `scan` and at the gate."""

import json
import subprocess

import pytest
from benchmarks.aiter_tree import overlay
from benchmarks.code_object import CodeObject
from conftest import ROOT

KERNEL = """
.text
.globl k
.type k,@function
.p2align 8
k:
  v_exp_f32 v1, v0
  {between}
  v_add_f32 v2, v1, v1
  {after}
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_next_free_vgpr 8
  .amdhsa_next_free_sgpr 8
  .amdhsa_accum_offset 8
.end_amdhsa_kernel
"""
UNMODELLED = "v_cubeid_f32 v0, v3, v3, v3"
DETERMINISM_FIX = ("f1077c48c7", "gfx950/fmha_v3_fwd/fwd_hd192_hd128_bf16.co")


def assemble(path, between="", after="", arch="gfx942"):
    command = ["clang-22", "-target", "amdgcn-amd-amdhsa", f"-mcpu={arch}", "-x", "assembler", "-", "-o", path]
    subprocess.run(command, input=KERNEL.format(between=between, after=after), text=True, check=True)
    return path


@pytest.mark.parametrize(
    ("between", "after", "status", "said"),
    [
        ("s_nop 0", "", 0, "0 findings in 1 file"),
        ("", "", 1, "v_add_f32_e32 v2, v1, v1"),
        ("s_nop 0", UNMODELLED, 3, "not checked: the executor does not model opcode v_cubeid_f32"),
        ("s_nop 0", f"s_endpgm\n{UNMODELLED}", 0, "pass"),
        ("", UNMODELLED, 1, "not checked"),
    ],
)
def test_a_scan_says_what_it_found_and_what_it_could_not_check(attest, between, after, status, said):
    assert said in attest("scan", assemble(attest.folder / "k.co", between, after), status=status).stdout


def test_a_scan_goes_on_past_files_that_it_cannot_read(attest):
    (attest.folder / "notes.co").write_text("no code")
    assemble(attest.folder / "other.co", arch="gfx90a")
    assemble(attest.folder / "good.co", "s_nop 0")
    files = attest.json("scan", "notes.co", "absent.co", "other.co", "good.co", status=2)["files"]
    assert [each["verdict"] for each in files] == ["invalid", "invalid", "invalid", "pass"]
    assert "gfx942 and gfx950" in files[2]["reason"]
    assert "is for gfx942, not gfx950" in attest("scan", "good.co", "--arch", "gfx950", status=2).stdout


def test_a_wait_that_only_timing_covers_is_a_hazard_with_right_values(attest, aiter_dir):
    case = (ROOT / "docs/findings/wait-dq-convert.json", "--engine", f"aiter:{aiter_dir}")
    said = attest("check", *case).stdout
    assert said.startswith("hazard")
    assert "the margin is 9 issue slots and a barrier" in said
    assert "the values are right" in said
    attest("check", *case, "--strict", status=1)


def test_a_hazard_beside_a_wrong_output_does_not_say_that_the_values_are_right(attest, aiter_dir):
    case = (ROOT / "docs/findings/scale-zero.json", "--engine", f"aiter:{aiter_dir}", "--arch", "gfx950")
    said = attest("check", *case, status=1).stdout
    assert "hazard wait-state" in said
    assert "the values are right" not in said


def test_the_tightest_site_is_shown(attest, aiter_dir):
    case = (ROOT / "docs/findings/wait-fp8.json", "--engine", f"aiter:{aiter_dir}", "--arch", "gfx950")
    margins = [each["margin"] for each in attest.json("check", *case)["findings"] if each["kind"] == "missing-wait"]
    assert margins[0] == min(margins) == 20 < max(margins)


def test_the_bug_that_made_a_kernel_nondeterministic_fails_at_its_load_into_lds(attest, aiter_dir):
    commit, kernel = DETERMINISM_FIX
    spec = json.loads((ROOT / "docs/findings/race-192.json").read_text())
    for keys in spec["graph"]["tensors"][1:3]:
        keys["dims"][2], keys["strides"][2] = 129, keys["dims"][3]
    (attest.folder / "case.json").write_text(json.dumps(spec))
    failures = []
    for status, revision in ((1, f"{commit}^"), (0, commit)):
        shown = subprocess.run(["git", "-C", aiter_dir, "show", f"{revision}:./{kernel}"], capture_output=True)
        if shown.returncode:
            pytest.skip(f"AITER_ASM_DIR is not in a clone that has {revision}")
        engine = overlay(aiter_dir, attest.folder / str(status), {kernel: shown.stdout})
        case = ("case.json", "--engine", engine, "--arch", "gfx950")
        findings = attest.json("check", *case, status=status)["findings"]
        failures += [each for each in findings if each["verdict"] == "fail"]
    assert {each["kind"] for each in failures} == {"missing-wait"}
    assert "0x5a14" in {each["site"] for each in failures}
    assert all(each["detail"].splitlines()[0].endswith(" lds") for each in failures)


def test_a_needed_s_nop_that_is_taken_out_is_new_at_the_gate_and_at_night(attest, aiter_dir):
    """The kernel has wait-state hazards of its own, behind which this one must not hide."""
    kernel = "gfx950/fmha_v3_fwd/fwd_hd128_bf16.co"
    code = CodeObject(aiter_dir / kernel, "gfx950")
    shipped = len(attest.json("scan", aiter_dir / kernel, status=1)["files"][0]["findings"])
    for nop in (each for each in code.instructions if each.opcode == "s_nop"):
        (attest.folder / "k.co").write_bytes(image := code.without(nop))
        if len(attest.json("scan", "k.co", status=1)["files"][0]["findings"]) > shipped:
            break
    base, head = (
        overlay(aiter_dir, attest.folder / "base", {}),
        overlay(aiter_dir, attest.folder / "head", {kernel: image}),
    )
    [group] = attest.json("route", "diff", "--base", base, "--head", head, "--arch", "gfx950", status=1)["groups"]
    assert group["verdict"] == "regression"
    aim = ("--arch", "gfx950", "--kernel", kernel, "--cases", 30, "--known", ROOT / "kernels/engines/aiter/known.json")
    attest("fuzz", "--engine", base, *aim, "--out", "before")
    findings = attest.json("fuzz", "--engine", head, *aim, "--out", "after", status=1)["findings"]
    assert [each["kind"] for each in findings if not each["known"]] == ["wait-state"]
