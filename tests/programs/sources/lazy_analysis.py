"""python lazy_analysis.py STAGE: xarray with dask, on threads and on worker processes."""

import os
import sys

import xarray as xr

PATH = "analysis.nc"


def model_output():
    paths = [f"{os.environ['INPUTS']}/{name}" for name in ("early.nc", "late.nc")]
    return xr.open_mfdataset(paths, chunks={"time": 5}, data_vars="all")


def write():
    model_output()[["tas"]].to_netcdf(PATH)


def append():
    model_output()[["snow"]].to_netcdf(PATH, mode="a")


def overwrite():
    (model_output()[["tas"]].chunk(lat=40) + 1.5).to_netcdf(PATH, mode="a")


def cluster():
    """The workers read one file, and take turns at opening and writing the other."""
    from distributed import Client

    # Even without a dashboard the scheduler opens its port, which is a fixed one by default.
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        Client(n_workers=2, threads_per_worker=1, **options),
        xr.open_dataset(PATH).chunk(time=6) as analysis,
    ):
        print(analysis.max(("lat", "lon")).compute().to_pandas().to_csv())
        (analysis - analysis.min("time")).to_netcdf("anomaly.nc")


if __name__ == "__main__":
    {"write": write, "append": append, "overwrite": overwrite, "cluster": cluster}[sys.argv[1]]()
