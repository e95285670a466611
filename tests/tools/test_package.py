"""attest as it is installed from its .deb, away from the checkout."""

import os
import shutil
import subprocess

import pytest
from conftest import ROOT

FAULTY_KERNELS = """
const size_t kDeclining = register_bundle_tests("Declines", {"bundles/golden/quick.json#fwd_paged"},
                                                [](const Problem&, TensorData&) { return std::nullopt; });
const size_t kScribbling = register_bundle_tests("Scribbles", {"bundles/golden/quick.json#fwd_paged"},
                                                 [](const Problem& problem, TensorData& data) {
  const auto numerics = my_kernel(problem, data);
  write_bits(data.at(problem.layout(Port::Q).uid), problem.layout(Port::Q).type, 0, 0x1234);
  return numerics;
});
"""


def run(*command, status=0, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_the_package_does_the_three_jobs_and_serves_a_cmake_project(attest, tmp_path):
    if (ROOT / ".toolchain").exists():
        pytest.skip("the .deb is made from Debian's toolchain")
    run("cpack", "--config", attest.path.parent / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("attest_*.deb")
    assert "libhdf5" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    prefix = tmp_path / "root" / "usr"
    attest.path = prefix / "bin" / "attest"

    assert attest.json("fuzz", "--cases", 20, "--out", "run")["counts"]["pass"] > 0
    known = {path.stem for path in (prefix / "share/attest/known").iterdir()}
    adapters = (ROOT / "tools/python/attest/adapters").glob("*-known.json")
    assert known == {"aiter", "cudnn", *(path.stem.removesuffix("-known") for path in adapters)}
    attest("bundle", "generate", prefix / "share/attest/golden/quick.json", "--out", "golden")
    attest("bundle", "verify", "golden")
    change = ("--base", "builtin", "--head", "builtin:fault=default-scale", "--arch", "gfx942", "--time", "1s")
    assert attest.json("route", "diff", *change, status=1)["counts"]["regression"] > 0

    project = shutil.copytree(ROOT / "tests/bundles/user_project", tmp_path / "project")
    with (project / "kernel_test.cpp").open("a") as source:
        source.write(FAULTY_KERNELS)
    run("cmake", "-S", project, "-B", tmp_path / "mine", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "mine")
    environment = os.environ | {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}

    def run_tests(pattern, status=0):
        return run(tmp_path / "mine/kernel_test", f"--gtest_filter={pattern}", status=status, cwd=ROOT, env=environment)

    assert "[  PASSED  ] 3 tests" in run_tests("MyKernel.*")
    assert "the input q was written to" in run_tests("Scribbles.*", status=1)
    assert "none of the 1 cases was judged" in run_tests("Declines.*", status=1)
    # One test a process, as ctest runs them.
    run_tests("MyKernel.SomeBundleIsJudged")
    assert "[  SKIPPED ] 1 test" in run_tests("Declines.fwd_paged")
    run_tests("Declines.SomeBundleIsJudged", status=1)


def test_doctor_says_what_works_and_how_to_get_the_rest(attest):
    parts = {part["name"]: part for part in attest.json("doctor")["parts"]}
    assert parts["engine builtin"]["works"]
    assert not parts["engine aiter"]["works"]
    assert "AITER_ASM_DIR" in parts["engine aiter"]["remedy"]
