"""The batch scripts of the manual, under a real Slurm on the nodes of cluster_nodes.py."""

import re
import time
from pathlib import Path

import h5py
import pytest
from cluster_nodes import HOSTS, find
from connector_support import FILTER, filters_of, run

PAGE = Path(__file__).resolve().parents[2] / "docs/cluster.md"
# The nodes have a network of their own, so nobody needs to prove who they are.
SETTINGS = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=pmix
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
TmpFS={local}
StateSaveLocation={local}/state
SlurmdSpoolDir={local}/spool
SlurmctldPidFile={local}/slurmctld.pid
SlurmdPidFile={local}/slurmd.pid
SlurmctldLogFile={local}/slurmctld.log
SlurmdLogFile={local}/slurmd.log
NodeName=node[1-3] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def slurm(cluster):
    """Runs a command on the login node."""
    if not all(map(find, ("slurmctld", "slurmd", "sbatch"))):
        pytest.skip("it needs Slurm with PMIx, as in Debian's slurmctld, slurmd, slurm-client and libpmix-dev")
    settings = cluster.directory / "slurm.conf"
    settings.write_text(SETTINGS.format(local=cluster.local))
    variables = {"SLURM_CONF": str(settings), "PMIX_MCA_psec": "native", "PMIX_MCA_gds": "hash"}
    for host in HOSTS:
        cluster.on(host, "slurmctld" if host == "login" else "slurmd", env=variables)

    def on_login(*command, **options):
        return cluster.on("login", *command, env=variables, **options)

    deadline = time.monotonic() + 60
    while on_login("sinfo", "-h", "-t", "idle", "-o", "%D", check=False).stdout.strip() != "3":
        assert time.monotonic() < deadline, (cluster.directory / "disks/login/slurmctld.log").read_text()
        time.sleep(0.2)
    return on_login


def test_the_example_with_a_particle_count_that_does_not_divide_evenly(cluster, slurm, hdf5_1, tmp_path):
    script = re.search(r"```sh\n(#!/bin/sh[^`]*#SBATCH[^`]*)```", PAGE.read_text())[1]
    assert "1000003" in script  # a prime, so that neighbours share chunks
    (tmp_path / "job.sh").write_text(script)
    (tmp_path / "tiers.yaml").write_text(cluster.config.read_text())
    job = slurm("sbatch", "--wait", "--nodes=3", "--ntasks-per-node=2", "--output=job.out", "job.sh", check=False)
    output = (tmp_path / "job.out").read_text()
    assert job.returncode == 0, output
    assert "read and checked" in output and output.count(": complete; drained") == 3, output
    assert "read and checked" in run([*hdf5_1.on_ranks(2, "bdcats_io"), tmp_path / "particles.h5"]).stdout
    with h5py.File(tmp_path / "particles.h5") as file:
        assert filters_of(file["Timestep_1/px"]) == [FILTER]


def test_the_array_that_repacks_a_tree(slurm, tmp_path):
    script = re.search(r"```sh\n(#!/bin/sh[^`]*#SBATCH[^`]*)```", PAGE.with_name("archive.md").read_text())[1]
    (tmp_path / "job.sh").write_text(script)
    for year in range(9):
        (tmp_path / f"data/{year}").mkdir(parents=True)
        with h5py.File(tmp_path / f"data/{year}/x.h5", "w") as file:
            file["x"] = range(year, 10_000)
    slurm("sbatch", "--wait", "--array=0-2", "--cpus-per-task=2", "job.sh")
    assert [len(path.read_text().splitlines()) for path in tmp_path.glob("manifest.*.jsonl")] == [3, 3, 3]
    assert "9 equal" in run(["hcompress", "compare", tmp_path / "data", tmp_path / "mirror"]).stdout
    with h5py.File(tmp_path / "mirror/8/x.h5") as file:
        assert filters_of(file["x"]) == [FILTER]
