"""Python's source for values. What comes from a case, a user or an engine enters a script only through these."""

import io
import math
import textwrap
import tokenize
from collections.abc import Iterable, Mapping

_WIDTH = 116


def literal(value: object) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return "torch.nan" if math.isnan(value) else "torch.inf" if value > 0 else "-torch.inf"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{literal(key)}: {literal(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        if len(value) > 4 and all(each == value[0] for each in value):
            return f"[{literal(value[0])}] * {len(value)}"
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(literal, value)) + ",)"[len(value) != 1 :]
    assert value is None or isinstance(value, int | float | str)
    return ascii(value)


def docstring(paragraphs: Iterable[str]) -> str:
    escaped = (each.encode("unicode_escape").decode().replace('"', "'") for each in paragraphs)
    # A line that broke a word might end in a backslash, or split an escape.
    return (
        '"""'
        + "\n\n".join(textwrap.fill(each, _WIDTH, break_long_words=False, break_on_hyphens=False) for each in escaped)
        + '\n"""'
    )


def wrapped(source: str) -> str:
    """Breaks long lines after commas between brackets."""
    lines = source.split("\n")
    commas: dict[int, list[int]] = {}
    depth = strings = 0
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        strings += {"FSTRING_START": 1, "FSTRING_END": -1}.get(tokenize.tok_name[token.type], 0)
        if token.type == tokenize.OP and not strings:
            depth += (token.string in "([{") - (token.string in ")]}")
            if token.string == "," and depth:
                commas.setdefault(token.end[0] - 1, []).append(token.end[1])
    for row, ends in commas.items():
        line = lines[row]
        margin = " " * (len(line) - len(line.lstrip()) + 8)
        pieces = [line[start:end] for start, end in zip([0, *ends], [*ends, len(line)], strict=True)]
        filled = pieces[:1]
        for piece in pieces[1:]:
            fits = len(filled[-1] + piece) <= _WIDTH + 4
            filled[-1:] = [filled[-1] + piece] if fits else [filled[-1], margin + piece.lstrip()]
        lines[row] = "\n".join(filled)
    return "\n".join(lines)


def indented(lines: Iterable[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in lines]
