"""The gate on fixes from AITER's history that leave another fault on the same cases."""

import subprocess

import pytest
from benchmarks.aiter_tree import arch_of, overlay

# It mends an overrun, which had filled rows of dK that are never written.
OVERRUN = ("28fc36f974", "gfx950/fmha_v3_bwd/bwd_hd128_bf16_causal_br_a32_psskddv_group.co")
# It mends the reads of a batch past 4 GiB, and not the writes.
FAR_BATCH = ("7f792a5226", "gfx942/fmha_v3_bwd/bwd_hd128_bf16_a16_rtna.co")
LATENT_PAGES = ("664a7b0bb4", "gfx950/mla/mla_a16w16_qh32_qseqlen4_gqaratio32_ps.co")


def before_and_after(attest, aiter_dir, commit, kernel):
    engines = []
    for name, revision in (("before", f"{commit}^"), ("after", commit)):
        shown = subprocess.run(["git", "-C", aiter_dir, "show", f"{revision}:./{kernel}"], capture_output=True)
        if shown.returncode:
            pytest.skip(f"AITER_ASM_DIR is not in a clone that has {revision}")
        engines.append(overlay(aiter_dir, attest.folder / name, {kernel: shown.stdout}))
    return engines


@pytest.mark.parametrize(("fix", "reverted", "verdict"), [(OVERRUN, False, "fix"), (FAR_BATCH, True, "regression")])
def test_the_fault_that_stays_does_not_decide_the_verdict(attest, aiter_dir, fix, reverted, verdict):
    commit, kernel = fix
    engines = before_and_after(attest, aiter_dir, commit, kernel)
    base, head = reversed(engines) if reverted else engines
    report = attest.json("route", "diff", "--base", base, "--head", head, "--arch", arch_of(kernel), status=reverted)
    assert [group["verdict"] for group in report["groups"]] == [verdict]


def test_a_blind_campaign_finds_the_page_offset_of_latent_attention(attest, aiter_dir):
    before, after = before_and_after(attest, aiter_dir, *LATENT_PAGES)
    flags = "--arch", "gfx950", "--kernel", LATENT_PAGES[1]
    report = attest.json("fuzz", "--engine", before, *flags, "--cases", 16, "--seed", 1, "--out", "run", status=1)
    case = next(each["case"] for each in report["findings"] if each["id"].startswith("page-"))
    again = attest.json("check", case, "--engine", after, "--arch", "gfx950", status=None)
    assert not {each["kind"] for each in again["findings"]} & {"wrong-value", "wrong-mask", "out-of-bounds"}
