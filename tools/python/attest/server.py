"""The loop that answers attest."""

from __future__ import annotations

import json
import os
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from attest.problem import Problem
from attest.replies import Declined, Option, Plan, Profile, Route, Unsupported

PROTOCOL = 1


class Engine(ABC):
    """Override `route`, and `plan` or `run` if results are to be judged."""

    options: Sequence[Option] = ()
    profiles: Sequence[Profile] = ()
    version: str = ""  # of the library under test, such as "PyTorch 2.13.0"; reports show it

    @abstractmethod
    def route(self, problem: Problem) -> Route:
        """The kernels that would run. Raises Declined."""

    def route_invalid(self, graph: Mapping[str, Any]) -> Route:
        """For a graph that breaks the contract. Override it if the library reads graphs itself."""
        raise Declined("invalid", "the graph breaks the contract")

    def unreached_files(self) -> Mapping[str, str]:
        """The hash of each source file that no route shows. Only attest's own host process is asked."""
        return {}

    def reproducer(self, problem: Problem, request: Mapping[str, Any]) -> str:
        """A script that makes the problem's call without attest. Only attest's own host process is asked."""
        raise Unsupported("the engine has no scripts")

    def plan(self, problem: Problem, will_run: bool) -> Plan:
        """The launches, for attest to run on a device. Unless `will_run`, nothing need be compiled."""
        raise Unsupported("the engine has no plans")

    def run(self, problem: Problem, files: Mapping[int, Path]) -> None:
        """Computes the outputs into their files, in place. `files` has every tensor, by uid."""
        raise Unsupported("the engine does not run graphs")


def serve(make_engine: Callable[[str], Engine]) -> None:
    """Answers on stdin and stdout until attest leaves. `make_engine` gets the architecture's name."""
    replies = take_stdout()
    session = Session(make_engine)
    for line in sys.stdin:
        print(session.reply_to(json.loads(line)), file=replies, flush=True)


def take_stdout() -> TextIO:
    """Whatever a library prints then goes to stderr, where it cannot garble a reply."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return replies


class Session:
    """Turns requests into calls of an engine, and what comes of them into replies."""

    engine: Engine

    def __init__(self, make_engine: Callable[[str], Engine]) -> None:
        self.make_engine = make_engine

    def reply_to(self, request: Mapping[str, Any]) -> str:
        try:
            return json.dumps(self.answer(request), default=_plain, allow_nan=False)
        except Declined as declined:
            return json.dumps({"decline": {"cause": declined.cause, "detail": declined.detail}})
        except Unsupported as limit:
            return json.dumps({"unsupported": str(limit)})
        except Exception as error:  # attest reports it as a crash of the engine
            traceback.print_exc()
            return json.dumps({"error": f"{type(error).__name__}: {error}"})

    def answer(self, request: Mapping[str, Any]) -> dict[str, Any]:
        op = request["op"]
        if op == "hello":
            return self.greet(request["arch"])
        if op == "files":
            return {"files": self.engine.unreached_files()}
        if request["problem"] is None:
            return {"route": self.engine.route_invalid(request["graph"])}
        problem = Problem.from_request(request)
        if op == "route":
            return {"route": self.engine.route(problem)}
        if op == "repro":
            return {"script": self.engine.reproducer(problem, request)}
        if op == "plan":
            return {"plan": self.engine.plan(problem, request["will_run"])}
        self.engine.run(problem, {int(uid): Path(path) for uid, path in request["files"].items()})
        return {"done": True}

    def greet(self, arch: str) -> dict[str, Any]:
        self.engine = engine = self.make_engine(arch)
        ops = [op for op in ("plan", "run") if getattr(type(engine), op) is not getattr(Engine, op)]
        return {
            "protocol": PROTOCOL,
            "ops": ops,
            "options": engine.options,
            "profiles": engine.profiles,
            "version": engine.version,
        }


def _plain(value: object) -> object:
    return value.hex() if isinstance(value, bytes) else vars(value)
