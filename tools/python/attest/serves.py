"""What a function of a `python:` engine may say about itself. See docs/host-code.md."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from attest.problem import Problem
from attest.replies import Numerics, Option, Profile

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class serves:
    """A decorator. All but `numerics` only steer campaigns: the function's parameters and its library decide."""

    types: Sequence[str] = ("bfloat16", "half")
    head_sizes: Sequence[tuple[int, int]] = ((64, 64), (128, 128))  # Dqk and Dv
    profiles: Sequence[Profile] = ()  # in place of the two above, and of the features that the parameters stand for
    numerics: Numerics | Callable[[Problem], Numerics] = Numerics()  # noqa: RUF009 (it is frozen)
    options: Sequence[Option] = ()
    version: str = ""  # of the library

    def __call__(self, function: _Function) -> _Function:
        vars(function)["serves"] = self
        return function
