"""The command `attest` of an installed package."""

import os
import signal
import sys
from pathlib import Path


def main() -> int:
    try:
        from attest.native import judge
    except ImportError as missing:
        print(f"attest: {missing}", file=sys.stderr)
        return 3
    if sys.argv[1:2] == ["judge"]:
        from attest.judge.command import main as judge_files

        return judge_files(sys.argv[2:])
    # Host code runs in the environment that attest was installed into.
    os.environ.setdefault("ATTEST_PYTHON", sys.executable)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(Path(judge.__file__).parent / "bin/attest", ["attest", *sys.argv[1:]])
