"""Runs the benchmarks and prints one Markdown table."""

import argparse
import importlib
import os
import re
import tempfile
from pathlib import Path

import torch

from benchmarks.harness import Bench
from benchmarks.mutation import OPERATORS

ROOT = Path(__file__).resolve().parents[2]
NAMES = (
    *("assertion", "bundle", "campaign", "decode", "endurance", "executor", "gate", "guidance", "host", "mutants"),
    *("oracle", "report", "routing"),
)


def processor() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else "an unknown processor"


def numbers(text: str) -> list[int]:
    return sorted({int(number) for number in text.split(",")})


def fix(text: str) -> str:
    if not re.fullmatch(r"\w+:gfx\w+/[^:]+", text):
        raise argparse.ArgumentTypeError(f"{text} is not COMMIT:FILE, with a file below hsa/")
    return text


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)} (default: all)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for attest and its peers")
    parser.add_argument("--rounds", type=int, default=5, help="of each timing; the best counts")
    parser.add_argument("--seed", type=int, default=0, help="chooses the mutants and the harmless edits (default: 0)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the trees and reports in a new folder in DIR")
    mutants = parser.add_argument_group("mutants")
    mutants.add_argument("--count", type=int, default=200, help="how many to draw (default: 200)")
    mutants.add_argument(
        "--only",
        type=numbers,
        metavar="N,N",
        help="run just the mutants, the changes to host code or the rare faults with these numbers",
    )
    mutants.add_argument("--sort", choices=list(OPERATORS), help="run just the mutants of this sort")
    mutants.add_argument("--long", type=int, default=60, metavar="SECONDS", help="of a search (default: 60)")
    known = ROOT / "kernels/engines/aiter/known.json"
    mutants.add_argument("--known", type=Path, default=known, metavar="FILE", help="in place of the shipped known.json")
    gate = parser.add_argument_group("gate")
    gate.add_argument("--part", choices=("broken", "fixes", "harmless"), help="run just this part")
    gate.add_argument("--fix", type=fix, action="append", default=[], metavar="COMMIT:FILE", help="another AITER fix")
    options = parser.parse_args()
    for name in set(options.names) - set(NAMES):
        parser.error(f"there is no benchmark named {name}")
    return options


def measure(name: str, scratch: str, options: argparse.Namespace) -> None:
    hsa = Path(folder).resolve() if (folder := os.environ.get("AITER_ASM_DIR")) else None
    bench = Bench(ROOT / "build", Path(scratch).resolve(), options.threads, options.rounds, hsa, options)
    for row in importlib.import_module(f"benchmarks.{name}").run(bench):
        verdict = {True: "met", False: "MISSED", None: ""}[row.met]
        cells = (cell.replace("|", r"\|") for cell in (row.what, row.measured, row.target, verdict))
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    options = parse_options()
    torch.set_num_threads(options.threads)
    print(f"{processor()}, {options.threads} threads, PyTorch {torch.__version__}, best of {options.rounds}\n")
    print("| what | measured | target | |\n|---|---|---|---|")
    for name in options.names or NAMES:
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            measure(name, tempfile.mkdtemp(prefix=f"{name}-", dir=options.keep), options)
        else:
            with tempfile.TemporaryDirectory() as scratch:
                measure(name, scratch, options)


if __name__ == "__main__":
    main()
