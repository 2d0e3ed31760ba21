"""What the files in a folder hold, whichever way they store it."""

import hashlib

import h5py
import numpy as np

FILTER_ID = 51267
# Dimension scales refer to each other by address, and netCDF names the library that made the file.
UNCOMPARED_ATTRIBUTES = {"DIMENSION_LIST", "REFERENCE_LIST", "_NCProperties"}


def digest(values):
    array = np.asarray(values)
    data = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    return f"{array.dtype} {array.shape} {hashlib.sha256(data).hexdigest()[:16]}"


def members(file):
    found = [file]
    file.visititems(lambda _, member: found.append(member))
    return found


def contents(folder):
    """A digest of every dataset and attribute, and of the raw values that a tool wrote to *.bin."""
    found = {path.name: digest(np.fromfile(path, "u1")) for path in folder.glob("*.bin")}
    for path in [*folder.glob("*.h5"), *folder.glob("*.nc")]:
        with h5py.File(path) as file:
            for member in members(file):
                place = f"{path.name}:{member.name}"
                if isinstance(member, h5py.Dataset):
                    found[place] = digest(member[()])
                for name in member.attrs.keys() - UNCOMPARED_ATTRIBUTES:
                    found[f"{place}@{name}"] = digest(member.attrs[name])
    return found


def datasets_with_our_filter(path):
    with h5py.File(path) as file:
        datasets = (member for member in members(file) if isinstance(member, h5py.Dataset))
        return {dataset.name for dataset in datasets if FILTER_ID in dataset.filter_ids}
