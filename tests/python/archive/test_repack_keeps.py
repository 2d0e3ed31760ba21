"""repack loses nothing."""

import math
import os
import subprocess
import sys
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from archive_samples import OURS, add_opaque_references, dump, field, filters, simple_file, zoo

import hcompress
from hcompress._archive.file import hdf5
from hcompress._archive.file.geometry import cell_count, consecutive, divided


def by_path(report):
    return {dataset["path"]: dataset for dataset in report.json["files"][0]["datasets"]}


@pytest.mark.parametrize(
    ("libver", "track_order", "to"),
    [("earliest", False, "hcompress"), ("earliest", True, "gzip"), ("v110", True, "hcompress")],
)
def test_one_of_everything(hc, tmp_path, libver, track_order, to):
    zoo(tmp_path / "in.h5", libver, track_order)
    before = {name: (Path(name).read_bytes(), os.stat(name).st_mtime_ns) for name in ("in.h5", "raw.bin")}
    found = by_path(hc("repack", "in.h5", "out.h5", "--always", "--to", to, "--json"))
    assert before == {name: (Path(name).read_bytes(), os.stat(name).st_mtime_ns) for name in before}
    assert Path("out.h5").read_bytes()[:1024] == before["in.h5"][0][:1024]
    assert dump("out.h5") == dump("in.h5")
    assert found["/compact"]["left_alone"] == "it is tiny"
    with h5py.File("in.h5") as old, h5py.File("out.h5", "r+") as new:
        for name in ("big", "growing", "sparse", "points", "odd floats", "fixed text", "arrays", "enum", "checked"):
            assert filters(new[name]) == ([OURS] if to == "hcompress" else [2, 1]), name
            assert new[name][...].tobytes() == old[name][...].tobytes() or name == "points"
            assert (new[name].maxshape, new[name].fillvalue.tobytes()) == (
                old[name].maxshape,
                old[name].fillvalue.tobytes(),
            )
        assert (list(new), list(new["g"]), list(new["g"].attrs)) == (list(old), list(old["g"]), list(old["g"].attrs))
        assert new["g/again"] == new["big"] == new[new["references"][0]] and new["g/back to the root"] == new["/"]
        assert np.array_equal(new["big"][new["regions"][1]], old["big"][old["regions"][1]])
        assert h5py.h5ds.is_attached(new["big"].id, new["latitude"].id, 0)
        assert h5py.h5o.get_info(new["points"].id.get_type()).addr == h5py.h5o.get_info(new["types/point"].id).addr
        assert new["sparse"].id.get_num_chunks() == new["sparse gzip"].id.get_num_chunks() == 2
        assert new["words"].id.get_num_chunks() == 2
        assert new["unwritten"].id.get_storage_size() == new["unwritten chunks"].id.get_storage_size() == 0
        assert new["virtual"].is_virtual and new["raw"].external == old["raw"].external
        assert new.id.links.get_info("größe".encode()).cset == h5py.h5t.CSET_UTF8
        new["growing"].resize(80, 0)
        assert (new["growing"][70:] == -9).all() and len(new["virtual growing"]) == 80


def test_the_padding_of_a_chunk_is_the_fill_value(hc):
    simple_file("in.h5", 130, 300, chunks=(100, 200), maxshape=(None, None), fillvalue=-9)
    for to in ("hcompress", "gzip"):
        hc("repack", "in.h5", to, "--to", to)
        with h5py.File(to, "r+") as file:
            file["x"].resize((200, 400))
            assert (file["x"][130:] == -9).all() and (file["x"][:, 300:] == -9).all()


def test_references_of_the_newer_kind(hc):
    simple_file("in.h5")
    with h5py.File("in.h5", "r+") as file:
        file["x"].attrs["units"] = "K"
        file["a first object"] = np.arange(9)
        add_opaque_references(file)
    hc("repack", "in.h5", "out.h5")
    lines = dump("out.h5")
    assert lines == dump("in.h5") and sum(b'ATTRIBUTE "/x/units"' in line for line in lines) == 2


def test_a_reference_to_a_deleted_object_becomes_null(hc):
    simple_file("in.h5")
    with h5py.File("in.h5", "r+") as file:
        file.attrs["stale"] = file.create_group("gone").ref
        del file["gone"]
    assert "1 references pointed to objects that were deleted" in hc("repack", "in.h5", "out.h5").err
    with h5py.File("out.h5") as file:
        assert not file.attrs["stale"]


def test_an_object_that_only_a_reference_reaches_is_not_lost_in_place(hc):
    simple_file("in.h5")
    with h5py.File("in.h5", "r+") as file:
        hidden = file.create_dataset(None, data=[1, 2])
        hdf5.call("H5Oincr_refcount", hidden.id)
        file.attrs["hidden"] = hidden.ref
    assert "would be lost" in hc("repack", "--in-place", "in.h5", status=1).err
    assert "now null" in hc("repack", "in.h5", "out.h5").err


def test_references_in_a_file_with_short_addresses(hc):
    properties = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    properties.set_sizes(4, 4)
    with h5py.File(h5py.h5f.create(b"in.h5", fcpl=properties)) as file:
        file["x"] = field(100, 200)
        file.attrs.update(object=file["x"].ref, region=file["x"].regionref[1:3, 2])
    assert hc("repack", "in.h5", "out.h5").err == "" and dump("out.h5") == dump("in.h5")


def test_a_filter_that_is_not_installed_is_carried_over(hc):
    with h5py.File("in.h5", "w") as file:
        file["x"] = field(100, 200)
        odd = file.create_dataset("odd", (9000,), "f4", chunks=(9000,), compression=60123, allow_unknown_filter=True)
        odd.id.write_direct_chunk((0,), b"who knows")
    assert "not installed" in by_path(hc("repack", "in.h5", "out.h5", "--json"))["/odd"]["left_alone"]
    with h5py.File("out.h5") as file:
        assert filters(file["odd"]) == [60123] and file["odd"].id.read_direct_chunk((0,)) == (0, b"who knows")
    assert "/odd: its filter 60123" in hc("repack", "in.h5", "plain.h5", "--to", "gzip", status=1).err


def test_to_gzip_needs_no_plugin(hc):
    values = field(300, 400)
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=(100, 400), **hcompress.Filter())
        file.create_dataset("tiny", data=values[0], **hcompress.Filter())
        file.create_dataset("unwritten", (0, 9), "f4", maxshape=(None, 9), **hcompress.Filter())
        file.create_dataset("words", data=["a", "b"], **hcompress.Filter())
    hc("repack", "in.h5", "out.h5", "--to", "gzip", "--exclude", "x")
    program = "import h5py; f = h5py.File('out.h5'); print([d.compression for d in f.values()], f['x'][...].sum())"
    result = subprocess.run([sys.executable, "-c", program], env=os.environ | {"HDF5_PLUGIN_PRELOAD": "::"},
                            capture_output=True, text=True, check=True)  # fmt: skip
    assert result.stdout == f"{['gzip'] * 4} {values.sum()!s}\n"
    assert dump("out.h5") == dump("in.h5")


def test_netcdf(hc):
    with netCDF4.Dataset("in.nc", "w") as file:
        for name, length in (("time", None), ("y", 40), ("x", 50), ("bare", 2)):
            file.createDimension(name, length)
        file.createVariable("x", "f8", "x")[:] = np.arange(50)
        file.createVariable("wind", "f4", ("time", "y", "x"), fill_value=1e20, zlib=True)[:] = field(9, 40, 50)
        file.createVariable("area", "f8", ("y", "x"))[:] = field(40, 50)
        file.createVariable("names", str, "bare")[0] = "é"
        pair = file.createCompoundType(np.dtype([("b", "i2"), ("a", "f8")]), "pair")
        file.createGroup("inner").createVariable("pairs", pair, ("y", "x"))[:] = np.ones((40, 50), pair.dtype)
        file.title = "A test"
    hc("repack", "in.nc", "out.nc")
    old, new = (subprocess.check_output(["ncdump", "-n", "same", name]) for name in ("in.nc", "out.nc"))
    assert old == new
    with xarray.open_dataset("in.nc") as old, xarray.open_dataset("out.nc") as new:
        assert new.identical(old)
    with netCDF4.Dataset("out.nc", "a") as file:
        file["wind"][10] = 1
        assert file["wind"][9].mask.all() and file["wind"][10].mean() == 1
    with h5py.File("out.nc") as file:
        assert filters(file["wind"]) == filters(file["area"]) == filters(file["inner/pairs"]) == [OURS]


def test_no_corpus_file_grows_or_changes(hc, corpus):
    files = hc("repack", corpus / "files", "out", "--json").json["files"]
    assert len(files) == len(list((corpus / "files").iterdir()))
    for file in files:
        assert os.path.getsize(file["output"]) <= os.path.getsize(file["input"])
        assert dump(file["output"], "--header") == dump(file["input"], "--header"), file["input"]
        if file["input"].endswith(".nc"):
            with xarray.open_datatree(file["input"], decode_cf=False) as old:
                assert xarray.open_datatree(file["output"], decode_cf=False).identical(old)


def test_what_would_grow_stays_as_it_is(hc):
    noise = np.random.default_rng(0).integers(0, 256, 20_000, dtype="u1")
    with h5py.File("in.h5", "w") as file:
        file["noise"] = noise
    assert "copied as it is" in hc("repack", "in.h5", "copy.h5").out
    assert Path("copy.h5").read_bytes() == Path("in.h5").read_bytes()
    with h5py.File("in.h5", "r+") as file:
        file["x"] = field(100, 200)
    assert "saves nothing" in by_path(hc("repack", "in.h5", "out.h5", "--json"))["/noise"]["left_alone"]
    with h5py.File("out.h5") as file:
        assert (filters(file["noise"]), filters(file["x"])) == ([], [OURS]) and np.array_equal(file["noise"], noise)


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(
    ("chunks", "kept"), [((1, 1, 7), False), ((4, 31, 50), True), ((23, 101, 103), False), ((30, 67, 103), False)]
)
def test_very_small_and_very_large_chunks_are_replaced(hc, chunks, kept, compression):
    values = simple_file("in.h5", 30, 101, 103, chunks=chunks, compression=compression, shuffle=bool(compression))
    hc("repack", "in.h5", "out.h5", "--chunk-size", "64k", "--always")
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["x"], values)
        assert (file["x"].chunks == chunks) == kept and 16 << 10 < 4 * math.prod(file["x"].chunks) <= 128 << 10


@pytest.mark.parametrize("length", [4000, 4_000_000])
def test_a_short_dataset_that_may_grow_keeps_roomy_chunks(hc, length):
    values = simple_file("in.h5", 5, chunks=(length,), maxshape=(None,))
    hc("repack", "in.h5", "out.h5", "--chunk-size", "1MiB")
    with h5py.File("out.h5") as file:
        assert filters(file["x"]) == [OURS] and np.array_equal(file["x"], values)
        assert 4000 <= file["x"].chunks[0] <= 1 << 18


def test_edge_chunks_that_skip_their_filters(hc):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((100, 200))
    properties.set_deflate(1)
    hdf5.call("H5Pset_chunk_opts", properties, 2)  # H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS
    with h5py.File("in.h5", "w", libver="latest") as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.IEEE_F32LE, h5py.h5s.create_simple((150, 250)), properties)
        file["x"][...] = field(150, 250)
    hc("verify", "in.h5")
    hc("repack", "in.h5", "out.h5")
    with h5py.File("out.h5") as file:
        assert filters(file["x"]) == [OURS] and np.array_equal(file["x"], field(150, 250))


def test_names_of_files_are_kept_and_pointed_out(hc):
    simple_file("in.h5")
    with h5py.File("in.h5", "r+") as file:
        file["again"] = h5py.ExternalLink("in.h5", "/x")
    assert "out.h5 still needs in.h5" in hc("repack", "in.h5", "out.h5").err
    assert "relative paths" in hc("repack", "in.h5", "elsewhere/").err
    assert hc("repack", "--in-place", "in.h5").err == ""


def test_the_filters_of_hdf5plugin(hc):
    import hdf5plugin

    noise = np.random.default_rng(0).normal(size=(100, 200))  # which only a lossy filter shrinks
    with h5py.File("in.h5", "w") as file:
        for name, compression in (("lzf", "lzf"), ("lz4", hdf5plugin.Blosc()), ("zfp", hdf5plugin.Zfp(rate=8))):
            file.create_dataset(
                name, data=noise if name == "zfp" else field(100, 200), chunks=(50, 200), compression=compression
            )
    for arguments in (["advise", "in.h5"], ["repack", "in.h5", "out.h5"], ["repack", "in.h5", "gz.h5", "--to=gzip"]):
        subprocess.run(["hcompress", *arguments], check=True, capture_output=True)  # which must find them by itself
    with h5py.File("in.h5") as old, h5py.File("out.h5") as new, h5py.File("gz.h5") as plain:
        assert [filters(dataset) for dataset in new.values()] == [[OURS], [OURS], [hdf5plugin.ZFP_ID]]
        for name in old:
            assert np.array_equal(old[name], new[name]) and np.array_equal(old[name], plain[name])
            assert filters(plain[name]) == [2, 1]


@pytest.mark.parametrize("options", [["--chunk-size=4k"], ["--chunk-size=40k", "--to=gzip"], ["--keep-chunks"]])
def test_random_shapes_chunks_and_gaps(hc, options):
    random = np.random.default_rng(len(options[0]))
    with h5py.File("in.h5", "w", libver="v110" if len(options) > 1 else "earliest") as file:
        for number in range(400 if os.environ.get("HCOMPRESS_LONG_TESTS") else 25):
            rank = random.integers(1, 5)
            shape = tuple(random.integers(1, 2 * 30_000 ** (1 / rank), rank).tolist())
            storage = {
                "chunks": tuple(int(random.integers(n // 8, n)) + 1 for n in shape),
                "maxshape": tuple(random.choice([n, n + 9, None]) for n in shape),
                "compression": random.choice([None, "gzip", OURS]),
                "shuffle": bool(random.integers(2)),
            }
            dtype = random.choice(["u1", ">i2", "f4", "f8", "c8"])
            fill = np.array(3, dtype)
            dataset = file.create_dataset(str(number), shape, dtype, fillvalue=fill, **(storage if number % 5 else {}))
            part = tuple(slice(*sorted(random.integers(0, n + 1, 2))) if number % 2 else slice(None) for n in shape)
            dataset[part] = (field(*shape) % 100)[part].astype(dtype)
    hc("repack", "in.h5", "out.h5", "--always", "--min-size=0", *options)
    hc("verify", "out.h5")
    with h5py.File("in.h5") as old, h5py.File("out.h5") as new:
        for name in old:
            assert new[name][...].tobytes() == old[name][...].tobytes() and new[name].maxshape == old[name].maxshape
            assert filters(new[name]) in ([OURS], [2, 1]) or old[name].id.get_storage_size() == 0


def test_a_huge_sparse_dataset_costs_only_its_chunks(hc):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("x", (2**40,), "f4", chunks=(5000,))[2**32 : 2**32 + 9000] = field(9000)
    hc("repack", "in.h5", "out.h5")
    with h5py.File("out.h5") as file:
        assert filters(file["x"]) == [OURS] and np.array_equal(file["x"][2**32 : 2**32 + 9000], field(9000))


@pytest.mark.parametrize("shape", [(10**9,), (10**8, 3), (20000, 20000), (3650, 721, 1440), (120, 50, 180, 360)])
def test_new_chunks_are_runs_of_elements(shape):
    most = 1 << 18
    chunk = consecutive(shape, most)
    assert most / 2 < math.prod(chunk) <= most
    assert cell_count(shape, chunk) * math.prod(chunk) < 1.1 * math.prod(shape)
    cut = next(axis for axis, side in enumerate(chunk) if side > 1)
    assert chunk[cut + 1 :] == shape[cut + 1 :]


def test_divided_chunks_do_not_straddle():
    assert all(old % new == 0 for old, new in zip((90, 1000), divided((90, 1000), (900, 5000), 4000), strict=True))
