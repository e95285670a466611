"""A router whose plan passes its kernel a table in scratch: `planner.py HEX`."""

import json
import sys

LAUNCH = {"symbol": "k", "grid": [1, 1, 1], "block": [64, 1, 1], "arguments": [{"scratch": 0}]}
REPLIES = {
    "hello": {"protocol": 1, "ops": ["plan"]},
    "route": {"route": {"kernels": [{"name": "k", "hash": "1"}]}},
    "plan": {"plan": {"scratch": [{"name": "cu_seqlens", "size": 8, "data": sys.argv[1]}], "launches": [LAUNCH]}},
}

for line in sys.stdin:
    request = json.loads(line)
    print(json.dumps({"unsupported": "no code"} if request.get("will_run") else REPLIES[request["op"]]), flush=True)
