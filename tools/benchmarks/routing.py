"""Recording both sides of a request space to files and comparing them, as three runs of the program."""

import json
from collections.abc import Iterator

from benchmarks.harness import Bench, Row, Timer, run_program, torch_sdpa

REQUESTS = 18144
BLOCK = {
    "batch": [1, 2],
    "heads": [[8, 2]],
    "lengths": [[1, 8], [1, 300], [2, 4], 4, [4, 2], 64, [197, 400], [200, 1000], 256],
    "head_size": [64, 128, 192],
    "type": ["bfloat16", "half"],
    "storage": ["dense", "ragged", "paged"],
    "alignment": ["top-left", "bottom-right"],
    "left_bound": [None, 1, 2, 3, 64, 128, 4096],
    "right_bound": [None, 0, 1, 16],
}


def gate(bench: Bench, engine: str, times: int, peaks: list[float]) -> Timer:
    space, base, head = (bench.scratch / f"{name}-{times}.json" for name in ("space", "base", "head"))
    # More scales make more requests of the same sizes.
    block = BLOCK | {"scale": [2.0**-index for index in range(times)]}
    space.write_text(json.dumps({"format": "attest-route-space", "version": 1, "blocks": [block]}))
    jobs = ("--jobs", str(bench.threads))

    def timer() -> float:
        record = ("route", "record", "--engine", engine, "--space", str(space), *jobs)
        runs = [run_program([bench.attest, *record, "--out", out]) for out in (base, head)]
        runs.append(run_program([bench.attest, "route", "diff", "--base", base, "--head", head, *jobs, "--json"]))
        if json.loads(runs[-1].stdout)["counts"]["unchanged"] != times * REQUESTS:
            raise RuntimeError(f"the diff did not compare {times * REQUESTS} requests")
        peaks.extend(each.peak_mib for each in runs)
        return sum(each.seconds for each in runs)

    return timer


def run(bench: Bench) -> Iterator[Row]:
    for name, engine in {"builtin": "builtin", "AITER": bench.aiter}.items():
        if engine is None:
            continue
        peaks: list[float] = []
        peer, once, tenfold = bench.race(torch_sdpa(), gate(bench, engine, 1, peaks), gate(bench, engine, 10, peaks))
        what = f"routing, {name}, two records of {REQUESTS:,} requests and their diff"
        yield Row(what, f"{once:.2f} s, {once / peer:.2f}x PyTorch's fp64 math SDPA", "at most 1x", once <= peer)
        measured = f"{tenfold / once:.1f}x the time, {max(peaks):.0f} MiB"
        met = tenfold <= 12 * once and max(peaks) < 1024
        yield Row(f"routing, {name}, ten times the requests", measured, "at most 12x, under 1 GiB", met)
