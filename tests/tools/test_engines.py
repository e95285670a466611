"""Engines that misbehave, and trees of kernels that are damaged."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from campaigns import wait_until
from conftest import ROOT

CASE = ROOT / "tests/samples/case-v1.json"


def misbehaving(*arguments):
    script = ROOT / "tests/tools/stand_ins/misbehaving.py"
    # The shell stays, so that the engine is not attest's own child.
    return f"exec:{shlex.join([sys.executable, str(script), *map(str, arguments)])}; true"


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def write_recipe(path, **recipe):
    path.write_text(json.dumps({"format": "attest-recipes", "version": 1, "bundles": [{"name": "G"} | recipe]}))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("mode", ["hang-run", "child"])
@pytest.mark.parametrize("command", [("check", CASE), ("fuzz", "--cases", 20, "--jobs", 2, "--out", "run")])
def test_nothing_of_an_engine_outlives_attest(attest, tmp_path, command, mode, ending):
    pids, temporary = tmp_path / "pids", tmp_path / "temporary"
    temporary.mkdir()
    with subprocess.Popen(
        attest.command(*command, "--engine", misbehaving(mode, pids)),
        cwd=tmp_path,
        env=attest.environment | {"TMPDIR": str(temporary)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(
            lambda: any(temporary.iterdir()) and pids.exists() and any(map(is_running, pids.read_text().split()))
        )
        process.send_signal(ending)
    wait_until(lambda: not any(map(is_running, pids.read_text().split())) and not any(temporary.iterdir()))


def test_an_endless_line_names_the_limit(attest):
    output = attest("check", CASE, "--engine", misbehaving("flood"), status=1).stdout
    assert "sent a line longer than the limit of 256 MiB" in output


@pytest.mark.parametrize(("content", "cause"), [(None, "is missing"), ("", "is empty"), ("text", "is not an ELF file")])
def test_a_code_object_that_cannot_be_loaded_is_a_crash_of_that_kernel(attest, tmp_path, content, cause):
    folder = tmp_path / "hsa/gfx950/fmha_v3_fwd"
    folder.mkdir(parents=True)
    (folder / "fmha_fwd.csv").write_text(
        "dtype,hdim_q,hdim_v,mask,mode,bf16_cvt,ts_qo,ts_kv,knl_name,co_name\nbf16,128,128,0,0,0,256,64,f,k.co\n"
    )
    if content is not None:
        (folder / "k.co").write_text(content)
    write_recipe(tmp_path / "r.json")
    output = attest("check", "r.json", "--engine", "aiter:hsa", "--arch", "gfx950", status=1).stdout
    assert "crash" in output
    assert f"gfx950/fmha_v3_fwd/k.co, which {cause}" in output
