"""The line to attest that the stand-in keeps for its launches."""

import ctypes
import json
from typing import Any

_ask = ctypes.CDLL(None).attest_ask
_ask.restype = ctypes.c_char_p


def ask(op: str, **fields: object) -> Any:
    reply = _ask(json.dumps({"op": op, **fields}).encode())
    if reply is None:
        raise ConnectionError(f"attest did not answer {op}")
    return json.loads(reply)
