"""The fast oracle against PyTorch in fp64, forward and backward. Usage: agree_with_pytorch.py DUMPER CASES"""

import collections
import json
import math
import subprocess
import sys

try:
    import torch
except ImportError:
    print(f"SKIPPED: {sys.executable} has no torch; set ATTEST_PYTHON to an interpreter that has")
    sys.exit(77)

GRADIENTS = {"q": "dq", "k": "dk", "v": "dv", "attn_mask": "dbias", "sink_token": "dsink_token"}
TOLERANCE = 1e-12


def read_cases(stream):
    while line := stream.readline():
        case = json.loads(line)
        arrays = {}
        for name, shape in case["arrays"]:
            data = bytearray(stream.read(8 * math.prod(shape)))
            arrays[name] = torch.frombuffer(data, dtype=torch.float64).reshape(shape)
        yield case, arrays


def alibi_slopes(heads):
    """As in the ALiBi paper: a geometric series, filled up from the one for twice as many heads."""
    n = 2 ** int(math.log2(heads))
    series, finer = ([2 ** (-8 * (h + 1) / count) for h in range(count)] for count in (n, 2 * n))
    return torch.tensor(series + finer[0::2][: heads - n], dtype=torch.float64)


def visible_pairs(case, arrays, batch):
    queries, keys = case["queries"][batch], case["keys"][batch]
    diagonal = keys - queries if case["bottom_right"] else 0
    right = 0 if case["right"] < 0 and case["causal"] else case["right"]
    visible = torch.ones(arrays["q"].shape[1], queries, keys, dtype=torch.bool)
    if right >= 0:
        visible = visible.tril(diagonal + right)
    if case["left"] >= 0:
        visible = visible.triu(diagonal - case["left"] + 1) | (visible & (torch.arange(keys) < case["first_keys"]))
    if "block_mask" in arrays:
        bits = (arrays["block_mask"][batch].long().unsqueeze(-1) >> torch.arange(8) & 1).flatten(-2).bool()
        visible &= bits.repeat_interleave(128, 1).repeat_interleave(128, 2)[:, :queries, :keys]
    return visible


def descaled(case, arrays, name):
    values, descales = arrays[name], arrays.get(f"descale_{name}")
    if descales is None:
        return values
    descales = descales.repeat_interleave(values.shape[1] // descales.shape[1], 1)
    for axis in (2, 3):
        size, count = values.shape[axis], descales.shape[axis]
        length = next(2**power for power in range(32) if 2**power * count >= size)
        length = case.get("block_rows", {}).get(f"descale_{name}", length) if axis == 2 else length
        descales = descales.repeat_interleave(length, axis).narrow(axis, 0, size)
    return values * descales


def attend(case, arrays, batch):
    """O and Stats of one batch's live rows."""
    queries, keys = case["queries"][batch], case["keys"][batch]
    batches, heads, max_queries, _ = arrays["q"].shape
    q = descaled(case, arrays, "q")[batch, :, :queries]
    k, v = (descaled(case, arrays, n)[batch, :, :keys].repeat_interleave(heads // arrays[n].shape[1], 0) for n in "kv")
    scale = 1.0 if case["scale"] is None else case["scale"]

    def per_score(name):
        return arrays[name].expand(batches, heads, max_queries, arrays["k"].shape[2])[batch, :, :queries, :keys]

    bias = per_score("attn_mask") if "attn_mask" in arrays else torch.zeros(heads, queries, keys, dtype=torch.float64)
    if case["alibi"]:
        bias = bias + alibi_slopes(heads)[:, None, None] * (torch.arange(keys) - torch.arange(queries)[:, None])
    bias = bias.masked_fill(~visible_pairs(case, arrays, batch), -math.inf)
    scores = scale * q @ k.mT
    if case["softcap"]:
        scores = case["softcap"] * torch.tanh(scores / case["softcap"])
    sink = arrays["sink_token"][0] if "sink_token" in arrays else torch.tensor(-math.inf, dtype=torch.float64)
    logits = torch.cat([scores + bias, sink.expand(heads, queries, 1)], -1)
    stats = logits.detach().logsumexp(-1, keepdim=True)

    if keys and not (case["softcap"] or {"sink_token", "dropout_mask", "rng_dump"} & arrays.keys()):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=bias, scale=scale), stats
    empty = stats.isinf()
    weights = logits.masked_fill(empty, 0).softmax(-1).masked_fill(empty, 0)[..., :-1]
    if "dropout_mask" in arrays:
        weights = weights * per_score("dropout_mask") * arrays["dropout_scale"].item()
    if "rng_dump" in arrays:
        weights = weights * per_score("rng_dump").nan_to_num() / (1 - case["probability"])
    return weights @ v, stats


def pairs_to_compare(case, arrays):
    """Yields a name, the oracle's tensor and PyTorch's."""
    inputs = [name for name, gradient in GRADIENTS.items() if gradient in arrays]
    for name in inputs:
        arrays[name].requires_grad_().grad = torch.zeros_like(arrays[name])
    for batch, queries in enumerate(case["queries"]):
        if queries == 0:
            continue
        o, stats = attend(case, arrays, batch)
        yield "o", arrays["o"][batch, :, :queries], o.detach()
        if "stats" in arrays:
            yield "stats", arrays["stats"][batch, :, :queries], stats
        if inputs:
            o.backward(arrays["do"][batch, :, :queries])
    for name in inputs:
        ours = arrays[GRADIENTS[name]].clone()
        # Ragged tensors store nothing past their lengths.
        for batch, length in enumerate(case["queries" if name == "q" else "keys"] if name in "qkv" else []):
            ours[batch, :, length:].nan_to_num_()
        yield GRADIENTS[name], ours, arrays[name].grad


def main(dumper, wanted_cases):
    torch.set_num_threads(1)
    compared = collections.Counter()
    with subprocess.Popen([dumper, wanted_cases], stdout=subprocess.PIPE) as process:
        for seed, (case, arrays) in enumerate(read_cases(process.stdout)):
            compared.update(["cases", *{"descale_k", "cu_seq_len_q"} & arrays.keys()])
            for name, ours, theirs in pairs_to_compare(case, arrays):
                compared[name] += 1
                assert torch.allclose(ours, theirs, TOLERANCE, TOLERANCE), f"seed {seed}, {name}: {ours - theirs}"
    assert process.returncode == 0
    assert compared["cases"] == int(wanted_cases)
    assert all(compared[name] for name in ("o", "stats", "descale_k", "cu_seq_len_q", *GRADIENTS.values())), compared
    print(f"agree with PyTorch {torch.__version__} within {TOLERANCE}: {dict(compared)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
