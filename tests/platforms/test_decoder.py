"""The stand-alone decoder, its plugin, and a second filter ID. check_platforms.py repeats these on other platforms."""

import hashlib
import os
import shutil
import struct
import subprocess
import sys

import h5py
import numpy as np
import pytest
from platform_builds import Native
from platform_chunks import (
    DIGESTS,
    EXPECTED,
    FROZEN,
    SAMPLES,
    chunk_of,
    forgeries,
    payload_of,
    pending_marker,
    raw_size_of,
)
from platform_datasets import arrays, stored_in, values_in, write_unfiltered

import hcompress

BAD_ARGUMENT, DAMAGED, MISSING_CODEC, PENDING = -1, -2, -5, -6
SECOND_ID = 300
FILTER, SECOND_FILTER = "hcompress/plugins", "second_id/plugins"
READER, SECOND_READER = "hcompress/reader", "second_id/reader"
NATIVE = Native()


def digest(data):
    return hashlib.sha256(data).hexdigest()[:32]


def run_on_records(platform, program, folder, records):
    (folder / "inputs").write_bytes(b"".join(struct.pack("<I", len(record)) + record for record in records))
    platform.run(program, "inputs", "results", cwd=folder)
    with open(folder / "results", "rb") as file:
        results = [file.read(*struct.unpack("<I", size)) for size in iter(lambda: file.read(4), b"")]
    for name in ("inputs", "results"):
        (folder / name).unlink()
    return results


def decode(platform, folder, chunks):
    """For each chunk its status, and its bytes or the message."""
    records = run_on_records(platform, "decode_chunks", folder, chunks)
    assert len(records) == 2 * len(chunks)
    return list(zip(map(int, records[::2]), records[1::2], strict=True))


def write_chunks(path, chunks, filter_id=hcompress.FILTER_ID):
    with h5py.File(path, "w") as file:
        for name, chunk in chunks.items():
            shape = (raw_size_of(chunk),)
            options = {"chunks": shape, "compression": filter_id, "allow_unknown_filter": True}
            file.create_dataset(name, shape, "u1", **options).id.write_direct_chunk((0,), chunk)


def read_through(platform, path, *plugins):
    platform.run("copy_datasets", path.name, "plain.h5", 0, cwd=path.parent, plugins=plugins)
    return values_in(path.with_name("plain.h5"))


class DecoderChecks:
    platform: Native

    def test_frozen_samples_decode_to_the_same_bits(self, tmp_path):
        results = decode(self.platform, tmp_path, SAMPLES.values())
        found = {name: data if status else digest(data) for name, (status, data) in zip(SAMPLES, results, strict=True)}
        assert len(found) > 40
        assert found == DIGESTS

    def test_a_failure_has_a_code_and_a_cause(self, tmp_path):
        sample = SAMPLES["lorenzo+ans"]
        expected = {
            b"": (DAMAGED, b"ends too early"),
            sample[:-1]: (DAMAGED, b"ends too early"),
            sample[:-1] + bytes([sample[-1] ^ 1]): (DAMAGED, b"checksum"),
            sample[:1] + b"\x09" + sample[2:]: (DAMAGED, b"newer hcompress"),
            pending_marker(): (PENDING, b"hcompress drain"),
            # The program passes no room for so large a chunk.
            chunk_of(2**32 - 2**20, [0], b"\x05\x00", payload_of(b"", 0, [127, 7])): (
                BAD_ARGUMENT,
                b"4293918720 bytes",
            ),
        }
        for (status, message), (code, cause) in zip(
            decode(self.platform, tmp_path, expected), expected.values(), strict=True
        ):
            assert status == code
            assert cause in message

    def test_forgeries_end_as_on_x86_64(self, tmp_path):
        chunks = list(forgeries())
        results = zip(decode(self.platform, tmp_path, chunks), decode(NATIVE, tmp_path, chunks), strict=True)
        # Some damage gets past zstd's assembly code for x86-64, but not past its C.
        pairs = [(own, native) for own, native in results if b"zstd cannot decode" not in own[1] + native[1]]
        assert {status for (status, _), _ in pairs} == {0, DAMAGED}
        assert [(own[0], own[1][:80]) for own, native in pairs if own != native] == []


class ReaderChecks:
    platform: Native

    @pytest.mark.parametrize(("filter_id", "plugin"), [(hcompress.FILTER_ID, READER), (SECOND_ID, SECOND_READER)])
    def test_the_read_only_plugin_reads_the_frozen_samples(self, tmp_path, filter_id, plugin):
        write_chunks(tmp_path / "frozen.h5", SAMPLES, filter_id)
        values = read_through(self.platform, tmp_path / "frozen.h5", plugin)
        assert {name: digest(data) for name, data in values.items()} == DIGESTS

    def test_the_read_only_plugin_reads_the_frozen_file(self, tmp_path):
        shutil.copy(FROZEN / "file-v0/bounded.h5", tmp_path)
        read_through(self.platform, tmp_path / "bounded.h5", READER)
        with h5py.File(tmp_path / "plain.h5") as file:
            assert digest(file["x"][:].tobytes()) == EXPECTED["file-v0/bounded.h5"]

    def test_the_read_only_plugin_refuses_a_chunk_of_another_size(self, tmp_path):
        # With every section of the parameters, since the layout comes after them.
        options = {"codec": "zstd", "bandwidth": 1e6, "abs_error": 1, "significant_bits": 9, "valid_range": (0, 1)}
        for more in ({"fill_value": [7, 8]}, {"weights": {"ratio": 1}}):
            with h5py.File(tmp_path / "swapped.h5", "w") as file:
                dataset = file.create_dataset("x", (900,), "f8", chunks=(900,), **hcompress.Filter(**options, **more))
                dataset.id.write_direct_chunk((0,), SAMPLES["constant+none"])
            with pytest.raises(RuntimeError, match="hcompress: damaged chunk: it is smaller than the dataset's chunks"):
                read_through(self.platform, tmp_path / "swapped.h5", READER)

    def test_the_read_only_plugin_does_not_write(self, tmp_path):
        write_unfiltered(tmp_path / "in.h5", [("x", np.arange(999), {})])
        with pytest.raises(RuntimeError, match="encoding is disabled"):
            self.platform.run("copy_datasets", "in.h5", "out.h5", hcompress.FILTER_ID, cwd=tmp_path, plugins=[READER])


class SecondIdChecks:
    platform: Native

    def test_files_with_either_id_open_beside_each_other(self, tmp_path):
        field = arrays()["rough-f4"]
        write_unfiltered(tmp_path / "in.h5", [("exact", field, {}), ("bounded", field, {"abs_error": 0.1})])
        both = [FILTER, SECOND_FILTER]
        self.platform.run("copy_datasets", "in.h5", "old.h5", hcompress.FILTER_ID, cwd=tmp_path, plugins=both)
        self.platform.run("copy_datasets", "in.h5", "new.h5", SECOND_ID, cwd=tmp_path, plugins=both)
        old, new = stored_in(tmp_path / "old.h5"), stored_in(tmp_path / "new.h5")
        for name, ([(filter_id, parameters)], mask, chunk) in old.items():
            assert (filter_id, mask) == (hcompress.FILTER_ID, 0)
            assert new[name] == ([(SECOND_ID, parameters)], 0, chunk)

        with h5py.File(tmp_path / "old.h5", "a") as file, h5py.File(tmp_path / "new.h5") as other:
            file.copy(other["exact"], "added")
        for plugins in (both, [READER, SECOND_READER]):
            values = read_through(self.platform, tmp_path / "old.h5", *plugins)
            assert values["exact"] == values["added"] == field.tobytes()
            assert 0 < np.abs(np.frombuffer(values["bounded"], "f4") - field.ravel()).max() <= 0.1
        with pytest.raises(RuntimeError, match="H5Dread"):
            read_through(self.platform, tmp_path / "old.h5", SECOND_FILTER)


class TestNative(DecoderChecks, ReaderChecks, SecondIdChecks):
    platform = NATIVE


def test_under_the_read_only_plugin_h5py_reads_and_cannot_lose_data(tmp_path):
    with h5py.File(tmp_path / "file.h5", "w") as file:
        file.create_dataset("x", data=np.arange(999), **hcompress.Filter())
    script = """
with h5py.File("file.h5", "a") as file:
    print(file["x"][-1])
    try:
        file["x"][-1] = 5
    except OSError:
        print("refused")
"""
    environment = os.environ | {"HDF5_PLUGIN_PATH": str(NATIVE.build / "lib" / READER)}
    command = [sys.executable, "-c", "import h5py" + script]
    output = subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True).stdout
    assert output.split() == ["998", "refused"]
    with h5py.File(tmp_path / "file.h5") as file:
        np.testing.assert_array_equal(file["x"], np.arange(999))
