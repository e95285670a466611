"""The lines of a script that build a call's tensors. In them, a sequence is `tensor[rows]`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from attest.host.call import Call
from attest.host.repro.text import indented, literal
from attest.replies import Unsupported

SIDES = {"q": "q", "out": "q", "dout": "q", "dq": "q", "lse": "q", "k": "k", "v": "k", "dk": "k", "dv": "k"}
_PORTS = {
    **{name: name for name in SIDES},
    "out": "o",
    "dout": "do",
    "lse": "stats",
    "block_table": "page_table_k",
    "bias": "attn_mask",
    "sinks": "sink_token",
    **{f"{each}_descale": f"descale_{each}" for each in "qkv"},
}
# Each as [batch, rows, heads, columns], which is how recipes count.
_AS_SEQUENCES = {
    "bias": "bias.transpose(1, 2)",
    "sinks": "sinks[None, None, :, None]",
    **{f"{each}_descale": f"torch.atleast_2d({each}_descale)[:, None, :, None]" for each in "qkv"},
}
# A larger buffer is mostly gaps, and filling them would cost gigabytes under `attest run`.
_MOST_BYTES_FILLED = 256 << 20
_ALLOCATION_ALIGNMENT = 256

HELPERS = {
    "strided": """def strided(shape, strides, dtype, size, fill, offset=0):
    buffer = torch.empty(size, dtype=dtype, device="cuda")
    return (buffer if fill is None else buffer.fill_(fill)).as_strided(shape, strides, offset)""",
    "uniform": """def uniform(like, low, high):
    return torch.empty(like.shape, dtype=torch.float64).uniform_(low, high)""",
    "put": '''def put(target, values):
    """Along an axis with a stride of 0, the first value stands for all."""
    once = tuple(slice(None if stride else 1) for stride in target.stride())
    target[once] = values[once].to(target)''',
}


class Inputs:
    def __init__(self, call: Call, recipes: Mapping[str, Any], integers: Mapping[str, list[int]]) -> None:
        self.call, self.problem, self.recipes, self.integers = call, call.problem, recipes, integers
        self.tensors = {name: value for name, value in call.arguments.items() if isinstance(value, torch.Tensor)}
        self.outputs = [name for name in self.tensors if _PORTS.get(name) in call.output_ports]
        # The reference gives a backward pass its out and lse.
        self.drawn = [
            name for name in self.tensors if name in _PORTS and name not in (*self.outputs, "out", "lse", "block_table")
        ]
        if missing := {"q", "k", "v"} - self.tensors.keys():
            raise Unsupported(f"the function does not take {min(missing)}")

    def buffer(self, name: str) -> tuple[int, int]:
        """Its size and the tensor's offset, in elements. The base is as little aligned as it was in the case."""
        tensor, described = self.tensors[name], self.problem.tensors[_PORTS[name]]
        shift = self.call.tensors.addresses[str(described.uid)] % _ALLOCATION_ALIGNMENT // tensor.itemsize
        return described.bytes // tensor.itemsize + shift, tensor.storage_offset() + shift

    def is_filled(self, name: str) -> bool:
        return bool(self.buffer(name)[0] * self.tensors[name].itemsize <= _MOST_BYTES_FILLED)

    def has_gaps(self, name: str) -> bool:
        if name not in SIDES or not self.is_filled(name):
            return False
        _, heads, _, columns = self.problem.tensors[_PORTS[name]].dims
        return bool(self.buffer(name)[0] > sum(self.call.tensors.lengths(_PORTS[name])) * heads * columns)

    def has_huge_tensor(self) -> bool:
        return any(each.numel() * each.itemsize > _MOST_BYTES_FILLED for each in self.tensors.values())

    def lines(self) -> list[str]:
        lines = [f"{name} = {self.tensor(name)}" for name in self.tensors]
        if "block_table" in self.tensors:
            lines.append(self.page_table())
        lines.append("# Where each sequence lies.")
        lines += [f"{side}_rows = {self.rows(side)}" for side in "qk"]
        for side in "qk":
            fills = [line for name in self.drawn if SIDES.get(name) == side for line in self.fill(name, "rows")]
            needs_batch = any(self.needs_batch(name) for name in self.drawn if SIDES.get(name) == side)
            lines += [
                f"for b, rows in enumerate({side}_rows):" if needs_batch else f"for rows in {side}_rows:",
                *indented(fills),
            ]
        for name in self.drawn:
            if name not in SIDES and self.is_plain(name):
                lines += self.fill(name, ":")
            elif name not in SIDES:
                lines += [
                    f"whole = {_AS_SEQUENCES[name]}",
                    "for b in range(len(whole)):",
                    *indented(self.fill(name, "b", "whole")),
                ]
        return lines

    def tensor(self, name: str) -> str:
        tensor = self.tensors[name]
        if name not in _PORTS:
            return f'torch.tensor({literal(tensor.tolist())}, dtype={tensor.dtype}, device="cuda")'
        size, offset = self.buffer(name)
        fill = "0" if name == "block_table" else "torch.nan" if name in self.outputs else "unused"
        parts = [literal(tuple(tensor.shape)), literal(tensor.stride()), str(tensor.dtype), str(size)]
        parts += [fill if self.is_filled(name) else "None", *([f"offset={offset}"] if offset else [])]
        return f"strided({', '.join(parts)})"

    def page_table(self) -> str:
        table, entries = self.tensors["block_table"], self.integers["page_table_k"]
        if len(entries) != table.numel():
            raise Unsupported("the page table is packed")
        values = (
            f"torch.arange({len(entries)})"
            if entries == list(range(len(entries)))
            else f"torch.tensor({literal(entries)})"
        )
        return self.assignment("block_table", "block_table", ":", f"{values}.view(block_table.shape)")

    def rows(self, side: str) -> str:
        lengths, tokens = list(self.call.tensors.lengths(side)), self.call.tokens[side]
        if tokens:
            spans = [(start, start + length) for start, length in zip(tokens.starts, lengths, strict=False)]
            return f"[slice(*span) for span in {literal(spans)}]"
        if self.problem.tensors[side].storage == "paged":
            size = self.tensors[side].shape[1]
            keys = f'enumerate(torch.arange(n, device="cuda") for n in {literal(lengths)})'
            return f"[(block_table[b, j // {size}], j % {size}) for b, j in {keys}]"
        return f"[(b, slice(n)) for b, n in enumerate({literal(lengths)})]"

    def is_plain(self, name: str) -> bool:
        """Whether its values do not depend on where they lie."""
        recipe = self.recipes[_PORTS[name]]
        return recipe["kind"] in ("free", "bell", "fixed", "sprinkled") and "lead" not in recipe

    def needs_batch(self, name: str) -> bool:
        recipe = self.recipes[_PORTS[name]]
        return recipe["kind"] == "values" or (recipe["kind"] == "indicator" and "batch" in recipe)

    def fill(self, name: str, index: str, view: str = "") -> list[str]:
        recipe, view = self.recipes[_PORTS[name]], view or name
        target = view if index == ":" else f"{view}[{index}]"
        first, *changes = self.values(name, recipe, target)
        if lead := recipe.get("lead"):
            base, slope, spike = (_number(lead[key]) for key in ("base", "slope", "spike"))
            changes.append(f"values[:, :, 0] = {base} + {slope} * torch.arange(len(values))[:, None]")
            if float(lead["spike"]) and lead["spike_row"] >= 0:
                changes.append(f"values[{int(lead['spike_row'])} : {int(lead['spike_row']) + 1}, :, 0] += {spike}")
        dtype = self.tensors[name].dtype
        stays_in_range = (
            recipe["kind"] == "free" and not changes and max(-float(recipe["lo"]), float(recipe["hi"])) <= 1
        )
        if dtype.itemsize == 1 and not stays_in_range:
            changes.append(f"values.clamp_(-{torch.finfo(dtype).max}, {torch.finfo(dtype).max})")
        if not changes:
            return [self.assignment(name, view, index, first)]
        return [f"values = {first}", *changes, self.assignment(name, view, index, "values")]

    def values(self, name: str, recipe: Mapping[str, Any], like: str) -> list[str]:
        """An expression, and statements that change it as `values`."""
        kind = recipe["kind"]
        if kind == "fixed":
            return [f"torch.full({like}.shape, {_number(recipe['value'])}, dtype=torch.float64)"]
        if kind == "indicator":
            batch = f" * (b == {int(recipe['batch'])})" if "batch" in recipe else ""
            distance = "torch.arange(len(values))[:, None, None] - torch.arange(values.shape[2])"
            return [f"torch.zeros({like}.shape)", f"values += ({distance} == {int(recipe['first_row'])}){batch}"]
        if kind == "values":
            cycle = [float(each) for each in recipe["values"]]
            _, heads, rows, columns = self.logical_dims(name)
            position = f"((b * {heads} + h) * {rows} + i) * {columns} + x"
            return [
                f"torch.tensor({literal(cycle)}, dtype=torch.float64)",
                f'i, h, x = torch.meshgrid(*map(torch.arange, {like}.shape), indexing="ij")',
                f"values = values[({position}) % {len(cycle)}]",
            ]
        low, high = float(recipe["lo"]), float(recipe["hi"])
        if kind == "bell":
            mean, deviation = literal((low + high) / 2), literal((high - low) / 2)
            return [f"({mean} + {deviation} * torch.randn({like}.shape, dtype=torch.float64))"]
        drawn = f"uniform({like}, {literal(low)}, {literal(high)})"
        if kind == "sprinkled":
            return [drawn, f"values[uniform(values, 0, 1) < {_number(recipe['density'])}] = {_number(recipe['value'])}"]
        return [drawn, "values[1::2] *= -1"] if kind == "alternating" else [drawn]

    def logical_dims(self, name: str) -> list[int]:
        described = self.problem.tensors[_PORTS[name]]
        dims = [1] * (4 - len(described.dims)) + list(described.dims)
        return [*dims[:2], self.problem.max_keys, dims[3]] if described.storage == "paged" else dims

    def assignment(self, name: str, view: str, index: str, values: str) -> str:
        tensor = self.tensors[name]
        is_broadcast = any(size > 1 and stride == 0 for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        if is_broadcast and self.problem.tensors[_PORTS[name]].storage != "paged":
            return f"put({view}[{index}], {values})"
        return f"{view}[{index}] = {values}.to({name})"


def _number(value: float | str) -> str:
    """A case spells what is not finite as text."""
    return literal(float(value))
