"""A router that misbehaves: misbehaving.py MODE [ARG]. It needs only the standard library.

hang-route, hang-run [FILE]   never answers; hang-run appends its process id to FILE
child FILE                    starts a child, appends the child's id to FILE, and never answers a run
flood, flood-lines            answers a route with one endless line, or with endless lines
unsupported                   cannot route a single query
text [decline]                puts markup in every text; declines single queries, or everything
names                         has another kernel name for each shape
"""

import json
import os
import subprocess
import sys
import time
from typing import Any

MODE, ARG = [*sys.argv[1:], ""][:2]
TEXT = (
    "<script>alert(1)</script> \"'`$(touch PWNED)` | ]]> & [x](http://x.invalid) @team \x1b[31m \x00 é\u202e\n"
    "::error::forged\npass     all.json"
)


def note(pid: int) -> None:
    with open(ARG, "a") as file:
        print(pid, file=file)


def greet() -> dict[str, Any]:
    if MODE == "child":
        quiet = subprocess.DEVNULL
        note(subprocess.Popen(["sleep", "120"], stdin=quiet, stdout=quiet, stderr=quiet).pid)
    greeting: dict[str, Any] = {"protocol": 1, "ops": ["run"]}
    if MODE == "text":
        greeting["profiles"] = [{"name": TEXT, "types": ["bfloat16"], "head_sizes": [[16, 16]], "optional": ["causal"]}]
    return greeting


def route(problem: Any) -> dict[str, Any]:
    if MODE == "hang-route":
        time.sleep(9999)
    while MODE in ("flood", "flood-lines"):
        sys.stdout.write("x" * 65536 if MODE == "flood" else "{}\n" * 1000)
    if MODE == "unsupported" and problem["max_queries"] == 1:
        return {"unsupported": "the adapter cannot ask about decode"}
    if MODE == "text" and (problem["max_queries"] == 1 or ARG == "decline"):
        return {"decline": {"cause": TEXT, "detail": TEXT}}
    name = TEXT if MODE == "text" else "k"
    if MODE == "names":
        name = "k_q{max_queries}_k{max_keys}_b{batches}_h{q_heads}_d{qk_dim}".format(**problem)
    return {"route": {"kernels": [{"name": name, "hash": "1"}]}}


def run() -> dict[str, Any]:
    if MODE == "hang-run" and ARG:
        note(os.getpid())
    if MODE in ("hang-run", "child"):
        time.sleep(9999)
    return {"error": TEXT} if MODE == "text" else {"unsupported": "no device here"}


for line in sys.stdin:
    request = json.loads(line)
    op = request["op"]
    print(json.dumps(greet() if op == "hello" else route(request["problem"]) if op == "route" else run()), flush=True)
