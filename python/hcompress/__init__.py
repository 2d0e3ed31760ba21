"""Compression for HDF5 that picks the transform and the codec for each chunk.

Importing this registers the filter with every HDF5 library of the process, and of the workers that it starts:

    with h5py.File("out.h5", "w") as f:
        f.create_dataset("x", data=array, **hcompress.Filter())
"""

from hcompress._integration import inherited  # noqa: F401  (it must come before any variable is changed)

# isort: split
from hcompress import _plugin_path  # noqa: F401  (it must come before h5py)

# isort: split
from hcompress._buffers import compress, decompress, describe
from hcompress._filter import FILTER_ID, Filter, options_of
from hcompress._integration import h5py_properties, references, registration, xarray_backends
from hcompress._integration.netcdf import filter_variable, filter_xarray
from hcompress._integration.registration import register
from hcompress._library import PLUGIN_PATH, DamagedError, codecs, transforms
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
registration.register_with_later_libraries()
registration.export_to_subprocesses()
h5py_properties.install()
xarray_backends.install()
references.install()
