"""What a rank does must follow its own data. These count, and bench_scale.py times."""

import json
import os
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from connector_support import THROUGH_CONNECTOR, program, run, smooth, stored
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.skipif(not shutil.which("vpic_io"), reason="the examples need a parallel HDF5")


def costs(connector, ranks, *options):
    counter = Path(os.environ["HCOMPRESS_LIBRARY"]).with_name("libcall_counter.so")
    launcher = ["mpirun", "--bind-to", "none", "-n", ranks, "env", f"LD_PRELOAD={counter}"]
    output = connector.run(*launcher, "vpic_io", "particles.h5", "--particles", 65536, *options).stdout
    lines = (line.removeprefix("costs ") for line in output.splitlines() if line.startswith("costs "))
    return sorted(map(json.loads, lines), key=lambda one: one["rank"])


def test_more_ranks_bring_an_ordinary_one_no_more_messages_and_no_syncs(connector):
    connector.configure(tiers=[{"name": "ram", "path": str(connector.tiers), "capacity": "1GiB", "bandwidth": "5GB/s"}])
    few, many = costs(connector, 3)[1:], costs(connector, 9)[1:]
    assert max(one["messages"] for one in many) <= min(one["messages"] for one in few) + 2
    assert max(one["message_bytes"] for one in many) <= min(one["message_bytes"] for one in few)
    assert [one["syncs"] for one in many] == [0] * 8


def test_a_further_dataset_takes_five_collective_calls(connector):
    two, three = (costs(connector, 2, "--steps", steps)[1]["collectives"] for steps in (2, 3))
    assert three - two <= 8 * 5


@pytest.mark.parametrize("commits", ["close", "flush"])
def test_the_papers_job_has_a_chunk_for_each_rank_and_dataset(connector, path, commits):
    job = json.loads(run(["paper_job", path, 256, 2, commits, "even"]).stdout)
    assert (job["chunks"], job["chunk_bytes"]) == (256 * 2 * 8, 32 << 20)


@pytest.mark.skipif(not h5py.get_config().mpi, reason="h5py is not parallel")
@pytest.mark.parametrize(("grid", "shape"), [((2, 2, 1), (64, 90, 70)), ((1, 1, 4), (50, 64, 200))])
def test_the_chunks_of_parallel_h5py_follow_its_blocks(connector, path, grid, shape):
    script = f"""
        block = np.array({shape}) // {grid}
        own = tuple(slice(at * size, (at + 1) * size) for at, size in zip(np.unravel_index(world.rank, {grid}), block))
        with h5py.File(sys.argv[1], "w", driver="mpio", comm=world) as file:
            dataset = file.create_dataset("x", {shape}, "f8")
            with dataset.collective:
                dataset[own] = smooth(*{shape})[own]
            dataset.attrs["units"] = 1
        """
    program(script, path, ranks=4, env=THROUGH_CONNECTOR)
    with h5py.File(path) as file:
        assert not np.any(np.array(shape) // grid % file["x"].chunks) and file["x"].attrs["units"] == 1
        assert file["x"].id.get_num_chunks() <= 8
    assert_array_equal(stored(path), smooth(*shape))


@pytest.mark.parametrize("variables", [{"OMPI_COMM_WORLD_LOCAL_SIZE": "9999"}, {}])
def test_ranks_with_files_of_their_own_share_the_cores_too(variables):
    job = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "9999"} | variables
    script = "from hcompress._library import thread_count; print(thread_count())"
    threads = int(run([sys.executable, "-c", script], env=os.environ | job).stdout)
    assert threads == (1 if variables else len(os.sched_getaffinity(0)))
