from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from attest.judge.names import gather
from attest.testing.arguments import SETTINGS, arguments_of
from attest.testing.call import Call, Judgement, checked_call
from attest.testing.description import describe
from attest.testing.mistakes import likely_mistake

_STATUSES = {"pass": 0, "fail": 1, "invalid": 2, "unjudged": 3}
_EXAMPLES = """Exit status: 0 clean, 1 a wrong element, 2 bad usage or input, 3 could not judge.

Examples:
  attest judge dump.safetensors --causal --layout bshd
  attest judge q.npy k.npy v.npy out=result.npy --type bf16
  attest judge step.pt out=step.pt:my_result --ignore reference"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "attest judge",
        description="Judge tensors that were saved from a real run, as .npy, .npz, .safetensors or .pt",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="A file, a folder, NAME=FILE or NAME=FILE:ENTRY")
    add("--layout", help="bhsd (default), as in PyTorch, or bshd, as in FlashAttention")
    add("--type", dest="dtype", help="The kernel's type, if the tensors were saved in a wider one or as bits")
    add("--causal", dest="is_causal", action="store_const", const=True, help="Hide the keys after the diagonal")
    add("--bottom-right", dest="alignment", action="store_const", const="bottom-right", help="Where the diagonal ends")
    add("--window-size", nargs=2, type=int, metavar=("LEFT", "RIGHT"), help="Keys seen beside the diagonal; -1 is all")
    add("--sink-size", type=int, help="The first keys, which the window does not hide")
    add("--scale", type=float, help="Of the scores (default: 1 / sqrt(head size))")
    add("--softcap", type=float, help="Scores become c * tanh(s / c)")
    add("--numerics", dest="declared", action="append", default=[], metavar="K=V", help="A rounding of the kernel's")
    add("--ignore", action="append", default=[], metavar="NAME", help="An entry to pass over; may be repeated")
    add("--json", action="store_true", help="Print one JSON object")
    return parser


def _declaration(word: str) -> tuple[str, Any]:
    key, has_value, value = word.partition("=")
    try:
        return key.strip(), json.loads(value.lower()) if has_value else True
    except json.JSONDecodeError:
        return key.strip(), value.strip()


def _call_of(flags: argparse.Namespace) -> Call:
    keywords = gather(flags.files, flags.ignore)
    keywords |= {name: value for name, value in vars(flags).items() if name in SETTINGS and value is not None}
    numerics = {**keywords.get("numerics", {}), **dict(map(_declaration, flags.declared))}
    return checked_call(arguments_of(keywords | {"enable_gqa": True, "numerics": numerics}))


def _conclude(call: Call, judgements: Mapping[str, Judgement]) -> tuple[str, list[str]]:
    lines = describe(call, judgements)
    if not lines:
        shares = (f"{name}, at most {each.worst_ratio:.0%} of the bound" for name, each in judgements.items())
        return "pass", ["; ".join(shares)]
    if not any(each.fails for each in judgements.values()):
        return "unjudged", lines
    if not (mistake := likely_mistake(call)):
        return "fail", lines
    if mistake.misreads_tensors:
        return "invalid", [f"The tensors are wrong as they were read, and would pass with {mistake.flags}."]
    return "fail", [*lines, f"Everything would pass with {mistake.flags or mistake.remedy}."]


def _printable(text: str) -> str:
    """Names come from files, and must not drive the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _as_json(judgement: Judgement) -> dict[str, Any]:
    ratio = judgement.worst_ratio if math.isfinite(judgement.worst_ratio) else "inf"
    return {
        "elements": judgement.elements,
        "wrong": judgement.wrong,
        "judged": judgement.is_judged,
        "worst_ratio": ratio,
    }


def main(words: Sequence[str]) -> int:
    flags = _parser().parse_intermixed_args(words)
    try:
        call = _call_of(flags)
        judgements = call.judge()
        verdict, lines = _conclude(call, judgements)
    except (ValueError, TypeError, OSError, NotImplementedError, MemoryError) as error:
        cause = str(error).replace("layout='bshd'", "--layout bshd").replace("layout='bhsd'", "--layout bhsd")
        print(f"attest: {_printable(cause or 'out of memory')}", file=sys.stderr)
        return _STATUSES["unjudged" if isinstance(error, NotImplementedError | MemoryError) else "invalid"]
    if flags.json:
        outputs = {name: _as_json(each) for name, each in judgements.items()}
        print(json.dumps({"verdict": verdict, "outputs": outputs, "messages": lines}, indent=2))
    else:
        print(f"{verdict:<9}{_printable(' '.join(flags.files))}", *(f"  {line}" for line in lines), sep="\n")
    return _STATUSES[verdict]
