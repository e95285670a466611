"""Tells a library that refuses a request from one that breaks on it."""

import re
import signal
import traceback

from attest.replies import Declined

# What libraries raise on purpose. Triton's two are named, so that it need not be imported.
_REFUSALS = {"AssertionError", "ValueError", "RuntimeError", "OutOfResources", "CompileTimeAssertionFailure"}
# What the C library and Python say as they abort a program that has damaged itself.
_DAMAGE = re.compile(
    r"^(malloc|free|realloc|munmap_chunk)\w*\(\)|corrupt|^\*\*\* .* \*\*\*|^Fatal Python error|"
    r"^terminate called (without|recursively)|^pure virtual",
    re.MULTILINE,
)
_PLACE = re.compile(r"(?:/[^\s/:]+)*/([^\s/:]+\.\w+)(?::\d+)?:?")
_CAUSE_WORDS = 8
_FAULT_MARK = "attest: one of PyTorch's own operators failed"


def mark_as_fault(error: Exception) -> None:
    error.add_note(_FAULT_MARK)


def refusal_in(error: Exception) -> Declined | None:
    is_deliberate = any(kind.__name__ in _REFUSALS for kind in type(error).__mro__)
    if not is_deliberate or isinstance(error, RecursionError) or _FAULT_MARK in getattr(error, "__notes__", ()):
        return None
    message = str(getattr(error, "error_message", None) or error).strip()
    return _declined(message.splitlines()[0] if message else traceback.extract_tb(error.__traceback__)[-1].line or "")


def refusal_by_abort(exit_code: int, output: str) -> Declined | None:
    """`exit_code` is minus the signal. An abort is a refusal if the library first said why."""
    if exit_code != -signal.SIGABRT or not output.strip() or _DAMAGE.search(output):
        return None
    _, is_uncaught, thrown = output.rpartition("what():")
    return _declined(thrown.strip().splitlines()[0] if is_uncaught and thrown.strip() else output.strip().splitlines()[-1])


def _declined(message: str) -> Declined:
    """The cause leaves out places and numbers, so that it is the same in every checkout and for every size."""
    words = re.findall(r"\b[a-z_][a-z0-9_]*", re.sub(r"^\[\w+\]", "", _PLACE.sub("", message)).lower())
    return Declined("-".join(words[:_CAUSE_WORDS]) or "refused", _PLACE.sub(r"\1:", message).strip()[:500])
