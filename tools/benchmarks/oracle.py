"""The fast oracle at 1x8x2048x128, against the faster of PyTorch's two fp64 CPU backends."""

from collections.abc import Iterator

from torch.nn.attention import SDPBackend

from benchmarks.harness import LENGTH, Bench, Row, torch_sdpa

TARGETS: dict[str, dict[str, float]] = {
    "open": {"values": 1.5, "bounds": 1.0},
    "causal": {"values": 1.5, "bounds": 1.0},
    "window": {"values": 4.0, "bounds": 4.0},
    "backward": {"values": 1.0, "bounds": 1.0},
}


def run(bench: Bench) -> Iterator[Row]:
    for graph, targets in TARGETS.items():
        math, fused, *times = bench.race(
            torch_sdpa(SDPBackend.MATH, graph),
            torch_sdpa(SDPBackend.FLASH_ATTENTION, graph),
            *(bench.stage_timer(stage, bench.threads, graph, LENGTH) for stage in targets),
        )
        peer = min(math, fused)
        for (stage, target), ours in zip(targets.items(), times, strict=True):
            what = f"oracle, {graph}, {'values with bounds' if stage == 'bounds' else 'values alone'}"
            measured = f"{peer / ours:.2f}x PyTorch's speed ({ours * 1000:.0f} ms, {peer * 1000:.0f} ms)"
            yield Row(what, measured, f"at least {target:g}x", peer >= target * ours)

    short, long = (bench.stage("bounds", bench.threads, "causal", length).peak_mib for length in (LENGTH, 10 * LENGTH))
    measured = f"{long / short:.1f}x ({long:.0f} MiB, {short:.0f} MiB)"
    yield Row("oracle, memory at ten times the length", measured, "at most 10x", long <= 10 * short)
