"""Causes: how campaigns infer them, and what knowing one does and does not excuse."""

import json
import shutil

import pytest
from campaigns import FAULTY, ONE_CAUSE, dense_graph
from conftest import ROOT
from routing_support import GREEN, numpy, space

SAMPLES = ROOT / "tests" / "samples"
AITER_KNOWN = ROOT / "kernels/engines/aiter/known.json"
RACY = ("--engine", "builtin:fault=no-barrier-after-staging")
TINY = ("--space", GREEN / "tiny-space.json", "--cases", 25)

# The first fault is known or kept, and the second is added. They pair every nature of finding with another.
PAIRS = [
    ("lds-read-not-awaited", "one-percent-gain"),
    ("lds-read-not-awaited", "global-load-not-awaited"),
    ("no-barrier-after-staging", "no-barrier-before-staging"),
    ("one-percent-gain", "stats-in-base-2"),
    ("one-percent-gain", "no-barrier-after-staging"),
    ("window-off-by-one", "one-percent-gain"),
    ("window-off-by-one", "right-bound-dropped"),
    ("empty-row-nan", "empty-row-plus-inf"),
    ("empty-sequence-skipped", "empty-sequence-spins"),
    ("query-written-back", "tail-unmasked"),
    ("pad-values-loaded", "sink-ignored"),
    ("batch-offset-32", "address-carry-lost"),
    ("page-size-asserted", "v-through-k-table"),
]


def causes(folder):
    return {cause["id"]: cause for cause in json.loads((folder / "known.json").read_text())["causes"]}


def write_known(path, *entries):
    path.write_text(json.dumps({"format": "attest-known", "version": 2, "causes": entries}))
    return "--known", path


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_knowing_or_keeping_one_fault_does_not_hide_another(attest, first, second):
    alone, both = f"builtin:fault={first}", f"builtin:fault={first}+{second}"
    # The same cases every night, so that only the second fault can make one of them new.
    night = ("fuzz", "--kernel", "bf16", "--seed", 1, "--cases", 120)
    attest(*night, "--engine", alone, "--strict", "--out", "first", status=1)
    known = ("--known", "first/known.json")
    attest(*night, "--engine", alone, *known, "--out", "again")
    new = attest.json(*night, "--engine", both, *known, "--max-findings", 1, "--out", "both", status=1)
    cases = [finding["case"] for finding in new["findings"] if not finding["known"]]
    gate = attest.json(
        "route", "diff", "--base", alone, "--head", both, "--cases", 150, *space(attest, lengths=[8]), status=1
    )
    assert gate["groups"][0]["verdict"] == "regression"
    attest("check", *cases, "--engine", both, *known, status=1)


def test_a_build_that_is_only_worse_where_addresses_go_wrong_is_a_regression(attest):
    far = "when=p['batches'] > 1 and any(t['strides'][0] > 2**21 for t in p['tensors'].values())"
    bad = numpy("d=16", "hash=1", "fault=gain:o:0.5", far)
    worse = numpy("d=16", "hash=2", "fault=gain:o:0.5+gain:stats:0.5", "limited=2", far)
    diff = ("route", "diff", "--cases", 100, *space(attest, lengths=[4]))
    assert attest.json(*diff, "--base", bad, "--head", worse, status=1)["groups"][0]["verdict"] == "regression"
    assert attest.json(*diff, "--base", worse, "--head", bad)["groups"][0]["verdict"] == "still-wrong"


def test_a_fault_behind_a_kept_one_leaves_the_kernel_unverified(attest):
    sides = ("--base", numpy("d=16", "hash=1", "fault=gain:o:0.5", "when=p['max_keys']>9"))
    head = numpy("d=16", "hash=2", "fault=gain:o:0.6", "when=p['max_keys']>9")
    report = attest.json("route", "diff", *sides, "--head", head, "--cases", 5, *space(attest, lengths=[4]), status=1)
    assert report["groups"][0]["verdict"] == "unverified"


def test_one_cause_is_one_finding_in_all_of_its_kernels(attest, tmp_path):
    (finding,) = attest.json("fuzz", *ONE_CAUSE, "--cases", 60, "--out", "run", status=1)["findings"]
    assert (finding["trigger"], len(finding["kernels"])) == ("stats", 3)
    assert causes(tmp_path / "run")[finding["id"]]["symptoms"] == ["wrong-value:stats"]
    (known,) = attest.json("fuzz", *ONE_CAUSE, "--cases", 60, "--known", "run/known.json", "--out", "again")["findings"]
    assert (known["kernels"], known["symptoms"]) == (finding["kernels"], ["wrong-value:stats"])


def test_no_run_loses_an_entry_or_a_note_and_a_fixed_cause_that_returns_is_new(attest, tmp_path):
    attest("fuzz", *FAULTY, "--cases", 40, "--out", "monday", status=1)
    entries = [
        cause | {"note": f"ticket {number}"} for number, cause in enumerate(causes(tmp_path / "monday").values())
    ]
    elsewhere = {"id": "elsewhere", "note": "theirs", "symptoms": "crash", "kernels": "other", "trigger": {"Sq": 1}}
    known = write_known(tmp_path / "known.json", *entries, elsewhere)
    notes = {entry["id"]: entry["note"] for entry in (*entries, elsewhere)}

    again = attest.json("fuzz", *FAULTY, *known, "--cases", 40, "--out", "tuesday")
    assert again["counts"]["fail"] > 0
    assert (again["fixed"], again["not_tried"]) == ([], ["elsewhere"])
    narrow = attest.json("fuzz", *FAULTY, *known, "--cases", 1, "--kernel", "fp16", "--out", "wednesday")
    assert narrow["fixed"] == []
    mended = attest.json("fuzz", *known, "--cases", 20, "--out", "thursday")
    assert (mended["findings"], mended["fixed"]) == ([], [entry["id"] for entry in entries])
    for night in ("tuesday", "wednesday", "thursday"):
        assert {name: cause["note"] for name, cause in causes(tmp_path / night).items()} == notes

    back = attest.json("fuzz", *FAULTY, "--known", "thursday/known.json", "--cases", 40, "--out", "friday", status=1)
    assert not {finding["id"] for finding in back["findings"]} & set(notes)


def test_a_wrong_result_without_a_trigger_is_known_for_one_build_and_its_outputs(attest):
    def night(name, *switches, status):
        engine = numpy("dir=bwd", "d=16", *switches)
        attest("fuzz", "--engine", engine, *TINY, "--known", "first/known.json", "--out", name, status=status)

    for build in ([], ["hash=1"]):
        attest(
            "fuzz", "--engine", numpy("dir=bwd", "d=16", "fault=gain:dq:0.5", *build), *TINY, "--out", "first", status=1
        )
        night(f"same{build}", "fault=gain:dq:0.5", *build, status=0)
        night(f"another-output{build}", "fault=gain:dq:0.5+zero:dk", *build, status=1)
        night(f"another-build{build}", *(["fault=gain:dq:0.5", "hash=2"] if build else ["fault=zero:dq"]), status=1)
        shutil.rmtree(attest.folder / "first")


def test_a_cause_explains_a_failure_only_if_removing_its_trigger_cures_it(attest, tmp_path):
    case = SAMPLES / "case-v1.json"
    entry = {"id": "window", "note": "one too many", "symptoms": ["wrong-value"], "kernels": "builtin"}
    known = write_known(tmp_path / "known.json", entry | {"trigger": {"window": "yes"}})
    assert "known window (wrong-mask): one too many" in attest("check", case, *FAULTY[:2], *known).stdout
    both = attest("check", case, "--engine", "builtin:fault=window-off-by-one+one-percent-gain", *known, status=1)
    assert "in the case without the trigger of window" in both.stdout
    for change in ({"trigger": {"B": ">0"}}, {"kernels": "fp32"}, {"symptoms": "unwritten"}, {"verdict": "hazard"}):
        wrong = write_known(tmp_path / "wrong.json", entry | {"trigger": {"window": "yes"}} | change)
        attest("check", case, *FAULTY[:2], *wrong, status=1)


def test_the_case_of_a_new_finding_does_not_slip_into_a_known_trigger(attest, tmp_path):
    wrong = "when=p['max_keys']<=40 or (p['max_keys']>90 and 'gqa' in p['features'])"
    entry = {"id": "short", "symptoms": "wrong-value", "kernels": "np", "trigger": {"Skv": "<=40"}}
    flags = ("--engine", numpy("d=16", "fault=gain:o:0.5", wrong), *write_known(tmp_path / "known.json", entry))
    (tmp_path / "space.json").write_text('{"format": "attest-fuzz-space", "version": 1, "max_length": 200}')
    report = attest.json("fuzz", *flags, "--space", "space.json", "--cases", 60, "--out", "run", status=1)
    for finding in (each for each in report["findings"] if not each["known"]):
        assert "Skv=91 " in finding["shape"]
        attest("check", finding["case"], *flags, status=1)


def racy_campaign(folder):
    # A graph that asks for determinism would make the hazard a failure.
    (folder / "space.json").write_text('{"format": "attest-fuzz-space", "version": 1, "forbid": ["deterministic"]}')
    return "fuzz", *RACY, "--cases", 30, "--kernel", "bf16", "--space", "space.json"


def test_a_new_hazard_counts_only_with_known_causes_or_strict(attest, tmp_path):
    fuzz = racy_campaign(tmp_path)
    for index, (flags, status) in enumerate((((), 0), (("--strict",), 1), (write_known(tmp_path / "none.json"), 1))):
        attest("check", SAMPLES / "case-v1.json", *RACY, *flags, status=status)
        attest(*fuzz, *flags, "--out", f"run-{index}", status=status)


def test_a_result_that_varies_joins_its_race_and_is_known_on_another_night(attest, tmp_path):
    first = attest.json(*racy_campaign(tmp_path), "--out", "first")["findings"]
    assert {finding["kind"] for finding in first} == {"race"}
    again = attest.json(*racy_campaign(tmp_path), "--known", "first/known.json", "--out", "again")["findings"]
    assert "nondeterministic:o" in {symptom for finding in again for symptom in finding["symptoms"]}


def test_a_known_race_explains_a_result_that_varies_only_in_a_run_that_shows_it(attest, tmp_path):
    (tmp_path / "graph.json").write_text(dense_graph(1, 1, 1, head_size=32))
    check = ("check", "graph.json", *RACY)
    found = attest.json(*check)["findings"]
    assert "nondeterministic" in {finding["kind"] for finding in found}
    entry = {"id": "race", "symptoms": sorted({finding["kind"] for finding in found}), "kernels": "builtin"}
    marks = [finding["landmark"]["mark"] for finding in found if "landmark" in finding]
    attest(*check, *write_known(tmp_path / "known.json", entry | {"marks": marks}))
    others = attest.json(*check, *write_known(tmp_path / "known.json", entry | {"marks": "0"}), status=1)
    assert not any(finding["known"] for finding in others["findings"])


def test_known_causes_excuse_a_gained_request_and_never_one_that_base_got_right(attest, tmp_path):
    entry = {"id": "gqa", "symptoms": "wrong-value:o", "kernels": "np", "trigger": {"gqa": "yes"}}
    known = write_known(tmp_path / "known.json", entry)
    head = (
        "--head",
        numpy("hash=1", "fault=zero:o", "when='gqa' in p['features']"),
        "--space",
        GREEN / "route-space.json",
    )
    refusing = ("--base", numpy("hash=1", "decline='gqa' in p['features']"))
    attest("route", "diff", *refusing, *head, status=1)
    assert attest.json("route", "diff", *refusing, *head, *known)["counts"]["still-wrong"] == 9
    attest("route", "diff", "--base", numpy("hash=0"), *head, *known, status=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"triger": {}}, "causes[0].triger"),
        ({"trigger": {"skv": 3}}, "is it Skv?"),
        ({"trigger": {"scale": "=<0"}}, 'trigger.scale: "=<0" is not a number'),
        ({"trigger": {}}, "the condition is empty"),
        ({"trigger": None}, "it would explain nothing"),
        ({"symptoms": ["nan"]}, "not a kind of finding"),
        ({"kernels": "("}, "not a regular expression"),
        ({"id": "../x"}, "an id has only"),
        ({"id": "other"}, "also the id of an earlier cause"),
    ],
)
def test_a_bad_entry_is_named(attest, tmp_path, change, message):
    entry = {"id": "a", "symptoms": ["crash"], "kernels": "", "trigger": {"Sq": 1}}
    known = write_known(tmp_path / "known.json", entry | change, entry | {"id": "other"})
    assert message in attest("fuzz", "--cases", 1, *known, "--out", "run", status=2).stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("sample", ["campaign-v1", "campaign-v3"])
def test_a_stored_known_file_keeps_its_entries_and_notes(attest, tmp_path, sample):
    stored = json.loads((SAMPLES / sample / "known.json").read_text())
    entries = stored.get("causes") or stored["findings"]
    entries[0]["note"] = "seen in May"
    (tmp_path / "known.json").write_text(json.dumps(stored))
    attest("fuzz", *FAULTY, "--cases", 3, "--known", "known.json", "--out", "run", status=None)
    kept = causes(tmp_path / "run")
    assert [kept[entry["id"]]["note"] for entry in entries] == [entry["note"] for entry in entries]


def test_a_stored_cause_explains_its_fault(attest):
    attest("check", SAMPLES / "campaign-v3/findings", *FAULTY[:2], "--known", SAMPLES / "campaign-v3/known.json")


def test_the_needs_of_a_version_1_entry_are_its_trigger(attest, tmp_path):
    stored = json.loads((SAMPLES / "campaign-v1/known.json").read_text())
    check = ("check", SAMPLES / "campaign-v1/findings", *FAULTY[:2], "--known")
    # These entries list needs, such as a block mask, without which the fault still shows.
    assert "in the case without the trigger" in attest(*check, SAMPLES / "campaign-v1/known.json", status=1).stdout
    stored["findings"] = [entry | {"needs": ["window"]} for entry in stored["findings"]]
    (tmp_path / "known.json").write_text(json.dumps(stored))
    attest(*check, "known.json")


def test_a_version_3_campaign_is_reported(attest, tmp_path):
    stored = shutil.copytree(SAMPLES / "campaign-v3", tmp_path / "stored")
    report = attest.json("report", stored, status=1)
    assert (report["findings"][0]["trigger"], sum(report["counts"].values())) == ("window", 30)


def test_aiters_shipped_causes_tell_two_leaks_apart(attest, aiter_dir):
    flags = ("--engine", f"aiter:{aiter_dir}", "--known", AITER_KNOWN)
    found = attest.json("check", GREEN / "paged-255-keys.json", *flags)["findings"]
    assert {finding["id"] for finding in found} == {"paged-241-keys", "wait-paged"}


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
def test_aiters_shipped_causes_explain_cases_whose_triggers_are_hard_to_remove(attest, aiter_dir, arch):
    cases = sorted((ROOT / "tests/data/aiter-known").glob(f"{arch}-*.json"))
    report = attest.json("check", *cases, "--engine", f"aiter:{aiter_dir}", "--arch", arch, "--known", AITER_KNOWN)
    assert report["counts"]["fail"] == len(cases) > 0
