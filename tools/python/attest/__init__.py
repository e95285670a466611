"""Write an engine for attest: a program (docs/protocol.md) or a function (docs/host-code.md)."""

from attest.problem import Problem, Tensor
from attest.replies import (
    Argument,
    Declined,
    Kernel,
    Launch,
    Numerics,
    Option,
    Plan,
    Profile,
    Route,
    Scratch,
    Unsupported,
)
from attest.server import Engine, serve
from attest.serves import serves

__all__ = [
    "Argument",
    "Declined",
    "Engine",
    "Kernel",
    "Launch",
    "Numerics",
    "Option",
    "Plan",
    "Problem",
    "Profile",
    "Route",
    "Scratch",
    "Tensor",
    "Unsupported",
    "serve",
    "serves",
]
