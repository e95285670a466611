"""What differs for Triton: nothing is timed, and a kernel is compiled only when it is to run."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from attest.host import steps
from attest.replies import Option, Unsupported
from attest.serves import Specialise

AUTOTUNE = "autotune"

_chosen_configuration = 0
_specialise: Specialise | None = None
_is_launching = True
_offered_configurations = 1


def options() -> list[Option]:
    """For the autotuned kernels that have been defined so far."""
    global _offered_configurations
    if "triton" not in sys.modules:
        return []
    tuner = sys.modules["triton"].runtime.Autotuner
    count = max((len(each.configs) for each in gc.get_objects() if issubclass(type(each), tuner)), default=1)
    _offered_configurations = count
    values = [str(index) for index in range(count)]
    return [Option(AUTOTUNE, values, "which of its configurations an autotuned kernel takes")] if count > 1 else []


def prepare(configuration: int, specialise: Specialise | None) -> None:
    global _chosen_configuration, _specialise
    _chosen_configuration, _specialise = configuration, specialise


def install(triton: ModuleType) -> None:
    """In an engine's process, sitecustomize calls this as soon as Triton is imported."""
    _enumerate_configurations(triton.runtime.Autotuner)
    _record_without_compiling(triton.runtime.JITFunction)
    _specialise_as_asked(triton.runtime.jit)


@contextlib.contextmanager
def without_launches() -> Iterator[None]:
    """A backward graph brings its own O and Stats, so the forward pass that autograd needs must compute nothing."""
    global _is_launching
    _is_launching = False
    try:
        yield
    finally:
        _is_launching = True


def _specialise_as_asked(jit: Any) -> None:
    make_binder = jit.create_function_from_signature

    def make(signature: Any, parameters: Any, backend: Any) -> Any:
        bind = make_binder(signature, parameters, backend)
        variables = [(index, each.name) for index, each in enumerate(parameters) if not each.is_constexpr]

        def bind_as_asked(*args: Any, **kwargs: Any) -> Any:
            values, specialisation, options = bind(*args, **kwargs)
            if _specialise:
                for index, name in variables:
                    specialisation[index] = _specialise(name, specialisation[index])
            return values, specialisation, options

        return bind_as_asked

    jit.create_function_from_signature = make


def _enumerate_configurations(tuner: Any) -> None:
    run = tuner.run

    def run_chosen(self: Any, *args: Any, **kwargs: Any) -> Any:
        if len(self.configs) > _offered_configurations:
            raise Unsupported(
                f"the autotuned kernel {self.base_fn.__name__} was defined during a call, so its configurations cannot "
                f"be tried: import {self.base_fn.__module__} at the top of the engine's file"
            )
        self.cache.clear()
        self.cache_results = False
        return run(self, *args, **kwargs)

    def distance_from_chosen(self: Any, *_args: Any, config: Any, **_kwargs: Any) -> int:
        return int((self.configs.index(config) - _chosen_configuration) % len(self.configs))

    tuner.run, tuner._bench = run_chosen, distance_from_chosen


def _record_without_compiling(function: Any) -> None:
    run = function.run
    triton = sys.modules["triton"]

    def record(self: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        if not _is_launching:
            return None
        if warmup or not steps.is_routing():
            return run(self, *args, grid=grid, warmup=warmup, **kwargs)
        _, keys, target, _, bind = self.device_caches[triton.runtime.driver.active.get_current_device()]
        values, specialisation, options = bind(*args, **kwargs)
        key = triton.runtime.jit.compute_cache_key(keys, specialisation, options)
        identity = repr((triton.__version__, target, self.cache_key, key))
        grid = tuple(grid(values) if callable(grid) else grid)
        passed = [each for each, (kind, *_) in zip(values.values(), specialisation, strict=True) if kind != "constexpr"]
        content_hash = hashlib.sha256(identity.encode()).hexdigest()[:32]
        steps.record_kernel(self.__name__, content_hash, len(self.src), grid, *passed)
        return None

    function.run = record
