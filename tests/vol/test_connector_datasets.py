"""What h5py sees through the connector, in this process."""

import io

import h5py
import numpy as np
import pytest
from connector_support import FILTER, filters_of, noise, smooth, stored
from numpy.testing import assert_array_equal

import hcompress

VALUES = smooth(600, 1000)


def test_writes_are_staged_over_the_tiers_and_a_flush_completes_the_file(connector, path):
    connector.configure(ram="256KiB")
    values = noise(12 << 20) & 15
    with connector.open(path, "w") as file:
        file["x"] = values
        assert_array_equal(file["x"], values)
        file.flush()
        assert path.stat().st_size > 5 << 20
        (path.parent / "copy.h5").write_bytes(path.read_bytes())
    assert_array_equal(stored(path.parent / "copy.h5"), values)
    assert_array_equal(stored(path), values)
    assert path.stat().st_size < 0.6 * values.nbytes
    assert connector.bytes_taken("ram") > 0
    assert connector.bytes_taken("disk") > 0


def test_full_tiers_drain_during_a_write(connector, path):
    connector.configure(ram="1MiB", disk="1MiB")
    values = noise(80 << 20)
    with connector.open(path, "w") as file:
        file["x"] = values
        assert path.stat().st_size > 30 << 20
        assert_array_equal(file["x"], values)
    assert_array_equal(stored(path), values)


def test_columns_of_a_large_dataset_are_compressed_once(connector, path):
    connector.configure(ram="16MiB", disk="16MiB", priority="fast")
    values = smooth(3072, 8192)
    with connector.open(path, "w") as file:
        dataset = file.create_dataset("x", values.shape, values.dtype)
        for first in range(0, 8192, 512):
            dataset[:, first : first + 512] = values[:, first : first + 512]
            if first == 7168:
                assert_array_equal(dataset[::50, :first], values[::50, :first])
    assert_array_equal(stored(path), values)
    assert connector.reports()[0]["raw_bytes"] == values.nbytes
    assert connector.bytes_taken("spill") > 0


@pytest.mark.parametrize("options", [{}, {"chunks": (100, 300)}, {"maxshape": (None, 1000)}, {"fillvalue": 7}])
def test_a_program_sees_the_properties_that_it_asked_for(connector, tmp_path, path, options):
    def seen(dataset):
        properties = dataset.id.get_create_plist()
        storage = dataset.id.get_storage_size(), dataset.id.get_space_status(), properties.get_alloc_time()
        return (
            dataset.chunks,
            dataset.maxshape,
            dataset.fillvalue,
            filters_of(dataset),
            properties.get_layout(),
            storage,
        )

    with h5py.File(tmp_path / "plain.h5", "w") as file:
        dataset = file.create_dataset("x", VALUES.shape, "f4", **options)
        empty = seen(dataset)
        dataset[:] = VALUES
        written = seen(dataset)
    with connector.open(path, "w") as file:
        dataset = file.create_dataset("x", VALUES.shape, "f4", **options)
        assert seen(dataset) == empty
        dataset[:] = VALUES
        assert seen(dataset) == written
    with connector.open(path) as file:
        assert seen(file["x"]) == written
    assert_array_equal(stored(path), VALUES)


def test_a_dataset_with_the_filter_is_stored_as_the_filter_alone_would(connector, path):
    with connector.open(path, "w") as file:
        dataset = file.create_dataset("x", data=VALUES, compression=FILTER, compression_opts=(2,))
        assert filters_of(dataset) == [FILTER]
        assert 0 < dataset.id.get_storage_size() < VALUES.nbytes / 2
    assert connector.bytes_taken("ram") > 0
    with h5py.File(path) as file, h5py.File(io.BytesIO(), "w") as plain:
        alone = plain.create_dataset("x", data=VALUES, compression=FILTER, compression_opts=(2,))
        assert file["x"].id.read_direct_chunk((0, 0)) == alone.id.read_direct_chunk((0, 0))
        assert file["x"].id.get_storage_size() == alone.id.get_storage_size()
    assert_array_equal(stored(path), VALUES)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"data": VALUES[:2]}, "min_size"),
        ({"data": VALUES, "compression": "lzf"}, "neither hcompress alone"),
        ({"data": VALUES, "compression": FILTER, "fletcher32": True}, "neither hcompress alone"),
        ({"data": VALUES[:30], "chunks": (1, 100)}, "too small to gain"),
        ({"data": np.array([b"text"] * 9000, h5py.string_dtype())}, "variable-length"),
        ({"data": VALUES, "external": "raw"}, "external files"),
    ],
)
def test_the_log_says_why_a_dataset_passes_through(connector, path, monkeypatch, options, reason):
    monkeypatch.chdir(path.parent)
    with connector.open(path, "w") as file:
        file.create_group("g").create_dataset("x", **options)
    with h5py.File(path) as file:
        assert_array_equal(file["g/x"], options["data"])
        assert filters_of(file["g/x"]) != [FILTER]
    assert connector.reports() == []
    assert any("/g/x passes through" in line and reason in line for line in connector.log.read_text().splitlines())


def test_patterns_choose_the_datasets(connector, path):
    connector.configure(datasets={"include": ["fields/*", "named*"], "exclude": ["*/mask"]})
    with connector.open(path, "w") as file:
        file.create_dataset("fields/x", data=VALUES)
        file["fields"].create_dataset("mask", data=VALUES)
        file.create_dataset("other", data=VALUES)
        file["named later/mask"] = VALUES
    with h5py.File(path) as file:
        assert filters_of(file["fields/x"]) == [FILTER]
        assert [filters_of(file[name]) for name in ("fields/mask", "other", "named later/mask")] == [[], [], []]
    assert "named later" in connector.log.read_text()


def test_raw_chunks_of_an_unfiltered_dataset_are_raw(connector, path):
    with connector.open(path, "w") as file:
        dataset = file.create_dataset("x", (600, 1000), "f4", chunks=(200, 1000))
        dataset[:200] = VALUES[:200]
        dataset.id.write_direct_chunk((400, 0), VALUES[400:].tobytes())
        assert dataset.id.read_direct_chunk((0, 0)) == (0, VALUES[:200].tobytes())
        assert_array_equal(dataset[400:], VALUES[400:])
        chunks = []
        dataset.id.chunk_iter(chunks.append)
        assert [(chunk.chunk_offset, chunk.size) for chunk in chunks] == [((0, 0), 800000), ((400, 0), 800000)]
        assert chunks == [dataset.id.get_chunk_info(0), dataset.id.get_chunk_info_by_coord((400, 0))]
        with pytest.raises(OSError, match="size of a chunk"):
            dataset.id.write_direct_chunk((200, 0), b"short")
        dataset[200:400] = VALUES[200:400]
    assert_array_equal(stored(path), VALUES)


def test_raw_chunks_of_a_filtered_dataset_are_as_stored(connector, path):
    with connector.open(path, "w") as file:
        source = file.create_dataset("source", data=VALUES, chunks=(300, 1000), compression=FILTER)
        copy = file.create_dataset("x", data=-VALUES, chunks=(300, 1000), compression=FILTER)
        assert copy[0, 5] == -VALUES[0, 5]
        copy.id.write_direct_chunk((0, 0), source.id.read_direct_chunk((0, 0))[1])
        copy.id.write_direct_chunk((300, 0), VALUES[300:].tobytes(), filter_mask=1)
        assert_array_equal(copy, VALUES)
    assert_array_equal(stored(path), VALUES)


def test_a_chunk_that_was_stored_unfiltered_is_never_replaced_by_one_of_the_same_size(connector, path):
    """HDF5 would keep the old filter mask."""
    sizes = range(64, 128)
    values = {size: np.concatenate([noise(50), np.zeros(size - 50, "u1")]) for size in sizes}
    with connector.open(path, "w") as file:
        for size in sizes:
            dataset = file.create_dataset(str(size), (size,), "u1", chunks=(size,), **hcompress.Filter(codec="lz4"))
            dataset.id.write_direct_chunk((0,), bytes(size), filter_mask=1)
            dataset[:] = values[size]
        excess = {file[str(size)].id.get_storage_size() - size for size in sizes}
        assert excess & {-1, 0, 1} == {-1, 1}
    for size in sizes:
        assert_array_equal(stored(path, str(size)), values[size])


def test_handles_and_links_lead_to_the_same_staged_data(connector, tmp_path, path):
    with connector.open(path, "w") as file, connector.open(tmp_path / "other.h5", "w") as other:
        file["first"] = VALUES
        file["hard"] = file["first"]
        file["soft"] = h5py.SoftLink("/hard")
        other["external"] = h5py.ExternalLink(str(path), "/hard")
        file.attrs["object"] = file["first"].ref
        file.attrs["region"] = file["first"].regionref[5:7]
        file.move("first", "x")
        with connector.open(path, "r+") as again:
            ways = [file["x"], file["hard"], file["soft"], other["external"], again["x"], file[file.attrs["object"]]]
            for number, way in enumerate(ways):
                way[number] = number
                assert all((each[number] == number).all() for each in ways)
            assert (file["x"][file.attrs["region"]][0] == 5).all()
    assert_array_equal(stored(path)[6:], VALUES[6:])
    assert_array_equal(stored(path)[:6, 0], range(6))


def test_a_file_reached_only_by_an_external_link(connector, tmp_path, path):
    with connector.open(path, "w") as file:
        file["x"] = -VALUES
    with connector.open(tmp_path / "other.h5", "w") as other:
        other["link"] = h5py.ExternalLink(str(path), "/x")
        dataset = other["link"]
        assert dataset.chunks is None
        dataset[:100] = VALUES[:100]
        with connector.open(path, "r+") as file:
            assert_array_equal(file["x"][:100], VALUES[:100])
            file["x"][100:] = VALUES[100:]
    assert_array_equal(stored(path), VALUES)


def test_copying_takes_the_staged_data_along(connector, tmp_path, path):
    with connector.open(tmp_path / "source.h5", "w") as source, connector.open(path, "w") as file:
        source["group/x"] = VALUES
        source.copy("group", file)
        assert file["group/x"].chunks is None
    assert_array_equal(stored(path, "group/x"), VALUES)


def test_a_virtual_dataset_sees_its_sources_staged_data(connector, tmp_path, path):
    with connector.open(path, "w") as source, connector.open(tmp_path / "virtual.h5", "w") as file:
        dataset = source.create_dataset("x", data=-VALUES)
        layout = h5py.VirtualLayout(VALUES.shape, "f4")
        layout[:] = h5py.VirtualSource(dataset)
        virtual = file.create_virtual_dataset("v", layout)
        assert_array_equal(virtual, -VALUES)
        dataset[1:] = VALUES[1:]
        assert_array_equal(virtual[1:], VALUES[1:])
        assert_array_equal(dataset[0], -VALUES[0])
        virtual[0] = VALUES[0]
        assert_array_equal(dataset[0], VALUES[0])
    assert_array_equal(stored(path), VALUES)


def test_a_committed_type(connector, path):
    records = np.zeros(50000, [("a", "i4"), ("b", "f8", 2), ("name", "S5")])
    records["a"] = smooth(50000, dtype="i4")
    with connector.open(path, "w") as file:
        file["type"] = records.dtype
        dataset = file.create_dataset("x", data=records, dtype=file["type"])
        dataset["name", 10:20] = records["name"][10:20] = b"part"
        assert_array_equal(dataset.fields("name")[:], records["name"])
        assert dataset.id.get_type().committed()
    assert_array_equal(stored(path), records)


@pytest.mark.parametrize(
    "options",
    [
        {"userblock_size": 4096},
        {"libver": "latest"},
        {"fs_strategy": "page", "fs_page_size": 4096, "page_buf_size": 1 << 16},
        {"fs_strategy": "page", "fs_page_size": 1 << 20, "page_buf_size": 1 << 22, "fs_persist": True},
        {"alignment_threshold": 1, "alignment_interval": 4096},
        {"driver": "stdio"},
        {"driver": "split"},
        {"driver": "family", "memb_size": 1 << 17},
    ],
    ids=str,
)
def test_file_layouts_and_drivers(connector, tmp_path, options):
    path = tmp_path / ("file%d.h5" if "memb_size" in options else "file.h5")
    with connector.open(path, "w", **options) as file:
        assert file.driver == options.get("driver", "sec2") or options["driver"] == "split"
        for name, chunks in (("x", None), ("small", (3, 1000))):
            dataset = file.create_dataset(name, data=-VALUES, chunks=chunks)
            file.flush()
            dataset[::2] = VALUES[::2]
            file.flush()
            dataset[1::2] = VALUES[1::2]
    with h5py.File(path, **{key: options[key] for key in options.keys() & {"driver", "memb_size"}}) as file:
        for dataset in file.values():
            assert filters_of(dataset) == [FILTER]
            assert_array_equal(dataset, VALUES)


def test_files_in_memory_pass_through(connector, path):
    buffer = io.BytesIO()
    with connector.open(buffer, "w") as first, connector.open(path, "w", driver="core") as second:
        first["x"] = second["x"] = VALUES
    for source in (buffer, path):
        with h5py.File(source) as file:
            assert filters_of(file["x"]) == []
            assert_array_equal(file["x"], VALUES)
    assert connector.log.read_text().count("its driver keeps it in memory") == 2


def test_a_file_image_holds_the_staged_data(connector, path):
    with connector.open(path, "w") as file:
        file["x"] = VALUES
        file.flush()
        file["x"][0] = 5
        assert file.id.get_filesize() > 10000
        file.flush()
        image = file.id.get_file_image()
    assert (stored(io.BytesIO(image))[0] == 5).all()


def test_a_read_only_file_refuses_writes(connector, path):
    with connector.open(path, "w") as file:
        file["x"] = VALUES
    with connector.open(path) as file:
        with pytest.raises(OSError, match="no write intent"):
            file["x"][0] = 1
        assert_array_equal(file["x"], VALUES)
