"""What differs for Triton: nothing is timed, and a kernel is compiled only when it is to run."""

from __future__ import annotations

import gc
import hashlib
import importlib
import sys
from typing import Any

from attest.host import steps
from attest.replies import Option

AUTOTUNE = "autotune"

_chosen_configuration = 0
_is_installed = False


def options() -> list[Option]:
    """For the autotuned kernels that have been defined so far."""
    if "triton" not in sys.modules:
        return []
    tuner = sys.modules["triton"].runtime.Autotuner
    count = max((len(each.configs) for each in gc.get_objects() if issubclass(type(each), tuner)), default=1)
    values = [str(index) for index in range(count)]
    return [Option(AUTOTUNE, values, "which of its configurations an autotuned kernel takes")] if count > 1 else []


def prepare(configuration: int) -> None:
    global _chosen_configuration, _is_installed
    _chosen_configuration = configuration
    if "triton" in sys.modules and not _is_installed:
        _is_installed = True
        runtime = importlib.import_module("triton.runtime")
        _enumerate_configurations(runtime.Autotuner)
        _record_without_compiling(runtime.JITFunction)


def _enumerate_configurations(tuner: Any) -> None:
    run = tuner.run

    def run_chosen(self: Any, *args: Any, **kwargs: Any) -> Any:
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
