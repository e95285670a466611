"""A backward graph as rocKE's AttnBwdRequest, and the launches of the plan that it gets."""

from __future__ import annotations

import functools
import importlib.util
from importlib import import_module
from typing import Any

from attest import Argument, Declined, Launch, Problem, Scratch, Unsupported
from attest.adapters.rocke_library import TYPES, Binding, Library, Step, ask, name_of, request_of

# Features that are a flag of the request.
FLAGS = {"bias": "has_bias", "bias-gradient": "want_dbias", "alibi": "alibi", "deterministic": "deterministic"}
LAUNCHED_FEATURES = (
    *("backward", "gqa", "unequal-kv-heads", "causal", "right-bound", "window", "bottom-right"),
    *("padded", "scale-tensor", "deterministic"),
)
TYPE_NAMES = {**TYPES, "float": "fp32"}
RAGGED = ("ragged-q", "ragged-kv")
MATRICES = ("q", "k", "v", "o", "do", "dq", "dk", "dv")
PORTS = {**{port: port for port in (*MATRICES, "seq_len_q", "seq_len_kv")}, "lse": "stats"}  # by rocKE's role
BUILDERS = {
    "prep": ("kernels.common.attention_bwd_aux", "build_attn_bwd_prep"),
    "main": ("kernels.common.attention_bwd", "build_attn_bwd_main"),
    "convert": ("kernels.common.attention_bwd_aux", "build_attn_bwd_convert"),
}


def dispatch(library: Library, problem: Problem) -> Any:
    if importlib.util.find_spec("dispatch.attention_bwd") is None:
        raise Declined("request", "this rocKE has no dispatch.attention_bwd")
    module = import_module("dispatch.attention_bwd")
    kind = import_module("kernels.common.attention_bwd_plan").AttnBwdRequest
    request = request_of(kind, {"num_cus": library.compute_units, **request_fields(problem)})
    return ask(module.dispatch_attention_bwd, module.AttentionBwdRequest(request, library.arch))


def request_fields(problem: Problem) -> dict[str, Any]:
    tensors = problem.tensors
    dtype, *other_types = (TYPE_NAMES.get(tensors[port].type, tensors[port].type) for port in MATRICES)
    return {
        "b": problem.batches,
        "h_q": problem.q_heads,
        "h_k": problem.k_heads,
        "h_v": problem.v_heads,
        "s_q": problem.max_queries,
        "s_kv": problem.max_keys,
        "d_qk": problem.qk_dim,
        "d_v": problem.v_dim,
        "dtype": dtype,
        **{f"{port}_dtype": other for port, other in zip(MATRICES[1:], other_types, strict=True) if other != dtype},
        "strides": {port: tuple(tensors[port].strides) for port in MATRICES},
        "lse_dims": tuple(tensors["stats"].dims),
        "lse_strides": tuple(tensors["stats"].strides),
        "tensor_alignment": min(tensors[port].alignment for port in MATRICES),
        "layout": "thd" if any(feature in RAGGED for feature in problem.features) else "dense",
        # This left bound does not count the diagonal, and -1 is open.
        "left_bound": (problem.left_bound or 0) - 1,
        "right_bound": -1 if problem.right_bound is None else problem.right_bound,
        "bottom_right": problem.bottom_right,
        "scale": problem.scale,
        **{flag: True for feature, flag in FLAGS.items() if feature in problem.features},
        "other_features": [each for each in problem.features if each not in (*FLAGS, *LAUNCHED_FEATURES, *RAGGED)],
        **length_fields(problem),
    }


def length_fields(problem: Problem) -> dict[str, Any]:
    lengths = [problem.tensors[port] for port in ("seq_len_q", "seq_len_kv") if port in problem.tensors]
    if not lengths:
        return {}
    if len({(each.type, each.strides[0]) for each in lengths}) > 1:
        raise Declined("request", "AttnBwdRequest has one type and one stride for both tensors of lengths")
    flags = dict.fromkeys(("padding", "has_seq_len_q", "has_seq_len_kv"), True)
    return {**flags, "seq_len_dtype": lengths[0].type, "seq_len_stride": lengths[0].strides[0]}


def kernel_names(result: Any) -> list[str]:
    main_first = sorted(result.spec.launches, key=lambda step: step.stage != "main")
    return list(dict.fromkeys(name_of(result, step.kernel) for step in main_first))


def bind(library: Library, problem: Problem, result: Any) -> Binding:
    """Raises Unsupported unless the plan is one of preparing, the main kernel and converting."""
    if unbound := [feature for feature in problem.features if feature not in LAUNCHED_FEATURES]:
        raise Unsupported(f"the adapter cannot bind the feature {unbound[0]} backward")
    plan = result.spec
    # A buffer for each part of the workspace, so that an overrun from one into the next is seen.
    scratch = [Scratch(role, size) for role, (_, size) in plan.workspace_layout.items()]
    pointers: dict[str | None, Argument] = {
        None: {"i64": 0},
        **{role: {"tensor": problem.tensors[port].uid} for role, port in PORTS.items() if port in problem.tensors},
        **{each.name: {"scratch": index} for index, each in enumerate(scratch)},
    }
    steps = []
    for step in plan.launches:
        if step.stage not in BUILDERS:
            raise Unsupported(f"the adapter cannot bind the backward stage {step.stage}")
        if unknown := [role for role in step.pointers.values() if role not in pointers]:
            raise Unsupported(f"the adapter cannot bind the pointer {unknown[0]}")
        arguments = [
            pointers[step.pointers[name]] if kind == "Q" else scalar(kind, step.scalars[name])
            for name, kind in import_module("kernels.common.attention_bwd").attn_bwd_params(step.stage)
        ]
        launch = Launch(step.kernel, step.grid, (step.block, 1, 1), arguments, kernel=name_of(result, step.kernel))
        module, function = BUILDERS[step.stage]
        builder = getattr(import_module(module), function)
        steps.append(Step(launch, functools.partial(builder, plan.specs[step.stage], arch=library.arch)))
    return Binding(steps, scratch)


def scalar(kind: str, value: Any) -> Argument:
    """`kind` is a format of the struct module."""
    if kind == "f":
        return {"f32": value}
    return {"i64": int(value)} if kind == "q" else {"i32": int(value)}
