"""Opens a user's file without changing it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import h5py

from hcompress._archive.file.netcdf import is_classic

_SUFFIXES = (".h5", ".hdf5", ".he5", ".nc", ".nc4")


def is_data(path: Path) -> bool:
    """HDF5 or NetCDF. So that it is reported, also one that is named like them and damaged, or cannot be read."""
    try:
        return path.suffix.lower() in _SUFFIXES or is_classic(path) or bool(h5py.is_hdf5(path))
    except (OSError, RuntimeError):
        return True


def require_hdf5(path: Path) -> None:
    """With a plainer error than HDF5's for the usual mistakes."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ValueError(f"{path} is not a regular file")
    if is_classic(path):
        raise ValueError(f"{path} is not an HDF5 or NetCDF-4 file, but classic NetCDF: `hcompress repack` converts it")
    if not h5py.is_hdf5(path):
        raise ValueError(f"{path} is not an HDF5 or NetCDF file")


@contextlib.contextmanager
def _no_plugins() -> Iterator[None]:
    """HDF5 tries each connector on a file that it cannot open, and ours would change the file to recover it."""
    directories = [h5py.h5pl.get(index) for index in range(h5py.h5pl.size())]
    for _ in directories:
        h5py.h5pl.remove(0)
    try:
        yield
    finally:
        for directory in directories:
            h5py.h5pl.append(directory)


def open_file(path: Path) -> h5py.File:
    """For reading."""
    require_hdf5(path)
    try:
        with _no_plugins():
            return h5py.File(path, "r")
    except OSError as error:
        unclosed = "already open for write" in str(error)
        remedy = "; if its writer used the connector and has ended, run `hcompress drain`" if unclosed else ""
        raise OSError(f"cannot open {path}: {error}{remedy}") from error
