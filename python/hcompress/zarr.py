"""The codecs for Zarr's format 3, which entry points register, and a way to select them in xarray."""

import asyncio
import copy
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
import zarr
from zarr.abc.codec import ArrayBytesCodec, BaseCodec, BytesBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer

from hcompress import numcodecs
from hcompress._archive.repack.chunking import new_chunk
from hcompress._integration import netcdf, zarr_chunks
from hcompress._library import Json
from hcompress._provenance import Record

__all__ = ["HCompress", "HCompressBytes", "for_xarray"]

_Self = TypeVar("_Self", bound="_Configured")


@dataclass(frozen=True, init=False, repr=False)
class _Configured(BaseCodec[Any, Buffer]):
    """A codec that is its name and its options, and works on a thread."""

    name: ClassVar[str]
    is_fixed_size = False
    options: Json

    def __init__(self, priority: str = "balanced", **options: Any) -> None:
        object.__setattr__(self, "options", zarr_chunks.configuration(priority, options))

    @classmethod
    def from_dict(cls: type[_Self], data: Json) -> _Self:
        if data.get("name") != cls.name:
            raise ValueError(f"expected the codec '{cls.name}', not {data.get('name')!r}")
        return cls(**data.get("configuration", {}))

    def to_dict(self) -> Json:
        return {"name": self.name, "configuration": copy.deepcopy(self.options)}

    def __hash__(self) -> int:
        return hash(frozenset(self.options))

    def __repr__(self) -> str:
        return zarr_chunks.as_call(type(self).__name__, self.to_dict()["configuration"])

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("the size depends on the values")

    def _encode_sync(self, chunk_data: Any, chunk_spec: ArraySpec) -> Buffer:
        raise NotImplementedError

    def _decode_sync(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> Any:
        raise NotImplementedError

    async def _encode_single(self, chunk_data: Any, chunk_spec: ArraySpec) -> Buffer:
        return await asyncio.to_thread(self._encode_sync, chunk_data, chunk_spec)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> Any:
        return await asyncio.to_thread(self._decode_sync, chunk_data, chunk_spec)


class HCompress(_Configured, ArrayBytesCodec):
    """Takes the options of hcompress.Filter, and stores the bytes that the filter would.

        zarr.create_array(store, data=array, serializer=HCompress("archive"), compressors=None)

    It is a serializer, since only that sees a chunk's values. `endian` is the byte order within the chunks. An error
    bound spares the array's fill value.
    """

    name = "hcompress"

    def __init__(
        self, priority: str = "balanced", *, endian: Literal["little", "big"] = "little", **options: Any
    ) -> None:
        if endian not in ("little", "big"):
            raise ValueError(f"endian must be 'little' or 'big', not {endian!r}")
        super().__init__(priority, **options)
        if endian == "big":
            self.options["endian"] = endian

    def _stored_type(self, spec: ArraySpec) -> np.dtype[Any]:
        dtype: np.dtype[Any] = spec.dtype.to_native_dtype()
        if dtype.hasobject:
            raise ValueError("hcompress serializes only values of a fixed size: pass compressors=HCompressBytes()")
        return dtype.newbyteorder(">" if "endian" in self.options else "<")

    def _options_for(self, spec: ArraySpec) -> Json:
        options = {key: value for key, value in self.options.items() if key != "endian"}
        return zarr_chunks.keeping_exact(options, spec.fill_value)

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> "HCompress":
        """Refuses an array when it is made, and not at its first write."""
        self._stored_type(array_spec)
        HCompress(**self._options_for(array_spec))
        return self

    def _encode_sync(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        values = chunk_data.as_numpy_array().astype(self._stored_type(chunk_spec), order="C", copy=False)
        return chunk_spec.prototype.buffer.from_bytes(zarr_chunks.encode(values, self._options_for(chunk_spec)))

    def _decode_sync(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        dtype = self._stored_type(chunk_spec)
        stored = np.ascontiguousarray(chunk_data.as_numpy_array())
        values = zarr_chunks.decode(stored, dtype.itemsize * math.prod(chunk_spec.shape)).view(dtype)
        native = values.astype(chunk_spec.dtype.to_native_dtype(), copy=False)
        return chunk_spec.prototype.nd_buffer.from_numpy_array(native.reshape(chunk_spec.shape))


class HCompressBytes(_Configured, BytesBytesCodec):
    """The numcodecs codec as one of format 3's `compressors`: for strings, and in VirtualiZarr's references.

    It cannot tell what earlier codecs did to the values, so it takes no error bound.
    """

    name = "numcodecs.hcompress"

    def __init__(self, priority: str = "balanced", **options: Any) -> None:
        if netcdf.is_bounded(options):
            raise ValueError("a compressor cannot keep an error bound: pass serializer=HCompress(...) instead")
        super().__init__(priority, **options)

    @property
    def codec_config(self) -> Json:
        """VirtualiZarr writes this into kerchunk's references."""
        return numcodecs.HCompress(**self.options).get_config()

    def _encode_sync(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> Buffer:
        values = np.ascontiguousarray(chunk_data.as_numpy_array())
        dtype = chunk_spec.dtype.to_native_dtype()
        # A wrong guess costs only ratio.
        if not dtype.hasobject and values.nbytes == dtype.itemsize * math.prod(chunk_spec.shape):
            values = values.view(dtype.newbyteorder("<")).reshape(chunk_spec.shape)
        return chunk_spec.prototype.buffer.from_bytes(zarr_chunks.encode(values, self.options))

    def _decode_sync(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> Buffer:
        values = zarr_chunks.decode(np.ascontiguousarray(chunk_data.as_numpy_array()))
        return chunk_spec.prototype.buffer.from_bytes(values.data)


def _select_codec(zarr_format: int, name: str, variable: Any, options: Mapping[str, Any]) -> Record:
    dropped = ("compressor", "compressors", "filters", "serializer")
    variable.encoding = {key: value for key, value in variable.encoding.items() if key not in dropped}
    encoding = variable.encoding
    if variable.dtype.kind not in "biufcmM" or not variable.shape or not variable.size:
        return Record()
    # xarray takes dask's chunks where there are any. Zarr's own choice would cut the axes that predict best.
    if variable.chunks is None and not encoding.get("chunks"):
        encoding["chunks"] = new_chunk(variable.shape, netcdf.stored_type(variable).itemsize)
    options, record = netcdf.options_for(name, variable, options)
    if zarr_format == 2:
        encoding["compressors"] = (numcodecs.HCompress(**options),)
    else:
        encoding |= {"serializer": HCompress(**options), "compressors": ()}
    return record


def for_xarray(
    data: netcdf.Xarray, priority: str = "balanced", *, zarr_format: int | None = None, **options: Any
) -> netcdf.Xarray:
    """A shallow copy of a Dataset, DataArray or DataTree that to_zarr writes with the codec.

    Give to_zarr the same zarr_format. The options, and what an error bound spares and records, are as for
    hcompress.filter_xarray.
    """
    zarr_format = zarr.config.get("default_zarr_format") if zarr_format is None else zarr_format
    if zarr_format not in (2, 3):
        raise ValueError(f"zarr_format must be 2 or 3, not {zarr_format!r}")
    checked = zarr_chunks.configuration(priority, options)
    return netcdf.with_encodings(data, checked, functools.partial(_select_codec, zarr_format))
