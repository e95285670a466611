"""A library compiles a kernel for each model. A deployment has a few, and so does an engine's `only_profiles`."""

from __future__ import annotations

import functools
import importlib.metadata
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from attest import Declined, Problem, Profile, serves
from attest.serves import Specialisation

Functions = Sequence[Callable[..., Any]]

_ROW_PORTS = ("q", "k", "v", "o", "do", "dq", "dk", "dv")


@dataclass(frozen=True)
class Model:
    """What is compiled into a kernel. None stands for what is not."""

    family: Profile
    type: str
    head_size: int
    heads: tuple[int, int] | None = None  # of Q, and of K and V
    features: Sequence[str] = ()  # beyond those that the family requires
    free: Sequence[str] = ()  # features that may come and go
    window: int | None = None
    page_size: int | None = None
    autotune: int | None = None

    def profile(self) -> Profile:
        return replace(
            self.family,
            types=[self.type],
            head_sizes=[(self.head_size, self.head_size)],
            required=[*self.family.required, *self.features],
            optional=self.free,
            group_sizes=[self.heads[0] // self.heads[1]] if self.heads else [],
            page_sizes=[self.page_size] if self.page_size else [],
            options={} if self.autotune is None else {"autotune": str(self.autotune)},
        )

    def has(self, problem: Problem) -> bool:
        keys = problem.tensors["k"]
        return (
            (keys.type, problem.qk_dim, problem.v_dim) == (self.type, self.head_size, self.head_size)
            and self.heads in (None, (problem.q_heads, problem.k_heads))
            and self.window in (None, problem.left_bound)
            and self.page_size in (None, keys.dims[2])
            and self.autotune in (None, int(problem.options.get("autotune", 0)))
            and ({*self.family.required, *self.features} ^ {*problem.features}) <= {"gqa", "bottom-right", *self.free}
        )


def only(models: Sequence[Model], functions: Functions, default_scale: bool = False, **changes: Any) -> Functions:
    """The functions, for these models alone. `changes` go to what each `serves`."""

    def limited(function: Callable[..., Any]) -> Callable[..., Any]:
        described: serves = vars(function)["serves"]

        def check(problem: Problem) -> None:
            described.check(problem)
            if not any(model.has(problem) for model in models):
                raise Declined("model", "only_profiles serves no such model")
            if default_scale and not math.isclose(problem.scale, problem.qk_dim**-0.5, rel_tol=2**-23):
                raise Declined("scale", "the scale is compiled in, and only_profiles serves only 1/sqrt(Dqk)")
            _check_is_aligned(problem)

        profiles = [model.profile() for model in models]
        return replace(described, profiles=profiles, check=check, **changes)(functools.partial(function))

    return [limited(function) for function in functions]


def _check_is_aligned(problem: Problem) -> None:
    """Triton compiles again for each set of strides and addresses that are not multiples of 16."""
    for port in _ROW_PORTS:
        tensor = problem.tensors.get(port)
        if tensor and (tensor.alignment % 16 or tensor.strides[3] != 1 or any(s % 16 for s in tensor.strides[:3])):
            raise Declined("layout", f"only_profiles needs contiguous rows of {port}, at multiples of 16")


def any_integer(chosen: Specialisation) -> Specialisation:
    """As Triton's `do_not_specialize`."""
    kind = "i32" if chosen == ("constexpr", 1) else chosen[0]
    return (kind, None) if kind in ("i32", "i64") else chosen


def versions(*packages: str) -> str:
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
