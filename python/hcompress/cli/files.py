"""A user's HDF5 files, and their datasets."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py

from hcompress._archive.runtime import atomic_write
from hcompress.cli.output import size_text

LEAST_ARRAY_BYTES = 4096
_SUFFIXES = (".h5", ".hdf5", ".he5", ".nc", ".nc4")


def _is_classic_netcdf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == b"CDF"


def require_hdf5(path: Path) -> None:
    """With a plainer error than HDF5's for the usual mistakes."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ValueError(f"{path} is not a regular file")
    is_classic_netcdf = _is_classic_netcdf(path)
    if not h5py.is_hdf5(path):
        remedy = ", but classic NetCDF: `nccopy -k nc4` converts it" if is_classic_netcdf else ""
        raise ValueError(f"{path} is not an HDF5 or NetCDF-4 file{remedy}")


def require_writable(path: Path) -> None:
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: its directory is missing or read-only")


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


def files_under(folder: Path, others: list[Path], but: Path | None = None) -> Iterator[Path]:
    """The HDF5 files at any depth, in a fixed order. All else is added to `others`, as are links to folders."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(atomic_write.PREFIX) or (but and path.is_dir() and atomic_write.is_same(path, but)):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from files_under(path, others, but)
        elif path.is_file() and _may_be_hdf5(path):
            yield path
        else:
            others.append(path)


def _may_be_hdf5(path: Path) -> bool:
    """A file that cannot be read, or whose head is damaged, is then reported and not passed over."""
    try:
        if path.suffix.lower() not in _SUFFIXES:
            return bool(h5py.is_hdf5(path))
        return not _is_classic_netcdf(path)
    except (OSError, RuntimeError):
        return True


def files_among(paths: Sequence[Path]) -> list[Path]:
    """Each folder stands for the HDF5 files in it. A file with several names comes once."""
    found: dict[str, Path] = {}
    for path in paths:
        for file in files_under(path, []) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    if not found:
        raise ValueError(f"there is no HDF5 or NetCDF-4 file in {', '.join(map(str, paths))}")
    return list(found.values())


def size_of(path: Path) -> int:
    """0 where there is no such file: whoever opens it says so."""
    return path.stat().st_size if os.path.isfile(path) else 0


def datasets_of(file: h5py.File) -> list[h5py.Dataset]:
    """Each once, however many links it has. Other files are not followed."""
    names: list[bytes] = []

    def note(name: bytes, info: h5py.h5o.ObjInfo) -> None:
        if info.type == h5py.h5o.TYPE_DATASET:
            names.append(name)

    h5py.h5o.visit(file.id, note, info=True)
    return [file[name] for name in names]


def path_of(dataset: h5py.Dataset) -> str:
    return str(h5py.h5i.get_name(dataset.id).decode(errors="backslashreplace"))


def has_plain_values(dataset: h5py.Dataset) -> bool:
    """Whether NumPy has a fixed-size type for the elements."""
    try:
        return not dataset.dtype.hasobject
    except (TypeError, ValueError):
        return False


def arrays_of(file: h5py.File) -> list[h5py.Dataset]:
    """The datasets that are worth measuring on; at least one."""
    found = [d for d in datasets_of(file) if has_plain_values(d) and d.shape and d.nbytes >= LEAST_ARRAY_BYTES]
    if not found:
        raise ValueError(
            f"{file.filename} has no dataset of fixed-size values and {size_text(LEAST_ARRAY_BYTES)} or more"
        )
    return found
