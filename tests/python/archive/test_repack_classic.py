"""NetCDF-3 files."""

import os
import subprocess
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from archive_samples import field

from hcompress._archive.file import netcdf


def classic_file(path, format="NETCDF3_CLASSIC", records=40):
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.setncatts({"title": b"\xe9t\xe9", "nothing": "", "levels": np.int16([1, 2]), "none": np.float32([])})
        for name, length in {"time": None, "y": 50, "x": 60, "letters": 4, "unused": 7}.items():
            file.createDimension(name, length)
        file.createVariable("t", "f4", ("time", "y", "x"), fill_value=1e20)[:records] = field(records, 50, 60)
        file.createVariable("time", "f8", ("time",))[:records] = np.arange(records)
        file.createVariable("x", "i2", ("y", "x"))[:] = field(50, 60)
        file.createVariable("names", "S1", ("y", "letters"))[:] = np.full((50, 4), b"a")
        file.createVariable("crs", "i4")[...] = 4326
        file.createVariable("unwritten", "f8", ("y", "x"))
        if format == "NETCDF3_64BIT_DATA":
            file.createVariable("wide", "u8", ("y", "x"))[:] = 2**63 + 5


def dumped(path):
    return subprocess.check_output(["ncdump", "-p", "9,17", path]).partition(b"\n")[2]


def model_of(path):
    with netCDF4.Dataset(path) as file:
        return file.data_model


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("to", ["hcompress", "gzip"])
def test_every_kind_becomes_netcdf_4_with_the_same_dump(hc, format, to):
    classic_file("in.nc", format)
    assert "now NetCDF-4" in hc("repack", "in.nc", "out.nc", "--to", to).out
    assert model_of("out.nc") == ("NETCDF4" if format.endswith("DATA") else "NETCDF4_CLASSIC")
    assert dumped("out.nc") == dumped("in.nc") and os.path.getsize("out.nc") < 0.7 * os.path.getsize("in.nc")
    assert "out.nc: equal" in hc("compare", "in.nc", "out.nc").out and sorted(os.listdir()) == ["in.nc", "out.nc"]
    with netCDF4.Dataset("out.nc", "a") as file:
        file["t"][40] = 1
        assert file["time"].shape == (41,)


def test_a_file_that_would_grow_stays_as_it_is(hc):
    with netCDF4.Dataset("in.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createVariable("x", "f4", (file.createDimension("time", None),))
    hc("repack", "in.nc", "out.nc")
    assert Path("out.nc").read_bytes() == Path("in.nc").read_bytes()
    hc("repack", "in.nc", "always.nc", "--always")
    assert model_of("always.nc") == "NETCDF4_CLASSIC" and dumped("always.nc") == dumped("in.nc")


def test_in_place_the_format_changes_only_on_request(hc):
    classic_file("in.nc")
    before = dumped("in.nc")
    assert "1 NetCDF-3 files wait for --convert" in hc("repack", "--in-place", ".").out
    assert model_of("in.nc") == "NETCDF3_CLASSIC"
    hc("repack", "--in-place", "--convert", ".")
    assert model_of("in.nc") == "NETCDF4_CLASSIC" and dumped("in.nc") == before


def test_what_netcdf_4_cannot_hold_is_copied(hc):
    classic_file("in.nc")
    with netCDF4.Dataset("in.nc", "a") as file:
        file["t"].DIMENSION_LIST = "reserved"
    assert "stays NetCDF-3" in hc("repack", "in.nc", "out.nc").err
    assert Path("out.nc").read_bytes() == Path("in.nc").read_bytes()


def test_a_file_that_is_cut_short_is_not_made_to_look_whole(hc):
    classic_file("in.nc")
    os.truncate("in.nc", os.path.getsize("in.nc") - 1000)
    assert "cut short" in hc("repack", "in.nc", "out.nc", status=1).err and os.listdir() == ["in.nc"]


def test_the_verification_catches_a_wrong_value(hc, monkeypatch):
    classic_file("in.nc")
    write = netcdf.File.write
    monkeypatch.setattr(netcdf.File, "write", lambda file, one, box, data: write(file, one, box, np.zeros_like(data)))
    assert "/t: the copy differs" in hc("repack", "in.nc", "out.nc", status=1).err and os.listdir() == ["in.nc"]


@pytest.mark.parametrize("options", [[], ["--rel-error=1e-3"]])
def test_advise_predicts_the_size_from_a_sample(hc, options):
    classic_file("in.nc", records=800)
    predictions = hc("advise", "in.nc", "--sample=2MiB", "--json", *options).json["predictions"]
    hc("repack", "in.nc", "out.nc", *options)
    sizes = {prediction["name"]: prediction["bytes"] for prediction in predictions}
    assert sizes["present"] == os.path.getsize("in.nc")
    assert sizes["balanced"] == pytest.approx(os.path.getsize("out.nc"), rel=0.1)
