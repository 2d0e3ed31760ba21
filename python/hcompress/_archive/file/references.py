"""References hold addresses, so each must be made anew for another file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from h5py import h5o, h5r

from hcompress._archive.file import hdf5
from hcompress._archive.file.elements import Bytes, Element, Kind, columns
from hcompress._archive.file.object_graph import ObjectGraph

_OPAQUE_REGION, _OPAQUE_ATTRIBUTE = 3, 4  # H5R_type_t
_REFERENCES = (Kind.OBJECT_REFERENCE, Kind.REGION_REFERENCE, Kind.OPAQUE_REFERENCE)


@dataclass(frozen=True)
class _Target:
    number: int | None  # None: HDF5 can open it, but no link leads there. It may be the remains of a deleted object.
    region: Any = None
    attribute: bytes | None = None


def _opaque_target(graph: ObjectGraph, reference: Bytes) -> _Target:
    if hdf5.text("H5Rget_file_name", reference) != hdf5.text("H5Fget_name", graph.file.id):
        raise ValueError("it has a reference into another file, which HDF5 copies only by opening that for writing")
    number = graph.number_of(hdf5.opened("H5Ropen_object", reference, hdf5.DEFAULT, hdf5.DEFAULT))
    kind = hdf5.call("H5Rget_type", reference)
    if kind == _OPAQUE_REGION:
        return _Target(number, region=hdf5.opened("H5Ropen_region", reference, hdf5.DEFAULT, hdf5.DEFAULT))
    return _Target(number, attribute=hdf5.text("H5Rget_attr_name", reference) if kind == _OPAQUE_ATTRIBUTE else None)


def _address(graph: ObjectGraph, kind: Kind, reference: Bytes) -> int:
    """0 for a null reference. In a file with short addresses, anything may follow them."""
    return int.from_bytes(reference[: None if kind is Kind.OPAQUE_REFERENCE else graph.address_bytes].data, "little")


def _target(graph: ObjectGraph, kind: Kind, reference: Bytes) -> _Target | None:
    """None for a reference that is null or leads nowhere."""
    if not (address := _address(graph, kind, reference)):
        return None
    if kind is Kind.OBJECT_REFERENCE and address in graph.number_at:
        return _Target(graph.number_at[address])
    try:
        if kind is Kind.OPAQUE_REFERENCE:
            return _opaque_target(graph, reference)
        is_region = kind is Kind.REGION_REFERENCE
        arguments = (h5r.DATASET_REGION if is_region else h5r.OBJECT, reference)
        number = graph.number_of(hdf5.opened("H5Rdereference2", graph.file.id, hdf5.DEFAULT, *arguments))
        return _Target(number, hdf5.opened("H5Rget_region", graph.file.id, *arguments) if is_region else None)
    except OSError as error:
        if "errno" in str(error):
            raise  # the storage failed, so the object may well exist
        return None


def meaning_in(graph: ObjectGraph, kind: Kind, reference: Bytes) -> object:
    """Equal for references to the same place in two files of one structure."""
    target = _target(graph, kind, reference)
    if target is None or target.number is None:
        return None
    return target.number, None if target.region is None else hdf5.selection_of(target.region), target.attribute


@dataclass
class Cleared:
    """References that became null."""

    count: int = 0
    could_be_followed: bool = False


class Translator:
    """Redirects references from the source file to a copy. `place_of` gives an object's location and name there."""

    def __init__(self, source: ObjectGraph, place_of: Callable[[int], tuple[Any, bytes]]) -> None:
        self.cleared = Cleared()
        self._source = source
        self._place_of = place_of
        self._addresses: dict[int, bytes] = {}

    def translate(self, element: Element, values: Bytes) -> None:
        if not element.has_references:
            return
        for part, column in columns(element, values):
            if part.kind in _REFERENCES:
                for reference in column:
                    self._redirect(part.kind, reference)

    def _redirect(self, kind: Kind, reference: Bytes) -> None:
        if not _address(self._source, kind, reference):
            return
        target = _target(self._source, kind, reference)
        if kind is Kind.OPAQUE_REFERENCE:
            hdf5.call("H5Rdestroy", reference)
        reference[:] = 0
        if target is None or target.number is None:
            self.cleared.count += 1
            self.cleared.could_be_followed |= target is not None
            return
        place = self._place_of(target.number)
        if kind is Kind.OBJECT_REFERENCE:
            if target.number not in self._addresses:
                self._addresses[target.number] = h5o.get_info(*place).addr.to_bytes(reference.size, "little")
            reference.data[:] = self._addresses[target.number]
        elif kind is Kind.REGION_REFERENCE:
            hdf5.call("H5Rcreate", reference, *place, h5r.DATASET_REGION, target.region)
        elif target.region is not None:
            hdf5.call("H5Rcreate_region", *place, target.region, hdf5.DEFAULT, reference)
        elif target.attribute is not None:
            hdf5.call("H5Rcreate_attr", *place, target.attribute, hdf5.DEFAULT, reference)
        else:
            hdf5.call("H5Rcreate_object", *place, hdf5.DEFAULT, reference)
