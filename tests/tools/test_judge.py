"""`attest judge`, on files in the forms in which people save tensors."""

import json
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch
from attention import attend, randn
from attest.judge.command import main
from conftest import ROOT

Q, K, V = randn(*[(2, 3, 20, 16)] * 3)
RIGHT = {"q": Q, "k": K, "v": V, "out": attend(Q, K, V, window=(-1, 0))[0].bfloat16()}
WRONG = RIGHT | {"out": RIGHT["out"] * 1.05}


@pytest.fixture
def judge(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        found = main(words)
        text = "".join(capsys.readouterr())
        assert found == status, text
        return text

    return run


def npz(convert, *flags):
    def save(tensors):
        np.savez_compressed("dump.npz", **{name: convert(each) for name, each in tensors.items()})
        return "dump.npz", "--causal", *flags

    return save


def loose_files(tensors):
    Path("dump").mkdir(exist_ok=True)
    Path("dump/notes.txt").write_text("not a tensor")
    for name, each in zip(("Query", "KEY", "value", "O"), tensors.values(), strict=True):
        with open(f"dump/{name}.NPY", "wb") as file:
            np.save(file, each.float().numpy().astype(ml_dtypes.bfloat16))
    return "dump", "--causal"


def lone_tensors(tensors):
    torch.save(tensors["q"], "q.pt")
    safetensors.torch.save_file({"tensor": tensors["k"]}, "k.safetensors")
    np.savez("v.npz", tensors["v"].view(torch.int16).numpy())
    torch.save([tensors["q"], tensors["out"]], "result.pth")
    return "q.pt", "k.safetensors", "--causal", "v.npz", "out=result.pth:1", "--type", "BF16"


def nested_pt(tensors):
    inputs = {name: torch.nn.Parameter(tensors[name].mT.contiguous().mT) for name in "qkv"}
    settings = {"causal": True, "softmax_scale": torch.tensor(0.25), "attn_mask": None, "window_size": (-1, -1)}
    torch.save({"inputs": inputs, "kwargs": settings, "output": tensors["out"]}, "dump.pt")
    return ("dump.pt",)


def legacy_pt(tensors):
    torch.save(tensors, "dump.pt", _use_new_zipfile_serialization=False)
    return "dump.pt", "--causal"


def token_major_safetensors(tensors):
    named = {f"layers.0.{name}": each.transpose(1, 2).contiguous() for name, each in tensors.items()}
    safetensors.torch.save_file(named | {"is_causal": torch.tensor(True)}, "dump.safetensors")
    return "dump.safetensors", "--layout", "BSHD"


def npz_with_settings(tensors):
    arrays = {name: each.float().numpy() for name, each in tensors.items()}
    np.savez("dump.npz", **arrays, causal=True, dtype="bfloat16", window_size=(19, 0), scale=[0.25])
    return ("dump.npz",)


@pytest.mark.parametrize(
    "save",
    [
        npz(lambda each: each.float().numpy(), "--type", "bf16"),
        npz(lambda each: np.asfortranarray(each.double().numpy().astype(">f8")), "--type", "bfloat16"),
        npz(lambda each: each.view(torch.int16).numpy().astype(">u2"), "--type", "torch.bfloat16"),
        loose_files,
        lone_tensors,
        nested_pt,
        legacy_pt,
        token_major_safetensors,
        npz_with_settings,
    ],
)
def test_every_form_gives_the_result_of_a_clean_file(judge, save):
    for tensors, status in ((RIGHT, 0), (WRONG, 1)):
        torch.save(tensors, "clean.pt")
        clean = json.loads(judge("clean.pt", "--causal", "--json", status=status))
        assert json.loads(judge(*save(tensors), "--json", status=status))["outputs"] == clean["outputs"]


def test_an_ambiguous_file_names_the_cause(judge):
    assert "would pass with --type bfloat16" in judge(*npz(lambda each: each.float().numpy())(RIGHT), status=2)
    assert "--type" in judge(*npz(lambda each: each.view(torch.int16).numpy())(RIGHT), status=2)
    assert "would pass with --layout bshd" in judge(token_major_safetensors(RIGHT)[0], status=2)
    assert "would pass with --causal" in judge(legacy_pt(RIGHT)[0], status=1)
    torch.save(tuple(RIGHT.values()), "tuple.pt")
    assert "as in q=tuple.pt:0" in judge("tuple.pt", status=2)
    judge("q=tuple.pt:0", "k=tuple.pt:1", "v=tuple.pt:2", "out=tuple.pt:3", "--causal")


def test_no_entry_is_passed_over_in_silence(judge):
    torch.save(RIGHT | {"my_dq\x1b[2J": Q}, "dump.pt")
    assert r"does not know my_dq\x1b[2J" in judge("dump.pt", "--causal", status=2)
    judge("dump.pt", "--causal", "--ignore", "my_dq\x1b[2J")
    torch.save(RIGHT | {"O": WRONG["out"]}, "dump.pt")
    assert "out is given twice" in judge("dump.pt", "--causal", status=2)
    torch.save({"q": Q, "k": K, "v": V}, "dump.pt")
    assert "there is no out" in judge("dump.pt", status=2)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_no_file_runs_code(judge):
    torch.save(RIGHT | {"scale": Trap()}, "dump.pt")
    np.save("dump.npy", {"q": Trap()})
    np.savez("dump.npz", q=np.array([Trap()]))
    Path("plain.npy").write_bytes(pickle.dumps(Trap()))
    for name in ("dump.pt", "dump.npy", "dump.npz", "plain.npy"):
        assert f"{name}: cannot be read: it holds" in judge(name, status=2)
    assert not Path("sprung").exists()
    pickle.loads(Path("plain.npy").read_bytes())
    assert Path("sprung").exists()


@pytest.mark.parametrize(
    "save", [npz(lambda each: each.float().numpy()), legacy_pt, nested_pt, token_major_safetensors]
)
def test_a_damaged_file_is_named(judge, save):
    path = Path(save(RIGHT)[0])
    whole = path.read_bytes()
    for kept in (0, 5, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:kept])
        assert f"attest: {path}: cannot be read" in judge(str(path), status=2)


def test_an_output_that_cannot_be_judged_is_status_3(judge):
    torch.save({"q": Q, "k": K, "value": V, "out": RIGHT["out"]}, "dump.pt")
    torch.save(V * torch.nan, "nan.pt")
    assert "could not be judged" in judge("dump.pt", "--causal", "v=nan.pt", "--ignore", "value", status=3)


def test_the_frozen_sample_opens(attest):
    report = attest.json("judge", ROOT / "tests/samples/tensors-v1.npz", status=1)
    assert {name: each["wrong"] for name, each in report["outputs"].items()} == {"out": 1, "lse": 0}
