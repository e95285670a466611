"""attest as it is installed from its .deb, away from the checkout."""

import os
import subprocess

from conftest import ROOT


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_package_does_the_three_jobs_and_serves_a_cmake_project(attest, tmp_path):
    run("cpack", "--config", attest.path.parent / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("attest_*.deb")
    assert "libllvm22" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    prefix = tmp_path / "root" / "usr"
    attest.path = prefix / "bin" / "attest"

    assert attest.json("fuzz", "--cases", 20, "--out", "run")["counts"]["pass"] > 0
    attest("bundle", "generate", prefix / "share/attest/golden/quick.json", "--out", "golden")
    attest("bundle", "verify", "golden")
    change = ("--base", "builtin", "--head", "builtin:fault=default-scale", "--arch", "gfx942", "--time", "1s")
    assert attest.json("route", "diff", *change, status=1)["counts"]["regression"] > 0

    run("cmake", "-S", ROOT / "tests/bundles/user_project", "-B", tmp_path / "mine", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "mine")
    environment = os.environ | {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    assert "[  PASSED  ] 2 tests" in run(tmp_path / "mine" / "kernel_test", cwd=ROOT, env=environment)


def test_doctor_says_what_works_and_how_to_get_the_rest(attest):
    parts = {part["name"]: part for part in attest.json("doctor")["parts"]}
    assert parts["engine builtin"]["works"]
    assert not parts["engine aiter"]["works"]
    assert "AITER_ASM_DIR" in parts["engine aiter"]["remedy"]
