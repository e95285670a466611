"""Launches attention.hip on packed fp32 tensors: `engine.py CODE_OBJECT`."""

import hashlib
import sys
from pathlib import Path

from attest import Argument, Declined, Engine, Kernel, Launch, Plan, Problem, Route, serve

CODE = Path(sys.argv[1])


class Attention(Engine):
    def route(self, problem: Problem) -> Route:
        problem.allow_only(())
        problem.common_type({"float"})
        for port in "qkvo":
            _, heads, rows, _ = problem.tensors[port].dims
            if list(problem.tensors[port].strides) != [heads * rows * 16, rows * 16, 16, 1]:
                raise Declined("layout", f"{port} is not packed")
        if (problem.qk_dim, problem.v_dim) != (16, 16):
            raise Declined("head_size", "Dqk and Dv must be 16")
        return Route([Kernel("attention", hashlib.sha256(CODE.read_bytes()).hexdigest())])

    def plan(self, problem: Problem, will_run: bool) -> Plan:
        arguments: list[Argument] = [{"tensor": problem.tensors[port].uid} for port in "qkvo"]
        arguments += [{"i32": problem.max_queries}, {"i32": problem.max_keys}, {"f32": problem.scale}]
        grid = ((problem.max_queries + 63) // 64, problem.batches * problem.q_heads, 1)
        return Plan([Launch("attention", grid, (64, 1, 1), arguments, code=str(CODE))])


serve(lambda arch: Attention())
