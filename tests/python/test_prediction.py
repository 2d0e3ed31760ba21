"""Fitted taps, mixing and packed values: that they are chosen where they gain, and return every bit."""

import h5py
import hdf5plugin
import numpy as np
import pytest

import hcompress

RANDOM = np.random.default_rng(11)


def resolved(*shape):
    """Noise with no power at short waves, as a resolved simulation has."""
    spectrum = np.fft.rfftn(np.random.default_rng(1).normal(size=shape))
    waves = np.meshgrid(*map(np.fft.fftfreq, shape[:-1]), np.fft.rfftfreq(shape[-1]), indexing="ij")
    return np.fft.irfftn(spectrum * np.exp(-sum(k * k for k in waves) / 0.01), shape, range(len(shape)))


def transforms_in(stored):
    return {subtask["transform"] for subtask in hcompress.describe(stored)["subtasks"]}


def size_with(array, **options):
    with h5py.File("sizes", "w", driver="core", backing_store=False) as file:
        dataset = file.create_dataset("x", data=array, chunks=array.shape, **options)
        file.flush()
        assert dataset[...].tobytes() == array.tobytes()
        return dataset.id.get_storage_size()


@pytest.mark.parametrize("shape", [(200_000,), (400, 500), (40, 60, 70)], ids=str)
@pytest.mark.parametrize("dtype", ["f4", ">f4", "i4"])
def test_the_default_fits_taps_to_a_resolved_field(shape, dtype):
    field = resolved(*shape)
    array = (field / field.std() * 1e6).astype(dtype)
    stored = hcompress.compress(array)
    assert hcompress.decompress(stored).tobytes() == array.tobytes()
    assert transforms_in(stored) == {"fitted"}
    assert len(stored) < 0.9 * len(hcompress.compress(array, transform="lorenzo"))


def test_archive_mixes_predictors_on_an_image_with_edges():
    shades = np.round(np.tanh(resolved(400, 500) * 400) * 90 + resolved(400, 500)[::-1] * 300)
    array = (shades + RANDOM.normal(size=shades.shape) * (shades > 0) * 4).astype("i2")
    stored = hcompress.compress(array, "archive")
    assert hcompress.decompress(stored).tobytes() == array.tobytes()
    assert transforms_in(stored) == {"mixed"}
    assert len(stored) < 0.95 * len(hcompress.compress(array))


@pytest.mark.parametrize("transform", ["fitted", "mixed"])
@pytest.mark.parametrize("dtype", ["i1", "u1", "u2", ">i2", "f2", "i4", "u4", "f4", "i8", "u8", "f8", ">f8"])
@pytest.mark.parametrize(
    "shape", [(1,), (33,), (5000,), (700, 3), (3, 1500), (9, 31, 33), (3, 4, 17, 40), (2, 95, 97)], ids=str
)
def test_any_bits_come_back_among_smooth_values(transform, dtype, shape):
    random = np.random.default_rng(len(shape))
    walk = random.normal(size=shape).cumsum(-1)
    array = (walk if "f" in dtype else (9 * walk).astype("i8")).astype(dtype)
    noise = np.frombuffer(random.bytes(array.nbytes), dtype).reshape(shape)
    for share in (0, 0.01, 1):
        values = array.copy()
        chosen = random.random(shape) < share
        values.view(f"V{values.itemsize}")[chosen] = noise.view(f"V{values.itemsize}")[chosen]
        stored = hcompress.compress(values, transform=transform)
        assert hcompress.decompress(stored).tobytes() == values.tobytes()
        assert share or values.size < 3000 or transforms_in(stored) == {transform}


def quick_filters_data():
    yield "noise", RANDOM.normal(size=(500, 500)).astype("f4")
    yield "doubles", RANDOM.normal(size=(300, 400))
    yield "turbulence", resolved(60, 60, 70).astype("f4")
    half = RANDOM.normal(size=(200, 300))
    yield "mirrored", np.concatenate([half, -half[::-1]])
    yield "partly zero", np.where(np.arange(400) < 250, RANDOM.normal(size=(300, 400)), 0)
    for rate in (0.003, 0.1, 1, 30):
        yield f"counts at {rate}", RANDOM.poisson(rate, (500, 500)).astype("u4")


@pytest.mark.parametrize("array", [pytest.param(array, id=name) for name, array in quick_filters_data()])
def test_fast_is_no_larger_than_blosc_or_bitshuffle(array):
    peers = hdf5plugin.Blosc("lz4", 5, hdf5plugin.Blosc.SHUFFLE), hdf5plugin.Bitshuffle(cname="lz4")
    assert size_with(array, **hcompress.Filter("fast")) <= 1.02 * min(size_with(array, **peer) for peer in peers)


def test_sparse_counts_get_no_matcher_and_a_short_period_does():
    counts = RANDOM.poisson(0.2, 200_000).astype("u4")
    assert hcompress.describe(hcompress.compress(counts))["subtasks"][0]["codec"] == "ans"
    assert len(hcompress.compress(np.tile(counts[:200], 1000))) < 1000


def test_the_default_fits_taps_to_a_noisy_signal():
    random = np.random.default_rng(0)
    ringing = np.exp(-np.arange(200) / 12) * np.cos(np.arange(200) * 0.9)
    signal = np.convolve(random.normal(0, 20, 100_000), ringing) + random.normal(0, 16, 100_199)
    array = signal.cumsum().astype("i4")
    stored = hcompress.compress(array)
    assert transforms_in(stored) == {"fitted"}
    assert 0.9 < len(stored) / len(hcompress.compress(array, transform="lorenzo")) < 0.96


@pytest.mark.parametrize("dtype", ["u4", "i8"])
@pytest.mark.parametrize("size", [255, 256, 512, 513, 1031, 70_000])
@pytest.mark.parametrize("hot_share", [0, 0.0005, 0.01])
def test_hot_pixels_among_sparse_counts_come_back(dtype, size, hot_share):
    random = np.random.default_rng(size)
    counts = random.poisson(0.1, size).astype(dtype)
    hot = random.random(size) < hot_share
    counts[hot] = 2 ** random.integers(2, 31, hot.sum())
    stored = hcompress.compress(counts, transform="lorenzo", codec="ans")
    assert np.array_equal(hcompress.decompress(stored), counts)
    assert len(stored) < counts.nbytes / 4
