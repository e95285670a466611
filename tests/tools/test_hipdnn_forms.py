"""hipDNN's metadata about memory, and the other forms in which its engines state a graph."""

import json
import shutil

import numpy as np
import pytest
from conftest import ROOT

FORMS = ROOT / "tests/data/hipdnn"


def saved(attest, path):
    """The tensors of a case that the reference engine passes."""
    attest("check", path, "--engine", "reference", "--save-outputs", "saved")
    return {file.stem: np.load(file) for file in (attest.folder / "saved").rglob("*.npy")}


@pytest.mark.parametrize("name", ["rank3-stats", "recipe-kinds", "enum-upper-case.json", "start-offsets"])
def test_the_form_is_read(attest, name):
    assert attest.json("check", FORMS / name, "--engine", "reference")["counts"]["pass"] == 1


def test_an_alias_lies_in_its_owner(attest):
    tensors = saved(attest, FORMS / "aliases")
    assert np.array_equal(tensors["v"], tensors["k"][..., : tensors["v"].shape[-1]])


def test_a_start_offset_must_fit_the_declared_alignment(attest):
    graph = shutil.copytree(FORMS / "start-offsets", attest.folder / "graph") / "G.json"
    graph.write_text(graph.read_text().replace('"alignment": 2', '"alignment": 16'))
    assert "starts 2 bytes past a line" in attest("check", graph, "--engine", "reference", status=2).stdout


def test_running_sums_give_the_lengths(attest):
    tensors = saved(attest, FORMS / "cu-seq-len")
    assert np.isfinite(tensors["q"][:, 0, :, 0]).sum(-1).tolist() == [3, 2]
    assert np.isfinite(tensors["k"][:, 0, :, 0]).sum(-1).tolist() == [4, 3]


@pytest.mark.parametrize("sequences", [2, 3])
def test_a_q_of_one_batch_holds_the_sequences_of_its_table(attest, sequences):
    assert len(saved(attest, FORMS / f"paged-packed-q-{sequences}.json")["q"]) == sequences


def test_a_graph_that_is_only_to_be_accepted_is_routed_and_not_run(attest):
    broken = "builtin:fault=default-scale"
    assert "routed and not run" in attest("check", FORMS / "enforcement-level", "--engine", broken).stdout


def test_another_librarys_name_for_a_type_is_refused_with_hipdnns(attest):
    assert 'calls it "half"' in attest("check", FORMS / "type-float16.json", status=2).stdout


def test_first_keys_are_not_ignored_by_an_engine_that_lacks_them(attest):
    graph = FORMS / "window-with-first-keys.json"
    attest("check", graph, "--engine", "reference")
    assert "first-keys" in attest("check", graph, "--engine", "builtin", status=3).stdout


def test_rows_past_live_rows_are_not_compared_and_the_others_are(attest):
    bundle = {"name": "a", "features": ["padded"], "type": "float", "max_queries": 4, "max_keys": 3, "queries": [2]}
    recipes = {"format": "attest-recipes", "version": 1, "bundles": [bundle]}
    (attest.folder / "r.json").write_text(json.dumps(recipes))
    attest("bundle", "generate", "r.json", "--out", "golden")
    attest("bundle", "export", "golden", "--out", "files")
    (output,) = (attest.folder / "files").rglob("*.tensor22.bin")
    meta = output.with_name("a.meta.json")

    def spoil(row):
        values = np.fromfile(output, np.float32).reshape(4, -1)
        values[row] = 7
        values.tofile(output)

    spoil(3)
    attest("bundle", "verify", "files", status=1)
    meta.write_text(json.dumps({"format_version": 2, "live_rows": [{"uid": 22, "axis": 2, "lengths": 5}]}))
    attest("bundle", "verify", "files")
    spoil(1)
    attest("bundle", "verify", "files", status=1)
