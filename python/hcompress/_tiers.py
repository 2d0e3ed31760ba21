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
from hcompress._library import ConfigPath, as_yaml, c_options, call, call_for_json, call_for_text, free, take_text


def _c_names(config: ConfigPath, name: str) -> tuple[str | None, str]:
    """Raises TypeError for a number, which C would take for an address."""
    return None if config is None else os.fsdecode(config), os.fsdecode(name)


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
        call("hcompress_put", *_c_names(config, name), values, values.nbytes, description, handle)


def get(name: str, *, config: ConfigPath = None) -> NDArray[Any]:
    """The array that put() was given; bytes come back as uint8. Raises KeyError if there is none."""
    data, size, text = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_char_p()
    call("hcompress_get", *_c_names(config, name), ctypes.byref(data), ctypes.byref(size), ctypes.byref(text))
    memory = (ctypes.c_char * size.value).from_address(data.value or 0)
    # At exit the array may still be in use.
    weakref.finalize(memory, free, data).atexit = False  # type: ignore[misc]
    like = empty_like_described(json.loads(take_text(text)))
    return np.ndarray(like.shape, like.dtype, memory)


def remove(name: str, *, config: ConfigPath = None) -> None:
    """Frees the room of a buffer. Raises KeyError if there is none."""
    call("hcompress_remove", *_c_names(config, name))


def set_weights(weights: Mapping[str, float] | str | None) -> None:
    """Sets the weights for all that this process stages from now on, with put() or through the connector.

    They are a mapping such as {"compress": 1, "ratio": 2}, or "asynchronous", "archival" or "read_after_write". None
    restores those of the configuration and the datasets. The filter alone is not affected.
    """
    call("hcompress_set_weights", None if weights is None else as_yaml(weights))


def analyze(data: ArrayLike) -> dict[str, Any]:
    """The "format", "distribution", "type" and "shape" of an array. For bytes, the last two are inferred."""
    values, description = _c_data(data)
    return dict(call_for_json("hcompress_analyze", values, values.nbytes, description))


def reason_to_skip(dataset: str, size: int, config: ConfigPath) -> str:
    """Why the configuration has the connector leave this dataset alone; empty if it does not."""
    return call_for_text("hcompress_reason_to_skip", config, dataset, min(size, 2**64 - 1))
