"""Fixtures of the tests that use attest as people do: through the command line."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tools"))  # for the benchmarks' library that edits code objects
PROGRAM = Path(os.environ.get("ATTEST_PROGRAM", ROOT / "build" / "attest")).resolve()
sys.path.append(str(PROGRAM.parent / "python"))  # for the package, with its compiled part


def program(name):
    """One that only Debian's toolchain brings."""
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    return name


class Attest:
    """`attest("fuzz", "--cases", 10, status=1)` runs the program in the test's folder and checks its exit status."""

    def __init__(self, folder):
        self.path = PROGRAM
        self.folder = folder
        # A test that wants AITER names it; the default engine must not depend on who runs the tests.
        self.environment = {name: value for name, value in os.environ.items() if name != "AITER_ASM_DIR"}

    def command(self, *arguments):
        return [str(self.path), *map(str, arguments)]

    def __call__(self, *arguments, status=0, env=None, **options):
        done = subprocess.run(
            self.command(*arguments),
            cwd=self.folder,
            env=self.environment | (env or {}),
            capture_output=True,
            text=True,
            timeout=900,
            check=False,
            **options,
        )
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture
def attest(tmp_path):
    return Attest(tmp_path)


@pytest.fixture
def aiter_dir():
    if not os.environ.get("AITER_ASM_DIR"):
        pytest.skip("AITER_ASM_DIR is not set")
    return Path(os.environ["AITER_ASM_DIR"]).resolve()


@pytest.fixture(scope="session")
def wheel_kernels():
    """The hsa/ folder of the wheel in tools/test-kernels.txt, with its forward kernels and no tables."""
    if not os.environ.get("ATTEST_WHEEL_KERNELS"):
        pytest.skip("ATTEST_WHEEL_KERNELS is not set; tools/test sets it")
    return Path(os.environ["ATTEST_WHEEL_KERNELS"]).resolve()


@pytest.fixture
def hipdnn_graphs():
    folder = ROOT.parent / "shared" / "hipdnn-graphs"
    if not folder.is_dir():
        pytest.skip("hipDNN's example graphs are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def cache():
    """Of compiled code. It is kept by content, so that all tests and all runs of them can share it."""
    return Path(os.environ.get("ATTEST_CACHE") or Attest(ROOT).path.parent / "test-cache")


@pytest.fixture
def hosting(attest, cache):
    """attest, with what it needs to run host code."""
    attest.environment |= {"ATTEST_CACHE": str(cache), "ATTEST_PYTHON": sys.executable}
    return attest


@pytest.fixture
def hip_headers():
    """conda-forge's toolchain has none."""
    if not any(Path(root, "include/hip/hip_fp16.h").exists() for root in ("/usr", "/opt/rocm")):
        pytest.skip("HIP's headers are not installed")


@pytest.fixture
def run(hosting):
    def under_attest(*command, arch="gfx942", launches=False, flags=(), **options):
        return hosting("run", "--arch", arch, *flags, *([] if launches else ["--setup"]), "--", *command, **options)

    return under_attest


@pytest.fixture
def python(run, tmp_path):
    def script(text, *arguments, **options):
        (tmp_path / "script.py").write_text(text)
        return run(sys.executable, "script.py", *arguments, **options)

    return script


@pytest.fixture
def checkout(aiter_dir):
    if not (aiter_dir.parent / "aiter/jit/core.py").exists():
        pytest.skip("AITER_ASM_DIR is not in a whole checkout")
    return aiter_dir.parent
