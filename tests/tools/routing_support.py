"""What the tests of routing and of adapters share."""

import json
import os
import shlex
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
GREEN = HERE.parent / "data" / "green"
SEARCH_PATH = [HERE.parents[1] / "tools" / "python", HERE / "stand_ins", *filter(None, [os.environ.get("PYTHONPATH")])]


def python_engine(*arguments, **variables):
    variables["PYTHONPATH"] = os.pathsep.join(map(str, SEARCH_PATH))
    settings = [f"{name}={value}" for name, value in variables.items()]
    return "exec:" + shlex.join(["env", *settings, sys.executable, *map(str, arguments)])


def toy(*arguments, **variables):
    return python_engine(HERE / "stand_ins" / "toy_engine.py", *arguments, **variables)


def numpy(*switches):
    return python_engine(HERE / "stand_ins" / "numpy_engine.py", *switches)


def misbehaving(*arguments):
    return python_engine(HERE / "stand_ins" / "misbehaving.py", *arguments)


def space(attest, **block):
    """Writes a space of one block, and returns the flags that name it."""
    document = {"format": "attest-route-space", "version": 1, "blocks": [block]}
    (attest.folder / "space.json").write_text(json.dumps(document))
    return "--space", "space.json"


def answers(path):
    return [json.loads(line) for line in path.read_text().splitlines()[1:]]


def nonzero(counts):
    return {name: count for name, count in counts.items() if count}
