"""What a library does to tensors between its launches. It is part of the route: a dropped `zero_()` changes no launch."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from attest.host import standin
from attest.host.refusals import mark_as_fault
from attest.replies import Unsupported

# While routing, only small operations are carried out. Host code may decide by lengths, which are integers.
_MOST_FLOATS_WHILE_ROUTING = 1 << 10
_MOST_INTEGERS_WHILE_ROUTING = 1 << 20
_MOST_ELEMENTS = 1 << 29
_MOST_ZEROS_WRITTEN = 1 << 22
_WITHOUT_EFFECT = ("empty", "new_empty", "_local_scalar_dense", "_unsafe_view", "is_", "sym_")
_FILLING = ("zeros", "ones", "full", "rand", "randn", "new_zeros", "new_ones", "new_full")
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

_is_routing = False


def is_routing() -> bool:
    """If so, launches are recorded and not run, and tensors hold nothing of meaning but lengths."""
    return _is_routing


@contextlib.contextmanager
def allocating_like(kind: Literal["input", "zeros"]) -> Iterator[None]:
    """New tensors start out as the unused bytes of an input do, or as zeros that cost no memory."""
    standin.ask("allocate", like=kind)
    try:
        yield
    finally:
        standin.ask("allocate", like="output")


def describe(value: object) -> str:
    """attest replaces each @ADDRESS by the buffer that it points into."""
    if isinstance(value, torch.Tensor):
        shape, strides = ("x".join(map(str, each)) for each in (value.shape, value.stride()))
        return f"@{value.data_ptr()}:{str(value.dtype)[6:]}:{shape}/{strides}"
    if isinstance(value, list | tuple):
        return f"({','.join(map(describe, value))})"
    if isinstance(value, Mapping):
        return f"({','.join(f'{key}={describe(each)}' for key, each in sorted(value.items()))})"
    is_plain = value is None or isinstance(value, int | float | str | torch.dtype | torch.memory_format)
    return str(value) if is_plain else type(value).__name__


def record(name: str, *values: object) -> None:
    standin.ask("step", text=name + describe(values))


def record_kernel(name: str, content_hash: str, size: int, *arguments: object) -> None:
    """For a kernel that is compiled only when it is to run. Of a route's kernels, the largest is the main one."""
    standin.ask("step", text=name + describe(arguments), kernel={"name": name, "hash": content_hash, "size": size})


class HostSteps(TorchDispatchMode):  # type: ignore[misc]
    """Sees every operator of PyTorch that is called, from Python or from C++."""

    def __init__(self, routing: bool) -> None:
        super().__init__()
        global _is_routing
        _is_routing = routing

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: Any, _types: object, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        kind = _kind_of(op)
        if kind == "library":
            with self:
                return op.redispatch(_CPU, *args, **kwargs)
        try:
            if kind == "composite":
                with self:
                    return op._op_dk(_COMPOSITE, *args, **kwargs)
            return op(*args, **kwargs) if kind == "idle" else _step(op, args, kwargs)
        except Exception as error:
            mark_as_fault(error)
            raise


@functools.cache
def _kind_of(op: Any) -> str:
    if op.namespace != "aten":
        return "library"
    if op.has_kernel_for_dispatch_key(_COMPOSITE):
        return "composite"
    return "idle" if op.is_view or op.overloadpacket.__name__.startswith(_WITHOUT_EFFECT) else "step"


def _tensors_in(values: Sequence[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors_in(value)


def _step(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    sizes = [(each.numel(), each.dtype) for each in _tensors_in([*args, *kwargs.values()])]
    if op.overloadpacket.__name__ in _FILLING:
        shape = next(each for each in args if isinstance(each, list | tuple))
        sizes.append((math.prod(shape), kwargs.get("dtype") or torch.float32))
    if not _is_routing:
        # A workspace may follow a far offset, and then is mostly unused.
        if op is torch.ops.aten.zeros.default and sizes[0][0] > _MOST_ZEROS_WRITTEN:
            with allocating_like("zeros"):
                return torch.ops.aten.empty.memory_format(*args, **kwargs)
        if any(size > _MOST_ELEMENTS for size, _ in sizes):
            raise Unsupported(f"the library calls {op} on over 2^29 elements, which the host cannot hold")
        return op(*args, **kwargs)
    limits = {True: _MOST_FLOATS_WHILE_ROUTING, False: _MOST_INTEGERS_WHILE_ROUTING}
    is_small = all(size <= limits[dtype.is_floating_point] for size, dtype in sizes)
    result = op(*args, **kwargs) if is_small else _without_values(op, args, kwargs)
    record(op.overloadpacket.__name__, *args, kwargs, result)
    return result


def _without_values(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if op._schema.is_mutable and len(op._schema.returns) == 1:
        return kwargs.get("out", args[0])

    def placed(device: str) -> Any:
        def move(value: object) -> object:
            if isinstance(value, torch.Tensor):
                return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=device)
            return torch.device(device) if isinstance(value, torch.device) else value

        return move

    args, kwargs = tree_map(placed("meta"), (args, kwargs))
    if any(each.name == "device" for each in op._schema.arguments):
        kwargs["device"] = torch.device("meta")
    return tree_map(placed("cpu"), op(*args, **kwargs))
