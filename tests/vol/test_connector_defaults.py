"""With default settings a file is no larger, and needs no more, than it has to. Plain HDF5 is the reference."""

import json
import os
import sys

import h5py
import netCDF4
import numpy as np
import pytest
from connector_support import (
    FILTER,
    NO_PLUGINS,
    THROUGH_CONNECTOR,
    filters_of,
    noise,
    odd_file_system,
    program,
    run,
    smooth,
    stored,
)
from numpy.testing import assert_array_equal

import hcompress

pytestmark = pytest.mark.usefixtures("defaults")
NEEDS_MPI = pytest.mark.skipif(not h5py.get_config().mpi, reason="h5py is not parallel")


def sizes(script, *arguments, **options):
    """Of the file that it writes with plain HDF5, and with the connector."""
    for name, env in ("plain.h5", {}), ("x.h5", THROUGH_CONNECTOR):
        program(script, name, *arguments, env=env, **options)
    return os.path.getsize("plain.h5"), os.path.getsize("x.h5")


def names_with_filter(path):
    with h5py.File(path) as file:
        return {name for name, item in file.items() if FILTER in filters_of(item)}


@pytest.mark.parametrize("ranks", [0, pytest.param(2, marks=NEEDS_MPI)])
@pytest.mark.parametrize(("interval", "threshold"), [(1 << 20, 1), (16 << 20, 64 << 10)])
def test_alignment_pads_no_chunk_and_holds_for_the_rest(interval, threshold, ranks):
    script = f"""
        mpi = dict(driver="mpio", comm=world) if {ranks} else {{}}
        own = np.s_[world.rank :: 2] if mpi else ...
        with h5py.File(sys.argv[1], "w", alignment_interval={interval}, alignment_threshold={threshold}, **mpi) as file:
            file.create_dataset("x", (8000, 1000), "f4")[own] = smooth(8000, 1000)[own]
            file.flush()
            if not mpi:
                other = file.create_dataset("other", data=noise(100000), compression="lzf", chunks=(100000,))
                assert other.id.get_chunk_info(0).byte_offset % {interval} == 0
        """
    _, size = sizes(script, ranks=ranks)
    assert_array_equal(stored("x.h5"), smooth(8000, 1000))
    assert size < 17 << 20


def test_large_pages_do_not_double_a_file_that_does_not_compress():
    script = """
        with h5py.File(sys.argv[1], "w", fs_strategy="page", fs_page_size=1 << 20) as file:
            file["x"] = noise(32 << 20)
        """
    plain, size = sizes(script)
    assert_array_equal(stored("x.h5"), noise(32 << 20))
    assert size < 1.2 * plain


@pytest.mark.parametrize("most", [None, 1024], ids=["unlimited", "one chunk"])
@pytest.mark.parametrize("step", [1, 20, 512])
def test_a_swmr_log_is_no_larger(step, most, tmp_path, monkeypatch):
    rows = most or 4096
    script = f"""
        values = smooth({rows}, 8)
        for mode, first, last in ("w", 0, {rows // 2}), ("r+", {rows // 2}, {rows}):
            with h5py.File(sys.argv[1], mode, libver="latest") as file:
                if mode == "w":
                    file.create_dataset("x", (0, 8), "f4", maxshape=({most}, 8), chunks=(1024, 8))
                x = file["x"]
                file.swmr_mode = True
                for row in range(first, last, {step}):
                    x.resize(min(row + {step}, last), 0)
                    x[row:] = values[row : len(x)]
                    x.flush()
                    assert np.array_equal(x[-1], values[len(x) - 1])
        """
    (tmp_path / "config.yaml").write_text("datasets: {min_size: 32KiB}")
    monkeypatch.setenv("HCOMPRESS_CONFIG", "config.yaml")
    plain, size = sizes(script)
    assert_array_equal(stored("x.h5"), smooth(rows, 8))
    assert size < plain + 32768


def test_whole_frames_are_compressed_under_swmr_and_overwrites_do_not_pile_up():
    script = """
        with h5py.File(sys.argv[1], "w", libver="latest") as file:
            x = file.create_dataset("x", (0, 50000), "f4", maxshape=(None, 50000), chunks=(1, 50000))
            latest = file.create_dataset("latest", (50000,), "f4", chunks=(50000,))
            file.swmr_mode = True
            for frame in range(40):
                x.resize(frame + 1, 0)
                x[frame] = latest[:] = smooth(50000, seed=frame)
                file.flush()
        """
    plain, size = sizes(script)
    assert_array_equal(stored("x.h5"), [smooth(50000, seed=frame) for frame in range(40)])
    assert_array_equal(stored("x.h5", "latest"), smooth(50000, seed=39))
    assert size < plain / 4


def test_hdf5_retrying_a_failed_open_does_not_bring_the_connector_in(tmp_path, hdf5):
    odd = odd_file_system("contended", tmp_path / "odd") | {"HDF5_USE_FILE_LOCKING": "TRUE"}
    h5py.File("odd/x.h5", "w").close()
    script = """if True:
        import h5py, numpy as np
        try:
            h5py.File("odd/x.h5", "r+")
            raise SystemExit("the open did not fail")
        except BlockingIOError:
            h5py.File("odd/x.h5", "r+")["x"] = np.ones(100000)
        """
    run([sys.executable if hdf5.prefix is None else hdf5.prefix / "bin/python", "-c", script], env=os.environ | odd)
    assert names_with_filter("odd/x.h5") == set()


DEFLATED = """
    import netCDF4
    with netCDF4.Dataset(sys.argv[1], "w") as file:
        for name, length in ("time", None), ("y", 120), ("x", 150):
            file.createDimension(name, length)
        time = file.createVariable("time", "f8", ("time",))
        time.units = "days since 2000-01-01"
        file.createVariable("lat", "f4", ("y", "x"))[:] = smooth(120, 150)
        wind = file.createVariable("wind", "u1", ("time", "y", "x"), zlib=True)
        for step in range(200):
            time[step], wind[step] = step, noise(18000, step).reshape(120, 150)
    """


def test_a_file_of_deflated_data_needs_no_plugin_for_its_coordinates():
    plain, size = sizes(DEFLATED)
    assert size < 1.01 * plain
    script = """
        import netCDF4
        with netCDF4.Dataset("x.h5", "a") as file:
            file["time"][200] = 200
            file["time"].calendar = "noleap"
        with netCDF4.Dataset("x.h5") as file:
            assert np.array_equal(file["time"], range(201)) and np.array_equal(file["lat"], smooth(120, 150))
        """
    program(script, env=NO_PLUGINS)
    assert names_with_filter("x.h5") == set()
    with netCDF4.Dataset("x.h5") as file:
        assert_array_equal(file["wind"][199].data.ravel(), noise(18000, 199))


@pytest.mark.parametrize("libver", ["earliest", "v108"])
def test_taking_the_filter_off_leaves_any_header_and_index_sound(libver):
    script = f"""
        random = np.random.default_rng(0)
        with h5py.File(sys.argv[1], "w", libver=("{libver}", "latest")) as file:
            file.create_dataset("bulk", data=noise(60 << 20), compression="gzip", compression_opts=0)
            for number in range(120):
                length = 70000 if number == 0 else int(random.integers(0, 700))
                options = dict(track_order=number % 2 == 0, track_times=number % 3 == 0, fillvalue=number % 5 or None)
                x = file.create_dataset(str(number), data=smooth(length), maxshape=(None,), chunks=(256,), **options)
                for index in range(random.integers(0, 12)):
                    x.attrs["a" * int(random.integers(1, 30)) + str(index)] = noise(int(random.integers(1, 40)))
            del file["7"]
            file["scalar"] = 1
        """
    sizes(script)
    assert names_with_filter("x.h5") == set()
    assert run(["h5diff", "-c", "plain.h5", "x.h5"], env=os.environ | NO_PLUGINS).stdout.count("differen") == 0
    with h5py.File("plain.h5") as plain, h5py.File("x.h5", "r+") as file:
        for name in plain.keys() - {"bulk", "scalar"}:
            assert_array_equal(file[name], plain[name])
            assert file[name].attrs.keys() == plain[name].attrs.keys()
            file[name].attrs["new"] = noise(50)
            file[name].resize((len(plain[name]) + 300,))
            file[name][-300:] = 1
    with h5py.File("x.h5") as file:
        assert_array_equal(file["0"], np.concatenate([smooth(70000), np.ones(300)]))


@pytest.mark.parametrize("how", ["latest", "reopened", pytest.param("mpi", marks=NEEDS_MPI)])
def test_where_the_filter_cannot_come_off_a_small_gain_does_not_put_it_on(how):
    script = """
        how, options = sys.argv[2], dict(latest=dict(libver="latest"), reopened={})
        options["mpi"] = dict(driver="mpio", comm=world) if how == "mpi" else {}
        file = h5py.File(sys.argv[1], "w", **options[how])
        file.create_dataset("time", data=np.arange(10.0), maxshape=(None,), chunks=(512,))
        file.create_dataset("bulk", data=noise(8 << 20), compression="gzip", compression_opts=0)
        if how == "reopened":
            file.close()
            file = h5py.File(sys.argv[1], "r+")
        file.create_dataset("lat", data=smooth(30000))
        file.close()
        """
    sizes(script, how, ranks=int(how == "mpi"))
    assert names_with_filter("x.h5") == set()


def test_what_gains_or_will_gain_keeps_the_filter():
    script = """
        with h5py.File("log.h5", "w") as file:
            file.create_dataset("x", (0,), "f4", maxshape=(None,), chunks=(1024,)).resize((100000,))
            file["x"][:] = smooth(100000)
        with h5py.File("defined.h5", "w") as file:
            file.create_dataset("x", (0, 50000), "f4", maxshape=(None, 50000), chunks=(1, 50000))
        with h5py.File("large.h5", "w") as file:
            file["x"] = noise(8 << 20)
        with h5py.File("large.h5", "r+") as file:
            file["added"] = smooth(30000)
        """
    program(script, env=THROUGH_CONNECTOR)
    assert [names_with_filter(name) for name in ("log.h5", "defined.h5", "large.h5")] == [{"x"}, {"x"}, {"x", "added"}]


@pytest.mark.parametrize("script", [DEFLATED, 'h5py.File(sys.argv[1], "w")["x"] = smooth(1000, 1000)'])
def test_the_summary_is_of_the_whole_file(script):
    program(script, "plain.h5")
    wrapped = f"from connector_support import program; program({script!r}, 'x.h5')"
    variables = os.environ | {"PYTHONPATH": f"{os.path.dirname(__file__)}:{os.environ['PYTHONPATH']}"}
    summary = json.loads(run(["hcompress", "run", "--json", sys.executable, "-c", wrapped], env=variables).stdout)
    assert summary["file_bytes"] == pytest.approx(os.path.getsize("x.h5"), abs=4096)
    assert summary["ratio"] == pytest.approx(os.path.getsize("plain.h5") / os.path.getsize("x.h5"), rel=0.02)


@pytest.mark.parametrize("bandwidth", [None, "5GB/s", "25MB/s"])
def test_the_connector_compresses_as_well_as_the_filter(bandwidth, monkeypatch, tmp_path):
    if bandwidth:
        (tmp_path / "config.yaml").write_text(f"destination: {{bandwidth: {bandwidth}}}")
        monkeypatch.setenv("HCOMPRESS_CONFIG", "config.yaml")
    random = np.random.default_rng(0)
    arrays = {
        "winds": random.normal(size=(2000, 1000)).cumsum(axis=1).astype("f4"),
        "counts": random.poisson(0.02, (2000, 1000)).astype("u4"),
        "ramp": np.arange(2e6).reshape(2000, 1000) // 7,
    }
    np.savez("arrays.npz", **arrays)
    script = """
        with h5py.File("x.h5", "w") as file:
            for name, values in np.load("arrays.npz").items():
                file.create_dataset(name, data=values, chunks=(100, 1000))
        """
    program(script, env=THROUGH_CONNECTOR)
    with h5py.File("x.h5") as file, h5py.File("filter.h5", "w") as alone:
        for name, values in arrays.items():
            filtered = alone.create_dataset(name, data=values, chunks=(100, 1000), **hcompress.Filter())
            assert_array_equal(file[name], values)
            assert file[name].id.get_storage_size() <= 1.1 * filtered.id.get_storage_size(), name


def test_a_chunk_that_is_shown_without_a_filter_is_at_its_address_or_refused(connector, path):
    values = smooth(4, 50000)
    with connector.open(path, "w") as file:
        asked, other = (file.create_dataset(name, data=-values, chunks=(1, 50000)) for name in ("asked", "x"))
        places = [asked.id.get_chunk_info(row) for row in range(4)]
        asked[:] = other[:] = values
    for row, place in enumerate(places):
        assert_array_equal(np.fromfile(path, "f4", place.size // 4, offset=place.byte_offset), values[row])
    with connector.open(path) as file:
        assert file["asked"].id.get_chunk_info(3) == places[3]
        for query in lambda x: x.get_chunk_info(0), lambda x: x.chunk_iter(print):
            with pytest.raises(RuntimeError, match="holds other bytes"):
                query(file["x"].id)
    assert_array_equal(stored(path), values)


def test_members_and_deletions_cause_no_second_compression(connector, path):
    records = np.zeros(200000, [(name, "f4") for name in "abcd"])
    with connector.open(path, "w") as file:
        x = file.create_dataset("x", records.shape, records.dtype)
        for seed, name in enumerate("abcd"):
            x[name] = records[name] = smooth(200000, seed=seed)
            file["group/small"], file["soft"], file["hard"] = 1, h5py.SoftLink("/x"), x
            file.create_dataset("scratch", (1000, 1000), "f4")[0] = 1
            for link in "group", "soft", "hard", "scratch":
                del file[link]
    assert_array_equal(stored(path), records)
    assert connector.reports()[0]["raw_bytes"] == records.nbytes
