"""As much of hipDNN's bindings as its adapter calls. One engine, which serves dense fp32 with no mask."""

import json
import os
from types import SimpleNamespace

import numpy as np

__version__ = "0.0-stand-in"

GOOD = SimpleNamespace(is_bad=lambda: False)
ENGINE = SimpleNamespace(engine_id=5, engine_name="hipkernel:Dense", version="1.0")
MEMORY = []


def create_handle():
    return SimpleNamespace(get_engine_info={5: ENGINE}.get)


class DeviceBuffer:
    def __init__(self, size):
        self.address = len(MEMORY)
        MEMORY.append(bytearray(size))

    def ptr(self):
        return self.address

    def copy_from_host(self, data):
        assert len(data) == len(MEMORY[self.address])
        MEMORY[self.address][:] = data

    def copy_to_host(self):
        return bytes(MEMORY[self.address])


class Graph:
    def from_json(self, handle, text):
        document = json.loads(text)
        node = document["nodes"][0]
        uids = node["inputs"] | node["outputs"]
        by_uid = {tensor["uid"]: tensor for tensor in document["tensors"]}
        self.tensors = [by_uid[uids[f"{port}_tensor_uid"]] for port in "qkvo"]
        self.attributes = node["attributes"]
        return GOOD

    def get_ranked_engine_ids(self):
        if self.tensors[0]["data_type"] != "float":
            line = "hipkernel:Dense declined the graph [data_type]: q is not fp32"
        elif self.attributes["right_bound"] is not None:
            line = "hipkernel:Dense declined the graph [MASK: no masks]"
        else:
            return [ENGINE.engine_id]
        assert os.environ["HIPDNN_LOG_LEVEL"] == "info"
        with open(os.environ["HIPDNN_LOG_FILE"], "a") as log:
            print("[info] [plugin]", line, file=log)
        raise RuntimeError("No engine configurations available for the graph")

    def create_execution_plan_ext(self, engine_id):
        assert engine_id == ENGINE.engine_id
        return GOOD

    def build_plans(self):
        return GOOD

    def get_workspace_size(self):
        return 0

    def execute(self, handle, pointers, workspace):
        q, k, v, o = (
            np.ndarray(each["dims"], np.float32, MEMORY[pointers[each["uid"]]], 0, [4 * n for n in each["strides"]])
            for each in self.tensors
        )
        weights = np.exp(q.astype(np.float64) @ k.swapaxes(2, 3))
        o[:] = weights @ v / weights.sum(3, keepdims=True)
        return GOOD
