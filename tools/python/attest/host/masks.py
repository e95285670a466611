"""A band in FlashAttention's terms: a window that leaves out the diagonal, with -1 for an open side."""

from attest.problem import Problem
from attest.replies import Declined

OPEN = -1
Window = tuple[int, int]


def window_of(problem: Problem, bottom_right: bool) -> Window:
    """With that alignment. Declines a band that is no window then, at the problem's lengths."""
    left = OPEN if problem.left_bound is None else problem.left_bound - 1
    right = OPEN if problem.right_bound is None else problem.right_bound
    reach = problem.max_queries + problem.max_keys
    left, right = (OPEN if bound >= reach else bound for bound in (left, right))
    if problem.bottom_right == bottom_right or (left, right) == (OPEN, OPEN):
        return left, right
    shifts = {keys - queries for queries, keys in zip(problem.queries, problem.keys, strict=True) if queries and keys}
    shift = min(shifts, default=0) * (1 if bottom_right else -1)
    if len(shifts) > 1 or (left != OPEN and left + shift < 0) or (right != OPEN and right - shift < 0):
        raise Declined("mask", f"the band cannot be aligned {'bottom-right' if bottom_right else 'top-left'}")
    return (OPEN if left == OPEN else left + shift), (OPEN if right == OPEN else right - shift)


def alibi_slopes(heads: int) -> list[float]:
    whole = 1 << (heads.bit_length() - 1)
    return [2 ** (-8 * (h + 1) / whole if h < whole else -4 * (2 * (h - whole) + 1) / whole) for h in range(heads)]
