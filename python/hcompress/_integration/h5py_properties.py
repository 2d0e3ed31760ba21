"""Has h5py report the filter in a form that it takes back.

It calls any plugin's filter "unknown", and refuses that name when create_dataset_like, h5netcdf or xarray passes it on.
"""

from typing import Any

import h5py

from hcompress._filter import FILTER_ID, Filter, lossless, options_of


def _reusable_options(dataset: h5py.Dataset) -> tuple[int, ...]:
    """Without the error bound: nobody has asked to round the values of another dataset."""
    try:
        return Filter(**lossless(options_of(dataset) or {})).filter_options
    except ValueError:
        return ()  # those of a later release


def install() -> None:
    name_of, own_options_of = h5py.Dataset.compression, h5py.Dataset.compression_opts

    def compression(dataset: h5py.Dataset) -> Any:
        name = name_of.fget(dataset)
        return FILTER_ID if name in (None, "unknown") and str(FILTER_ID) in dataset._filters else name

    def compression_opts(dataset: h5py.Dataset) -> Any:
        return _reusable_options(dataset) if compression(dataset) == FILTER_ID else own_options_of.fget(dataset)

    h5py.Dataset.compression = property(compression, doc=name_of.__doc__)
    h5py.Dataset.compression_opts = property(compression_opts, doc=own_options_of.__doc__)
