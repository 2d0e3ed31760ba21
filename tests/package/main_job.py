"""What a user of an installed package does: python main_job.py MODULE...  imports those first, in that order."""

import importlib
import sys

for name in sys.argv[1:]:
    importlib.import_module(name)

import h5py  # noqa: E402
import netCDF4  # noqa: E402
import numpy as np  # noqa: E402

import hcompress  # noqa: E402

values = np.cumsum(np.random.default_rng(0).integers(-3, 4, 300_000)).astype("f4")

with netCDF4.Dataset("by_netcdf.nc", "w") as file:
    file.createDimension("n", values.size)
    hcompress.filter_variable(file.createVariable("x", "f4", "n"))
    file.createVariable("other", "f4", "n", compression="zstd")[:] = values
    file["x"][:] = values
with h5py.File("by_h5py.h5", "w") as file:
    file.create_dataset("x", data=values, **hcompress.Filter("archive"))

for path in ("by_netcdf.nc", "by_h5py.h5"):
    with h5py.File(path) as file:
        assert hcompress.options_of(file["x"]) is not None
        assert file["x"].id.get_storage_size() < values.nbytes / 3
        np.testing.assert_array_equal(file["x"], values)
    with netCDF4.Dataset(path) as file:
        np.testing.assert_array_equal(file["x"][:], values)

for codec in hcompress.codecs():
    np.testing.assert_array_equal(hcompress.decompress(hcompress.compress(values[:9000], codec=codec)), values[:9000])

with open("/proc/self/maps") as maps:
    print(*{line.split(maxsplit=5)[-1] for line in maps if "/" in line}, sep="", end="")
