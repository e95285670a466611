"""What a function of a `python:` engine may say about itself. See docs/host-code.md."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from attest.problem import Problem
from attest.replies import Numerics, Option, Profile

_Function = TypeVar("_Function", bound=Callable[..., Any])

# An argument's type and what is assumed of it: ("i32", "D") is a multiple of 16, and ("constexpr", 1) is 1.
Specialisation = tuple[str, Any]
Specialise = Callable[[str, Specialisation], Specialisation]  # given the parameter's name and Triton's choice


@dataclass(frozen=True)
class serves:
    """A decorator. Types, sizes and profiles only steer campaigns: the parameters and the library decide."""

    types: Sequence[str] = ("bfloat16", "half")
    head_sizes: Sequence[tuple[int, int]] = ((64, 64), (128, 128))  # Dqk and Dv
    profiles: Sequence[Profile] = ()  # in place of the two above, and of the features that the parameters stand for
    numerics: Numerics | Callable[[Problem], Numerics] = Numerics()  # noqa: RUF009 (it is frozen)
    options: Sequence[Option] = ()
    version: str = ""  # of the library
    check: Callable[[Problem], None] = lambda _problem: None  # may raise Declined, before any tensor is made
    specialise: Specialise | None = None  # changes what Triton compiles a kernel for

    def __call__(self, function: _Function) -> _Function:
        vars(function)["serves"] = self
        return function
