"""What the Zarr codecs share: their options as JSON, and one chunk to bytes and back. It needs no Zarr package."""

import ctypes
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcompress._buffers import c_array
from hcompress._conventions import numbers
from hcompress._integration.netcdf import is_bounded
from hcompress._library import DamagedError, Json, c_options, call, call_for, free


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return _as_json(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, float) and not math.isfinite(value):
        # JSON has no such numbers. These are Zarr's words for them, which the library reads too.
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value if isinstance(value, int | float) else str(value)


def configuration(priority: str, options: Mapping[str, Any]) -> Json:
    """Filter's options as strict JSON, without those that are None. Raises ValueError for a bad one."""
    given = {key: _as_json(value) for key, value in {"priority": priority, **options}.items() if value is not None}
    with c_options(given):
        return given


def as_call(name: str, options: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in options.items())})"


def _floats_in(value: NDArray[Any]) -> Iterator[np.floating[Any]]:
    for name in value.dtype.names or ():
        yield from _floats_in(value[name])
    if value.dtype.kind in "fc":
        yield from (*value.real.flat, *value.imag.flat)


def keeping_exact(options: Json, array_fill: Any) -> Json:
    """The options with an array's own fill value, a NumPy scalar or None, among those that a bound spares."""
    if not is_bounded(options):
        return options
    given = numbers(options, "fill_value")
    fills = list(given)
    # Zero stays exact anyway. It is Zarr's default, and sparing it would leave all values near it unrounded.
    for fill in _floats_in(np.asarray(array_fill)):
        with np.errstate(over="ignore"):
            if fill != 0 and np.isfinite(fill) and fill not in np.array(fills, fill.dtype):
                fills.append(float(fill))
    return options if len(fills) == len(given) else options | {"fill_value": _as_json(fills)}


def encode(chunk: NDArray[Any], options: Json) -> bytes:
    """What the filter stores for these values. Any chunk may be rewritten, so a bound keeps to the grid."""
    values, description = c_array(chunk)
    stored, size, written_once = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_int(0)
    with c_options(options) as handle:
        source = values, values.nbytes, ctypes.byref(description)
        call("hcompress_compress_chunk", *source, handle, written_once, ctypes.byref(stored), ctypes.byref(size))
    try:
        return bytes((ctypes.c_char * size.value).from_address(stored.value or 0))
    finally:
        free(stored)


def decode(stored: NDArray[Any], expected_size: int | None = None) -> NDArray[np.uint8]:
    """The bytes of the values. `stored` must be contiguous."""
    size = call_for(ctypes.c_size_t, "hcompress_decompressed_size", stored, stored.nbytes)
    if expected_size not in (None, size):
        raise DamagedError(f"the chunk holds {size} bytes, but those of this array have {expected_size}")
    values = np.empty(size, np.uint8)
    call("hcompress_decompress", stored, stored.nbytes, values, size)
    return values
