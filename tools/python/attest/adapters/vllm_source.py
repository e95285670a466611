"""Loads vLLM's unified attention on its own. Importing vLLM would need a GPU and many other packages."""

from __future__ import annotations

import ast
import enum
import importlib
import importlib.util
import logging
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from attest.rocm import environment


def load_unified_attention() -> ModuleType:
    """The unchanged module, in a vLLM that believes it is on a ROCm GPU."""
    arch = environment.architecture()
    found = importlib.util.find_spec("vllm")
    if found is None or found.origin is None:
        raise ModuleNotFoundError("vllm is not installed; `pip install --no-deps vllm triton` is enough")
    root = Path(found.origin).parent
    for package in ("", "v1", "v1/attention", "v1/attention/ops"):
        stand_in(".".join(["vllm", *Path(package).parts]), __path__=[str(root / package)])

    triton = importlib.import_module("triton")
    platform = SimpleNamespace(
        fp8_dtype=lambda: torch.float8_e4m3fnuz if arch == "gfx942" else torch.float8_e4m3fn,
        is_rocm=lambda: True,
        is_xpu=lambda: False,
        is_device_capability_family=lambda _family: False,
    )
    stand_in("vllm.envs", VLLM_BATCH_INVARIANT=False)
    stand_in("vllm.logger", init_logger=logging.getLogger)
    stand_in("vllm.platforms", current_platform=platform)
    stand_in("vllm.platforms.rocm", on_gfx1100=lambda: False, on_gfx1201=lambda: False)
    stand_in("vllm.triton_utils", triton=triton, tl=triton.language)
    stand_in("vllm.v1.kv_cache_interface", KVQuantMode=read_enum(root / "v1/kv_cache_interface.py", "KVQuantMode"))
    return importlib.import_module("vllm.v1.attention.ops.triton_unified_attention")


def stand_in(name: str, **members: Any) -> None:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members)


def read_enum(path: Path, name: str) -> Any:
    tree = ast.parse(path.read_text(encoding="utf-8"))
    body = next(node.body for node in tree.body if isinstance(node, ast.ClassDef) and node.name == name)
    members = [node for node in body if isinstance(node, ast.Assign)]
    make_enum: Any = enum.IntEnum
    return make_enum(name, {ast.unparse(node.targets[0]): ast.literal_eval(node.value) for node in members})
