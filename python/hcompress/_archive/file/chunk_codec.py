"""Filters, run outside HDF5 so that threads can share the work."""

import contextlib
import ctypes
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from h5py import h5z

import hcompress
from hcompress._archive.file import hdf5
from hcompress._archive.file.dataset import Dataset, Filter
from hcompress._archive.file.elements import Bytes
from hcompress._archive.file.geometry import Box, Shape
from hcompress._buffers import c_array
from hcompress._filter import plugin_info
from hcompress._library import c_options, call, declare, free, last_error

GZIP_LEVELS = {"fast": 1, "balanced": 4, "archive": 9}
# For smaller chunks, HDF5's own loop on one thread beats Python's on several. It is slower to inflate.
_LEAST_THREADED_CHUNK_BYTES = {hcompress.FILTER_ID: 32 << 10, h5z.FILTER_DEFLATE: 8 << 10}

_pointer, _size = ctypes.c_void_p, ctypes.c_size_t
_malloc = declare("malloc", _pointer, _size, source=ctypes.CDLL(None))


class _FilterClass(ctypes.Structure):
    """H5Z_class2_t."""

    _fields_ = (
        ("numbers", ctypes.c_uint * 4),
        ("name_and_callbacks", _pointer * 3),
        ("apply", ctypes.CFUNCTYPE(_size, ctypes.c_uint, _size, _pointer, _size, _pointer, _pointer)),
    )


class _Pipeline(ctypes.Structure):
    """hcompress_pipeline."""

    _fields_ = (("filters", ctypes.POINTER(ctypes.c_int)), ("count", _size), ("element_size", _size))


_apply_filter = _FilterClass.from_address(plugin_info()).apply


_Memory = ctypes.c_uint8 * sys.maxsize  # a type for each size would be slow to make


def _memory_at(address: int, size: int) -> memoryview:
    return memoryview(_Memory.from_address(address))[:size]


def _fill_chunk(chunk: Bytes, values: Bytes, fill: Bytes) -> Bytes:
    """The padding of an edge chunk is what a reader sees once the dataset has grown."""
    chunk[tuple(map(slice, values.shape))] = values
    elements = chunk.view(f"V{fill.size}")  # NumPy is slow to repeat a short last axis
    for axis, length in enumerate(values.shape[:-1]):
        if length < chunk.shape[axis]:
            elements[(slice(None),) * axis + (slice(length, None),)] = fill.view(elements.dtype)
    return chunk


def encode_hcompress(values: Bytes, chunk: Shape, fill: Bytes, cd_values: Sequence[int]) -> bytes:
    """By the filter itself, so the bytes are those that H5Dwrite would store."""
    size = math.prod(chunk) * fill.size
    buffer, capacity = _pointer(_malloc(size)), _size(size)
    if not buffer.value:
        raise MemoryError
    try:
        memory = np.frombuffer(_memory_at(buffer.value, size), np.uint8)
        _fill_chunk(memory.reshape(*chunk, fill.size), values, fill)
        parameters = (ctypes.c_uint * len(cd_values))(*cd_values)
        stored_size = _apply_filter(0, len(cd_values), parameters, size, ctypes.byref(capacity), ctypes.byref(buffer))
        if not stored_size:
            raise OSError(last_error().decode(errors="replace"))
        return bytes(_memory_at(buffer.value, stored_size))
    finally:
        free(buffer)


def _encode(function: str, values: Bytes, dtype: np.dtype[Any] | str, how: int, options: dict[str, object]) -> bytes:
    whole, array = c_array(values.view(dtype)[..., 0])
    stored, size = _pointer(), _size()
    with c_options(options) if options else contextlib.nullcontext() as handle:
        arguments = ctypes.byref(array), handle, ctypes.c_int(how), ctypes.byref(stored), ctypes.byref(size)
        call(function, whole, whole.nbytes, *arguments)
    try:
        return bytes(_memory_at(stored.value or 0, size.value))
    finally:
        free(stored)


def _whole_chunk(values: Bytes, chunk: Shape, fill: Bytes) -> Bytes:
    if values.shape[:-1] == chunk and values.flags.c_contiguous:
        return values
    return _fill_chunk(np.empty((*chunk, fill.size), np.uint8), values, fill)


def encode_bounded(values: Bytes, chunk: Shape, fill: Bytes, floats: np.dtype[Any], **options: object) -> bytes:
    """For a dataset whose own filter is lossless, so that a chunk is never rounded again."""
    return _encode("hcompress_compress_chunk", _whole_chunk(values, chunk, fill), floats, 1, options)


def encode_gzip(
    values: Bytes, chunk: Shape, fill: Bytes, level: int, floats: np.dtype[Any] | None = None, **bound: object
) -> bytes:
    """As HDF5's shuffle and deflate. A bound needs the type of the floats."""
    elements = _whole_chunk(values, chunk, fill).reshape(-1, fill.size)
    return _encode("hcompress_deflate", elements, floats or f"V{fill.size}", level, bound)


def decode_hcompress(stored: bytes, size: int) -> Bytes:
    values = np.empty(size, np.uint8)
    call("hcompress_decompress", stored, len(stored), values, size)
    return values


def decode(filters: Sequence[Filter], skipped: int, stored: bytes, size: int) -> Bytes:
    """One chunk of a dataset that can_decode() accepts. `skipped` is its filter mask."""
    if filters[0].number != hcompress.FILTER_ID:
        numbers = (ctypes.c_int * len(filters))(*(item.number for item in filters))
        width = next((item.values[0] for item in filters if item.number == h5z.FILTER_SHUFFLE), 1)
        values, pipeline = np.empty(size, np.uint8), _Pipeline(numbers, len(filters), width)
        call("hcompress_inflate", stored, len(stored), ctypes.c_uint(skipped), ctypes.byref(pipeline), values, size)
        return values
    if not skipped & 1:
        return decode_hcompress(stored, size)
    if len(stored) != size:
        raise hcompress.DamagedError(f"damaged chunk: it holds {len(stored)} bytes where {size} were expected")
    return np.frombuffer(stored, np.uint8)


def can_decode(dataset: Dataset) -> bool:
    shuffles = (item.values for item in dataset.filters if item.number == h5z.FILTER_SHUFFLE)
    return (
        dataset.element.is_plain
        and dataset.compressor is not None
        and all(values == (dataset.element.size,) for values in shuffles)
        and hdf5.numbers("H5Pget_chunk_opts", dataset.properties) == (0,)  # else its edge chunks skip the filters
    )


@dataclass(frozen=True)
class Fetched:
    """A box of plain values that was read, and that any thread may decode."""

    dataset: Dataset
    box: Box
    plain: Bytes | None  # or else:
    chunks: Sequence[tuple[Box, int, bytes]] = ()  # each with its filter mask

    def pieces(self) -> Iterator[tuple[Box, Bytes]]:
        if self.plain is not None:
            yield self.box, self.plain
        for place, skipped, stored in self.chunks:
            try:
                values = decode(self.dataset.filters, skipped, stored, self.dataset.chunk_bytes)
            except (OSError, ValueError) as error:
                raise OSError(f"the chunk at {place.start}: {error}") from error
            shared = place.overlap(self.box)
            yield shared, values.reshape(*place.shape, -1)[shared.within(place)]

    def values(self) -> Bytes:
        if len(self.chunks) <= 1:
            return next(self.pieces())[1]
        values = np.empty((*self.box.shape, self.dataset.element.size), np.uint8)
        for box, piece in self.pieces():
            values[box.within(self.box)] = piece
        return values


def fetch(dataset: Dataset, box: Box) -> Fetched:
    """All chunks of the box must exist."""
    chunk = dataset.chunk
    least = _LEAST_THREADED_CHUNK_BYTES.get(dataset.compressor or 0, math.inf)
    if not chunk or dataset.chunk_bytes < least or not can_decode(dataset):
        return Fetched(dataset, box, dataset.read_plain(box))
    chunks = [(Box(corner, chunk), *dataset.id.read_direct_chunk(corner)) for corner in box.corners(chunk)]
    return Fetched(dataset, box, None, chunks)
