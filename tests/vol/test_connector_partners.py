"""Copies on partner nodes, and reads of what other nodes have staged."""

import json

import h5py
import numpy as np
import pytest
from cluster_nodes import THREE_NODES, TWO_NODES, python
from connector_support import stored
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.skipif(not h5py.get_config().mpi, reason="h5py is not parallel")
ROW = 300_000
VALUES = np.arange(3 * ROW, dtype="i4").reshape(3, ROW)
START = f"values = np.arange(3 * {ROW}, dtype='i4').reshape(3, -1)\n"
WRITE = f"""{START}
with h5py.File(path, "w", driver="mpio", comm=world) as file:
    file.create_dataset("x", values.shape, "i4", chunks=(1, {ROW} // 3))[world.rank] = values[world.rank]
"""


def stage(cluster, path, *more_tiers, **settings):
    cluster.configure(*more_tiers, drain="manual", **settings)
    cluster.job(THREE_NODES, *python(WRITE, path))


def drain(cluster, path, *hosts):
    return [cluster.on(host, "hcompress", "drain", path, check=False) for host in hosts][-1]


def staged_on(cluster, host):
    (file,) = json.loads(cluster.on(host, "hcompress", "status", "--json").stdout)["files"]
    return file


def test_three_replicas_survive_two_nodes(cluster, path):
    stage(cluster, path, replicas=3)
    assert staged_on(cluster, "node2")["survives"]["hosts"] == 2
    assert "survive the loss of any 2 hosts" in cluster.on("node2", "hcompress", "status").stdout
    cluster.lose("node1")
    cluster.lose("node3")
    assert drain(cluster, path, "node2").returncode == 0
    assert_array_equal(stored(path), VALUES)


def test_a_shared_tier_takes_the_place_of_a_partner(cluster, path, tmp_path):
    stage(cluster, path, {"path": str(tmp_path / "disks/shared"), "capacity": "64MiB", "shared": True}, replicas=2)
    assert staged_on(cluster, "node2")["partner_copies"] == 0
    for host in ("node1", "node2", "node3"):
        cluster.lose(host)
    assert drain(cluster, path, "login").returncode == 0
    assert_array_equal(stored(path), VALUES)


def test_without_a_copy_the_drain_names_what_is_lost(cluster, path):
    stage(cluster, path)
    assert "survive the loss of no tier and no host" in cluster.on("node2", "hcompress", "status").stdout
    cluster.lose("node2")
    result = drain(cluster, path, "node1", "node3")
    assert result.returncode == 3 and f"/x[1:2, 0:{ROW}] is lost unless node2" in result.stdout
    assert result.stdout.count("is lost") == 1
    with h5py.File(path) as file:
        assert_array_equal(file["x"][::2], VALUES[::2])
    cluster.on("node1", "hcompress", "drain", "--discard", path)


@pytest.mark.parametrize("is_collective", [True, False])
@pytest.mark.parametrize(("hosts", "replicas"), [("node3:2,node1:1,node2:1", 1), (TWO_NODES, 2)])
def test_a_later_job_reads_in_another_decomposition(cluster, path, hosts, replicas, is_collective):
    script = f"""{START}
import contextlib
with h5py.File(path, driver="mpio", comm=world) as file:
    columns = np.s_[:, {ROW} * world.rank // world.size : {ROW} * (world.rank + 1) // world.size]
    dataset = file["x"]
    with dataset.collective if {is_collective} else contextlib.nullcontext():
        assert np.array_equal(dataset[columns], values[columns])
"""
    stage(cluster, path, replicas=replicas)
    cluster.job(hosts, *python(script, path))
    assert drain(cluster, path, "node1", "node2", "node3").returncode == 0
    assert_array_equal(stored(path), VALUES)


def test_a_chunk_out_of_reach_gives_its_host_and_the_remedy(cluster, path):
    stage(cluster, path)
    result = cluster.job("node1:1", *python("h5py.File(path)['x'][2]", path), check=False)
    assert result.returncode != 0 and "node3" in result.stderr and "hcompress drain" in result.stderr
    assert drain(cluster, path, "node1", "node2", "node3").returncode == 0
