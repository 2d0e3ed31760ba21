"""Flushes as commits: the redo log, the reuse of space, syncs and limits. tests/faults sweeps their crashes."""

import json
import os
import shutil
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from connector_support import THROUGH_CONNECTOR, program, run, smooth, stored
from crashed_files import HOLE_LIST, REDO_LOG, both_values, ends_in

FROZEN = Path(__file__).resolve().parents[1] / "frozen"
pytestmark = pytest.mark.usefixtures("defaults")


@pytest.fixture
def crashed(path):
    shutil.copy(FROZEN / "redo-v1/half-applied.h5", path)
    assert len(set(both_values(path))) == 2
    return path


def through_connector(script, *arguments, **variables):
    return program(script, *arguments, env=THROUGH_CONNECTOR | variables).stdout


@pytest.mark.parametrize("mode", ["r", "r+", "drain"])
def test_a_half_applied_flush_is_completed(crashed, mode):
    if mode == "drain":
        assert "complete" in run(["hcompress", "drain", crashed]).stdout
    else:
        assert through_connector(f"print(h5py.File(sys.argv[1], {mode!r})['last'][()])", crashed) == "2\n"
    assert both_values(crashed) == (2, 2)
    assert ends_in(crashed, REDO_LOG) == (mode == "r")


def test_a_log_is_not_replayed_onto_a_file_that_was_changed_since(crashed):
    with h5py.File(crashed, "r+") as file:
        file["first"][()], file["last"][()] = 5, 6
    run(["hcompress", "drain", crashed])
    assert both_values(crashed) == (5, 6)


def test_a_log_is_not_replayed_while_a_program_writes_the_file(crashed):
    before = crashed.read_bytes()
    with open(crashed, "r+b"):
        through_connector("h5py.File(sys.argv[1]).close()", crashed)
    assert crashed.read_bytes() == before


def test_the_holes_that_a_file_lists_are_reused_once(path):
    shutil.copy(FROZEN / "holes-v1/overwritten.h5", path)
    size = path.stat().st_size
    add = "with h5py.File(sys.argv[1], 'r+') as f: f[sys.argv[2]] = smooth(17_000, seed=3)"
    through_connector(add, path, "y")
    assert path.stat().st_size < size + 5000
    through_connector(add, path, "z")
    assert path.stat().st_size > size + 5000
    for name, values in {"x": smooth(20_000, seed=2), "y": smooth(17_000, seed=3), "z": smooth(17_000, seed=3)}.items():
        assert np.array_equal(stored(path, name), values)


def test_plain_hdf5_finds_zeros_beyond_a_list_of_holes(path):
    shutil.copy(FROZEN / "holes-v1/overwritten.h5", path)
    assert ends_in(path, HOLE_LIST)
    with h5py.File(path, "r+") as file:
        file.create_dataset("new", (50_000,), "u1")[-1] = 1
    through_connector("with h5py.File(sys.argv[1], 'r+') as f: f['x'][:] = smooth(20_000)", path)
    with h5py.File(path) as file:
        assert file["new"][()].sum() == 1
        assert np.array_equal(file["x"], smooth(20_000))


OVERWRITE = """
kind, flushes = sys.argv[2], int(sys.argv[3])
def values(step):
    random = np.random.default_rng(step)
    noisy = random.normal(size=300_000).astype("f4")
    if kind == "noise":
        return noise(1_200_000, step).view("f4")
    return noisy if kind == "floats" else np.round(noisy * 10 ** (step % 7))
with h5py.File(sys.argv[1], "w") as file:
    for name in "xy":
        file[name] = np.zeros(300_000, "f4")
for step in range(0, 200, flushes):
    with h5py.File(sys.argv[1], "r+") as file:
        for version in range(step, step + flushes):
            name = "xy"[version % 3 % 2]
            if version % 11 == 0:
                del file[name]
                file[name] = values(version)
            else:
                file[name][:] = values(version)
            file.flush()
    with h5py.File(sys.argv[1]) as file:
        assert file[name][()].tobytes() == values(version).tobytes()
    print(os.path.getsize(sys.argv[1]))
"""


@pytest.mark.parametrize(("kind", "flushes"), [("noise", 1), ("floats", 4), ("varying", 1)])
def test_overwrites_over_many_opens_keep_a_file_within_twice_the_plain_size(path, kind, flushes):
    sizes = through_connector(
        OVERWRITE, path, kind, flushes, HCOMPRESS_PRIORITY="fast" if kind == "noise" else "balanced"
    )
    assert max(map(int, sizes.split())) <= 2 * 2 * 1_200_000
    stored(path)


APPEND = """
with h5py.File(sys.argv[1], "w") as file:
    x = file.create_dataset("x", (0, 500), "f4", maxshape=(None, 500), chunks=(32, 500))
    for step, row in enumerate(smooth(100, 500)):
        x.resize(step + 1, axis=0)
        x[step] = row
        file.flush()
        if step == int(sys.argv[2]):
            os._exit(0)
"""


def count_syncs(trace):
    """In the records of tests/faults/injector.cpp."""
    at = count = 0
    while at < len(trace):
        kind, *_, path_size, data_size = struct.unpack_from("5q", trace, at)
        at, count = at + 40 + path_size + data_size, count + (kind == 4)
    return count


@pytest.mark.parametrize("sync", ["flush", "close"])
def test_a_flush_makes_two_syncs_or_none(tmp_path, sync):
    folder = tmp_path / "out"
    folder.mkdir()
    injector = Path(os.environ["HCOMPRESS_LIBRARY"]).with_name("libfault_injector.so")
    through_connector(
        APPEND, folder / "x.h5", -1, HCOMPRESS_SYNC=sync, LD_PRELOAD=str(injector), FAULTS_ROOT=str(folder)
    )
    syncs = count_syncs(Path(f"{folder}.trace").read_bytes())
    # A third where a chunk is compressed to the end of the file, and some at the close.
    assert 200 <= syncs <= 220 if sync == "flush" else 1 <= syncs <= 10
    assert np.array_equal(stored(tmp_path / "out/x.h5"), smooth(100, 500))


@pytest.mark.parametrize("sync", ["flush", "close"])
def test_chunks_that_are_updated_in_place_read_after_a_kill_and_end_compressed(path, sync):
    through_connector(APPEND, path, 45, HCOMPRESS_SYNC=sync)
    assert np.array_equal(stored(path), smooth(100, 500)[:46])
    with h5py.File(path) as file:
        assert [file["x"].id.get_chunk_info(index).filter_mask for index in range(2)] == [0, 1]
    through_connector(APPEND, path, -1, HCOMPRESS_SYNC=sync)
    assert np.array_equal(stored(path), smooth(100, 500))
    with h5py.File(path) as file:
        assert path.stat().st_size < file["x"].id.get_storage_size() + 16_000 < 100_000


def test_the_summary_names_sync_close_when_syncs_took_most_of_the_time(capsys):
    from hcompress.cli import summary

    through_connector(APPEND, "x.h5", -1, HCOMPRESS_REPORT="report")
    totals = summary.add_up(Path("report").read_bytes().splitlines(), 1e6)
    assert totals.flushes == 100 and totals.flush_sync_seconds > 0
    for seconds, is_named in (1e6, False), (totals.flush_sync_seconds, True):
        totals.seconds = seconds
        summary.show(totals)
        assert ("sync: close" in capsys.readouterr().out) == is_named


MANY_FILES = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
files = [h5py.File(f"{number}.h5", "w", libver="latest") for number in range(150)]
for number, file in enumerate(files):
    file["x"] = smooth(20_000, seed=number)
    file.flush()
for file in files:
    file.close()
"""


@pytest.mark.parametrize("drain", ["close", "background"])
def test_an_open_file_costs_about_one_descriptor(drain):
    through_connector(MANY_FILES, HCOMPRESS_DRAIN=drain)
    for number in range(150):
        assert np.array_equal(stored(f"{number}.h5"), smooth(20_000, seed=number))


def test_a_large_dataset_that_is_left_alone_is_overwritten_in_place_and_a_small_one_at_the_flush(path):
    with h5py.File(path, "w") as file:
        file["large"], file["small"] = np.zeros(2**19, "f4"), np.zeros(2**16, "f4")
    script = """
    file = h5py.File(sys.argv[1], "r+")
    file["large"][:] = file["small"][:] = 1
    assert file["small"][()].all()
    os._exit(0)
    """
    through_connector(script, path)
    with h5py.File(path) as file:
        assert file["large"][()].all() and not file["small"][()].any()


@pytest.mark.parametrize("flush", ["file.flush()", "file['x'].flush()", "h5py.h5o.open(file.id, b'x').flush()"])
def test_each_kind_of_flush_commits(path, flush):
    with h5py.File(path, "w") as file:
        file["x"] = np.zeros(10)
    through_connector(f"file = h5py.File(sys.argv[1], 'r+'); file['x'][:] = 1; {flush}; os._exit(0)", path)
    with h5py.File(path) as file:
        assert file["x"][()].all()


def test_an_object_that_outlives_its_file_is_committed_when_it_is_closed(path):
    script = """
    file = h5py.File(sys.argv[1], "w")
    x = file.create_dataset("x", data=np.zeros(10))
    assert HDF5.H5Fclose(ctypes.c_int64(file.id.id)) >= 0
    x[:] = 1
    assert HDF5.H5Dclose(ctypes.c_int64(x.id.id)) >= 0
    os._exit(0)
    """
    through_connector(script, path)
    with h5py.File(path) as file:
        assert file["x"][()].all()


@pytest.mark.parametrize("locking", [True, False])
def test_the_latest_format_opens_after_a_kill_unless_its_flag_was_the_only_lock(path, locking):
    script = "f = h5py.File(sys.argv[1], 'w', libver='latest'); f['x'] = smooth(100_000); f.flush(); os._exit(0)"
    through_connector(script, path, HDF5_USE_FILE_LOCKING=str(locking).upper())
    if not locking:
        with pytest.raises(OSError, match="already open for write"):
            stored(path)
        through_connector("h5py.File(sys.argv[1]).close()", path)
    assert np.array_equal(stored(path), smooth(100_000))


def test_a_forked_child_that_only_reads_leaves_the_file_to_its_parent(path):
    script = """
    file = h5py.File(sys.argv[1], "w")
    file["small"] = np.zeros(10)
    file.flush()
    file["small"][:] = 1
    waiting, wake = os.pipe()
    if (child := os.fork()) == 0:
        os.read(waiting, 1)
        assert (file["small"][()] == 1).all()
        sys.exit()
    file["small"][:] = 2
    file["x"] = smooth(100_000)
    file.close()
    os.write(wake, b"x")
    assert os.waitpid(child, 0)[1] == 0
    """
    through_connector(script, path)
    assert np.array_equal(stored(path), smooth(100_000))
    with h5py.File(path) as file:
        assert (file["small"][()] == 2).all()


def test_drain_does_not_call_a_damaged_file_complete(path):
    through_connector("with h5py.File(sys.argv[1], 'w') as f: f['x'] = smooth(100_000)", path)
    assert json.loads(run(["hcompress", "drain", "--json", path]).stdout)["files"][0]["complete"]
    with h5py.File(path) as file:
        address = file["x"].id.get_chunk_info(0).byte_offset
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), b"damage", address + 500)
    result = run(["hcompress", "drain", path], check=False)
    assert result.returncode == 1 and "NOT complete" in result.stdout and "/x does not read" in result.stderr
