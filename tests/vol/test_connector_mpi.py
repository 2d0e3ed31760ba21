import sys
import textwrap

import h5py
import numpy as np
import pytest
from connector_support import FILTER, THROUGH_CONNECTOR, filters_of, odd_file_system, program, run, smooth, stored
from numpy.testing import assert_array_equal

IO_LAYERS = pytest.mark.parametrize("io", ["ompio", "^ompio"], ids=["OMPIO", "ROMIO"])
SHARE = 100003


@IO_LAYERS
@pytest.mark.parametrize("ranks", [2, 3])
def test_cases(connector, hdf5, io, ranks):
    connector.run(*hdf5.on_ranks(ranks, "mpi_cases"), env={"OMPI_MCA_io": io})


def test_cases_with_mpich(connector, mpich):
    connector.run(*mpich.on_ranks(2, "mpi_cases"))


ERROR_CASES = [
    "one_rank_cannot_write_to_the_destination",
    "a_close_fails_and_is_repeated",
    "ranks_disagree_on_their_settings",
    "one_rank_has_a_bad_configuration",
]


@IO_LAYERS
def test_an_error_on_one_rank_reaches_all(connector, hdf5_1, io):
    connector.run(*hdf5_1.on_ranks(3, "mpi_cases"), *ERROR_CASES, env={"OMPI_MCA_io": io})


def test_an_error_on_one_rank_reaches_all_with_mpich(connector, mpich):
    connector.run(*mpich.on_ranks(2, "mpi_cases"), *ERROR_CASES)


def test_writes_far_larger_than_the_tiers(connector, either_mpi):
    connector.configure(ram="4MiB", disk="8MiB", priority="fast")
    connector.run(*either_mpi.on_ranks(2, "mpi_cases"), "large_writes")
    assert connector.bytes_taken("spill") > 0


@pytest.mark.parametrize("name", ["hdf5_1", "hdf5_2", "mpich"])
def test_a_program_that_finalizes_without_closing(connector, request, name, tmp_path):
    connector.run(*request.getfixturevalue(name).on_ranks(3, "mpi_cases"), "finalize_without_closing")
    assert_array_equal(stored(tmp_path / "open.h5"), np.arange(3 * SHARE))


def test_an_mpi_that_cannot_be_served_gets_plain_hdf5_and_one_message(connector, hdf5_1, path):
    ranks = [f"{name}={value}" for name, value in odd_file_system("standard-abi", path.parent).items()]
    *launcher, writer = hdf5_1.on_ranks(3, "vpic_io")
    said = connector.run("hcompress", "run", "--", *launcher, "env", *ranks, writer, path, "--particles", 99999).stderr
    assert said.count("\n") == 1 and "Open MPI v" in said and "left to plain HDF5" in said
    assert connector.log.read_text().count("warning: ") == 1
    with h5py.File(path) as file:
        assert filters_of(file["Timestep_0/px"]) == []
    assert "read and checked" in run([*hdf5_1.on_ranks(2, "bdcats_io"), path]).stdout


@pytest.mark.parametrize(("writers", "readers", "mode"), [(1, 2, []), (2, 3, []), (3, 2, ["--independent"])])
def test_vpic_io_then_bdcats_io(connector, hdf5_1, tmp_path, writers, readers, mode):
    path = tmp_path / "particles.h5"
    connector.run(*hdf5_1.on_ranks(writers, "vpic_io"), path, "--particles", 300001, *mode)
    assert sorted(report["rank"] for report in connector.reports()) == list(range(writers))
    assert path.stat().st_size < 0.75 * writers * 300001 * 32 * 2
    with h5py.File(path) as file:
        assert [filters_of(dataset) for step in file.values() for dataset in step.values()] == [[FILTER]] * 16
        assert not np.array_equal(file["Timestep_0/px"], file["Timestep_1/px"])
    assert "read and checked" in connector.run(*hdf5_1.on_ranks(readers, "bdcats_io"), path, *mode).stdout
    assert "read and checked" in run([*hdf5_1.on_ranks(readers, "bdcats_io"), path]).stdout


def test_bdcats_io_finds_one_wrong_value(hdf5_1, path):
    run([*hdf5_1.on_ranks(2, "vpic_io"), path, "--particles", 1000])
    with h5py.File(path, "r+") as file:
        file["Timestep_1/id2"][1999] += 1
    result = run([*hdf5_1.on_ranks(2, "bdcats_io"), path], check=False)
    assert result.returncode != 0
    assert "Timestep_1/id2 is wrong at particle 1999" in result.stderr


@pytest.mark.parametrize("ending", ["pass", "file.flush()"])
def test_a_dataset_that_is_allocated_early_is_not_taken_for_empty(connector, path, ending):
    script = f"""
        import hcompress
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        with h5py.File(sys.argv[1], "w", driver="mpio", comm=world) as file:
            x = file.create_dataset("x", (2, 80000), "f4", chunks=(1, 20000), dcpl=creation, **hcompress.Filter())
            x[world.rank, :60000] = smooth(60000, seed=world.rank)
            x[world.rank, 60000:] = 0  # of the size that it had
            {ending}
        """
    program(script, path, ranks=2, env=connector.variables | THROUGH_CONNECTOR)
    assert_array_equal(stored(path), [np.pad(smooth(60000, seed=rank), (0, 20000)) for rank in range(2)])


@pytest.mark.skipif(not h5py.get_config().mpi, reason="h5py is not parallel")
def test_parallel_h5py_with_tiers_that_no_other_rank_touches(connector, tmp_path):
    script = """
        import os, h5py, numpy as np
        from mpi4py import MPI
        rank = MPI.COMM_WORLD.rank
        values = np.arange(1200 * 999.0).reshape(1200, 999)

        def tiers_in_use():
            targets = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
            return {os.path.basename(os.path.dirname(target)) for target in targets if "/tiers/" in target}

        with h5py.File("x.h5", "w", driver="mpio", comm=MPI.COMM_WORLD) as file:
            assert file.driver == "mpio"
            rows, columns = (file.create_dataset(name, values.shape, "f8") for name in ("rows", "columns"))
            mine = np.s_[400 * rank : 400 * (rank + 1)]
            rows[mine] = values[mine]
            with columns.collective:
                columns[:, rank::3] = values[:, rank::3]
            assert np.array_equal(rows[mine], values[mine])
            assert tiers_in_use() == {f"ram{rank}"}
            file.flush()
            assert tiers_in_use() <= {f"ram{rank}"}
            assert np.array_equal(rows, values) and np.array_equal(columns, values)
        """
    connector.run("mpirun", "-n", 3, sys.executable, "-m", "mpi4py", "-c", textwrap.dedent(script))
    for name in ("rows", "columns"):
        assert_array_equal(stored(tmp_path / "x.h5", name).ravel(), np.arange(1200 * 999.0))


@pytest.mark.skipif(not h5py.get_config().mpi, reason="h5py is not parallel")
@pytest.mark.parametrize("drain", ["background", "manual"])
def test_a_part_of_a_chunk_that_another_rank_keeps_in_its_own_tier(connector, tmp_path, drain):
    private = {"name": "ram", "path": f"{connector.tiers}/$OMPI_COMM_WORLD_RANK/{{rank}}", "capacity": "8MiB"}
    connector.configure(drain=drain, tiers=[private | {"bandwidth": "5GB/s"}])
    script = """
        import h5py, numpy as np
        from mpi4py import MPI
        rank = MPI.COMM_WORLD.rank
        with h5py.File("x.h5", "w", driver="mpio", comm=MPI.COMM_WORLD) as file:
            x = file.create_dataset("x", (2, 50000), "f8", chunks=(1, 50000))
            x[rank] = np.arange(50000.0)
            file.flush()
            x[1 - rank, :10] = -1
        """
    connector.run("mpirun", "-n", 2, sys.executable, "-m", "mpi4py", "-c", textwrap.dedent(script))
    for rank in "01":  # the first cannot complete the file alone
        variables = {"HDF5_VOL_CONNECTOR": "native", "OMPI_COMM_WORLD_RANK": rank}
        connector.run("hcompress", "drain", env=variables, check=rank == "1")
    assert_array_equal(stored(tmp_path / "x.h5"), [[-1] * 10 + list(range(10, 50000))] * 2)


@IO_LAYERS
def test_parallel_netcdf_restarts_with_independent_access(connector, hdf5_2, tmp_path, io):
    connector.run(*hdf5_2.on_ranks(3, "netcdf_restart", "-lnetcdf"), env={"OMPI_MCA_io": io})
    cells = np.arange(3 * 50001)
    assert_array_equal(stored(tmp_path / "restart.nc", "fixed"), cells + 1)
    assert_array_equal(stored(tmp_path / "restart.nc", "record"), [cells, cells + 1])
