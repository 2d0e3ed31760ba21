"""Finds libhcompress and calls its C functions. The library does all the checking."""

import contextlib
import ctypes
import itertools
import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

ConfigPath = str | os.PathLike[str] | None
Json = dict[str, Any]


class DamagedError(ValueError):
    """The bytes are not, or no longer, what hcompress wrote."""


def _find_library() -> Path:
    """It is where HCOMPRESS_LIBRARY says, as in a checkout, or else where it was installed with this package."""
    package = Path(__file__).parent
    # A wheel has it inside. conda and Spack have it in the lib of lib/python3.x/site-packages.
    places = [package / "lib" / "libhcompress.so", package.parent.parent.parent / "libhcompress.so.0"]
    if chosen := os.environ.get("HCOMPRESS_LIBRARY"):
        places = [Path(chosen)]
    for path in places:
        if path.is_file():
            return path.resolve()
    raise ImportError(f"{places[0]} does not exist: install the package, or in a checkout use `./run exec python`")


_LIBRARY_PATH = _find_library()
_EXCEPTIONS: dict[int, type[Exception]] = {-1: ValueError, -2: DamagedError, -3: MemoryError, -5: KeyError}

PLUGIN_PATH = str(_LIBRARY_PATH.parent / "hcompress" / "plugins")
"""The directory to put on HDF5_PLUGIN_PATH for other programs."""
CONNECTOR_PATH = Path(PLUGIN_PATH) / "libhcompress_connector.so"

library = ctypes.CDLL(str(_LIBRARY_PATH))


def declare(name: str, result: Any, *arguments: Any, source: ctypes.CDLL = library) -> Callable[..., Any]:
    """A C function that returns something other than a status."""
    function = source[name]
    function.restype = result
    function.argtypes = arguments
    return function


last_error = declare("hcompress_last_error", ctypes.c_char_p)
free = declare("hcompress_free", None, ctypes.c_void_p)


def c_argument(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    if isinstance(value, str | os.PathLike):
        if b"\0" in (encoded := os.fsencode(value)):
            raise ValueError("a name cannot hold a null character")
        return encoded
    return ctypes.c_size_t(value) if isinstance(value, int) else value


def call(name: str, *arguments: Any, source: ctypes.CDLL = library) -> None:
    """Calls a C function that returns a status, and raises its error. Arrays go as pointers, integers as size_t."""
    status = getattr(source, name)(*map(c_argument, arguments))
    if status < 0:
        raise _EXCEPTIONS.get(status, OSError)(last_error().decode(errors="replace"))


def call_for(result_type: Any, name: str, *arguments: Any) -> Any:
    """The number that the function returns through its last argument."""
    result = result_type()
    call(name, *arguments, ctypes.byref(result))
    return result.value


def call_for_text(name: str, *arguments: Any, source: ctypes.CDLL = library) -> str:
    text = ctypes.c_char_p()
    call(name, *arguments, ctypes.byref(text), source=source)
    return take_text(text)


def call_for_json(name: str, *arguments: Any, source: ctypes.CDLL = library) -> Any:
    return json.loads(call_for_text(name, *arguments, source=source))


def take_text(handed_out: ctypes.c_char_p) -> str:
    """Reads and frees a string from the library."""
    try:
        return (handed_out.value or b"").decode(errors="replace")
    finally:
        free(handed_out)


@contextlib.contextmanager
def c_object(kind: str) -> Iterator[ctypes.c_void_p]:
    """An hcompress_options or an hcompress_profiler."""
    handle = ctypes.c_void_p(declare(f"{kind}_new", ctypes.c_void_p)())
    if not handle:
        raise MemoryError
    try:
        yield handle
    finally:
        declare(f"{kind}_free", None, ctypes.c_void_p)(handle)


def as_yaml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {item}" for key, item in value.items()) + "}"
    if isinstance(value, np.ndarray | np.generic):
        return as_yaml(value.tolist())  # a float32 prints fewer digits than its value has
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_yaml, value)) + "]"
    return str(value)


@contextlib.contextmanager
def c_options(options: Mapping[str, object]) -> Iterator[ctypes.c_void_p]:
    """With every option that is not None."""
    with c_object("hcompress_options") as handle:
        for key, value in options.items():
            if value is not None:
                call("hcompress_options_set", handle, key, as_yaml(value))
        yield handle


def thread_count() -> int:
    """HCOMPRESS_THREADS, or else the cores that this process may use."""
    return int(call_for(ctypes.c_size_t, "hcompress_thread_count"))


def _names(function_name: str) -> list[str]:
    name_at = declare(function_name, ctypes.c_char_p, ctypes.c_size_t)
    return [name.decode() for name in itertools.takewhile(bool, map(name_at, itertools.count()))]


def codecs() -> list[str]:
    """The names that `codec=` takes."""
    return _names("hcompress_codec_name")


def transforms() -> list[str]:
    """The names that `transform=` takes."""
    return _names("hcompress_transform_name")
