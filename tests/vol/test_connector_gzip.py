"""Standard gzip through the connector. HDF5's own filters, in this process, are the reference."""

import json
import os
import zlib

import h5py
import numpy as np
import pytest
from connector_support import FILTER, NO_PLUGINS, THROUGH_CONNECTOR, filters_of, noise, program, run, smooth
from h5py.h5z import FILTER_DEFLATE as DEFLATE
from h5py.h5z import FILTER_FLETCHER32 as FLETCHER32
from h5py.h5z import FILTER_SHUFFLE as SHUFFLE
from numpy.testing import assert_array_equal

VALUES = smooth(300, 500) / np.float32(7)
GZIP = {"compression": "gzip", "shuffle": True}
PIPELINES = [
    (DEFLATE,),
    (SHUFFLE, DEFLATE),
    (SHUFFLE, DEFLATE, FLETCHER32),  # h5py's order
    (FLETCHER32, SHUFFLE, DEFLATE),  # netCDF's
    (SHUFFLE, FLETCHER32, DEFLATE),
    (DEFLATE, FLETCHER32),
]


def create(file, pipeline, like=VALUES, chunks=(70, 333), level=4, name="x"):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk(chunks)
    for number in pipeline:
        adders = {SHUFFLE: creation.set_shuffle, FLETCHER32: creation.set_fletcher32}
        adders.get(number, lambda: creation.set_deflate(level))()
    space, kind = h5py.h5s.create_simple(like.shape), h5py.h5t.py_create(like.dtype)
    return h5py.Dataset(h5py.h5d.create(file.id, name.encode(), kind, space, creation))


def pipeline_of(dataset):
    creation = dataset.id.get_create_plist()
    return [creation.get_filter(index)[:3] for index in range(creation.get_nfilters())]


def gzipped_bytes(connector):
    return sum(use["candidates"].get("gzip", 0) for report in connector.reports() for use in report["tiers"])


def plain(path, name="x"):
    with h5py.File(path) as file:
        assert FILTER not in filters_of(file[name])
        return file[name][()]


def command(*words, status=0):
    done = run(["hcompress", *words, "--json"], check=False)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("dtype", ["f4", ">f8", "u1", "S7"])
def test_each_pipeline_is_kept_and_each_side_reads_the_other(connector, path, tmp_path, pipeline, dtype):
    values = VALUES.astype("i4").astype(dtype) if dtype in ("u1", "S7") else VALUES.astype(dtype)
    with connector.open(path, "w") as ours, h5py.File(tmp_path / "plain.h5", "w") as theirs:
        for file in (ours, theirs):
            create(file, pipeline, values, (71, 333))[...] = values
    assert gzipped_bytes(connector) >= values.nbytes
    with h5py.File(path) as ours, connector.open(tmp_path / "plain.h5") as theirs:
        assert pipeline_of(ours["x"]) == pipeline_of(theirs["x"])
        assert_array_equal(ours["x"], values)
        assert_array_equal(theirs["x"], values)


@pytest.mark.parametrize("level", range(10))
@pytest.mark.parametrize("pipeline", PIPELINES[:2])
def test_a_level_reaches_about_the_size_that_zlib_does(connector, path, tmp_path, level, pipeline):
    with connector.open(path, "w") as ours, h5py.File(tmp_path / "plain.h5", "w") as theirs:
        for file in (ours, theirs):
            create(file, pipeline, level=level)[...] = VALUES
        assert 0.8 < ours["x"].id.get_storage_size() / theirs["x"].id.get_storage_size() < 1.15
    assert_array_equal(plain(path), VALUES)


def masked_chunk(values, mask):
    """For shuffle and deflate."""
    stored = values.tobytes() if mask & 1 else values.view("u1").reshape(-1, 4).T.tobytes()
    return stored if mask & 2 else zlib.compress(stored)


@pytest.mark.parametrize("writer", ["plain", "connector"])
def test_each_chunks_filter_mask_is_honoured_and_replaced(connector, path, writer):
    values, masks = VALUES[:5].copy(), [0, 1, 2, 3, 0xFFFFFFFF]
    with h5py.File(path, "w") if writer == "plain" else connector.open(path, "w") as file:
        dataset = create(file, (SHUFFLE, DEFLATE), values, (1, 500))
        for row, mask in enumerate(masks):
            dataset.id.write_direct_chunk((row, 0), masked_chunk(values[row], mask), mask)
            if writer == "connector":
                assert_array_equal(dataset[row], values[row])
    with connector.open(path) as file:
        assert_array_equal(file["x"], values)
    with connector.open(path, "r+") as file:
        for row in range(len(masks)):
            file["x"][row, 7] = values[row, 7] = -1
            file.flush()
            assert_array_equal(file["x"][row], values[row])
    assert_array_equal(plain(path), values)


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("place", [0, 200, -1])
def test_a_damaged_chunk_is_an_error(connector, path, pipeline, place):
    with h5py.File(path, "w") as file:
        create(file, pipeline)[...] = VALUES
        chunk = file["x"].id.get_chunk_info(0)
    image = bytearray(path.read_bytes())
    image[chunk.byte_offset + place % chunk.size] ^= 4
    path.write_bytes(image)
    with connector.open(path) as file, pytest.raises(OSError, match="damaged chunk"):
        file["x"][0, 0]


@pytest.mark.parametrize("size", [1, 5, 22, 23, 40])
def test_tiny_chunks_have_room_for_a_marker(connector, path, size):
    connector.configure(drain="manual")
    values = np.concatenate([noise(3 * size), np.zeros(3 * size, "u1")])
    with connector.open(path, "w") as file:
        file.create_dataset("x", data=values, chunks=(size,), **GZIP)
    command("drain", path)
    assert_array_equal(plain(path), values)


@pytest.mark.parametrize("pipeline", PIPELINES[1:4])
def test_a_staged_chunk_fails_without_the_connector_and_survives_a_tier(connector, path, tmp_path, pipeline):
    connector.configure(drain="manual", replicas=2)
    with connector.open(path, "w") as file:
        create(file, pipeline)[...] = VALUES
    assert "OSError" in program("h5py.File(sys.argv[1])['x'][0, 0]", path, env=NO_PLUGINS, check=False).stderr
    assert command("verify", path)["files"][0]["staged_chunks"] == 10
    assert "still staged" in command("inspect", path, status=1)["datasets"][0]["errors"][0]
    assert "hcompress drain" in run(["hcompress", "repack", path, tmp_path / "out.h5"], check=False).stderr
    for staged in (connector.tiers / "ram0").iterdir():
        staged.unlink()
    with connector.open(path) as file:
        assert_array_equal(file["x"], VALUES)
    command("drain", path, "--export", tmp_path / "saved.h5")
    assert_array_equal(plain(tmp_path / "saved.h5"), VALUES)
    command("drain", path)
    assert_array_equal(plain(path), VALUES)


def test_appends_that_are_flushed_one_by_one_end_up_deflated(connector, path):
    with connector.open(path, "w") as file:
        dataset = file.create_dataset("x", (0,), "f4", maxshape=(None,), chunks=(4096,), fletcher32=True, **GZIP)
        for count in range(1, 30):
            dataset.resize((count,))
            dataset[-1] = count
            file.flush()
            reader = "assert list(h5py.File(sys.argv[1], locking=False)['x']) == list(range(1, int(sys.argv[2]) + 1))"
            if count % 14 == 0:
                program(reader, path, count, env=NO_PLUGINS)
    with h5py.File(path) as file:
        assert list(file["x"]) == list(range(1, 30)) and file["x"].id.get_chunk_info(0).filter_mask == 0


@pytest.mark.parametrize("priority", ["fast", "balanced", "archive"])
def test_format_gzip_needs_no_plugin_and_shows_what_was_asked_for(connector, path, priority):
    connector.configure(format="gzip", priority=priority)
    asked = {"contiguous": {}, "chunked": {"chunks": (50, 500)}, "deflated": {"compression": 2}}
    with connector.open(path, "w") as file:
        for name, options in (asked | {"ours": {"compression": FILTER}}).items():
            file.create_dataset(name, data=VALUES, **options)
    with connector.open(path, "r+") as file:
        assert [(file[name].chunks is None, filters_of(file[name])) for name in asked] == [
            (True, []),
            (False, []),
            (False, [DEFLATE]),
        ]
        assert file["chunked"].id.read_direct_chunk((50, 0)) == (0, VALUES[50:100].tobytes())
        file["contiguous"][3] = VALUES[3]
    reader = """
        with h5py.File(sys.argv[1]) as file:
            for name, dataset in file.items():
                assert dataset.compression == "gzip" and dataset.shuffle == (name != "deflated")
                assert np.array_equal(dataset, smooth(300, 500) / np.float32(7))
        """
    program(reader, path, env=NO_PLUGINS)


@pytest.mark.parametrize("bound", [{"abs_error": 0.3}, {"significant_bits": 5}])
def test_format_gzip_rounds_new_datasets_and_spares_their_fill_value(connector, path, bound):
    connector.configure(format="gzip", datasets={"rules": [{"match": "x", **bound}]})
    fill = np.float32(-999.123)
    with connector.open(path, "w") as file:
        for name in ("x", "exact"):
            file.create_dataset(name, (301, 500), "f4", fillvalue=fill)
            file.flush()
            file[name][:300] = VALUES
    with h5py.File(path) as file:
        assert file["x"].id.get_storage_size() < 0.7 * file["exact"].id.get_storage_size()
        assert (file["x"][300] == fill).all() and np.array_equal(file["exact"][:300], VALUES)
        assert (np.abs(file["x"][:300] - VALUES) <= bound.get("abs_error", np.abs(VALUES) / 64)).all()


def test_a_program_that_asks_for_the_connectors_own_mark_still_sees_its_filters(connector, path):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_filter(SHUFFLE, h5py.h5z.FLAG_MANDATORY)
    with connector.open(path, "w") as file:
        file.create_dataset("x", data=VALUES, compression="gzip", dcpl=creation)
        assert filters_of(file["x"]) == [SHUFFLE, DEFLATE]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_format_hcompress_serves_deflate_with_our_filter(connector, path, tmp_path, pipeline):
    connector.configure(format="hcompress")
    with connector.open(path, "w") as file:
        create(file, pipeline, level=7)[...] = VALUES
    with connector.open(path, "r+") as ours, h5py.File(tmp_path / "plain.h5", "w") as theirs:
        twin = create(theirs, pipeline, level=7)
        assert pipeline_of(ours["x"]) == pipeline_of(twin)
        mask, stored = ours["x"].id.read_direct_chunk((0, 0))
        twin.id.write_direct_chunk((0, 0), stored, mask)
        assert_array_equal(twin[:70, :333], VALUES[:70, :333])
        twin[70:140] = 5
        ours["x"].id.write_direct_chunk((70, 0), twin.id.read_direct_chunk((70, 0))[1])
    with h5py.File(path) as file:
        assert filters_of(file["x"]) == [FILTER]
        assert_array_equal(file["x"][:70], VALUES[:70])
        assert (file["x"][70:140, :333] == 5).all()


@pytest.mark.parametrize("io", ["ompio", "^ompio"])
@pytest.mark.parametrize("asked", ["{}", str(GZIP)], ids=["format gzip", "deflate"])
def test_ranks_write_independently_and_collectively(connector, path, io, asked):
    script = f"""
        values = smooth(300, 500)
        with h5py.File(sys.argv[1], "w", driver="mpio", comm=world) as file:
            for name in ("x", "y"):
                file.create_dataset(name, values.shape, "f4", **{asked})
            # h5py itself would refuse, as HDF5 does.
            mine = file["x"].id.get_space()
            mine.select_hyperslab((100 * world.rank, 0), (100, 500))
            rows = values[100 * world.rank :][:100]
            file["x"].id.write(h5py.h5s.create_simple(rows.shape), mine, rows)
            with (columns := file["y"]).collective:
                columns[:, world.rank :: 3] = values[:, world.rank :: 3]
        """
    settings = {"HCOMPRESS_FORMAT": "gzip" if asked == "{}" else "auto", "OMPI_MCA_io": io}
    program(script, path, ranks=3, env=connector.variables | THROUGH_CONNECTOR | settings)
    assert gzipped_bytes(connector) >= 2 * VALUES.nbytes
    for name in ("x", "y"):
        assert_array_equal(plain(path, name), smooth(300, 500))


def test_the_option_of_hcompress_run(defaults):
    script = "import h5py, numpy; h5py.File('x.h5', 'w')['x'] = numpy.arange(1e5)"
    assert "gzip" in run(["hcompress", "run", "--format", "gzip", "--", "python", "-c", script]).stderr
    assert os.path.getsize("x.h5") < 100_000
    assert_array_equal(plain("x.h5"), np.arange(1e5))
    assert "gzip" in run(["hcompress", "run", "--format", "zip", "--", "true"], check=False).stderr
