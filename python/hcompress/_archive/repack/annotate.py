"""Writes into a verified copy what was rounded."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hcompress._archive.repack.chunking import NETCDF_MARKS
from hcompress._provenance import (
    CONTAINER,
    CONTAINER_ATTRIBUTES,
    RECORD_NAMES,
    Record,
    rounding_text,
    with_history_line,
)


def _text(text: str) -> np.bytes_:
    """Of a fixed length, which NetCDF shows as characters in every data model."""
    return np.bytes_(text.encode(errors="surrogateescape"))


def _set(item: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        item.attrs.create(name, _text(value) if isinstance(value, str) else value)


def _extend_history(file: h5py.File, action: str) -> None:
    name, history = "history", file.attrs.get("history", b"")
    if isinstance(history, np.ndarray) and history.dtype.kind in "OS":
        lines = [*history.ravel(), _text(with_history_line("", action))]
        value: Any = np.array(lines, history.dtype if history.dtype.hasobject else None)
    elif isinstance(history, str):
        value = with_history_line(history, action)
    elif isinstance(history, bytes | h5py.Empty):
        text = history.decode(errors="surrogateescape") if isinstance(history, bytes) else ""
        value = _text(with_history_line(text, action))
    else:
        name, value = "hcompress_history", _text(with_history_line("", action))
    file.attrs.pop(name, None)
    file.attrs.create(name, value)


def annotate(path: Path, records: dict[bytes, Record], rounded_now: set[bytes]) -> None:
    with h5py.File(path, "r+") as file:
        marked = [file, *map(file.get, records)]
        has_container = any(mark in item.attrs for item in marked for mark in NETCDF_MARKS)
        for name, record in records.items():
            dataset = file[name]
            for outdated in set(RECORD_NAMES).intersection(dataset.attrs):
                del dataset.attrs[outdated]
            _set(dataset, record.attributes(has_container=has_container))
        if has_container and CONTAINER not in file and any(record.significant_bits for record in records.values()):
            _set(file.create_dataset(CONTAINER, (), "i1"), CONTAINER_ATTRIBUTES)
        if rounded_now:
            names = {
                name[1:].decode(errors="surrogateescape"): records[name] for name in records if name in rounded_now
            }
            _extend_history(file, f"repack {rounding_text(names)}")
    with h5py.File(path, "r") as file:
        if any(Record.of(file[name].attrs) != record for name, record in records.items()):
            raise OSError("the copy does not record its error bounds")
