"""Quantities, read as the configuration reads them. Bad text raises ValueError."""

import ctypes
import os

from hcompress._library import checked

_parse_size = checked("hcompress_parse_size", ctypes.c_char_p, ctypes.c_void_p)
_parse_bandwidth = checked("hcompress_parse_bandwidth", ctypes.c_char_p, ctypes.c_void_p)
_thread_count = checked("hcompress_thread_count", ctypes.c_void_p)


def parse_size(text: str) -> int:
    size = ctypes.c_uint64()
    _parse_size(os.fsencode(text), ctypes.byref(size))
    return size.value


def parse_bandwidth(text: str) -> float:
    """In bytes a second."""
    bandwidth = ctypes.c_double()
    _parse_bandwidth(os.fsencode(text), ctypes.byref(bandwidth))
    return bandwidth.value


def thread_count() -> int:
    """HCOMPRESS_THREADS, or else the cores that this process may use."""
    count = ctypes.c_size_t()
    _thread_count(ctypes.byref(count))
    return count.value
