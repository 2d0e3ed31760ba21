"""A small read decodes only the sub-tasks that it touches."""

import h5py
import numpy as np
import pytest
from connector_support import smooth, stored
from numpy.testing import assert_array_equal

import hcompress

VALUES = smooth(8, 512, 512)  # a sub-task for each frame


def write(path):
    with h5py.File(path, "w") as file:
        return file.create_dataset("x", data=VALUES, chunks=VALUES.shape, **hcompress.Filter()).id.get_chunk_info(0)


def test_a_damaged_sub_task_fails_only_the_reads_that_touch_it(connector, path):
    chunk = write(path)
    with open(path, "r+b") as raw:
        raw.seek(chunk.byte_offset + chunk.size - 1000)
        raw.write(b"damage")
    with connector.open(path, "r") as file:
        for selection in (np.s_[2, 100], np.s_[2, 5:9, 7], np.s_[1:6:2, 3, 3], np.s_[:7]):
            assert_array_equal(file["x"][selection], VALUES[selection])
        for selection in (np.s_[7, 0, 0], np.s_[:, 1, 1], np.s_[...]):
            with pytest.raises(OSError, match="checksum"):
                file["x"][selection]
        assert_array_equal(file["x"].astype("f8")[0, 9], VALUES[0, 9])


def test_writes_between_small_reads_are_seen(connector, path):
    write(path)
    expected, random = VALUES.copy(), np.random.default_rng(0)
    with connector.open(path, "r+") as file:
        dataset = file["x"]
        for step in range(60):
            frame, row = random.integers(8), random.integers(4)
            if step % 5 == 4:
                dataset[frame, row] = expected[frame, row] = step
            elif step % 13 == 12:
                file.flush()
            else:
                assert_array_equal(dataset[frame, :4], expected[frame, :4])
    assert_array_equal(stored(path), expected)
