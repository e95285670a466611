"""What the benchmarks share: attest's programs, PyTorch as the peer, and timing side by side."""

import argparse
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

HEADS = 8
LENGTH = 2048
HEAD_SIZE = 128
WINDOW = 256

Timer = Callable[[], float]
"""Does some work once and returns the seconds that count."""


@dataclass(frozen=True)
class Row:
    """One line of the table that tools/bench prints."""

    what: str
    measured: str
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class Finished:
    stdout: str
    seconds: float
    peak_mib: float


def run_program(command: Sequence[str | Path], statuses: Sequence[int] = (0,)) -> Finished:
    """The peak memory is that of the largest process, the program's children included."""
    # A child's ru_maxrss starts from that of its parent, which holds PyTorch; GNU time is a small parent.
    read_end, write_end = os.pipe()
    start = time.perf_counter()
    done = subprocess.run(
        ["time", "-f", "%M", "-o", f"/dev/fd/{write_end}", *command],
        capture_output=True,
        text=True,
        pass_fds=[write_end],
        check=False,
    )
    seconds = time.perf_counter() - start
    os.close(write_end)
    with os.fdopen(read_end) as report:
        peak_kib = int(report.read().split()[-1])
    if done.returncode not in statuses:
        raise RuntimeError(f"{command[0]} ended with status {done.returncode}:\n{done.stderr}")
    return Finished(done.stdout, seconds, peak_kib / 1024)


def timed(work: Callable[[], object]) -> Timer:
    def timer() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return timer


def torch_sdpa(backend: SDPBackend = SDPBackend.MATH, graph: str = "open") -> Timer:
    """PyTorch in fp64 at 1x8x2048x128. `graph` is open, causal, window or backward (which times only that pass)."""
    q, k, v = (
        torch.randn(1, HEADS, LENGTH, HEAD_SIZE, dtype=torch.float64, requires_grad=graph == "backward")
        for _ in range(3)
    )
    mask = torch.ones(LENGTH, LENGTH, dtype=torch.bool).tril().triu(1 - WINDOW) if graph == "window" else None

    def forward() -> torch.Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, is_causal=graph == "causal")

    if graph != "backward":
        return timed(forward)
    output = forward()
    gradient = torch.randn_like(output)
    return timed(lambda: torch.autograd.grad(output, (q, k, v), gradient, retain_graph=True))


@dataclass(frozen=True)
class Bench:
    build: Path
    scratch: Path
    threads: int
    rounds: int
    hsa: Path | None
    """AITER's kernels, if they are at hand."""
    options: argparse.Namespace

    @property
    def aiter(self) -> str | None:
        """The engine's name on the command line."""
        return f"aiter:{self.hsa}" if self.hsa else None

    @property
    def attest(self) -> Path:
        return self.build / "attest"

    def race(self, *timers: Timer) -> list[float]:
        """The best time of each. They take turns, so that a busy spell of the machine hits them alike."""
        times = [[timer() for timer in timers] for _ in range(self.rounds)]
        return [min(column) for column in zip(*times, strict=True)]

    def stage(self, *arguments: object) -> Finished:
        """Runs stages.cpp, which prints the seconds of one stage of a check."""
        return run_program([self.build / "tools" / "attest_stages", *map(str, arguments)])

    def stage_timer(self, *arguments: object) -> Timer:
        return lambda: float(self.stage(*arguments).stdout)
