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

from attest.host.output import Output, show_if_it_matters
from attest.host.refusals import refusal_by_abort
from attest.server import Engine, Session, take_stdout


def supervise(open_engine: Callable[[str], Engine]) -> None:
    replies = take_stdout()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    own_output = Output()
    own_output.capture()
    session = Session(open_engine)
    workers: dict[tuple[str, str], _Worker] = {}
    for line in sys.stdin:
        request = json.loads(line)
        if request["op"] in ("hello", "files"):
            reply = session.reply_to(request)
            show_if_it_matters(own_output.take(), reply)
            print(reply, file=replies, flush=True)
            continue
        # A library keeps what it has learnt of the chip, and what it has computed, which while routing is nothing.
        key = request["op"], request["options"].get("chip", "")
        if key not in workers or not workers[key].is_alive:
            workers[key] = _Worker(session)
        print(workers[key].reply_to(request), file=replies, flush=True)


class _Worker:
    def __init__(self, session: Session) -> None:
        self.output = Output()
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
        self.output.capture()
        while True:
            reply = session.reply_to(pipe.recv())
            sys.stdout.flush()
            pipe.send(reply)

    def reply_to(self, request: Mapping[str, Any]) -> str:
        try:
            self.pipe.send(request)
            reply: str = self.pipe.recv()
            output = self.output.take()
        except (EOFError, ConnectionError):
            output = self.output.take()
            reply = self.bury(output)
        show_if_it_matters(output, reply)
        if not reply.startswith('{"error"'):
            return reply
        # On an "error", attest would start this whole process again. A new worker is as clean.
        if self.is_alive:
            os.kill(self.pid, signal.SIGKILL)
            self.bury("")
        return json.dumps({"crash": json.loads(reply)["error"]})

    def bury(self, output: str) -> str:
        self.is_alive = False
        self.output.file.close()
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        if refusal := refusal_by_abort(code, output):
            return json.dumps({"decline": {"cause": refusal.cause, "detail": refusal.detail}})
        ending = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        last_words = output.strip().splitlines()[-1:]
        return json.dumps({"error": ": ".join([f"its process {ending}", *last_words])})
