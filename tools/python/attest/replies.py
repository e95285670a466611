"""What an engine answers. Field names are the protocol's keys."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict


class Declined(Exception):
    """The engine does not serve the graph. `cause` is a stable key; `detail` may be reworded."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(f"{cause}: {detail}")
        self.cause = cause
        self.detail = detail


class Unsupported(Exception):
    """The adapter cannot run what the engine would serve. The case is `unjudged`."""


@dataclass(frozen=True)
class Option:
    name: str
    values: Sequence[str]  # the first is the default
    help: str = ""


@dataclass(frozen=True)
class Profile:
    """What a campaign should draw to reach a kernel. Only a hint: `route` decides."""

    name: str
    types: Sequence[str]
    head_sizes: Sequence[tuple[int, int]]  # Dqk and Dv
    required: Sequence[str] = ()  # features
    optional: Sequence[str] = ()
    output_types: Sequence[str] = ()
    group_sizes: Sequence[int] = ()  # Hq / Hk
    page_sizes: Sequence[int] = ()
    query_tile: int = 64
    key_tile: int = 64
    query_limit: int = 0
    options: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Kernel:
    name: str
    hash: str = ""  # changes when its code does


@dataclass(frozen=True)
class Numerics:
    """The roundings for which the error bound pays."""

    accumulator: str = "float"
    weights: str | None = None  # P as it enters the second product; None is Q's type
    rounding: Literal["nearest-even", "nearest-away", "toward-zero"] = "nearest-even"
    scaled_query: str | None = None
    partial_dq: str | None = None
    partial_dkv: str | None = None
    flushes_subnormals: bool = False
    exp_error: float = 0.0
    scores: str | None = None
    partial_o: str | None = None
    running_dkv: str | None = None
    quantised_query: str | None = None
    weight_scale: Literal["unknown", "score", "tile"] = "unknown"
    quantised_top: float | None = None
    weight_floor: float = 0.0


@dataclass(frozen=True)
class Route:
    kernels: Sequence[Kernel]  # the main one first
    numerics: Numerics = Numerics()
    own_dropout_stream: bool = False  # seeded dropout is judged with the mask that the engine writes to rng_dump


class Argument(TypedDict, total=False):
    """One of these keys; `offset`, in bytes, goes with `tensor` or `scratch`."""

    tensor: int  # a uid
    scratch: int  # a position in Plan.scratch
    offset: int
    i32: int
    i64: int
    f32: float
    bytes: str  # in hex


@dataclass(frozen=True)
class Launch:
    symbol: str
    grid: tuple[int, int, int]  # in workgroups
    block: tuple[int, int, int]
    arguments: Sequence[Argument]
    code: str | None = None  # the code object's path; needed only if the plan will run
    kernel: str = ""  # its name in findings; the symbol if empty
    lds: int = 0  # dynamic, in bytes


@dataclass(frozen=True)
class Scratch:
    name: str
    size: int
    data: bytes = b""  # its first bytes; the rest is poison
    writable: bool = True


@dataclass(frozen=True)
class Plan:
    launches: Sequence[Launch]
    scratch: Sequence[Scratch] = ()
