"""attest route record and attest route diff."""

import json
import os
import shlex
import shutil
import xml.etree.ElementTree as ET

import pytest
from routing_support import GREEN, HERE, answers, misbehaving, nonzero, numpy, python_engine, space, toy

FROZEN = HERE / "routes-v1.jsonl"
SMALL = {"type": ["float"], "head_size": [8], "lengths": [[1, 8], 4], "batch": [1, 2]}
QUICK = ("--cases", 40)
PLAIN = ("--space", GREEN / "route-space.json", "--cases", 10)


def diff(attest, base, head, *flags, **options):
    return attest.json("route", "diff", "--base", base, "--head", head, *flags, **options)


def test_the_default_space_is_recorded_alike_on_any_thread_count_and_architecture(attest):
    for jobs in (1, 2):
        counts = attest.json(
            "route", "record", "--arch", "gfx950,gfx1250", "--jobs", jobs, "--out", f"{jobs}.jsonl", status=3
        )
    assert (attest.folder / "1.jsonl").read_bytes() == (attest.folder / "2.jsonl").read_bytes()
    assert sum(counts["counts"].values()) >= 2 * 18144
    assert answers(attest.folder / "1.jsonl")[-1]["declined"] == "arch"
    report = diff(attest, "1.jsonl", "builtin", "--expect-identical", "--arch", "gfx950")
    assert nonzero(report["counts"]) == {"unchanged": report["requests"]}
    assert report["equivalence"] == []


@pytest.mark.parametrize("version", [1, 2])
def test_a_frozen_record_still_names_the_same_requests_and_launches(attest, version):
    report = diff(attest, HERE / f"routes-v{version}.jsonl", toy("plan"), "--expect-identical")
    assert nonzero(report["counts"]) == {"unchanged": len(answers(FROZEN))}
    assert bool(report["notes"]) == (version == 1)


def test_a_record_may_be_spelt_as_any_json(attest):
    attest("route", "record", "--out", "a.jsonl", *space(attest, head_size=[64, 512], lengths=[4, 9]))
    lines = (attest.folder / "a.jsonl").read_text().splitlines()
    (attest.folder / "b.jsonl").write_text("".join(json.dumps(json.loads(line)) + "\r\n" for line in lines))
    assert nonzero(diff(attest, "a.jsonl", "b.jsonl")["counts"]) == {"unchanged": 4}


def test_a_record_never_starts_its_engine(attest):
    assert '"engine":"exec:touch started"' in FROZEN.read_text()
    report = diff(attest, FROZEN, toy("plan", "no-decode"), status=1)
    assert report["counts"]["regression"] == report["counts"]["lost"] > 0
    assert not (attest.folder / "started").exists()


def test_a_record_of_a_native_engine_is_run_only_while_it_gives_the_same_answers(attest):
    attest("route", "record", "--out", "base.jsonl", *space(attest, **SMALL))
    assert diff(attest, "base.jsonl", toy("run"), *QUICK, status=None)["counts"]["verified"] == 4
    record = attest.folder / "base.jsonl"
    record.write_text(record.read_text().replace("lds=", "lds=1"))
    report = diff(attest, "base.jsonl", toy("run"), *QUICK, status=1)
    assert report["counts"]["unverified"] >= 4
    assert "no longer gives" in report["groups"][0]["witness"]["base"]["summary"]


def test_a_witness_replays_and_its_condition_approves_the_group(attest):
    sides = (toy("run"), toy("run", "gain", TOY_KERNEL="fast"), *space(attest, **SMALL))
    (group,) = diff(attest, *sides, "--out", "gate", status=1)["groups"]
    assert (group["change"], group["verdict"], group["requests"]) == ("rerouted", "regression", 4)
    attest(*shlex.split(group["witness"]["replay"])[1:], status=1)

    entries = [{"change": "rerouted", "when": group["when"], "reason": "known"}, {"change": "lost", "reason": "old"}]
    (attest.folder / "ok.json").write_text(
        json.dumps({"format": "attest-approvals", "version": 1, "approvals": entries})
    )
    report = diff(attest, *sides, "--approvals", "ok.json")
    assert report["counts"]["approved"] == 4
    assert report["stale_approvals"] == [{"place": "ok.json: approvals[1]", "reason": "old"}]


def test_hostile_names_stay_text_in_every_report(attest):
    hostile = "<script>`a`|@all\n# x]]>\x1b[2J&"
    head = toy("route", "no-decode", TOY_CAUSE=hostile, TOY_KERNEL=hostile)
    done = attest(
        "route", "diff", "--base", toy("run"), "--head", head, "--out", "o", *space(attest, **SMALL), status=1
    )
    assert "\x1b" not in done.stdout
    assert hostile in {group["topic"] for group in json.loads((attest.folder / "o/report.json").read_text())["groups"]}
    markdown = (attest.folder / "o/report.md").read_text()
    assert not any(text in markdown for text in ("<script", "@all", "\n# x", "`a`", "\x1b"))
    assert {line.count("|") for line in markdown.splitlines() if line.startswith("|")} == {6}
    suite = ET.parse(attest.folder / "o/junit.xml").getroot()[0]
    assert suite.get("failures") == "2"
    assert any("<script>`a`" in case.get("name") for case in suite)


def test_a_report_of_very_many_groups_fits_a_comment(attest):
    attest(
        "route",
        "record",
        "--engine",
        toy("route"),
        "--out",
        "a.jsonl",
        *space(attest, lengths=list(range(1, 400))),
        status=3,
    )
    header, *lines = (attest.folder / "a.jsonl").read_text().splitlines()
    renamed = [line.replace('"data_type"', f'"{"x" * 300}{index}"') for index, line in enumerate(lines)]
    (attest.folder / "b.jsonl").write_text("\n".join([header, *renamed]))
    assert len(diff(attest, "a.jsonl", "b.jsonl", "--out", "o", status=3)["groups"]) == 399
    markdown = (attest.folder / "o/report.md").read_text()
    assert len(markdown) < 65536
    assert "more are in `report.json`" in markdown


def test_a_crashing_engine_is_recorded_and_blocks(attest):
    flags = space(attest, **SMALL)
    done = attest.json("route", "record", "--engine", toy("route", "crash"), "--out", "r.jsonl", *flags, status=1)
    assert nonzero(done["counts"]) == {"routed": 2, "failed": 2}
    (group,) = diff(attest, toy("route"), "r.jsonl", status=1)["groups"]
    assert (group["change"], group["verdict"], group["condition"]) == ("engine-failed", "regression", "Sq=1")
    assert "exited with status 7" in group["witness"]["head"]["summary"]


def test_a_folder_of_graphs_is_a_space(attest, hipdnn_graphs):
    attest("route", "record", "--space", hipdnn_graphs, "--out", "graphs.jsonl")
    assert any("route" in answer for answer in answers(attest.folder / "graphs.jsonl"))
    assert diff(attest, "graphs.jsonl", "builtin")["groups"] == []


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"length": [4]}, "length"),
        ({"lengths": []}, "blocks[0].lengths: the list is empty"),
        ({"lengths": [[1, 2, 3]]}, "a pair"),
        ({"storage": ["sparse"]}, "is not one of dense, padded"),
        ({"features": [["causal"]]}, "set by another axis"),
        ({"left_bound": [0]}, "rule 4"),
        ({name: list(range(1, 102)) for name in ("batch", "heads", "lengths")}, "over 1000000 requests"),
        ({"storage": ["paged"], "batch": [100000], "lengths": [100000]}, "page table"),
    ],
)
def test_a_bad_space_is_refused_by_name(attest, block, message):
    assert message in attest("route", "record", "--out", "r.jsonl", *space(attest, **block), status=2).stderr
    assert not (attest.folder / "r.jsonl").exists()


@pytest.mark.parametrize(
    ("edit", "flags", "message"),
    [
        (lambda text: text[: text.rindex("{")], (), "but its header calls for"),
        (lambda text: text[:-9], (), "not valid JSON"),
        (lambda text: text.replace('"version":1', '"version":9', 1), (), "version"),
        (lambda text: text.replace('"request":"', '"request":"x', 1), (), "bad.jsonl:2"),
        (
            lambda text: text.replace('"batch":[2]', '"batch":[2.0]').replace("batch=2", "batch=2.0"),
            (),
            "another space",
        ),
        (str, ("--device", "gpu"), "unknown device"),
        (str, ("--arch", "gfx950"), "has no routes for gfx950"),
    ],
)
def test_a_bad_record_is_refused_by_name(attest, edit, flags, message):
    (attest.folder / "bad.jsonl").write_text(edit(FROZEN.read_text()))
    assert message in attest("route", "diff", "--base", FROZEN, "--head", "bad.jsonl", *flags, status=2).stderr


def verdicts_by_kernel(attest, base, head, arch, *flags, status):
    report = diff(attest, f"aiter:{base}", f"aiter:{head}", "--arch", arch, *flags, status=status)
    return {group["kernel"]: group["verdict"] for group in report["groups"]}


def test_an_aiter_tree_against_itself_has_no_changes(attest, aiter_dir):
    assert verdicts_by_kernel(attest, aiter_dir, aiter_dir, "gfx942,gfx950", status=0) == {}


def copy_of(attest, aiter_dir, name, without=None):
    """The tree, as links."""
    shutil.copytree(aiter_dir, attest.folder / name, copy_function=os.symlink)
    if without:
        (attest.folder / name / without).unlink()
    return attest.folder / name


def test_a_broken_aiter_kernel_is_named_though_no_request_reaches_it(attest, aiter_dir):
    kernel = "gfx942/fmha_v3_fwd/MI308/fwd_hd128_bf16_rtz.co"
    broken = copy_of(attest, aiter_dir, "broken", without=kernel)
    wait_for_loads, nop = (word.to_bytes(4, "little") for word in (0xBF8CC07F, 0xBF800000))
    (broken / kernel).write_bytes((aiter_dir / kernel).read_bytes().replace(wait_for_loads, nop))
    flags = (*space(attest, lengths=[4]), *QUICK)
    assert verdicts_by_kernel(attest, aiter_dir, broken, "gfx942", *flags, status=1) == {kernel: "regression"}
    assert verdicts_by_kernel(attest, broken, aiter_dir, "gfx942", *flags, status=0) == {kernel: "fix"}


@pytest.mark.parametrize("row", ["bwd_hd64_fp16_causal_a32_pssk.co", "bwd_hd128_bf16_causal_a32_rtz.co"])
def test_deleting_a_row_of_aiters_table_blocks(attest, aiter_dir, row):
    """AITER's launcher takes a more general kernel in place of the second."""
    table = "gfx942/fmha_v3_bwd/fmha_bwd_dqdkdv.csv"
    head = copy_of(attest, aiter_dir, "head", without=table)
    (head / table).write_text(
        "".join(line for line in (aiter_dir / table).read_text().splitlines(True) if row not in line)
    )
    report = diff(attest, f"aiter:{aiter_dir}", f"aiter:{head}", "--arch", "gfx942", *QUICK, status=1)
    assert ("lost", "regression") in {(group["change"], group["verdict"]) for group in report["groups"]}


def test_swapping_the_masks_of_two_rows_blocks(attest, aiter_dir):
    table = "gfx942/fmha_v3_bwd/fmha_bwd_dqdkdv.csv"
    head = copy_of(attest, aiter_dir, "head", without=table)
    rows = [line.split(",") for line in (aiter_dir / table).read_text().splitlines()]
    mask = rows[0].index("mask")
    one, other = (
        next(row for row in rows if row[-1] == f"bwd_hd192_bf16_causal_{corner}a32_rtz_psskddv.co")
        for corner in ("", "br_")
    )
    one[mask], other[mask] = other[mask], one[mask]
    (head / table).write_text("\n".join(map(",".join, rows)))
    report = diff(attest, f"aiter:{aiter_dir}", f"aiter:{head}", "--arch", "gfx942", *QUICK, status=1)
    assert (report["groups"][0]["change"], report["groups"][0]["verdict"]) == ("rerouted", "regression")


def test_a_changed_file_that_no_request_shows_is_not_judged(attest, aiter_dir):
    kernel = next((aiter_dir / "gfx942").glob("pa_*.co")).relative_to(aiter_dir)
    for side, text in (("base", "old"), ("head", "new")):
        tree = copy_of(attest, aiter_dir, f"{side}/hsa", without=kernel)
        for name in (kernel, "../csrc/cpp_itfs/mha_fwd.cu", "../csrc/gemm.cu", "gfx950/pa/pa.co"):
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_text(text)
    sides = ("aiter:base/hsa", "aiter:head/hsa", *space(attest, lengths=[64], layout=["bshd"]))
    changed = {str(kernel), "../csrc/cpp_itfs/mha_fwd.cu"}
    assert {group["topic"] for group in diff(attest, *sides, "--arch", "gfx942", status=3)["groups"]} == changed
    assert {group["topic"] for group in diff(attest, *sides, status=3)["groups"]} == changed | {"gfx950/pa/pa.co"}
    diff(attest, *sides, *approve(attest, change="file-changed"))


def approve(attest, **entry):
    document = {"format": "attest-approvals", "version": 1, "approvals": [entry | {"reason": "reviewed"}]}
    (attest.folder / "approvals.json").write_text(json.dumps(document))
    return "--approvals", "approvals.json"


@pytest.mark.parametrize(
    ("base", "head"),
    [
        ("builtin:fault=lds-read-not-awaited", "builtin:fault=one-percent-gain"),
        ("builtin", "builtin:fault=arrival-order"),
        ("builtin", "builtin:fault=no-barrier-after-staging"),
    ],
)
def test_whatever_head_shows_that_base_does_not_is_a_regression(attest, base, head):
    report = diff(attest, base, head, "--cases", 300, *space(attest, lengths=[8]), status=1)
    assert next(group for group in report["groups"] if group["kernel"].endswith("bf16"))["verdict"] == "regression"


def test_an_architecture_on_which_nothing_is_served_is_not_judged(attest):
    flags = ("--arch", "gfx942,gfx492", *space(attest, lengths=[8]))
    assert diff(attest, "builtin", "builtin", *flags, status=3)["unmet"] == [
        "neither side serves any request on gfx492"
    ]


def test_a_request_that_the_engine_cannot_be_asked_about_is_not_judged(attest):
    engine = misbehaving("unsupported")
    assert diff(attest, engine, engine, *space(attest, lengths=[1, 8]), status=3)["counts"]["unjudged"] == 1


def test_a_route_without_a_hash_is_always_run(attest):
    assert diff(attest, numpy("d=16"), numpy("d=16"), *PLAIN, "--expect-identical")["counts"]["verified"] == 27
    assert diff(attest, numpy("d=16"), numpy("d=16", "fault=zero:o"), *PLAIN, status=1)["counts"]["regression"] == 27


def test_scratch_contents_are_part_of_a_route(attest):
    base, head = (python_engine(HERE / "stand_ins/planner.py", table) for table in ("00", "01"))
    assert diff(attest, base, base, *PLAIN)["groups"] == []
    assert diff(attest, base, head, *PLAIN, status=1)["groups"][0]["topic"] == "scratch contents"


def test_looser_numerics_block_until_they_are_approved(attest):
    tight, loose = numpy("d=16", "hash=1"), numpy("d=16", "hash=1", 'numerics={"exp_error":0.01}')
    (group,) = diff(attest, tight, loose, *PLAIN, status=1)["groups"]
    assert (group["change"], group["verdict"], group["topic"]) == ("numerics-changed", "looser", "exp_error")
    diff(attest, tight, loose, *PLAIN, *approve(attest, verdict="looser"))
    assert diff(attest, loose, tight, *PLAIN)["counts"]["verified"] == 27
    rebuilt = numpy("d=16", "hash=2", 'numerics={"exp_error":0.01}', "fault=gain:o:0.5")
    assert (
        diff(attest, tight, rebuilt, *PLAIN, *approve(attest, verdict="looser"), status=1)["counts"]["regression"] > 0
    )


@pytest.mark.parametrize("when", ["'gqa' in p['features']", "p['qk_dim']==32", "p['max_keys']>64"])
def test_a_new_kernel_that_is_wrong_only_sometimes_is_a_regression(attest, when):
    """The space has no request with over 64 keys."""
    base, head = numpy("d=16", "hash=1"), numpy("d=16", "hash=1", "name=fast", "fault=zero:o", f"when={when}")
    assert diff(attest, base, head, *PLAIN, status=1)["groups"][0]["verdict"] == "regression"
