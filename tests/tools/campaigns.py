"""What the tests of campaigns share."""

import json
import subprocess
import time

FAULTY = ("--engine", "builtin:fault=window-off-by-one", "--seed", 3)
# This fault is cheap to shrink, and is set off by one feature.
ONE_CAUSE = ("--engine", "builtin:fault=stats-in-base-2", "--seed", 3)


def state(folder):
    """Everything in a campaign's folder that depends neither on time nor on how it was split."""
    campaign = json.loads((folder / "campaign.json").read_text())
    del campaign["seconds"], campaign["merged"]
    cases = {group["id"]: (folder / "findings" / f"{group['id']}.json").read_text() for group in campaign["findings"]}
    cases["known"] = (folder / "known.json").read_text()
    return campaign, cases


def start(attest, *arguments):
    command = attest.command(*arguments)
    return subprocess.Popen(command, cwd=attest.folder, env=attest.environment, stdout=subprocess.PIPE, text=True)


def wait_until(condition, interval=0.01):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(interval)
    return result


def dense_graph(batches, heads, length, batch_stride=None, head_size=16):
    tensor = {
        "dims": [batches, heads, length, head_size],
        "strides": [batch_stride or heads * length * head_size, length * head_size, head_size, 1],
        "data_type": "bfloat16",
    }
    node = {
        "type": "SdpaAttributes",
        "inputs": {"q_tensor_uid": 0, "k_tensor_uid": 1, "v_tensor_uid": 2},
        "outputs": {"o_tensor_uid": 3},
        "attributes": {},
    }
    return json.dumps({"nodes": [node], "tensors": [tensor | {"uid": uid} for uid in range(4)]})
