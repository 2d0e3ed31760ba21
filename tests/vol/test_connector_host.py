"""The life of the host's process, and the file systems and names that it uses."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from connector_support import THROUGH_CONNECTOR, noise, odd_file_system, program, run, smooth, stored
from numpy.testing import assert_array_equal

import hcompress

pytestmark = pytest.mark.usefixtures("defaults")
NEEDS_MPI = pytest.mark.skipif(not h5py.get_config().mpi, reason="h5py is not parallel")
WRITE = """
    with h5py.File(sys.argv[1], "w") as file:
        file["x"] = smooth(1000, 1000)
    with h5py.File(sys.argv[1], "r+") as file:
        file["x"][0] = 0
    """
WRITTEN = smooth(1000, 1000) * (np.arange(1000) > 0)[:, None]


def test_exit_after_a_failed_call_keeps_what_was_written(hdf5):
    run([hdf5.program("host_cases"), "exit_after_a_failed_call"], env=os.environ | THROUGH_CONNECTOR)
    assert_array_equal(stored("out.h5"), np.arange(300000))


@pytest.mark.parametrize(
    "case", ["foreign_exceptions", "standard_exceptions", "a_thread_ends_in_a_callback", "asks_whether_a_file_is_hdf5"]
)
def test_as_with_plain_hdf5(hdf5, case):
    for env in {}, THROUGH_CONNECTOR:
        run([hdf5.program("host_cases"), case], env=os.environ | env)


@pytest.mark.parametrize("codec", ["auto", *hcompress.codecs()])
def test_no_thread_reads_the_environment(connector, hdf5_1, codec):
    connector.configure(codec=codec, drain="background", replicas=2, learning={"enabled": True})
    variables = {"HCOMPRESS_THREADS": "2", "HCOMPRESS_LOG": f"debug:{connector.log}"}
    connector.run(hdf5_1.program("host_cases"), "no_thread_reads_the_environment", env=variables)
    assert_array_equal(stored("out.h5"), np.arange(3000000))


@pytest.mark.parametrize("is_loaded_first", [True, False])
def test_a_child_that_ends_with_underscore_exit_completes_its_file(connector, is_loaded_first):
    connector.configure(drain="background")
    script = f"""if True:
        import os, numpy as np
        {"import h5py; h5py.File('first.h5', 'w').close()" * is_loaded_first}
        if os.fork() == 0:
            import h5py
            with h5py.File("x.h5", "w") as file:
                file["x"] = np.random.default_rng(0).integers(0, 256, 30 << 20, np.uint8)
            os._exit(0)
        assert os.wait()[1] == 0
        """
    connector.run("python", "-c", script)
    assert_array_equal(stored("x.h5"), noise(30 << 20))


@pytest.mark.parametrize("drain", ["close", "background"])
@pytest.mark.parametrize("habit", ["smb", "no-sync"])
def test_odd_file_systems(tmp_path, habit, drain):
    odd = odd_file_system(habit, tmp_path / "odd") | {"TMPDIR": str(tmp_path / "odd"), "HCOMPRESS_DRAIN": drain}
    program(WRITE, "odd/x.h5", env=THROUGH_CONNECTOR | odd)
    assert_array_equal(stored("odd/x.h5"), WRITTEN)


def test_a_file_whose_name_has_gone_to_another_is_still_the_one_written():
    script = """
        with h5py.File("x.h5", "w") as file:
            os.rename("x.h5", "moved.h5")
            open("x.h5", "w").write("another file")
            os.chmod("moved.h5", 0o444)
            file["x"] = smooth(1000, 1000)
        """
    program(script, env=THROUGH_CONNECTOR)
    assert Path("x.h5").read_text() == "another file"
    assert_array_equal(stored("moved.h5"), smooth(1000, 1000))


@NEEDS_MPI
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("other_exists", [True, False])
@pytest.mark.parametrize(
    ("io", "name", "written", "other"),
    [
        ("ompio", "ufs:x.h5", "ufs:x.h5", "x.h5"),
        ("^ompio", "ufs:x.h5", "x.h5", "ufs:x.h5"),
        ("^ompio", "UFS:x.h5", "x.h5", "UFS:x.h5"),
    ],
)
def test_a_name_with_a_prefix_is_the_file_that_mpi_opens(io, name, written, other, other_exists, ranks):
    if other_exists:
        Path(other).write_bytes(bytes(1 << 20))
    script = """
        for mode in "w", "r+":
            with h5py.File(sys.argv[1], mode, driver="mpio", comm=world) as file:
                x = file.require_dataset("x", (1000, 1000), "f4")
                own = np.s_[world.rank :: world.size]
                x[own] = smooth(1000, 1000, seed=len(mode))[own]
        """
    program(script, name, ranks=ranks, env=THROUGH_CONNECTOR | {"OMPI_MCA_io": io})
    assert_array_equal(stored(written), smooth(1000, 1000, seed=2))
    assert Path(other).read_bytes() == bytes(1 << 20) if other_exists else not Path(other).exists()


@NEEDS_MPI
@pytest.mark.parametrize("mode", ["w", "r+"])
def test_mpi_may_get_the_descriptor_that_a_drain_of_the_same_file_has_just_closed(connector, tmp_path, mode):
    """Rank 1's drain is slow, so it lasts until the second open. No lower descriptor is free by then."""
    connector.configure(drain="background")
    script = """
        name = f"odd/{world.rank}.h5"
        with h5py.File(name, "w", driver="mpio", comm=MPI.COMM_SELF) as file:
            file["noise"] = noise(1 << 20, 0)
        links = {int(n): os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd")}
        if world.rank == 1:
            (draining,) = [number for number, link in links.items() if link.endswith(name)]
            while os.open(os.devnull, os.O_RDONLY) < draining:
                pass
        with h5py.File(name, sys.argv[1], driver="mpio", comm=MPI.COMM_SELF) as file:
            file["x"] = smooth(1000, 1000)
        """
    variables = THROUGH_CONNECTOR | odd_file_system("slow", tmp_path / "odd") | {"OMPI_MCA_io": "^ompio"}
    program(script, mode, ranks=2, env=variables)
    assert_array_equal(stored("odd/1.h5"), smooth(1000, 1000))


@NEEDS_MPI
def test_the_free_space_must_hold_the_data_of_all_the_ranks(connector, tmp_path):
    """Each rank's share fits. As all do not, the close stores them at once, where a full disk can be reported."""
    connector.configure(drain="manual")
    script = """
        with h5py.File("odd/x.h5", "w", driver="mpio", comm=world) as file:
            file.create_dataset("x", (2, 2 << 20), "u1")[world.rank] = noise(2 << 20, world.rank)
        """
    program(script, ranks=2, env=THROUGH_CONNECTOR | odd_file_system("tight", tmp_path / "odd"))
    assert_array_equal(stored("odd/x.h5"), [noise(2 << 20, 0), noise(2 << 20, 1)])
