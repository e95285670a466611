"""What the paged kernels of a serving engine take for granted, and do not check."""

from collections.abc import Sequence

from attest import Declined, Problem


def check_step(problem: Problem) -> None:
    """A query is in the cache before it attends, so no row is without keys."""
    is_causal = problem.right_bound == 0
    lengths = zip(problem.queries, problem.keys, strict=True)
    if not any(problem.queries) or any(keys < (each if is_causal else min(each, 1)) for each, keys in lengths):
        raise Declined("lengths", "there is no query, or one that sees no key")
    if problem.qk_dim != problem.v_dim or problem.k_heads != problem.v_heads:
        raise Declined("head_size", "k and v must have one shape")


def check_contiguous(problem: Problem, ports: Sequence[str]) -> None:
    """The kernels are given no stride for the last axis of these."""
    for port in ports:
        tensor, axis = problem.tensors.get(port), {"page_table_k": 2, "sink_token": 1}.get(port, 3)
        if tensor and tensor.dims[axis] > 1 and tensor.strides[axis] != 1:
            raise Declined("layout", f"{port} is not contiguous along axis {axis}")


def check_unified(problem: Problem) -> None:
    """For vLLM's unified attention, and AITER's, which derives from it."""
    check_step(problem)
    check_contiguous(problem, ("q", "o", "page_table_k", "sink_token"))
    if problem.right_bound not in (None, 0) or (problem.left_bound and problem.right_bound is None):
        raise Declined("mask", "the mask must be open, or causal with an optional window")
    if problem.right_bound == 0 and not problem.bottom_right:
        raise Declined("mask", "a causal mask must be aligned bottom-right")
