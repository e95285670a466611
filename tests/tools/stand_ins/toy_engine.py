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


def view(tensor, files):
    flat = np.memmap(files[tensor.uid], np.float32)
    return np.lib.stride_tricks.as_strided(flat, tensor.dims, [4 * each for each in tensor.strides])


def softmax(problem, q, k):
    scores = problem.scale * (q.astype(np.float64) @ k.swapaxes(2, 3))
    weights = np.exp(scores - scores.max(3, keepdims=True))
    return weights / weights.sum(3, keepdims=True)


class Runner(Router):
    def run(self, problem, files):
        q, k, v, o = (view(problem.tensors[port], files) for port in "qkvo")
        o[:] = softmax(problem, q, k) @ v * (1.01 if QUIRK == "gain" else 1)
        if QUIRK == "clobber":
            q[:] = 0.5


class Dropper(Engine):
    """Draws its dropout mask from NumPy."""

    profiles = (Profile("toy", ["float"], [(8, 8)], required=["dropout-philox"], optional=["rng-dump"], key_tile=16),)

    def route(self, problem):
        problem.allow_only(("dropout-philox", "rng-dump"))
        problem.common_type(["float"])
        if "dropout-philox" not in problem.features:
            raise Declined("feature", "dropout is needed")
        return Route([Kernel("toy")], own_dropout_stream=QUIRK != "undeclared")

    def run(self, problem, files):
        tensors = {port: view(tensor, files) for port, tensor in problem.tensors.items() if tensor.type == "float"}
        dropped = problem.graph["nodes"][0]["attributes"]["dropout_probability"]
        weights = softmax(problem, tensors["q"], tensors["k"])
        mask = np.random.default_rng(0).random(weights.shape) >= (0 if QUIRK == "keep-all" else dropped)
        tensors["o"][:] = weights * mask @ tensors["v"] / (1 - np.float64(np.float32(dropped)))
        if "rng_dump" in tensors:
            tensors["rng_dump"][:] = mask[..., ::-1] if QUIRK == "other-dump" else mask


serve(lambda arch: {"route": Router, "plan": Planner, "run": Runner, "drop": Dropper}[KIND]())
