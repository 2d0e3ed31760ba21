"""Finds libhcompress, and turns its errors into exceptions."""

import ctypes
import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any


class DamagedError(ValueError):
    """The bytes are not, or no longer, what hcompress wrote."""


def _find_library() -> Path:
    """It is where HCOMPRESS_LIBRARY says, as in a checkout, or else inside the installed package."""
    path = Path(os.environ.get("HCOMPRESS_LIBRARY") or Path(__file__).parent / "lib" / "libhcompress.so")
    if not path.is_file():
        raise ImportError(f"{path} does not exist: install the package, or in a checkout use `./run exec python`")
    return path.resolve()


_LIBRARY_PATH = _find_library()
_EXCEPTIONS: dict[int, type[Exception]] = {-1: ValueError, -2: DamagedError, -3: MemoryError, -5: KeyError}

PLUGIN_PATH = str(_LIBRARY_PATH.parent / "hcompress" / "plugins")
"""The directory to put on HDF5_PLUGIN_PATH for other programs."""

library = ctypes.CDLL(str(_LIBRARY_PATH))


def declare(name: str, result: Any, *arguments: Any, source: ctypes.CDLL = library) -> Callable[..., Any]:
    """A C function with its types."""
    function = source[name]
    function.restype = result
    function.argtypes = arguments
    return function


_last_error = declare("hcompress_last_error", ctypes.c_char_p)
free = declare("hcompress_free", None, ctypes.c_void_p)


def checked(name: str, *arguments: Any, source: ctypes.CDLL = library) -> Callable[..., None]:
    """A C function that returns a status, as one that raises."""
    function = declare(name, ctypes.c_int, *arguments, source=source)

    def call(*values: Any) -> None:
        status = function(*values)
        if status < 0:
            raise _EXCEPTIONS.get(status, OSError)(_last_error().decode(errors="replace"))

    return call


def _names(function_name: str) -> list[str]:
    name_at = declare(function_name, ctypes.c_char_p, ctypes.c_size_t)
    return [name.decode() for name in itertools.takewhile(bool, map(name_at, itertools.count()))]


def codecs() -> list[str]:
    """The names that `codec=` takes."""
    return _names("hcompress_codec_name")


def transforms() -> list[str]:
    """The names that `transform=` takes."""
    return _names("hcompress_transform_name")
