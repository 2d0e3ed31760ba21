"""The netCDF library, as the netCDF4 package has it. Its own interface converts text, and sets no filter by ID."""

import contextlib
import ctypes
import functools
import importlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcompress._archive.file.geometry import Box, Shape
from hcompress._library import c_argument

GLOBAL = -1
_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
_TYPES = dict(enumerate(map(np.dtype, ("i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8")), 1))
_MOST_NAME_BYTES = 257


def is_classic(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


@functools.cache
def library() -> ctypes.CDLL:
    try:
        found = ctypes.CDLL(importlib.import_module("netCDF4._netCDF4").__file__)
    except ImportError:
        raise OSError("NetCDF-3 files need the netCDF4 package: pip install 'hcompress[netcdf]'") from None
    found.nc_strerror.restype = ctypes.c_char_p
    return found


def call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*map(c_argument, arguments)):
        raise OSError(library().nc_strerror(status).decode())


def answer(name: str, *arguments: Any) -> int:
    """What the function returns through its last argument."""
    result = ctypes.c_int()
    call(name, *arguments, ctypes.byref(result))
    return result.value


def sizes(numbers: Shape) -> NDArray[np.uintp]:
    return np.array(numbers, np.uintp)


@dataclass(frozen=True)
class Attribute:
    name: bytes
    type: int
    content: bytes

    @property
    def values(self) -> NDArray[Any]:
        return np.frombuffer(self.content, _TYPES[self.type])


@dataclass(frozen=True)
class Variable:
    number: int
    name: bytes
    type: int
    dimensions: Shape
    shape: Shape
    attributes: tuple[Attribute, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        return _TYPES[self.type]

    @property
    def whole(self) -> Box:
        return Box((0,) * len(self.shape), self.shape)

    @property
    def raw_bytes(self) -> int:
        return self.whole.size * self.dtype.itemsize


@dataclass(frozen=True)
class Header:
    dimensions: tuple[tuple[bytes, int], ...]
    record_dimension: int  # or -1
    attributes: tuple[Attribute, ...]
    variables: tuple[Variable, ...]

    @property
    def all_attributes(self) -> list[Attribute]:
        return [*self.attributes, *(attribute for variable in self.variables for attribute in variable.attributes)]

    @property
    def least_classic_bytes(self) -> int:
        """Without padding."""
        dimensions = sum(len(name) + 8 for name, _ in self.dimensions)
        attributes = sum(len(one.name) + 12 + len(one.content) for one in self.all_attributes)
        return (
            32
            + dimensions
            + attributes
            + sum(len(one.name) + 28 + 4 * len(one.shape) + one.raw_bytes for one in self.variables)
        )


class File:
    """One without groups or types of its own."""

    def __init__(self, number: int) -> None:
        self.number = number

    @functools.cached_property
    def header(self) -> Header:
        name, length = ctypes.create_string_buffer(_MOST_NAME_BYTES), ctypes.c_size_t()
        dimensions, variables = [], []
        for number in range(answer("nc_inq_ndims", self.number)):
            call("nc_inq_dim", self.number, number, name, ctypes.byref(length))
            dimensions.append((name.value, length.value))
        for number in range(answer("nc_inq_nvars", self.number)):
            axes, kind = np.zeros(answer("nc_inq_varndims", self.number, number), np.intc), ctypes.c_int()
            count = answer("nc_inq_var", self.number, number, name, ctypes.byref(kind), None, axes)
            shape = tuple(dimensions[axis][1] for axis in axes)
            variables.append(
                Variable(number, name.value, kind.value, tuple(axes.tolist()), shape, self._attributes(number, count))
            )
        attributes = self._attributes(GLOBAL, answer("nc_inq_natts", self.number))
        return Header(tuple(dimensions), answer("nc_inq_unlimdim", self.number), attributes, tuple(variables))

    def _attributes(self, variable: int, count: int) -> tuple[Attribute, ...]:
        name, kind, length = ctypes.create_string_buffer(_MOST_NAME_BYTES), ctypes.c_int(), ctypes.c_size_t()
        found = []
        for number in range(count):
            call("nc_inq_attname", self.number, variable, number, name)
            call("nc_inq_att", self.number, variable, name, ctypes.byref(kind), ctypes.byref(length))
            content = ctypes.create_string_buffer(length.value * _TYPES[kind.value].itemsize)
            call("nc_get_att", self.number, variable, name, content)
            found.append(Attribute(name.value, kind.value, content.raw))
        return tuple(found)

    def read(self, variable: Variable, box: Box) -> NDArray[Any]:
        values = np.empty(box.shape, variable.dtype)
        call("nc_get_vara", self.number, variable.number, sizes(box.start), sizes(box.shape), values)
        return values

    def write(self, variable: Variable, box: Box, values: NDArray[Any]) -> None:
        call("nc_put_vara", self.number, variable.number, sizes(box.start), sizes(box.shape), values)


@contextlib.contextmanager
def opened(path: Path, function: str = "nc_open", mode: int = 0) -> Iterator[File]:
    """After an error the file stays open: closing could crash."""
    call("nc_set_chunk_cache", 1, 1, ctypes.c_float(1))  # each variable would keep 16 MiB
    file = File(answer(function, path.absolute(), mode))  # a relative path could pass for a URL
    yield file
    call("nc_close", file.number)


@contextlib.contextmanager
def opened_classic(path: Path) -> Iterator[File]:
    with opened(path) as file:
        # The library would read zeros.
        if (missing := file.header.least_classic_bytes - path.stat().st_size) > 0:
            raise OSError(f"it is cut short, by {missing:,} bytes or more")
        yield file
