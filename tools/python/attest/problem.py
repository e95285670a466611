"""What attest asks about: a graph with its defaults, lengths and addresses worked out."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from attest.replies import Declined


@dataclass(frozen=True)
class Tensor:
    uid: int
    type: str  # as hipDNN spells it: "bfloat16", "half", "float", ...
    storage: Literal["dense", "ragged", "paged"]
    dims: Sequence[int]  # as in the graph; a paged container is [pages, H, page size, D]
    strides: Sequence[int]  # in elements
    alignment: int  # of the base, in bytes
    bytes: int
    origins: Sequence[int] = ()  # ragged: each batch's first element
    pages: Sequence[Sequence[int]] = ()  # paged: the pages that each batch uses
    start: int = 0  # of a view, in elements; `uid` and `bytes` are then those of the tensor that it lies in


@dataclass(frozen=True)
class Problem:
    batches: int
    q_heads: int
    k_heads: int
    v_heads: int
    max_queries: int
    max_keys: int
    qk_dim: int
    v_dim: int
    queries: Sequence[int]  # live, per batch
    keys: Sequence[int]
    left_bound: int | None  # counts the diagonal; None is open
    right_bound: int | None  # 0 is causal
    bottom_right: bool
    scale: float
    softcap: float | None
    features: Sequence[str]
    tensors: Mapping[str, Tensor]  # by port: "q", "k", "v", "o", ...
    options: Mapping[str, str]  # those that the case sets
    graph: Mapping[str, Any]  # hipDNN's JSON
    dropout_probability: float | None = None
    first_keys: int = 0  # that the left bound does not hide

    @staticmethod
    def from_request(request: Mapping[str, Any]) -> Problem:
        sent = request["problem"]
        tensors = {port: Tensor(**_known(Tensor, tensor)) for port, tensor in sent["tensors"].items()}
        return Problem(**_known(Problem, {**request, **sent, "tensors": tensors}))

    def allow_only(self, features: Collection[str]) -> None:
        """Declines any other feature, since an engine must never ignore one."""
        for feature in self.features:
            if feature not in features:
                raise Declined("feature", f"{feature} is not served")

    def common_type(self, allowed: Collection[str]) -> str:
        """The type of Q, K, V and O. Declines unless they share one, and it is allowed."""
        types = sorted({self.tensors[port].type for port in "qkvo"})
        if len(types) > 1 or types[0] not in allowed:
            raise Declined("data_type", f"q, k, v and o are {', '.join(types)}")
        return types[0]


def _known(kind: type[Tensor] | type[Problem], sent: Mapping[str, Any]) -> dict[str, Any]:
    """A later attest may send more than this package knows."""
    return {field.name: sent[field.name] for field in fields(kind) if field.name in sent}
