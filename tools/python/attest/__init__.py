"""Write an engine for attest's `exec:` protocol. See docs/protocol.md."""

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
]
