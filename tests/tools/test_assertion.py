"""attest.testing, as a kernel's own tests use it."""

import contextlib
import itertools
import re

import ml_dtypes
import numpy as np
import pytest
import pytorch_cases
import torch
from attention import attend, randn
from attest.testing import NotJudged, Numerics, assert_attention, expected_attention, hard_inputs, mask_probes

Q, K, V = randn((2, 4, 33, 16), (2, 2, 50, 16), (2, 2, 50, 24))
OUT = attend(Q, K, V)[0].bfloat16()


def failure(*arguments, error=AssertionError, **keywords):
    with pytest.raises(error) as caught:
        assert_attention(*arguments, **{"enable_gqa": True, "save": False} | keywords)
    assert type(caught.value) is error
    return str(caught.value)


def tells_right_from_wrong(out, *inputs, **keywords):
    assert_attention(out, *inputs, enable_gqa=True, **keywords)
    for name, right in ({"out": out} | keywords).items():
        if name in ("out", "lse") or (name.startswith("grad_") and name != "grad_out"):
            wrong = {"out": out, **keywords, name: right * 1.1}
            assert f"{name} is wrong" in failure(wrong.pop("out"), *inputs, **wrong)


@pytest.mark.parametrize("backend", ["math", "flash"])
def test_pytorchs_backends_pass_with_nothing_declared(backend):
    assert sum(pytorch_cases.check(seed, "cpu", backend) for seed in range(60, 100)) > 30


def test_it_rejects_what_allclose_passes():
    q, k, v = randn((1, 2, 64, 128), (1, 2, 8192, 128), (1, 2, 8192, 128))
    right = attend(q, k, v)[0]
    assert_attention(right.bfloat16(), q, k, v)
    for wrong in (right * 1.01, right * 0.99, attend(q, k[:, :, :-1], v[:, :, :-1])[0]):
        assert torch.allclose(wrong.bfloat16().double(), right, rtol=0.01, atol=0.01)
        assert "out is wrong" in failure(wrong.bfloat16(), q, k, v)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_rows_and_columns_that_err_alike_are_no_common_gain(dtype):
    for seed in range(150):
        q, k, v, columns = randn((1, 1, 1, 16), (1, 1, 300, 16), (1, 1, 300, 1), (64,), dtype=dtype, seed=seed)
        q, v = q.expand(1, 1, 5, 16), v * columns
        weights = (q.float() @ k.float().mT / 4).exp()
        out = weights.to(dtype).float() @ v.float() / weights.sum(-1, keepdim=True)
        with contextlib.suppress(NotJudged):  # the one sum may cancel
            assert_attention(out.to(dtype), q, k, v, save=False)


def test_a_gain_in_one_head_alone():
    q, k, v = randn((1, 4, 16, 128), (1, 4, 8192, 128), (1, 4, 8192, 128))
    out = attend(q, k, v)[0]
    out[0, 2] *= 1.01
    assert "wrong as a whole" in failure(out.bfloat16(), q, k, v)


SINKS, BIAS = randn((4,), (2, 1, 33, 50), dtype=torch.float32)


@pytest.mark.parametrize(
    ("keywords", "meaning"),
    [
        ({"is_causal": True}, {"window": (-1, 0)}),
        ({"is_causal": True, "alignment": "bottom-right"}, {"window": (-1, 0), "bottom_right": True}),
        ({"window_size": (5, 2)}, {"window": (5, 2)}),
        ({"window_size": (0, None), "is_causal": True, "sink_size": 3}, {"window": (0, 0), "first": 3}),
        ({"sinks": SINKS, "softcap": 2, "scale": 0.5}, {"sinks": SINKS, "softcap": 2, "scale": 0.5}),
        ({"attn_mask": BIAS}, {"bias": BIAS}),
        ({"attn_mask": (BIAS > 0).expand(2, 4, 33, 50)}, {"bias": torch.where(BIAS > 0, 0, -torch.inf)}),
        ({"attn_mask": BIAS[0, 0, 0]}, {"bias": BIAS[0, 0, 0]}),
    ],
)
def test_each_keyword_means_what_the_formula_says(keywords, meaning):
    out, lse = attend(Q, K, V, **meaning)
    tells_right_from_wrong(out.bfloat16(), Q, K, V, lse=lse.float(), **keywords)
    failure(OUT, Q, K, V, **keywords)


def test_pytorchs_causal_bias_and_flash_attentions_empty_rows():
    from torch.nn.attention.bias import causal_lower_right

    k, v = K[:, :, :20], V[:, :, :20]
    out, lse = attend(Q, k, v, window=(-1, 0), bottom_right=True)
    lse = lse.float().masked_fill(lse.isinf(), torch.inf)
    with pytest.warns(UserWarning):
        mask = causal_lower_right(33, 20)
    assert_attention(out.bfloat16(), Q, k, v, mask, enable_gqa=True, lse=lse)
    lse[0, 0, -1] = torch.inf
    assert "lse of batch 0, head 0, row 32 is infinite" in failure(out.bfloat16(), Q, k, v, mask, lse=lse)


def test_every_gradient_is_judged():
    leaves = [each.double().requires_grad_() for each in (Q, K, V, BIAS, SINKS)]
    out, _ = attend(*leaves[:3], bias=leaves[3], sinks=leaves[4], window=(9, 3))
    (grad_out,) = randn(out.shape, seed=1)
    out.backward(grad_out.double())
    names = "grad_q", "grad_k", "grad_v", "grad_attn_mask", "grad_sinks"
    gradients = {
        name: leaf.grad.to(like.dtype) for name, leaf, like in zip(names, leaves, (Q, K, V, BIAS, SINKS), strict=True)
    }
    given = {"attn_mask": BIAS, "sinks": SINKS, "window_size": (9, 3), "grad_out": grad_out}
    tells_right_from_wrong(out.bfloat16(), Q, K, V, **given, **gradients)
    tells_right_from_wrong(out.bfloat16(), Q, K, V, **given, grad_k=gradients["grad_k"])
    assert "has backward() run?" in failure(out.bfloat16(), Q, K, V, **given, error=ValueError)
    expected = expected_attention(Q, K, V, enable_gqa=True, **given)
    np.testing.assert_allclose(expected["grad_k"].values, leaves[1].grad, atol=1e-5)


def test_a_wrong_gradient_from_pytorchs_cpu_kernel_still_fails():
    q, k, v = (each.requires_grad_() for each in randn(*[(1, 2, 200, 32)] * 3))
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v)
    (grad_out,) = randn(out.shape, seed=1)
    out.backward(grad_out)
    assert "grad_v is wrong" in failure(out, q, k, v, grad_out=grad_out, grad_v=v.grad.roll(1, 2))


LENGTHS = [(7, 30), (0, 4), (20, 1), (5, 0)]


def packed():
    q, k, v = randn((34, 4, 16), (37, 2, 16), (37, 2, 16))
    starts = [[0, *itertools.accumulate(side)] for side in zip(*LENGTHS, strict=True)]
    out, lse = torch.full((34, 4, 16), torch.nan), torch.full((4, 34), torch.nan)
    for rows, keys in zip(*([slice(*pair) for pair in itertools.pairwise(side)] for side in starts), strict=True):
        part = attend(
            *(each.transpose(0, 1) for each in (q[rows], k[keys], v[keys])), window=(-1, 0), bottom_right=True
        )
        out[rows], lse[:, rows] = part[0].transpose(0, 1), part[1]
    sums = {"cu_seqlens_q": torch.tensor(starts[0], dtype=torch.int32), "cu_seqlens_k": starts[1]}
    return out.bfloat16(), q, k, v, {"lse": lse, "is_causal": True, "alignment": "bottom-right", **sums}


def test_packed_sequences():
    out, q, k, v, keywords = packed()
    tells_right_from_wrong(out, q, k, v, **keywords)
    tells_right_from_wrong(out, q, k, v, **keywords | {"lse": keywords["lse"].T})
    expected = expected_attention(q, k, v, enable_gqa=True, **keywords | {"lse": None})
    np.testing.assert_allclose(expected["lse"].values, keywords["lse"], rtol=1e-6)
    out[26, 3, 5] += 1
    assert "out[26, 3, 5] is" in failure(out, q, k, v, **keywords)
    assert "are these the lengths?" in failure(
        out, q, k, v, **keywords | {"cu_seqlens_k": [30, 4, 1, 0]}, error=ValueError
    )


def test_padding_may_hold_anything():
    out = torch.full_like(OUT, torch.nan)
    k = K.clone()
    for batch, (rows, keys) in enumerate([(33, 9), (4, 50)]):
        out[batch, :, :rows] = attend(Q[batch, :, :rows], K[batch, :, :keys], V[batch, :, :keys])[0]
        k[batch, :, keys:] = torch.nan
    tells_right_from_wrong(out, Q, k, V, seqlens_q=[33, 4], seqlens_k=[9, 50])


@pytest.mark.parametrize("layout", ["bhsd", "bshd"])
def test_a_paged_cache_in_fp8_with_a_descale_for_each_token(layout):
    q, k, v = randn((2, 4, 16), (6, 2, 8, 16), (6, 2, 8, 16))
    k, v = k.to(torch.float8_e4m3fnuz), v.to(torch.float8_e4m3fnuz)
    descale = torch.rand(6, 2, 8, 1) + 0.5
    table, lengths = torch.tensor([[4, 0, 5], [2, -1, 99]]), [19, 3]

    def gathered(cache, batch):
        return cache[table[batch, : -(-lengths[batch] // 8)]].transpose(0, 1).flatten(1, 2)[:, : lengths[batch]]

    keys, values = k.double() * descale, v.double() * 0.25
    out = torch.stack([attend(q[b, :, None], gathered(keys, b), gathered(values, b))[0][:, 0] for b in range(2)])
    k, v, descale = (each.transpose(1, 2) if layout == "bshd" else each for each in (k, v, descale))
    given = {
        "block_table": table,
        "seqlens_k": lengths,
        "k_descale": descale[..., 0],
        "v_descale": 0.25,
        "layout": layout,
    }
    tells_right_from_wrong(out.bfloat16(), q, k, v, **given)
    message = failure(out.bfloat16(), q, k, v, **given | {"seqlens_k": [19, 9]}, error=ValueError)
    assert "block_table[1, 1] is -1, and k has 6 pages" in message


def test_descales_by_head_and_by_packed_token():
    q, k, v = (each.to(torch.float8_e4m3fn) for each in (Q, K, V.abs()))
    descale = torch.tensor([[0.5, 2], [1, 0.25]])
    out = attend(q, k, v.double() * descale[..., None, None])[0].bfloat16()
    assert_attention(out, q, k, v, enable_gqa=True, v_descale=descale)
    failure(out, q, k, v, v_descale=descale.T)

    out, q, k, v, keywords = packed()
    descale = 2.0 ** torch.randint(-2, 3, (37, 2))
    tells_right_from_wrong(out, q, (k / descale[..., None]).bfloat16(), v, k_descale=descale, **keywords)


class Foreign:
    """A tensor of a library that attest has never heard of."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


@pytest.mark.parametrize(
    "form",
    [
        lambda each: each.mT.contiguous().mT,
        lambda each: torch.stack([each, each], -1)[..., 1],
        lambda each: each.float().numpy().astype(ml_dtypes.bfloat16)[::-1].copy()[::-1],
        lambda each: Foreign(each.mT.contiguous().mT),
        lambda each: each[None, :, None],
        lambda each: each[1],
    ],
)
def test_any_library_strides_and_batch_dims(form):
    assert_attention(*map(form, (OUT, Q, K, V)), enable_gqa=True)
    failure(*map(form, (OUT * 1.1, Q, K, V)))


def test_a_failure_says_where_and_can_be_judged_again(attest, tmp_path):
    out = OUT.clone()
    out[1, 2, 16:32, ::4] *= 2
    tensors = (each.transpose(1, 2) for each in (out, Q, K, V))
    message = failure(*tensors, layout="bshd", save=tmp_path / "cases")
    row, column, actual, expected = re.search(
        r"out\[1, (\d+), 2, (\d+)\] is (\S+); expected (\S+) within", message
    ).groups()
    assert float(actual) == pytest.approx(out[1, 2, int(row), int(column)].item())
    assert float(expected) == pytest.approx(float(actual) / 2, rel=0.01)
    assert "batch 1 of 2; head 2 of 4; rows 16-31 of 33; columns 0 to 20 in steps of 4" in message
    assert re.search(r"too large: on average (2|1.99\d|2.00\d) times", message)
    (case,) = (tmp_path / "cases").iterdir()
    assert message.endswith(f"attest judge {case}")
    assert message.splitlines()[1] in attest("judge", case, status=1).stdout


def test_a_fault_in_the_last_part_of_a_large_call():
    q, k, v = randn((3, 5, 4096, 128), (3, 1, 8, 128), (3, 1, 8, 128))
    out = attend(q, k, v)[0].bfloat16()
    assert_attention(out, q, k, v)
    out[2, 4, 4095, 127] += 1
    assert "wrong in 1 of 7,864,320 elements" in failure(out, q, k, v)


SQUARE = randn(*[(2, 4, 33, 16)] * 3)
PLAIN, LSE = attend(*SQUARE)
SEEN = BIAS[..., :33] > 0
MASKED = attend(*SQUARE, bias=torch.where(SEEN, 0, -torch.inf))[0].bfloat16()


@pytest.mark.parametrize(
    ("arguments", "keywords", "remedy"),
    [
        ([each.transpose(1, 2) for each in (PLAIN.bfloat16(), *SQUARE)], {}, "layout='bshd'"),
        ([each.float() for each in (PLAIN.bfloat16(), *SQUARE)], {}, "dtype='bfloat16'"),
        ([*SQUARE, PLAIN.bfloat16()], {}, "the order out, q, k, v"),
        ([attend(*SQUARE, window=(-1, 0))[0].bfloat16(), *SQUARE], {}, "is_causal=True"),
        (
            [attend(Q, K, V, window=(-1, 0), bottom_right=True)[0].bfloat16(), Q, K, V],
            {"is_causal": True},
            "bottom-right",
        ),
        ([attend(*SQUARE, window=(7, 0))[0].bfloat16(), *SQUARE], {"window_size": (8, 0)}, "window_size=(7, 0)"),
        ([attend(*SQUARE, scale=1)[0].bfloat16(), *SQUARE], {}, "scale=1.0"),
        ([MASKED, *SQUARE], {"attn_mask": ~SEEN}, "inverted"),
        ([MASKED, *SQUARE], {"attn_mask": SEEN.float()}, "as bool"),
        ([PLAIN.bfloat16(), *SQUARE], {"lse": (LSE / np.log(2)).float()}, "base e"),
    ],
)
def test_a_slip_in_the_call_is_named(arguments, keywords, remedy):
    assert remedy in failure(*arguments, **keywords).split("Everything would pass with")[1]
    assert "Everything would pass" not in failure(arguments[0] * 1.5, *arguments[1:], **keywords)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"q": Q[0]}, ValueError, "q has shape [4, 33, 16] and k has shape [2, 2, 50, 16]; is a dim missing?"),
        ({"k": K.mT}, ValueError, "is k transposed?"),
        (
            {"out": OUT.transpose(1, 2)},
            ValueError,
            "out has shape [2, 33, 4, 24], and q and v give [2, 4, 33, 24]; is it in",
        ),
        ({"out": OUT.flatten(2)}, ValueError, "merged"),
        (
            {name: each.transpose(1, 2) for name, each in (("q", Q), ("k", K), ("v", V), ("out", OUT))},
            ValueError,
            "layout='bshd'",
        ),
        ({"enable_gqa": False}, ValueError, "pass enable_gqa=True"),
        ({"out": (OUT, LSE)}, TypeError, "out is a tuple of tensors"),
        ({"out": None}, TypeError, "out is None"),
        ({"k": K.half()}, TypeError, "q is bfloat16, k is float16"),
        ({"q": Q.float(), "k": K.float(), "v": V.float()}, TypeError, "autocast"),
        ({"v": V.view(torch.int16)}, TypeError, "v is int16"),
        ({"v": V.float() / 3, "dtype": torch.bfloat16}, ValueError, "v holds numbers that bfloat16 cannot"),
        ({"attn_mask": torch.ones(33, 50, dtype=torch.long)}, TypeError, "attn_mask is int64"),
        ({"attn_mask": torch.ones(2, 50, dtype=torch.bool)}, ValueError, "[:, None, None]"),
        ({"lse": torch.zeros(2, 4, 64)}, ValueError, "lse has shape [2, 4, 64]"),
        ({"grad_q": Q}, ValueError, "grad_q needs grad_out"),
        ({"window_size": 8}, TypeError, "(W - 1, 0)"),
        ({"dropout_p": 0.1}, ValueError, "dropout_p"),
        ({"seqlens_k": [0, 20, 50]}, ValueError, "running sums are cu_seqlens_k"),
        ({"numerics": {"round": "toward-zero"}}, ValueError, "numerics has no round"),
        ({"q": Q[:, :, :0]}, ValueError, "q has shape [2, 4, 0, 16]"),
    ],
)
def test_bad_arguments_are_named(changes, error, words):
    assert words in failure(**{"out": OUT, "q": Q, "k": K, "v": V} | changes, error=error)


def test_what_cannot_be_judged_does_not_pass():
    v = V.clone()
    v[0, 0, 0, 0] = torch.nan
    assert "NaN or infinite" in failure(OUT, Q, K, v, error=NotJudged)
    assert "zeros" in failure(OUT, Q, K, V, numerics=Numerics(exp_error=0.9), error=NotJudged)
    assert "no live element" in failure(OUT, Q, K, V, seqlens_q=[0, 0], error=NotJudged)


def test_a_declared_rounding_is_paid_for_and_an_undeclared_one_is_named():
    out = attend(*SQUARE[:2], SQUARE[2].abs() + 1)[0].float()
    truncated = ((out * (1 - 2**-8)).view(torch.int32) & -65536).view(torch.float32).bfloat16()
    assert "rounding = toward-zero" in failure(truncated, *SQUARE[:2], SQUARE[2].abs() + 1)
    assert_attention(truncated, *SQUARE[:2], SQUARE[2].abs() + 1, numerics=Numerics(rounding="toward-zero"))


def test_the_arrays_are_those_that_the_assertion_uses():
    q, k, v = (each.transpose(1, 2) for each in (Q, K, V))
    out = expected_attention(q, k, v, layout="bshd", enable_gqa=True, out_dtype=torch.float32)["out"]
    np.testing.assert_allclose(out.values, attend(Q, K, V)[0].transpose(1, 2), atol=1e-12)
    assert_attention((out.values + 0.9 * out.bounds).astype(np.float32), q, k, v, layout="bshd", enable_gqa=True)
    message = failure((out.values + 1.1 * out.bounds).astype(np.float32), q, k, v, layout="bshd")
    assert f"in {out.values.size:,} of {out.values.size:,}" in message


@pytest.mark.parametrize("inputs", hard_inputs(keys=300) + mask_probes(keys=300))
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_hard_inputs_can_be_judged(inputs, dtype):
    q, k, v = inputs.torch(dtype)
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v)
    assert_attention(out, q, k, v)
    failure(torch.zeros_like(out), q, k, v)


def test_the_hard_inputs_expose_what_normal_ones_hide():
    def fails(inputs):
        q, k, v = inputs.torch(torch.bfloat16)
        weights = (q.float() @ k.float().mT / 128**0.5).exp()  # with no maximum taken off
        try:
            assert_attention((weights @ v.float() / weights.sum(-1, keepdim=True)).bfloat16(), q, k, v, save=False)
        except AssertionError:
            return True
        return False

    failing = {each.id for each in hard_inputs() if fails(*each.values)}
    assert {"scores-far-below-zero", "scores-far-above-zero"} <= failing and "normal" not in failing


def test_a_probe_shows_the_key_that_leaks():
    (inputs,) = mask_probes(queries=4, keys=3000, head_size=64)[-1].values
    q, k, v = inputs.torch(torch.bfloat16)
    seen = torch.arange(3000) < 2990
    out = attend(q, k[:, :, :2991], v[:, :, :2991])[0].bfloat16()
    assert f"column {2990 % 64} of 64" in failure(out, q, k, v, seen)
