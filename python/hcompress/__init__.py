"""Compression for HDF5 that picks the transform and the codec for each chunk.

Importing this registers the filter with h5py and netCDF4, and so with xarray:

    with h5py.File("out.h5", "w") as f:
        f.create_dataset("x", data=array, **hcompress.Filter())
"""

from hcompress import _plugin_path  # noqa: F401  (it must come before h5py)
from hcompress._buffers import compress, decompress, describe
from hcompress._filter import FILTER_ID, Filter, options_of, register
from hcompress._library import PLUGIN_PATH, DamagedError, codecs, transforms
from hcompress._netcdf import filter_variable, filter_xarray
from hcompress._netcdf_import import register_with_netcdf
from hcompress._tiers import analyze, get, put, remove, set_weights

__all__ = [
    "FILTER_ID",
    "PLUGIN_PATH",
    "DamagedError",
    "Filter",
    "analyze",
    "codecs",
    "compress",
    "decompress",
    "describe",
    "filter_variable",
    "filter_xarray",
    "get",
    "options_of",
    "put",
    "register",
    "remove",
    "set_weights",
    "transforms",
]

register()
register_with_netcdf()
