"""Times the reference beside PyTorch's fp64 attention and DGEMM, on one GPU in one run.

python tools/benchmarks/gpu/compare.py build/attest_time_reference
"""

import json
import subprocess
import sys
from collections.abc import Callable

import torch

SHAPE = (2, 32, 4096, 128)
LONG_SHAPE = (1, 8, 131072, 128)
RUNS = 10


def seconds_of(work: Callable[[], object]) -> float:
    work()
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(RUNS):
        work()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) / 1000 / RUNS


def dgemm_rate() -> float:
    size = 8192
    matrix = torch.randn(size, size, dtype=torch.float64, device="cuda")
    return 2 * size**3 / seconds_of(lambda: matrix @ matrix)


def pytorch_seconds(backward: bool, causal: bool) -> float:
    inputs = [torch.randn(SHAPE, dtype=torch.float64, device="cuda", requires_grad=backward) for _ in range(3)]

    def forward() -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=causal)

    if not backward:
        return seconds_of(forward)
    output = forward()
    gradient = torch.randn_like(output)
    return seconds_of(lambda: torch.autograd.grad(output, inputs, gradient, retain_graph=True))


def report(timer: str, shape: tuple[int, ...], backward: bool, causal: bool, dgemm: float) -> None:
    words = ["backward" if backward else "forward", "causal" if causal else "unmasked"]
    device = "hip" if torch.version.hip else "cuda"
    runs = RUNS if shape == SHAPE else 1
    ours = json.loads(subprocess.check_output([timer, device, *words, *map(str, shape), str(runs)]))
    batches, heads, length, head_size = shape
    operations = (5 if backward else 2) * 2 * batches * heads * length**2 * head_size / (2 if causal else 1)
    line = (
        f"{'x'.join(map(str, shape))} {' '.join(words)}: {1000 * ours['seconds']:.1f} ms, "
        f"{ours['bytes'] / 2**30:.2f} GiB, {operations / ours['seconds'] / dgemm:.0%} of DGEMM"
    )
    if shape == SHAPE:
        theirs = pytorch_seconds(backward, causal)
        torch.cuda.empty_cache()
        line += f"; PyTorch {1000 * theirs:.1f} ms, {theirs / ours['seconds']:.2f} times as long"
    print(line, flush=True)


def main(timer: str) -> None:
    dgemm = dgemm_rate()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, DGEMM {dgemm / 1e12:.1f} TFLOP/s")
    for backward in (False, True):
        for causal in (False, True):
            report(timer, SHAPE, backward, causal, dgemm)
        report(timer, LONG_SHAPE, backward, True, dgemm)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
