"""The oracle's values and their bounds, as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attest.testing.arguments import OF_KEYS, OF_QUERIES, OUTPUTS, arguments_of
from attest.testing.arrays import NARROW, WIDE, type_named
from attest.testing.call import Call, blank, checked_call, threads
from attest.testing.geometry import Geometry
from attest.testing.ports import PORTS, lse_shape


@dataclass(frozen=True)
class Expected:
    """Both are float64 and have the output's shape. They are NaN where the output may hold anything."""

    values: NDArray[np.float64]
    bounds: NDArray[np.float64]  # a correct kernel is within this of `values`


def _in_own_shape(call: Call, name: str, data: NDArray[np.float64]) -> NDArray[np.float64]:
    is_token_major = name in OF_QUERIES + OF_KEYS and call.geometry.side_of(name).axes == "shd"
    return (data.swapaxes(1, 2) if is_token_major else data).reshape(call.arguments.tensors[name].shape)


def expected_attention(q: Any, k: Any, v: Any, *, out_dtype: Any = None, **keywords: Any) -> dict[str, Expected]:
    """What assert_attention would hold `out` and `lse` to, and with `grad_out` also `grad_q`, `grad_k` and `grad_v`.

    It takes the same keywords, but for the outputs. `out_dtype` is q's type, or bfloat16 if q is quantised.
    """
    if given := {name for name in OUTPUTS if keywords.get(name) is not None}:
        raise TypeError(f"expected_attention takes no output, such as {min(given)}")
    arguments = arguments_of({"q": q, "k": k, "v": v, **keywords})
    inputs = arguments.typed_tensors()
    query = inputs["q"]
    geometry = Geometry(inputs, arguments.settings)
    usual = query.type if query.type in NARROW + WIDE else "bfloat16"
    outputs = {
        "out": blank(query, type_named("out_dtype", out_dtype or usual), geometry.output_shape),
        "lse": blank(query, "float64" if usual == "float64" else "float32", lse_shape(query, geometry)),
        **{f"grad_{name}": blank(inputs[name], inputs[name].type) for name in "qkv" if "grad_out" in inputs},
    }
    call = checked_call(arguments.changed(**outputs))
    arrays = {name: np.full((2, *call.tensors[name].shape), np.nan) for name in outputs}
    by_port = {PORTS[name]: tuple(both) for name, both in arrays.items()}
    call.forward(inputs).expect(threads(), by_port)
    if call.has_gradients:
        call.backward(inputs).expect(threads(), by_port)
    return {name: Expected(*(_in_own_shape(call, name, each) for each in both)) for name, both in arrays.items()}
