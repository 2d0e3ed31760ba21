"""Keyword arguments as the C library's options. The library does all the checking."""

import contextlib
import ctypes
from collections.abc import Iterator, Mapping

import numpy as np

from hcompress._library import checked, declare

_new = declare("hcompress_options_new", ctypes.c_void_p)
_free = declare("hcompress_options_free", None, ctypes.c_void_p)
_set = checked("hcompress_options_set", ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)


def _as_text(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {item}" for key, item in value.items()) + "}"
    if isinstance(value, np.ndarray | np.generic):
        return _as_text(value.tolist())  # a float32 prints fewer digits than its value has
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_as_text, value)) + "]"
    return str(value)


@contextlib.contextmanager
def c_options(options: Mapping[str, object]) -> Iterator[int]:
    """An hcompress_options with every option that is not None."""
    handle = _new()
    if not handle:
        raise MemoryError
    try:
        for key, value in options.items():
            if value is not None:
                _set(handle, key.encode(), _as_text(value).encode())
        yield handle
    finally:
        _free(handle)
