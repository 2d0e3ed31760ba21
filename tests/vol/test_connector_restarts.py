"""A new process, which has not loaded the filter, goes on with what an earlier one wrote."""

import h5py
import numpy as np
import pytest
from connector_support import FILTER, THROUGH_CONNECTOR, program, run, smooth, stored
from numpy.testing import assert_array_equal

import hcompress

pytestmark = pytest.mark.usefixtures("defaults")
EITHER = pytest.mark.parametrize("env", [THROUGH_CONNECTOR, {}], ids=["connector", "filter"])
FIRST = """
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=smooth(2, 50000), maxshape=(None, 50000), chunks=(1, 50000), fillvalue=-1)
        file.attrs["reference"] = file["x"].ref
    """
ROUTES = {
    "name": 'file = h5py.File("x.h5", "r+"); x = file["x"]',
    "reference": 'file = h5py.File("x.h5", "r+"); x = file[file.attrs["reference"]]',
    "external link": 'file = h5py.File("links.h5", "w"); file["x"] = h5py.ExternalLink("x.h5", "x"); x = file["x"]',
}
EXPECTED = np.concatenate([smooth(1, 50000, seed=1), smooth(2, 50000)[1:], smooth(1, 50000, seed=2)])
SECOND = """
x.resize(3, 0)
x[2] = smooth(50000, seed=2)
x[0] = smooth(50000, seed=1)
file.close()
"""


def masks(path):
    with h5py.File(path) as file:
        return [file["x"].id.read_direct_chunk((row, 0))[0] for row in range(len(file["x"]))]


@EITHER
@pytest.mark.parametrize("route", ROUTES)
def test_a_restart_appends_and_overwrites(route, env):
    program(FIRST, env=THROUGH_CONNECTOR)
    program(ROUTES[route] + SECOND, env=env)
    assert_array_equal(stored("x.h5"), EXPECTED)
    assert masks("x.h5") == ([0, 0, 0] if env else [1, 0, 1])


@EITHER
def test_a_restart_writes_through_a_virtual_dataset(env):
    program(FIRST, env=THROUGH_CONNECTOR)
    script = """
        layout = h5py.VirtualLayout((2, 50000), "f4")
        layout[:] = h5py.VirtualSource("x.h5", "x", (2, 50000))
        with h5py.File("virtual.h5", "w") as file:
            file.create_virtual_dataset("v", layout)[0] = smooth(50000, seed=1)
        """
    program(script, env=env)
    assert_array_equal(stored("x.h5"), EXPECTED[:2])


def test_a_restart_appends_to_what_h5repack_made_with_a_mandatory_filter():
    program(FIRST.replace('"x.h5"', '"plain.h5"'))
    run(["h5repack", "-f", f"UD={FILTER},0,1,0", "plain.h5", "x.h5"])
    program(ROUTES["name"] + SECOND)
    assert_array_equal(stored("x.h5"), EXPECTED)


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_the_connector_replaces_a_raw_chunk_and_hdf5_reads_the_new_one(rows, libver):
    """HDF5 remembers the last chunk written with its old filter mask, and shrinking reads it by itself."""
    with h5py.File("x.h5", "w", libver=libver) as file:
        x = file.create_dataset("x", (rows, 50000), "f4", chunks=(1, 50000), compression=FILTER)
        x.id.write_direct_chunk((0, 0), bytes(200000), filter_mask=1)
    script = """
        with h5py.File("x.h5", "r+") as file:
            x = file["x"]
            x[0] = smooth(50000)
            file.flush()
            assert np.array_equal(x[0], smooth(50000))
            x.resize(40000, 1)
        """
    program(script, env=THROUGH_CONNECTOR)
    assert_array_equal(stored("x.h5")[0], smooth(40000))


def test_the_filter_never_gives_a_chunk_the_size_of_a_raw_one():
    """A program without the filter would overwrite it with raw bytes, and HDF5 would keep the filter mask."""
    noise = np.random.default_rng(0).integers(0, 256, 50, np.uint8)
    values = {size: np.pad(noise, (0, size - 50)) for size in range(64, 128)}
    with h5py.File("x.h5", "w") as file:
        for size, data in values.items():
            file.create_dataset(str(size), data=data, chunks=(size,), **hcompress.Filter(codec="lz4"))
        assert {file[str(size)].id.get_storage_size() - size for size in values} & {-1, 0, 1} == {-1, 1}
    program('for x in h5py.File("x.h5", "r+").values(): x[:] = 7')
    for size in values:
        assert_array_equal(stored("x.h5", str(size)), np.full(size, 7))


@pytest.mark.skipif(not h5py.get_config().mpi, reason="h5py is not parallel")
@EITHER
def test_ranks_restart_after_only_one_has_read(env):
    step = """
        with h5py.File("x.h5", "r+" if sys.argv[1:] else "w", driver="mpio", comm=world) as file:
            if not sys.argv[1:]:
                file.create_dataset("x", (0, 100000), "f4", maxshape=(None, 100000), chunks=(1, 50000), fillvalue=-1)
            x, own = file["x"], np.s_[50000 * world.rank : 50000 * (world.rank + 1)]
            if world.rank == 0 and len(x):
                assert x[0, 0] == smooth(1)
            x.resize(len(x) + 2, 0)
            with x.collective:
                x[-2, own] = smooth(100000, seed=len(x) - 2)[own]
        """
    program(step, ranks=2, env=THROUGH_CONNECTOR)
    program(step, "again", ranks=2, env=env)
    unwritten = np.full(100000, -1)
    assert_array_equal(stored("x.h5"), [smooth(100000), unwritten, smooth(100000, seed=2), unwritten])


def test_the_last_parameter_alone_is_valid_and_lossless():
    """NCO passes on no other."""
    with h5py.File("x.h5", "w") as file:
        wide = np.dtype([(f"m{index}", "f4" if index % 2 else "i2") for index in range(90)])
        for dtype, options in ("f8", {"abs_error": 0.1}), (wide, {}):
            x = file.create_dataset(None, (30, 40), dtype, **hcompress.Filter("archive", **options))
            values = x.id.get_create_plist().get_filter(0)[2]
            assert len(values) <= 20
            assert hcompress.options_of(values[-1:]) == {"priority": "archive"}
    # Where the parameters end with the layout, after each number of bytes.
    for last in 0x13, 0x1B, 0x0A01, 0x130102, 0x1B010A0C:
        assert hcompress.options_of([last]) == {"priority": "balanced"}
