"""The filter through h5py and HDF5's tools."""

import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import hcompress

PRIORITIES = ["balanced", "fast", "archive"]
FIELD = np.random.default_rng(1).normal(size=(120, 90)).cumsum(axis=0).cumsum(axis=1).round(1)


def subtasks(dataset):
    """Of the first chunk; this fails unless the filter really wrote it."""
    mask, chunk = dataset.id.read_direct_chunk(dataset.id.get_chunk_info(0).chunk_offset)
    assert mask == 0
    return hcompress.describe(chunk)["subtasks"]


def round_trip(path, array, **options):
    with h5py.File(path, "w", libver="latest") as file:
        file.create_dataset("x", data=array, **options)
    with h5py.File(path) as file:
        assert file["x"][...].tobytes() == array.tobytes()
        return subtasks(file["x"])


def cd_values(dataset):
    return dataset.id.get_create_plist().get_filter_by_id(hcompress.FILTER_ID)[1]


@pytest.mark.parametrize("options", [hcompress.Filter(), {"compression": hcompress.Filter()}, {"compression": 51267}])
def test_each_way_of_asking_gives_balanced(tmp_path, options):
    stored = round_trip(tmp_path / "a.h5", FIELD, chunks=FIELD.shape, **options)
    assert stored == hcompress.describe(hcompress.compress(FIELD))["subtasks"]


@pytest.mark.parametrize("dtype", ["u1", "?", "f2", ">f4", ">i8", "g", "c16", "S5", "V300", "i2,f8,S3", "(3,)f4,u1"])
def test_any_type_and_length(tmp_path, dtype):
    for length in (1, 2, 31, 65, 3000):
        array = np.frombuffer((np.arange(length * np.dtype(dtype).itemsize) // 50 % 2).astype("u1"), dtype)
        round_trip(tmp_path / "a.h5", array, chunks=(length,), **hcompress.Filter())


def test_datatypes_are_understood(tmp_path):
    def size(array):
        return round_trip(tmp_path / "a.h5", array, chunks=array.shape, **hcompress.Filter())[0]["stored_size"]

    assert size(FIELD.astype(">f8")) == size(FIELD) < FIELD.nbytes / 5
    assert size(FIELD + 1j * FIELD[::-1]) < 2.1 * size(FIELD)
    colours = h5py.enum_dtype({"red": 0, "green": 1}, "i4")
    assert size((FIELD > 0).astype(colours)) == size((FIELD > 0).astype("i4"))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        rows = file.create_dataset("x", (120,), np.dtype(("f8", 90)), chunks=(120,), **hcompress.Filter())
        rows[...] = FIELD
        assert subtasks(rows)[0]["transform"] == "step"


def test_more_fields_than_fit_the_parameters(tmp_path):
    rows = np.zeros(400, [(f"f{i}", ("i2", "f8", "u1")[i % 3]) for i in range(300)])
    for name in rows.dtype.names:
        rows[name] = np.arange(400) % 251
    options = hcompress.Filter(weights="read_after_write", bandwidth="10MB/s", codec="zstd")
    assert round_trip(tmp_path / "a.h5", rows, chunks=(400,), **options)[0]["stored_size"] < rows.nbytes / 20
    with h5py.File(tmp_path / "a.h5") as file:
        assert len(cd_values(file["x"])) == 20


@pytest.mark.parametrize("first", ["set_fletcher32", "set_shuffle"])
def test_after_another_filter(tmp_path, first):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk(FIELD.shape)
    getattr(properties, first)()
    properties.set_filter(hcompress.FILTER_ID)
    assert round_trip(tmp_path / "a.h5", FIELD, dcpl=properties)[0]["stored_size"] < 0.95 * FIELD.nbytes


def test_variable_length_strings_and_many_axes(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("text", data=["a", "bb"] * 500, dtype=h5py.string_dtype(), **hcompress.Filter())
    with h5py.File(tmp_path / "a.h5") as file:
        assert list(file["text"].asstr()) == ["a", "bb"] * 500
    round_trip(
        tmp_path / "a.h5", FIELD.reshape(2, 3, 2, 5, 2, 1, 9, 10), chunks=(2, 3, 2, 4, 2, 1, 9, 7), compression=51267
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"priority": "quick"}, "balanced"),
        ({"codec": "zip"}, "unknown codec 'zip'.*zstd"),
        ({"transform": 3}, "unknown transform"),
        ({"weights": {"ratio": -1}}, "ratio|negative"),
        ({"weights": {"speed": 1}}, "speed"),
        ({"bandwidth": "fast"}, "fast"),
        ({"abs_error": 0}, "abs_error"),
    ],
)
def test_a_bad_option_is_a_value_error(options, cause):
    with pytest.raises(ValueError, match=cause):
        hcompress.Filter(**options)


@pytest.mark.parametrize(
    ("values", "cause"),
    [((7,), "unknown priority 7"), ((0, 5), "more parameters"), ((256,), "fewer"), ((1 << 16,), "newer hcompress")],
)
def test_bad_parameters_are_refused_with_the_dataset(tmp_path, values, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file, pytest.raises(ValueError, match=cause):
        file.create_dataset("x", data=FIELD, compression=51267, compression_opts=values)


def test_a_chunk_near_4_gib_is_refused_with_the_dataset(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file, pytest.raises(ValueError, match="smaller chunk"):
        file.create_dataset("x", (2**32 - 9,), "u1", chunks=(2**32 - 9,), **hcompress.Filter())


def test_a_damaged_chunk_is_an_error_that_names_the_cause(tmp_path):
    path = tmp_path / "a.h5"
    round_trip(path, FIELD, chunks=FIELD.shape, **hcompress.Filter())
    with h5py.File(path) as file:
        address = file["x"].id.get_chunk_info(0).byte_offset
    damaged = bytearray(path.read_bytes())
    damaged[address + 100] ^= 4
    path.write_bytes(damaged)
    with h5py.File(path) as file, pytest.raises(OSError, match="hcompress: damaged chunk: checksum mismatch"):
        file["x"][...]


@pytest.mark.parametrize(("length", "cause"), [(10, "smaller"), (2000, "larger")])
def test_a_chunk_from_another_dataset_is_an_error(tmp_path, length, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("x", (1000,), "f8", chunks=(1000,), **hcompress.Filter())
        dataset.id.write_direct_chunk((0,), hcompress.compress(np.ones(length)))
        with pytest.raises(OSError, match=f"{cause} than the dataset's chunks"):
            dataset[...]


@pytest.mark.parametrize("length", [2, 20000])
def test_properties_reused_for_variable_length_strings(tmp_path, length):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        properties = file.create_dataset("x", data=FIELD, **hcompress.Filter()).id.get_create_plist()
        file.create_dataset(
            "text", data=["a", "bb"], dtype=h5py.string_dtype(), chunks=(length,), maxshape=(None,), dcpl=properties
        )
    with h5py.File(tmp_path / "a.h5") as file:
        assert subtasks(file["text"]) and list(file["text"].asstr()) == ["a", "bb"]


def test_a_bad_thread_count_is_refused_with_the_dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("HCOMPRESS_THREADS", "0")
    with h5py.File(tmp_path / "a.h5", "w") as file, pytest.raises(ValueError, match="HCOMPRESS_THREADS"):
        file.create_dataset("x", data=FIELD, **hcompress.Filter())


def test_rechunking_keeps_the_options_and_takes_the_new_shape(tmp_path):
    options = hcompress.Filter("archive", weights={"compress": 0.3, "ratio": 0.7}, transform="lorenzo")
    round_trip(tmp_path / "a.h5", FIELD, chunks=(7, 11), **options)
    subprocess.run(["h5repack", "-l", "CHUNK=60x90", tmp_path / "a.h5", tmp_path / "b.h5"], check=True)
    expected = round_trip(tmp_path / "c.h5", FIELD, chunks=(60, 90), **options)
    with h5py.File(tmp_path / "b.h5") as repacked, h5py.File(tmp_path / "c.h5") as direct:
        assert cd_values(repacked["x"]) == cd_values(direct["x"])
        assert subtasks(repacked["x"]) == expected
        assert np.array_equal(repacked["x"], FIELD)


def test_hdf5_2_writes_the_same_chunks_with_the_plugin_path_alone(tmp_path):
    if "HCOMPRESS_HDF5_2" not in os.environ:
        pytest.skip("HCOMPRESS_HDF5_2 names no environment with HDF5 2")
    expected = round_trip(tmp_path / "a.h5", FIELD, chunks=(60, 90), compression=51267)
    script = """if True:
        import h5py
        assert h5py.version.hdf5_version_tuple[0] == 2
        with h5py.File("a.h5") as old, h5py.File("b.h5", "w") as new:
            new.create_dataset("x", data=old["x"], chunks=(60, 90), compression=51267)
            new.create_dataset("tiny", data=[[1, 2, 3]], dtype="i1", chunks=(1, 1), compression=51267)
            new.create_dataset("bad", (9,), "u1", compression=51267).id.write_direct_chunk((0,), b"not a chunk")
        try:
            h5py.File("b.h5")["bad"][...]
        except OSError as error:
            print(error)
    """
    printed = subprocess.check_output([f"{os.environ['HCOMPRESS_HDF5_2']}/bin/python", "-c", script], cwd=tmp_path)
    assert b"hcompress: damaged chunk" in printed
    with h5py.File(tmp_path / "b.h5") as file:
        assert subtasks(file["x"]) == expected
        assert subtasks(file["tiny"]) and file["tiny"][...].tolist() == [[1, 2, 3]]


def test_the_plugin_loads_in_a_process_without_hdf5():
    plugin = Path(os.environ["HDF5_PLUGIN_PATH"].split(":")[0]) / "libhcompress_filter.so"
    script = """if True:
        import ctypes, sys
        print(ctypes.CDLL(sys.argv[1]).H5PLget_plugin_type(), "libhdf5" in open("/proc/self/maps").read())
    """
    assert subprocess.check_output([sys.executable, "-c", script, plugin], text=True) == "0 False\n"


def test_importing_is_enough_to_read(tmp_path):
    round_trip(tmp_path / "a.h5", FIELD, **hcompress.Filter())
    script = "import h5py, hcompress; print(h5py.File('a.h5')['x'][5, 5])"
    environment = {**os.environ, "HDF5_PLUGIN_PATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert float(printed) == FIELD[5, 5]


@pytest.mark.parametrize("priority", PRIORITIES)
def test_every_corpus_array_returns_bit_for_bit(tmp_path, corpus, priority):
    paths = sorted((corpus / "arrays").glob("*.h5"))
    assert paths
    for path in paths:
        with h5py.File(path) as file:
            array = file["data"][...]
        round_trip(tmp_path / "a.h5", array, chunks=array.shape, **hcompress.Filter(priority))


def datasets_in(file):
    found = {}
    file.visititems(lambda name, item: found.update({name: item}) if isinstance(item, h5py.Dataset) else None)
    return found


def values_of(dataset):
    """Bytes where they mean the same in any file, and otherwise a list of what the elements stand for."""
    values = dataset[()]
    if isinstance(values, h5py.Empty):
        return values
    if not dataset.dtype.hasobject:
        fields = [values[name] for name in dataset.dtype.names] if dataset.dtype.names else [values]
        return [np.asarray(field).tobytes() for field in fields]
    return [dataset.file[v].name if isinstance(v, h5py.Reference) else repr(v) for v in np.ravel(values)]


def test_every_corpus_file_goes_through_h5repack(tmp_path, corpus):
    filtered = 0
    for path in sorted((corpus / "files").iterdir()):
        repacked = tmp_path / path.name
        subprocess.run(["h5repack", "-m", "1", "-f", "UD=51267,0,1,0", path, repacked], check=True)
        with h5py.File(path) as old, h5py.File(repacked) as new:
            before, after = datasets_in(old), datasets_in(new)
            assert before.keys() == after.keys()
            for name, dataset in after.items():
                assert values_of(dataset) == values_of(before[name]), f"{path.name}: {name}"
                if (
                    dataset.shape
                    and dataset.size
                    and not dataset.dtype.hasobject
                    and before[name].id.get_storage_size()
                ):
                    assert cd_values(dataset) and subtasks(dataset), f"{path.name}: {name}"
                    filtered += 1
    assert filtered > 500


def test_the_example_in_the_readme_runs(tmp_path):
    readme = (Path(__file__).resolve().parents[2] / "README.md").read_text()
    subprocess.run([sys.executable, "-c", readme.split("```python")[1].split("```")[0]], cwd=tmp_path, check=True)
    with h5py.File(tmp_path / "out.h5") as file:
        assert subtasks(file["x"]) and np.array_equal(file["x"], np.arange(1e6))
