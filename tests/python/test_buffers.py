"""compress() and decompress(), and what the engine makes of each kind of data."""

import zlib

import numpy as np
import pytest

import hcompress

RANDOM = np.random.default_rng(7)
Y, X = np.mgrid[0:200, 0:300]
SMOOTH = 280 + 20 * np.sin(X / 40) * np.cos(Y / 25)
ROUGH = SMOOTH + RANDOM.normal(0, 0.5, SMOOTH.shape)
NOISE = RANDOM.normal(size=(200, 150))


def round_trip(array, **options):
    stored = hcompress.compress(array, **options)
    back = hcompress.decompress(stored)
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())
    return stored


def chosen(stored):
    (subtask,) = hcompress.describe(stored)["subtasks"]
    return subtask


def table():
    rows = np.zeros(5000, [("time", ">f8"), ("id", "i4"), ("name", "S6"), ("xyz", "f4", 3)])
    rows["time"], rows["id"], rows["name"] = np.arange(5000) / 10, np.arange(5000), b"probe"
    rows["xyz"] = RANDOM.normal(size=(5000, 3)).cumsum(axis=0)
    return rows


# The data, the transforms that suit it, and the least gain over shuffle and zlib.
KINDS = {
    "smooth": (SMOOTH.astype("f4"), {"fitted"}, 2),
    "big-endian": (SMOOTH.astype(">f4"), {"fitted"}, 2),
    "half": (SMOOTH.astype("f2"), {"lorenzo", "delta", "shuffle"}, 0.97),
    "decimals": (ROUGH.round(2), {"step"}, 2),
    "scaled": ((np.round(ROUGH * 7).astype("f4") * np.float32(0.3048)), {"step", "dictionary"}, 1.5),
    "once float32": (ROUGH.astype("f4").astype("f8"), {"narrow"}, 1.05),
    "few values": (np.sort(RANDOM.random(300))[(ROUGH * 4 - 1000).astype(int)], {"dictionary"}, 2),
    "land": (np.where(np.sin(X / 3) * np.sin(Y / 4) > 0.3, np.nan, SMOOTH).astype("f4"), {"masked"}, 1.2),
    "mirrored": (np.hstack([NOISE, NOISE[:, ::-1]]), {"repeat"}, 1.5),
    "constant": (np.full((200, 300), np.pi), {"constant"}, 3),
    "table": (table(), {"fields"}, 1.05),
    "complex": ((SMOOTH + 1j / SMOOTH).astype("c8"), {"fields"}, 1.5),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_engine_finds_the_transform_for_each_kind_of_data(kind):
    array, transforms, gain = KINDS[kind]
    stored = round_trip(array)
    shuffled = array.ravel().view("u1").reshape(-1, array.itemsize).T.tobytes()
    assert chosen(stored)["transform"] in transforms
    assert len(zlib.compress(shuffled, 4)) / len(stored) > gain


@pytest.mark.parametrize("codec", hcompress.codecs())
def test_a_pinned_codec_is_used(codec):
    stored = round_trip(np.round(SMOOTH).astype("i4"), codec=codec)
    assert chosen(stored)["codec"] == codec
    assert (len(stored) > SMOOTH.size * 4) == (codec == "none")


@pytest.mark.parametrize("transform", hcompress.transforms())
def test_a_pinned_transform_is_used(transform):
    array = np.zeros(9000) if transform == "constant" else ROUGH.round(1)
    without_a_bound = "context" if transform == "wavelet" else transform
    assert chosen(round_trip(array, transform=transform))["transform"] == without_a_bound
    round_trip(table(), transform=transform, codec="lz4")


@pytest.mark.parametrize("transform", hcompress.transforms())
@pytest.mark.parametrize("width", [2, 4, 8])
def test_every_bit_of_unusual_floats_returns(transform, width):
    array = ROUGH.round(1).astype(f"f{width}").ravel()
    bits = array.view(f"u{width}")
    infinity, sign = int(np.array(np.inf, array.dtype).view(bits.dtype)), 1 << (8 * width - 1)
    unusual = [0, 1, infinity - 1, infinity, infinity + 1, infinity + 5, sign - 1]
    bits[: 97 * 14 : 97] = unusual + [value | sign for value in unusual]
    round_trip(array, transform=transform)


@pytest.mark.parametrize(
    "array",
    [
        np.float32(3),
        np.zeros((0, 4), "i2"),
        np.asfortranarray(ROUGH)[::3],
        np.array(["één", "two"]),
        np.arange(9).astype("datetime64[s]"),
        np.ones(5, bool),
        np.zeros(3, [("id", "V16")]),
        np.arange(50, dtype=np.longdouble),
        np.zeros(300, np.dtype([("a", "u1"), ("b", "f8"), ("c", [("d", "i2")], 2)])),
    ],
    ids=lambda array: str(array.dtype),
)
def test_type_and_shape_return(array):
    round_trip(np.asarray(array))


@pytest.mark.parametrize("rows", [1, 2, 20])
def test_few_large_elements_are_compressed(rows):
    frames = np.zeros(rows, [("time", "f8"), ("image", "f4", SMOOTH.shape)])
    frames["time"], frames["image"] = np.arange(rows), SMOOTH
    assert len(round_trip(frames)) < frames.nbytes / 3
    texts = np.array([b"%d bottles, " % row * 60000 for row in range(rows)])
    assert len(round_trip(texts)) < texts.nbytes / 100


def test_a_goal_that_values_bytes_at_next_to_nothing():
    weights = {"compress": 1, "decompress": 1, "ratio": 2e-299}
    round_trip(table(), transform="fields", codec="zstd", bandwidth=1e18, weights=weights)


def test_weights_and_bandwidth_move_the_choice():
    assert chosen(round_trip(ROUGH, weights={"compress": 1}))["codec"] == "none"
    assert chosen(round_trip(ROUGH, bandwidth="100GB/s"))["codec"] == "none"
    assert len(round_trip(ROUGH, bandwidth="1MB/s")) < 0.9 * ROUGH.nbytes


@pytest.mark.parametrize("priority", ["fast", "balanced", "archive"])
def test_random_bytes_hardly_grow(priority):
    assert len(round_trip(RANDOM.integers(0, 256, 1 << 20, np.uint8), priority=priority)) < 1.001 * (1 << 20)


def test_bad_input_names_its_cause():
    stored = bytearray(hcompress.compress(ROUGH))
    with pytest.raises(hcompress.DamagedError, match="ends too early"):
        hcompress.decompress(stored[:-1])
    stored[500] ^= 1
    with pytest.raises(hcompress.DamagedError, match="checksum"):
        hcompress.decompress(stored)
    with pytest.raises(ValueError, match="Python objects"):
        hcompress.compress(np.array([{}]))
    with pytest.raises(ValueError, match="unknown option 'level'"):
        hcompress.compress(ROUGH, level=3)
