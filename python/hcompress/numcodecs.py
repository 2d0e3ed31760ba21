"""The codec for numcodecs, and so for Zarr's format 2 and kerchunk's references. An entry point registers it."""

import copy
import functools
from types import ModuleType
from typing import Any

import numpy as np
from numcodecs.abc import Codec  # type: ignore[import-untyped]
from numcodecs.compat import ensure_contiguous_ndarray, ensure_ndarray, ndarray_copy  # type: ignore[import-untyped]

from hcompress._integration import zarr_chunks
from hcompress._integration.import_hooks import when_imported
from hcompress._integration.netcdf import is_bounded
from hcompress._library import Json

__all__ = ["HCompress"]


class HCompress(Codec):  # type: ignore[misc]
    """Takes the options of hcompress.Filter, and stores the bytes that the filter would.

        zarr.create_array(store, data=array, zarr_format=2, compressors=HCompress("archive"))

    The type and shape are those of the array that encode() is given, so put no filter such as Shuffle before it.
    """

    codec_id = "hcompress"

    def __init__(self, priority: str = "balanced", **options: Any) -> None:
        self._options = zarr_chunks.configuration(priority, options)

    def encode(self, buf: Any) -> bytes:
        values = buf if isinstance(buf, np.ndarray) else ensure_ndarray(buf)
        # A codec keeps the order that the values have in memory.
        is_fortran = values.flags.f_contiguous and not values.flags.c_contiguous
        return zarr_chunks.encode(values.T if is_fortran else values, self._options)

    def decode(self, buf: Any, out: Any = None) -> Any:
        return ndarray_copy(zarr_chunks.decode(ensure_contiguous_ndarray(buf)), out)

    def get_config(self) -> Json:
        return {"id": self.codec_id, **copy.deepcopy(self._options)}

    def __repr__(self) -> str:
        return zarr_chunks.as_call("HCompress", self._options)


def _fitted(codec: Any, array_fill: Any, *, is_first: bool) -> Any:
    if not isinstance(codec, HCompress) or not is_bounded(codec._options):
        return codec
    if not is_first:
        raise ValueError("abs_error and significant_bits need hcompress to be the first codec: pass filters=None")
    return HCompress(**zarr_chunks.keeping_exact(codec._options, array_fill))


def _adapt(module: ModuleType) -> None:
    """Format 2 tells a codec nothing of its array, so the fill value goes into the codec's stored configuration."""
    initialize = module.ArrayV2Metadata.__init__

    @functools.wraps(initialize)
    def init(metadata: Any, *arguments: Any, **options: Any) -> None:
        initialize(metadata, *arguments, **options)
        codecs = [*(metadata.filters or ()), metadata.compressor]
        *filters, last = (_fitted(codec, metadata.fill_value, is_first=i == 0) for i, codec in enumerate(codecs))
        object.__setattr__(metadata, "compressor", last)
        if filters:
            object.__setattr__(metadata, "filters", tuple(filters))

    module.ArrayV2Metadata.__init__ = init


when_imported("zarr.core.metadata.v2", _adapt)
