import functools
import os
import subprocess
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from program_runner import SOURCES, Installation


def installed(variable):
    if variable not in os.environ:
        pytest.skip(f"`./run test` installs the programs and sets {variable}")
    return Path(os.environ[variable])


def write_model_output(path, seed, first_day):
    """Temperatures and a masked field, as NetCDF-3, so that nothing of HDF5 is in the programs' input."""
    random = np.random.default_rng(seed)
    axes = {
        "time": (first_day + np.arange(12), "days since 2000-01-01"),
        "lat": (np.linspace(-89, 89, 90), "degrees_north"),
        "lon": (np.linspace(0.5, 359.5, 360), "degrees_east"),
    }
    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        for name, (values, units) in axes.items():
            file.createDimension(name, None if name == "time" else len(values))
            file.createVariable(name, "f8", (name,))[:] = values
            file[name].units = units
        field = 280 + np.cumsum(random.integers(-3, 4, (12, 90, 360)), axis=2) / 8
        file.createVariable("tas", "f4", tuple(axes))[:] = field
        file.createVariable("snow", "f4", tuple(axes), fill_value=-999)[:] = np.ma.masked_less(280 - field, 0)


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_model_output(folder / "early.nc", seed=1, first_day=0)
    write_model_output(folder / "late.nc", seed=2, first_day=12)
    return folder


@pytest.fixture(scope="session")
def installation(tmp_path_factory, inputs):
    """installation(VARIABLE, SOURCE, LIBRARIES) gives the environment that VARIABLE names, with SOURCE compiled."""
    build = tmp_path_factory.mktemp("build")

    @functools.cache
    def install(variable, source=None, libraries=()):
        prefix = installed(variable)
        if source:
            compiler = prefix / "bin/gfortran" if source.endswith(".f90") else "cc"
            paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
            program = build / Path(source).stem
            links = [f"-l{name}" for name in libraries]
            subprocess.run([compiler, "-O1", *paths, SOURCES / source, *links, "-o", program], cwd=build, check=True)
        return Installation(prefix, build, inputs)

    return install
