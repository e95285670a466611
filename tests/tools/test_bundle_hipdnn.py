"""attest bundle on hipDNN's files, which NumPy and PyTorch read and write independently."""

import json
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from conftest import ROOT

TYPES = {"float": torch.float32, "half": torch.float16, "bfloat16": torch.bfloat16, "fp8_e4m3": torch.float8_e4m3fn}


class HipdnnBundle:
    def __init__(self, graph_file):
        self.stem = str(graph_file).removesuffix(".json")
        graph = json.loads(graph_file.read_text())
        (node,) = graph["nodes"]
        by_uid = {tensor["uid"]: tensor for tensor in graph["tensors"]}
        ports = node["inputs"] | node["outputs"]
        self.tensors = {port.removesuffix("_tensor_uid"): by_uid[uid] for port, uid in ports.items() if uid is not None}

    def file(self, port):
        return f"{self.stem}.tensor{self.tensors[port]['uid']}.bin"

    def image(self, port):
        return torch.from_numpy(np.fromfile(self.file(port), np.uint8)).view(TYPES[self.tensors[port]["data_type"]])

    def read(self, port):
        return self.image(port).double().as_strided(self.tensors[port]["dims"], self.tensors[port]["strides"])

    def write(self, port, values):
        """For a packed [B,H,S,D] tensor."""
        values.detach().to(TYPES[self.tensors[port]["data_type"]]).contiguous().view(torch.uint8).numpy().tofile(
            self.file(port)
        )


def hashes(report):
    return [entry["content_hash"] for entry in report["bundles"]]


def test_every_upstream_graph_goes_to_hdf5_out_and_back(attest, tmp_path, hipdnn_graphs):
    made = attest.json("bundle", "generate", hipdnn_graphs, "--out", "first")
    assert made["counts"]["written"] == 20
    attest("bundle", "export", "first", "--out", "files")
    assert sorted(hashes(attest.json("bundle", "import", "files", "--out", "second"))) == sorted(hashes(made))

    for path in (tmp_path / "first").rglob("*.h5"):
        name = path.relative_to(tmp_path / "first")
        files = HipdnnBundle(tmp_path / "files" / name.with_suffix(".json"))
        with h5py.File(path) as first, h5py.File(tmp_path / "second" / name) as second:
            for port, image in first["inputs"].items():
                exported = np.fromfile(f"{files.stem}.tensor{image.attrs['uid']}.bin", image.dtype)
                assert image[...].tobytes() == exported.tobytes() == second["inputs"][port][...].tobytes()
            port = "o" if "o" in first["expected"] else "dq"
            if "ragged_offset_tensor_uid" not in files.tensors[port]:
                limits = torch.finfo(TYPES[files.tensors[port]["data_type"]])
                wanted = first["expected"][port]["values"][0].clip(limits.min, limits.max)
                np.testing.assert_allclose(files.read(port)[0], wanted, limits.eps / 2, limits.tiny * limits.eps)


def export(attest, folder, **recipe):
    recipe |= {"name": "G", "heads": [2, 2, 2], "head_sizes": [16, 16], "max_queries": 200, "max_keys": 200}
    (folder / "r.json").write_text(json.dumps({"format": "attest-recipes", "version": 1, "bundles": [recipe]}))
    attest("bundle", "export", "r.json", "--out", "files")
    return HipdnnBundle(folder / "files" / "G.json")


def write_pytorchs_outputs(files, window, scale):
    """As hipDNN's generators do: fp32 throughout, gradients by autograd, and rounding only for the files."""
    q, k, v = (files.read(port).float().requires_grad_() for port in "qkv")
    visible = torch.ones(200, 200, dtype=torch.bool).tril().triu(1 - window)
    scores = (scale * q @ k.mT).masked_fill(~visible, -torch.inf)
    output = scores.softmax(3) @ v
    files.write("o", output)
    if "do" in files.tensors:
        files.write("stats", scores.logsumexp(3, keepdim=True))
        for port, gradient in zip("qkv", torch.autograd.grad(output, (q, k, v), files.read("do").float()), strict=True):
            files.write("d" + port, gradient)


@pytest.mark.parametrize("features", [[], ["backward"]])
def test_verify_judges_pytorchs_outputs_and_names_the_reading(attest, tmp_path, features):
    files = export(attest, tmp_path, features=features, attributes={"left_bound": 128, "right_bound": 0})
    write_pytorchs_outputs(files, 128, 1)
    assert ("as autograd's do" in attest("bundle", "verify", "files").stdout) == ("backward" in features)

    write_pytorchs_outputs(files, 129, 1)
    assert "were made with a window one key too wide" in attest("bundle", "verify", "files", status=1).stdout
    attest("bundle", "import", "files", "--out", "set", status=1)
    assert not (tmp_path / "set").exists()
    attest("bundle", "import", "files", "--out", "set", "--older-left-bound")
    attest("bundle", "verify", "set")

    write_pytorchs_outputs(files, 128, 1 / 4)
    assert "were made with 1/sqrt(D) as the default scale" in attest("bundle", "verify", "files", status=1).stdout


def test_verifying_nothing_is_no_pass(attest, tmp_path):
    export(attest, tmp_path)
    for path in tmp_path.glob("files/*.bin"):
        path.unlink()
    assert "it stores no outputs" in attest("bundle", "verify", "files", status=3).stdout


@pytest.mark.parametrize("ports", [["q"], ["stats"], ["o", "stats"], ["q", "k", "v"]])
def test_a_bundle_that_lacks_only_some_files_is_invalid(attest, tmp_path, ports):
    files = export(attest, tmp_path, features=["stats"])
    assert "not looked at" not in attest("bundle", "verify", "files").stdout
    for port in ports:
        Path(files.file(port)).unlink()
    for command in (["verify"], ["import", "--out", "set"]):
        output = attest("bundle", *command, "files", status=2).stdout
        assert all(Path(files.file(port)).name in output for port in ports)


def test_check_says_that_it_does_not_look_at_stored_outputs(attest, tmp_path):
    files = export(attest, tmp_path)
    files.write("o", files.read("o") + 1)
    check = ("check", "files", "--engine", "reference", "--quick")
    assert "`attest bundle verify` judges them" in attest(*check).stdout
    attest("bundle", "verify", "files", status=1)
    Path(files.file("o")).unlink()
    assert "bundle verify" not in attest(*check).stdout


@pytest.mark.parametrize("copies", [0, 1, 200])
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_output_that_cannot_be_written_is_an_error(attest, tmp_path, flags, copies):
    export(attest, tmp_path)
    arguments = ["bundle", "diff", "--readings", *["files"] * copies, *flags] if copies else ["--version"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            attest.command(*arguments), cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert (done.returncode, done.stderr) == (2, "attest: standard output: cannot write: No space left on device\n")


def test_export_refuses_a_softcap(attest, tmp_path):
    recipe = {"name": "G", "attributes": {"attest_softcap": 30}}
    (tmp_path / "r.json").write_text(json.dumps({"format": "attest-recipes", "version": 1, "bundles": [recipe]}))
    assert "hipDNN has no such attribute" in attest("bundle", "export", "r.json", "--out", "files", status=2).stdout


@pytest.mark.parametrize(
    ("attributes", "edit"),
    [
        ({}, "set attn_scale_value to 0.25"),
        ({"attn_scale_value": 1, "left_bound": 199}, "set left_bound to 200"),
        ({"attn_scale_value": 1, "left_bound": 200}, None),
    ],
)
def test_diff_lists_disputed_readings(attest, tmp_path, attributes, edit):
    export(attest, tmp_path, attributes=attributes)
    output = attest("bundle", "diff", "--readings", "files", status=1 if edit else 0).stdout
    assert (edit or "1 same") in output


def test_stored_outputs_that_no_bound_can_judge_are_no_pass(attest):
    attest("bundle", "export", ROOT / "tests/data/green/overflow.json", "--out", "files")
    assert "was not judged" in attest("bundle", "verify", "files", status=3).stdout
