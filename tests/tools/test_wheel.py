"""attest as pip installs it, away from the checkout."""

import os
import shutil
import subprocess
import sys
import tomllib

from conftest import ROOT

LAUNCH = """
import ctypes, os, sys
from attest.testing import assert_attention
assert "tools/python" not in sys.modules["attest"].__file__
folder = os.environ["ROCM_PATH"] + "/lib/"
first, second = (ctypes.CDLL(folder + name) for name in ("libamdhip64.so", "libamdhip64.so.6"))
memory = ctypes.c_void_p()
assert first.hipMalloc(ctypes.byref(memory), ctypes.c_size_t(64)) == 0 and second.hipFree(memory) == 0
"""


def test_the_parts_of_a_wheel_work_together_with_no_links(attest, tmp_path):
    """Building a wheel takes minutes, so this lays out the same parts from the build that is there."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["scikit-build"]
    site = tmp_path / "site packages"
    shutil.copytree(ROOT / settings["wheel"]["packages"][0], site / "attest")
    for component in settings["install"]["components"]:
        flags = "--component", component, "--prefix", site / settings["wheel"]["install-dir"]
        subprocess.run(["cmake", "--install", attest.path.parent, *flags], check=True, capture_output=True)
    assert not [path for path in site.rglob("*") if path.is_symlink()]
    attest.path = tmp_path / "attest"
    attest.path.write_text(f'#!/bin/sh\nexec "{sys.executable}" -P -m attest "$@"\n')
    attest.path.chmod(0o755)
    attest.environment |= {"PYTHONPATH": str(site), "ATTEST_CACHE": str(tmp_path / "cache")}

    assert attest.json("fuzz", "--cases", 10, "--out", "run")["counts"]["pass"] > 0
    shipped = next(part for part in attest.json("doctor")["parts"] if part["name"] == "files")["detail"].split(" in ")[
        1
    ]
    attest("bundle", "generate", f"{shipped}/golden/quick.json#fwd_paged", "--out", "golden")
    attest("bundle", "verify", "golden")
    attest("judge", ROOT / "tests/samples/tensors-v1.npz", status=1)
    attest("run", "--setup", "--", sys.executable, "-c", LAUNCH)


def test_with_no_toolchain_pip_installs_the_package_for_engines(tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, "-Ccmake.define.CMAKE_CXX_COMPILER=/absent/c++", ROOT], check=True)

    def run(*command):
        return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(site)}, capture_output=True, text=True)

    assert run(sys.executable, "-c", "from attest import Engine, Route, serve").returncode == 0
    assert "tools/setup" in run(sys.executable, "-c", "import attest.testing").stderr.splitlines()[-1]
    done = run(site / "bin/attest", "doctor")
    assert done.returncode == 3 and "without its program" in done.stderr
