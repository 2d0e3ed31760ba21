"""Lets both of xarray's NetCDF-4 engines save a variable whose encoding names the filter."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from hcompress._filter import FILTER_ID
from hcompress._integration.import_hooks import when_imported
from hcompress._integration.netcdf import NETCDF_COMPRESSORS, define_filter, reason_to_refuse


def _without_filter(variable: Any) -> Any:
    copy = variable.copy(deep=False)
    copy.encoding = {
        key: value for key, value in copy.encoding.items() if key not in ("compression", "compression_opts")
    }
    return copy


def _adapted(prepare: Callable[..., Any], *, takes_filter_ids: bool) -> Callable[..., Any]:
    @functools.wraps(prepare)
    def prepare_variable(store: Any, name: str, variable: Any, *arguments: Any, **options: Any) -> Any:
        encoding = variable.encoding
        if encoding.get("compression") != FILTER_ID:
            return prepare(store, name, variable, *arguments, **options)
        # What the program has asked for since it opened the file comes first. Strings lie outside the chunks.
        is_wanted = not any(map(encoding.get, NETCDF_COMPRESSORS)) and variable.dtype.kind not in "OUT"
        if is_wanted and takes_filter_ids:
            return prepare(store, name, variable, *arguments, **options)
        is_new = name not in store.ds.variables
        prepared = prepare(store, name, _without_filter(variable), *arguments, **options)
        if is_wanted and is_new and not reason_to_refuse(created := store.ds.variables[name]):
            define_filter(created, encoding.get("compression_opts") or ())  # if it is refused, the values stay raw
        return prepared

    return prepare_variable


def _adapt(backends: ModuleType) -> None:
    for name, takes_filter_ids in (("H5NetCDFStore", True), ("NetCDF4DataStore", False)):
        store: Any = getattr(backends, name, None)
        if hasattr(store, "prepare_variable"):
            store.prepare_variable = _adapted(store.prepare_variable, takes_filter_ids=takes_filter_ids)


def install() -> None:
    when_imported("xarray.backends", _adapt)
