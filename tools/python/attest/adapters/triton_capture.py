"""Turns the launches that Triton host code makes into attest's plans, with no GPU."""

from __future__ import annotations

import hashlib
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from attest import Argument, Launch

WAVE_SIZE = 64


@dataclass(frozen=True)
class Buffer:
    """As much of a torch.Tensor as host code and Triton's specialiser look at."""

    pointer: Argument
    dtype: Any
    shape: Sequence[int]
    strides: Sequence[int]
    size_in_bytes: int  # up to 2 GiB, Triton addresses it with 32-bit offsets

    def __len__(self) -> int:
        return self.shape[0]

    def stride(self, axis: int) -> int:
        return self.strides[axis]

    def element_size(self) -> int:
        return int(self.dtype.itemsize)

    def data_ptr(self) -> int:
        """Only its remainder by 16 matters, and the base is aligned."""
        return self.pointer.get("offset", 0)

    def ptr_range(self) -> int:
        return self.size_in_bytes


class Call:
    """One launch, specialised as Triton's JIT would."""

    def __init__(self, kernel: CapturedKernel, grid: Sequence[int], keywords: dict[str, Any]) -> None:
        self.kernel = kernel
        self.grid = (*grid, 1, 1)
        self.keywords = keywords
        self.values, self.specialisation, self.options = kernel.bind(**keywords)
        identity = repr((kernel.source_hash, self.specialisation, self.options))
        self.hash = hashlib.sha256(identity.encode()).hexdigest()[:32]

    def arguments(self) -> list[Argument]:
        arguments: list[Argument] = []
        for value, (kind, _) in zip(self.values.values(), self.specialisation, strict=True):
            if isinstance(value, Buffer):
                arguments.append(value.pointer)
            elif kind != "constexpr":
                arguments.append(SCALARS[kind](value))
        return [*arguments, {"i64": 0}, {"i64": 0}]  # Triton's global and profiling scratch

    def launch(self, name: str, compiled: bool) -> Launch:
        code, lds, warps = self.kernel.compile(self) if compiled else (None, 0, self.options.get("num_warps", 4))
        grid = (self.grid[0], self.grid[1], self.grid[2])
        return Launch(self.kernel.function.__name__, grid, (warps * WAVE_SIZE, 1, 1), self.arguments(), code, name, lds)


SCALARS: dict[str, Callable[[Any], Argument]] = {
    "i32": lambda value: {"i32": value},
    "i64": lambda value: {"i64": value},
    "fp32": lambda value: {"f32": value},
}


class CapturedKernel:
    """Stands in for a @triton.jit function: `kernel[grid](...)` adds to `calls` and runs nothing."""

    def __init__(self, function: Any, arch: str, calls: list[Call]) -> None:
        self.triton = importlib.import_module("triton")
        self.function = function
        self.calls = calls
        self.source_hash = (self.triton.__version__, arch, function.cache_key)
        self.target = self.triton.backends.compiler.GPUTarget("hip", arch, WAVE_SIZE)
        self.backend = self.triton.compiler.make_backend(self.target)
        self.bind = self.triton.runtime.jit.create_function_from_signature(
            function.signature, function.params, self.backend
        )
        self.compiled: dict[str, tuple[str, int, int]] = {}

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        return lambda **keywords: self.calls.append(Call(self, grid, keywords))

    def compile(self, call: Call) -> tuple[str, int, int]:
        """The code object's path in Triton's cache, its LDS bytes and its waves."""
        if call.hash not in self.compiled:
            options, *specialised = self.function._pack_args(
                self.backend, call.keywords, call.values, call.specialisation, call.options
            )
            source = self.triton.compiler.ASTSource(self.function, *specialised)
            kernel = self.triton.compile(source, target=self.target, options=vars(options))
            path = next(path for name, path in kernel.metadata_group.items() if name.endswith(".hsaco"))
            self.compiled[call.hash] = path, kernel.metadata.shared, kernel.metadata.num_warps
        return self.compiled[call.hash]
