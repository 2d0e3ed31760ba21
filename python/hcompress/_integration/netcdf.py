"""The filter for netCDF4's variables and xarray's datasets, neither of which can select one by its ID."""

import ctypes
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from hcompress._archive.repack.chunking import new_chunk
from hcompress._filter import BOUNDS, FILTER_ID, Filter, lossless
from hcompress._library import declare

Xarray = TypeVar("Xarray")

_ALREADY_CREATED = (-39, -123)  # NC_EINDEFINE or NC_ELATEDEF, by version
_FILL_KEYS = ("_FillValue", "missing_value")
NETCDF_COMPRESSORS = ("zlib", "szip", "zstd", "bzip2", "blosc")
_OTHER_FILTER_KEYS = (*NETCDF_COMPRESSORS, "complevel", "shuffle", "blosc_shuffle", "fletcher32", "contiguous")
# A chunk of a few values takes more space in HDF5's index than it can save.
_LEAST_BYTES = 4096


def _is_bounded(options: Mapping[str, Any]) -> bool:
    return any(options.get(key) is not None for key in BOUNDS)


def _with_fill_values(options: Mapping[str, Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
    """NetCDF keeps its fill values in attributes, which the filter cannot see."""
    given = [options.get("fill_value"), *(attributes.get(key) for key in _FILL_KEYS)]
    arrays = [np.ravel(values) for values in given if values is not None]
    numbers = {float(value) for array in arrays if array.dtype.kind in "iuf" for value in array if np.isfinite(value)}
    return {**options, "fill_value": sorted(numbers)} if numbers and _is_bounded(options) else dict(options)


def reason_to_refuse(variable: Any) -> str | None:
    if not variable.group().data_model.startswith("NETCDF4"):
        return "NetCDF-3 files have no filters: create the file with format='NETCDF4'"
    if not variable.dimensions:
        return "it is a scalar"
    if variable.dtype is str or type(variable.datatype).__name__ == "VLType":
        return "its values have no fixed size"
    if others := [name for name in NETCDF_COMPRESSORS if variable.filters().get(name)]:
        return f"it has {others[0]} compression already: create it without"
    return None


def define_filter(variable: Any, cd_values: Sequence[int]) -> str | None:
    """Returns the cause if NetCDF refuses."""
    # A handle also finds the symbols of the module's dependencies, whatever a wheel has renamed those to.
    integer, libraries = ctypes.c_int, ctypes.CDLL(sys.modules["netCDF4._netCDF4"].__file__)
    types = (integer, integer, ctypes.c_uint, ctypes.c_size_t, ctypes.c_void_p)
    define = declare("nc_def_var_filter", integer, *types, source=libraries)
    values = (ctypes.c_uint * len(cd_values))(*cd_values)
    status = define(variable._grpid, variable._varid, FILTER_ID, len(values), values)
    if status == 0:
        return None
    if status not in _ALREADY_CREATED:
        return str(declare("nc_strerror", ctypes.c_char_p, integer, source=libraries)(status).decode())
    if variable.group().data_model == "NETCDF4_CLASSIC":
        return "netCDF4 fixes a NETCDF4_CLASSIC variable at once: use format='NETCDF4', or `hcompress repack` later"
    return "it is in the file already: call this right after createVariable, before any write"


def filter_variable(variable: Any, priority: str = "balanced", **options: Any) -> None:
    """Puts the filter on a netCDF4 variable. The options are those of Filter.

    Call it before anything is written to the file after createVariable. With an error bound, the variable's _FillValue
    and missing_value stay exact: set them first. Raises ValueError where the variable cannot take the filter.
    """
    if not hasattr(variable, "_varid"):
        raise TypeError(f"expected a netCDF4.Variable, not {type(variable).__name__}")
    attributes = {name: variable.getncattr(name) for name in variable.ncattrs()}
    values = Filter(priority, **_with_fill_values(options, attributes)).filter_options
    cause = reason_to_refuse(variable)
    if cause is None and _is_bounded(options) and ("scale_factor" in attributes or variable.filters()["fletcher32"]):
        cause = "an error bound cannot be kept with scale_factor or fletcher32"
    if cause := cause or define_filter(variable, values):
        raise ValueError(f"cannot put the filter on '{variable.name}': {cause}")


def _coordinate_names(dataset: Any) -> set[str]:
    """With the variables that hold the corners of the cells."""
    names = set(getattr(dataset, "coords", dataset))
    for variable in dataset.variables.values():
        for key in ("bounds", "climatology", "coordinates"):
            names.update(str(variable.attrs.get(key) or variable.encoding.get(key) or "").split())
    return names


def _encoding(variable: Any, priority: str, options: Mapping[str, Any]) -> dict[str, Any]:
    dropped = (*_OTHER_FILTER_KEYS, "compression", "compression_opts")
    encoding = {key: value for key, value in variable.encoding.items() if key not in dropped}
    if variable.dtype.kind not in "biufcmMS" or variable.nbytes < _LEAST_BYTES or not variable.shape:
        return encoding
    facts = variable.attrs | encoding
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    # A bound is in the units that the user sees, which must then be those that are stored.
    if variable.dtype.kind != "f" or stored.kind != "f" or facts.keys() & {"scale_factor", "add_offset"}:
        options = lossless(options)
    # xarray drops chunks that were chosen for another shape.
    original_shape = encoding.pop("original_shape", variable.shape)
    chunks = encoding.get("chunksizes")
    if not chunks or original_shape != variable.shape or any(np.greater(chunks, variable.shape)):
        # Text gains an axis as it is stored, so h5netcdf chooses. Its chunks are far smaller than ours.
        encoding["chunksizes"] = None if variable.dtype.kind == "S" else new_chunk(variable.shape, stored.itemsize)
    values = Filter(priority, **_with_fill_values(options, facts)).filter_options
    return encoding | {"compression": FILTER_ID, "compression_opts": values}


def filter_xarray(data: Xarray, priority: str = "balanced", **options: Any) -> Xarray:
    """A shallow copy of a Dataset, DataArray or DataTree that to_netcdf writes with the filter.

    The options are those of Filter. Earlier compression settings are replaced; the rest of each encoding stays. An
    error bound applies to the data variables that are stored as plain floats, and never to coordinates or fill values.
    """
    Filter(priority, **options)  # refuses a bad option even where no variable is large enough
    if not hasattr(data, "to_netcdf"):
        raise TypeError(f"expected an xarray Dataset, DataArray or DataTree, not {type(data).__name__}")
    result: Any = data.copy(deep=False)  # type: ignore[attr-defined]
    if hasattr(type(result), "variable"):  # a DataArray
        result.encoding = _encoding(result.variable, priority, options)
        groups = [result.coords]
    else:
        groups = list(result.subtree) if hasattr(type(result), "subtree") else [result]
    for group in groups:
        coordinates = _coordinate_names(group)
        for name, variable in group.variables.items():
            variable.encoding = _encoding(variable, priority, lossless(options) if name in coordinates else options)
    return cast(Xarray, result)
