"""hipDNN through its Python bindings: the first engine that accepts a graph is the route.

Written from hipDNN's sources and tested against a mock. It has never run against the real library.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attest import Declined, Engine, Kernel, Numerics, Problem, Profile, Route, Unsupported, serve
from attest.adapters.hipdnn_log import ASM_ENGINE, DeclineLog, enable_log

NO_ENGINE = "No engine configurations available"
MAX_UPLOAD_BYTES = 1 << 30

TYPES = ("bfloat16", "half", "float")
HEAD_SIZES = ((16, 16), (32, 32), (64, 64), (128, 128), (192, 128))
FEATURES = (
    *("backward", "padded", "ragged-q", "ragged-kv", "gqa", "stats", "scale-tensor"),
    *("causal", "right-bound", "window", "bottom-right"),
)


class HipDnn(Engine):
    # The ASM engine sizes its own grids, so cases must span several of its tiles of 256 queries.
    profiles = (Profile("*", TYPES, HEAD_SIZES, optional=FEATURES, query_tile=256),)

    def __init__(self, only_engine: str | None) -> None:
        self.only_engine = only_engine
        enable_log()
        self.library = importlib.import_module("hipdnn_frontend")
        self.log = DeclineLog()
        self.version = f"hipDNN {self.library.__version__}"
        self.handle = self.library.create_handle()

    def route(self, problem: Problem) -> Route:
        if problem.softcap is not None:
            raise Declined("softcap", "hipDNN has no attribute for it")
        _, engine = self.build(problem.graph)
        # hipDNN does not say what code an engine will launch, and a version does not change with it. So, no hash.
        return Route([Kernel(engine)], numerics_of(engine, problem))

    def route_invalid(self, graph: Mapping[str, Any]) -> Route:
        return Route([Kernel(self.build(graph)[1])])

    def build(self, document: Mapping[str, Any]) -> tuple[Any, str]:
        """The graph with its plan, and the engine's name. An engine may refuse as late as this."""
        self.log.clear()
        graph = self.library.Graph()
        decline_if_bad("frontend", graph.from_json(self.handle, json.dumps(document)))
        decline_if_bad("frontend", graph.validate())  # deserialising may skip it
        engine = self.first_engine(graph)
        decline_if_bad("build_plans", graph.create_execution_plan_ext(engine.engine_id))
        decline_if_bad("build_plans", graph.build_plans())
        return graph, engine.engine_name

    def first_engine(self, graph: Any) -> Any:
        try:
            ranked = graph.get_ranked_engine_ids()
        except RuntimeError as error:
            if NO_ENGINE not in str(error):
                raise
            ranked = []
        for engine in map(self.handle.get_engine_info, ranked):
            if self.only_engine in (None, engine.engine_name):
                return engine
        raise self.log.decline(self.only_engine)

    def run(self, problem: Problem, files: Mapping[int, Path]) -> None:
        if sum(path.stat().st_size for path in files.values()) > MAX_UPLOAD_BYTES:
            raise Unsupported("the tensors span over 1 GiB")
        graph, _ = self.build(problem.graph)
        workspace = self.library.DeviceBuffer(max(graph.get_workspace_size(), 1))
        tensors = {tensor["uid"]: tensor for tensor in problem.graph["tensors"]}
        on_host, on_device = {}, {}
        for uid, path in files.items():
            if tensors[uid].get("is_runtime_pass_by_value"):
                on_host[uid] = ctypes.create_string_buffer(path.read_bytes())
            elif "value" not in tensors[uid]:  # a baked value is in the graph already
                on_device[uid] = self.upload(path.read_bytes())
        pointers = {uid: each.ptr() for uid, each in on_device.items()}
        pointers |= {uid: ctypes.addressof(each) for uid, each in on_host.items()}
        status = graph.execute(self.handle, pointers, workspace.ptr())
        if status.is_bad():
            raise RuntimeError(status.get_message())
        for uid, buffer in on_device.items():
            files[uid].write_bytes(buffer.copy_to_host()[: files[uid].stat().st_size])

    def upload(self, data: bytes) -> Any:
        data = data or b"\xff"  # an empty ragged tensor still needs an address
        buffer = self.library.DeviceBuffer(len(data))
        buffer.copy_from_host(data)
        return buffer


def decline_if_bad(cause: str, status: Any) -> None:
    if status.is_bad():
        raise Declined(cause, status.get_message())


def numerics_of(engine: str, problem: Problem) -> Numerics:
    """The ASM engine launches AITER's `rtne` kernels, and backward only gfx942's with fp32 sums (docs/aiter.md)."""
    if engine != ASM_ENGINE:
        return Numerics()
    truncates = "backward" in problem.features and problem.tensors["q"].type == "half"
    return Numerics(rounding="toward-zero" if truncates else "nearest-even", flushes_subnormals=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="ENGINE", help="ignore hipDNN's other engines")
    arguments = parser.parse_args()
    serve(lambda _arch: HipDnn(arguments.only))


if __name__ == "__main__":
    main()
