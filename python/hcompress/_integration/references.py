"""Has kerchunk and VirtualiZarr map the filter to the codec. Each has a closed list of filters, and no way to add one.

Only the process that makes the references needs this. Readers find the codec through its entry points.
"""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import h5py

from hcompress._filter import FILTER_ID
from hcompress._integration.import_hooks import when_imported


class _WithFilters:
    """A dataset that shows only some of its filters."""

    def __init__(self, dataset: h5py.Dataset, names: list[str]) -> None:
        self._dataset = dataset
        self._filters = {name: dataset._filters[name] for name in names}
        self.shuffle = "shuffle" in names

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dataset, name)


def _has_unfiltered_chunks(dataset: h5py.h5d.DatasetID) -> bool:
    if hasattr(dataset, "chunk_iter"):
        return bool(dataset.chunk_iter(lambda chunk: chunk.filter_mask or None))
    return any(dataset.get_chunk_info(index).filter_mask for index in range(dataset.get_num_chunks()))


def _codecs_of(dataset: h5py.Dataset, translate: Callable[[Any], list[Any]]) -> list[Any]:
    """`translate` is the package's own function, which still serves the filters before and after ours."""
    names = list(dataset._filters)
    if str(FILTER_ID) not in names:
        return translate(dataset)
    # Variable-length values are copied into the references, through HDF5.
    if not dataset.dtype.hasobject and _has_unfiltered_chunks(dataset.id):
        raise ValueError(
            f"some chunks of {dataset.name} were stored without a filter, which a reference cannot express: "
            "run `hcompress repack` on the file first"
        )
    from hcompress.numcodecs import HCompress

    place = names.index(str(FILTER_ID))
    before, after = _WithFilters(dataset, names[:place]), _WithFilters(dataset, names[place + 1 :])
    # Decoding needs no options, and files are joined only if their codecs are equal.
    return [*translate(before), HCompress(), *translate(after)]


def _adapt_kerchunk(module: ModuleType) -> None:
    translator: Any = getattr(module, "SingleHdf5ToZarr", None)
    if original := getattr(translator, "_decode_filters", None):
        translator._decode_filters = lambda self, dataset: _codecs_of(dataset, functools.partial(original, self))


def _adapt_virtualizarr(module: Any) -> None:
    if original := getattr(module, "codecs_from_dataset", None):
        module.codecs_from_dataset = functools.partial(_codecs_of, translate=original)


def install() -> None:
    when_imported("kerchunk.hdf", _adapt_kerchunk)
    when_imported("virtualizarr.parsers.hdf.hdf", _adapt_virtualizarr)
