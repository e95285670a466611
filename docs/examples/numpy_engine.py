"""An engine that computes its own outputs: plain attention in fp32, with NumPy."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from attest import Engine, Kernel, Problem, Profile, Route, serve
from numpy.typing import NDArray


class Plain(Engine):
    profiles = (Profile("numpy", types=["float"], head_sizes=[(16, 16)]),)

    def route(self, problem: Problem) -> Route:
        problem.allow_only(())
        problem.common_type({"float"})
        return Route([Kernel("numpy", hash="1")])

    def run(self, problem: Problem, files: Mapping[int, Path]) -> None:
        def mapped(port: str) -> NDArray[np.float32]:
            tensor = problem.tensors[port]
            memory = np.memmap(files[tensor.uid], np.float32)
            return np.lib.stride_tricks.as_strided(memory, tensor.dims, [4 * each for each in tensor.strides])

        scores = mapped("q") @ mapped("k").swapaxes(2, 3) * np.float32(problem.scale)
        weights = np.exp(scores - scores.max(3, keepdims=True))
        mapped("o")[...] = weights @ mapped("v") / weights.sum(3, keepdims=True)


serve(lambda arch: Plain())
