"""Gives the filter to netCDF4, whenever that is imported. Its wheel has an HDF5 of its own, apart from h5py's."""

import ctypes
import functools
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType

from hcompress._filter import _plugin_info

_EXTENSION = "netCDF4._netCDF4"


@functools.cache
def netcdf_libraries() -> ctypes.CDLL:
    """The NetCDF and HDF5 libraries of an imported netCDF4: a handle also finds the symbols of its dependencies."""
    return ctypes.CDLL(sys.modules[_EXTENSION].__file__)


def _register() -> None:
    register = getattr(netcdf_libraries(), "H5Zregister", None)
    if register is None or register(ctypes.c_void_p(_plugin_info())) < 0:
        warnings.warn("hcompress cannot reach netCDF4's HDF5: set HDF5_PLUGIN_PATH with `hcompress env`", stacklevel=1)


class _RegisteringLoader(ExtensionFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _register()


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None, /) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == _EXTENSION else None
        if spec is None or not isinstance(spec.loader, ExtensionFileLoader):
            return None
        spec.loader = _RegisteringLoader(name, spec.loader.path)
        return spec


def register_with_netcdf() -> None:
    """Importing netCDF4 here would slow down every program that has no use for it."""
    if _EXTENSION in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _Finder())
