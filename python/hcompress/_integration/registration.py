"""Registers the filter with every HDF5 library in the process, and hands it down to the processes that this starts.

Wheels such as h5py's, netCDF4's and PyTables' each bring their own. The plugin path would not do for them: one that has
started no longer reads it, and none loads a plugin in order to write.
"""

import ctypes
import functools
import multiprocessing
import os
from collections.abc import Iterator
from importlib.machinery import ExtensionFileLoader
from types import ModuleType
from typing import Any

import h5py
from h5py._objects import phil

from hcompress._filter import plugin_info
from hcompress._library import PLUGIN_PATH, declare
from hcompress._plugin_path import plugin_path

# VTK renames the functions of its copy.
_REGISTER_NAMES = (b"H5Zregister", b"vtkhdf5_H5Zregister")
_Register = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)

_program = ctypes.CDLL(None)
_dlopen = declare("dlopen", ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int, source=_program)
_dlsym = declare("dlsym", ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p, source=_program)
_dlclose = declare("dlclose", ctypes.c_int, ctypes.c_void_p, source=_program)
_served: set[int] = set()  # by the address of their H5Zregister


def _register_through(path: bytes | None) -> None:
    """With the HDF5 that a loaded library is, holds or links, under whatever name. None stands for the program."""
    if not (handle := _dlopen(path, os.RTLD_LAZY | os.RTLD_NOLOAD)):
        return
    found = {_dlsym(handle, name) for name in _REGISTER_NAMES} - {None} - _served
    if not found:
        _dlclose(handle)  # otherwise it stays open, so that the address remains that library's
    for address in found:
        _served.add(address)
        _Register(address)(plugin_info())


def _loaded_libraries() -> Iterator[bytes | None]:
    yield None
    try:
        with open("/proc/self/maps", "rb") as maps:
            mappings = [line.rstrip(b"\n").split(maxsplit=5) for line in maps]
    except OSError:
        return
    yield from {fields[5] for fields in mappings if len(fields) > 5 and b"x" in fields[1] and fields[5][:1] == b"/"}


def register() -> None:
    """Gives the filter to each HDF5 library that is loaded. Importing the package does this, also for later ones."""
    with phil:
        h5py.h5z.register_filter(plugin_info())
        _served.clear()  # a library forgets its filters at H5close
        for path in _loaded_libraries():
            _register_through(path)


def register_with_later_libraries() -> None:
    """Python has no event for a library that was loaded, so this wraps its two ways to load one."""
    run_extension, open_library = ExtensionFileLoader.exec_module, ctypes.CDLL.__init__

    @functools.wraps(run_extension)
    def exec_module(self: ExtensionFileLoader, module: ModuleType) -> None:
        run_extension(self, module)
        _register_through(os.fsencode(self.path))

    @functools.wraps(open_library)
    def init(self: ctypes.CDLL, *arguments: Any, **options: Any) -> None:
        open_library(self, *arguments, **options)
        if self._name:
            _register_through(os.fsencode(self._name))

    ExtensionFileLoader.exec_module = exec_module  # type: ignore[method-assign]
    ctypes.CDLL.__init__ = init  # type: ignore[method-assign]


class _ImportOnArrival:
    """Unpickling one imports the package."""


def export_to_subprocesses() -> None:
    """Any program can then read through the plugin path. Python's workers also compress what they write."""
    if ":" not in PLUGIN_PATH:
        os.environ["HDF5_PLUGIN_PATH"] = plugin_path(os.fsdecode(h5py.h5pl.get(i)) for i in range(h5py.h5pl.size()))
    # Each Process inherits these settings, and is pickled with them for spawn and forkserver. Dask and joblib use it.
    getattr(multiprocessing.current_process(), "_config", {})["hcompress"] = _ImportOnArrival()
