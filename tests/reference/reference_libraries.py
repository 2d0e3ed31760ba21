"""The hash and the third-party codecs. A shared library is loaded only when a chunk needs it."""

import bz2
import ctypes
import ctypes.util
import functools
import lzma
import sys
import zlib
from ctypes import byref, c_int, c_size_t, c_uint64
from pathlib import Path
from typing import Any

from reference_basics import RefusedChunk, require


@functools.cache
def library(name: str) -> ctypes.CDLL:
    beside_python = Path(sys.prefix, "lib", f"lib{name}.so")
    path = str(beside_python) if beside_python.exists() else ctypes.util.find_library(name)
    if path is None:
        raise OSError(f"this chunk needs the shared library {name}: install it")
    return ctypes.CDLL(path)


def call(library_name: str, function_name: str, result_type: Any, *arguments: object) -> int:
    function = library(library_name)[function_name]
    function.restype = result_type
    return int(function(*arguments))


def xxh3(data: bytes, seed: int) -> int:
    return call("xxhash", "XXH3_64bits_withSeed", c_uint64, data, c_size_t(len(data)), c_uint64(seed))


def whole_stream(decompressor: Any, data: bytes, size: int) -> bytes:
    try:
        out: bytes = decompressor.decompress(data, size + 1)
    except (zlib.error, lzma.LZMAError, OSError) as error:
        raise RefusedChunk(f"a compressed stream is damaged: {error}") from error
    require(decompressor.eof and not decompressor.unused_data, "a compressed stream does not end where it should")
    return out


def decode_zlib(data: bytes, size: int) -> bytes:
    return whole_stream(zlib.decompressobj(), data, size)


def decode_bzip2(data: bytes, size: int) -> bytes:
    return whole_stream(bz2.BZ2Decompressor(), data, size)


def decode_lzma(data: bytes, size: int) -> bytes:
    filters = [{"id": lzma.FILTER_LZMA2, "dict_size": max(2**12, min(size, 2**23))}]
    return whole_stream(lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=filters), data, size)


def decode_lz4(data: bytes, size: int) -> bytes:
    out = ctypes.create_string_buffer(size)
    require(call("lz4", "LZ4_decompress_safe", c_int, data, out, len(data), size) == size, "damaged lz4")
    return out.raw


def decode_zstd(data: bytes, size: int) -> bytes:
    out = ctypes.create_string_buffer(size)
    written = call("zstd", "ZSTD_decompress", c_size_t, out, c_size_t(size), data, c_size_t(len(data)))
    require(written == size, "damaged zstd")
    return out.raw


def decode_brotli(data: bytes, size: int) -> bytes:
    out, written = ctypes.create_string_buffer(size), c_size_t(size)
    status = call("brotlidec", "BrotliDecoderDecompress", c_int, c_size_t(len(data)), data, byref(written), out)
    require(status == 1, "damaged brotli")
    return out.raw[: written.value]


def decode_snappy(data: bytes, size: int) -> bytes:
    out, written = ctypes.create_string_buffer(size), c_size_t(size)
    status = call("snappy", "snappy_uncompress", c_int, data, c_size_t(len(data)), out, byref(written))
    require(status == 0, "damaged snappy")
    return out.raw[: written.value]


def decode_blosc(data: bytes, size: int) -> bytes:
    out = ctypes.create_string_buffer(size)
    # Decompression trusts the stored size in the buffer's header.
    status = call("blosc", "blosc_cbuffer_validate", c_int, data, c_size_t(len(data)), byref(c_size_t()))
    require(status == 0, "damaged blosc")
    require(call("blosc", "blosc_decompress_ctx", c_int, data, out, c_size_t(size), 1) == size, "damaged blosc")
    return out.raw
