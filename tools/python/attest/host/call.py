"""One call of an engine's function. The names of its parameters say what it serves, and what it is given."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch

from attest.host import masks
from attest.host.tensors import Tensors, Tokens
from attest.replies import Declined

Parameters = Mapping[str, inspect.Parameter]

# A feature is served if the function has any of these parameters. Lengths and the band are checked by their values.
FEATURES: Mapping[str, tuple[str, ...]] = {
    "backward": ("dout",),
    "ragged-q": ("cu_seqlens_q",),
    "ragged-kv": ("cu_seqlens_k",),
    "paged": ("block_table",),
    "padded": ("seqlens_q",),
    "gqa": ("q",),
    "causal": ("causal", "window"),
    "right-bound": ("window",),
    "window": ("window",),
    "bottom-right": ("causal", "window"),
    "stats": ("return_lse",),
    "bias": ("bias",),
    "alibi": ("alibi_slopes",),
    "sink": ("sinks",),
    "softcap": ("softcap",),
    "descale": ("q_descale", "k_descale", "k_descales"),
    "block-descale": ("k_descales",),
    "view": ("q",),
    "first-keys": ("first_keys",),
    "dropout-philox": ("dropout_p",),
    "deterministic": ("deterministic",),
}
_BY_VALUE = ("padded", "causal", "right-bound", "window", "bottom-right", "cu-seq-len")
_ROW_PORTS = {"q": "q", "k": "k", "v": "v", "out": "o", "dout": "do", "dq": "dq", "dk": "dk", "dv": "dv"}
_SIDES = {"q": "q", "o": "q", "do": "q", "dq": "q", "stats": "q", "k": "k", "v": "k", "dk": "k", "dv": "k"}


class OtherForm(Declined):
    """The function is for another direction or storage, so its refusal says little."""


class Call:
    def __init__(self, parameters: Parameters, tensors: Tensors, options: Mapping[str, str]) -> None:
        """Raises Declined unless the parameters can state the problem."""
        self.parameters = parameters
        self.tensors = tensors
        self.problem = tensors.problem
        self.options = options
        self.is_backward = "backward" in self.problem.features
        self.output_ports = ["dq", "dk", "dv"] if self.is_backward else ["o"] + ["stats"] * self.has("stats")
        self.check_form()
        self.check_features()
        self.tokens = {side: self.tokens_of(side) for side in "qk"}
        self.arguments = {name: value for name in parameters if (value := self.argument(name)) is not None}

    def has(self, feature: str) -> bool:
        return feature in self.problem.features

    def requires(self, name: str) -> bool:
        return name in self.parameters and self.parameters[name].default is inspect.Parameter.empty

    def check_form(self) -> None:
        if self.is_backward != ("dout" in self.parameters):
            raise OtherForm("direction", f"the graph is {'backward' if self.is_backward else 'forward'}")
        for feature in ("ragged-q", "ragged-kv", "paged"):
            if self.has(feature) and FEATURES[feature][0] not in self.parameters:
                raise OtherForm("feature", f"{feature} is not served")
        if self.requires("block_table") and not self.has("paged"):
            raise OtherForm("not_paged", "k and v must be paged")
        if self.requires("q_descale") and not self.has("descale"):
            raise OtherForm("fp8", "the descales are unset")

    def check_features(self) -> None:
        problem, tensors = self.problem, self.problem.tensors
        served = [feature for feature, names in FEATURES.items() if any(name in self.parameters for name in names)]
        problem.allow_only([*served, *_BY_VALUE])
        for side in "qk":
            is_short = min(self.tensors.lengths(side)) < (problem.max_queries if side == "q" else problem.max_keys)
            if is_short and tensors[side].storage != "ragged" and f"seqlens_{side}" not in self.parameters:
                raise Declined("padding", f"some sequences of {side} are shorter than the tensor")
        self.check_types()
        if "scale" not in self.parameters and not math.isclose(problem.scale, problem.qk_dim**-0.5, rel_tol=2**-23):
            raise Declined("scale", f"the scale is {problem.scale}, not 1/sqrt(Dqk)")
        if "window" not in self.parameters and self.window != (masks.OPEN, 0 if self.is_causal else masks.OPEN):
            raise Declined("mask", "the band is a window")
        if self.is_causal and not {"causal", "window"} & self.parameters.keys():
            raise Declined("mask", "the band is causal")
        if self.has("alibi") and (self.has("stats") or self.is_backward) and not self.is_square():
            raise Declined("alibi_mask", "libraries count ALiBi from the bottom-right, which shifts Stats")
        if self.has("paged") and (tensors["k"].dims[2], tensors["k"].pages) != (
            tensors["v"].dims[2],
            tensors["v"].pages,
        ):
            raise Declined("page_table", "k and v must share one page size and one table")

    def check_types(self) -> None:
        """A function that takes the cache's descales by block also takes a cache of another type than Q."""
        tensors = self.problem.tensors
        apart = ("o", "k", "v") if "k_descales" in self.parameters else ("o",)
        types = {tensors[port].type for port in _ROW_PORTS.values() if port in tensors and port not in apart}
        output = "bfloat16" if tensors["q"].type.startswith(("fp8", "int8")) else tensors["q"].type
        if len(types) > 1 or tensors["o"].type != output:
            raise Declined("data_type", f"the tensors are {', '.join(sorted(types | {tensors['o'].type}))}")
        for name in "qkv":
            descale = tensors.get(f"descale_{name}")
            if descale is None or f"{name}_descales" in self.parameters:
                continue
            is_per_head = descale.storage == "dense" and math.prod(descale.dims[2:]) == 1 and descale.type == "float"
            if not is_per_head or f"{name}_descale" not in self.parameters:
                raise Declined("fp8", f"the function has no parameter for such a descale_{name}")

    def is_square(self) -> bool:
        return list(self.problem.queries) == list(self.problem.keys)

    @cached_property
    def is_top_left(self) -> bool:
        return "top_left" in self.parameters and not self.problem.bottom_right

    @cached_property
    def window(self) -> masks.Window:
        return masks.window_of(self.problem, not self.is_top_left)

    @property
    def is_causal(self) -> bool:
        return self.window[1] == 0

    def tokens_of(self, side: str) -> Tokens | None:
        """A function that takes only sequences along one axis is given dense tensors in that form, if they have it."""
        storage = self.problem.tensors[side].storage
        if storage == "ragged" or (storage == "dense" and self.requires(f"cu_seqlens_{side}")):
            return self.tensors.tokens(side, f"starts_{side}" in self.parameters)
        return None

    def rows(self, port: str) -> torch.Tensor:
        """[batch, rows, heads, columns], [tokens, heads, columns] or [pages, rows, heads, columns]."""
        side = _SIDES[port]
        if (shared := self.tokens[side]) is None:
            if self.problem.tensors[port].storage != self.problem.tensors[side].storage:
                raise Declined("ragged", f"{port} is not stored as {side} is")
            return self.tensors.axes(port, (0, 2, 1, 3))
        own = self.tensors.tokens(port, f"starts_{side}" in self.parameters)
        if own.starts != shared.starts:
            raise Declined("ragged", f"the sequences of {port} do not lie as those of {side} do")
        return self.tensors.along(port, own)

    def destination(self, name: str, port: str) -> torch.Tensor | None:
        """Where the function can do without it, an output that it cannot be given is copied from what it returns."""
        try:
            return self.rows(port)
        except Declined:
            if self.requires(name):
                raise
            return None

    def argument(self, name: str) -> Any:
        port = _ROW_PORTS.get(name)
        if port is not None and port in self.output_ports:
            return self.destination(name, port)
        value = self.rows(port) if port is not None and port in self.problem.tensors else VALUES[name](self)
        if value is None and self.requires(name):
            raise Declined("feature", f"the function needs {name}")
        return value

    def integers(self, values: Any) -> torch.Tensor:
        if max(values) >= 1 << 31:
            raise Declined("size_limit", f"the length or offset {max(values)} does not fit 32 bits")
        return torch.tensor(values, dtype=torch.int32)

    def cumulative(self, side: str) -> torch.Tensor | None:
        return self.integers(list(accumulate(self.tensors.lengths(side), initial=0))) if self.tokens[side] else None

    def starts(self, side: str) -> torch.Tensor | None:
        tokens = self.tokens[side]
        has_gaps = any(each and each.starts[-1] != sum(self.tensors.lengths(s)) for s, each in self.tokens.items())
        return self.integers(tokens.starts) if tokens and has_gaps else None

    def lengths(self, side: str) -> torch.Tensor | None:
        is_wanted = self.has("padded") or self.has("paged") or self.requires(f"seqlens_{side}")
        return self.integers(self.tensors.lengths(side)) if is_wanted else None

    def optional(self, port: str, *axes: int) -> torch.Tensor | None:
        return self.tensors.axes(port, axes) if port in self.problem.tensors else None

    def descale(self, port: str) -> torch.Tensor | None:
        per_head = self.optional(port, 0, 1)
        return per_head if per_head is None or per_head.numel() > 1 else per_head[0]

    def bias(self) -> torch.Tensor | None:
        problem, bias = self.problem, self.optional("attn_mask", 0, 1, 2, 3)
        return None if bias is None else bias.expand(-1, -1, problem.max_queries, problem.max_keys)


def _slopes(call: Call) -> torch.Tensor | None:
    return torch.tensor(masks.alibi_slopes(call.problem.q_heads)) if call.has("alibi") else None


# Every parameter that a function may have. None leaves the parameter's default.
VALUES: Mapping[str, Callable[[Call], Any]] = {
    **dict.fromkeys(_ROW_PORTS, lambda _call: None),
    "lse": lambda call: call.rows("stats")[..., 0].transpose(-1, -2) if call.is_backward else None,
    "return_lse": lambda call: call.has("stats"),
    "scale": lambda call: float(call.problem.scale),
    "causal": lambda call: call.is_causal,
    "window": lambda call: call.window,
    "top_left": lambda call: call.is_top_left,
    "cu_seqlens_q": lambda call: call.cumulative("q"),
    "cu_seqlens_k": lambda call: call.cumulative("k"),
    "starts_q": lambda call: call.starts("q"),
    "starts_k": lambda call: call.starts("k"),
    "seqlens_q": lambda call: call.lengths("q"),
    "seqlens_k": lambda call: call.lengths("k"),
    "max_seqlen_q": lambda call: max(call.problem.queries),
    "max_seqlen_k": lambda call: max(call.problem.keys),
    "block_table": lambda call: call.optional("page_table_k", 0, 2),
    "bias": Call.bias,
    "alibi_slopes": _slopes,
    "sinks": lambda call: call.optional("sink_token", 1),
    "softcap": lambda call: float(call.problem.softcap or 0),
    "q_descale": lambda call: call.descale("descale_q"),
    "k_descale": lambda call: call.descale("descale_k"),
    "v_descale": lambda call: call.descale("descale_v"),
    "q_descales": lambda call: call.optional("descale_q", 0, 2, 1, 3),
    "k_descales": lambda call: call.optional("descale_k", 0, 2, 1, 3),
    "v_descales": lambda call: call.optional("descale_v", 0, 2, 1, 3),
    "first_keys": lambda call: call.problem.first_keys,
    "dropout_p": lambda call: float(call.problem.dropout_probability or 0),
    "deterministic": lambda call: call.has("deterministic"),
    "options": lambda call: call.options,
    "problem": lambda call: call.problem,
}
