"""vLLM's Triton unified attention, compiled for gfx942 or gfx950 with no GPU. vLLM's own host code picks the launch."""

from __future__ import annotations

import argparse
import importlib.metadata
import struct
from dataclasses import dataclass
from itertools import accumulate

import torch

from attest import Declined, Engine, Kernel, Numerics, Plan, Problem, Profile, Route, Scratch, Tensor, serve
from attest.adapters.triton_capture import Buffer, Call, CapturedKernel
from attest.adapters.vllm_source import load_unified_attention

TYPES = {"bfloat16": torch.bfloat16, "half": torch.float16}
DTYPES = {**TYPES, "float": torch.float32, "int32": torch.int32}
FEATURES = ("paged", "ragged-q", "gqa", "causal", "bottom-right", "window", "sink", "softcap")
# As vLLM's Triton backend sets them: the keys are split if the grid would have fewer workgroups than this.
LEAST_GRID_WITHOUT_SPLIT = 128
SEGMENTS = 16
MOST_QUERIES_WITH_SPLIT = 8


@dataclass(frozen=True)
class Model:
    """What is compiled into the kernel. A deployment has one or two of these."""

    type: str
    q_heads: int
    kv_heads: int
    head_size: int
    page_size: int
    window: int | None = None
    causal: bool = True
    sink: bool = False
    softcap: bool = False

    @staticmethod
    def of(problem: Problem) -> Model:
        keys = problem.tensors["k"]
        flags = (feature in problem.features for feature in ("causal", "sink", "softcap"))
        return Model(
            keys.type, problem.q_heads, problem.k_heads, problem.qk_dim, keys.dims[2], problem.left_bound, *flags
        )

    def flags(self) -> list[str]:
        return [name for name in ("causal", "sink", "softcap") if getattr(self, name)]

    def kernel_name(self, split: bool) -> str:
        sizes = [self.type, f"h{self.q_heads}x{self.kv_heads}", f"d{self.head_size}", f"page{self.page_size}"]
        window = [f"window{self.window}"] if self.window else []
        return f"vllm/{'3d' if split else '2d'}/{'-'.join(sizes + window + self.flags())}"

    def profile(self, split: bool) -> Profile:
        band = ["bottom-right"] * self.causal + ["window"] * bool(self.window)
        return Profile(
            self.kernel_name(split),
            [self.type],
            [(self.head_size, self.head_size)],
            required=["paged", "ragged-q", *band, *self.flags()],
            group_sizes=[self.q_heads // self.kv_heads],
            page_sizes=[self.page_size],
            query_tile=16,
            key_tile=32,
            query_limit=MOST_QUERIES_WITH_SPLIT if split else 0,
        )


# What campaigns aim at: between them, each mask, odd groups and sizes, and pages below and above a tile.
MODELS = (
    Model("bfloat16", 8, 2, 128, 16),
    Model("bfloat16", 8, 1, 64, 16, window=33, sink=True),
    Model("half", 3, 1, 80, 48, window=5, softcap=True),
    Model("half", 2, 2, 64, 32, causal=False),
)


class Vllm(Engine):
    def __init__(self, arch: str, only_profiles: bool) -> None:
        self.arch = arch
        self.only_profiles = only_profiles
        self.profiles = [model.profile(split) for model in MODELS for split in (False, True)]
        self.calls: list[Call] = []
        self.module = load_unified_attention(arch)
        self.version = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("vLLM", "Triton"))
        for name in ("kernel_unified_attention", "reduce_segments"):
            setattr(self.module, name, CapturedKernel(getattr(self.module, name), arch, self.calls))

    def route(self, problem: Problem) -> Route:
        self.capture(problem)
        kernels = [Kernel(name, call.hash) for name, call in self.named_calls(problem)]
        return Route(kernels, Numerics(flushes_subnormals=True))

    def plan(self, problem: Problem, will_run: bool) -> Plan:
        scratch = self.capture(problem)
        return Plan([call.launch(name, will_run) for name, call in self.named_calls(problem)], scratch)

    def named_calls(self, problem: Problem) -> list[tuple[str, Call]]:
        main = Model.of(problem).kernel_name(split=len(self.calls) > 1)
        return list(zip((main, "vllm/reduce_segments"), self.calls, strict=False))

    def capture(self, problem: Problem) -> list[Scratch]:
        """Calls vLLM, which leaves its launches in `calls`."""
        if self.arch not in ("gfx942", "gfx950"):
            raise Declined("arch", f"{self.arch} is neither gfx942 nor gfx950")
        check_graph(problem)
        check_cache(problem)
        if self.only_profiles:
            check_is_profile(problem)

        starts = struct.pack(f"<{problem.batches + 1}i", *accumulate(problem.queries, initial=0))
        scratch = [Scratch("cu_seqlens_q", len(starts), starts, writable=False)]

        def workspace(name: str, columns: int) -> Buffer:
            shape = (sum(problem.queries), problem.q_heads, SEGMENTS * columns)
            scratch.append(Scratch(name, 4 * shape[0] * shape[1] * shape[2]))
            return Buffer({"scratch": len(scratch) - 1}, torch.float32, shape, (), scratch[-1].size)

        tensors = problem.tensors
        self.calls.clear()
        self.module.unified_attention(
            q=tokens(problem, "q"),
            k=view(tensors["k"], (0, 2, 1, 3)),
            v=view(tensors["v"], (0, 2, 1, 3)),
            out=tokens(problem, "o"),
            cu_seqlens_q=Buffer({"scratch": 0}, torch.int32, (problem.batches + 1,), (1,), len(starts)),
            max_seqlen_q=max(problem.queries),
            seqused_k=view(tensors["seq_len_kv"], (0,)),
            max_seqlen_k=max(problem.keys),
            softmax_scale=float(problem.scale),
            causal=problem.right_bound == 0,
            window_size=(problem.left_bound - 1, 0) if problem.left_bound else (-1, -1),
            block_table=view(tensors["page_table_k"], (0, 2)),
            softcap=float(problem.softcap or 0),
            q_descale=None,
            k_descale=None,
            v_descale=None,
            sinks=view(tensors["sink_token"], (1,)) if "sink" in problem.features else None,
            seq_threshold_3D=LEAST_GRID_WITHOUT_SPLIT // problem.k_heads,
            num_par_softmax_segments=SEGMENTS,
            softmax_segm_output=workspace("segm_output", 1 << (problem.qk_dim - 1).bit_length()),
            softmax_segm_max=workspace("segm_max", 1),
            softmax_segm_expsum=workspace("segm_expsum", 1),
        )
        return scratch if len(self.calls) > 1 else scratch[:1]


def check_graph(problem: Problem) -> None:
    problem.allow_only(FEATURES)
    problem.common_type(TYPES)
    if problem.qk_dim != problem.v_dim or problem.qk_dim < 32:
        raise Declined("head_size", f"Dqk is {problem.qk_dim} and Dv {problem.v_dim}")
    causal = problem.right_bound == 0
    if (causal and not problem.bottom_right) or (problem.left_bound and (not causal or problem.left_bound >= 1 << 31)):
        raise Declined("mask", "the mask must be open, or causal and bottom-right with an optional window")
    # In vLLM a query is in the cache before it attends, so no row is without keys.
    lengths = zip(problem.queries, problem.keys, strict=True)
    if not any(problem.queries) or any(keys < (queries if causal else min(queries, 1)) for queries, keys in lengths):
        raise Declined("lengths", "there is no query, or one that sees no key")


def check_cache(problem: Problem) -> None:
    keys, values = problem.tensors["k"], problem.tensors["v"]
    if keys.storage != "paged" or values.storage != "paged":
        raise Declined("not_paged", "k and v must both be paged")
    if (
        keys.dims[2] != values.dims[2]
        or keys.pages != values.pages
        or problem.tensors["page_table_k"].storage != "dense"
    ):
        raise Declined("page_table", "k and v must share one page size and one table")
    if keys.dims[2] % 16:
        raise Declined("block_size", f"the page size {keys.dims[2]} is not a multiple of 16")


def check_is_profile(problem: Problem) -> None:
    if Model.of(problem) not in MODELS:
        raise Declined("model", "not one of the profiles, and --only-profiles is set")
    # Triton compiles again for each set of strides that are not multiples of 16. vLLM allocates none such.
    if any(stride % 16 for port in "qkvo" for stride in problem.tensors[port].strides[:3]):
        raise Declined("layout", "a stride is not a multiple of 16, and --only-profiles is set")


def view(tensor: Tensor, axes: tuple[int, ...]) -> Buffer:
    """The tensor with these axes only, in this order. The last must be contiguous."""
    if tensor.type not in DTYPES:
        raise Declined("data_type", f"tensor {tensor.uid} is {tensor.type}")
    if tensor.alignment % 16 or (tensor.strides[axes[-1]] != 1 and tensor.dims[axes[-1]] > 1):
        raise Declined("layout", f"tensor {tensor.uid} is not aligned to 16 bytes, or its last axis is not contiguous")
    shape, strides = ([each[axis] for axis in axes] for each in (tensor.dims, tensor.strides))
    return Buffer({"tensor": tensor.uid}, DTYPES[tensor.type], shape, strides, tensor.bytes)


def tokens(problem: Problem, port: str) -> Buffer:
    """Q or O as [tokens, heads, columns]: the sequences must follow one another with no gap."""
    tensor = problem.tensors[port]
    rows = view(tensor, (0 if tensor.storage == "dense" and problem.max_queries == 1 else 2, 1, 3))
    origins = tensor.origins or [batch * tensor.strides[0] for batch in range(problem.batches)]
    layout = zip(origins, accumulate(problem.queries, initial=0), problem.queries, strict=False)
    bases = {origin - start * rows.stride(0) for origin, start, length in layout if length}
    if len(bases) != 1 or (tensor.storage == "dense" and min(problem.queries) < problem.max_queries):
        raise Declined("ragged", f"the sequences of {port} do not follow one another without gaps or pad rows")
    offset = bases.pop() * rows.element_size()
    shape = (sum(problem.queries), *rows.shape[1:])
    return Buffer({"tensor": tensor.uid, "offset": offset}, rows.dtype, shape, rows.strides, tensor.bytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only-profiles", action="store_true", help="decline other models and odd strides, to bound the compiling"
    )
    arguments = parser.parse_args()
    serve(lambda arch: Vllm(arch, arguments.only_profiles))


if __name__ == "__main__":
    main()
