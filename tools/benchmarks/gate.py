"""The gate at its defaults on changes whose right verdict is known: broken kernels, real fixes and harmless edits."""

import functools
import itertools
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from benchmarks.aiter_tree import ARCHS, FAMILIES, Kernel, arch_of, kernels, overlay
from benchmarks.edits import BREAKING, HARMLESS
from benchmarks.harness import Bench, Row
from benchmarks.verdicts import Answer, gate

FIXES = (
    "864a98cbbb:gfx950/fmha_v3_fwd/fwd_hd128_bf16_group.co",
    "f044c9f750:gfx942/fmha_v3_fwd/MI300/fwd_hd128_bf16_rtna.co",
    "f1077c48c7:gfx950/fmha_v3_fwd/fwd_hd192_hd128_bf16.co",
    "28fc36f974:gfx950/fmha_v3_bwd/bwd_hd128_bf16_causal_br_a32_psskddv_group.co",
)


def compare(bench: Bench, hsa: Path, base: Mapping[str, bytes], head: Mapping[str, bytes], jobs: int) -> Answer:
    """Gates two copies of the tree, each with some files of one architecture replaced."""
    folder = Path(tempfile.mkdtemp(prefix="gate-", dir=bench.scratch))
    engines = overlay(hsa, folder / "base", base), overlay(hsa, folder / "head", head)
    first = next(iter(head))
    answer = gate(bench.attest, *engines, arch_of(first), folder / "report", jobs)
    print(f"{folder.name}: {first} and {len(head) - 1} more: exit {answer.status}", file=sys.stderr)
    return answer


def broken(bench: Bench, hsa: Path) -> Iterator[Row]:
    images: dict[str, dict[Kernel, bytes]] = {what: {} for what in BREAKING}
    for kernel in kernels(hsa):
        code = kernel.code(hsa)
        for what, edit in BREAKING.items():
            if (image := edit(code)) != code.image:
                images[what][kernel] = image
    for what, changed in images.items():
        # Kernels that share a route go into separate runs, so that none blocks for another's fault.
        blocked: Counter[str] = Counter()
        misses = []
        for batch in sorted({(kernel.arch, kernel.stage) for kernel in changed}):
            files = {kernel.name: image for kernel, image in changed.items() if (kernel.arch, kernel.stage) == batch}
            answer = compare(bench, hsa, {}, files, bench.threads)
            blocked.update(answer.verdict(name) for name in files if answer.blocks(name))
            misses += [
                Row(f"{name} {what}", answer.verdict(name), "blocks", False)
                for name in files
                if not answer.blocks(name)
            ]
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in blocked.most_common())
        yield Row(f"each kernel {what}", f"{blocked.total()} of {len(changed)} block ({verdicts})", "all", not misses)
        yield from misses


def fix(bench: Bench, hsa: Path, commit_and_file: str) -> Row:
    commit, name = commit_and_file.split(":")
    what = f"`{commit}`, {name}: reverted; applied"
    sides = []
    for revision in (f"{commit}^", commit):
        done = subprocess.run(["git", "-C", hsa, "show", f"{revision}:./{name}"], capture_output=True, check=False)
        if done.returncode:
            return Row(what, f"skipped: {done.stderr.decode().strip().splitlines()[-1]}")
        sides.append({name: done.stdout})
    before, after = sides
    reverted, applied = compare(bench, hsa, after, before, 1), compare(bench, hsa, before, after, 1)
    met = reverted.status == 1 and reverted.verdict(name) == "regression"
    met &= applied.verdict(name) not in ("regression", "no group")
    measured = "; ".join(f"{answer.verdict(name)}, exit {answer.status}" for answer in (reverted, applied))
    return Row(what, measured, "a regression; not one", met)


def fixes(bench: Bench, hsa: Path) -> Iterator[Row]:
    with ThreadPoolExecutor(bench.threads) as pool:
        yield from pool.map(functools.partial(fix, bench, hsa), (*FIXES, *bench.options.fix))


def harmless_edits(hsa: Path, seed: int) -> Iterator[tuple[str, str, bytes]]:
    """Each edit on a kernel of each family and on a helper pass: the edit's name, the kernel's, and the new file."""
    random = Random(seed)
    everything = kernels(hsa)
    pools = [[each for each in everything if each.family == family and each.stage == "main"] for family in FAMILIES]
    pools.append([each for each in everything if each.stage != "main"])
    for (what, edit), (index, pool) in itertools.product(HARMLESS.items(), enumerate(pools)):
        arch = ARCHS[(index + list(HARMLESS).index(what)) % len(ARCHS)]
        kernel = random.choice([each for each in pool if each.arch == arch])
        yield what, kernel.name, edit(kernel.code(hsa), random)


def harmless(bench: Bench, hsa: Path) -> Iterator[Row]:
    edits = list(harmless_edits(hsa, bench.options.seed))
    with ThreadPoolExecutor(bench.threads) as pool:
        answers = list(pool.map(lambda edit: compare(bench, hsa, {}, {edit[1]: edit[2]}, 1), edits))
    # With no group for the kernel, the gate did not see the edit, and its exit status says nothing.
    misses = [
        Row(f"{name} with {what}", f"{answer.verdict(name)}, exit {answer.status}", "exit 0", False)
        for (what, name, _), answer in zip(edits, answers, strict=True)
        if answer.status != 0 or not answer.groups(name)
    ]
    measured = f"{len(edits) - len(misses)} of {len(edits)} pass"
    yield Row(f"harmless edits: {', '.join(HARMLESS)}", measured, "all", not misses)
    yield from misses


def run(bench: Bench) -> Iterator[Row]:
    if not bench.hsa:
        yield Row("the gate on real kernels", "skipped: AITER_ASM_DIR is not set")
        return
    for name, part in {"broken": broken, "fixes": fixes, "harmless": harmless}.items():
        if bench.options.part in (None, name):
            yield from part(bench, bench.hsa)
