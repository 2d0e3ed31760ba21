"""The real arrays that the benchmarks run on, and how they are cut into chunks."""

import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

MIB = 1 << 20
CORPUS = Path(os.environ.get("HCOMPRESS_CORPUS", Path(__file__).resolve().parents[3] / "shared" / "corpus"))


def load_arrays(folder: Path | None = None) -> dict[str, np.ndarray]:
    """The largest dataset of each HDF5 file in the folder: by default the corpus, or else iris-sample-data's files."""
    folder = folder or CORPUS / "arrays"
    if not folder.is_dir() and folder == CORPUS / "arrays":
        import iris_sample_data

        print(f"No corpus at {CORPUS}: using the files of iris-sample-data.")
        folder = Path(iris_sample_data.path)
    arrays = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file() and h5py.is_hdf5(path)):
        with h5py.File(path) as file:
            objects = []
            file.visititems(lambda _, item, objects=objects: objects.append(item))
            datasets = [d for d in objects if isinstance(d, h5py.Dataset) and d.shape and not d.dtype.hasobject]
            largest = max(datasets, key=lambda dataset: dataset.nbytes, default=None)
            if largest is not None and largest.nbytes >= 64 << 10:
                arrays[path.stem] = largest[...]
    if not arrays:
        raise SystemExit(f"{folder} has no HDF5 file with a dataset of 64 KiB or more")
    return arrays


def load_fields(folder: Path | None = None) -> dict[str, np.ndarray]:
    """The corpus's larger fields and images, unless the data is the user's own."""
    return load_arrays(CORPUS / "fields") if folder is None and (CORPUS / "fields").is_dir() else {}


def numeric(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: array for name, array in arrays.items() if array.dtype.kind in "fiu"}


def chunk_shape(array: np.ndarray, limit: int = MIB) -> tuple[int, ...]:
    """The slowest axes are cut into equal parts until a chunk has at most `limit` bytes."""
    shape = list(array.shape)
    for axis, length in enumerate(array.shape):
        fitting = limit // (math.prod(shape[axis + 1 :]) * array.itemsize)
        shape[axis] = math.ceil(length / math.ceil(length / max(1, fitting)))
        if fitting:
            break
    return tuple(shape)


def chunks_of(array: np.ndarray, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    for corner in itertools.product(*(range(0, n, step) for n, step in zip(array.shape, shape, strict=True))):
        yield np.ascontiguousarray(array[tuple(slice(at, at + n) for at, n in zip(corner, shape, strict=True))])
