"""Lets an `exec:` command serve a function. It asks attest to start it again, on the stand-in."""

import json
import os
import sys

from attest.host.supervisor import supervise
from attest.replies import Unsupported
from attest.server import PROTOCOL, Engine


def serve_function(name: str) -> None:
    """`name` is FILE.py:NAME or MODULE:NAME."""
    if os.environ.get("ATTEST_HOSTED"):
        return supervise(lambda _arch: _open(name))
    sys.stdin.readline()
    print(json.dumps({"protocol": PROTOCOL, "hosted": True}), flush=True)


def _open(name: str) -> Engine:
    # Only now may PyTorch be imported.
    from attest.rocm import needs

    needs.require("torch")
    import torch

    from attest.host import loading

    if not torch.version.hip:
        raise Unsupported("the command replaces PYTHONPATH, which attest adds to: set it before attest starts instead")
    return loading.open_engine(name)
