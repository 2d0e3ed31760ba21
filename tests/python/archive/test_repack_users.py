"""The programs that wrote a file go on working with it after a repack."""

import io
import math
import os
import subprocess
import sys

import h5py
import netCDF4
import numpy as np
import pytest
from archive_samples import OURS, field, filters, pending_marker, simple_file
from h5py import h5d, h5p, h5r, h5s, h5t

from hcompress._archive.file import hdf5


def chunks_in(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: getattr(item, "chunks", None)}))
    return found


@pytest.mark.parametrize("to", ["hcompress", "gzip"])
@pytest.mark.parametrize("chunks", [(1, 2, 500), (300, 1, 1), (300, 20, 500)])
def test_a_writers_chunks_are_kept(hc, chunks, to):
    values = simple_file("in.h5", 300, 20, 500, chunks=chunks)
    hc("repack", "in.h5", "out.h5", "--to", to)
    with h5py.File("out.h5") as file:
        assert filters(file["x"]) and file["x"].chunks == chunks and np.array_equal(file["x"], values)


@pytest.mark.parametrize("options", [[], ["--chunk-size=4MiB"], ["--chunk-size=4k"]])
def test_pytables_tables_and_indexes_always_keep_their_chunks(hc, options):
    rows = np.rec.fromarrays([np.arange(50_000), field(50_000)], names="index,rain")
    with h5py.File("in.h5", "w") as file:
        for name in ("g/table", "g/without system attributes"):
            file.create_dataset(name, data=rows, chunks=(4000,), maxshape=(None,))
            index = file.create_group(name.replace("g/", "g/_i_") + "/rain")
            index.create_dataset("sorted", data=field(2, 20_000), chunks=(1, 5000), maxshape=(None, 20_000))
        file.create_dataset("indexed later", data=rows, chunks=(4000,)).attrs.update(
            CLASS="TABLE", FIELD_0_NAME="index"
        )
    hc("repack", "in.h5", "out.h5", *options)
    assert chunks_in("out.h5") == chunks_in("in.h5")
    with h5py.File("out.h5") as file:
        assert filters(file["g/table"]) == [OURS] and np.array_equal(file["g/table"], rows)


def test_netcdf_chunks_change_where_appends_and_frames_stay_cheap(hc):
    cases = {"tiles": (1, 4, 10), "records": (1, 50, 100), "block": (300, 50, 100)}
    values = field(300, 50, 100)
    with netCDF4.Dataset("in.nc", "w") as file:
        for name, length in (("time", None), ("y", 50), ("x", 100), ("two", 2)):
            file.createDimension(name, length)
        for name, chunks in cases.items():
            file.createVariable(name, "f4", ("time", "y", "x"), chunksizes=chunks)[:] = values
        file.createVariable("bounds", "f8", ("time", "two"))[:] = field(300, 2)
    hc("repack", "in.nc", "out.nc", "--min-size=1k")
    found = chunks_in("out.nc")
    assert found["tiles"] == found["records"] == (1, 50, 100)
    assert found["block"][1:] == (50, 100) and 4 * math.prod(found["block"]) <= 1 << 20
    assert 1 < found["bounds"][0] <= 256
    with netCDF4.Dataset("out.nc") as file:
        assert all(np.array_equal(file[name][:], values) for name in cases)
    hc("repack", "in.nc", "kept.nc", "--keep-chunks")
    assert chunks_in("kept.nc") == chunks_in("in.nc")


@pytest.mark.parametrize("shape", [(20, 256, 256), (3, 700, 900), (900, 30, 30), (2, 5, 300, 300), (3000, 500)])
def test_reading_by_frames_decodes_each_chunk_once(hc, shape):
    values = simple_file("in.h5", *shape)
    hc("repack", "in.h5", "out.h5")

    class CountingFile(io.FileIO):
        bytes_read = 0

        def readinto(self, buffer):
            self.bytes_read += len(buffer)
            return super().readinto(buffer)

    with CountingFile("out.h5") as stored, h5py.File(stored, rdcc_nbytes=1 << 20) as file:
        frames = file["x"]
        assert filters(frames) == [OURS] and all(np.array_equal(frames[i], values[i]) for i in range(len(values)))
        assert stored.bytes_read < 1.1 * os.path.getsize("out.h5")


def test_a_program_without_the_filter_loaded_appends_and_every_command_reads_that(hc):
    values = simple_file("in.h5", 2, 20_000, chunks=(1, 20_000), maxshape=(None, 20_000))
    hc("repack", "in.h5", "out.h5")
    append = "import h5py\nwith h5py.File('out.h5', 'r+') as f: f['x'].resize(3, 0); f['x'][2] = 7"
    subprocess.run([sys.executable, "-c", append], env=os.environ | {"HDF5_PLUGIN_PRELOAD": "::"}, check=True)
    expected = np.vstack([values, np.full(20_000, 7)])
    with h5py.File("out.h5", "r+") as file:
        assert file["x"].id.read_direct_chunk((2, 0))[0] == 1 and np.array_equal(file["x"], expected)
        # Raw values may look like anything.
        expected[2] = np.frombuffer(pending_marker().ljust(80_000, b"\0"), "f4")
        file["x"].id.write_direct_chunk((2, 0), expected[2].astype("f4").tobytes(), filter_mask=1)
    hc("verify", "out.h5")
    hc("advise", "out.h5")
    assert hc("inspect", "out.h5", "--json").json["datasets"][0]["candidates"]["unfiltered"] == 80_000
    for to in ("hcompress", "gzip"):
        hc("repack", "out.h5", to, "--to", to)
        with h5py.File(to) as file:
            assert file["x"].id.read_direct_chunk((2, 0))[0] == 0 and np.array_equal(file["x"], expected)


def create_with_fill(group, name, datatype, fill, layout=h5d.CONTIGUOUS):
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_layout(layout)
    if layout == h5d.CHUNKED:
        properties.set_chunk((1,))
    hdf5.call("H5Pset_fill_value", properties, datatype, fill)
    h5d.create(group.id, name.encode(), datatype, h5s.create_simple((2,)), properties)


def reference_to(item, region=None):
    value = np.zeros(12 if region else 8, np.uint8)
    hdf5.call("H5Rcreate", value, item.id, b".", h5r.DATASET_REGION if region else h5r.OBJECT, region or -1)
    return value


@pytest.mark.parametrize("layout", [h5d.COMPACT, h5d.CONTIGUOUS, h5d.CHUNKED])
@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_fill_values_that_are_references(hc, libver, layout):
    """MATLAB's cell arrays have one. Their targets come later in the file's order here."""
    with h5py.File("in.h5", "w", libver=libver, userblock_size=512) as file:
        later = file.create_group("z/later")
        later["x"] = field(100, 200)
        later["x"].attrs["units"] = "K"
        later.create_dataset("stays", data=np.arange(9), compression="gzip")
        later["type"] = np.dtype("i2")
        create_with_fill(later, "chained", h5t.STD_REF_OBJ, reference_to(later["x"]), layout)
        targets = {"root": file["/"], "group": later} | {f"to {name}": later[name] for name in later}
        for name, target in targets.items():
            create_with_fill(file, name, h5t.STD_REF_OBJ, reference_to(target), layout)
        file["root"][0] = later.ref
        names = {name: target.name for name, target in targets.items()}

        region = later["x"].id.get_space()
        region.select_hyperslab((1, 2), (1, 2))
        create_with_fill(file, "region", h5t.STD_REF_DSETREG, reference_to(later["x"], region), layout)
        pair = np.concatenate([reference_to(later), reference_to(later["x"])])
        record = h5t.create(h5t.COMPOUND, 16)
        record.insert(b"pair", 0, h5t.array_create(h5t.STD_REF_OBJ, (2,)))
        create_with_fill(file, "record", record, pair, layout)
        sequence = np.array([2, pair.ctypes.data], np.uintp)
        create_with_fill(file, "sequence", h5t.vlen_create(h5t.STD_REF_OBJ), sequence, layout)
        file.create_dataset("text", (2,), h5py.string_dtype(), fillvalue="nothing")
    assert hc("repack", "in.h5", "out.h5").err == ""
    with h5py.File("out.h5") as file:
        assert filters(file["z/later/x"]) == [OURS] and h5py.h5o.get_info(file["z/later/x"].id).rc == 1
        assert {name: file[file[name][1]].name for name in names} == names
        assert np.array_equal(file["z/later/x"][file["region"][1]], field(100, 200)[1:2, 2:4])
        pair = np.zeros((2, 16), np.uint8)
        hdf5.call("H5Dread", file["record"].id, record, 0, 0, 0, pair)
        addresses = [h5py.h5o.get_info(file[name].id).addr for name in ("z/later", "z/later/x")]
        assert pair.view("u8").tolist() == [addresses] * 2
        assert [file[reference].name for reference in file["sequence"][1]] == ["/z/later", "/z/later/x"]
        assert file["text"][1] == b"nothing"
