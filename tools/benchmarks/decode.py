"""A whole decode step at the shapes of real models, with weights that are exact in fp8."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks.aiter_tree import ARCHS
from benchmarks.harness import Bench, Row, run_program

FP8 = {"gfx942": "fp8_e4m3_fnuz", "gfx950": "fp8_e4m3"}
MOST_SECONDS = 30
MOST_MIB = 2048


def step(heads: list[int], sizes: list[int], page_size: int) -> dict[str, Any]:
    scale = sizes[0] ** -0.5
    ones = {"kind": "sprinkled", "lo": 0, "hi": 0, "value": 1, "density": scale}
    paging = {"page_size": page_size, "shuffled": True}
    return {
        "name": "step", "batches": 8, "max_keys": 8192, "heads": heads, "head_sizes": sizes, "k_paging": paging,
        "v_paging": paging, "attributes": {"attn_scale_value": scale}, "output_type": "bfloat16",
        "inputs": {"q": ones, "k": ones, "descale_k": {"kind": "fixed", "value": math.log(2) / scale}},
    }  # fmt: skip


def models(arch: str) -> Mapping[str, tuple[dict[str, Any], str]]:
    """Each with the entry point that serves it."""
    one, cache = {"kind": "fixed", "value": 1}, {"type": FP8[arch], "block_rows": 1}
    llama, deepseek = step([64, 8, 8], [128, 128], 16), step([128, 1, 1], [576, 512], 1)
    llama["encodings"] = {"q": {"type": "bfloat16", "descale": "none"}, "k": cache, "v": cache}
    llama["inputs"] |= {"v": {"lo": 1, "hi": 6}, "descale_v": one}
    deepseek["inputs"] |= {"descale_q": one}
    return {
        "Llama-3-70B, fp8 cache": (llama | {"features": ["paged", "descale"]}, "plain"),
        "DeepSeek-V3, fp8": (deepseek | {"features": ["paged", "view", "descale"], "type": FP8[arch]}, "persistent"),
    }


def run(bench: Bench) -> Iterator[Row]:
    if not bench.aiter:
        yield Row("decode", "skipped: AITER_ASM_DIR is not set")
        return
    for arch in ARCHS:
        for name, (recipe, entry) in models(arch).items():
            file = bench.scratch / "step.json"
            file.write_text(json.dumps({"format": "attest-recipes", "version": 1, "bundles": [recipe]}))
            flags = [
                "--engine",
                bench.aiter,
                "--arch",
                arch,
                "--option",
                f"entry={entry}",
                "--jobs",
                str(bench.threads),
            ]
            done = run_program([bench.attest, "check", file, "--whole", "--json", *flags], statuses=(0, 1))
            (verdict,) = (verdict for verdict, count in json.loads(done.stdout)["counts"].items() if count)
            measured = f"{verdict} in {done.seconds:.0f} s and {done.peak_mib:.0f} MiB"
            is_met = done.seconds < MOST_SECONDS and done.peak_mib < MOST_MIB
            yield Row(f"{name}, {arch}", measured, f"under {MOST_SECONDS} s and {MOST_MIB} MiB", is_met)
