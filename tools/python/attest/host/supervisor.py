"""Answers attest from forked workers, so that a library that aborts costs a fork and not a new import."""

import json
import multiprocessing
import os
import resource
import signal
import sys
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any

from attest.host.refusals import refusal_by_abort
from attest.server import Engine, Session, take_stdout

_OUTPUT_KEPT = 1 << 16


def supervise(open_engine: Callable[[str], Engine]) -> None:
    replies = take_stdout()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    session = Session(open_engine)
    workers: dict[tuple[str, str], _Worker] = {}
    for line in sys.stdin:
        request = json.loads(line)
        if request["op"] in ("hello", "files"):
            print(session.reply_to(request), file=replies, flush=True)
            continue
        # A library keeps what it has learnt of the chip, and what it has computed, which while routing is nothing.
        key = request["op"], request["options"].get("chip", "")
        if key not in workers or not workers[key].is_alive:
            workers[key] = _Worker(session)
        print(workers[key].reply_to(request), file=replies, flush=True)


class _Worker:
    def __init__(self, session: Session) -> None:
        self.output = os.memfd_create("output")
        self.pipe, other_end = multiprocessing.Pipe()
        self.is_alive = True
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self.pipe.close()
                self.work(session, other_end)
            finally:
                os._exit(1)
        other_end.close()

    def work(self, session: Session, pipe: Connection) -> None:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(self.output, 1)
        os.dup2(self.output, 2)
        while True:
            reply = session.reply_to(pipe.recv())
            sys.stdout.flush()
            pipe.send(reply)

    def take_output(self) -> str:
        size = os.lseek(self.output, 0, os.SEEK_CUR)
        if size == 0:
            return ""
        text = os.pread(self.output, _OUTPUT_KEPT, max(size - _OUTPUT_KEPT, 0)).decode(errors="replace")
        os.ftruncate(self.output, 0)
        os.lseek(self.output, 0, os.SEEK_SET)
        return text

    def reply_to(self, request: Mapping[str, Any]) -> str:
        try:
            self.pipe.send(request)
            reply: str = self.pipe.recv()
            output = self.take_output()
        except (EOFError, ConnectionError):
            output = self.take_output()
            reply = self.bury(output)
        # A gate asks for tens of thousands of routes, and a library may warn of each.
        if reply.startswith('{"error"') or os.environ.get("ATTEST_HOST_OUTPUT"):
            sys.stderr.write(output)
        return reply

    def bury(self, output: str) -> str:
        self.is_alive = False
        os.close(self.output)
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        if refusal := refusal_by_abort(code, output):
            return json.dumps({"decline": {"cause": refusal.cause, "detail": refusal.detail}})
        ending = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        last_words = output.strip().splitlines()[-1:]
        return json.dumps({"error": ": ".join([f"the library {ending}", *last_words])})
