"""AITER's bf16 forward kernel at 1x8x2048x128: a whole check and one run, in units of PyTorch's fp64 math SDPA."""

from collections.abc import Iterator

import torch

from benchmarks.aiter_tree import ARCHS
from benchmarks.harness import HEAD_SIZE, HEADS, LENGTH, Bench, Row, Timer, run_program, timed, torch_sdpa

CHECK_UNITS = 2
RUN_UNITS = 0.33


def fma_limit() -> Timer:
    """As many fp32 multiply-adds as the graph has, in one square product, which a BLAS does near the host's limit."""
    left, right = torch.randn(LENGTH, 2 * HEADS * HEAD_SIZE), torch.randn(2 * HEADS * HEAD_SIZE, LENGTH)
    result = torch.empty(LENGTH, LENGTH)
    return timed(lambda: torch.mm(left, right, out=result))


def whole_check(bench: Bench, arch: str) -> Timer:
    flags = ("--shape", f"1x{HEADS}x{LENGTH}x{HEAD_SIZE}", "--engine", str(bench.aiter), "--arch", arch)
    return lambda: run_program([bench.attest, "check", *flags, "--jobs", str(bench.threads)]).seconds


def run(bench: Bench) -> Iterator[Row]:
    if not bench.aiter:
        yield Row("executor", "skipped: AITER_ASM_DIR is not set")
        return
    for arch in ARCHS:
        kernel = ("open", LENGTH, bench.aiter, arch)
        unit, limit, check, plain, sanitized, one, two = bench.race(
            torch_sdpa(),
            fma_limit(),
            whole_check(bench, arch),
            bench.stage_timer("execute", bench.threads, *kernel),
            bench.stage_timer("sanitize", bench.threads, *kernel),
            bench.stage_timer("execute", 1, *kernel),
            bench.stage_timer("execute", 2, *kernel),
        )
        measured = f"{check / unit:.2f} units ({check:.2f} s, {unit:.2f} s)"
        yield Row(f"default check, {arch}", measured, f"at most {CHECK_UNITS}", check <= CHECK_UNITS * unit)
        measured = f"{plain / unit:.2f} units, {limit / plain:.0%} of the FMA limit"
        yield Row(f"executor, {arch}, one run", measured, f"at most {RUN_UNITS}", plain <= RUN_UNITS * unit)
        yield Row(f"executor, {arch}, every sanitizer", f"{sanitized / unit:.2f} units")
        yield Row(f"executor, {arch}, two threads", f"{one / two:.2f}x one", "at least 1.8x", one >= 1.8 * two)

    short, long = (
        bench.stage("sanitize", bench.threads, "open", size, bench.aiter, "gfx950") for size in (1024, 10240)
    )
    time, memory = float(long.stdout) / float(short.stdout), long.peak_mib / short.peak_mib
    measured = f"{time:.0f}x the time, {memory:.1f}x the memory ({long.peak_mib:.0f} MiB)"
    yield Row("executor, ten times the length", measured, "at most 100x and 10x", time <= 100 and memory <= 10)
