"""The variables of an HDF5 or NetCDF file, in one form."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hcompress._archive.file import chunk_codec, hdf5, netcdf
from hcompress._archive.file.dataset import Dataset
from hcompress._archive.file.elements import attribute_values, digest
from hcompress._archive.file.geometry import Box, Shape
from hcompress._archive.file.object_graph import DATASET, GROUP, ObjectGraph
from hcompress._archive.file.opening import open_file
from hcompress._archive.repack.accuracy import own_fills, record_of
from hcompress._provenance import Record

_ONLY_A_DIMENSION = b"This is a netCDF dimension but not a netCDF variable"
_NETCDF_OWN = (
    "_NCProperties",
    "_nc3_strict",
    "_Netcdf4Dimid",
    "_Netcdf4Coordinates",
    "DIMENSION_LIST",
    "REFERENCE_LIST",
)


@dataclass(frozen=True)
class Variable:
    shape: Shape
    dtype: np.dtype[Any]
    unit: Shape  # to read at a time
    read: Callable[[Box], NDArray[Any]]
    record: Record
    own_fill: tuple[float, ...] = ()
    written: Callable[[], Iterator[Box]] | None = None  # if that is not all of it


@dataclass(frozen=True)
class Contents:
    variables: dict[str, Variable]
    attributes: dict[str, dict[str, Any]]  # of variables and groups
    links: dict[str, object]  # soft and external ones, and further hard ones


def _of_classic(file: netcdf.File) -> Contents:
    def attributes(listed: tuple[netcdf.Attribute, ...]) -> dict[str, Any]:
        return {_text(one.name): one.content if one.values.dtype.kind == "S" else one.values for one in listed}

    contents = Contents({}, {"/": attributes(file.header.attributes)}, {})
    for one in file.header.variables:
        name = f"/{_text(one.name)}"
        record = Record.of(contents.attributes.setdefault(name, attributes(one.attributes)))
        contents.variables[name] = Variable(
            one.shape, one.dtype, (1,) * len(one.shape), functools.partial(file.read, one), record
        )
    return contents


def _text(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


def _portable(value: Any, file: h5py.File) -> Any:
    """Equal for equal values of variable length in two files. A reference stands for its target's name."""
    if isinstance(value, h5py.Reference):
        try:
            target = file[value]
        except hdf5.FAILURES:
            return None
        is_region = isinstance(value, h5py.RegionReference)
        return target.name, is_region and hdf5.selection_of(h5py.h5r.get_region(value, target.id))
    if isinstance(value, np.ndarray | np.void):
        if not value.dtype.hasobject:
            return value.tobytes()
        return [_portable(item, file) for item in (value.ravel() if isinstance(value, np.ndarray) else value.item())]
    return value.tobytes() if isinstance(value, np.generic) else value


def _attributes(item: Any, file: h5py.File) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in item.attrs:
        if name in _NETCDF_OWN:
            continue
        try:
            value = item.attrs[name]
        except hdf5.FAILURES:  # NumPy has no such type
            with attribute_values(item.attrs.get_id(name)) as (element, values):
                value = digest(element, values, lambda *_: None)
        if isinstance(value, h5py.Empty):
            value = b"" if value.dtype.kind == "S" else np.empty(0, value.dtype)
        is_object = not isinstance(value, str | bytes) and np.asarray(value).dtype.hasobject
        found[name] = repr(_portable(value, file)) if is_object else value
    if isinstance(kind := found.get("CLASS"), bytes) and kind == b"DIMENSION_SCALE":
        found = {name: value for name, value in found.items() if name not in ("CLASS", "NAME")}
    return found


def _variable(file: h5py.File, path: bytes) -> Variable:
    dataset = Dataset(file.id, path)
    shape, size = dataset.whole.shape, dataset.element.size
    is_number = dataset.type.get_class() in (h5py.h5t.FLOAT, h5py.h5t.INTEGER) and size in (1, 2, 4, 8)
    is_number = is_number and dataset.id.dtype.itemsize == size
    dtype = dataset.id.dtype if is_number else np.dtype(f"V{size}" if dataset.element.is_plain else object)
    own = own_fills(dataset, dtype) if dtype.kind == "f" else ()
    is_sparse = dataset.is_sparse or not dataset.has_values

    # Opened anew, since a file may have more datasets than should be open at once.
    def read(box: Box) -> NDArray[Any]:
        opened = Dataset(file.id, path)
        if opened.space.get_simple_extent_type() == h5py.h5s.NULL:
            return np.empty(0, dtype)
        if dtype.hasobject:
            values = np.asarray(h5py.Dataset(opened.id)[(*box.within(opened.whole), ...)], opened.id.dtype)
            return np.array([repr(_portable(item, file)) for item in values.ravel()], object)
        raw = opened.read_plain(box) if is_sparse else chunk_codec.fetch(opened, box).values()
        return np.ascontiguousarray(raw).view(dtype).reshape(box.shape)

    written = (lambda: Dataset(file.id, path).blocks()) if is_sparse and not dataset.is_elsewhere else None
    return Variable(shape, dtype, dataset.chunk or (1,) * len(shape), read, record_of(dataset), own, written)


def _of_hdf5(file: h5py.File) -> Contents:
    graph, contents = ObjectGraph(file), Contents({}, {}, {})
    for node in graph.nodes:
        item, name = file[node.path], node.name.replace("/_nc4_non_coord_", "/")
        if node.kind == DATASET:
            if (
                "NAME" in item.attrs
                and isinstance(mark := item.attrs["NAME"], bytes)
                and mark.startswith(_ONLY_A_DIMENSION)
            ):
                continue
            contents.variables[name] = _variable(file, node.path)
        contents.attributes[name] = _attributes(item, file)
        for link in node.links if node.kind == GROUP else ():
            target = graph.nodes[link.target].path if link.kind == h5py.h5l.TYPE_HARD else link.target
            if target != (path := node.path_to(link.name)):
                contents.links[_text(path)] = link.kind, target
    return contents


@contextlib.contextmanager
def contents_of(path: Path) -> Iterator[Contents]:
    if path.is_file() and netcdf.is_classic(path):
        with netcdf.opened_classic(path) as classic:
            yield _of_classic(classic)
    else:
        with open_file(path) as file:
            yield _of_hdf5(file)
