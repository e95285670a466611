"""Executing AITER's bf16 forward kernel at 1x8x2048x128, against PyTorch's fp64 math SDPA."""

from collections.abc import Iterator

from benchmarks.harness import LENGTH, Bench, Row, torch_sdpa


def run(bench: Bench) -> Iterator[Row]:
    if not bench.aiter:
        yield Row("executor", "skipped: AITER_ASM_DIR is not set")
        return
    for arch in ("gfx942", "gfx950"):
        kernel = ("open", LENGTH, bench.aiter, arch)
        peer, checked, sanitized, one, two = bench.race(
            torch_sdpa(),
            bench.stage_timer("execute", bench.threads, *kernel),
            bench.stage_timer("sanitize", bench.threads, *kernel),
            bench.stage_timer("execute", 1, *kernel),
            bench.stage_timer("execute", 2, *kernel),
        )
        for checks, ours, limit in (("bounds and waits", checked, 1), ("every sanitizer", sanitized, 3)):
            measured = f"{ours / peer:.2f}x PyTorch math's time ({ours:.2f} s, {peer:.2f} s)"
            yield Row(f"executor, {arch}, {checks}", measured, f"at most {limit}x", ours <= limit * peer)
        yield Row(f"executor, {arch}, two threads", f"{one / two:.2f}x one", "at least 1.7x", one >= 1.7 * two)
        peak = bench.stage("execute", bench.threads, *kernel).peak_mib
        yield Row(f"executor, {arch}, memory", f"{peak:.0f} MiB", "under 1 GiB", peak < 1024)
