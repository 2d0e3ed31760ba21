"""References hold addresses, so each must be made anew for another file."""

from dataclasses import dataclass
from typing import Any

from h5py import h5o, h5r

from hcompress._archive import hdf5
from hcompress._archive.elements import Bytes, Element, Kind, columns
from hcompress._archive.survey import Survey

_OPAQUE_REGION, _OPAQUE_ATTRIBUTE = 3, 4  # H5R_type_t
_REFERENCES = (Kind.OBJECT_REFERENCE, Kind.REGION_REFERENCE, Kind.OPAQUE_REFERENCE)


@dataclass(frozen=True)
class _Target:
    number: int | None  # None: it is in another file
    region: Any = None
    attribute: bytes | None = None
    other_file: bytes | None = None


def _opaque_target(survey: Survey, reference: Bytes) -> _Target | None:
    file_name = hdf5.text("H5Rget_file_name", reference)
    if file_name != hdf5.text("H5Fget_name", survey.file.id):
        return _Target(None, other_file=file_name)
    number = survey.number_of(hdf5.opened("H5Ropen_object", reference, hdf5.DEFAULT, hdf5.DEFAULT))
    if number is None:
        return None
    kind = hdf5.call("H5Rget_type", reference)
    if kind == _OPAQUE_REGION:
        return _Target(number, region=hdf5.opened("H5Ropen_region", reference, hdf5.DEFAULT, hdf5.DEFAULT))
    return _Target(number, attribute=hdf5.text("H5Rget_attr_name", reference) if kind == _OPAQUE_ATTRIBUTE else None)


def _target(survey: Survey, kind: Kind, reference: Bytes) -> _Target | None:
    """None for a null reference, and for one to an object that was deleted."""
    if not any(reference.tobytes()):
        return None
    if kind is Kind.OBJECT_REFERENCE:
        number = survey.number_at.get(int.from_bytes(reference.tobytes(), "little"))
        return None if number is None else _Target(number)
    try:
        if kind is Kind.OPAQUE_REFERENCE:
            return _opaque_target(survey, reference)
        arguments = (h5r.DATASET_REGION, reference)
        number = survey.number_of(hdf5.opened("H5Rdereference2", survey.file.id, hdf5.DEFAULT, *arguments))
        return None if number is None else _Target(number, hdf5.opened("H5Rget_region", survey.file.id, *arguments))
    except OSError as error:
        if "errno" in str(error):
            raise  # the storage failed, so the object may well exist
        return None


def meaning_in(survey: Survey, kind: Kind, reference: Bytes) -> object:
    """Equal for references to the same place in two files of one structure."""
    target = _target(survey, kind, reference)
    if target is None:
        return None
    region = None if target.region is None else hdf5.selection_of(target.region)
    return target.number, region, target.attribute, target.other_file


class Translator:
    """Redirects references from the surveyed file to a copy that has all its objects already."""

    def __init__(self, source: Survey, copy: Any, datatypes: dict[int, Any]) -> None:
        self.dangling = 0
        self._source = source
        self._copy = copy
        self._datatypes = datatypes
        self._addresses: dict[int, bytes] = {}

    def translate(self, element: Element, values: Bytes) -> None:
        if not element.has_references:
            return
        for part, column in columns(element, values):
            if part.kind in _REFERENCES:
                for reference in column:
                    self._redirect(part.kind, reference)

    def _redirect(self, kind: Kind, reference: Bytes) -> None:
        target = _target(self._source, kind, reference)
        if not any(reference.tobytes()) or (target and target.other_file):
            return
        if kind is Kind.OPAQUE_REFERENCE:
            hdf5.call("H5Rdestroy", reference)
        reference[:] = 0
        if target is None or target.number is None:
            self.dangling += 1
            return
        path = self._source.nodes[target.number].path
        place = (self._copy, path) if path else (self._datatypes[target.number], b".")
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
