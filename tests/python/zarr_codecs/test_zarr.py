"""The codecs for numcodecs and Zarr."""

import configparser
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import pytest
import tomllib
import xarray as xr
import zarr

import hcompress
from hcompress.numcodecs import HCompress as Format2
from hcompress.zarr import HCompress, HCompressBytes, for_xarray

CHECKOUT = Path(__file__).resolve().parents[3]
FIELD = (280 + np.random.default_rng(0).normal(size=(6, 50, 70)).cumsum(1).cumsum(2) / 9).astype("f4")
CHUNKS = (4, 32, 48)
both_formats = pytest.mark.parametrize("zarr_format", [2, 3])
pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning", "ignore:The data type")


def create(path, zarr_format, options, values=FIELD, **settings):
    if zarr_format == 2:
        settings["compressors"] = Format2(**options)
    else:
        settings |= {"serializer": HCompress(**options), "compressors": None}
    settings.setdefault("chunks", CHUNKS)
    array = zarr.create_array(path, shape=values.shape, dtype=values.dtype, zarr_format=zarr_format, **settings)
    array[...] = values
    return zarr.open_array(path)


def chunks_in(path):
    return [file.read_bytes() for file in sorted(path.rglob("[0-9]*")) if file.is_file()]


def chunks_of_filter(values, chunks=CHUNKS, **options):
    with h5py.File.in_memory() as file:
        dataset = file.create_dataset("x", data=values, chunks=chunks, **hcompress.Filter(**options))
        corners = [tuple(part.start for part in place) for place in dataset.iter_chunks()]
        return [dataset.id.read_direct_chunk(corner)[1] for corner in corners]


def python(code, *arguments):
    result = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@both_formats
@pytest.mark.parametrize(
    "options",
    [{}, {"priority": "fast"}, {"codec": "zstd", "transform": "shuffle"}, {"abs_error": 0.01}, {"significant_bits": 9}],
    ids=str,
)
def test_a_store_has_the_filters_bytes(tmp_path, zarr_format, options):
    array = create(tmp_path, zarr_format, options)
    assert chunks_in(tmp_path) == chunks_of_filter(FIELD, **options)
    error = options.get("abs_error", 0.5 if "significant_bits" in options else 0)
    assert np.abs(array[...] - FIELD).max() <= error


def test_a_compressor_has_the_filters_bytes_and_takes_strings(tmp_path):
    array = zarr.create_array(tmp_path / "x", data=FIELD, chunks=CHUNKS, compressors=HCompressBytes())
    assert chunks_in(tmp_path / "x") == chunks_of_filter(FIELD)
    assert np.array_equal(array[...], FIELD)
    words = zarr.create_array(tmp_path / "words", shape=(900,), dtype=str, compressors=HCompressBytes())
    words[:] = ["é" * (i % 7) for i in range(900)]
    assert zarr.open_array(tmp_path / "words")[-3:].tolist() == ["é", "éé", "ééé"]
    with pytest.raises(ValueError, match="HCompressBytes"):
        zarr.create_array({}, shape=(9,), dtype=str, serializer=HCompress())
    with pytest.raises(ValueError, match="serializer"):
        HCompressBytes(abs_error=1)


@both_formats
@pytest.mark.parametrize("dtype", ["?", "i1", ">i2", "u8", "f2", ">f8", "c8", "M8[s]", "S5", "U3", "f4,i2"])
def test_every_bit_of_every_type_comes_back(tmp_path, zarr_format, dtype):
    values = FIELD.astype("i2").astype(dtype)
    if values.dtype.kind == "f":
        values[0, 0, :3] = np.nan, -0.0, np.inf
    assert create(tmp_path, zarr_format, {}, values)[...].astype(dtype).tobytes() == values.tobytes()


@both_formats
def test_a_scalar(tmp_path, zarr_format):
    assert create(tmp_path, zarr_format, {}, np.array(2.5), chunks=())[()] == 2.5


def test_order_f_is_compressed_along_its_own_axes(tmp_path):
    array = create(tmp_path, 2, {}, order="F", chunks=FIELD.shape)
    assert chunks_in(tmp_path) == chunks_of_filter(FIELD.T, FIELD.T.shape)
    assert np.array_equal(array[...], FIELD)


@both_formats
@pytest.mark.parametrize("order", "CF")
def test_the_order_in_memory_does_not_matter(tmp_path, zarr_format, order):
    with zarr.config.set({"array.order": order}):
        array = create(tmp_path, zarr_format, {}, np.asfortranarray(FIELD), chunks=(2, 50, 70))
        assert np.array_equal(array[...], FIELD)


def test_shards_hold_the_filters_chunks(tmp_path):
    array = create(tmp_path, 3, {"abs_error": 0.01}, shards=(8, 64, 96))
    (shard,) = chunks_in(tmp_path)
    assert all(chunk in shard for chunk in chunks_of_filter(FIELD, abs_error=0.01))
    assert np.abs(array[1:5, 7, 40:] - FIELD[1:5, 7, 40:]).max() <= 0.01


def test_big_endian_chunks(tmp_path):
    array = create(tmp_path, 3, {"endian": "big"})
    assert chunks_in(tmp_path) == chunks_of_filter(FIELD.astype(">f4"))
    assert np.array_equal(array[...], FIELD)


@pytest.mark.parametrize(("zarr_format", "settings"), [(2, {}), (3, {}), (3, {"shards": (8, 64, 96)})])
@pytest.mark.parametrize("options", [{"abs_error": 0.3}, {"significant_bits": 6, "fill_value": [np.nan, 1e20]}])
def test_rewriting_loses_no_more_and_spares_the_fill_value(tmp_path, zarr_format, settings, options):
    fill = np.float32(-999.9)
    array = create(tmp_path, zarr_format, options, np.full_like(FIELD, fill), fill_value=fill, **settings)
    array[:, :, :9] = FIELD[:, :, :9]
    first = array[:, :, :9]
    assert not np.array_equal(first, FIELD[:, :, :9])
    for column in range(9, 13):
        array[:, :, column] = FIELD[:, :, column]
    assert np.array_equal(array[:, :, :9], first)
    assert (array[:, :, 13:] == fill).all()


@both_formats
def test_both_parts_of_a_complex_fill_value_are_spared(tmp_path, zarr_format):
    values = np.where(FIELD > 280, FIELD, 1.234 - 5.678j).astype("c8")
    read = create(tmp_path, zarr_format, {"abs_error": 0.3}, values, fill_value=1.234 - 5.678j)[...]
    assert np.array_equal(read[FIELD <= 280], values[FIELD <= 280])
    assert not np.array_equal(read, values)


@both_formats
def test_what_cannot_keep_a_bound_is_refused_at_once(tmp_path, zarr_format):
    with pytest.raises(ValueError, match="at most 3"):
        create(tmp_path, zarr_format, {"abs_error": 1, "fill_value": [1, 2, 3]}, fill_value=4)
    with pytest.raises(ValueError, match="first codec"):
        create(tmp_path, 2, {"abs_error": 1}, filters=[numcodecs.Delta("f4")])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("codec", [Format2, HCompress, HCompressBytes])
@pytest.mark.parametrize("options", [{"priority": "fats"}, {"abs_error": -1}, {"level": 3}, {"endian": "middle"}])
def test_a_bad_option_is_refused(codec, options):
    with pytest.raises(ValueError):
        codec(**options)


def test_the_configuration_survives_strict_json_and_pickle():
    options = {
        "weights": {"ratio": np.float32(2), "compress": 1},
        "bandwidth": "100MB/s",
        "abs_error": np.float64(0.1),
        "fill_value": (np.nan, np.float32(-999.9)),
        "valid_range": np.array([0, np.inf]),
    }
    old, new = Format2(**options), HCompress(**options, endian="big")
    assert numcodecs.get_codec(json.loads(json.dumps(old.get_config(), allow_nan=False))) == old != Format2()
    assert HCompress.from_dict(json.loads(json.dumps(new.to_dict(), allow_nan=False))) == new != HCompress(**options)
    assert pickle.loads(pickle.dumps([old, {new}])) == [old, {new}]
    assert old.get_config()["fill_value"] == ["NaN", float(np.float32(-999.9))]
    assert HCompress.from_dict({"name": "hcompress"}) == HCompress()


def test_numcodecs_takes_any_buffer_on_any_thread():
    codec = numcodecs.get_codec({"id": "hcompress"})
    buffers = [b"", b"abc" * 999, bytearray(99), FIELD[:, ::2], FIELD.astype("M8[s]"), *FIELD] * 3
    with ThreadPoolExecutor(4) as pool:
        decoded = list(pool.map(lambda buffer: bytes(codec.decode(codec.encode(buffer))), buffers))
    assert decoded == [buffer.tobytes() if isinstance(buffer, np.ndarray) else buffer for buffer in buffers]
    out = np.empty_like(FIELD, order="F")
    codec.decode(memoryview(codec.encode(np.asfortranarray(FIELD))), out)
    assert np.array_equal(out, FIELD)
    with pytest.raises(ValueError, match="Python objects"):
        codec.encode(np.array([None]))


@both_formats
@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:99] + b"??" + data[101:], lambda _: b""])
def test_a_damaged_chunk_is_an_error(tmp_path, zarr_format, damage):
    array = create(tmp_path, zarr_format, {}, chunks=FIELD.shape)
    file = tmp_path / ("0.0.0" if zarr_format == 2 else "c/0/0/0")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(hcompress.DamagedError):
        array[...]
    file.write_bytes(Format2().encode(FIELD[1:]))
    with pytest.raises(ValueError, match=r"holds 70000 bytes|reshape"):
        array[...]


@both_formats
def test_for_xarray_spares_coordinates_and_missing_values(tmp_path, zarr_format):
    field = np.where(FIELD > 275, FIELD, np.nan)
    dataset = xr.Dataset({"t": (("z", "y", "x"), field), "name": ("z", list("abcdef"))}, {"x": np.linspace(0, 1, 70)})
    dataset["t"].encoding["_FillValue"] = -999.9
    for_xarray(dataset, zarr_format=zarr_format, abs_error=0.3).to_zarr(tmp_path, zarr_format=zarr_format)
    read = xr.load_dataset(tmp_path, engine="zarr")
    assert read["t"].isnull().equals(dataset["t"].isnull())
    assert 0.1 < abs(read["t"] - dataset["t"]).max() <= read["t"].attrs["hcompress_abs_error"] == 0.3
    assert read.drop_vars("t").equals(dataset.drop_vars("t"))
    assert dataset["t"].encoding == {"_FillValue": -999.9}
    # From one format to the other.
    other = 5 - zarr_format
    for_xarray(read, zarr_format=other).to_zarr(tmp_path / "other", zarr_format=other)
    assert xr.load_dataset(tmp_path / "other", engine="zarr").equals(read)


def test_xarray_needs_no_import(tmp_path):
    np.save(tmp_path / "field.npy", FIELD)
    write = f"""
import os, sys, numpy, xarray
os.chdir(sys.argv[1])
dataset = xarray.Dataset({{"t": (("z", "y", "x"), numpy.load("field.npy"))}})
dataset["t"].encoding = {{"chunks": {CHUNKS}, "_FillValue": 0, "fill_value": 0}}
assert "hcompress" not in sys.modules
if sys.argv[2] == "2":
    dataset["t"].encoding["compressors"] = [{{"id": "hcompress"}}]
else:
    dataset["t"].encoding |= {{"serializer": {{"name": "hcompress"}}, "compressors": None}}
dataset.to_zarr(sys.argv[2], zarr_format=int(sys.argv[2]))
"""
    read = "import sys, xarray; print(xarray.open_dataset(sys.argv[1], engine='zarr')['t'].values.tobytes().hex())"
    for zarr_format in "23":
        python(write, tmp_path, zarr_format)
        assert chunks_in(tmp_path / zarr_format / "t") == chunks_of_filter(FIELD)
        assert bytes.fromhex(python(read, tmp_path / zarr_format)) == FIELD.tobytes()


def test_importing_hcompress_imports_none_of_them():
    loaded = python("import sys, hcompress; print(*sys.modules)").split()
    assert not {"zarr", "numcodecs", "kerchunk", "virtualizarr"}.intersection(loaded)


def test_a_checkout_has_the_entry_points_of_the_package():
    listed = configparser.ConfigParser(delimiters="=")
    listed.read(CHECKOUT / "python/hcompress_checkout.dist-info/entry_points.txt")
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert {group: dict(listed[group]) for group in listed.sections()} == project["entry-points"]
