"""Imports AITER's Triton operators, from a checkout on $PYTHONPATH or from a wheel."""

import importlib
import os
from typing import Any


def attention_module(name: str) -> Any:
    os.environ["AITER_TRITON_ONLY"] = "1"  # or importing AITER builds its C++
    return importlib.import_module(f"aiter.ops.triton.attention.{name}")
