"""Bad settings, damage and full disks give an error that names the cause, and lose nothing."""

import resource
import signal
from contextlib import contextmanager

import h5py
import pytest
from connector_support import noise, smooth, stored
from numpy.testing import assert_array_equal

VALUES = smooth(600, 1000)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"drain": "later"}, "later"),
        ({"replicas": 6}, "replicas"),
        ({"codec": "zsdt"}, "zsdt"),
        ({"priorty": "fast"}, "priorty"),
        ({"ram": "plenty"}, "plenty"),
    ],
)
def test_a_bad_configuration_is_refused_before_the_file_is_touched(connector, path, settings, cause):
    path.write_text("precious")
    connector.configure(**settings)
    with pytest.raises(OSError, match=cause):
        connector.open(path, "w")
    assert path.read_text() == "precious"


@pytest.mark.parametrize(("settings", "cause"), [(b"config=absent.yaml", "absent.yaml"), (b"fast", "config=FILE")])
def test_bad_words_after_the_connectors_name_are_refused(connector, path, settings, cause):
    with pytest.raises(OSError, match=cause):
        connector.open(path, "w", settings)
    assert not path.exists()


def test_a_damaged_chunk_in_the_file(connector, path):
    with connector.open(path, "w") as file:
        file["x"] = VALUES
    with h5py.File(path) as file:
        chunk = file["x"].id.get_chunk_info(1)
    with path.open("r+b") as raw:
        raw.seek(chunk.byte_offset + chunk.size // 2)
        raw.write(b"damage")
    with connector.open(path, "r+") as file:
        with pytest.raises(OSError, match="damaged chunk"):
            file["x"][:]
        assert_array_equal(file["x"][:200], VALUES[:200])
        file["x"][200:400] = VALUES[200:400]
    assert_array_equal(stored(path), VALUES)


def test_a_damaged_chunk_in_a_tier(connector, path):
    with connector.open(path, "w") as file:
        dataset = file.create_dataset("x", data=VALUES)
        assert_array_equal(dataset, VALUES)
        for staged in connector.staged_files():
            with staged.open("r+b") as raw:
                raw.write(b"damage" * 100)
        with pytest.raises(OSError, match="ram"):
            dataset[:]
        with pytest.raises((OSError, RuntimeError), match="ram"):
            file.flush()
        dataset[:] = VALUES
    assert_array_equal(stored(path), VALUES)


@contextmanager
def files_limited_to(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("overwrites", [False, True])
def test_a_tier_fills_and_then_the_destination_in_the_middle_of_a_drain(connector, path, overwrites):
    connector.configure(ram="2MiB")
    values = noise(16 << 20)
    file = connector.open(path, "w")
    dataset = file.create_dataset("x", values.shape, values.dtype)
    if overwrites:
        dataset[:] = values & 1
        file.flush()
    with files_limited_to(8 << 20):
        dataset[:] = values
        assert_array_equal(dataset, values)
        with pytest.raises((OSError, RuntimeError), match="File too large"):
            file.flush()
        assert_array_equal(dataset, values)
        with pytest.raises((OSError, RuntimeError), match="File too large"):
            file.close()
    assert connector.staged_files()
    file.close()
    assert_array_equal(stored(path), values)
    assert connector.bytes_taken("disk") > 0
