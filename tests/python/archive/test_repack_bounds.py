"""repack with an error bound."""

import os
import re
import subprocess
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from archive_samples import field, simple_file

import hcompress
from hcompress._archive.file import chunk_codec


def climate_file(path):
    temperature = field(3, 60, 80)
    temperature[0, 0, :6] = -999.123, -888.456, np.nan, np.inf, -999.12, -888.45
    with netCDF4.Dataset(path, "w") as file:
        for name, length in (("time", 3), ("y", 60), ("x", 80), ("station", 3000), ("side", 2)):
            file.createDimension(name, length)
        variable = file.createVariable("t", "f4", ("time", "y", "x"), fill_value=-999.123)
        variable.setncatts({"missing_value": np.float32(-888.456), "coordinates": "height"})
        variable[:] = temperature
        humidity = file.createVariable("humidity", "f8", ("y", "x"))
        humidity.valid_range = [0.03, 99.97]
        humidity[:] = np.clip(8 * (field(60, 80, dtype="f8") - 290), 0.03, 99.97)
        maps = dict.fromkeys(("height", "north", "lon", "wind"), ("y", "x"))
        for name, dimensions in (maps | {"station": ("station",), "edges": ("station", "side")}).items():
            variable = file.createVariable(name, "f8", dimensions)
            variable[:] = field(*variable.shape, dtype="f8")
        file["north"].units, file["station"].bounds = "degrees_north", "edges"
        file.createVariable("counts", "i4", ("y", "x"))[:] = field(60, 80)


def test_values_keep_the_bound_and_coordinates_and_fills_stay_exact(hc):
    climate_file("in.nc")
    hc("repack", "in.nc", "exact.nc")
    bounds = "--abs-error=0.125", "--abs-error=humidity=0.125", "--abs-error=wind=0.001"
    report = hc("repack", "in.nc", "out.nc", *bounds, "--json").json
    results = {result["path"]: result for result in report["files"][0]["datasets"]}
    assert os.path.getsize("out.nc") < os.path.getsize("exact.nc") - 20_000
    with netCDF4.Dataset("in.nc") as old, netCDF4.Dataset("out.nc") as new:
        for name in ("height", "north", "station", "edges", "lon", "counts"):
            assert np.array_equal(old[name][:], new[name][:]) and results[f"/{name}"]["kept_exact"]
        for name, bound in (("t", 0.125), ("wind", 0.001), ("humidity", 0.125)):
            assert np.array_equal(old[name][:].mask, new[name][:].mask)
            error = np.abs(np.ma.masked_invalid(old[name][:]).astype("f8") - new[name][:]).max()
            assert error == results[f"/{name}"]["largest_error"] <= bound and error > 0
    with h5py.File("in.nc") as old, h5py.File("out.nc") as new:
        assert old["t"][0, 0, :4].tobytes() == new["t"][0, 0, :4].tobytes()


def test_the_bound_is_recorded_shown_and_kept(hc):
    values = simple_file("in.h5", dtype=">f4")
    assert "1 of 1 datasets rounded" in hc("repack", "in.h5", "out.h5", "--significant-bits", "7", "-v").out
    assert "lossy: significant_bits 7" in hc("inspect", "out.h5").out
    hc("repack", "out.h5", "again.h5", "--always", "--significant-bits", "7")
    hc("repack", "again.h5", "plain.h5", "--to", "gzip")
    assert hc("inspect", "plain.h5", "--json").json["datasets"][0]["significant_bits"] == 7
    with h5py.File("plain.h5") as file:
        assert 0 < np.abs(file["x"][...] / values - 1).max() <= 2.0**-8


@pytest.mark.parametrize(
    ("bound", "cause"),
    [
        ("tempreture=1", "the bound for 'tempreture' would round nothing: no dataset matches"),
        ("counts=1", "/counts: it is not an array of IEEE floats"),
        ("lon=1", "/lon: it is a coordinate"),
    ],
)
def test_a_bound_that_cannot_apply_is_an_error(hc, bound, cause):
    climate_file("in.nc")
    assert cause in hc("repack", "in.nc", "out.nc", "--abs-error", bound, status=1).err
    assert os.listdir() == ["in.nc"]


def test_a_name_need_be_in_only_one_file_of_a_tree(hc):
    os.mkdir("data")
    simple_file("data/a.h5")
    climate_file("data/b.nc")
    said = hc("repack", "data", "out", "--abs-error=wind=0.1")
    assert "1 of 13 datasets rounded" in said.out and "lossless" in said.out and not said.err


def test_excluding_a_group_covers_what_it_holds_and_a_bound_does_not(hc):
    values = field(100, 200)
    with h5py.File("in.h5", "w") as file:
        for name in ("raw/deep/x", "rawer/x", "Latitude"):
            file[name] = values
    result = hc("repack", "in.h5", "out.h5", "--abs-error=1", "--exclude=/raw/")
    assert not result.err and "rawer" in hc("repack", "in.h5", "no.h5", "--abs-error=rawer=100", status=1).err
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["raw/deep/x"], values) and np.array_equal(file["Latitude"], values)
        assert 0 < np.abs(file["rawer/x"] - values).max() <= 1


def test_options_from_a_later_release_may_hold_a_bound_and_are_kept(hc):
    values = field(100, 200)
    with h5py.File("in.h5", "w", libver="earliest") as file:
        dataset = file.create_dataset("x", data=values, chunks=values.shape, **hcompress.Filter(abs_error=0.01))
        words = np.array(dataset.id.get_create_plist().get_filter(0)[2], "<u4")
    later = np.concatenate([words[:1] + (1 << 16), words[1:]])
    Path("in.h5").write_bytes(Path("in.h5").read_bytes().replace(words.tobytes(), later.tobytes()))
    assert "a later hcompress" in hc("repack", "in.h5", "out.h5", "--always", "--abs-error=5", "-v").out
    with h5py.File("in.h5") as old, h5py.File("out.h5") as new:
        assert np.array_equal(old["x"], new["x"])


@pytest.mark.parametrize(("option", "value"), [("--abs-error", "0.1"), ("--significant-bits", "12")])
def test_the_verification_catches_a_missed_bound(hc, monkeypatch, option, value):
    simple_file("in.h5")
    monkeypatch.setattr(
        chunk_codec, "encode_bounded", lambda data, *_, **__: hcompress.compress(data.view("f4") + 0.25)
    )
    assert "the error bound does not allow" in hc("repack", "in.h5", "out.h5", option, value, status=1).err
    assert os.listdir() == ["in.h5"]


@pytest.mark.parametrize(
    "bound", ["--abs-error=*f?=0.3", "--significant-bits=3", "--abs-error=1e-30 --significant-bits=9"]
)
def test_the_filter_and_the_verification_agree_on_every_kind_of_float(hc, bound):
    with h5py.File("in.h5", "w") as file:
        for dtype in ("f2", "f4", ">f8"):
            bits = np.random.default_rng(0).integers(0, 256, 1 << 17, dtype="u1")
            tiny = np.arange(3000) * np.finfo(dtype).smallest_subnormal
            file[dtype] = np.concatenate([bits.view(dtype), tiny.astype(dtype)], dtype=dtype)
    assert "3 of 3 datasets rounded" in hc("repack", "in.h5", "out.h5", "--always", *bound.split()).out


@pytest.mark.parametrize("bound", ["--significant-bits=7", "--abs-error=0.2"])
def test_rounded_floats_in_gzip_keep_the_bound_the_fills_and_the_valid_range(hc, bound):
    climate_file("in.nc")
    hc("repack", "in.nc", "exact.nc", "--to=gzip")
    hc("repack", "in.nc", "out.nc", "--to=gzip", bound)
    assert os.path.getsize("out.nc") < os.path.getsize("exact.nc") - 20_000
    with netCDF4.Dataset("in.nc") as old, netCDF4.Dataset("out.nc") as new:
        assert np.array_equal(old["lon"][:], new["lon"][:])
        for name in ("t", "wind", "humidity"):
            before, after = old[name][:], new[name][:]
            assert new[name].filters()["zlib"] and np.array_equal(np.ma.getmaskarray(before), np.ma.getmaskarray(after))
            before, after = np.ma.masked_invalid(before), np.ma.masked_invalid(after)
            assert (np.abs(after - before) <= (0.2 if "abs" in bound else np.abs(before) / 256)).all()


def test_the_bound_of_the_filter_is_recorded_on_the_way_to_gzip(hc):
    simple_file("once.h5", **hcompress.Filter(abs_error=0.01))
    hc("repack", "once.h5", "out.h5", "--to=gzip")
    with h5py.File("once.h5") as once, h5py.File("out.h5") as out:
        assert out["x"].compression == "gzip" and np.array_equal(once["x"], out["x"])
        assert out["x"].attrs["hcompress_abs_error"] == 0.01


def one_variable(path, values, format="NETCDF4", attributes=None, **options):
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.history = "made"
        axes = [file.createDimension(name, length) for name, length in zip("yx", values.shape, strict=True)]
        variable = file.createVariable("v", values.dtype, axes, **options)
        variable.setncatts(attributes or {})
        variable[:] = values


def values_of(path):
    with netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        return file["v"][:].astype("f8")


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("to", ["hcompress", "gzip"])
def test_ncdump_shows_the_rounding_as_cf_has_it(hc, format, to):
    one_variable("in.nc", field(100, 200), format)
    hc("repack", "in.nc", "out.nc", "--significant-bits=9", "--to", to)
    header = subprocess.check_output(["ncdump", "-h", "out.nc"], text=True)
    assert 'v:quantization = "hcompress_quantization"' in header and "v:quantization_nsb = 9 ;" in header
    assert 'hcompress_quantization:algorithm = "bitround"' in header
    assert re.search(r':history = "made\\n[^$]*Z: hcompress repack rounded v to significant_bits 9', header)
    assert "string" not in header and "within its bound" in hc("compare", "in.nc", "out.nc").out


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        ("--abs-error=0.01", "--abs-error=0.01", "kept"),
        ("--abs-error=0.01", "--abs-error=0.013", "kept"),
        ("--abs-error=0.01", "--abs-error=0.1", "rounded"),
        ("--abs-error=0.01", "--abs-error=0.009", "refused"),
        ("--abs-error=0.01", "--significant-bits=3", "refused"),
        ("--rel-error=0.01", "--rel-error=0.01", "kept"),
        ("--significant-bits=12", "--significant-bits=11", "kept"),
        ("--significant-bits=12", "--significant-bits=8", "rounded"),
        ("--significant-bits=12", "--significant-bits=13", "refused"),
        ("--significant-bits=12", "--abs-error=0.5", "rounded"),
        ({"significant_digits": 12, "quantize_mode": "BitRound"}, "--significant-bits=8", "rounded"),
        ({"significant_digits": 3, "quantize_mode": "GranularBitRound"}, "--abs-error=0.1", "refused"),
        ({"least_significant_digit": 2}, "--abs-error=0.001", "refused"),
    ],
)
def test_two_roundings_together_keep_the_second_bound(hc, first, second, outcome):
    one_variable("in.nc", field(100, 200))
    if isinstance(first, dict):
        one_variable("once.nc", field(100, 200), **first)
    else:
        hc("repack", "in.nc", "once.nc", first)
    said = hc("repack", "once.nc", "twice.nc", "--always", second, status=outcome == "refused")
    if outcome == "refused":
        assert "rounded before" in said.err
        return
    assert np.array_equal(values_of("once.nc"), values_of("twice.nc")) == (outcome == "kept")
    assert "within its bound" in hc("compare", "in.nc", "twice.nc").out


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("bound", ["--abs-error=0.008", "--significant-bits=4", "--rel-error=0.01 --to=gzip"])
def test_no_value_leaves_or_enters_the_range_of_the_valid_ones(hc, dtype, bound):
    values = np.clip((field(200, 300, dtype=dtype) - 290) / 20, 0, 0.99)
    values[0, :3] = 1.001, -0.001, 7
    one_variable("in.nc", values, attributes={"valid_range": np.array([0, 1], dtype)})
    hc("repack", "in.nc", "exact.nc", *bound.split()[1:])
    hc("repack", "in.nc", "out.nc", *bound.split())
    found = values_of("out.nc")
    assert np.array_equal(found[0, :3], values[0, :3]) and not found[values == 0].any()
    assert found[1:].min() == 0 and found[1:].max() <= values[1:].max()
    assert os.path.getsize("out.nc") < 0.6 * os.path.getsize("exact.nc")


def test_a_file_wide_bound_does_not_wipe_out_light_rain(hc):
    rain = np.random.default_rng(0).gamma(0.3, 2, (100, 200)).astype("f4")
    one_variable("in.nc", rain)
    assert "significant_bits" in hc("repack", "in.nc", "out.nc", "--abs-error=0.1").err
    assert np.array_equal(values_of("out.nc"), rain)
    hc("repack", "in.nc", "named.nc", "--abs-error=v=0.1")
    assert 0.05 < np.abs(values_of("named.nc") - rain).max() <= 0.1


def test_values_that_are_written_later_are_not_rounded(hc):
    one_variable("in.nc", field(100, 200))
    hc("repack", "in.nc", "out.nc", "--abs-error=0.5")
    with netCDF4.Dataset("out.nc", "a") as file:
        file["v"][:] = in_other_units = field(100, 200) / 1000
    assert np.array_equal(values_of("out.nc"), in_other_units)


def test_archive_writes_wavelets_once_and_nothing_later_moves_them(hc):
    values = (np.sin(np.indices((40, 90, 100)).T @ [0.2, 0.13, 0.31]).T + 5).astype("f4")
    with h5py.File("in.h5", "w") as file:
        file["x"] = values
    advised = hc("advise", "in.h5", "--abs-error=0.05", "--json").json
    hc("repack", "in.h5", "grid.h5", "--abs-error=0.05")
    hc("repack", "in.h5", "out.h5", "--abs-error=0.05", "--priority=archive")
    hc("repack", "out.h5", "again.h5")
    assert os.path.getsize("again.h5") < 1.2 * os.path.getsize("out.h5") < 0.7 * os.path.getsize("grid.h5")
    predicted = next(one["bytes"] for one in advised["predictions"] if one["name"] == "archive")
    assert predicted == pytest.approx(os.path.getsize("out.h5"), rel=0.25)
    with h5py.File("out.h5", "r+") as file:
        chunk = file["x"].id.read_direct_chunk((0, 0, 0))[1]
        assert hcompress.describe(chunk)["subtasks"][0]["transform"] == "wavelet"
        rounded = file["x"][...]
        assert np.abs(rounded - values).max() <= 0.05
        file["x"][3, 4, 5] = rounded[3, 4, 5] = 77.123
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["x"][...], rounded)
