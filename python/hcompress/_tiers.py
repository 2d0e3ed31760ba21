"""The tiers for programs without HDF5, and the engine's run-time settings."""

import contextlib
import ctypes
import json
import os
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hcompress._buffers import c_array, empty_like_described
from hcompress._library import checked, free
from hcompress._options import _as_text, c_options

_pointer, _size, _text = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p
_put = checked("hcompress_put", _text, _text, _pointer, _size, _pointer, _pointer)
_get = checked("hcompress_get", _text, _text, _pointer, _pointer, _pointer)
_remove = checked("hcompress_remove", _text, _text)
_set_weights = checked("hcompress_set_weights", _text)
_analyze = checked("hcompress_analyze", _pointer, _size, _pointer, _pointer)
_reason_to_skip = checked("hcompress_reason_to_skip", _text, _text, _size, _pointer)

ConfigPath = str | os.PathLike[str] | None


def take_text(handed_out: ctypes.c_char_p) -> str:
    """Reads and frees a string from the C library."""
    try:
        return (handed_out.value or b"").decode(errors="replace")
    finally:
        free(handed_out)


def _c_names(config: ConfigPath, name: str) -> tuple[bytes | None, bytes]:
    encoded = os.fsencode(name)
    if b"\0" in encoded:
        raise ValueError("a name cannot hold a null character")
    return None if config is None else os.fsencode(config), encoded


def _c_data(data: ArrayLike) -> tuple[NDArray[Any], Any]:
    """The values, and a pointer to their description; none for bare bytes, whose type the engine infers."""
    if isinstance(data, bytes | bytearray):
        return np.frombuffer(data, np.uint8), None
    values, description = c_array(data)
    return values, ctypes.pointer(description)


def put(name: str, data: ArrayLike, *, config: ConfigPath = None, **options: Any) -> None:
    """Compresses an array, or bytes, into the tiers. It stays there, also for other processes, until remove().

    The options are those of Filter; without any, the configuration's apply. If the tiers lack room this raises OSError,
    and an earlier buffer of that name is still there.
    """
    values, description = _c_data(data)
    with c_options(options) if options else contextlib.nullcontext() as handle:
        _put(*_c_names(config, name), values.ctypes.data, values.nbytes, description, handle)


def get(name: str, *, config: ConfigPath = None) -> NDArray[Any]:
    """The array that put() was given; bytes come back as uint8. Raises KeyError if there is none."""
    data, size, text = _pointer(), _size(), _text()
    _get(*_c_names(config, name), ctypes.byref(data), ctypes.byref(size), ctypes.byref(text))
    memory = (ctypes.c_char * size.value).from_address(data.value or 0)
    # At exit the array may still be in use.
    weakref.finalize(memory, free, data).atexit = False  # type: ignore[misc]
    like = empty_like_described(json.loads(take_text(text)))
    return np.ndarray(like.shape, like.dtype, memory)


def remove(name: str, *, config: ConfigPath = None) -> None:
    """Frees the room of a buffer. Raises KeyError if there is none."""
    _remove(*_c_names(config, name))


def set_weights(weights: Mapping[str, float] | str | None) -> None:
    """Sets the weights for all that this process stages from now on, with put() or through the connector.

    They are a mapping such as {"compress": 1, "ratio": 2}, or "asynchronous", "archival" or "read_after_write". None
    restores those of the configuration and the datasets. The filter alone is not affected.
    """
    _set_weights(None if weights is None else _as_text(weights).encode())


def analyze(data: ArrayLike) -> dict[str, Any]:
    """The "format", "distribution", "type" and "shape" of an array. For bytes, the last two are inferred."""
    values, description = _c_data(data)
    text = _text()
    _analyze(values.ctypes.data, values.nbytes, description, ctypes.byref(text))
    return dict(json.loads(take_text(text)))


def reason_to_skip(dataset: str, size: int, config: ConfigPath) -> str:
    """Why the configuration has the connector leave this dataset alone; empty if it does not."""
    text = _text()
    _reason_to_skip(*_c_names(config, dataset), min(size, 2**64 - 1), ctypes.byref(text))
    return take_text(text)
