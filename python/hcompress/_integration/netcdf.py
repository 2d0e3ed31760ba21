"""The filter for netCDF4's variables and xarray's datasets, neither of which can select one by its ID."""

import ctypes
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from hcompress import _conventions
from hcompress._archive.repack.chunking import new_chunk
from hcompress._filter import BOUNDS, FILTER_ID, Filter, lossless, options_of
from hcompress._library import declare
from hcompress._provenance import (
    CONTAINER,
    CONTAINER_ATTRIBUTES,
    RECORD_NAMES,
    Record,
    rounding_text,
    with_history_line,
)

Xarray = TypeVar("Xarray")

_ALREADY_CREATED = (-39, -123)  # NC_EINDEFINE or NC_ELATEDEF, by version
NETCDF_COMPRESSORS = ("zlib", "szip", "zstd", "bzip2", "blosc")
_OTHER_FILTER_KEYS = (*NETCDF_COMPRESSORS, "complevel", "shuffle", "blosc_shuffle", "fletcher32", "contiguous")
# A chunk of a few values takes more space in HDF5's index than it can save.
_LEAST_BYTES = 4096


def is_bounded(options: Mapping[str, Any]) -> bool:
    return any(options.get(key) is not None for key in BOUNDS)


def _bounded(
    name: str, options: Mapping[str, Any], attributes: Mapping[str, Any], dtype: Any, values: Any = None
) -> tuple[dict[str, Any], Record]:
    """The options with what the filter cannot see in the attributes, and what to record if they round."""
    if not is_bounded(options) or np.dtype(dtype).kind in "biuS":
        return lossless(options), Record()
    given = _conventions.numbers(options, "fill_value")
    fills = _conventions.fill_values(attributes, dtype if np.dtype(dtype).kind == "f" else np.dtype("f8"), given)
    limits = _conventions.valid_range(options if options.get("valid_range") is not None else attributes)
    if isinstance(values, np.ndarray):
        limits = _conventions.range_of(values.astype(dtype, copy=False), fills, limits) or limits
    checked = options_of(Filter(**options).filter_options) or {}
    total = Record(checked.get("abs_error"), checked.get("significant_bits"))
    try:
        now = Record.of(attributes).further(total, max(map(abs, limits)))
    except ValueError as error:
        raise ValueError(f"cannot round '{name}': {error}") from None
    if not now:
        return lossless(options), now
    bounds = {"abs_error": now.abs_error, "significant_bits": now.significant_bits, "fill_value": fills or None}
    return {**options, **bounds, "valid_range": None if limits == _conventions.EVERYTHING else limits}, total


def _record_in_netcdf(variable: Any, record: Record) -> None:
    for name in set(RECORD_NAMES).intersection(variable.ncattrs()):
        variable.delncattr(name)
    variable.setncatts(record.attributes(has_container=True))
    root = variable.group()
    while root.parent is not None:
        root = root.parent
    if record.significant_bits and CONTAINER not in root.variables:
        root.createVariable(CONTAINER, "S1").setncatts(CONTAINER_ATTRIBUTES)
    root.history = with_history_line(str(getattr(root, "history", "")), rounding_text({variable.name: record}))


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
    and missing_value stay exact and its valid_range holds: set them first. Its attributes record the bound. Raises
    ValueError where the variable cannot take the filter.
    """
    if not hasattr(variable, "_varid"):
        raise TypeError(f"expected a netCDF4.Variable, not {type(variable).__name__}")
    attributes = {name: variable.getncattr(name) for name in variable.ncattrs()}
    Filter(priority, **options)
    cause = reason_to_refuse(variable)
    if cause is None and is_bounded(options) and ("scale_factor" in attributes or variable.filters()["fletcher32"]):
        cause = "an error bound cannot be kept with scale_factor or fletcher32"
    record = Record()
    if cause is None:
        options, record = _bounded(variable.name, options, attributes, variable.dtype)
        cause = define_filter(variable, Filter(priority, **options).filter_options)
    if cause:
        raise ValueError(f"cannot put the filter on '{variable.name}': {cause}")
    if record:
        _record_in_netcdf(variable, record)


def _exact_names(dataset: Any) -> set[str]:
    """Coordinates, the corners and measures of the cells, and flags."""
    names = set(getattr(dataset, "coords", dataset))
    for name, variable in dataset.variables.items():
        for key in ("bounds", "climatology", "coordinates", "cell_measures"):
            text = str(variable.attrs.get(key) or variable.encoding.get(key) or "")
            names.update(word for word in text.split() if not word.endswith(":"))
        if any(key in variable.attrs for key in _conventions.FLAG_ATTRIBUTES):
            names.add(name)
    return names


def stored_type(variable: Any) -> np.dtype[Any]:
    stored: np.dtype[Any] = np.dtype(variable.encoding.get("dtype", variable.dtype))
    return stored


def options_for(name: str, variable: Any, options: Mapping[str, Any]) -> tuple[dict[str, Any], Record]:
    """Those that suit one of xarray's variables, and what to record if they round."""
    facts, stored = variable.attrs | variable.encoding, stored_type(variable)
    # A bound is in the units that the user sees, which must then be those that are stored.
    if variable.dtype.kind != "f" or stored.kind != "f" or facts.keys() & {"scale_factor", "add_offset"}:
        options = lossless(options)
    return _bounded(name, options, facts, stored, variable.data if is_bounded(options) else None)


def _select_filter(name: str, variable: Any, options: Mapping[str, Any]) -> Record:
    dropped = (*_OTHER_FILTER_KEYS, "compression", "compression_opts")
    variable.encoding = {key: value for key, value in variable.encoding.items() if key not in dropped}
    encoding = variable.encoding
    if variable.dtype.kind not in "biufcmMS" or variable.nbytes < _LEAST_BYTES or not variable.shape:
        return Record()
    # xarray drops chunks that were chosen for another shape.
    original_shape = encoding.pop("original_shape", variable.shape)
    chunks = encoding.get("chunksizes")
    if not chunks or original_shape != variable.shape or any(np.greater(chunks, variable.shape)):
        # Text gains an axis as it is stored, so h5netcdf chooses. Its chunks are far smaller than ours.
        is_text = variable.dtype.kind == "S"
        encoding["chunksizes"] = None if is_text else new_chunk(variable.shape, stored_type(variable).itemsize)
    options, record = options_for(name, variable, options)
    encoding |= {"compression": FILTER_ID, "compression_opts": Filter(**options).filter_options}
    return record


def _record_in_xarray(variable: Any, record: Record, *, has_container: bool) -> None:
    variable.encoding = {key: value for key, value in variable.encoding.items() if key not in RECORD_NAMES}
    others = {key: value for key, value in variable.attrs.items() if key not in RECORD_NAMES}
    variable.attrs = others | record.attributes(has_container=has_container)


def filter_xarray(data: Xarray, priority: str = "balanced", **options: Any) -> Xarray:
    """A shallow copy of a Dataset, DataArray or DataTree that to_netcdf writes with the filter.

    The options are those of Filter. Earlier compression settings are replaced; the rest of each encoding stays. An
    error bound applies to the data variables that are stored as plain floats, and never to coordinates, flags, cell
    measures or fill values. The attributes record it.
    """
    Filter(priority, **options)  # refuses a bad option even where no variable is large enough
    return with_encodings(data, {"priority": priority, **options}, _select_filter)


def with_encodings(
    data: Xarray, options: Mapping[str, Any], set_encoding: Callable[[str, Any, Mapping[str, Any]], Record]
) -> Xarray:
    """A shallow copy, with set_encoding applied to each variable, and the rounding that it returns recorded."""
    if not hasattr(data, "to_netcdf"):
        raise TypeError(f"expected an xarray Dataset, DataArray or DataTree, not {type(data).__name__}")
    result: Any = data.copy(deep=False)  # type: ignore[attr-defined]
    is_array = hasattr(type(result), "variable")
    records = {}
    if is_array and (record := set_encoding(str(result.name), result.variable, options)):
        _record_in_xarray(result.variable, record, has_container=False)
    for group in [result.coords] if is_array else result.subtree if hasattr(type(result), "subtree") else [result]:
        exact = _exact_names(group)
        for name, variable in group.variables.items():
            if record := set_encoding(name, variable, lossless(options) if name in exact else options):
                _record_in_xarray(variable, record, has_container=True)
                records[name] = record
    if records:
        history = with_history_line(str(result.attrs.get("history", "")), rounding_text(records))
        result.attrs = result.attrs | {"history": history}
    if any(record.significant_bits for record in records.values()):
        result[CONTAINER] = ((), np.int8(0), CONTAINER_ATTRIBUTES)
    return cast(Xarray, result)
