"""What attest tells the programs that it starts."""

import os
from pathlib import Path

from attest.replies import Unsupported


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise Unsupported(f"${name} is not set: start this program with `attest run --arch ARCH -- COMMAND`")
    return os.environ[name]


def architecture() -> str:
    return _variable("ATTEST_STANDIN_ARCH")


def compute_units() -> int:
    return int(_variable("ATTEST_COMPUTE_UNITS"))


def cache() -> Path:
    return Path(_variable("ATTEST_CACHE")).resolve()


def home() -> Path:
    """The ROCm-shaped folder."""
    return Path(_variable("HIP_PATH"))


def real_rocm() -> Path:
    """Where the user's own ROCm would be. It need not exist."""
    return Path(os.environ.get("ATTEST_REAL_ROCM", "/opt/rocm"))
