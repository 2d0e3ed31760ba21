"""The datasets of a user's HDF5 file."""

from pathlib import Path

import h5py


def open_file(path: Path) -> h5py.File:
    """For reading, with a plainer error than HDF5's for the usual mistakes."""
    path.open("rb").close()
    if not h5py.is_hdf5(path):
        raise ValueError(f"{path} is not an HDF5 or NetCDF-4 file")
    try:
        return h5py.File(path, "r")
    except OSError as error:
        raise OSError(f"cannot open {path}: {error}") from error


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
