"""hcompress and its peers behind one interface, and the timing of a round trip."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import h5py
import hdf5plugin
import numpy as np
from arrays import chunks_of

import hcompress

PRIORITIES = ("fast", "balanced", "archive")


@dataclass
class Result:
    ratio: float
    write: float  # MB/s of raw data
    read: float
    error: float = 0  # the largest


def _result(array: np.ndarray, stored: int, write_seconds: float, read_seconds: float) -> Result:
    return Result(array.nbytes / stored, array.nbytes / write_seconds / 1e6, array.nbytes / read_seconds / 1e6)


def _checked(array: np.ndarray, returned: bytes, stored: int, write_seconds: float, read_seconds: float) -> Result:
    if returned != array.tobytes():
        raise SystemExit("a contender changed the data")
    return _result(array, stored, write_seconds, read_seconds)


@dataclass
class Filter:
    """Through h5py, into a file in memory, with no chunk cache."""

    options: dict[str, Any]
    lossy: bool = False
    clock: Callable[[], float] = time.perf_counter

    def run(self, array: np.ndarray, chunks: tuple[int, ...]) -> Result | None:
        returned = np.frombuffer(bytearray(b"\xa5" * array.nbytes), array.dtype).reshape(array.shape)
        with h5py.File(uuid.uuid4().hex, "w", driver="core", backing_store=False, rdcc_nbytes=0) as file:
            dataset = file.create_dataset("data", array.shape, array.dtype, chunks=chunks, **self.options)
            start = self.clock()
            dataset.write_direct(array)
            written = self.clock()
            dataset.read_direct(returned)
            read = self.clock()
            if self.options.get("compression") == hcompress.FILTER_ID:
                hcompress.describe(dataset.id.read_direct_chunk((0,) * array.ndim)[1])  # fails unless the filter ran
            measured = dataset.id.get_storage_size(), written - start, read - written
        if not self.lossy:
            return _checked(array, returned.tobytes(), *measured)
        same = (returned == array) | (np.isnan(returned) & np.isnan(array))
        errors = np.abs(returned[~same].astype(np.float64) - array[~same])
        return replace(_result(array, *measured), error=np.nan_to_num(errors, nan=np.inf).max(initial=0))


@dataclass
class Library:
    """Called directly on the same chunks, and so spared HDF5's overhead."""

    compress: Callable[[np.ndarray], bytes]
    decompress: Callable[[bytes], Any]
    kinds: str = "fiu"
    least_width: int = 2

    def run(self, array: np.ndarray, chunks: tuple[int, ...]) -> Result | None:
        if array.dtype.kind not in self.kinds or not array.dtype.isnative or array.itemsize < self.least_width:
            return None
        pieces = list(chunks_of(array, chunks))
        start = time.perf_counter()
        stored = [self.compress(piece) for piece in pieces]
        written = time.perf_counter()
        returned = [self.decompress(piece) for piece in stored]
        read = time.perf_counter()
        whole = np.concatenate([piece.ravel() for piece in pieces])
        joined = b"".join(piece if isinstance(piece, bytes) else piece.tobytes() for piece in returned)
        return _checked(whole, joined, sum(map(len, stored)), written - start, read - written)


class JpegXl:
    """Lossless, on integers whose range fits 16 bits, as images of all their rows."""

    def run(self, array: np.ndarray, chunks: tuple[int, ...]) -> Result | None:
        import imagecodecs

        if array.dtype.kind not in "iu" or array.ndim < 2 or int(array.max()) - int(array.min()) > 0xFFFF:
            return None
        levels = (array.astype("i8") - array.min()).astype("u1" if array.itemsize == 1 else "u2")
        axes = 2 if array.shape[-1] in (3, 4) and array.ndim > 2 else 1

        def encode(chunk: np.ndarray) -> bytes:
            return imagecodecs.jpegxl_encode(chunk.reshape(-1, *chunk.shape[-axes:]), lossless=True, numthreads=1)

        result = Library(encode, lambda data: imagecodecs.jpegxl_decode(data, numthreads=1), least_width=1).run(
            levels, chunks
        )
        wider = array.itemsize / levels.itemsize
        return Result(result.ratio * wider, result.write * wider, result.read * wider)


@dataclass
class Bounded:
    """A library with an error bound, called on the whole array."""

    compress: Callable[[np.ndarray], Any]
    decompress: Callable[[Any], np.ndarray]

    def run(self, array: np.ndarray, _: tuple[int, ...]) -> Result | None:
        start = time.process_time()
        stored = self.compress(array)
        written = time.process_time()
        returned = self.decompress(stored)
        result = _result(array, len(stored), written - start, time.process_time() - written)
        return replace(result, error=np.abs(returned.reshape(array.shape).astype(np.float64) - array).max())


def bounded_libraries(array: np.ndarray, bound: float) -> dict[str, Bounded]:
    import imagecodecs
    import pysz

    settings = pysz.szConfig()
    settings.errorBoundMode, settings.absErrorBound = pysz.szErrorBoundMode.ABS, bound
    found = {
        "hcompress.compress archive": Bounded(
            lambda values: hcompress.compress(values, "archive", abs_error=bound), hcompress.decompress
        ),
        "SZ3": Bounded(
            lambda values: pysz.sz.compress(values, settings)[0],
            lambda data: pysz.sz.decompress(data, array.dtype.type, array.shape)[0],
        ),
    }
    # It takes two or three axes, and fails where a fill value is more steps away than its integers hold.
    shape = array.squeeze().shape
    if len(shape) > 1 and np.abs(array).max() < 1e9 * bound:
        shape = shape if len(shape) < 4 else (-1, *shape[-2:])
        found["SPERR"] = Bounded(
            lambda values: imagecodecs.sperr_encode(values.reshape(shape), bound, "pwe", numthreads=1),
            imagecodecs.sperr_decode,
        )
    return found


def ours() -> dict[str, Filter]:
    return {f"hcompress {priority}": Filter({**hcompress.Filter(priority)}) for priority in PRIORITIES}


def hdf5_filters() -> dict[str, Filter]:
    shuffle = hdf5plugin.Blosc.SHUFFLE
    return {
        "Blosc lz4": Filter({**hdf5plugin.Blosc("lz4", 5, shuffle)}),
        "bitshuffle + lz4": Filter({**hdf5plugin.Bitshuffle(cname="lz4")}),
        "Blosc zstd 1": Filter({**hdf5plugin.Blosc("zstd", 1, shuffle)}),
        "Blosc zstd 5": Filter({**hdf5plugin.Blosc("zstd", 5, shuffle)}),
        "gzip 4": Filter({"compression": "gzip", "compression_opts": 4}),
        "shuffle + gzip 4": Filter({"shuffle": True, "compression": "gzip", "compression_opts": 4}),
        "shuffle + bzip2": Filter({"shuffle": True, **hdf5plugin.BZip2()}),
        "shuffle + zstd 19": Filter({"shuffle": True, **hdf5plugin.Zstd(19)}),
    }


def libraries() -> dict[str, Library | JpegXl]:
    import blosc2
    import fpzip
    import openzl.ext as openzl
    import pcodec

    def blosc2_compress(chunk: np.ndarray) -> bytes:
        filters = [blosc2.Filter.SHUFFLE, blosc2.Filter.BYTEDELTA]
        settings = {"filters": filters, "filters_meta": [0, chunk.itemsize], "typesize": chunk.itemsize, "nthreads": 1}
        return blosc2.compress2(chunk, codec=blosc2.Codec.ZSTD, clevel=3, **settings)

    graph = openzl.Compressor()
    graph.select_starting_graph(openzl.graphs.Compress()(graph))

    def openzl_compress(chunk: np.ndarray) -> bytes:
        context = openzl.CCtx()
        context.ref_compressor(graph)
        context.set_parameter(openzl.CParam.FormatVersion, openzl.MAX_FORMAT_VERSION)
        return context.compress([openzl.Input(openzl.Type.Numeric, chunk.ravel().view(f"u{chunk.itemsize}"))])

    def fpzip_compress(chunk: np.ndarray) -> bytes:
        return fpzip.compress(chunk.reshape(-1, *np.atleast_2d(chunk).shape[-2:]))

    return {
        "Blosc2 zstd 3, bytedelta": Library(blosc2_compress, lambda data: blosc2.decompress2(data, nthreads=1)),
        "OpenZL": Library(openzl_compress, lambda data: openzl.DCtx().decompress(data)[0].content.as_bytes()),
        "pcodec": Library(
            lambda chunk: pcodec.standalone.simple_compress(chunk.ravel(), pcodec.ChunkConfig()),
            pcodec.standalone.simple_decompress,
        ),
        "pcodec 12": Library(
            lambda chunk: pcodec.standalone.simple_compress(chunk.ravel(), pcodec.ChunkConfig(compression_level=12)),
            pcodec.standalone.simple_decompress,
        ),
        "fpzip": Library(fpzip_compress, fpzip.decompress, kinds="f"),
        "JPEG XL": JpegXl(),
    }


def race(
    contenders: dict[str, Filter | Library], array: np.ndarray, chunks: tuple[int, ...], rounds: int
) -> dict[str, Result]:
    """Each contender's best speeds. They take turns, so that a busy moment is not all one's; the slow ones run once."""
    best: dict[str, Result] = {}
    for _ in range(rounds):
        for name, contender in contenders.items():
            before = best.get(name)
            result = before if before and array.nbytes / before.write > 0.25e6 else contender.run(array, chunks)
            if result is not None:
                before = before or result
                best[name] = replace(result, write=max(result.write, before.write), read=max(result.read, before.read))
    return best
