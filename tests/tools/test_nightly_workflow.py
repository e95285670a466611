"""tools/templates/nightly.yml. Its own steps run here, night after night, on the built-in engine."""

import json
import shutil
from types import SimpleNamespace

import pytest
from workflows import lint, load, run_step

JOB = load("nightly.yml")["jobs"]["fuzz"]
FAULTY = "builtin:fault=stats-in-base-2"
EMPTY = {"format": "attest-known", "version": 2, "causes": []}


class Nights:
    """Each night has a fresh workspace. Only the repository and the cache last."""

    def __init__(self, attest, folder):
        self.program, self.folder, self.number = attest.path, folder, 0
        self.cache = folder / "cache"
        (folder / "kernels/attest").mkdir(parents=True)

    def commit(self, name, document):
        (self.folder / "kernels/attest" / name).write_text(json.dumps(document))

    def accept(self, causes):
        self.commit("known-gfx942.json", EMPTY | {"causes": causes})

    def run(self, engine, cases=1):
        self.number += 1
        workspace = self.folder / str(self.number)
        for folder in ("attest/build", "attest/kernels/engines/aiter"):
            (workspace / folder).mkdir(parents=True)
        (workspace / "attest/build/attest").symlink_to(self.program)
        (workspace / "attest/kernels/engines/aiter/known.json").write_text(json.dumps(EMPTY))
        (workspace / "kernels").symlink_to(self.folder / "kernels")
        if self.cache.exists():
            shutil.copytree(self.cache, workspace / "carried")

        def step(name, **variables):
            settings = {"ARCH": "gfx942", "ENGINE": engine, "LIMIT": f"--cases={cases}"}
            return run_step(JOB, name, workspace, GITHUB_RUN_NUMBER=self.number, **settings, **variables)

        join = step("Join the accepted causes and the carried ones")
        assert join.status == 0, join.log
        fuzz = step("Fuzz")
        if step("Carry the causes forward").status != 0:
            return SimpleNamespace(fuzz=fuzz.status, is_green=False)
        shutil.copytree(workspace / "carried", self.cache, dirs_exist_ok=True)
        review = step("Fail on what nobody has accepted", IS_LOST=join.outputs["lost"])
        reports = step("Write the reports")
        assert (reports.status, bool(reports.summary)) == (0, True)
        return SimpleNamespace(
            fuzz=fuzz.status,
            is_green=fuzz.status == review.status == 0,
            summary=review.summary,
            causes=json.loads((workspace / "run/known.json").read_text())["causes"],
        )


@pytest.fixture
def nights(attest, tmp_path):
    return Nights(attest, tmp_path)


@pytest.fixture
def found(nights):
    """The causes of a first night that meets the fault."""
    night = nights.run(FAULTY, cases=12)
    assert (night.fuzz, len(night.causes)) == (1, 1)
    return night.causes


def test_it_passes_actionlint():
    lint("nightly.yml")


def test_a_finding_fails_every_night_until_it_is_accepted(nights, found):
    for _ in range(2):
        night = nights.run(FAULTY)
        assert (night.fuzz, night.is_green) == (0, False)
        assert f"Nobody has accepted the finding `{found[0]['id']}`" in night.summary
    nights.accept(found)
    assert nights.run(FAULTY).is_green


def test_a_finding_may_be_accepted_under_another_id(nights, found):
    nights.accept([found[0] | {"id": "base-two"}])
    night = nights.run(FAULTY)
    assert (night.is_green, [cause["id"] for cause in night.causes]) == (True, ["base-two"])


def test_a_finding_that_is_fixed_needs_no_review(nights, found):
    assert nights.run("builtin").is_green
    assert nights.run("builtin").causes == []


def test_an_accepted_fault_that_was_fixed_and_comes_back_is_new(nights, found):
    nights.accept(found)
    assert nights.run("builtin").is_green
    assert nights.run(FAULTY, cases=12).fuzz == 1
    assert not nights.run(FAULTY).is_green


def test_a_night_that_does_not_start_forgets_nothing(nights, found):
    nights.commit("require.json", {"format": "misspelt"})
    assert nights.run(FAULTY).fuzz == 2
    (nights.folder / "kernels/attest/require.json").unlink()
    assert found[0]["id"] in nights.run(FAULTY).summary


def test_a_lost_cache_fails_one_night(nights):
    assert nights.run("builtin").is_green
    shutil.rmtree(nights.cache)
    night = nights.run("builtin")
    assert (night.is_green, "No earlier night" in night.summary) == (False, True)
    assert nights.run("builtin").is_green


def test_the_corpus_grows_from_night_to_night(nights):
    def corpus_after_a_night():
        nights.run("builtin", cases=3)
        kernels = json.loads((nights.cache / "corpus.json").read_text())["kernels"]
        return {(kernel, tuple(genes)) for kernel, entries in kernels.items() for genes in entries}

    assert set() < corpus_after_a_night() < corpus_after_a_night()


def test_unmet_requirements_are_not_green(nights):
    nights.commit("require.json", {"format": "attest-require", "version": 1, "kernels": ["absent"]})
    assert nights.run("builtin").fuzz == 3
