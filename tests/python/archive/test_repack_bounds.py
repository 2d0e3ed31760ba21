"""repack with an error bound."""

import os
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
    report = hc("repack", "in.nc", "out.nc", "--abs-error", "0.125", "--abs-error", "wind=0.001", "--json").json
    results = {result["path"]: result for result in report["files"][0]["datasets"]}
    assert os.path.getsize("out.nc") < os.path.getsize("exact.nc") - 20_000
    with netCDF4.Dataset("in.nc") as old, netCDF4.Dataset("out.nc") as new:
        for name in ("height", "north", "station", "edges", "lon", "counts"):
            assert np.array_equal(old[name][:], new[name][:]) and results[f"/{name}"]["kept_exact"]
        for name, bound in (("t", 0.125), ("wind", 0.001), ("humidity", 0.125)):
            assert np.array_equal(old[name][:].mask, new[name][:].mask)
            error = np.abs(np.ma.masked_invalid(old[name][:]).astype("f8") - new[name][:]).max()
            assert error == results[f"/{name}"]["largest_error"] <= bound and (error > 0 or name == "humidity")
    with h5py.File("in.nc") as old, h5py.File("out.nc") as new:
        assert old["t"][0, 0, :4].tobytes() == new["t"][0, 0, :4].tobytes()


def test_the_bound_is_recorded_shown_and_kept(hc):
    values = simple_file("in.h5", dtype=">f4")
    assert "1 of 1 datasets rounded" in hc("repack", "in.h5", "out.h5", "--significant-bits", "7", "-v").out
    assert "lossy: significant_bits 7" in hc("inspect", "out.h5").out
    hc("repack", "out.h5", "again.h5", "--always", "--abs-error", "5")
    assert hc("inspect", "again.h5", "--json").json["datasets"][0]["significant_bits"] == 7
    with h5py.File("again.h5") as file:
        assert 0 < np.abs(file["x"][...] / values - 1).max() <= 2.0**-8
    assert "gzip cannot record" in hc("repack", "out.h5", "plain.h5", "--to", "gzip").err


def test_a_pattern_that_matches_nothing_is_reported(hc):
    simple_file("in.h5")
    result = hc("repack", "in.h5", "out.h5", "--abs-error", "tempreture=1")
    assert "no dataset matches 'tempreture'" in result.err and "lossless" in result.out


def test_excluding_a_group_covers_what_it_holds_and_a_bound_does_not(hc):
    values = field(100, 200)
    with h5py.File("in.h5", "w") as file:
        for name in ("raw/deep/x", "rawer/x", "Latitude"):
            file[name] = values
    result = hc("repack", "in.h5", "out.h5", "--abs-error=1", "--exclude=/raw/", "--abs-error=rawer=100")
    assert result.err.count("no dataset matches") == 1 and "'rawer'" in result.err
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
    monkeypatch.setattr(chunk_codec, "encode_hcompress", lambda data, *_: hcompress.compress(data.view("f4") + 0.25))
    assert "the error bound does not allow" in hc("repack", "in.h5", "out.h5", option, value, status=1).err
    assert os.listdir() == ["in.h5"]


@pytest.mark.parametrize("bound", ["--abs-error=0.3", "--significant-bits=3", "--abs-error=1e-30 --significant-bits=9"])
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


def test_what_was_rounded_is_not_rounded_again_on_its_way_to_gzip(hc):
    simple_file("in.h5")
    hc("repack", "in.h5", "once.h5", "--abs-error=0.01")
    hc("repack", "once.h5", "out.h5", "--to=gzip", "--abs-error=0.5")
    with h5py.File("once.h5") as once, h5py.File("out.h5") as out:
        assert out["x"].compression == "gzip" and np.array_equal(once["x"], out["x"])
