"""Puts what a function returns where the graph wants it."""

from __future__ import annotations

import torch

from attest.host.call import Call

_PARAMETERS = {"o": "out", "dq": "dq", "dk": "dk", "dv": "dv"}


def results_of(call: Call, returned: object) -> dict[str, torch.Tensor]:
    """By port, as [batch, rows, heads, columns] or [tokens, heads, columns]. Raises TypeError if they do not fit."""
    values = list(returned) if isinstance(returned, tuple | list) else [returned]
    results = {}
    for port, value in zip(call.output_ports, [*values, None, None], strict=False):
        if value is None and _PARAMETERS.get(port) in call.arguments:
            continue
        if not isinstance(value, torch.Tensor):
            raise TypeError(f"the function returned {type(value).__name__} for {port}, not a tensor")
        tensor, tokens = call.problem.tensors[port], call.tokens["k" if port in ("dk", "dv") else "q"]
        *rows, heads, columns = (*([tokens.starts[-1]] if tokens else tensor.dims[0:3:2]), *tensor.dims[1::2])
        shape = (*rows[:-1], heads, rows[-1]) if port == "stats" else (*rows, heads, columns)
        dtype = call.tensors.strided(port, (0,), (1,)).dtype
        if (tuple(value.shape), value.dtype) != (shape, dtype):
            raise TypeError(f"the function returned {value.dtype} {tuple(value.shape)} for {port}, not {dtype} {shape}")
        results[port] = value.detach().transpose(-1, -2)[..., None] if port == "stats" else value.detach()
    return results


def store(call: Call, results: dict[str, torch.Tensor]) -> None:
    for port, result in results.items():
        tokens = call.tokens["k" if port in ("dk", "dv") else "q"]
        for batch, length in enumerate(call.tensors.lengths(port)):
            target = call.tensors.sequence(port, batch)
            source = result[tokens.starts[batch] : tokens.starts[batch] + length] if tokens else result[batch]
            if (source.data_ptr(), source.stride()) != (target.data_ptr(), target.stride()):
                target[: len(source)].copy_(source[: len(target)])
            # Where only the graph has pad rows, no kernel has seen them.
            target[len(source) :].fill_(-torch.inf if port == "stats" else 0)
