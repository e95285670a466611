"""A forward graph as rocKE's AttentionRequest, and the launches of its dense kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from attest import Argument, Declined, Launch, Problem, Scratch, Tensor, Unsupported
from attest.adapters.rocke_library import TYPES, Binding, Library, Step, ask, name_of, request_of

# Features that are a flag of the request.
FLAGS = {
    "sink": "use_sinks",
    "softcap": "use_softcap",
    "alibi": "use_alibi",
    "bias": "use_attn_bias",
    "stats": "emit_lse",
}
LAUNCHED_FEATURES = ("gqa", "causal", "right-bound", "window", "bottom-right", "scale-tensor", "sink", "stats")
FEATURES = (*FLAGS, *LAUNCHED_FEATURES, "padded", "ragged-q", "ragged-kv", "paged", "descale")
FP8_IS_FNUZ = {"fp8_e4m3": False, "fp8_e4m3_fnuz": True}
NO_MASK, TOP_LEFT_CAUSAL, BOTTOM_RIGHT_CAUSAL = range(3)

POINTERS = {"q_ptr": "q", "k_ptr": "k", "v_ptr": "v", "o_ptr": "o", "sink_ptr": "sink_token", "lse_ptr": "stats"}
STRIDE_AXES = ("batch", "head", "token")
ALIGNMENT = 16


def dispatch(library: Library, problem: Problem, extra_fields: Mapping[str, Any]) -> Any:
    """Newer fields are set only where they matter, so that an older rocKE takes what it can express."""
    problem.allow_only(FEATURES)
    fields = {
        "arch": library.arch,
        "num_cus": library.compute_units,
        "batch": problem.batches,
        "nhead_q": problem.q_heads,
        "nhead_k": problem.k_heads,
        "seqlen_q": problem.max_queries,
        "seqlen_k": problem.max_keys,
        "hdim_q": problem.qk_dim,
        "hdim_v": problem.v_dim,
        "sliding_window": problem.left_bound or 0,
        **{flag: True for feature, flag in FLAGS.items() if feature in problem.features},
        **type_fields(problem),
        **mask_fields(problem),
        **layout_fields(problem),
        **extra_fields,
    }
    module = import_module("dispatch.attention")
    return ask(module.dispatch_attention, request_of(module.AttentionRequest, fields))


def type_fields(problem: Problem) -> dict[str, Any]:
    """rocKE's fp8 is that of a cache: K and V have it, Q and O do not."""
    q, k, v, o = (problem.tensors[port].type for port in "qkvo")
    if q in TYPES and q == o and k in FP8_IS_FNUZ and k == v:
        return {"dtype": TYPES[q], "use_fp8": True, "fp8_fnuz": FP8_IS_FNUZ[k]}
    dtype = TYPES[problem.common_type(TYPES)]
    if "descale" in problem.features:
        raise Declined("feature", "descale is served only with an fp8 cache")
    return {"dtype": dtype}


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
        if order := packed_order(problem):
            fields["tensor_layout"] = order
    if problem.options.get("layout") == "strided" and keys.storage == "dense":
        fields["kv_layout"] = "strided"
    return fields


def is_packed(tensor: Tensor, order: str) -> bool:
    """`order` names the axes from the outermost, as in "bshd"."""
    span = 1
    for axis in map("bhsd".index, reversed(order)):
        if tensor.dims[axis] > 1 and tensor.strides[axis] != span:
            return False
        span *= tensor.dims[axis]
    return tensor.storage == "dense"


def packed_order(problem: Problem) -> str | None:
    orders = (order for order in ("bshd", "bhsd") if all(is_packed(problem.tensors[port], order) for port in "qkvo"))
    return next(orders, None)


def kernel_names(result: Any) -> list[str]:
    return [name_of(result, result.spec.kernel_name())]


def bind(library: Library, problem: Problem, result: Any) -> Binding:
    """Does what rocKE's own runner of dense kernels does. Raises Unsupported for any other launch."""
    if not result.signature:
        raise Unsupported("rocKE chose a path and no kernel; the option spec_id pins a dense kernel")
    if getattr(result.spec, "path", None) != "dense":
        raise Unsupported("the adapter launches only the dense kernels of rocKE's forward dispatcher")
    spec = result.spec.kernel_spec
    parameters = {parameter["name"] for parameter in result.signature}
    check_tensors(problem, result, takes_strides="stride_q_token" in parameters)

    kernels = import_module(f"kernels.{library.arch}.attention_dense")
    if not hasattr(kernels, "attention_dense_runtime_args"):
        raise Unsupported("this rocKE has no attention_dense_runtime_args")
    values: dict[str, Argument] = {
        **{name: {"i32": value} for name, value in kernels.attention_dense_runtime_args(spec).items()},
        **{name: {"tensor": problem.tensors[port].uid} for name, port in POINTERS.items() if port in problem.tensors},
        **stride_values(problem),
        "scale": {"f32": problem.scale},
    }
    scratch = segment_scratch(problem, spec.kv_segments) if "segm_output_ptr" in parameters else []
    values |= {each.name: {"scratch": index} for index, each in enumerate(scratch)}

    arguments = arguments_of(result.signature, values)
    launch = Launch(result.spec.kernel_name(), result.grid, result.block, arguments, kernel=kernel_names(result)[0])
    steps = [Step(launch, lambda: kernels.build_attention_dense(spec, arch=library.arch))]
    if scratch:
        steps.append(combine_step(library, problem, result, values))
    return Binding(steps, scratch)


def check_tensors(problem: Problem, result: Any, takes_strides: bool) -> None:
    """The request does not tell rocKE these things, so it is not to blame for a kernel that cannot take them."""
    tensors = problem.tensors
    if unbound := [feature for feature in problem.features if feature not in LAUNCHED_FEATURES]:
        raise Unsupported(f"the adapter cannot bind the feature {unbound[0]}")
    if tensors["k"].type not in TYPES:
        raise Unsupported("the adapter cannot bind an fp8 cache")
    takes_bhsd = takes_strides or getattr(result.request, "tensor_layout", None) == "bhsd"
    if packed_order(problem) not in (("bshd", "bhsd") if takes_bhsd else ("bshd",)):
        raise Unsupported("the adapter binds packed BSHD tensors, and packed BHSD ones to a kernel that takes them")
    if any(tensors[port].alignment % ALIGNMENT for port in POINTERS.values() if port in tensors):
        raise Unsupported(f"the dense kernels take tensors that are aligned to {ALIGNMENT} bytes")
    if "stats" in tensors and not is_packed(tensors["stats"], "bhsd"):
        raise Unsupported("the dense kernels write packed BHS statistics")
    sink = tensors.get("sink_token")
    if sink and (sink.type != tensors["q"].type or not is_packed(sink, "bhsd")):
        raise Unsupported("the dense kernels read packed sinks of Q's type")


def stride_values(problem: Problem) -> dict[str, Argument]:
    """Those of BHSD tensors. rocKE's run-time arguments assume BSHD, and stand for any axis that is never stepped."""
    if packed_order(problem) == "bshd":
        return {}
    return {
        f"stride_{port}_{axis}": {"i32": stride}
        for port in "qkvo"
        for axis, extent, stride in zip(
            STRIDE_AXES, problem.tensors[port].dims, problem.tensors[port].strides, strict=False
        )
        if extent > 1
    }


def segment_scratch(problem: Problem, segments: int) -> list[Scratch]:
    """Where the keys are split, each segment leaves its output, maximum and sum in fp32."""
    size = 4 * problem.batches * problem.max_queries * problem.q_heads * segments
    return [
        Scratch("segm_output_ptr", size * problem.v_dim),
        Scratch("segm_max_ptr", size),
        Scratch("segm_expsum_ptr", size),
    ]


def combine_step(library: Library, problem: Problem, result: Any, values: Mapping[str, Argument]) -> Step:
    if packed_order(problem) != "bshd":
        raise Unsupported("the kernel that combines split keys writes packed BSHD")
    dense_spec = result.spec.kernel_spec
    spec = import_module("kernels.common.attention_dense_kv_split").combine_spec(dense_spec, library.arch)
    signature = import_module("kernels.common.attention_unified")._reduce_signature(dense_spec.dtype)
    builder = import_module(f"kernels.{library.arch}.attention_tiled_3d").build_unified_attention_reduce_tiled
    # The kernel does not read the lengths, and rocKE gives it this buffer for them.
    arguments = arguments_of(
        signature, {**values, "output_ptr": values["o_ptr"], "seq_lens_ptr": values["segm_max_ptr"]}
    )
    grid = (problem.batches * problem.max_queries, problem.q_heads, 1)
    launch = Launch("combine", grid, (64, 1, 1), arguments, kernel=name_of(result, "combine"))
    return Step(launch, lambda: builder(spec, arch=library.arch))


def arguments_of(signature: Sequence[Mapping[str, str]], values: Mapping[str, Argument]) -> list[Argument]:
    for parameter in signature:
        value = values.get(parameter["name"], {})
        kinds = {"tensor", "scratch"} if parameter["type"].startswith("ptr") else {parameter["type"]}
        if not kinds & value.keys():
            raise Unsupported(f"the adapter cannot bind the parameter {parameter['name']}")
    return [values[parameter["name"]] for parameter in signature]
