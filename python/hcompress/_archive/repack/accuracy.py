"""Which datasets may be rounded, and whether a rounded one keeps its bound."""

import posixpath
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hcompress._archive.file import hdf5
from hcompress._archive.file.dataset import Dataset
from hcompress._archive.file.elements import Bytes
from hcompress._archive.file.object_graph import ObjectGraph

# Attributes by which CF and NeXus name the coordinates of a variable.
_NAMING_ATTRIBUTES = ("coordinates", "bounds", "climatology", "formula_terms", "node_coordinates", "axes")
_COORDINATE_NAMES = ("time", "lat", "latitude", "lon", "longitude")
_COORDINATE_WORDS = {
    "CLASS": {"dimension_scale"},
    "standard_name": {"time", "latitude", "longitude", "grid_latitude", "grid_longitude"}
    | {"projection_x_coordinate", "projection_y_coordinate"},
    "units": {
        f"degree{plural}{direction}" for plural in ("", "s") for direction in ("_north", "_east", "_n", "_e", "n", "e")
    },
}


def _attribute(item: Any, name: str) -> NDArray[Any]:
    try:
        return np.ravel(item.attrs.get(name, []))
    except hdf5.FAILURES:
        return np.empty(0)  # NumPy has no such type, so it follows no convention


def _words(item: Any, name: str) -> list[str]:
    texts = [text.decode(errors="replace") if isinstance(text, bytes) else text for text in _attribute(item, name)]
    joined = " ".join(text for text in texts if isinstance(text, str))
    return joined.replace(":", " ").replace(",", " ").split()


def _numbers(item: Any, name: str) -> list[float]:
    values = _attribute(item, name)
    if values.dtype.kind in "fiu":
        return list(map(float, values))
    try:
        return list(map(float, _words(item, name)))
    except ValueError:
        return []


def coordinates_of(graph: ObjectGraph) -> set[int]:
    """The numbers of the dimension scales, of what other variables name as coordinates, and of the like."""
    found: set[int] = set()
    named: set[str] = set()
    for node in graph.nodes:
        if not node.path:
            continue
        item = graph.file[node.path]
        named.update(posixpath.basename(word) for name in _NAMING_ATTRIBUTES for word in _words(item, name))
        marked = any(words & {word.lower() for word in _words(item, name)} for name, words in _COORDINATE_WORDS.items())
        if marked or "axis" in item.attrs:
            found.add(node.number)
    # In any group: CF also searches a variable's ancestors and their other children.
    links = (link for node in graph.nodes for link in node.links if link.kind == h5py.h5l.TYPE_HARD)
    names = ((link.target, link.name.decode(errors="replace")) for link in links)
    return found | {target for target, name in names if name in named or name.lower() in _COORDINATE_NAMES}


def float_type(dataset: Dataset) -> np.dtype[Any] | None:
    """Of a dataset of IEEE floats."""
    if dataset.type.get_class() != h5py.h5t.FLOAT:
        return None
    types = (np.dtype(f"{order}f{size}") for order in "<>" for size in (2, 4, 8))
    return next((dtype for dtype in types if h5py.h5t.py_create(dtype) == dataset.type), None)


@dataclass(frozen=True)
class Bound:
    dtype: np.dtype[Any]
    abs_error: float | None
    significant_bits: int | None
    fill_values: tuple[float, ...]
    valid_range: tuple[float, float] | None  # readers mask what lies outside

    @classmethod
    def of(cls, dataset: Dataset, dtype: np.dtype[Any], abs_error: float | None, bits: int | None) -> "Bound":
        item = h5py.Dataset(dataset.id)
        with dataset.fill_value() as fill:
            own = [value for value in fill.view(dtype).tolist() if value]  # zero is on every grid
        with np.errstate(over="ignore"):
            fills = np.array(_numbers(item, "_FillValue") + _numbers(item, "missing_value") + own).astype(dtype)
        limits = _numbers(item, "valid_range")
        if len(limits) != 2:
            limits = [*_numbers(item, "valid_min"), -np.inf][:1] + [*_numbers(item, "valid_max"), np.inf][:1]
        valid_range = (limits[0], limits[1]) if np.isfinite(limits).any() else None
        return cls(dtype, abs_error, bits, tuple(np.unique(fills[np.isfinite(fills)]).tolist()), valid_range)

    def options(self) -> dict[str, Any]:
        """For Filter."""
        options = {"abs_error": self.abs_error, "significant_bits": self.significant_bits}
        return options | {"fill_value": list(self.fill_values) or None}

    def _floats(self, values: Bytes) -> NDArray[np.float64]:
        return np.ascontiguousarray(values).view(self.dtype).ravel().astype(np.float64)

    def keeps_validity(self, original: Bytes, rounded: Bytes) -> bool:
        if self.valid_range is None:
            return True
        low, high = self.valid_range
        with np.errstate(invalid="ignore"):
            before, after = self._floats(original), self._floats(rounded)
        return np.array_equal((before < low) | (before > high), (after < low) | (after > high))

    def largest_error(self, original: Bytes, rounded: Bytes) -> float:
        """Raises ValueError if a value misses the bound, or changed though it must stay exact."""
        bits = f"u{self.dtype.itemsize}"
        changed = (original.view(bits) != rounded.view(bits)).ravel()
        with np.errstate(all="ignore"):
            before, after = self._floats(original)[changed], self._floats(rounded)[changed]
            errors = np.abs(after - before)
        allowed = np.isfinite(errors)
        if self.abs_error is not None:
            allowed &= errors <= self.abs_error
        if self.significant_bits is not None:
            allowed &= errors <= np.abs(before) * 2.0 ** -(self.significant_bits + 1)
        for fill in self.fill_values:
            allowed &= (before != fill) & (after != fill)
        if not allowed.all():
            worst = np.argmin(allowed)
            raise ValueError(f"{before[worst]} became {after[worst]}, which the error bound does not allow")
        if not self.keeps_validity(original, rounded):
            raise ValueError("a value was rounded across the limit of its valid range")
        return float(errors.max(initial=0))
