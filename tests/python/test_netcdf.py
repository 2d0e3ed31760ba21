"""netCDF4 and xarray."""

import itertools
import os
import subprocess
import sys

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr

import hcompress

FIELD = (280 + np.cumsum(np.random.default_rng(0).normal(size=(4, 60, 80)), axis=2)).astype("f4")
AXES = ("time", "y", "x")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.nc"


def new_file(path, **options):
    file = netCDF4.Dataset(path, "w", **options)
    for name, length in zip(AXES, (None, 60, 80), strict=True):
        file.createDimension(name, length)
    return file


def stored_options(path, name):
    with h5py.File(path) as file:
        return hcompress.options_of(file[name])


def test_a_variable_takes_the_filter_and_can_be_appended_to(path):
    with new_file(path) as file:
        variable = file.createGroup("g").createVariable("t", "f4", AXES)
        hcompress.filter_variable(variable, "archive")
        variable[:2] = FIELD[:2]
    with netCDF4.Dataset(path, "a") as file:
        file["g/t"][2:] = FIELD[2:]
    assert stored_options(path, "g/t")["priority"] == "archive"
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["g/t"], FIELD)
        assert file["g/t"].id.get_storage_size() < 0.8 * FIELD.nbytes


def test_a_bound_spares_the_missing_values(path):
    values = FIELD.copy()
    values[0, 0, :2] = -999.9, -888.8
    with new_file(path) as file:
        variable = file.createVariable("t", "f4", AXES, fill_value=-999.9)
        variable.missing_value = np.float32(-888.8)
        hcompress.filter_variable(variable, abs_error=0.5)
        variable[:] = values
    with netCDF4.Dataset(path) as file:
        read = file["t"][:]
    assert read.mask.sum() == 2
    assert 0.1 < np.abs(read - values).max() <= 0.5


@pytest.mark.parametrize(
    ("file_format", "definition", "message"),
    [
        ("NETCDF3_CLASSIC", {}, "NetCDF-3"),
        ("NETCDF4_CLASSIC", {}, "NETCDF4_CLASSIC"),
        ("NETCDF4", {"dimensions": ()}, "scalar"),
        ("NETCDF4", {"datatype": str}, "no fixed size"),
        ("NETCDF4", {"compression": "zlib"}, "zlib compression already"),
    ],
)
def test_an_unfit_variable_is_refused(path, file_format, definition, message):
    with new_file(path, format=file_format) as file:
        variable = file.createVariable("t", **{"datatype": "f4", "dimensions": AXES} | definition)
        with pytest.raises(ValueError, match=message):
            hcompress.filter_variable(variable)


def test_a_written_variable_is_refused(path):
    with new_file(path) as file:
        variable = file.createVariable("t", "f4", AXES)
        variable[:] = FIELD
        with pytest.raises(ValueError, match="right after createVariable"):
            hcompress.filter_variable(variable)


@pytest.fixture
def dataset():
    dataset = xr.Dataset(
        {
            "t": (AXES, np.where(FIELD > 300, np.nan, FIELD)),
            "packed": (AXES, np.round(FIELD.astype("f8") * 4) / 4),
            "corners": (AXES, FIELD + 1),
            "flag": (AXES, FIELD > 280),
            "label": ("n", [f"station {n}" for n in range(2000)]),
            "code": ("n", np.array([b"c%d" % n for n in range(2000)])),
            "when": ("n", np.datetime64("2020-01-01", "ns") + np.arange(2000) * np.timedelta64(1, "h")),
            "scalar": 1.5,
            "empty": ("none", np.zeros(0)),
        },
        coords={"lat": (AXES[1:], FIELD[0], {"bounds": "corners"})},
    )
    dataset["t"].encoding = {"zlib": True, "complevel": 4, "shuffle": True, "_FillValue": -999.9}
    dataset["packed"].encoding = {"dtype": "i2", "scale_factor": 0.25, "_FillValue": -1}
    return dataset


@pytest.mark.parametrize("engine", ["netcdf4", "h5netcdf"])
def test_xarray_opens_a_compressed_file_and_saves_it_again(dataset, path, engine):
    hcompress.filter_xarray(dataset).to_netcdf(path, engine="h5netcdf")
    assert dataset["t"].encoding["zlib"]
    again = path.with_name("again.nc")
    with xr.open_dataset(path, engine=engine) as opened:
        hcompress.filter_xarray(opened.isel(y=slice(50)), "fast").to_netcdf(again, engine="h5netcdf")
    xr.testing.assert_identical(xr.load_dataset(again), dataset.isel(y=slice(50)))
    with h5py.File(again) as file:
        for name in ("t", "packed", "lat", "flag", "when", "code"):
            assert hcompress.options_of(file[name])["priority"] == "fast"
            assert file[name].id.get_create_plist().get_nfilters() == 1
        assert file["packed"].dtype == "i2"


def run_fresh(script, *arguments):
    variables = {name: value for name, value in os.environ.items() if name != "HDF5_PLUGIN_PATH"}
    subprocess.run([sys.executable, "-c", script, *arguments], env=variables, check=True)


@pytest.mark.parametrize("imports", ["hcompress, xarray", "xarray, hcompress"])
def test_xarray_saves_what_it_opened_and_rounds_nothing(dataset, path, imports):
    hcompress.filter_xarray(dataset, abs_error=0.5).to_netcdf(path, engine="h5netcdf")
    script = f"""
import itertools, sys, {imports}
for reader, writer in itertools.product(["netcdf4", "h5netcdf"], repeat=2):
    with xarray.open_dataset(sys.argv[1], engine=reader) as opened:
        opened["t"].values += 0.123
        opened.to_netcdf(f"{{sys.argv[1]}}.{{reader}}.{{writer}}", engine=writer)
        opened.isel(time=0, y=0, n=slice(0)).to_netcdf(f"{{sys.argv[1]}}.part", engine=writer)
"""
    run_fresh(script, path)
    expected = xr.load_dataset(path)
    expected["t"].values += 0.123
    for reader, writer in itertools.product(["netcdf4", "h5netcdf"], repeat=2):
        xr.testing.assert_identical(xr.load_dataset(f"{path}.{reader}.{writer}", engine="netcdf4"), expected)
        if reader == "h5netcdf":
            assert stored_options(f"{path}.{reader}.{writer}", "t") == stored_options(path, "lat")


@pytest.mark.parametrize("writer", ["netcdf4", "h5netcdf"])
def test_compression_that_a_program_asks_for_replaces_the_filter(dataset, path, writer):
    hcompress.filter_xarray(dataset).to_netcdf(path, engine=writer)
    assert stored_options(path, "t")["priority"] == "balanced"
    with xr.open_dataset(path, engine="h5netcdf") as opened:
        opened["t"].encoding.update(zlib=True, complevel=2)
        opened.to_netcdf(path.with_name("b.nc"), engine=writer)
    xr.testing.assert_identical(xr.load_dataset(path.with_name("b.nc")), dataset)
    with h5py.File(path.with_name("b.nc")) as file:
        assert (file["t"].compression, file["t"].compression_opts, hcompress.options_of(file["t"])) == ("gzip", 2, None)


def test_h5py_makes_a_dataset_like_a_rounded_one_but_exact(path):
    with h5py.File(path, "w") as file:
        rounded = file.create_dataset("rounded", data=FIELD, **hcompress.Filter("fast", abs_error=0.5))
        file.create_dataset_like("like", rounded)[...] = FIELD
    assert stored_options(path, "like")["priority"] == "fast"
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["like"], FIELD)


def test_xarray_gets_chunks_of_whole_frames():
    frames = xr.DataArray(np.zeros((60, 256, 256), "f4"), dims=AXES)
    assert hcompress.filter_xarray(frames).encoding["chunksizes"] == (1, 256, 256)


@pytest.mark.parametrize("engine", ["netcdf4", "h5netcdf"])
def test_xarray_bounds_leave_coordinates_exact(dataset, path, engine):
    hcompress.filter_xarray(dataset, abs_error=0.5).to_netcdf(path, engine=engine)
    read = xr.load_dataset(path)
    assert read.attrs.pop("history").endswith("hcompress rounded t to abs_error 0.5")
    xr.testing.assert_identical(read.drop_vars("t"), dataset.drop_vars("t"))
    xr.testing.assert_equal(read["t"].isnull(), dataset["t"].isnull())
    assert 0.1 < abs(read["t"] - dataset["t"]).max() <= 0.5


def test_arrays_and_trees_take_the_filter(dataset, path):
    hcompress.filter_xarray(dataset["t"], abs_error=0.5).to_netcdf(path, engine="h5netcdf")
    assert stored_options(path, "t")["abs_error"] == 0.5
    assert "abs_error" not in stored_options(path, "lat")
    tree = xr.DataTree.from_dict({"a/b": dataset})
    hcompress.filter_xarray(tree, abs_error=0.5).to_netcdf(path, engine="h5netcdf")
    assert stored_options(path, "a/b/t")["abs_error"] == 0.5
    assert "abs_error" not in stored_options(path, "a/b/lat")
    assert "compression" not in tree["a/b/t"].encoding


@pytest.mark.parametrize("imports", ["hcompress, netCDF4, h5py, xarray", "xarray, netCDF4, h5py, hcompress"])
def test_importing_is_enough_to_read(dataset, path, imports):
    hcompress.filter_xarray(dataset[["corners"]]).to_netcdf(path, engine="h5netcdf")
    script = f"""
import sys, {imports}
for read in (netCDF4.Dataset, h5py.File, xarray.open_dataset):
    with read(sys.argv[1]) as file:
        print(float(file["corners"][3, 59, 79]))
"""
    variables = {name: value for name, value in os.environ.items() if name != "HDF5_PLUGIN_PATH"}
    result = subprocess.run([sys.executable, "-c", script, path], env=variables, capture_output=True, text=True)
    assert result.stdout.split() == [str(float(FIELD[3, 59, 79] + 1))] * 3, result.stderr


def test_nccopy_and_netcdf4_write_with_the_plugin_path_alone(path, tmp_path):
    plain = tmp_path / "plain.nc"
    with new_file(plain) as file:
        file.createVariable("t", "f4", AXES)[:] = FIELD
    subprocess.run(["nccopy", "-F", f"t,{hcompress.FILTER_ID},0", plain, path], check=True)
    append = "import sys, netCDF4\nwith netCDF4.Dataset(sys.argv[1], 'a') as file: file['t'][4:8] = file['t'][:4] + 1"
    subprocess.run([sys.executable, "-c", append, path], check=True)
    with h5py.File(path) as file:
        assert np.array_equal(file["t"], np.concatenate([FIELD, FIELD + 1]))
        for step in range(8):
            skipped, chunk = file["t"].id.read_direct_chunk((step, 0, 0))
            assert skipped == 0 and hcompress.describe(chunk)["subtasks"]


@pytest.mark.parametrize("helper", ["filter_variable", "filter_xarray"])
def test_the_helpers_record_their_bound_and_keep_the_valid_range(tmp_path, helper):
    values, attributes = np.linspace(0, 0.99, 9000, dtype="f4"), {"valid_max": np.float32(0.99)}
    if helper == "filter_xarray":
        dataset = xr.Dataset({"v": ("x", values, attributes)})
        hcompress.filter_xarray(dataset, significant_bits=4).to_netcdf(tmp_path / "x.nc")
        assert dataset.v.attrs == attributes and list(dataset) == ["v"] and not dataset.attrs
    else:
        with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
            variable = file.createVariable("v", "f4", (file.createDimension("x", values.size),))
            variable.setncatts(attributes)
            hcompress.filter_variable(variable, significant_bits=4)
            variable[:] = values
    with netCDF4.Dataset(tmp_path / "x.nc") as file:
        assert file["v"].quantization_nsb == 4 and file[file["v"].getncattr("quantization")].algorithm == "bitround"
        assert "hcompress rounded v" in file.history and not np.ma.is_masked(file["v"][:])
        assert 0 < np.abs(file["v"][:] - values).max() < 0.02
    with xr.open_dataset(tmp_path / "x.nc") as dataset, pytest.raises(ValueError, match="rounded before"):
        hcompress.filter_xarray(dataset, significant_bits=9)
