"""python ocean_records.py STAGE: a model's output through netCDF4, a record at a time."""

import hashlib
import sys

import netCDF4
import numpy as np

PATH = "ocean.nc"
GRID = (180, 240)


def field(seed):
    return 10 + np.cumsum(np.random.default_rng(seed).integers(-3, 4, GRID), axis=1) / 16


def add_records(file, count):
    first = len(file.dimensions["time"])
    for record in range(first, first + count):
        file["time"][record] = record / 4
        file["temperature"][record] = np.ma.masked_less(field(record), 7)
        file["ice/thickness"][record] = field(100 + record)
        file.sync()


def write():
    with netCDF4.Dataset(PATH, "w") as file:
        for name, length in zip(("time", "y", "x"), (None, *GRID), strict=True):
            file.createDimension(name, length)
        file.createVariable("time", "f8", ("time",))
        file.createVariable("temperature", "f4", ("time", "y", "x"), fill_value=-999)
        file.createVariable("ice/thickness", "i2", ("time", "y", "x")).scale_factor = 1 / 16
        file.createVariable("depth", "f8", ("y", "x"))[:] = 100 * field(200)
        file.createVariable("tide", "f4", ("y", "x"), fill_value=0)  # left for a later run to write
        add_records(file, 8)


def append():
    with netCDF4.Dataset(PATH, "a") as file:
        add_records(file, 4)
        file.createVariable("salinity", "f4", ("time", "y", "x"))[9] = field(300)


def overwrite():
    with netCDF4.Dataset(PATH, "r+") as file:
        file["temperature"][2] = field(400)
        file["temperature"][5:11, 30:90, ::7] = 4
        file["depth"][100:] = field(401)[100:]
        file["tide"][:50] = field(402)[:50]
        file.renameVariable("depth", "bathymetry")


def read():
    with netCDF4.Dataset(PATH) as file:
        for variable in (*file.variables.values(), file["ice/thickness"]):
            values = variable[:]
            print(variable.name, values.shape, values.count(), hashlib.sha256(values.filled()).hexdigest())
        print(file["temperature"][:, 45, 14].tolist())


if __name__ == "__main__":
    {"write": write, "append": append, "overwrite": overwrite, "read": read}[sys.argv[1]]()
