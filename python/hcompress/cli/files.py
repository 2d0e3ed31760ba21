"""A user's HDF5 files, and their datasets."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py

from hcompress._archive import drafts


def require_hdf5(path: Path) -> None:
    """With a plainer error than HDF5's for the usual mistakes."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ValueError(f"{path} is not a regular file")
    path.open("rb").close()
    if not h5py.is_hdf5(path):
        raise ValueError(f"{path} is not an HDF5 or NetCDF-4 file")


def open_file(path: Path) -> h5py.File:
    """For reading."""
    require_hdf5(path)
    try:
        return h5py.File(path, "r")
    except OSError as error:
        raise OSError(f"cannot open {path}: {error}") from error


def files_under(folder: Path, but: Path | None = None) -> Iterator[Path]:
    """The HDF5 files at any depth, in a fixed order. Links to folders are not followed."""

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not (but and Path(parent, name).resolve() == but.resolve()))
        for name in sorted(name for name in names if not name.startswith(drafts.PREFIX)):
            path = Path(parent, name)
            # One that cannot be read is listed, so that it is reported.
            if path.is_file() and (not os.access(path, os.R_OK) or h5py.is_hdf5(path)):
                yield path


def files_among(paths: Sequence[Path]) -> list[Path]:
    """Each folder stands for the HDF5 files in it. A file with several names comes once."""
    found: dict[str, Path] = {}
    for path in paths:
        for file in files_under(path) if path.is_dir() else [path]:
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
