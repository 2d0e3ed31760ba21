"""Jobs on several hosts."""

import json
import os

import h5py
import numpy as np
import pytest
from cluster_nodes import THREE_NODES, TWO_NODES, python
from connector_support import FILTER, count_journals, filters_of, odd_file_system, run, stored
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.skipif(not h5py.get_config().mpi, reason="h5py is not parallel")


def require_particles(hdf5, path):
    """With the filter alone."""
    assert "read and checked" in run([*hdf5.on_ranks(2, "bdcats_io"), path]).stdout
    with h5py.File(path) as file:
        assert filters_of(file["Timestep_1/px"]) == [FILTER]


@pytest.mark.parametrize("launch", ["{mpirun}", "{mpirun} -x HOME", "sh -c '{mpirun} \"$@\"' sh"])
def test_hcompress_run_reaches_the_ranks_of_all_hosts(cluster, hdf5_1, path, launch):
    launcher = launch.format(mpirun="mpirun --bind-to none --host node1:1,node2:2")
    command = f"hcompress run --json --priority fast -- {launcher} vpic_io {path.name} --particles 100003"
    output = cluster.on("node1", "sh", "-c", command).stdout
    assert json.loads(output.splitlines()[-1])["raw_bytes"] >= 3 * 2 * 32 * 100003
    require_particles(hdf5_1, path)


def test_hcompress_run_with_mpich_on_two_hosts(cluster, mpich, tmp_path):
    launcher = [mpich.prefix / "bin/mpiexec", "-iface", "eth0", "-hosts", "node1,node2", "-n", 2]
    cases = ["reading_what_others_wrote", "reopening_to_append"]
    over_tcp = {"UCX_TLS": "self,tcp", "FI_PROVIDER": "tcp"}
    cluster.on("node1", "hcompress", "run", "--", *launcher, mpich.program("mpi_cases"), *cases, env=over_tcp)
    assert_array_equal(stored(tmp_path / "append.h5"), np.arange(6 * 100003))


@pytest.mark.parametrize(("habit", "drain"), [("beegfs", "close"), ("nfs", "background"), ("lustre", "close")])
def test_random_operations_on_a_network_file_system(cluster, hdf5_1, tmp_path, habit, drain):
    """They include writes over another rank's, and reads of it, with only a barrier between."""
    cluster.configure(drain=drain, datasets={"min_size": 0}, priority="fast")
    variables = odd_file_system(habit, tmp_path / "mount") | {"OMPI_MCA_io": "^ompio", "ROMIO_FSTYPE_FORCE": "ufs:"}
    command = [hdf5_1.program("random_operations"), tmp_path / "mount/random.h5", len(habit), 1, 150, "mpi"]
    cluster.job("node1:2,node2:1", *command, env=variables)


def test_ranks_on_nfs_write_independently_to_what_a_serial_step_has_made(cluster, tmp_path):
    script = """
        if world.rank == 0:
            with h5py.File(path, "w") as file:
                file.create_dataset("x", (2, 100_000), "f4")
        world.Barrier()
        with h5py.File(path, "r+", driver="mpio", comm=world) as file:
            file["x"][world.rank] = world.rank + 1
        """
    path = tmp_path / "mount/x.h5"
    cluster.job(TWO_NODES, *python(script, path), env=odd_file_system("nfs", path.parent))
    assert_array_equal(stored(path), np.broadcast_to([[1], [2]], (2, 100_000)))


@pytest.mark.parametrize("flushes", [False, True])
def test_each_host_starts_a_stripe_of_its_own(cluster, tmp_path, flushes):
    script = f"""
        with h5py.File(path, "w", driver="mpio", comm=world) as file:
            file.create_dataset("x", (3, 700_001), "u1", chunks=(1, 700_001))[world.rank] = world.rank
            file.create_dataset("y", (3, 1_200_001), "u1", chunks=(1, 1_200_001))[world.rank] = (
                np.random.default_rng(world.rank).integers(0, 256, 1_200_001))
            {"file.flush()" * flushes}
        """
    path = tmp_path / "mount/x.h5"
    variables = odd_file_system("lustre", path.parent) | {"OMPI_MCA_io": "^ompio", "ROMIO_FSTYPE_FORCE": "ufs:"}
    cluster.job("node1:2,node2:1", *python(script, path), env=variables)
    with h5py.File(path) as file:
        assert_array_equal(file["x"][:, -1], [0, 1, 2])
        starts = [file["x"].id.get_chunk_info_by_coord((rank, 0)).byte_offset for rank in range(3)]
    assert [start % 65536 == 0 for start in starts] == [True, False, True]


@pytest.mark.parametrize("mode", ["r+", "w"])
def test_a_rank_opens_a_file_that_other_hosts_are_draining(cluster, tmp_path, mode):
    script = f"""
        with h5py.File(path, "w", driver="mpio", comm=world) as file:
            file.create_dataset("x", (3, 400_000), "u1")[world.rank] = (
                np.random.default_rng(world.rank).integers(0, 256, 400_000))
        world.Barrier()
        if world.rank == 0:
            with h5py.File(path, {mode!r}) as file:
                file.attrs["step"] = 1
        """
    cluster.configure(drain="background")
    path = tmp_path / "mount/x.h5"
    cluster.job(THREE_NODES, *python(script, path), env=odd_file_system("slow", path.parent))
    with h5py.File(path) as file:
        assert file.attrs["step"] == 1 and list(file) == ["x"] * (mode == "r+")
    if mode == "r+":
        assert_array_equal(stored(path), [np.random.default_rng(rank).integers(0, 256, 400_000) for rank in range(3)])


def test_drain_and_status_tell_of_the_other_hosts(cluster, hdf5_1, path):
    cluster.configure(drain="manual")
    cluster.job("node2:1,node3:2", "vpic_io", path, "--particles", 100_000)
    for host, status, others in (("login", 3, ["node2", "node3"]), ("node2", 3, ["node3"]), ("node3", 0, [])):
        drained = cluster.on(host, "hcompress", "drain", path, check=False)
        assert drained.returncode == status, drained.stderr
        said = cluster.on("login", "hcompress", "status", path, env={"COLUMNS": "400"}).stdout
        for text in (drained.stdout, said):
            assert [name for name in ("node2", "node3") if name in text] == others
        assert ("Nothing is staged" in said) == (not others)
    require_particles(hdf5_1, path)


def test_drains_under_a_launcher_all_tell_of_the_whole_file(cluster, hdf5_1, path):
    cluster.configure(drain="manual")
    cluster.job(TWO_NODES, "vpic_io", path, "--particles", 100_000)
    late = f'sleep $OMPI_COMM_WORLD_RANK; hcompress drain "{path}"'
    variables = {"PYTHONPATH": os.environ["PYTHONPATH"]}
    assert cluster.job(TWO_NODES, "sh", "-c", late, env=variables).stdout.count(": complete") == 2
    require_particles(hdf5_1, path)


def test_every_host_gives_back_the_room_of_a_replaced_checkpoint(cluster, hdf5_1, path):
    cluster.configure(drain="manual")
    counts = []
    for _ in range(3):
        cluster.job(TWO_NODES, "vpic_io", "draft.h5", "--particles", 50_000)
        cluster.job(TWO_NODES, "bdcats_io", path.with_name("draft.h5").replace(path))
        counts.append(count_journals(cluster.staged_files()))
    assert counts == [2, 4, 4]
    assert [cluster.on(host, "hcompress", "drain", check=False).returncode for host in ("node1", "node2")] == [3, 0]
    require_particles(hdf5_1, path)
