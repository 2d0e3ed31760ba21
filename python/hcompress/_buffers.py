"""Arrays in memory, without HDF5."""

import ast
import ctypes
import math
from collections.abc import Iterator
from ctypes import byref
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hcompress._conventions import fill_values, range_of, valid_range
from hcompress._filter import lossless
from hcompress._library import c_options, call, call_for_json, free

_size = ctypes.c_size_t
Bytes = bytes | bytearray | memoryview


class CArray(ctypes.Structure):
    """hcompress_array."""

    _fields_ = (("type", ctypes.c_char_p), ("rank", _size), ("shape", ctypes.POINTER(_size)), ("note", ctypes.c_char_p))


def _fields(dtype: np.dtype[Any], count: int = 1) -> Iterator[str]:
    """The C library's fields for `count` values of this type."""
    if dtype.itemsize * count == 0:
        return
    order, kind, size = dtype.str[0], dtype.kind, dtype.itemsize
    if dtype.subdtype is not None:
        yield from _fields(dtype.base, count * math.prod(dtype.shape))
    elif dtype.fields is not None and count == 1:
        covered = 0
        for member, offset, *_ in sorted(dtype.fields.values(), key=lambda field: field[1]):
            if offset >= covered:
                yield from _fields(np.dtype(f"V{offset - covered}"))
                yield from _fields(member)
                covered = offset + member.itemsize
        yield from _fields(np.dtype(f"V{size - covered}"))
    else:
        letter = {"b": "u", "c": "f", "m": "i", "M": "i", "U": "S"}.get(kind, kind)
        count, size = (2 * count, size // 2) if kind == "c" else (count, size)
        yield f"{count if count > 1 else ''}{order}{letter}{size}"


def c_array(array: ArrayLike) -> tuple[NDArray[Any], CArray]:
    """The values in C order, and their description."""
    values = np.asarray(array, order="C")
    if values.dtype.hasobject or values.dtype.itemsize == 0 or isinstance(array, np.ma.MaskedArray):
        raise ValueError("only plain arrays of fixed-size values can be compressed, not Python objects or masks")
    fields = ",".join(_fields(values.dtype))
    # Only a type that the fields do not spell out needs the note.
    plain = values.dtype.fields is None and fields == values.dtype.str
    note = None if plain else repr(np.lib.format.dtype_to_descr(values.dtype)).encode()
    return values, CArray(fields.encode(), values.ndim, (_size * values.ndim)(*values.shape), note)


def empty_like_described(description: dict[str, Any]) -> NDArray[Any]:
    """Room for what describe() spoke of. A chunk from a dataset has no type of its own, and gives bytes."""
    if "type" not in description:
        return np.empty(description["size"], np.uint8)
    try:
        dtype = np.lib.format.descr_to_dtype(ast.literal_eval(description["note"]))
    except (ValueError, SyntaxError, TypeError):
        dtype = np.dtype(description["type"])  # no note, or a C program's own
    if dtype.hasobject or dtype.itemsize * math.prod(description["shape"]) != description["size"]:
        raise ValueError(f"NumPy has no array of {description['size']} bytes with the type {description['type']}")
    return np.empty(description["shape"], dtype)


def _with_share_of_range(values: NDArray[Any], rel_error: float, options: dict[str, Any]) -> dict[str, Any]:
    if not 0 < rel_error < 1:
        raise ValueError("rel_error must be between 0 and 1")
    if values.dtype.kind != "f":
        raise ValueError(f"rel_error needs an array of floats, not of {values.dtype}")
    with c_options(options):  # which checks them
        fills = fill_values({"_FillValue": options.get("fill_value")}, values.dtype)
    low, high = range_of(values, fills, valid_range(options)) or (0, 0)
    if not (error := rel_error * high - rel_error * low):
        return lossless(options)
    return options | {"abs_error": min(error, float(options.get("abs_error") or math.inf)), "valid_range": (low, high)}


def compress(array: ArrayLike, priority: str = "balanced", *, rel_error: float | None = None, **options: Any) -> bytes:
    """The array, with its type and shape, as bytes. The options are those of Filter.

    rel_error is an abs_error as a share of the range of the valid values, which then stay within that range.
    """
    values, description = c_array(np.frombuffer(array, np.uint8) if isinstance(array, bytes) else array)
    if rel_error is not None:
        options = _with_share_of_range(values, rel_error, options)
    stored, size = ctypes.c_void_p(), _size()
    with c_options({"priority": priority, **options}) as handle:
        call("hcompress_compress", values, values.nbytes, byref(description), handle, byref(stored), byref(size))
    try:
        return bytes((ctypes.c_char * size.value).from_address(stored.value or 0))
    finally:
        free(stored)


def describe(data: Bytes) -> dict[str, Any]:
    """The sizes, transforms and codecs of compress()'s result, or of a chunk from read_direct_chunk().

    Raises DamagedError unless its checksums hold.
    """
    stored = np.frombuffer(data, np.uint8)
    return dict(call_for_json("hcompress_describe", stored, stored.size))


def decompress(data: Bytes) -> NDArray[Any]:
    """The array that compress() was given. Raises DamagedError rather than return a wrong value."""
    stored = np.frombuffer(data, np.uint8)
    array = empty_like_described(describe(data))
    call("hcompress_decompress", stored, stored.size, array, array.nbytes)
    return array
