"""Hot data: what is read often gains a replica in the tiers."""

import ctypes
import json
import os
import re
import shutil
import struct
import sys

import h5py
import numpy as np
import pytest
from connector_support import noise, smooth, stored
from numpy.testing import assert_array_equal
from test_connector_staging import command

import hcompress

MIB = 1 << 20
VALUES = smooth(700, 1000)
STORAGE = {
    "contiguous": {},
    "chunked": {"chunks": (100, 250)},
    "filtered": {"chunks": (300, 300), **hcompress.Filter()},
}


@pytest.fixture
def hot(connector):
    """Every test ends with the check that the command removes all that is left."""
    connector.configure(hot_data={"after_reads": 2})
    yield connector
    command("drain", "--discard-hot")


def make(path, values=VALUES, file_options=None, **options):
    with h5py.File(path, "w", **file_options or {}) as file:
        file.create_dataset("x", data=values, **options)


def traffic(connector):
    """The bytes from replicas and from files since the last call, as the log has them."""
    log = connector.log.read_text() if connector.log.exists() else ""
    connector.log.write_text("")
    found = re.findall(r"(\d+) bytes were read from hot replicas, and (\d+) from the file", log)
    return sum(int(replicas) for replicas, _ in found), sum(int(file) for _, file in found)


def read(connector, path, values=VALUES, times=1, **options):
    """Opens the file anew each time. Gives the share of the last read that came from replicas."""
    for _ in range(times):
        traffic(connector)
        with connector.open(path, **options) as file:
            assert_array_equal(file["x"][()], values)
    replicas, file = traffic(connector)
    return replicas / max(1, replicas + file)


def packs(connector, tier=""):
    found = connector.staged_files()
    return [path for path in found if re.search(r"-hot-.*-p\d+$", path.name) and path.parent.name.startswith(tier)]


def held(connector, tier=""):
    return sum(path.stat().st_size for path in connector.staged_files() if path.parent.name.startswith(tier))


def overwrite_in_place(path, values):
    """Keeps the inode, the size and the time of modification."""
    before = path.stat()
    with h5py.File(path, "r+") as file:
        file["x"][...] = values
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


@pytest.mark.parametrize("user_block", [None, 1024])
@pytest.mark.parametrize("storage", STORAGE)
def test_the_second_read_makes_replicas_that_serve_the_third(hot, path, storage, user_block):
    make(path, file_options={"userblock_size": user_block}, **STORAGE[storage])
    assert read(hot, path) == 0
    assert packs(hot) == []
    assert read(hot, path) == 0
    assert read(hot, path) == 1
    assert 0 < held(hot, "ram") == held(hot)
    assert all(file.stat().st_mode & 0o077 == 0 for file in hot.staged_files())


def test_the_codec_suits_the_tier(hot, path):
    make(path)
    sizes = []
    for bandwidth, more in (("1000GB/s", {}), ("50MB/s", {}), ("50MB/s", {"codec": "none"}), ("5MB/s", {})):
        tier = {"name": "only", "path": str(hot.tiers / "only"), "capacity": "64MiB", "bandwidth": bandwidth}
        hot.configure(tiers=[tier], destination={"bandwidth": "10MB/s"}, hot_data={"after_reads": 1}, **more)
        read(hot, path, times=2)
        sizes.append(command("drain", "--discard-hot")["discarded_hot_bytes"] / VALUES.nbytes)
    fast, slow, pinned, slower_than_the_file = sizes
    assert slower_than_the_file == 0 < slow < 0.4
    assert min(fast, pinned) > 1


def test_it_is_off_by_default(connector, path):
    make(path)
    assert read(connector, path, times=3) == 0
    assert not connector.tiers.exists()


def test_reads_within_one_opening_count(hot, path):
    make(path)
    with hot.open(path) as file:
        for _ in range(5):
            assert_array_equal(file["x"][()], VALUES)
    assert traffic(hot) == (3 * VALUES.nbytes, 2 * VALUES.nbytes)


@pytest.mark.parametrize("storage", ["contiguous", "filtered"])
def test_a_dataset_may_outlive_its_files_identifier(hot, path, storage):
    make(path, **STORAGE[storage])
    for _ in range(4):
        dataset = hot.open(path)["x"]
        assert_array_equal(dataset[()], VALUES)
        del dataset
    replicas, file = traffic(hot)
    assert replicas == file > 0


def test_a_pass_row_by_row_is_one_read_and_only_what_is_read_gets_hot(hot, path):
    values = noise(4 * MIB).reshape(256, -1)
    make(path, values)
    for expected in (0, MIB):
        with hot.open(path) as file:
            for row in range(64):
                assert_array_equal(file["x"][row], values[row])
        assert expected <= sum(pack.stat().st_size for pack in packs(hot)) < expected + 4096
    assert read(hot, path, values) == 0.25


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_every_kind_of_read_gives_what_plain_hdf5_does(hot, path, libver):
    records = np.zeros(90_001, [("a", ">i2"), ("b", "f8"), ("c", "S3")])
    records["a"], records["b"], records["c"] = smooth(90_001), smooth(90_001, seed=1), b"abc"
    with h5py.File(path, "w", libver=libver, fs_strategy="page", fs_page_size=1 << 16) as file:
        file["cube"] = smooth(3, 701, 503, dtype=">i4")
        file["records"] = records
        file["words"] = np.array(["a", "bc"] * 9000, h5py.string_dtype())
        file.create_dataset("gzip", data=VALUES, compression="gzip")
        file.create_dataset("unwritten", VALUES.shape, "f4", fillvalue=3)
        for name, options in {"plain": {}, "filtered": hcompress.Filter()}.items():
            for chunks in ((70, 90), (300, 300)):
                sparse = file.create_dataset(
                    f"{name}{chunks[0]}", (700, 1000), "f4", chunks=chunks, maxshape=(700, None), fillvalue=7, **options
                )
                sparse[250:, 100:] = VALUES[250:, 100:]

    def views(dataset):
        mask = np.random.default_rng(0).random(dataset.shape) < 0.001
        yield from (dataset[where] for where in (np.s_[..., 5], np.s_[1::7], mask, np.s_[-1], (), np.s_[..., 3:400:2]))
        if dataset.dtype.names:
            yield dataset.fields(["b"])[()]
        elif dataset.dtype.kind != "O":
            yield dataset.astype("f8")[1:]

    with h5py.File(path) as file:
        expected = {name: list(views(dataset)) for name, dataset in file.items()}
    for options in ({}, {}, {"page_buf_size": MIB}):
        with hot.open(path, **options) as file:
            for name, dataset in file.items():
                for got, wanted in zip(views(dataset), expected[name], strict=True):
                    assert np.array_equal(got, wanted), name
    assert traffic(hot)[0] > path.stat().st_size


def test_small_chunks_and_many_runs_make_few_files(hot, path):
    make(path, chunks=(10, 50))
    assert read(hot, path, times=6) == 1
    assert len(hot.staged_files()) <= 4


@pytest.mark.parametrize("change", ["in place", "made anew", "renamed over"])
def test_a_changed_file_is_never_read_from_its_replicas(hot, path, change):
    make(path)
    assert read(hot, path, times=3) == 1
    old = set(hot.staged_files())
    if change == "in place":
        overwrite_in_place(path, VALUES + 1)
    else:
        new = path if change == "made anew" else path.with_name("new.h5")
        make(new, VALUES + 1)
        new.rename(path)
    assert read(hot, path, VALUES + 1) == 0
    assert old.isdisjoint(hot.staged_files())
    assert read(hot, path, VALUES + 1, times=2) == 1


def test_changes_in_quick_succession_are_all_seen(hot, path):
    hot.configure(hot_data={"after_reads": 1})
    values = VALUES[:20]
    make(path, values)
    for step in range(15):
        overwrite_in_place(path, values + step)
        assert read(hot, path, values + step, times=2) == 1


def offset_of(path):
    with h5py.File(path) as file:
        return file["x"].id.get_offset()


def test_a_change_while_the_file_is_open_is_seen(hot, path):
    make(path)
    offset = offset_of(path)
    assert read(hot, path, times=3) == 1
    with hot.open(path) as file:
        assert_array_equal(file["x"][()], VALUES)
        with path.open("r+b") as raw:
            raw.seek(offset)
            raw.write((VALUES + 1).tobytes())
        assert_array_equal(file["x"][()], VALUES + 1)
    assert hot.staged_files() == []


def test_a_file_that_is_mapped_for_writing_gets_no_replicas(hot, path):
    make(path)
    mapped = np.memmap(path, VALUES.dtype, "r+", offset_of(path), VALUES.shape)
    for step in range(4):
        mapped[...] = VALUES + step  # only the first changes the file's times
        assert read(hot, path, VALUES + step) == 0
    assert hot.staged_files() == []


def test_a_file_gets_no_replicas_until_it_is_drained(hot, path):
    hot.configure(drain="manual", hot_data={"after_reads": 1})
    with hot.open(path, "w") as file:
        file["x"] = VALUES
    assert read(hot, path, times=2) == 0
    command("drain")
    assert read(hot, path, times=2) == 1
    with hot.open(path, "r+") as file:
        file["x"][...] = VALUES + 1
        file["y"] = VALUES  # an overwrite alone would be drained at once
    assert read(hot, path, VALUES + 1) == 0
    command("drain")
    assert read(hot, path, VALUES + 1) == 0


def flip(file, at):
    content = bytearray(file.read_bytes())
    content[int(at * len(content)) if isinstance(at, float) else at] ^= 4
    file.write_bytes(content)


DAMAGE = {
    "version": lambda file: flip(file, 4),
    "first table": lambda file: flip(file, 60),
    "middle": lambda file: flip(file, 0.5),
    "end": lambda file: flip(file, -1),
    "cut short": lambda file: os.truncate(file, file.stat().st_size // 2),
    "gone": os.remove,
}


@pytest.mark.parametrize("storage", ["contiguous", "filtered"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_replica_costs_a_read_of_the_file(hot, path, storage, damage):
    make(path, **STORAGE[storage])
    assert read(hot, path, times=3) == 1
    for file in hot.staged_files():
        DAMAGE[damage](file)
    assert read(hot, path) < 1
    assert read(hot, path, times=2) == 1


def xxh3(data):
    function = ctypes.CDLL(f"{sys.prefix}/lib/libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return function(bytes(data), ctypes.c_size_t(len(data)))


def test_a_replica_that_only_a_later_release_decodes_costs_a_read_of_the_file(hot, path):
    """Rewrites a pack as docs/format-tiers.md describes it."""
    values = VALUES[:50]
    make(path, values)
    assert read(hot, path, values, times=3) == 1
    (pack,) = packs(hot)
    content = bytearray(pack.read_bytes())
    batch = 32 + 24 + len(bytes(path.resolve()))
    table, replica = batch + 24, batch + 24 + 32
    content[replica : replica + 8] = b"\xff" * 8
    struct.pack_into("<Q", content, table + 24, xxh3(content[replica:]))
    head = struct.pack("<Q", xxh3(content[table:replica])) + content[batch + 8 : table]
    struct.pack_into("<Q", content, batch, xxh3(head) ^ xxh3(pack.name.rpartition("-")[0].encode()))
    pack.write_bytes(content)
    with hot.open(path) as file:
        assert_array_equal(file["x"][()], values)
    assert "removing the hot replicas" in hot.log.read_text()
    assert read(hot, path, values, times=3) == 1


def test_the_tiers_may_vanish_or_be_unusable(hot, path):
    make(path)
    with hot.open(path) as file:
        for step in range(5):
            assert_array_equal(file["x"][()], VALUES)
            if step == 2:
                shutil.rmtree(hot.tiers)
                hot.tiers.write_text("no directory")
    assert traffic(hot) == (VALUES.nbytes, 4 * VALUES.nbytes)
    assert read(hot, path, times=2) == 0
    hot.tiers.unlink()


def test_hotter_data_moves_up_and_colder_data_yields(hot, path):
    hot.configure(ram="4MiB", disk="4MiB", hot_data={"after_reads": 2})
    first, second = noise(3 * MIB), noise(3 * MIB, seed=1)
    other = path.with_name("other.h5")
    make(path, first)
    make(other, second)
    assert read(hot, path, first, times=3) == 1
    cold = set(packs(hot, "ram"))
    assert read(hot, other, second, times=4) == 1
    assert set(packs(hot, "ram")) >= cold != set()
    assert held(hot, "disk") > 2 * MIB
    assert read(hot, other, second, times=5) == 1
    assert cold.isdisjoint(packs(hot))
    assert 3 * MIB < held(hot, "ram") <= 4 * MIB


def test_a_hotter_dataset_displaces_another_within_one_opening(hot, path):
    hot.configure(ram="1200KiB", disk="1KiB", hot_data={"after_reads": 1})
    with h5py.File(path, "w") as file:
        file["cold"], file["x"] = noise(MIB, seed=1), noise(MIB)
    with hot.open(path) as file:
        for name in ("cold", *"xxxxxx"):
            assert_array_equal(file[name][()], noise(MIB, seed=int(name == "cold")))
    assert traffic(hot) == (3 * MIB, 4 * MIB)


def test_data_that_does_not_all_fit_does_not_evict_itself(hot, path):
    hot.configure(ram="3MiB", disk="3MiB", hot_data={"after_reads": 1})
    values = noise(8 * MIB)
    make(path, values)
    read(hot, path, values)
    kept = set(packs(hot))
    assert 0.6 < read(hot, path, values, times=8) < 0.75
    assert set(packs(hot)) == kept


def test_staged_writes_take_the_room_of_replicas(hot, path):
    hot.configure(ram="8MiB", disk="1KiB", hot_data={"after_reads": 1})
    values = noise(7 * MIB)
    make(path, values)
    assert read(hot, path, values, times=2) == 1

    hot.configure(ram="8MiB", disk="1KiB", drain="manual")
    written = path.with_name("written.h5")
    with hot.open(written, "w") as file:
        file["x"] = values[: 5 * MIB]
    assert command("status")["files"][0]["tiers"]["ram"] >= 5 * MIB
    assert packs(hot) != []
    assert held(hot, "ram") <= 8 * MIB

    hot.configure(ram="8MiB", disk="1KiB", hot_data={"after_reads": 1})
    assert 0 < read(hot, path, values, times=3) < 0.5
    command("drain")
    assert_array_equal(stored(written), values[: 5 * MIB])


def test_the_command_shows_and_removes_replicas(hot, path):
    paths = [path.with_name(f"{name}.h5") for name in ("kept", "named", "gone")]
    for one in paths:
        make(one)
        read(hot, one, times=2)
    assert command("status")["tiers"][0]["hot"] == (before := held(hot))
    assert command("drain", "--discard-hot", paths[1])["discarded_hot_bytes"] == before - held(hot) > 0
    before = held(hot)
    paths[2].unlink()
    command("drain")
    assert held(hot) < before
    assert [read(hot, one) for one in paths[:2]] == [1, 0]


def test_a_forked_child_reads_beside_its_parent(hot, path):
    make(path)
    script = f"""if True:
        import os, h5py
        with h5py.File({str(path)!r}) as file:
            total = file["x"][()].sum()
            child = os.fork()
            assert all(file["x"][()].sum() == total for _ in range(3))
        assert child == 0 or os.wait()[1] == 0"""
    hot.run(sys.executable, "-c", script)
    assert traffic(hot)[0] >= 3 * VALUES.nbytes
    assert read(hot, path) == 1


@pytest.mark.parametrize("filtered", [False, True])
def test_runs_on_any_number_of_ranks_share_counts_and_replicas(hot, path, hdf5_1, filtered):
    tiers = [{"name": "ram", "path": str(hot.tiers / "ram"), "capacity": "64MiB"}]
    hot.config.write_text(json.dumps({"tiers": tiers, "hot_data": {"after_reads": 2}}))
    write = [*hdf5_1.on_ranks(2, "vpic_io"), path, "--particles", 300_000, "--steps", 1]
    hot.run(*write, env=None if filtered else {"HDF5_VOL_CONNECTOR": "native"})
    shares = []
    for ranks in (1, 2, 3):
        hot.run(*hdf5_1.on_ranks(ranks, "bdcats_io"), path)
        replicas, file = traffic(hot)
        shares.append(replicas / (replicas + file))
    assert shares[0] == 0
    assert shares[2] > 0.9


def test_it_works_on_hdf5_2(hot, path, hdf5_2):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, options in STORAGE.items():
            file.create_dataset(name, data=VALUES, **options)
    np.save(path.with_suffix(".npy"), VALUES)
    script = f"""if True:
        import h5py, numpy
        assert h5py.version.hdf5_version.startswith("2.")
        with h5py.File({str(path)!r}) as file:
            for dataset in [*file.values()] * 4:
                assert (dataset[()] == numpy.load("file.npy")).all()"""
    hot.run(hdf5_2.prefix / "bin/python", "-c", script)
    replicas, file = traffic(hot)
    assert replicas == file > 4 * VALUES.nbytes
