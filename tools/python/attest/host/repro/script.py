"""Puts a script together: the engine's function, the case's tensors, the call, and a check of what it gives."""

from __future__ import annotations

import ast
import io
import re
import tokenize
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict
from typing import Any

from attest.host import triton_hooks
from attest.host.call import Call
from attest.host.repro import reference
from attest.host.repro.excerpt import Excerpt
from attest.host.repro.inputs import HELPERS, SIDES, Inputs
from attest.host.repro.text import docstring, indented, literal, wrapped
from attest.replies import Numerics
from attest.rocm import environment

_NAMES = {"o": "out", "stats": "lse", "dq": "dq", "dk": "dk", "dv": "dv"}
_CALLEE = "the_function"


def script(function: Callable[..., Any], call: Call, numerics: Numerics, request: Mapping[str, Any]) -> str:
    excerpt, inputs = Excerpt(function), Inputs(call, request["recipes"], request["integers"])
    # A library draws its own dropout mask, so such a script can show only a crash or a bad access.
    is_checked = not call.problem.dropout_probability
    body = [f"torch.manual_seed({int(request['seed'])})", *inputs.lines(), *_expecting(call, inputs), ""]
    body += _calling(call, inputs, excerpt)
    body += ["", *_checking(call, inputs)] if is_checked else ["return False"]
    trial = "\n".join(["def is_wrong(unused):", *indented(body)])
    parts = [text for name, text in HELPERS.items() if f"{name}(" in trial]
    parts += [reference.reference(call, numerics), reference.differs(call, numerics), trial, _ending(inputs)]
    own = _apart_from("\n\n\n".join(parts), excerpt)
    return f"{_heading(call, excerpt, request['seen'])}\n\n{wrapped(excerpt.text())}\n\n\n{wrapped(own)}\n"


def _heading(call: Call, excerpt: Excerpt, seen: str) -> str:
    chip = " (MI308)" if call.options.get("chip") == "mi308" else ""
    where = f"attest's executor for {environment.architecture()}{chip}, not on hardware"
    needs = "It needs a GPU, PyTorch and the library."
    if neighbours := excerpt.neighbours():
        needs += f" Put the folder that holds {', '.join(neighbours)} on PYTHONPATH."
    return docstring(
        [
            f"Seen on {where}: {seen}" if seen else f"A case that was run on {where}.",
            f"This script makes the same call with other random values, and exits 1 if the result is far off. {needs}",
        ]
    )


def _expecting(call: Call, inputs: Inputs) -> list[str]:
    """Before the call, which may damage its inputs."""
    more = reference.extras(call).values()
    arguments = ", ".join(["q[q_at].double()", "k[k_at].double()", "v[k_at].double()", *more])
    pairs = "zip(q_rows, k_rows, strict=True)"
    loop = f"b, (q_at, k_at) in enumerate({pairs})" if re.search(r"\[b\b", arguments) else f"q_at, k_at in {pairs}"
    lines = ["expected = [", *indented([f"reference({arguments})", f"for {loop}"]), "]"]
    views = {"out": "out", "lse": "lse.mT[..., None]"}
    given = [
        inputs.assignment(name, view, "rows", f'results["{name}"][0]')
        for name, view in views.items()
        if call.is_backward and name in inputs.tensors
    ]
    return [*lines, "for rows, results in zip(q_rows, expected, strict=True):", *indented(given)] if given else lines


def _calling(call: Call, inputs: Inputs, excerpt: Excerpt) -> list[str]:
    lines, arguments = [], []
    for name, value in call.arguments.items():
        if name == "problem" and name not in excerpt.dropped_parameters:
            lines += ["from types import SimpleNamespace", f"problem = {_problem(call, excerpt.attributes())}"]
        if name not in excerpt.dropped_parameters:
            arguments.append(f"{name}={name if name in inputs.tensors or name == 'problem' else literal(value)}")
    if triton_hooks.AUTOTUNE in call.options:
        distance = f"(self.configs.index(config) - {int(call.options[triton_hooks.AUTOTUNE])}) % len(self.configs)"
        lines += [
            "# The autotuner takes the configuration that the case had, whichever is fastest.",
            "from triton.runtime import Autotuner",
            f"Autotuner._bench = lambda self, *_, config, **__: {distance}",
        ]
    calling = f"returned = {_CALLEE}({', '.join(arguments)})"
    if inputs.has_huge_tensor():
        return [*lines, calling, "torch.cuda.synchronize()"]
    return [
        *lines,
        "torch.use_deterministic_algorithms(True, warn_only=True)  # so that torch.empty() gives NaN",
        calling,
        "torch.use_deterministic_algorithms(False)",
        "torch.cuda.synchronize()",
    ]


def _problem(call: Call, attributes: Collection[str]) -> str:
    """With only the fields that the function may read."""

    def namespace(fields: Mapping[str, str]) -> str:
        return f"SimpleNamespace({', '.join(f'{name}={text}' for name, text in fields.items() if name in attributes)})"

    values = asdict(call.problem)
    tensors = (
        f"{literal(port)}: {namespace({name: literal(each) for name, each in fields.items()})}"
        for port, fields in values["tensors"].items()
    )
    methods = {"allow_only": "lambda _: None", "common_type": f"lambda _: {literal(call.problem.tensors['q'].type)}"}
    return namespace(
        {name: literal(each) for name, each in values.items()} | methods | {"tensors": f"{{{', '.join(tensors)}}}"}
    )


def _checking(call: Call, inputs: Inputs) -> list[str]:
    names = [_NAMES[port] for port in call.output_ports]
    lines = [
        "returned = returned if isinstance(returned, (tuple, list)) else [returned]",
        f"got = dict(zip({literal(names)}, returned, strict=False))",
    ]
    lines += [f'got["{name}"] = {name} if got.get("{name}") is None else got["{name}"]' for name in inputs.outputs]
    if "lse" in names:
        lines.append('got["lse"] = got["lse"].mT[..., None]')
    lines += ["wrong = False", "for b, results in enumerate(expected):"]
    for name in names:
        side = SIDES[name]
        lines.append(
            f'    wrong |= differs(f"{name} of sequence {{b}}", got["{name}"][{side}_rows[b]], *results["{name}"])'
        )
        described = call.problem.tensors[side]
        if not call.tokens[side] and min(call.tensors.lengths(side)) < described.dims[2]:
            padding = f'got["{name}"][b, len(results["{name}"][0]) :].double()'
            value = "-torch.inf" if name == "lse" else "0"
            lines.append(f"    pad = {padding}")
            exactly = f"torch.full_like(pad, {value}), torch.zeros_like(pad)"
            lines.append(f'    wrong |= differs(f"padding of {name} {{b}}", pad, {exactly})')
    for name in filter(inputs.has_gaps, inputs.outputs):
        owned = f"{SIDES[name]}_rows" if call.tokens[SIDES[name]] else "[...]"
        lines += [f"for rows in {owned}:", f"    {name}[rows] = torch.nan"]
        lines.append(f"if not {name}.as_strided(({inputs.buffer(name)[0]},), (1,), 0).isnan().all():")
        lines += [f'    print("the gaps of {name} were written to")', "    wrong = True"]
    return [*lines, "return wrong"]


def _ending(inputs: Inputs) -> str:
    """Zeros come first, so that a wrong value is told from a read of memory that holds no input."""
    if not any(inputs.has_gaps(name) for name in inputs.tensors if name not in inputs.outputs):
        return 'if is_wrong(unused=torch.nan):\n    raise SystemExit("wrong")\nprint("right, within a loose tolerance")'
    return """for filler in (0.0, torch.nan):
    if is_wrong(unused=filler):
        raise SystemExit(f"wrong, with {filler} in the memory between the inputs' elements")
print("right, within a loose tolerance")"""


def _apart_from(text: str, excerpt: Excerpt) -> str:
    """Renames the script's own globals where the excerpt has the same, and puts in the function's name."""
    tree = ast.parse(text)
    own = {each.name for each in tree.body if isinstance(each, ast.FunctionDef)} | {"filler"}
    names = {name: name + "_" for name in own & excerpt.meanings.keys()}
    stored = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    is_hidden = excerpt.callee.partition("[")[0] in stored | {"unused"}
    names[_CALLEE] = _CALLEE if is_hidden else excerpt.callee
    lines = text.split("\n")
    for token in reversed(list(tokenize.generate_tokens(io.StringIO(text).readline))):
        if token.type == tokenize.NAME and token.string in names:
            (row, start), (_, end) = token.start, token.end
            lines[row - 1] = lines[row - 1][:start] + names[token.string] + lines[row - 1][end:]
    return "\n".join([f"{_CALLEE} = {excerpt.callee}\n\n", *lines] if is_hidden else lines)
