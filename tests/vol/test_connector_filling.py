"""An open MPI file is filled while the program computes, beside MPI-IO's own writes."""

import re

import h5py
import numpy as np
import pytest
from connector_support import THROUGH_CONNECTOR, noise, program, stored
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.skipif(not h5py.get_config().mpi, reason="h5py is not parallel")
LIBRARIES = pytest.mark.parametrize("library", ["^ompio", "ompio"], ids=["ROMIO", "OMPIO"])
ROW = 5 << 20


@LIBRARIES
@pytest.mark.parametrize("drain", ["close", "background"])
def test_the_file_has_the_bytes_before_the_close(connector, path, library, drain):
    script = f"""
        import time
        with h5py.File(sys.argv[1], "w", driver="mpio", comm=world) as file:
            dataset = file.create_dataset("x", (2, {ROW}), "u1")
            with dataset.collective:
                dataset[world.rank] = noise({ROW}, world.rank)
            wanted, step = noise({ROW}, world.rank)[5000:5064].tobytes(), 0
            while world.allreduce(wanted not in open(sys.argv[1], "rb").read()):
                later = file.create_dataset(f"y{{(step := step + 1)}}", (2, 10_000), "f4")
                with later.collective:
                    later[world.rank] = step
                time.sleep(0.1)
        """
    connector.configure(drain=drain)
    program(script, path, ranks=2, env=THROUGH_CONNECTOR | {"OMPI_MCA_io": library}, seconds=20)
    assert_array_equal(stored(path), [noise(ROW, rank) for rank in range(2)])
    assert path.stat().st_size < 2.1 * ROW


@LIBRARIES
@pytest.mark.parametrize("is_collective", [False, True])
def test_writes_with_gaps_spoil_no_chunk(connector, path, library, is_collective):
    """The chunks of `plain` lie between the compressed ones, and ROMIO rewrites all that is between them."""
    steps = 6
    script = f"""
        import contextlib
        transfer = lambda dataset: dataset.collective if {is_collective} else contextlib.nullcontext()
        with h5py.File(sys.argv[1], "w", driver="mpio", comm=world) as file:
            plain = file.create_dataset("plain", (0, 64), "i4", chunks=(1, 64), maxshape=(None, 64))
            for step in range({steps}):
                plain.resize(step + 1, 0)
                dataset = file.create_dataset(f"x{{step}}", (2, {ROW}), "u1")
                with dataset.collective:
                    dataset[world.rank] = noise({ROW}, 2 * step + world.rank)
                for value in range(10):
                    with transfer(plain):
                        plain[:, world.rank :: 2] = np.full((step + 1, 32), step + value + world.rank)
        """
    connector.configure(datasets={"exclude": ["plain"]})
    program(script, path, ranks=2, env=THROUGH_CONNECTOR | {"OMPI_MCA_io": library})
    for step in range(steps):
        assert_array_equal(stored(path, f"x{step}"), [noise(ROW, 2 * step + rank) for rank in range(2)])
    with h5py.File(path) as file:
        assert_array_equal(file["plain"], np.tile([steps + 8, steps + 9], (steps, 32)))
    assert not is_collective or re.search("filling .* again", connector.log.read_text())
