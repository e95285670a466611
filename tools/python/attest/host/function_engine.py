"""An engine whose routes and runs are calls of Python functions. attest itself collects the launches."""

from __future__ import annotations

import difflib
import functools
import inspect
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from attest.host import results, standin, steps, triton_hooks
from attest.host.call import FEATURES, VALUES, Call, OtherForm
from attest.host.refusals import refusal_in
from attest.host.repro.script import script
from attest.host.tensors import Tensors
from attest.problem import Problem
from attest.replies import Declined, Kernel, Numerics, Profile, Route, Unsupported
from attest.server import Engine
from attest.serves import serves

_STORAGE = ("backward", "ragged-q", "ragged-kv", "paged", "descale")


class Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.serves: serves = getattr(function, "serves", serves())
        self.parameters = {}
        for name, parameter in inspect.signature(function).parameters.items():
            near = difflib.get_close_matches(name, VALUES, 1, 0.8)
            if name in VALUES:
                self.parameters[name] = parameter
            elif near or parameter.default is inspect.Parameter.empty:
                hint = f"did you mean {near[0]}?" if near else f"it can give {', '.join(VALUES)}"
                raise TypeError(f"attest has no value for the parameter {name}; {hint}")

    def profiles(self) -> Sequence[Profile]:
        """Dropout is left out: a library draws its own mask, so that no such case can be judged."""
        served = [feature for feature, names in FEATURES.items() if set(names) & self.parameters.keys()]
        needed = {name for name, each in self.parameters.items() if each.default is inspect.Parameter.empty}
        required = [feature for feature in _STORAGE if FEATURES[feature][0] in needed]
        optional = [feature for feature in served if feature not in (*required, "dropout-philox", "block-descale")]
        types, sizes = self.serves.types, self.serves.head_sizes
        outputs = ["bfloat16"] if any(each.startswith("fp8") for each in types) else []
        return self.serves.profiles or [Profile("*", types, sizes, required, optional, outputs)]

    def numerics(self, problem: Problem) -> Numerics:
        numerics = self.serves.numerics
        return numerics(problem) if callable(numerics) else numerics


class FunctionEngine(Engine):
    def __init__(self, functions: Sequence[Callable[..., Any]]) -> None:
        """The first of the functions whose parameters can state a problem is called for it."""
        torch.set_num_threads(1)
        self.functions = [Function(each) for each in functions]
        self.profiles = [profile for each in self.functions for profile in each.profiles()]
        declared = {option.name: option for each in self.functions for option in each.serves.options}
        self.options = [*declared.values(), *triton_hooks.options()]
        self.version = self.functions[0].serves.version
        # hipcc notes each failure there. The file has no name, so that nothing is left of it.
        self.compile_errors = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        os.environ["ATTEST_COMPILE_ERRORS"] = f"/proc/{os.getpid()}/fd/{self.compile_errors.fileno()}"

    def route(self, problem: Problem) -> Route:
        function, _, returned = self.call(problem, routing=True)
        steps.record("return", returned)
        return Route([Kernel("as launched")], function.numerics(problem), own_dropout_stream=True)

    def run(self, problem: Problem, files: Mapping[int, Path]) -> None:
        _, call, returned = self.call(problem, routing=False)
        results.store(call, returned)
        standin.ask("end")

    def reproducer(self, problem: Problem, request: Mapping[str, Any]) -> str:
        if {"block-descale", "view", "first-keys"} & set(problem.features):
            return ""  # a script's own reference knows none of these
        function, call = self.bind(problem)
        return script(function.function, call, function.numerics(problem), request)

    def bind(self, problem: Problem) -> tuple[Function, Call]:
        tensors = functools.cache(lambda: Tensors(problem, standin.ask("begin")["addresses"]))
        options = {option.name: option.values[0] for option in self.options} | dict(problem.options)
        refusals: list[tuple[bool, str, str]] = []
        for function in self.functions:
            try:
                function.serves.check(problem)
                return function, Call(function.parameters, tensors(), options)
            except Declined as refusal:
                refusals.append((isinstance(refusal, OtherForm), refusal.cause, refusal.detail))
        raise Declined(*min(refusals, key=lambda each: each[0])[1:])

    def call(self, problem: Problem, routing: bool) -> tuple[Function, Call, dict[str, torch.Tensor]]:
        function, call = self.bind(problem)
        triton_hooks.prepare(int(call.options.get(triton_hooks.AUTOTUNE, 0)), function.serves.specialise)
        torch.default_generator.manual_seed(0)
        earlier_errors = self.compile_errors.seek(0, os.SEEK_END)
        try:
            with steps.HostSteps(routing):
                returned = function.function(**call.arguments)
        except (ImportError, MemoryError) as lack:
            raise Unsupported(f"the library cannot run here: {lack!r}") from lack
        except Exception as error:
            if failure := os.pread(self.compile_errors.fileno(), 1000, earlier_errors).decode(errors="replace").strip():
                raise Unsupported(f"the library's code does not compile: {failure.splitlines()[0]}") from error
            raise refusal_in(error) or error from None
        return function, call, results.results_of(call, returned)
