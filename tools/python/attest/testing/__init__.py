"""Check an attention kernel's tensors in your own tests, with no tolerance to choose (docs/assertion.md)."""

from attest.replies import Numerics
from attest.testing.assertion import NotJudged, assert_attention
from attest.testing.expected import Expected, expected_attention
from attest.testing.inputs import Inputs, hard_inputs, mask_probes

__all__ = [
    "Expected",
    "Inputs",
    "NotJudged",
    "Numerics",
    "assert_attention",
    "expected_attention",
    "hard_inputs",
    "mask_probes",
]
