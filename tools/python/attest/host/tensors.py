"""A problem's tensors, which attest has placed in the stand-in's memory, as PyTorch's."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch

from attest.problem import Problem, Tensor
from attest.replies import Declined

DTYPES = {
    "bfloat16": torch.bfloat16,
    "half": torch.float16,
    "float": torch.float32,
    "double": torch.float64,
    "fp8_e4m3": torch.float8_e4m3fn,
    "fp8_e4m3_fnuz": torch.float8_e4m3fnuz,
    "fp8_e5m2": torch.float8_e5m2,
    "fp8_e5m2_fnuz": torch.float8_e5m2fnuz,
    "fp8_e8m0": torch.float8_e8m0fnu,
    "int8": torch.int8,
    "int32": torch.int32,
    "int64": torch.int64,
}
_KEY_PORTS = ("k", "v", "dk", "dv")


@dataclass(frozen=True)
class Tokens:
    """Where a tensor's sequences lie along one axis."""

    origin: int  # the element at which the axis starts
    stride: int
    starts: Sequence[int]  # of each sequence, and the end of the last


class Tensors:
    def __init__(self, problem: Problem, addresses: Mapping[str, int]) -> None:
        self.problem = problem
        self.addresses = addresses

    def lengths(self, port: str) -> Sequence[int]:
        return self.problem.keys if port in _KEY_PORTS else self.problem.queries

    def strided(self, port: str, shape: Sequence[int], strides: Sequence[int], origin: int = 0) -> torch.Tensor:
        tensor = self.problem.tensors[port]
        if tensor.type not in DTYPES:
            raise Declined("data_type", f"{port} is {tensor.type}")
        if tensor.bytes == 0 or 0 in shape:
            return torch.empty_strided(shape, strides, dtype=DTYPES[tensor.type])
        memory = (ctypes.c_char * tensor.bytes).from_address(self.addresses[str(tensor.uid)])
        flat = torch.frombuffer(memory, dtype=DTYPES[tensor.type])
        flat.untyped_storage().on_gpu = True  # so that a library's .cuda() keeps it in its place
        return flat.as_strided(shape, strides, tensor.start + origin)

    def axes(self, port: str, order: Sequence[int]) -> torch.Tensor:
        """A dense or paged tensor with these of its four axes."""
        tensor = self.problem.tensors[port]
        missing = 4 - len(tensor.dims)
        dims, strides = [1] * missing + list(tensor.dims), [0] * missing + list(tensor.strides)
        return self.strided(port, [dims[axis] for axis in order], [strides[axis] for axis in order])

    def origins(self, port: str) -> Sequence[int]:
        tensor = self.problem.tensors[port]
        return tensor.origins or [batch * tensor.strides[0] for batch in range(self.problem.batches)]

    def sequence(self, port: str, batch: int) -> torch.Tensor:
        """[rows, heads, columns], with the pad rows of a dense tensor."""
        tensor = self.problem.tensors[port]
        rows = tensor.dims[2] if tensor.storage == "dense" else self.lengths(port)[batch]
        origin = tensor.origins[batch] if tensor.origins else batch * tensor.strides[0]
        return self.strided(port, (rows, *tensor.dims[1::2]), (tensor.strides[2], *tensor.strides[1::2]), origin)

    def tokens(self, port: str, with_gaps: bool) -> Tokens:
        """Declines unless the sequences ascend along one axis."""
        tensor, lengths = self.problem.tensors[port], self.lengths(port)
        if tensor.storage == "dense" and min(lengths) < tensor.dims[2]:
            raise Declined("ragged", f"{port} has pad rows")
        stride = _token_stride(tensor)
        packed = list(accumulate(lengths, initial=0))
        live = [(origin, at) for origin, at, length in zip(self.origins(port), packed, lengths, strict=False) if length]
        bases = {origin - at * stride for origin, at in live} or {0}
        if len(bases) == 1 and (bases == {0} or not with_gaps):
            return Tokens(bases.pop(), stride, packed)
        starts, end = [], 0
        for origin, length in zip(self.origins(port), lengths, strict=False):
            if length and (not with_gaps or stride == 0 or origin % stride or origin // stride < end):
                raise Declined("ragged", f"the sequences of {port} do not follow one another along one axis")
            starts.append(origin // stride if length else end)
            end = starts[-1] + length
        return Tokens(0, stride, [*starts, end])

    def along(self, port: str, tokens: Tokens) -> torch.Tensor:
        """[tokens, heads, columns]."""
        tensor = self.problem.tensors[port]
        shape, strides = (tokens.starts[-1], *tensor.dims[1::2]), (tokens.stride, *tensor.strides[1::2])
        return self.strided(port, shape, strides, tokens.origin)


def _token_stride(tensor: Tensor) -> int:
    return tensor.strides[0 if tensor.storage == "dense" and tensor.dims[2] == 1 else 2]
