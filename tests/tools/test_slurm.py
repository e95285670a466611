"""The sbatch template on a real one-node Slurm cluster."""

import os
import socket
import subprocess

import pytest
from campaigns import FAULTY, state, wait_until
from conftest import ROOT, program


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [str(listener.getsockname()[1]) for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


@pytest.fixture
def slurm(attest, tmp_path_factory):
    """Runs a Slurm command against the cluster and returns what it printed."""
    program("sbatch")
    folder = tmp_path_factory.mktemp("slurm")
    environment = attest.environment | {"SLURM_CONF": str(folder / "slurm.conf"), "ATTEST": str(attest.path)}

    def call(*command):
        words = [*map(str, command)]
        return subprocess.run(
            words, cwd=attest.folder, env=environment, capture_output=True, text=True, check=True
        ).stdout.strip()

    with subprocess.Popen([ROOT / "tests/tools/slurm-node", folder, *free_ports(2)]) as cluster:
        try:
            wait_until((folder / "slurmd.pid").exists)
            wait_until(lambda: call("sinfo", "--noheader", "--format=%T") == "idle", 0.2)
            yield call
            call("scancel", f"--user={os.getuid()}")
        finally:
            cluster.terminate()


def test_an_array_with_a_requeued_task_merges_to_one_run(attest, slurm, tmp_path):
    flags = (*FAULTY, "--cases", 450)
    template = ROOT / "tools/templates/campaign.sbatch"
    job = slurm("sbatch", "--parsable", "--array=0-2", "--cpus-per-task=1", template, "run", *flags)

    wait_until((tmp_path / "run/shard-1/campaign.json").exists)
    slurm("scontrol", "requeue", f"{job}_1")
    wait_until(lambda: not slurm("squeue", "--noheader"), 0.2)
    assert "REQUEUE" in (tmp_path / f"slurm-{job}_1.out").read_text()

    attest("merge", *(tmp_path / "run").glob("shard-*"), "--out", "merged", status=1)
    attest("fuzz", *flags, "--out", "whole", status=1)
    assert state(tmp_path / "merged") == state(tmp_path / "whole")
