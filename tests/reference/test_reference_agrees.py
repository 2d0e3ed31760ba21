"""The decoder that was written from docs/format.md agrees with hcompress, on what it reads and on what it refuses."""

import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from reference_decoder import TRANSFORMS, RefusedChunk, decode
from reference_streams import CODECS

import hcompress

sys.path.append(str(Path(__file__).resolve().parents[1] / "platforms"))
from platform_chunks import FROZEN, SAMPLES, chunk_of, payload_of, pending_marker

PRIORITIES = ("fast", "balanced", "archive")
SHAPES = ((0,), (1,), (1001,), (37, 41), (400, 3), (7, 12, 19), (3, 4, 5, 6, 7))
NUMBERS = ("u1", "<i2", ">u2", "<u4", ">i4", "<i8", ">u8", "<f2", ">f2", "<f4", ">f4", "<f8", ">f8", "<c8", ">c16")
BOUNDS = ({"abs_error": 0.01}, {"abs_error": 20}, {"significant_bits": 6})
UINT8, UINT32, FLOAT32, BIG_ENDIAN = 1, 17, 19, 32
ANS, REPEATED = 11, 127


def walk(shape):
    values = np.random.default_rng(0).normal(size=shape)
    for axis in range(len(shape)):
        values = values.cumsum(axis)
    return values


def varieties(shape, dtype):
    """Noisy, smooth, decimal, few-valued and masked data."""
    noisy, is_float = walk(shape), np.dtype(dtype).kind in "fc"
    smooth = 100 * np.sin(np.indices(shape).sum(0) / 9)
    masked = np.where(noisy < 0, np.nan if is_float else 99, smooth)
    for values in (noisy, smooth, noisy.round(1), np.exp(noisy.round() % 30 / 7), masked):
        yield (values if is_float else values.astype("i8")).astype(dtype)


def check(chunk):
    assert decode(chunk) == hcompress.decompress(chunk).tobytes()


def check_dataset(dataset):
    for place in dataset.iter_chunks():
        skipped, chunk = dataset.id.read_direct_chunk(tuple(axis.start for axis in place))
        assert not skipped
        expected = dataset[place]
        values = np.ndarray(dataset.chunks, dataset.dtype, decode(chunk))
        assert values[tuple(map(slice, expected.shape))].tobytes() == expected.tobytes()


def made_by_hand(size, field, transform, numbers, raw=b"", coded=b"", codec=ANS):
    coding = bytes([codec, TRANSFORMS.index(transform)])
    return chunk_of(size, [field], coding, payload_of(raw + coded, len(raw), numbers))


def test_it_knows_every_transform_and_codec():
    assert list(TRANSFORMS) == hcompress.transforms()
    assert [0, *CODECS] == list(range(len(hcompress.codecs())))


@pytest.mark.parametrize("name", ["file-v0/bounded.h5", "holes-v1/overwritten.h5"])
def test_frozen_files(name):
    with h5py.File(FROZEN / name, locking=False) as file:
        check_dataset(file["x"])


@pytest.mark.parametrize("name", ["staged-v1", "staged-v1-gzip", "partner-v1"])
def test_the_chunks_of_a_staged_file_are_refused(name):
    with h5py.File(FROZEN / name / "file.h5", locking=False) as file, pytest.raises(RefusedChunk, match="staged"):
        decode(file["x"].id.read_direct_chunk((0, 0))[1])


@pytest.mark.parametrize("priority", PRIORITIES)
@pytest.mark.parametrize("dtype", NUMBERS)
def test_what_a_priority_chooses(dtype, priority):
    for shape in SHAPES:
        for array in varieties(shape, dtype):
            check(hcompress.compress(array, priority))


@pytest.mark.parametrize("priority", PRIORITIES)
@pytest.mark.parametrize("bound", BOUNDS, ids=str)
def test_error_bounds(bound, priority):
    for shape, dtype in zip(SHAPES[2:], ("<f8", "<f4", "<c8", ">f4", ">f8"), strict=True):
        for array in varieties(shape, dtype):
            check(hcompress.compress(array, priority, **bound))


@pytest.mark.parametrize("transform", hcompress.transforms())
def test_a_fixed_transform(transform):
    bound = {"abs_error": 0.5} if transform in ("context", "wavelet") else {}
    for dtype in ("<f4", ">f8") if bound else ("u1", ">i2", "<f2", ">f4", "<f8"):
        for array in varieties((5, 11, 13), dtype):
            for codec in ("ans", "bitpack"):
                check(hcompress.compress(array, transform=transform, codec=codec, **bound))


@pytest.mark.parametrize("transform", [None, "shuffle", "delta", "fields"])
def test_compounds_and_text(transform):
    fields = [("id", ">u2"), ("few", "<f4", 16), ("many", ">i4", 17), ("name", "S5"), ("last", "<f8")]
    table = np.zeros(200, np.dtype(fields, align=True))
    for name in table.dtype.names:
        table[name] = abs(walk(table[name].shape)).round(1)
    for array in (table, table["name"]):
        check(hcompress.compress(array, transform=transform))


def test_the_partial_element_that_fletcher32_adds(tmp_path):
    values, properties = np.arange(500.0), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk(values.shape)
    properties.set_fletcher32()
    properties.set_filter(hcompress.FILTER_ID)
    with h5py.File(tmp_path / "file.h5", "w") as file:
        file.create_dataset("x", data=values, dcpl=properties)
    with h5py.File(tmp_path / "file.h5") as file:
        assert decode(file["x"].id.read_direct_chunk((0,))[1])[:-4] == values.tobytes()


@pytest.mark.parametrize(
    ("chunk", "raw"),
    [
        (made_by_hand(100, UINT8, "none", [ANS, 2], coded=b"\x09Z"), b"Z" * 100),
        (made_by_hand(103, UINT32 + BIG_ENDIAN, "constant", [0, 0], raw=b"abcdxyz"), b"dcba" * 25 + b"xyz"),
        (made_by_hand(100, UINT8, "masked", [1, 256 + 7, REPEATED, 0, 0]), b"\7" * 100),
        (chunk_of(3, [UINT32], b"\0\0", b"abc"), b"abc"),
    ],
    ids=["ans without tables", "big-endian with a partial element", "a wide fill value", "less than an element"],
)
def test_what_the_format_allows(chunk, raw):
    assert decode(chunk) == hcompress.decompress(chunk).tobytes() == raw


def test_every_flipped_byte_and_every_cut_is_refused():
    chunk = SAMPLES["lorenzo+ans"]
    flipped = [chunk[:i] + bytes([chunk[i] ^ 1 << i % 8]) + chunk[i + 1 :] for i in range(len(chunk))]
    for damaged in (*flipped, *(chunk[:i] for i in range(len(chunk))), chunk + b"\0", pending_marker()):
        with pytest.raises(RefusedChunk):
            decode(damaged)


FORGERIES = {
    "unknown codec 13": made_by_hand(100, UINT8, "none", [13, 0]),
    "unknown flags or codec": made_by_hand(100, UINT8, "none", [REPEATED, 0], codec=REPEATED),
    "unknown transform": chunk_of(100, [UINT8], bytes([ANS, len(TRANSFORMS)]), bytes(2)),
    "no known type": made_by_hand(100, 5, "none", [REPEATED, 0]),
    "step does not fit": made_by_hand(100, UINT32, "step", [0]),
    "fields does not fit": made_by_hand(100, UINT8, "fields", [TRANSFORMS.index("fields")]),
    "no whole element": made_by_hand(30, 64 * 39, "none", [REPEATED, 0]),
    "left over": made_by_hand(100, UINT8, "none", [REPEATED, 0], raw=b"x"),
    "0 to 255": made_by_hand(100, UINT8, "none", [REPEATED, 256]),
    "1 to 4294967295": made_by_hand(100, UINT8, "lorenzo", [0, 4, 2**32, 0, REPEATED, 0]),
    "primacy's table": made_by_hand(400, FLOAT32, "primacy", [1, 1, REPEATED, 7, 3, REPEATED, 1]),
    "a bin is out of range": made_by_hand(400, UINT32, "lorenzo", [0, 1, 0, REPEATED, 200]),
}


@pytest.mark.parametrize("complaint", FORGERIES)
def test_both_refuse_a_forgery(complaint):
    with pytest.raises(RefusedChunk, match=complaint):
        decode(FORGERIES[complaint])
    with pytest.raises(hcompress.DamagedError):
        hcompress.decompress(FORGERIES[complaint])


@pytest.mark.parametrize("codec", CODECS)
def test_a_stream_of_nonsense_is_refused(codec):
    with pytest.raises(RefusedChunk):
        decode(made_by_hand(100, UINT8, "none", [codec, 40], coded=bytes(range(200, 240))))
