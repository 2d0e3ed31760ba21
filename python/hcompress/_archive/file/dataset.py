"""A dataset as it is stored: which parts of it exist, and their bytes."""

import array
import contextlib
import ctypes
import functools
import importlib
import math
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from h5py import h5d, h5o, h5p, h5s, h5z

import hcompress
from hcompress._archive.file import hdf5
from hcompress._archive.file.elements import Bytes, element_of, read_buffer
from hcompress._archive.file.geometry import Box, Shape, cell_count, grown
from hcompress._filter import BOUNDS
from hcompress._library import call_for

BLOCK_BYTES = 4 << 20
# Every build of HDF5 has these.
BUILT_IN_FILTERS = {
    h5z.FILTER_DEFLATE,
    h5z.FILTER_SHUFFLE,
    h5z.FILTER_FLETCHER32,
    h5z.FILTER_NBIT,
    h5z.FILTER_SCALEOFFSET,
}
_MOST_CHUNKS_A_CALL = 1024  # HDF5 takes kilobytes for each
_MOST_OBJECTS_A_BLOCK = 1 << 16
_CACHE_BYTES, _CACHE_SLOTS = 32 << 20, 521
_HEAD_BYTES = 64  # more than a pending marker takes


class Filter(NamedTuple):
    number: int
    flags: int
    values: tuple[int, ...]
    name: bytes

    def __str__(self) -> str:
        return self.name.decode(errors="replace").split(";")[0] or f"filter {self.number}"


def filters_of(properties: Any) -> list[Filter]:
    return [Filter(*properties.get_filter(i)) for i in range(properties.get_nfilters())]


def is_pending_marker(head: bytes) -> bool:
    try:
        call_for(ctypes.c_size_t, "hcompress_decompressed_size", head, len(head))
    except (OSError, ValueError) as error:
        return "hcompress drain" in str(error)
    return False


@functools.cache
def _access(cache_bytes: int) -> Any:
    access = h5p.create(h5p.DATASET_ACCESS)
    access.set_chunk_cache(_CACHE_SLOTS, cache_bytes, 1.0)
    return access


class Dataset:
    def __init__(self, file: Any, path: bytes) -> None:
        self.id = h5d.open(file, path, _access(0))
        self.name = path.decode(errors="backslashreplace")
        self.type = self.id.get_type()
        self.element = element_of(self.type)
        self.properties = self.id.get_create_plist()
        self.layout: int = self.properties.get_layout()
        self.chunk: Shape | None = self.properties.get_chunk() if self.layout == h5d.CHUNKED else None
        self.filters = filters_of(self.properties)
        self._file = file
        # Filtered plain values are read in whole chunks, and must have no cache: H5Ocopy would take a cached chunk
        # through its filters again, and overrun its buffer.
        self.has_cache = bool(self.chunk and not (self.filters and self.element.is_plain))
        if self.has_cache:
            self.id.close()
            self.id = h5d.open(file, path, _access(_CACHE_BYTES))

    @cached_property
    def space(self) -> Any:
        return self.id.get_space()

    @cached_property
    def whole(self) -> Box:
        shape = self.space.shape or ()
        return Box((0,) * len(shape), shape)

    @cached_property
    def stored_bytes(self) -> int:
        return 0 if self.is_elsewhere else int(self.id.get_storage_size())

    @property
    def footprint(self) -> int:
        """With its index of chunks."""
        return self.stored_bytes + int(h5o.get_info(self.id).meta_size.obj.index_size)

    @cached_property
    def is_elsewhere(self) -> bool:
        """Whether its values belong to other datasets or files, which must never be written to."""
        return bool(self.layout == h5d.VIRTUAL or self.properties.get_external_count())

    @cached_property
    def has_values(self) -> bool:
        return bool(self.stored_bytes and self.space.get_simple_extent_npoints())

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunk or ()) * self.element.size

    @cached_property
    def missing_filters(self) -> list[Filter]:
        if not all(h5z.filter_avail(item.number) for item in self.filters):
            with contextlib.suppress(ImportError):
                importlib.import_module("hdf5plugin")  # which registers the usual ones
        return [item for item in self.filters if not h5z.filter_avail(item.number)]

    @property
    def options(self) -> dict[str, Any] | None:
        """Those of our filter. None for those of a later release, whose chunks decode without them."""
        ours = (item.values for item in self.filters if item.number == hcompress.FILTER_ID)
        try:
            return next(map(hcompress.options_of, ours), {})
        except ValueError:
            return None

    @property
    def bound(self) -> dict[str, Any]:
        """The error bound that its values were rounded to, if any."""
        return {key: value for key, value in (self.options or {}).items() if key in BOUNDS}

    @cached_property
    def compressor(self) -> int | None:
        """Our filter or deflate, if these filters are ones whose work the connector does."""
        numbers = [item.number for item in self.filters]
        if numbers == [hcompress.FILTER_ID]:
            return hcompress.FILTER_ID
        if h5z.FILTER_FLETCHER32 in numbers:
            numbers.remove(h5z.FILTER_FLETCHER32)
        is_deflate = numbers in ([h5z.FILTER_DEFLATE], [h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE])
        return h5z.FILTER_DEFLATE if is_deflate else None

    @property
    def needs_plugin(self) -> bool:
        return any(item.number not in BUILT_IN_FILTERS for item in self.filters)

    @cached_property
    def chunk_count(self) -> int:
        return int(self.id.get_num_chunks()) if self.chunk and self.has_values else 0

    @cached_property
    def is_sparse(self) -> bool:
        return self.chunk is not None and self.chunk_count != cell_count(self.whole.shape, self.chunk)

    @cached_property
    def raw_bytes(self) -> int:
        """Of the parts that were written."""
        size = self.whole.size * self.element.size if self.has_values else 0
        return min(size, self.chunk_count * self.chunk_bytes) if self.chunk else size

    def corners(self) -> Iterator[Shape]:
        """Of the chunks that exist."""
        if not self.chunk or not self.has_values:
            return iter(())
        if not self.is_sparse:
            return self.whole.corners(self.chunk)
        listed = array.array("Q")
        self.id.chunk_iter(lambda chunk: listed.extend(chunk.chunk_offset))
        corners = np.unique(np.frombuffer(listed, np.uint64).reshape(-1, len(self.chunk)), axis=0)
        # HDF5 1.14 lists wrong coordinates where the one unlimited axis is not the first.
        if len(corners) == self.chunk_count and all(self._has_chunk(tuple(row.tolist())) for row in corners):
            return (tuple(row.tolist()) for row in corners)
        found = list(filter(self._has_chunk, self.whole.corners(self.chunk)))
        if len(found) != self.chunk_count:
            raise OSError(f"its index counts {self.chunk_count} chunks, but only {len(found)} can be found")
        return iter(found)

    def _has_chunk(self, corner: Shape) -> bool:
        if any(at >= length for at, length in zip(corner, self.whole.shape, strict=True)):
            return False
        size = ctypes.c_uint64()
        with contextlib.suppress(OSError):  # some versions answer for a missing chunk with an error
            hdf5.call("H5Dget_chunk_storage_size", self.id, np.array(corner, np.uint64), ctypes.byref(size))
        return size.value > 0

    def chunk_box(self, corner: Shape) -> Box:
        return self.whole.overlap(Box(corner, self.chunk or ()))

    def blocks(self, unit: Shape | None = None) -> Iterator[Box]:
        """The parts that were written, in boxes of whole units that fit in memory."""
        if not self.has_values:
            return
        most = BLOCK_BYTES // self.element.size
        if self.whole.size <= most and self.element.is_plain and not self.is_sparse:
            yield self.whole
            return
        if not self.element.is_plain:
            # What the elements point to has an unknown size, but it is all in the file.
            mean_size = self._file.get_filesize() * self.element.size // self.raw_bytes
            most = min(most, _MOST_OBJECTS_A_BLOCK, BLOCK_BYTES // max(1, mean_size))
        if unit is None:
            whole_chunks = self.chunk and self.filters and self.element.is_plain
            unit = self.chunk if self.chunk and whole_chunks else (1,) * len(self.whole.shape)
        if self.chunk and self.is_sparse:
            block = grown(unit, self.chunk, most)
            for corner in self.corners():
                yield from self.chunk_box(corner).cut(block)
        else:
            yield from self.whole.cut(grown(unit, self.whole.shape, most))

    def read_plain(self, box: Box) -> Bytes:
        values = np.empty((*box.shape, self.element.size), np.uint8)
        self._transfer("H5Dread", box, values)
        return values

    @contextlib.contextmanager
    def read(self, box: Box) -> Iterator[Bytes]:
        with read_buffer(self.type, self.element, box.shape) as values:
            self._transfer("H5Dread", box, values)
            yield values

    def write(self, box: Box, values: Bytes) -> None:
        self._transfer("H5Dwrite", box, values)

    def _transfer(self, function: str, box: Box, values: Bytes) -> None:
        if not box.shape or (
            box == self.whole and cell_count(box.shape, self.chunk or box.shape) <= _MOST_CHUNKS_A_CALL
        ):
            hdf5.call(function, self.id, self.type, hdf5.DEFAULT, hdf5.DEFAULT, hdf5.DEFAULT, values)
            return
        memory, selected = h5s.create_simple(box.shape), self.space.copy()
        chunk = self.chunk
        for part in box.cut(grown(chunk, box.shape, _MOST_CHUNKS_A_CALL * math.prod(chunk))) if chunk else [box]:
            memory.select_hyperslab(tuple(side.start for side in part.within(box)), part.shape)
            selected.select_hyperslab(part.start, part.shape)
            hdf5.call(function, self.id, self.type, memory, selected, hdf5.DEFAULT, values)

    @contextlib.contextmanager
    def fill_value(self) -> Iterator[Bytes]:
        with read_buffer(self.type, self.element, ()) as value:
            if self.properties.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED:
                hdf5.call("H5Pget_fill_value", self.properties, self.type, value)
            yield value

    def pending_chunks(self) -> int:
        """How many are still staged in the tiers. Only the head of each chunk is read."""
        if not self.has_values or self.compressor is None:
            return 0
        addresses = array.array("Q")
        # A chunk that skipped the filter holds raw values, which may look like anything.
        self.id.chunk_iter(lambda chunk: None if chunk.filter_mask else addresses.append(chunk.byte_offset))
        # Only some versions of HDF5 count the user block in a chunk's address.
        bases = {0, self._file.get_create_plist().get_userblock()}
        descriptor = self._file.get_vfd_handle()
        heads = (os.pread(descriptor, _HEAD_BYTES, base + address) for address in addresses for base in bases)
        return sum(map(is_pending_marker, heads))
