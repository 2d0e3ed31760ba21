"""Cases that broke other filters and connectors. Those that need C or MPI are in serial_cases and mpi_cases."""

import threading

import h5py
import numpy as np
import pytest
from connector_support import FILTER, noise, smooth, stored
from numpy.testing import assert_array_equal

VALUES = smooth(600, 1000)


def test_variable_length_strings_with_the_filter(connector, path):
    words = [f"word {number}".encode() for number in range(5000)]
    with connector.open(path, "w") as file:
        dataset = file.create_dataset("x", data=words, dtype=h5py.string_dtype(), compression=FILTER)
        assert list(dataset) == words
    assert list(stored(path)) == words


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_random_bytes_in_tiny_chunks(connector, path, capfd, libver):
    connector.configure(min_size=0)
    with connector.open(path, "w", libver=libver) as file:
        for size in range(1, 257):
            file.create_dataset(str(size), data=noise(3 * size + 1, size), chunks=(size,))
    with h5py.File(path) as file:
        for size in range(1, 257):
            assert file[str(size)].id.get_create_plist().get_filter(0)[0] == FILTER
            assert_array_equal(file[str(size)], noise(3 * size + 1, size))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("order", ["fletcher32 ours", "ours fletcher32", "shuffle ours", "scaleoffset ours"])
def test_other_filters_beside_ours(connector, path, order):
    values = np.arange(6, dtype="i1").reshape(2, 3)
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((2, 3))
    add = {
        "ours": lambda: properties.set_filter(FILTER),
        "fletcher32": properties.set_fletcher32,
        "shuffle": properties.set_shuffle,
        "scaleoffset": lambda: properties.set_scaleoffset(h5py.h5z.SO_INT, 0),
    }
    for name in order.split():
        add[name]()
    with connector.open(path, "w") as file:
        space = h5py.h5s.create_simple((2, 3))
        h5py.Dataset(h5py.h5d.create(file.id, b"x", h5py.h5t.STD_I8LE, space, properties))[:] = values
    with connector.open(path) as file:
        assert file["x"].id.get_create_plist().get_nfilters() == 2
        assert_array_equal(file["x"], values)


@pytest.mark.parametrize("size", [256, 300, 1000])
def test_wide_elements_read_one_at_a_time(connector, path, size):
    values = (noise(400 * size) | 1).view(f"S{size}")
    with connector.open(path, "w") as file:
        dataset = file.create_dataset("x", data=values)
        assert [dataset[index] for index in range(400)] == list(values)
    assert_array_equal(stored(path), values)


@pytest.mark.parametrize(
    "dtype", ["u1", "f2", "?", h5py.enum_dtype({"no": 0, "yes": 1}, "i2"), "g", ">f8", "c8"], ids=str
)
def test_unusual_types_at_short_lengths(connector, path, dtype):
    connector.configure(min_size=0)
    values = (noise(65) & 1).astype(dtype)
    with connector.open(path, "w") as file:
        for length in range(1, 66):
            assert_array_equal(file.create_dataset(str(length), data=values[:length], dtype=dtype), values[:length])
    for length in (1, 2, 63, 64, 65):
        assert_array_equal(stored(path, str(length)), values[:length])


def test_a_sparse_dataset_beyond_32_bit_indices(connector, path):
    places = [5, 2**31 + 5, 2**32 + 5, 2**40 + 5]
    with connector.open(path, "w") as file:
        dataset = file.create_dataset("x", (2**41,), "i2", chunks=(4096,), fillvalue=-1)
        for number, place in enumerate(places):
            dataset[place] = number
        assert_array_equal(dataset[places], range(4))
    with connector.open(path) as file:
        assert_array_equal(file["x"][2**32 + 4 : 2**32 + 7], [-1, 2, -1])
    assert connector.reports()[0]["chunks"] == 4


def test_two_threads_use_h5py_while_one_drains(connector, tmp_path):
    files = [connector.open(tmp_path / f"{number}.h5", "w") for number in range(2)]
    read_back = []

    def work(file):
        for step in range(10):
            file[str(step)] = VALUES + step
            read_back.append(np.array_equal(file[str(step)], VALUES + step))
            file.flush()
        file.close()

    threads = [threading.Thread(target=work, args=(file,), daemon=True) for file in files]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert read_back == [True] * 20
    assert_array_equal(stored(tmp_path / "1.h5", "9"), VALUES + 9)


def test_one_value_changed_and_flushed_a_thousand_times(connector, tmp_path, path):
    def churn(file, **options):
        values = VALUES[:20].copy()
        with file:
            dataset = file.create_dataset("x", data=values, chunks=(4, 1000), **options)
            for step in range(1000):
                dataset[step % 20, step] = values[step % 20, step] = -step
                file.flush()
        return values

    churn(h5py.File(tmp_path / "gzip.h5", "w"), compression="gzip")
    values = churn(connector.open(path, "w"))
    assert_array_equal(stored(path), values)
    assert path.stat().st_size <= (tmp_path / "gzip.h5").stat().st_size


def test_the_caller_reuses_its_buffer_at_once(connector, path):
    values = smooth(48, 1 << 18)
    with connector.open(path, "w") as file:
        dataset = file.create_dataset("x", values.shape, values.dtype)
        for rows in (np.s_[:40], np.s_[40:47], np.s_[47:, :10], np.s_[47:, 10:]):
            buffer = values[rows].copy()
            dataset[rows] = buffer
            buffer[:] = -1
    assert_array_equal(stored(path), values)


def test_one_dimension_scale_on_three_datasets(connector, path):
    open_before = h5py.h5f.get_obj_count()
    for _ in range(2):
        with connector.open(path, "w") as file:
            file["time"] = np.arange(100000.0)
            file["time"].make_scale()
            for name in "xyz":
                file[name] = smooth(100000)
                file[name].dims[0].attach_scale(file["time"])
            assert all(file[name].dims[0][0][-1] == 99999 for name in "xyz")
    assert h5py.h5f.get_obj_count() == open_before
    assert_array_equal(stored(path, "time"), np.arange(100000.0))


@pytest.mark.parametrize("options", [{}, {"compression": FILTER}], ids=["contiguous", "filtered"])
def test_a_native_file_partly_overwritten_and_read_with_a_stride(connector, path, options):
    expected = VALUES.copy()
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=VALUES, **options)
    with connector.open(path, "r+") as file:
        file["x"][100:333, 7:777] = expected[100:333, 7:777] = -1
        assert_array_equal(file["x"][::7, 3::11], expected[::7, 3::11])
    with h5py.File(path) as file:
        assert_array_equal(file["x"], expected)


def test_closing_and_reopening_a_thousand_times_with_locking(connector, path):
    with connector.open(path, "w", locking=True) as file:
        file.create_dataset("x", (20000,), "i4", chunks=(500,))
    for step in range(1000):
        with connector.open(path, "r+", locking=True) as file:
            file["x"][step] = step
    assert_array_equal(stored(path)[:1000], range(1000))
