"""An engine made with the attest package: `toy_engine.py KIND [QUIRK]`. Dense fp32, with no mask."""

import os
import sys

import numpy as np
from attest import Declined, Engine, Kernel, Launch, Plan, Profile, Route, Scratch, serve

KIND, QUIRK = [*sys.argv[1:], ""][:2]


class Router(Engine):
    profiles = (Profile("toy", ["float"], [(8, 8)], query_tile=4, key_tile=4),)

    def route(self, problem):
        print("chatter on stdout does no harm")
        if QUIRK == "crash" and problem.max_queries == 1:
            os._exit(7)
        problem.allow_only(())
        problem.common_type(["float"])
        if QUIRK == "no-decode" and problem.max_queries == 1:
            raise Declined(os.environ.get("TOY_CAUSE", "decode"), os.environ.get("TOY_CAUSE", ""))
        return Route([Kernel(os.environ.get("TOY_KERNEL", "toy"), "1")])


class Planner(Router):
    def plan(self, problem, will_run):
        q = problem.tensors["q"]
        arguments = [
            {"tensor": q.uid, "offset": 16},
            *({"i32": each} for each in (*q.dims, *q.strides)),
            {"scratch": 0},
        ]
        return Plan([Launch("toy", (problem.max_keys, 1, 1), (64, 1, 1), arguments)], [Scratch("work", 256)])


class Runner(Router):
    def run(self, problem, files):
        def view(tensor):
            flat = np.memmap(files[tensor.uid], np.float32)
            return np.lib.stride_tricks.as_strided(flat, tensor.dims, [4 * each for each in tensor.strides])

        q, k, v, o = (view(problem.tensors[port]) for port in "qkvo")
        scores = problem.scale * (q.astype(np.float64) @ k.swapaxes(2, 3))
        weights = np.exp(scores - scores.max(3, keepdims=True))
        o[:] = weights @ v / weights.sum(3, keepdims=True) * (1.01 if QUIRK == "gain" else 1)
        if QUIRK == "clobber":
            q[:] = 0.5


serve(lambda arch: {"route": Router, "plan": Planner, "run": Runner}[KIND]())
