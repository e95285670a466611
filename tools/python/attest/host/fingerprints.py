"""Hashes of source code that do not change with its comments, its layout or the names of its local variables."""

from __future__ import annotations

import ast
import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

_TOKEN = re.compile(
    r"""(?P<skip>//[^\n]*|/\*.*?\*/|\\\n|\s)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|\w+|->|::|"""
    r"""<<=|>>=|[-+*/%&|^!=<>]=|\+\+|--|&&|\|\||.""",
    re.DOTALL,
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_END_OF_DIRECTIVE = "\0"
_NOT_A_TYPE = {"return", "else", "goto", "case", "new", "delete", "throw", "co_return", "do", "sizeof", "namespace"}
_CPP = (".cpp", ".cu", ".cuh", ".h", ".hip", ".hpp", ".inc")


@dataclass(frozen=True)
class Part:
    """A definition at the top of a file. What is no definition has no name."""

    name: str
    text: str
    mentions: frozenset[str]


def digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode(errors="surrogateescape")).hexdigest()[:32]


def parts_of(path: Path, undefined: Collection[str] = ()) -> list[Part]:
    """In C++, what stands under `#if MACRO` for an `undefined` macro is left out."""
    text = path.read_text(encoding="utf-8", errors="surrogateescape")
    if path.suffix in _CPP:
        return list(_cpp_parts(_without_sections(text, undefined)))
    try:
        return list(_python_parts(text)) if path.suffix == ".py" else [Part("", text, frozenset())]
    except (SyntaxError, ValueError):
        return [Part("", text, frozenset())]


def fingerprint(path: Path, undefined: Collection[str] = ()) -> str:
    return digest(part.text for part in parts_of(path, undefined))


def unreached(parts: Collection[Part], roots: Collection[str]) -> list[Part]:
    """The definitions to which no chain of mentions leads from the roots."""
    reached, count = {"", *roots}, 0
    while count != len(reached):
        count = len(reached)
        reached |= {name for part in parts if part.name and part.name in reached for name in part.mentions}
    return [part for part in parts if part.name not in reached]


def _python_parts(text: str) -> Iterator[Part]:
    for statement in ast.parse(text).body:
        nodes = list(ast.walk(statement))
        mentions = frozenset(node.id for node in nodes if isinstance(node, ast.Name))
        for node in reversed(nodes):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = "a docstring"
        for outer in [statement] if not isinstance(statement, ast.ClassDef) else statement.body:
            if isinstance(outer, ast.FunctionDef):
                _rename_locals(outer)
        is_definition = isinstance(statement, ast.FunctionDef | ast.ClassDef)
        yield Part(getattr(statement, "name", "") if is_definition else "", ast.dump(statement), mentions)


def _rename_locals(function: ast.FunctionDef) -> None:
    nodes = list(ast.walk(function))
    kept = {node.arg for node in nodes if isinstance(node, ast.arg)}
    kept |= {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    names = [node for node in nodes if isinstance(node, ast.Name) and node.id not in kept]
    stored = dict.fromkeys(node.id for node in names if isinstance(node.ctx, ast.Store))
    numbers = {name: f"${index}" for index, name in enumerate(stored)}
    for node in names:
        node.id = numbers.get(node.id, node.id)


def _without_sections(text: str, undefined: Collection[str]) -> str:
    kept, depth = [], 0
    for line in text.splitlines():
        words = line.replace("#", "# ", 1).split()
        directive = words[1] if len(words) > 1 and words[0] == "#" else ""
        if depth:
            depth += directive.startswith("if") - (directive == "endif" or (directive.startswith("el") and depth == 1))
        elif directive == "if" and len(words) == 3 and words[2] in undefined:
            depth = 1
        if not depth:
            kept.append(line)
    return "\n".join(kept)


def _cpp_parts(text: str) -> Iterator[Part]:
    marked = _DIRECTIVE.sub(lambda line: f"{line[0]}\n{_END_OF_DIRECTIVE}", text)
    tokens: list[str] = []
    depth = 0
    for token in (match[0] for match in _TOKEN.finditer(marked) if not match["skip"]):
        tokens.append(token)
        opens_namespace = token == "{" and depth == 0 and "namespace" in tokens
        depth = max(depth + (token == "{" and not opens_namespace) - (token == "}"), 0)
        ends_directive = token == _END_OF_DIRECTIVE and tokens[0] == "#"
        if depth == 0 and (token in (";", "}") or opens_namespace or ends_directive):
            yield _cpp_part(tokens)
            tokens = []
    yield _cpp_part(tokens)


def _cpp_part(tokens: list[str]) -> Part:
    head = tokens[: tokens.index("{")] if "{" in tokens else []
    is_function = "(" in head[1:] and head[0] != "#" and not {"struct", "class"} & set(head[: head.index("(")])
    if not is_function:
        return Part("", " ".join(tokens), frozenset(tokens))
    is_member = [index > 0 and tokens[index - 1] in (".", "->", "::") for index in range(len(tokens))]
    uses = Counter(token for token, member in zip(tokens, is_member, strict=True) if not member)
    numbers: dict[str, str] = {}
    seen: set[str] = set()
    for index, token in enumerate(tokens[:-1]):
        if is_member[index] or token in seen:
            continue
        seen.add(token)
        # A name that stands once might be no declaration, as in f(a * b), and another in its place would go unseen.
        if index > head.index("(") and uses[token] > 1 and _is_declared(tokens, index):
            numbers[token] = f"${len(numbers)}"
    renamed = [token if member else numbers.get(token, token) for token, member in zip(tokens, is_member, strict=True)]
    return Part(head[head.index("(") - 1], " ".join(renamed), frozenset(tokens))


def _is_declared(tokens: list[str], index: int) -> bool:
    before = next(token for token in reversed(tokens[:index]) if token not in ("*", "&", "&&"))
    follows_type = before == ">" or (before.isidentifier() and before not in _NOT_A_TYPE)
    return tokens[index].isidentifier() and follows_type and tokens[index + 1] in ("=", ";", ",", ")", "{", "[")
