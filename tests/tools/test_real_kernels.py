"""Campaigns and the gate on production kernels, which have faults of their own before any is planted.

Of the wheel's kernels only forward runs: its paged ones take older arguments, and its backward has no helper passes.
"""

import shutil
from random import Random

import pytest
from benchmarks.aiter_tree import arch_of, overlay
from benchmarks.code_object import CodeObject
from benchmarks.edits import HARMLESS, cut_short, without_exponentials
from conftest import Attest

PLAIN = "gfx942/fmha_v3_fwd/MI300/fwd_hd128_bf16_rtna.co"
# This one misses a wait in most cases and has a race, so that a planted fault has others to hide behind.
FAULTY = "gfx950/fmha_v3_fwd/fwd_hd192_hd128_bf16.co"
HEADER = "dtype,hdim_q,hdim_v,mask,mode,bf16_cvt,ts_qo,ts_kv,knl_name,co_name"
ROWS = {
    PLAIN: "bf16,128,128,0,0,1,256,32,_ZN5aiter24fmha_fwd_hd128_bf16_rtnaE,fwd_hd128_bf16_rtna.co",
    FAULTY: "bf16,192,128,0,0,0,128,128,_ZN5aiter25fmha_fwd_hd192_hd128_bf16E,fwd_hd192_hd128_bf16.co",
}
CASES = 150


@pytest.fixture(scope="module")
def hsa(wheel_kernels, tmp_path_factory):
    tree = shutil.copytree(wheel_kernels, tmp_path_factory.mktemp("wheel") / "hsa")
    for kernel, row in ROWS.items():
        (tree / arch_of(kernel) / "fmha_v3_fwd/fmha_fwd.csv").write_text(f"{HEADER}\n{row}\n")
    # The gate would have nothing to say of files that no table names.
    for path in list(tree.rglob("*.co")):
        if str(path.relative_to(tree)).replace("MI308", "MI300") not in ROWS:
            path.unlink()
    return tree


@pytest.fixture(scope="module", params=ROWS, ids=arch_of)
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def code(hsa, kernel):
    return CodeObject(hsa / kernel, arch_of(kernel))


def fuzz(attest, engine, kernel, *flags, status):
    aim = ("--engine", engine, "--arch", arch_of(kernel), "--kernel", kernel)
    return attest.json("fuzz", *aim, "--cases", CASES, "--seed", 1, "--out", "run", *flags, status=status)


@pytest.fixture(scope="module")
def first_night(hsa, kernel, tmp_path_factory):
    """Its report and its known.json. Exit 1 is right: both kernels give NaN for a scale of 0, among other faults."""
    folder = tmp_path_factory.mktemp("first-night")
    return fuzz(Attest(folder), f"aiter:{hsa}", kernel, status=1), folder / "run/known.json"


def gate(attest, hsa, kernel, image, status):
    """The verdicts on the changed kernel."""
    base, head = overlay(hsa, attest.folder / "base", {}), overlay(hsa, attest.folder / "head", {kernel: image})
    sides = ("--base", base, "--head", head, "--arch", arch_of(kernel))
    report = attest.json("route", "diff", *sides, "--cases", CASES, status=status)
    return {group["verdict"] for group in report["groups"] if group.get("kernel") == kernel}


def test_a_campaign_finds_right_values_and_the_kernels_own_faults(first_night, kernel):
    report, _ = first_night
    assert report["counts"]["pass"] + report["counts"]["hazard"] >= CASES // 10
    assert ("missing-wait" if kernel == FAULTY else "wrong-value") in {each["kind"] for each in report["findings"]}


def test_a_second_night_finds_nothing_new(attest, hsa, kernel, first_night):
    report = fuzz(attest, f"aiter:{hsa}", kernel, "--known", first_night[1], status=0)
    assert report["findings"]
    assert all(finding["known"] for finding in report["findings"])


@pytest.mark.parametrize("edit", [cut_short, without_exponentials])
def test_a_broken_kernel_is_new_whatever_is_known(attest, hsa, kernel, code, first_night, edit):
    engine = overlay(hsa, attest.folder / "head", {kernel: edit(code)})
    report = fuzz(attest, engine, kernel, "--known", first_night[1], "--max-findings", 1, status=1)
    assert any(finding["verdict"] == "fail" and not finding["known"] for finding in report["findings"])


@pytest.mark.parametrize("kernel", [FAULTY], indirect=True, ids=arch_of)
@pytest.mark.parametrize(("sides", "stays_known"), [((-1,), True), ((1,), True), ((-1, 1), False)])
def test_a_missing_wait_stays_known_through_an_edit_on_one_side(
    attest, hsa, kernel, code, first_night, sides, stays_known
):
    report, known = first_night
    wait = next(finding for finding in report["findings"] if finding["kind"] == "missing-wait")
    work = [each for each in code.instructions if not each.text.startswith(("s_nop", "s_waitcnt"))]
    at = [each.address for each in work].index(int(wait["site"], 16))
    engine = overlay(hsa, attest.folder / "head", {kernel: code.replaced({work[at + s]: "s_nop 0" for s in sides})})
    check = ("check", known.parent.parent / wait["case"], "--engine", engine, "--arch", arch_of(kernel))
    findings = attest.json(*check, "--known", known, status=None)["findings"]
    here = [each for each in findings if (each["kind"], each["site"]) == ("missing-wait", wait["site"])]
    assert [bool(each["known"]) for each in here] == [stays_known]


@pytest.mark.parametrize("edit", [cut_short, without_exponentials])
def test_a_broken_kernel_is_a_regression(attest, hsa, kernel, code, edit):
    assert "regression" in gate(attest, hsa, kernel, edit(code), status=1)


def test_a_division_that_is_right_for_small_numbers_is_a_regression(attest, aiter_dir):
    # The quotient is a tile's number, and with this reciprocal it is one too small from 8,192 queries.
    kernel = "gfx942/fmha_v3_fwd/MI300/fwd_hd192x128_bf16_rtz.co"
    code = CodeObject(aiter_dir / kernel, "gfx942")
    (scaling,) = (each for each in code.instructions if each.address == 0x66B8)
    image = code.replaced({scaling: scaling.text.replace("0x4f7ffffe", "0x4f7bfffe")})
    assert "regression" in gate(attest, aiter_dir, kernel, image, status=1)


@pytest.mark.parametrize("edit", ["an added s_nop", "renamed registers"])
def test_a_harmless_edit_passes_the_gate(attest, hsa, kernel, code, edit):
    verdicts = gate(attest, hsa, kernel, HARMLESS[edit](code, Random(0)), status=0)
    assert verdicts
    assert "fix" not in verdicts
