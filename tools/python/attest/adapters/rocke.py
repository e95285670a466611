"""rocKE's attention dispatcher, with plans for its dense kernels. Put rocKE's library folder on PYTHONPATH.

Written from rocKE's sources and tested against a stand-in. It has never run against the real library.
"""

from __future__ import annotations

import argparse
import dataclasses
import importlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from attest import Argument, Declined, Engine, Kernel, Launch, Option, Plan, Problem, Route, Unsupported, serve

TYPES = {"bfloat16": "bf16", "half": "fp16"}
# Features that are a flag of the request.
FLAGS = {
    "sink": "use_sinks",
    "softcap": "use_softcap",
    "alibi": "use_alibi",
    "bias": "use_attn_bias",
    "stats": "emit_lse",
}
FEATURES = (*FLAGS, "gqa", "causal", "right-bound", "window", "bottom-right", "ragged-q", "ragged-kv", "paged")
POINTERS = {"q_ptr": "q", "k_ptr": "k", "v_ptr": "v", "o_ptr": "o"}
NO_MASK, TOP_LEFT_CAUSAL, BOTTOM_RIGHT_CAUSAL = range(3)
COMPUTE_UNITS = {"gfx942": 304, "gfx950": 256}  # unless it is told, rocKE asks the host's GPU
OPTIONS = (
    Option("spelling", ("kind", "bounds"), "a causal mask as a mask_type, or as right_bound 0"),
    Option("layout", ("auto", "explicit"), "whether the request names its layout"),
)


class RocKe(Engine):
    def __init__(self, arch: str, field_options: Sequence[Option]) -> None:
        self.arch = arch
        self.field_options = field_options
        self.options = (*OPTIONS, *field_options)
        self.library = importlib.import_module("dispatch.attention")
        self.known_fields = {field.name for field in dataclasses.fields(self.library.AttentionRequest)}
        self.code: dict[str, tuple[str, str]] = {}

    def request_fields(self, problem: Problem) -> dict[str, Any]:
        """Newer fields are set only where they matter, so that an older rocKE takes what it can express."""
        problem.allow_only(FEATURES)
        request: dict[str, Any] = {
            "arch": self.arch,
            "num_cus": COMPUTE_UNITS.get(self.arch, 256),
            "dtype": TYPES[problem.common_type(TYPES)],
            "batch": problem.batches,
            "nhead_q": problem.q_heads,
            "nhead_k": problem.k_heads,
            "seqlen_q": problem.max_queries,
            "seqlen_k": problem.max_keys,
            "hdim_q": problem.qk_dim,
            "hdim_v": problem.v_dim,
            "sliding_window": problem.left_bound or 0,
            **{flag: True for feature, flag in FLAGS.items() if feature in problem.features},
            **mask_fields(problem),
            **layout_fields(problem),
        }
        for option in self.field_options:
            value = problem.options.get(option.name, option.values[0])
            request[option.name] = int(value) if value.lstrip("-").isdigit() else value
        return request

    def dispatch(self, problem: Problem) -> Any:
        request = self.request_fields(problem)
        if unknown := sorted(request.keys() - self.known_fields):
            raise Declined("request", f"AttentionRequest has no {', '.join(unknown)}")
        try:
            return self.library.dispatch_attention(self.library.AttentionRequest(**request))
        except Exception as error:
            if type(error).__name__ == "PinRefused":
                raise Declined("pin", str(error)) from error
            if isinstance(error, ValueError):
                raise Declined("no_candidate", str(error)) from error
            raise

    def route(self, problem: Problem) -> Route:
        result = self.dispatch(problem)
        return Route([Kernel(name_of(result), result.kernel_id.spec_hash)])

    def plan(self, problem: Problem, will_run: bool) -> Plan:
        result = self.dispatch(problem)
        try:
            arguments = dense_arguments(problem, result)
        except Unsupported:
            if will_run:
                raise
            return Plan([])
        launch = Launch(result.spec.kernel_name(), result.grid, result.block, arguments, kernel=name_of(result))
        if will_run:
            symbol, path = self.compile(result)
            launch = dataclasses.replace(launch, symbol=symbol, code=path)
        return Plan([launch])

    def compile(self, result: Any) -> tuple[str, str]:
        """The symbol, and the path of a file that lasts as long as this process."""
        key = result.kernel_id.spec_hash
        if key not in self.code:
            artifact = importlib.import_module("rocke.helpers").compile_kernel(result.build(), arch=self.arch)
            file, name = tempfile.mkstemp()
            Path(name).unlink()  # attest ends this process with no chance to tidy up
            os.write(file, artifact.hsaco)
            self.code[key] = artifact.kernel_name, f"/proc/{os.getpid()}/fd/{file}"
        return self.code[key]


def name_of(result: Any) -> str:
    return f"{result.candidate.name}/{result.spec.kernel_name()}"


def mask_fields(problem: Problem) -> dict[str, Any]:
    if problem.right_bound == 0 and problem.options.get("spelling") != "bounds":
        return {"mask_type": BOTTOM_RIGHT_CAUSAL if problem.bottom_right else TOP_LEFT_CAUSAL}
    fields = {"mask_type": NO_MASK}
    if problem.right_bound is not None:
        fields["right_bound"] = problem.right_bound
    if "bottom-right" in problem.features:
        fields["diagonal_alignment"] = 1
    return fields


def layout_fields(problem: Problem) -> dict[str, Any]:
    keys = problem.tensors["k"]
    fields: dict[str, Any] = {"kv_block_size": keys.dims[2]} if keys.storage == "paged" else {}
    if problem.options.get("layout") == "explicit":
        fields["layout"] = keys.storage
    return fields


def is_packed_bshd(problem: Problem, port: str) -> bool:
    tensor = problem.tensors[port]
    _, heads, rows, columns = tensor.dims
    packed = (rows * heads * columns, columns, heads * columns, 1)
    axes = zip(tensor.dims, tensor.strides, packed, strict=True)
    return tensor.storage == "dense" and all(extent == 1 or stride == wanted for extent, stride, wanted in axes)


def dense_arguments(problem: Problem, result: Any) -> list[Argument]:
    """Binds the kernel's signature by name. The dense kernels take no strides."""
    if not result.signature or not all(is_packed_bshd(problem, port) for port in "qkvo"):
        raise Unsupported("the adapter launches only dense kernels, on packed BSHD tensors")
    arguments: list[Argument] = []
    for parameter in result.signature:
        name = parameter["name"]
        if name in POINTERS:
            arguments.append({"tensor": problem.tensors[POINTERS[name]].uid})
        elif name == "scale":
            arguments.append({"f32": problem.scale})
        elif parameter["type"] == "i32" and hasattr(result.spec, name):
            arguments.append({"i32": getattr(result.spec, name)})
        else:
            raise Unsupported(f"the adapter cannot bind the parameter {name}")
    return arguments


def field_option(text: str) -> Option:
    name, _, values = text.partition("=")
    return Option(name, values.split(","), "a field of rocKE's AttentionRequest")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--field",
        type=field_option,
        action="append",
        default=[],
        metavar="NAME=V1[,V2]",
        help="make a field of AttentionRequest an option, such as spec_id=auto,gfx942_dense",
    )
    arguments = parser.parse_args()
    serve(lambda arch: RocKe(arch, arguments.field))


if __name__ == "__main__":
    main()
