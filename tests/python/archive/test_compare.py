"""`hcompress compare`, and the bits that `advise` suggests."""

import os
import shutil

import h5py
import numpy as np
import pytest
from archive_samples import field, simple_file, zoo


def test_the_figures_are_those_of_numpy(hc):
    values = simple_file("in.h5", 6, 300, 700).astype("f8")
    hc("repack", "in.h5", "out.h5", "--abs-error=0.1")
    with h5py.File("out.h5") as file:
        errors = file["x"][...] - values
    (found,) = hc("compare", "in.h5", "out.h5", "--json", "--plot").json["files"][0]["variables"]
    rms = np.sqrt(np.mean(errors**2))
    wanted = [np.abs(errors).max(), rms, errors.mean(), 20 * np.log10(np.ptp(values) / rms)]
    assert [found[key] for key in ("largest_error", "rms_error", "bias", "psnr")] == pytest.approx(wanted)
    assert found["verdict"] == "within its bound" and os.path.getsize("difference.png") > 10_000


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("file['x'][3, 4] += 0.3", "1 values break the bound"),
        ("file['x'][3, 4] = np.nan", "1 values break the bound"),
        ("file['n'][1] += 1", "1 values differ, and no bound is recorded"),
        ("file['words'][1] = 'c'", "1 values differ"),
        ("file['x'].attrs['units'] = 'C'", "attributes differ: units"),
        ("del file['n']", "only the first file has it"),
        ("del file['n']; file['n'] = [1, 2, 3]", "int64[2] against int64[3]"),
        ("file['y'] = h5py.SoftLink('/x')", "the links differ"),
    ],
)
def test_any_other_change_is_a_difference(hc, change, cause):
    simple_file("in.h5")
    with h5py.File("in.h5", "r+") as file:
        file["n"], file["words"], file["x"].attrs["units"] = [2**62, 2**62], ["a", "b"], "K"
    hc("repack", "in.h5", "out.h5", "--abs-error=0.1")
    with h5py.File("out.h5", "r+") as file:
        exec(change)
    said = hc("compare", "in.h5", "out.h5", "--json", status=1).json["files"][0]["variables"]
    (different,) = (one for one in said if one["verdict"] == "DIFFERENT")
    assert cause in different["cause"] and different["changed_masks"] == ("nan" in change)


def test_every_kind_of_object_equals_its_copy(hc, tmp_path):
    zoo(tmp_path / "in.h5", "earliest", True)
    shutil.copy("in.h5", "copy.h5")
    hc("repack", "--in-place", "--always", "copy.h5")
    assert "copy.h5: equal" in hc("compare", "in.h5", "copy.h5").out


def test_advise_suggests_the_bits_above_the_noise(hc):
    smooth = field(200, 400, dtype="f8")
    noise = np.random.default_rng(1).normal(size=smooth.shape)
    with h5py.File("in.h5", "w") as file:
        for name, values in {"fine": smooth, "coarse": smooth + noise, "noise": 300 + noise, "lon": smooth}.items():
            file[name] = values.astype("f4")
    found = hc("advise", "in.h5", "--json").json["real_information"]
    # Between 256 and 512, bit n is worth 2 ** (8 - n), and noise hides those that are worth less than it.
    assert 5 <= found["/coarse"]["significant_bits"] <= 8 < found["/fine"]["significant_bits"] <= 14
    assert found.keys() == {"/fine", "/coarse"}
    bound = f"--significant-bits=fine={found['/fine']['significant_bits']}"
    results = hc("repack", "in.h5", "out.h5", bound, "--json").json["files"][0]["datasets"]
    stored = next(one["stored_after"] for one in results if one["path"] == "/fine")
    assert found["/fine"]["rounded_bytes"] == pytest.approx(stored, rel=0.1)
