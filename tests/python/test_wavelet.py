"""Error bounds on data that is written once."""

import h5py
import numpy as np
import pytest

import hcompress


def field(*shape, noise=0.0):
    random = np.random.default_rng(len(shape))
    waves = sum(np.sin(np.indices(shape).T @ random.uniform(-0.3, 0.3, len(shape)) + phase).T for phase in range(6))
    return waves + noise * random.normal(size=shape)


def transforms_in(stored):
    return {subtask["transform"] for subtask in hcompress.describe(stored)["subtasks"]}


@pytest.mark.parametrize("dtype", ["f4", ">f4", "f8"])
@pytest.mark.parametrize("shape", [(301, 203), (31, 40, 45), (3, 9, 40, 41), (2, 3, 4, 30, 40), (70, 90, 110)], ids=str)
def test_archive_takes_wavelets_where_they_are_smaller(dtype, shape):
    array = field(*shape, noise=0.01).astype(dtype)
    stored = hcompress.compress(array, "archive", abs_error=0.1)
    assert transforms_in(stored) == {"wavelet"}
    assert 0.05 < np.abs(hcompress.decompress(stored) - array.astype("f8")).max() <= 0.1
    assert len(stored) < 0.8 * len(hcompress.compress(array, abs_error=0.1))


def test_the_grid_stays_where_it_is_smaller():
    steps = np.kron(np.random.default_rng(0).integers(1, 99, (12, 12)), np.ones((23, 29))).astype("f4")
    assert "wavelet" not in transforms_in(hcompress.compress(steps, "archive", abs_error=0.01))


@pytest.mark.parametrize("options", [{"priority": "archive"}, {"transform": "wavelet"}], ids=str)
def test_the_filter_keeps_to_the_grid_since_its_chunks_are_rewritten(options, tmp_path):
    array = field(200, 300).astype("f4")
    with h5py.File(tmp_path / "x.h5", "w", rdcc_nbytes=0) as file:
        dataset = file.create_dataset("x", data=array, chunks=array.shape, **hcompress.Filter(abs_error=0.1, **options))
        assert "wavelet" not in transforms_in(dataset.id.read_direct_chunk((0, 0))[1])
        on_grid = hcompress.compress(array, abs_error=0.1)
        assert np.array_equal(dataset[...], hcompress.decompress(on_grid))
        assert dataset.id.get_storage_size() < 1.1 * len(on_grid)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("bound", [1e-25, 1e-7, 0.01, 3, 1e28])
@pytest.mark.parametrize("share", [0.001, 0.3, 1])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_bound_holds_among_any_bits(dtype, bound, share):
    random = np.random.default_rng(5)
    array = field(90, 111).astype(dtype)
    wild = random.random(array.shape) < share
    array[wild] = np.frombuffer(random.bytes(array.nbytes), dtype).reshape(array.shape)[wild]
    returned = hcompress.decompress(hcompress.compress(array, transform="wavelet", abs_error=bound))
    finite = np.isfinite(array)
    assert returned[~finite].tobytes() == array[~finite].tobytes()
    assert np.all(np.abs(returned[finite].astype(np.longdouble) - array[finite]) <= bound)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_zeros_fills_and_the_valid_range_hold(dtype):
    array = field(200, 210).astype(dtype)
    array[array < -1], array[:40, :90], array[150:160] = 0, 1.3, np.nan
    stored = hcompress.compress(array, transform="wavelet", abs_error=0.2, fill_value=1.3, valid_range=(-0.9, 2.1))
    returned = hcompress.decompress(stored)
    assert transforms_in(stored) == {"wavelet"}
    exact = ~((array >= np.float64(-0.9)) & (array <= np.float64(2.1))) | (array == 0) | (array == array[0, 0])
    assert returned[exact].tobytes() == array[exact].tobytes()
    changed = returned[~exact].astype("f8")
    assert np.all((changed >= -0.9) & (changed <= 2.1) & (changed != array[0, 0]))
    assert 0.1 < np.abs(changed - array[~exact]).max() <= 0.2
