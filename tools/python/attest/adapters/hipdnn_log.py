"""Why hipDNN's engines decline a graph, which they tell only to the log."""

from __future__ import annotations

import ctypes
import os
import re
from pathlib import Path

from attest import Declined

ASM_ENGINE = "ASM_SDPA_ENGINE"
# "<engine> declined the graph [<key>]: <detail>", or with the detail inside the brackets.
KEYED = re.compile(r"(\S+) declined the graph \[(\w+)\]?: (.*?)\]?$", re.MULTILINE)
# The ASM engine gives neither its name nor a key, so the name of its plan builder stands for both.
KEYLESS = re.compile(r"\[(\w+)::isApplicable\] (.*)")
CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)
SEVERITY_INFO = 0
CALLBACK_SYNC = 0


def enable_log() -> None:
    """Call it before hipDNN is loaded."""
    os.environ["HIPDNN_LOG_LEVEL"] = "info"
    os.environ.setdefault("HIPDNN_LOG_FILE", os.devnull)


def loaded_backend() -> ctypes.CDLL:
    """The very library that the bindings use. A search by name could find another installation's."""
    found = re.search(r" (/.*/libhipdnn_backend[^/\n]*)$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    if not found:
        raise RuntimeError("hipdnn_frontend has not loaded libhipdnn_backend, whose log holds the causes of declines")
    return ctypes.CDLL(found[1])


class DeclineLog:
    """Listens through a synchronous callback. The log's file is buffered, so its lines come graphs too late."""

    def __init__(self) -> None:
        self.lines: list[bytes] = []
        self.callback = CALLBACK(lambda _handle, _severity, line: self.lines.append(line))
        handle = ctypes.c_void_p(id(self))  # any but null
        if status := loaded_backend().hipdnnSetUserLogCallback_ext(self.callback, SEVERITY_INFO, CALLBACK_SYNC, handle):
            raise RuntimeError(f"hipdnnSetUserLogCallback_ext gave status {status}")

    def clear(self) -> None:
        self.lines.clear()

    def decline(self, only_engine: str | None) -> Declined:
        """What the engines have said since `clear`."""
        text = b"\n".join(self.lines).decode(errors="replace")
        found = {each for each in KEYED.findall(text) if only_engine in (None, each[0])}
        if only_engine in (None, ASM_ENGINE):
            found |= {(builder, builder, detail) for builder, detail in KEYLESS.findall(text)}
        cause = "+".join(sorted({key for _, key, _ in found})) or "no_engine"
        return Declined(cause, "; ".join(f"{engine}: {detail}" for engine, _, detail in sorted(found)))
