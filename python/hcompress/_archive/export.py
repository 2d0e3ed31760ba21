"""Saves a file's staged chunks to a new file, for when its own metadata did not survive."""

from pathlib import Path

import h5py
import numpy as np

from hcompress._archive.file.chunk_codec import GZIP_LEVELS
from hcompress._archive.file.geometry import cell_count
from hcompress._archive.runtime.atomic_write import sync, temporary_beside
from hcompress._filter import FILTER_ID
from hcompress._library import ConfigPath, Json
from hcompress._staging import for_each_staged_chunk

SAVED_CHUNKS = "hcompress_saved_chunks"


class _Export:
    def __init__(self, out: h5py.File) -> None:
        self.out = out
        self.names: dict[str, str] = {}
        self.saved: dict[str, dict[tuple[int, ...], bool]] = {}  # whether that version was acknowledged
        self.lost: list[Json] = []

    def _create(self, chunk: Json) -> str:
        name = chunk["dataset"] or "/unnamed"
        while name in self.out:
            name += "_"
        kind = h5py.h5t.decode(bytes(chunk["type"]))
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_chunk(tuple(chunk["chunk_shape"]))
        for number in chunk["filters"] or [FILTER_ID]:
            flags = h5py.h5z.FLAG_MANDATORY if number == h5py.h5z.FILTER_FLETCHER32 else h5py.h5z.FLAG_OPTIONAL
            properties.set_filter(number, flags, (GZIP_LEVELS["balanced"],) * (number == h5py.h5z.FILTER_DEFLATE))
        if chunk["fill"] and kind.dtype.kind in "iuf" and kind.dtype.itemsize == len(chunk["fill"]):
            properties.set_fill_value(np.frombuffer(bytes(chunk["fill"]), kind.dtype))
        space = h5py.h5s.create_simple(tuple(chunk["shape"]), (h5py.h5s.UNLIMITED,) * len(chunk["shape"]))
        self.out[name] = h5py.Dataset(h5py.h5d.create(self.out.id, None, kind, space, dcpl=properties))
        self.saved[name] = {}
        return str(name)

    def take(self, chunk: Json, stored: bytes) -> None:
        key = str((chunk["file"], chunk["token"]))
        if key not in self.names:
            self.names[key] = self._create(chunk)
        name, start = self.names[key], tuple(chunk["start"])
        if not stored:
            region = {"dataset": name, "start": chunk["start"], "count": chunk["chunk_shape"]}
            self.lost.append(region | {"cause": "no replica of it can be read"})
        elif not self.saved[name].get(start):
            dataset = self.out[name]
            dataset.id.set_extent(tuple(map(max, dataset.shape, chunk["shape"])))
            dataset.id.write_direct_chunk(start, stored)
            self.saved[name][start] = chunk["acknowledged"]

    def finish(self) -> Json:
        datasets = []
        for name, saved in self.saved.items():
            dataset = self.out[name]
            total = cell_count(dataset.shape, dataset.chunks)
            if len(saved) < total:
                dataset.attrs[SAVED_CHUNKS] = np.array(sorted(saved), np.uint64).reshape(-1, dataset.ndim)
            datasets.append({"dataset": name, "saved_chunks": len(saved), "chunks": total})
        return {"datasets": datasets, "missing": self.lost}


def export(file: Path, new: Path, config: ConfigPath = None) -> Json:
    """The staged data stays. A dataset that is not whole gets the starts of the chunks that it has as an attribute."""
    if new.exists():
        raise FileExistsError(f"{new} exists already")
    with temporary_beside(new) as temporary:
        # Older formats have no room for a large attribute.
        with h5py.File(temporary, "w", libver=("v108", "latest")) as out:
            saving = _Export(out)
            for_each_staged_chunk(file, config, saving.take)
            report = saving.finish()
        if not report["datasets"]:
            raise ValueError(f"nothing is staged for {file}")
        sync(temporary)
        temporary.rename(new)
    return report
