"""hipDNN through its Python bindings: the first engine that accepts a graph is the route.

Written from hipDNN's sources and tested against a stand-in. It has never run against the real library.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import re
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attest import Declined, Engine, Kernel, Problem, Route, Unsupported, serve

# "<engine> declined the graph [<key>]: <detail>", or with the detail inside the brackets.
DECLINE = re.compile(r"(\S+) declined the graph \[(\w+)\]?: (.*?)\]?$", re.MULTILINE)
LOG_SETTLING_SECONDS = 0.002  # hipDNN may write its log on another thread
MAX_UPLOAD_BYTES = 1 << 30


class HipDnn(Engine):
    def __init__(self, only_engine: str | None) -> None:
        self.only_engine = only_engine
        self.log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lives as long as the process)
        os.environ.update(HIPDNN_LOG_LEVEL="info", HIPDNN_LOG_FILE=f"/proc/self/fd/{self.log.fileno()}")
        self.library = importlib.import_module("hipdnn_frontend")
        self.version = f"hipDNN {self.library.__version__}"
        self.handle = self.library.create_handle()

    def route(self, problem: Problem) -> Route:
        if problem.softcap is not None:
            raise Declined("softcap", "hipDNN has no attribute for it")
        return self.route_invalid(problem.graph)

    def route_invalid(self, graph: Mapping[str, Any]) -> Route:
        _, engine = self.select(graph)
        return Route([Kernel(engine.engine_name, engine.version)])

    def select(self, document: Mapping[str, Any]) -> tuple[Any, Any]:
        self.log.seek(0, os.SEEK_END)
        graph = self.library.Graph()
        loaded = graph.from_json(self.handle, json.dumps(document))
        if loaded.is_bad():
            raise Declined("frontend", loaded.get_message())
        try:
            ranked = graph.get_ranked_engine_ids()
        except RuntimeError:  # "No engine configurations available for the graph"
            ranked = []
        for engine in map(self.handle.get_engine_info, ranked):
            if self.only_engine in (None, engine.engine_name):
                return graph, engine
        raise self.logged_decline()

    def logged_decline(self) -> Declined:
        log = b""
        while True:
            time.sleep(LOG_SETTLING_SECONDS)
            if not (more := self.log.read()):
                break
            log += more
        found = sorted(set(DECLINE.findall(log.decode(errors="replace"))))
        found = [each for each in found if self.only_engine in (None, each[0])]
        cause = "+".join(sorted({key for _, key, _ in found})) or "no_engine"
        return Declined(cause, "; ".join(f"{engine}: {detail}" for engine, _, detail in found))

    def run(self, problem: Problem, files: Mapping[int, Path]) -> None:
        if "scale-tensor" in problem.features:
            raise Unsupported("the adapter passes no scalars by value")
        if sum(path.stat().st_size for path in files.values()) > MAX_UPLOAD_BYTES:
            raise Unsupported("the tensors span over 1 GiB")
        graph, engine = self.select(problem.graph)
        check(graph.create_execution_plan_ext(engine.engine_id))
        check(graph.build_plans())
        workspace = self.library.DeviceBuffer(max(graph.get_workspace_size(), 1))
        buffers = {uid: self.upload(path.read_bytes()) for uid, path in files.items()}
        check(graph.execute(self.handle, {uid: each.ptr() for uid, each in buffers.items()}, workspace.ptr()))
        for uid, path in files.items():
            path.write_bytes(buffers[uid].copy_to_host()[: path.stat().st_size])

    def upload(self, data: bytes) -> Any:
        data = data or b"\xff"  # an empty ragged tensor still needs an address
        buffer = self.library.DeviceBuffer(len(data))
        buffer.copy_from_host(data)
        return buffer


def check(status: Any) -> None:
    if status.is_bad():
        raise RuntimeError(status.get_message())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="ENGINE", help="ignore hipDNN's other engines")
    arguments = parser.parse_args()
    serve(lambda _arch: HipDnn(arguments.only))


if __name__ == "__main__":
    main()
