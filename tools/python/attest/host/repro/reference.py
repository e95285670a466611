"""The lines of a script that say what the call should give. Only the features that the case has appear in them."""

from __future__ import annotations

from string import Template

import torch

from attest.host.call import Call
from attest.host.repro.text import indented, literal
from attest.replies import Numerics

DIFFERS = '''def differs(name, got, expected, size):
    """`size` is that of the terms which add up to an element, and so of its rounding errors."""
    if not expected.numel():
        return False
    allowed = $tolerance * (size.amax(-1, keepdim=True) + size.max() / 100) + $floor
    wrong = ~((got.double() == expected) | ((got.double() - expected).abs() <= allowed))
    if wrong.any():
        at = tuple(wrong.nonzero()[0].tolist())
        print(f"{name}: {got[at]:.4g}, not {expected[at]:.4g}, at row, head, column {at}; {wrong.sum()} in all")
    return bool(wrong.any())'''
_EPSILONS = {"bfloat16": 2**-7, "half": 2**-10, "fp8_e4m3": 2**-4, "fp8_e5m2": 2**-3}
# What a kernel may use of fp32, which is also twice the precision of half.
_LEAST_TOLERANCE = 2**-8


def differs(call: Call, numerics: Numerics) -> str:
    """Two truncations in the coarsest format, which for fp8 is one."""
    given = call.problem.tensors["q"].type
    formats = [given, numerics.weights, numerics.accumulator, numerics.partial_dq, numerics.partial_dkv]
    tolerance = max(_LEAST_TOLERANCE, *(2 * _EPSILONS.get((each or "").removesuffix("_fnuz"), 0) for each in formats))
    floor = torch.finfo(torch.float16 if given == "half" else torch.float32).tiny
    return Template(DIFFERS).substitute(tolerance=f"2**{tolerance.hex().partition('p')[2]}", floor=f"{floor:.0e}")


def extras(call: Call) -> dict[str, str]:
    """The reference's parameters after q, k and v, with what sequence b gives for them."""
    found = {"dout": "dout[q_at].double()"} if call.is_backward else {}
    if "bias" in call.arguments:
        found["bias"] = "bias[b % len(bias)].double()"
    if "sinks" in call.arguments:
        found["sinks"] = "sinks.double()"
    if "q_descale" in call.arguments:
        for name in "qkv":
            descale = call.arguments.get(f"{name}_descale")
            if descale is not None:
                found[f"{name}_descale"] = f"{name}_descale" + (
                    "" if descale.dim() == 1 else "[b]" if len(descale) > 1 else "[0]"
                )
    return found


def reference(call: Call, numerics: Numerics) -> str:
    problem, more = call.problem, extras(call)
    heads = problem.q_heads
    lines = ['"""One sequence, as [rows, heads, columns] in fp64. Each result comes with the size of its terms."""']
    for name in "qkv":
        if f"{name}_descale" in more:
            repeats = f"{name}.shape[1] // len({name}_descale)"
            lines.append(f"{name} = {name} * {name}_descale.repeat_interleave({repeats})[:, None]")
    groups = {"k": heads // problem.k_heads, "v": heads // problem.v_heads}
    lines += [f"{name} = {name}.repeat_interleave({group}, 1)" for name, group in groups.items() if group > 1]
    names = "q, k, v, dout" if call.is_backward else "q, k, v"
    lines.append(f"{names} = (each.transpose(0, 1) for each in ({names}))")
    lines += _scores(call, more)
    lines.append("lse = s.logsumexp(-1, keepdim=True)")
    if "sinks" in more:
        lines.append("lse = lse.logaddexp(sinks[:, None, None])")
    lines.append("p = (s - lse).exp().nan_to_num()")
    # Where Q is rounded after it is scaled, a weight's error grows with its score.
    weights = "(p * (1 + s.abs())).nan_to_num()" if numerics.scaled_query else "p"
    results = {"out": f"p @ v, {weights} @ v.abs()"}
    if call.has("stats") or call.is_backward:
        results["lse"] = "lse, 1 + lse.nan_to_num(neginf=0).abs()" + ("" if numerics.scaled_query else " / 100")
    if call.is_backward:
        slope = literal(float(problem.scale)) + (" * (1 - capped**2)" if problem.softcap else "")
        lines.append("dp, terms = dout @ v.mT, dout * (p @ v)")
        lines.append(f"ds = p * (dp - terms.sum(-1, keepdim=True)) * {slope}")
        lines.append(
            f"ds_size = {weights} * (dp.abs() + terms.abs().sum(-1, keepdim=True)) * {abs(float(problem.scale))}"
        )
        results["dq"] = "ds @ k, ds_size @ k.abs()"
        results["dk"] = "ds.mT @ q, ds_size.mT @ q.abs()"
        results["dv"] = f"p.mT @ dout, {weights}.mT @ dout.abs()"
    lines += ["results = {", *indented(f'"{name}": ({pair}),' for name, pair in results.items()), "}"]
    for name, group in groups.items():
        if call.is_backward and group > 1:
            lines.append(
                f'results["d{name}"] = [each.unflatten(0, (-1, {group})).sum(1) for each in results["d{name}"]]'
            )
    lines.append("return {name: [each.transpose(0, 1) for each in pair] for name, pair in results.items()}")
    return "\n".join([f"def reference({', '.join(['q', 'k', 'v', *more])}):", *indented(lines)])


def _scores(call: Call, more: dict[str, str]) -> list[str]:
    problem = call.problem
    lines = [f"s = q @ k.mT * {literal(float(problem.scale))}"]
    if problem.softcap:
        lines += [f"capped = (s / {float(problem.softcap)}).tanh()", f"s = capped * {float(problem.softcap)}"]
    if "bias" in more:
        lines.append("s = s + bias[:, : s.shape[1], : s.shape[2]]")
    hidden = [f"(ahead > {int(problem.right_bound)})"] if problem.right_bound is not None else []
    hidden += [f"(ahead <= {-int(problem.left_bound)})"] if problem.left_bound is not None else []
    if hidden:
        lines.append("i, j = (torch.arange(n, device=s.device) for n in s.shape[1:])")
        lines.append("ahead = j - i[:, None]" + (" - (len(j) - len(i))" if problem.bottom_right else ""))
        if call.has("alibi"):
            lines.append(
                f"s = s + ahead * s.new_tensor({literal(call.arguments['alibi_slopes'].tolist())})[:, None, None]"
            )
        lines.append(f"s = s.masked_fill({' | '.join(hidden) if len(hidden) > 1 else hidden[0][1:-1]}, -torch.inf)")
    return lines
