"""`attest bundle generate` and `verify` at 1x8x2048x128, against a script of PyTorch in fp64 and h5py."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import h5py
import torch

from benchmarks.harness import HEAD_SIZE, HEADS, LENGTH, Bench, Row, Timer, run_program, timed

SHAPE = (1, HEADS, LENGTH, HEAD_SIZE)
FILTERS = {"shuffle": True, "compression": "gzip", "compression_opts": 1, "fletcher32": True}
CHUNK_BYTES = 256 << 10
TARGET = 1.5


def attention(inputs: list[torch.Tensor]) -> torch.Tensor:
    return torch.nn.functional.scaled_dot_product_attention(*(tensor.double() for tensor in inputs))


def script_generates(path: Path) -> None:
    inputs = [(2 * torch.rand(SHAPE) - 1).bfloat16() for _ in "qkv"]
    arrays = [tensor.view(torch.uint16).numpy() for tensor in inputs] + [attention(inputs).numpy()]
    with h5py.File(path, "w") as file:
        for name, array in zip("qkvo", arrays, strict=True):
            chunks = (1, 1, CHUNK_BYTES // (HEAD_SIZE * array.itemsize), HEAD_SIZE)
            file.create_dataset(name, data=array, chunks=chunks, **FILTERS)


def script_verifies(path: Path) -> None:
    with h5py.File(path) as file:
        inputs = [torch.from_numpy(file[name][...]).view(torch.bfloat16) for name in "qkv"]
        stored = torch.from_numpy(file["o"][...])
    if not torch.allclose(attention(inputs), stored, rtol=1e-9, atol=1e-12):
        raise RuntimeError("the script's own file does not verify")


def run(bench: Bench) -> Iterator[Row]:
    recipe = {
        "name": "bench",
        "heads": [HEADS] * 3,
        "head_sizes": [HEAD_SIZE] * 2,
        "max_queries": LENGTH,
        "max_keys": LENGTH,
        "attributes": {"attn_scale_value": 1 / math.sqrt(HEAD_SIZE)},
    }
    recipes = bench.scratch / "recipes.json"
    recipes.write_text(json.dumps({"format": "attest-recipes", "version": 1, "bundles": [recipe]}))
    theirs = bench.scratch / "script.h5"

    # attest is timed as a whole process; the script is spared Python's start and its imports.
    def compare(verb: str, arguments: list[str | Path], script: Timer) -> Row:
        command = [bench.attest, "bundle", verb, *arguments, "--jobs", str(bench.threads)]
        peer, ours = bench.race(script, lambda: run_program(command).seconds)
        measured = f"{ours / peer:.2f}x the script's time ({ours * 1000:.0f} ms, {peer * 1000:.0f} ms)"
        return Row(f"bundle {verb}", measured, f"at most {TARGET:g}x", ours <= TARGET * peer)

    yield compare("generate", [recipes, "--out", bench.scratch, "--force"], timed(lambda: script_generates(theirs)))
    yield compare("verify", [bench.scratch / "bench.h5"], timed(lambda: script_verifies(theirs)))
