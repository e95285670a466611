"""attest starts this as `python -m attest.host function FILE.py:NAME` or `python -m attest.host aiter CHECKOUT`."""

import importlib
import sys

from attest.host.supervisor import supervise
from attest.rocm import needs
from attest.server import Engine


def open_engine(_arch: str) -> Engine:
    needs.require("torch")
    kind, argument = sys.argv[1:]
    module = {"function": "attest.host.loading", "aiter": "attest.adapters.aiter_engine"}[kind]
    engine: Engine = importlib.import_module(module).open_engine(argument)
    return engine


supervise(open_engine)
