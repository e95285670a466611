"""A mock of as much of hipDNN's bindings as its adapter calls. It serves dense fp32 forward graphs.

$MOCK_BACKEND is the built backend.cpp. $MOCK_QUIRK may be:
asm         the engine is the ASM engine, which accepts any graph in 16 bits and declines without a key
half-grid   a causal launch pairs tiles of 16 queries, and the halved grid is rounded down
no-device   ranking fails for a reason that is no decline
"""

import ctypes
import json
import os
from types import SimpleNamespace

os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np

__version__ = "0.0-mock"

QUIRK = os.environ.get("MOCK_QUIRK")
BACKEND = ctypes.CDLL(os.environ["MOCK_BACKEND"])
ENGINE = SimpleNamespace(engine_id=5, engine_name="ASM_SDPA_ENGINE" if QUIRK == "asm" else "e:Dense", version="1.0")
MEMORY = []


def status(message=""):
    return SimpleNamespace(is_bad=lambda: bool(message), get_message=lambda: message)


def log(line):
    if os.environ["HIPDNN_LOG_LEVEL"] == "info":
        BACKEND.mock_log(f"[info] [plugin] {line}".encode())


def create_handle():
    return SimpleNamespace(get_engine_info={5: ENGINE}.get)


class DeviceBuffer:
    """Its address is no host address."""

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
        by_uid = {tensor["uid"]: tensor for tensor in document["tensors"]}
        ports = (node["inputs"] | node["outputs"]).items()
        self.tensors = {port.removesuffix("_tensor_uid"): by_uid[uid] for port, uid in ports if uid is not None}
        self.attributes = node["parameters" if "do" in self.tensors else "attributes"]
        return status()

    def validate(self):
        is_valid = self.tensors["q"]["dims"][1] % self.tensors["k"]["dims"][1] == 0
        return status("" if is_valid else "the heads of K do not divide those of Q")

    def objection(self):
        q, k, v = (self.tensors[port] for port in "qkv")
        if QUIRK == "asm":
            return q["data_type"] == "float" and "[SdpaFwdPlanBuilder::isApplicable] q must be bf16"
        if q["data_type"] != "float":
            return f"e:Dense declined the graph [data_type]: q is not fp32, at Sq={q['dims'][2]}"
        if self.attributes.get("alibi_mask"):
            return "e:Dense declined the graph [ALIBI: no slopes]"
        is_ragged = any(each.get("ragged_offset_tensor_uid") for each in self.tensors.values())
        if is_ragged or self.tensors.keys() - {*"qkvo", "scale", "stats"} or k["dims"][1] != v["dims"][1]:
            return "e:Dense declined the graph [operand]: only dense forward"
        return None

    def get_ranked_engine_ids(self):
        if QUIRK == "no-device":
            raise RuntimeError("Failed to get ranked engine ids: hipErrorNoDevice")
        log("x" * 1500)
        if line := self.objection():
            log(line)
            raise RuntimeError("Failed to get ranked engine ids: No engine configurations available for the graph.")
        return [ENGINE.engine_id]

    def create_execution_plan_ext(self, engine_id):
        assert engine_id == ENGINE.engine_id
        return status()

    def build_plans(self):
        return status("no kernel for D=24" if self.tensors["q"]["dims"][3] == 24 else "")

    def get_workspace_size(self):
        return 0

    def scale(self, pointers):
        tensor = self.tensors.get("scale")
        if tensor is None:
            value = self.attributes["attn_scale_value"]
            return np.float32(1 if value is None else value)
        if "value" in tensor:
            assert tensor["uid"] not in pointers
            return np.float32(tensor["value"])
        address = pointers[tensor["uid"]]
        if tensor.get("is_runtime_pass_by_value"):
            assert address >= len(MEMORY), "a run-time scalar is read on the host"
            return ctypes.c_float.from_address(address).value
        return np.frombuffer(MEMORY[address], np.float32)[0]

    def visible(self, queries, keys):
        given = self.attributes
        left, right = (np.inf if given[side] in (None, -1) else given[side] for side in ("left_bound", "right_bound"))
        if right == np.inf and (given["causal_mask"] or given["causal_mask_bottom_right"]):
            right = 0
        is_bottom_right = given["causal_mask_bottom_right"] or given["diagonal_alignment"] == "BOTTOM_RIGHT"
        distance = np.arange(keys) - np.arange(queries)[:, None] - (keys - queries) * is_bottom_right
        return (distance > -left) & (distance <= right)

    def execute(self, handle, pointers, workspace):
        def view(port):
            tensor = self.tensors[port]
            strides = [4 * each for each in tensor["strides"]]
            return np.ndarray(tensor["dims"], np.float32, MEMORY[pointers[tensor["uid"]]], 0, strides)

        q = view("q").astype(np.float64)
        k, v = (np.repeat(each, q.shape[1] // each.shape[1], 1) for each in map(view, "kv"))
        scores = np.where(self.visible(q.shape[2], k.shape[2]), q @ k.swapaxes(2, 3) * self.scale(pointers), -np.inf)
        stats = np.logaddexp.reduce(scores, 3, keepdims=True)
        rows = q.shape[2]
        if QUIRK == "half-grid" and self.attributes["right_bound"] == 0:
            rows = -(-rows // 16) // 2 * 32
        view("o")[:, :, :rows] = (np.exp(scores - np.where(np.isinf(stats), 0, stats)) @ v)[:, :, :rows]
        if "stats" in self.tensors:
            view("stats")[:] = stats
        return status()
