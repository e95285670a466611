import pytest
import torch
from attest.testing import assert_attention, hard_inputs, mask_probes
from flash import attention

SIZES = {"queries": 70, "keys": 128, "head_size": 64}


@pytest.mark.parametrize("inputs", hard_inputs(**SIZES) + mask_probes(**SIZES))
def test_attention(inputs):
    q, k, v = inputs.torch(torch.bfloat16, "cuda")
    assert_attention(attention(q, k, v), q, k, v)
