"""Keeps what a library prints. A gate asks for tens of thousands of routes, and a library may warn of each."""

import os
import sys
import tempfile

_KEPT_BYTES = 1 << 16
_terminal = os.fdopen(os.dup(2), "w", buffering=1)


def tell_user(text: str) -> None:
    _terminal.write(text)


class Output:
    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lives as long as its process)

    def capture(self) -> None:
        """From this process and its children."""
        os.dup2(self.file.fileno(), 1)
        os.dup2(self.file.fileno(), 2)

    def take(self) -> str:
        sys.stdout.flush()
        size = self.file.tell()
        if size == 0:
            return ""
        text = os.pread(self.file.fileno(), _KEPT_BYTES, max(size - _KEPT_BYTES, 0)).decode(errors="replace")
        self.file.seek(0)
        self.file.truncate()
        return text


def show_if_it_matters(text: str, reply: str) -> None:
    if reply.startswith('{"error"') or os.environ.get("ATTEST_HOST_OUTPUT"):
        tell_user(text)
