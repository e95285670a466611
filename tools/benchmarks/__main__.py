"""Runs the benchmarks and prints one Markdown table."""

import argparse
import importlib
import os
import pkgutil
import re
import tempfile
from pathlib import Path

import torch

from benchmarks.harness import Bench

HERE = Path(__file__).resolve().parent


def processor() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else "an unknown processor"


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules([str(HERE)]) if module.name not in ("__main__", "harness")]
    parser = argparse.ArgumentParser(prog="tools/bench")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(names)} (default: all)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for attest and its peers")
    parser.add_argument("--rounds", type=int, default=5, help="of each timing; the best counts")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(names):
        parser.error(f"there is no benchmark named {name}")

    torch.set_num_threads(arguments.threads)
    aiter = os.environ.get("AITER_ASM_DIR")
    print(f"{processor()}, {arguments.threads} threads, PyTorch {torch.__version__}, best of {arguments.rounds}\n")
    print("| what | measured | target | |\n|---|---|---|---|")
    for name in arguments.names or names:
        with tempfile.TemporaryDirectory() as scratch:
            build = HERE.parents[1] / "build"
            bench = Bench(build, Path(scratch), arguments.threads, arguments.rounds, aiter and f"aiter:{aiter}")
            for row in importlib.import_module(f"benchmarks.{name}").run(bench):
                verdict = {True: "met", False: "MISSED", None: ""}[row.met]
                print(f"| {row.what} | {row.measured} | {row.target} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
