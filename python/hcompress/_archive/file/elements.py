"""Values of any datatype, in the datatype's own representation, so that nothing is converted."""

import contextlib
import ctypes
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
from h5py import h5s, h5t
from numpy.typing import NDArray

from hcompress._archive.file import hdf5

Bytes = NDArray[np.uint8]  # the last axis runs over the bytes of one element


class Kind(Enum):
    PLAIN = auto()
    STRING = auto()
    SEQUENCE = auto()
    OBJECT_REFERENCE = auto()
    REGION_REFERENCE = auto()
    OPAQUE_REFERENCE = auto()  # H5R_ref_t


@dataclass(frozen=True)
class Part:
    kind: Kind
    offset: int
    size: int
    items: "Element | None" = None  # of a sequence
    text_format: tuple[int, int] | None = None  # of a string, which HDF5 ignores when it compares types


@dataclass(frozen=True)
class Element:
    size: int
    parts: tuple[Part, ...]

    @property
    def is_plain(self) -> bool:
        """Whether its bytes mean the same in any file."""
        return all(part.kind is Kind.PLAIN for part in self.parts)

    @property
    def has_references(self) -> bool:
        return any(
            part.items.has_references if part.items else part.kind not in (Kind.PLAIN, Kind.STRING)
            for part in self.parts
        )


def element_of(datatype: Any) -> Element:
    size, kind = datatype.get_size(), datatype.get_class()
    whole = Part(Kind.PLAIN, 0, size)
    members: list[tuple[int, Element]] = []
    if kind == h5t.COMPOUND:
        indices = range(datatype.get_nmembers())
        members = [(datatype.get_member_offset(i), element_of(datatype.get_member_type(i))) for i in indices]
    elif kind == h5t.ARRAY:
        item = element_of(datatype.get_super())
        members = [] if item.is_plain else [(offset, item) for offset in range(0, size, item.size)]
    elif kind == h5t.VLEN:
        whole = Part(Kind.SEQUENCE, 0, size, items=element_of(datatype.get_super()))
    elif kind == h5t.STRING and datatype.is_variable_str():
        whole = Part(Kind.STRING, 0, size, text_format=(datatype.get_cset(), datatype.get_strpad()))
    elif kind == h5t.REFERENCE and datatype == h5t.STD_REF_OBJ:
        whole = Part(Kind.OBJECT_REFERENCE, 0, size)
    elif kind == h5t.REFERENCE:
        whole = Part(Kind.REGION_REFERENCE if datatype == h5t.STD_REF_DSETREG else Kind.OPAQUE_REFERENCE, 0, size)
    if all(member.is_plain for _, member in members):
        return Element(size, (whole,))
    parts = [replace(part, offset=offset + part.offset) for offset, member in members for part in member.parts]
    return Element(size, tuple(sorted(parts, key=lambda part: part.offset)))


@contextlib.contextmanager
def read_buffer(datatype: Any, element: Element, shape: tuple[int, ...]) -> Iterator[Bytes]:
    """A buffer to read into. What HDF5 allocates for its strings, sequences and references is freed afterwards."""
    values = np.zeros((*shape, element.size), np.uint8)
    try:
        yield values
    finally:
        if values.size and not element.is_plain:
            hdf5.call("H5Treclaim", datatype, h5s.create_simple((values.size // element.size,)), hdf5.DEFAULT, values)


@contextlib.contextmanager
def attribute_values(attribute: Any) -> Iterator[tuple[Element, Bytes]]:
    datatype = attribute.get_type()
    element = element_of(datatype)
    with read_buffer(datatype, element, (attribute.get_space().get_simple_extent_npoints(),)) as values:
        if values.size:
            hdf5.call("H5Aread", attribute, datatype, values)
        yield element, values


def columns(element: Element, values: Bytes) -> Iterator[tuple[Part, Bytes]]:
    """Views of each part of the elements, and then of each part of the items that their sequences hold."""
    rows = values.reshape(-1, element.size)
    for part in element.parts:
        column = rows[:, part.offset : part.offset + part.size]
        yield part, column
        if part.items:
            for length, address in _pointers(column).tolist():
                if length:
                    items = (ctypes.c_uint8 * (length * part.items.size)).from_address(address)
                    yield from columns(part.items, np.frombuffer(items, np.uint8))


def _pointers(column: Bytes) -> NDArray[np.uintp]:
    return np.ascontiguousarray(column).view(np.uintp)


def digest(element: Element, values: Bytes, meaning_of: Callable[[Kind, Bytes], object]) -> bytes:
    """Equal for equal values in two files. `meaning_of` says what one reference points to."""
    summary = hashlib.sha256()
    for part, column in columns(element, values):
        if part.kind is Kind.PLAIN:
            summary.update(column.tobytes())
        elif part.kind is Kind.SEQUENCE:
            summary.update(_pointers(column)[:, 0].tobytes())
        elif part.kind is Kind.STRING:
            strings = (ctypes.c_char_p * len(column)).from_buffer_copy(column.tobytes())
            summary.update(repr(strings[:]).encode())
        else:
            summary.update(repr([meaning_of(part.kind, reference) for reference in column]).encode())
    return summary.digest()
