"""A user's HDF5 files, and their datasets."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py

from hcompress._archive.file.netcdf import is_classic
from hcompress._archive.file.opening import is_data
from hcompress._archive.runtime import atomic_write
from hcompress.cli.output import size_text

LEAST_ARRAY_BYTES = 4096


def require_writable(path: Path) -> None:
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: its directory is missing or read-only")


def _data_under(folder: Path, with_classic: bool) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(atomic_write.PREFIX):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _data_under(path, with_classic)
        elif path.is_file() and is_data(path) and (with_classic or not (os.access(path, os.R_OK) and is_classic(path))):
            yield path


def files_among(paths: Sequence[Path], *, with_classic: bool = False) -> list[Path]:
    """Each folder stands for the HDF5 files in it, at any depth. A file with several names comes once."""
    found: dict[object, Path] = {}
    for path in paths:
        for file in _data_under(path, with_classic) if path.is_dir() else [path]:
            status = file.stat() if file.exists() else None
            found.setdefault((status.st_dev, status.st_ino) if status else file, file)
    if not found:
        raise ValueError(
            f"there is no HDF5 or NetCDF{'' if with_classic else '-4'} file in {', '.join(map(str, paths))}"
        )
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
