"""The shape of a dataset's chunks after a repack.

A chunk shape is its writer's choice, and programs may count on it. It changes only where that is asked for, or is known
to be safe and to pay.
"""

import math
import posixpath
from collections.abc import Sequence

import h5py
from h5py import h5a, h5i, h5s

from hcompress._archive.file.dataset import Dataset
from hcompress._archive.file.geometry import Shape, consecutive, divided

# HDF5 decodes a chunk that exceeds its cache anew for every read.
_DEFAULT_CACHE_BYTES = 1 << 20
# Frames are also read out of order, and one must then not cost the decoding of many.
_STACKED_BYTES = 256 << 10
# Chunks that are asked to change are kept from this share of the wanted size up to this multiple.
_SMALLEST_SHARE, _LARGEST_MULTIPLE = 1 / 16, 4
# This much is decoded in about the time of a call to NetCDF.
_JOINED_BYTES = 32 << 10
# Each append rewrites the last chunk. NetCDF itself gives a record variable of one dimension this much.
_JOINED_RECORD_BYTES = 4 << 10
NETCDF_MARKS = (b"_NCProperties", b"_nc3_strict", b"_Netcdf4Dimid", b"_Netcdf4Coordinates")
_PYTABLES_INDEX_PREFIX = "_i_"


def new_chunk(shape: Shape, element_size: int, chunk_size: int | None = None) -> Shape:
    """For values that had no chunks."""
    if chunk_size is None:
        frame_bytes = math.prod(shape[1:]) * element_size
        is_stack = len(shape) > 2 and shape[0] > 1
        chunk_size = min(_DEFAULT_CACHE_BYTES, max(frame_bytes, _STACKED_BYTES)) if is_stack else _DEFAULT_CACHE_BYTES
    return consecutive(shape, max(1, chunk_size // element_size))


def allowed_chunk(dataset: Dataset) -> Shape:
    """Its own, but for sides beyond the largest extent, which only early versions of HDF5 accepted."""
    limits = dataset.space.get_simple_extent_dims(True)
    return tuple(min(side, limit or side) for side, limit in zip(dataset.chunk or (), limits, strict=True))


def _is_pytables_table_or_index(dataset: Dataset, paths: Sequence[str]) -> bool:
    """An index counts in its table's chunks, and checks those of its own arrays."""
    if h5a.exists(dataset.id, b"FIELD_0_NAME"):
        return True
    root = h5py.Group(h5py.h5g.open(h5i.get_file_id(dataset.id), b"/"))
    return any(
        f"/{_PYTABLES_INDEX_PREFIX}" in path or posixpath.join(group, _PYTABLES_INDEX_PREFIX + name) in root
        for path in paths
        for group, name in [posixpath.split(path)]
    )


def _is_netcdf_variable(dataset: Dataset) -> bool:
    """NetCDF's readers depend on no chunk shape. Another program may have added datasets to such a file."""
    has_dimensions = h5a.exists(dataset.id, b"DIMENSION_LIST") or h5a.exists(dataset.id, b"_Netcdf4Dimid")
    places = (dataset.id, h5i.get_file_id(dataset.id))
    return has_dimensions and any(h5a.exists(place, mark) for place in places for mark in NETCDF_MARKS)


def _joined(own: Shape, within: Shape, most: int) -> Shape:
    return tuple(map(max, own, consecutive(within, most, own)))


def _divided(dataset: Dataset, own: Shape, most: int) -> Shape:
    # A dataset that may still grow must not get chunks as small as it is now.
    is_short = dataset.whole.size <= _SMALLEST_SHARE * most
    return divided(dataset.chunk or (), own if is_short else dataset.whole.shape, most)


def _near_size(dataset: Dataset, own: Shape, chunk_size: int) -> Shape:
    most = max(1, chunk_size // dataset.element.size)
    if math.prod(own) > _LARGEST_MULTIPLE * most:
        return _divided(dataset, own, most)
    return _joined(own, dataset.whole.shape, most) if math.prod(own) < _SMALLEST_SHARE * most else own


def _for_netcdf(dataset: Dataset, own: Shape) -> Shape:
    shape, size = dataset.whole.shape, dataset.element.size
    # HDF5 reads just the wanted part of a large chunk, until that has a filter.
    if not dataset.filters and math.prod(own) * size > _LARGEST_MULTIPLE * _DEFAULT_CACHE_BYTES:
        return _divided(dataset, own, max(1, _DEFAULT_CACHE_BYTES // size))
    limits = dataset.space.get_simple_extent_dims(True)
    record = tuple(side if limit == h5s.UNLIMITED else n for side, n, limit in zip(own, shape, limits, strict=True))
    return _joined(_joined(own, record, _JOINED_BYTES // size), shape, _JOINED_RECORD_BYTES // size)


def chunk_for(dataset: Dataset, paths: Sequence[str], chunk_size: int | None, *, keep: bool) -> Shape:
    if dataset.chunk is None:
        return new_chunk(dataset.whole.shape, dataset.element.size, chunk_size)
    own = allowed_chunk(dataset)
    # Other chunks would have to store the gaps of a sparse dataset.
    if keep or dataset.is_sparse or not dataset.has_values:
        return own
    if chunk_size:
        return own if _is_pytables_table_or_index(dataset, paths) else _near_size(dataset, own, chunk_size)
    return _for_netcdf(dataset, own) if _is_netcdf_variable(dataset) else own
