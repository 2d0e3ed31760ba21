"""Files with the filter, read through the references of kerchunk and VirtualiZarr."""

import json
import subprocess
import sys

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from kerchunk.hdf import SingleHdf5ToZarr
from obspec_utils.registry import ObjectStoreRegistry
from obstore.store import LocalStore
from virtualizarr import open_virtual_dataset
from virtualizarr.parsers import HDFParser, KerchunkJSONParser

import hcompress

FIELD = (280 + np.random.default_rng(0).normal(size=(6, 50, 70)).cumsum(1).cumsum(2) / 9).astype("f4")
REGISTRY = ObjectStoreRegistry({"file://": LocalStore()})
pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")


def virtual(path):
    return open_virtual_dataset(path.as_uri(), registry=REGISTRY, parser=HDFParser())


def through(references):
    return xr.load_dataset(json.loads(references.read_text()), engine="kerchunk")


def by_kerchunk(path):
    references = path.with_suffix(".json")
    references.write_text(json.dumps(SingleHdf5ToZarr(str(path), error="raise").translate()))
    return through(references)


def by_virtualizarr(path):
    return xr.load_dataset(HDFParser()(path.as_uri(), REGISTRY), engine="zarr", zarr_format=3, consolidated=False)


def by_virtualizarr_as_kerchunk(path):
    virtual(path).vz.to_kerchunk(path.with_suffix(".json"), format="json")
    return through(path.with_suffix(".json"))


def by_kerchunk_in_virtualizarr(path):
    by_kerchunk(path)
    store = KerchunkJSONParser()(path.with_suffix(".json").as_uri(), REGISTRY)
    return xr.load_dataset(store, engine="zarr", zarr_format=3, consolidated=False)


every_way = pytest.mark.parametrize(
    "read", [by_kerchunk, by_virtualizarr, by_virtualizarr_as_kerchunk, by_kerchunk_in_virtualizarr]
)


def repack(source, target):
    subprocess.run(["hcompress", "repack", source, target], check=True, capture_output=True)


@pytest.fixture(scope="module")
def repacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("references")
    with netCDF4.Dataset(folder / "source.nc", "w") as file:
        axes = [file.createDimension(name, size) for name, size in zip("tyx", (None, 50, 70), strict=True)]
        file.createVariable("t", "f8", "t")[:] = np.arange(6)
        settings = {"dimensions": axes, "chunksizes": (4, 32, 48), "zlib": True}
        file.createVariable("plain", "f4", **settings)[:] = FIELD
        file.createVariable("big", ">f8", endian="big", **settings)[:] = FIELD
        file.createVariable("sparse", "f4", fill_value=-999, **settings)[:, :9] = FIELD[:, :9]
        packed = file.createVariable("packed", "i2", fill_value=-1, **settings)
        packed.scale_factor = 0.125
        packed[:] = FIELD
    repack(folder / "source.nc", folder / "small.nc")
    with h5py.File(folder / "small.nc") as file:
        assert all(hcompress.options_of(file[name]) for name in ("plain", "big", "sparse", "packed"))
        assert file["big"].dtype == ">f8"
        assert np.remainder(FIELD.shape, file["plain"].chunks).any()
    return folder / "small.nc"


@every_way
def test_a_repacked_file(repacked, read):
    # On the way from kerchunk to VirtualiZarr, any file's _FillValue is lost.
    xr.testing.assert_equal(read(repacked).fillna(-999), xr.load_dataset(repacked.with_name("source.nc")).fillna(-999))


def test_a_reader_needs_no_import(repacked):
    by_kerchunk(repacked)
    code = "import sys, xarray; sys.stdout.buffer.write(xarray.open_dataset(sys.argv[1], engine='kerchunk').plain.data)"
    result = subprocess.run([sys.executable, "-c", code, repacked.with_suffix(".json")], capture_output=True)
    assert result.stdout == FIELD.tobytes(), result.stderr


def test_hcompress_may_be_imported_first(repacked):
    code = """
import sys, hcompress, kerchunk.hdf, h5py, virtualizarr.parsers.hdf.hdf as parser
print(kerchunk.hdf.SingleHdf5ToZarr(sys.argv[1]).translate()["refs"]["plain/.zarray"])
print(parser.codecs_from_dataset(h5py.File(sys.argv[1])["plain"]))
"""
    result = subprocess.run([sys.executable, "-c", code, repacked], capture_output=True, text=True)
    assert '"hcompress"' in result.stdout and "[HCompress(" in result.stdout, result.stderr


def test_files_with_different_options_are_joined(tmp_path):
    for name, options in {"a.nc": {"priority": "fast"}, "b.nc": {"abs_error": 0.1}}.items():
        hcompress.filter_xarray(xr.Dataset({"v": (tuple("tyx"), FIELD)}), **options).to_netcdf(tmp_path / name)
    paths = [tmp_path / "a.nc", tmp_path / "b.nc"]
    assert all(path.stat().st_size < FIELD.nbytes for path in paths)
    xr.concat(map(virtual, paths), "t").vz.to_kerchunk(tmp_path / "both.json", format="json")
    assert through(tmp_path / "both.json").equals(xr.concat(map(xr.load_dataset, paths), "t"))


@every_way
def test_other_filters_keep_their_place(tmp_path, read):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("shuffled", data=FIELD, chunks=(4, 32, 48), shuffle=True, **hcompress.Filter())
        file.create_dataset("deflated", data=FIELD, shuffle=True, compression="gzip")
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_filter(hcompress.FILTER_ID)
        properties.set_deflate(1)
        file.create_dataset("twice", data=FIELD, chunks=(4, 32, 48), dcpl=properties)
    found = read(tmp_path / "a.h5")
    assert all(np.array_equal(found[name], FIELD) for name in ("shuffled", "deflated", "twice"))


@pytest.mark.parametrize("read", [by_kerchunk, by_virtualizarr])
def test_a_chunk_that_skipped_the_filter_is_refused_until_it_is_repacked(tmp_path, read):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("v", data=FIELD, chunks=(1, 50, 70), **hcompress.Filter())
        dataset.id.write_direct_chunk((3, 0, 0), FIELD[3].tobytes(), filter_mask=1)
    with pytest.raises(ValueError, match=r"/v were stored without a filter.*hcompress repack"):
        read(tmp_path / "a.h5")
    repack(tmp_path / "a.h5", tmp_path / "b.h5")
    assert np.array_equal(read(tmp_path / "b.h5")["v"], FIELD)
