"""Background and manual drain, replicas, and the commands that look after staged data."""

import contextlib
import io
import json
import os
import shutil
import sys
import time
from unittest import mock

import h5py
import numpy as np
import pytest
from connector_support import count_journals, noise, odd_file_system, run, smooth, stored
from numpy.testing import assert_array_equal

from hcompress import cli
from hcompress._staging import verify_staged

VALUES = smooth(1500, 1000)


def command(*words, status=0):
    arguments = ["hcompress", *map(str, words), "--json"]
    with mock.patch.object(sys, "argv", arguments), contextlib.redirect_stdout(io.StringIO()) as out:
        assert cli.main() == status, out.getvalue()
    return json.loads(out.getvalue())


def stage(connector, path, values=VALUES, file_options=None, **settings):
    connector.configure(**{"drain": "manual"} | settings)
    with connector.open(path, "w", **file_options or {}) as file:
        file["x"] = values


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def data_files(connector, tier):
    return [path for path in connector.staged_files() if "-scratch-" in path.name and path.parent.name.startswith(tier)]


def spoil(files):
    assert files
    for path in files:
        path.write_bytes(noise(path.stat().st_size).tobytes())


def needs_drain(path):
    with pytest.raises(OSError, match="hcompress drain"):
        stored(path)


@pytest.mark.parametrize("options", [{}, {"libver": "latest"}, {"userblock_size": 1024}])
def test_manual_data_stays_staged_until_it_is_drained(connector, path, options):
    stage(connector, path, file_options=options)
    needs_drain(path)
    with connector.open(path) as file:
        assert_array_equal(file["x"], VALUES)
    needs_drain(path)

    (staged,) = command("status")["files"]
    assert (staged["file"], staged["state"], staged["chunks"]) == (str(path), "staged", 6)
    assert staged["bytes"] == staged["tiers"]["ram"] == staged["datasets"]["/x"]
    assert str(path) in run(["hcompress", "status"]).stdout
    (drained,) = command("drain")["files"]
    assert (drained["complete"], drained["filled_bytes"]) == (True, staged["bytes"])
    assert_array_equal(stored(path), VALUES)
    assert command("drain", path)["files"][0]["filled_bytes"] == 0


def test_a_background_drain_completes_the_file_by_itself(connector, path):
    stage(connector, path, drain="background")
    with connector.open(path) as file:
        assert_array_equal(file["x"], VALUES)
    wait_until(lambda: not connector.staged_files())
    assert_array_equal(stored(path), VALUES)


@pytest.mark.parametrize("drain", ["close", "background"])
def test_an_open_file_drains_while_the_program_computes(connector, path, drain):
    connector.configure(drain=drain)
    values = noise(4 << 20)
    with connector.open(path, "w") as file:
        file["x"] = values
        assert_array_equal(file["x"], values)
        file["next"] = VALUES
        wait_until(lambda: values[-1000:].tobytes() in path.read_bytes())
        assert_array_equal(file["x"], values)
    wait_until(lambda: not connector.staged_files())
    assert_array_equal(stored(path), values)


@pytest.mark.parametrize("flushes", [False, True])
def test_data_moves_down_while_the_program_computes(connector, path, flushes):
    connector.configure(drain="manual", ram="16MiB", codec="none")
    values = noise(12 << 20)
    with connector.open(path, "w") as file:
        file["x"] = values
        assert_array_equal(file["x"], values)
        if flushes:
            file.flush()
        wait_until(lambda: sum(one.stat().st_size for one in data_files(connector, "disk")) > 7 << 20)
    (staged,) = command("status")["files"]
    assert staged["tiers"]["disk"] > staged["tiers"]["ram"]
    command("drain")
    assert_array_equal(stored(path), values)


@pytest.mark.parametrize("drain", ["background", "manual"])
def test_reopening_completes_the_file_and_creating_drops_the_old_data(connector, path, drain):
    stage(connector, path, drain=drain)
    stage(connector, path, VALUES + 1, drain=drain)
    connector.configure()
    with connector.open(path, "r+") as file:
        file["x"][0] = 7
    assert_array_equal(stored(path)[1:], VALUES[1:] + 1)


def test_a_creation_that_is_refused_leaves_the_file_complete(connector, path):
    connector.configure(drain="background")
    values = noise(32 << 20)
    with connector.open(path, "w") as file:
        file["x"] = values
    with connector.open(path), pytest.raises(OSError, match="already open"):
        connector.open(path, "w")
    wait_until(lambda: not connector.staged_files())
    assert_array_equal(stored(path), values)


def test_what_the_tiers_have_no_room_for_is_drained(connector, path):
    values = noise(12 << 20)
    stage(connector, path, values, ram="2MiB", disk="3MiB")
    assert 0 < command("status")["files"][0]["bytes"] <= 5 << 20
    command("drain")
    assert_array_equal(stored(path), values)


def test_objects_that_outlive_the_file_find_it_complete(connector, path):
    connector.configure(drain="manual")
    file = connector.open(path, "w")
    dataset = file.create_dataset("x", data=VALUES)
    h5py.h5i.dec_ref(file.id)
    assert_array_equal(dataset, VALUES)
    del dataset
    assert_array_equal(stored(path), VALUES)


def test_a_dataset_reads_from_the_tiers_after_its_file_is_let_go(connector, path):
    stage(connector, path)
    assert_array_equal(connector.open(path)["x"][...], VALUES)
    needs_drain(path)
    command("drain")


def test_copying_an_object_never_copies_markers(connector, path, tmp_path):
    stage(connector, path)
    connector.run("h5repack", path, tmp_path / "copy.h5")
    assert_array_equal(stored(tmp_path / "copy.h5"), VALUES)


def test_raw_chunks_come_from_the_tiers(connector, path):
    connector.configure(drain="manual")
    with connector.open(path, "w") as file:
        file.create_dataset("x", data=VALUES, chunks=(500, 500), compression=51267)
    with connector.open(path) as file:
        staged = file["x"].id.read_direct_chunk((500, 0))
    command("drain")
    with h5py.File(path) as file:
        assert file["x"].id.read_direct_chunk((500, 0)) == staged


def test_a_copy_is_drained_without_robbing_the_original(connector, path, tmp_path):
    stage(connector, path)
    copy = shutil.copy(path, tmp_path / "copy.h5")
    command("drain", copy)
    assert_array_equal(stored(copy), VALUES)
    renamed = path.rename(tmp_path / "renamed.h5")
    assert command("drain")["files"][0]["file"] == str(renamed)
    assert_array_equal(stored(renamed), VALUES)


def test_a_plain_program_that_changed_the_file_keeps_its_changes(connector, path):
    stage(connector, path)
    with h5py.File(path, "r+") as file:
        del file["x"]
        file["y"] = other = noise(path.stat().st_size)
    assert "no longer has" in command("drain", status=1)["files"][0]["missing"][0]["cause"]
    with h5py.File(path) as file:
        assert_array_equal(file["y"], other)
    command("drain", "--discard", path)


def test_the_data_of_a_file_that_is_gone_is_kept_until_it_is_discarded(connector, path, tmp_path):
    stage(connector, tmp_path / "other.h5")
    stage(connector, path)
    path.unlink()
    command("drain", path, status=1)
    command("drain", path, "--export", tmp_path / "new.h5")
    assert_array_equal(stored(tmp_path / "new.h5"), VALUES)
    assert [file["file"] for file in command("drain", "--discard")["discarded"]] == [str(path)]
    command("drain")
    assert_array_equal(stored(tmp_path / "other.h5"), VALUES)


def test_a_checkpoint_that_is_replaced_or_deleted_gives_its_room_back(connector, path, tmp_path):
    for _ in range(3):
        stage(connector, tmp_path / "draft.h5")
        (tmp_path / "draft.h5").replace(path)
        with connector.open(path) as restart:
            assert_array_equal(restart["x"], VALUES)
        command("status", path)
    assert count_journals(connector.staged_files()) == 2
    path.unlink()
    stage(connector, tmp_path / "last.h5")
    assert count_journals(connector.staged_files()) == 1
    command("drain")
    assert_array_equal(stored(tmp_path / "last.h5"), VALUES)


@pytest.mark.parametrize("move", [os.rename, shutil.copy], ids=["renamed", "copied and removed"])
def test_a_checkpoint_that_has_only_moved_keeps_its_data(connector, path, tmp_path, move):
    (tmp_path / "archive").mkdir()
    stage(connector, path)
    move(path, tmp_path / "archive/old.h5")
    path.unlink(missing_ok=True)
    stage(connector, path)
    command("drain", path)
    command("drain", tmp_path / "archive/old.h5")
    assert_array_equal(stored(tmp_path / "archive/old.h5"), VALUES)


def test_a_move_that_the_file_system_does_not_show_loses_nothing(connector, tmp_path):
    connector.configure(drain="manual")
    mount = odd_file_system("nfs", tmp_path / "mount")
    script = "import h5py, numpy; h5py.File('mount/x.h5', 'w')['x'] = numpy.arange(1e5)"
    connector.run(sys.executable, "-c", script, env=mount)
    shutil.copy(tmp_path / "mount/x.h5", tmp_path / "moved.h5")
    (tmp_path / "mount/x.h5").unlink()
    connector.run(sys.executable, "-c", script, env=mount)
    command("drain", tmp_path / "moved.h5", tmp_path / "mount/x.h5")
    assert_array_equal(stored(tmp_path / "moved.h5"), np.arange(1e5))


def test_draining_the_last_checkpoint_by_name_gives_back_the_room_of_the_one_before(connector, path, tmp_path):
    for _ in range(2):
        stage(connector, tmp_path / "draft.h5")
        (tmp_path / "draft.h5").replace(path)
    command("drain", path)
    assert count_journals(connector.staged_files()) == 0
    assert_array_equal(stored(path), VALUES)


def test_draining_a_copy_that_went_unnoticed_does_not_discard_its_data(connector, path, tmp_path):
    stage(connector, path)
    stage(connector, tmp_path / "draft.h5")
    with connector.open(path):
        shutil.copy(path, tmp_path / "copy.h5")
    (tmp_path / "draft.h5").replace(path)
    command("drain", tmp_path / "copy.h5", path)
    assert_array_equal(stored(tmp_path / "copy.h5"), VALUES)


def test_a_file_that_is_being_written_is_left_to_its_writer(connector, path):
    connector.configure(drain="manual")
    with connector.open(path, "w") as file:
        file["x"] = VALUES
        file.flush()
        assert command("status")["files"][0]["state"] == "open"
        assert command("drain")["files"] == []
        assert "open" in command("drain", path, status=1)["files"][0]["problems"][0]
    command("drain")
    assert_array_equal(stored(path), VALUES)


@pytest.mark.parametrize("drain", ["close", "background", "manual"])
def test_the_next_open_recovers_a_file_whose_writer_died(connector, path, drain):
    connector.configure(drain=drain)
    np.save(connector.directory / "values.npy", VALUES)
    script = (
        "import h5py, numpy, os; f = h5py.File('file.h5', 'w', libver='latest'); f['x'] = numpy.load('values.npy');"
        "f.flush(); f['x'][:700] = 0; f['y'] = f['x'][:]; os._exit(0)"
    )
    connector.run(sys.executable, "-c", script, env={"HDF5_USE_FILE_LOCKING": "FALSE"})
    assert path.read_bytes()[11] == 1  # the superblock's write flag, which stands in for the lock
    connector.open(path).close()
    assert_array_equal(stored(path), VALUES)
    command("drain")


def test_a_file_that_another_host_has_not_closed_is_drained_only_by_name(connector, path):
    connector.configure(drain="manual")
    script = "import h5py, os; f = h5py.File('file.h5', 'w'); f['x'] = range(99999); f.flush(); os._exit(0)"
    connector.run(sys.executable, "-c", script)
    with mock.patch("socket.gethostname", return_value="elsewhere"):
        assert command("drain")["files"] == []
        needs_drain(path)
        command("drain", path)
    assert_array_equal(stored(path), range(99999))


@pytest.mark.parametrize("replication", ["sync", "async"])
@pytest.mark.parametrize("lost", ["ram", "disk"])
def test_either_replica_completes_the_file(connector, path, replication, lost):
    stage(connector, path, replicas=2, replication=replication)
    wait_until(lambda: command("status")["files"][0]["state"] == "staged")
    spoil(data_files(connector, lost))
    assert [(chunk["replicas"], len(chunk["problems"])) for chunk in verify_staged(path)] == [(2, 1)] * 6
    with connector.open(path) as file:
        assert_array_equal(file["x"], VALUES)
    if lost == "ram":
        assert not any(chunk["problems"] for chunk in verify_staged(path))  # reading has repaired it
    command("drain")
    assert_array_equal(stored(path), VALUES)


def test_threads_that_read_at_once_repair_every_replica(connector, path):
    connector.configure(drain="manual", replicas=2)
    with connector.open(path, "w") as file:
        file.create_dataset("x", data=VALUES, chunks=(5, 1000))
    for _ in range(10):
        spoil(data_files(connector, "ram"))
        assert [len(chunk["problems"]) for chunk in verify_staged(path)] == [1] * 300
        with connector.open(path) as file:
            assert_array_equal(file["x"], VALUES)
        assert not any(chunk["problems"] for chunk in verify_staged(path))
    command("drain")


@pytest.mark.parametrize("when", ["open", "closed"])
def test_a_replica_with_its_own_codec_completes_the_file(connector, path, when):
    tiers = [
        {"name": name, "path": str(connector.tiers / name), "capacity": "1GiB", "bandwidth": speed}
        for name, speed in (("ram", "20GB/s"), ("disk", "10GB/s"))
    ]
    weights = {"compress": 1, "decompress": 1, "ratio": 2}
    connector.configure(drain="manual", replicas=2, tiers=tiers, destination={"bandwidth": "10MB/s"}, weights=weights)
    with connector.open(path, "w") as file:
        file["x"] = VALUES
        file.flush()
        sizes = command("status")["files"][0]["tiers"]
        assert sizes["disk"] > 1.2 * sizes["ram"]
        if when == "open":
            spoil(data_files(connector, "ram"))
            file.id.get_file_image()
    if when == "closed":
        shutil.rmtree(connector.tiers / "ram")
        command("drain")
    assert_array_equal(stored(path), VALUES)


def test_a_replica_goes_to_the_shared_tier(connector, path):
    tiers = [{"name": name, "path": str(connector.tiers / name), "capacity": "1GiB"} for name in ("ram", "ssd", "bb")]
    tiers[2]["shared"] = True
    stage(connector, path, replicas=2, tiers=tiers, destination={"bandwidth": "1MB/s"})
    assert command("status")["files"][0]["tiers"]["bb"] > 0
    command("drain")


def test_too_few_tiers_for_the_replicas_means_draining(connector, path):
    stage(connector, path, replicas=3)
    assert_array_equal(stored(path), VALUES)


def test_a_loss_is_reported_by_region_and_the_rest_is_saved(connector, path):
    stage(connector, path)
    with max(data_files(connector, "ram"), key=os.path.getsize).open("r+b") as raw:
        raw.write(b"damage")
    (lost,) = command("drain", status=1)["files"][0]["missing"]
    assert (lost["dataset"], lost["count"][1]) == ("/x", 1000)
    assert "'ram' has lost" in lost["cause"]
    start, end = lost["start"][0], lost["start"][0] + lost["count"][0]
    with h5py.File(path) as file:
        assert_array_equal(file["x"][:start], VALUES[:start])
        assert_array_equal(file["x"][end:], VALUES[end:])
    command("drain", "--discard", path)
    needs_drain(path)


def test_incompressible_columns_go_ahead_to_a_slow_tier(connector, path):
    values = np.random.default_rng(0).normal(size=1 << 19)
    tiers = [{"name": "slow", "path": str(connector.tiers), "capacity": "1GiB", "bandwidth": "200MB/s"}]
    stage(connector, path, values, tiers=tiers, transform="isobar", codec="zlib", destination={"bandwidth": "1MB/s"})
    (report,) = connector.reports()
    assert 0.7 * values.nbytes < report["tiers"][0]["early_bytes"] < report["tiers"][0]["stored_bytes"]
    assert report["tiers"][0]["stored_bytes"] == report["stored_bytes"]
    command("drain")
    assert_array_equal(stored(path), values)


@pytest.mark.parametrize(("destination", "shrinks"), [("10MB/s", True), ("4GB/s", False)])
@pytest.mark.parametrize("drain", ["close", "manual"])
def test_data_staged_in_haste_is_compressed_for_a_slow_destination(
    connector, path, drain, destination, shrinks, monkeypatch
):
    monkeypatch.setenv("HCOMPRESS_LOG", f"debug:{connector.log}")
    connector.configure(drain=drain, weights="asynchronous", destination={"bandwidth": destination})
    with connector.open(path, "w") as file:
        file["x"] = VALUES
        assert_array_equal(file["x"], VALUES)
        if shrinks and drain == "manual":
            wait_until(lambda: "compressed harder" in connector.log.read_text())
    (report,) = connector.reports()
    assert list(report["tiers"][0]["candidates"]) == ["none+none"]
    assert (report["saved_later_bytes"] > 0) == shrinks
    command("drain")
    assert (path.stat().st_size < VALUES.nbytes) == shrinks
    assert_array_equal(stored(path), VALUES)


def test_a_child_that_holds_the_files_lock_does_not_stop_the_drain(connector, path):
    connector.configure(drain="background")
    script = """if True:
        import h5py, numpy, os
        with h5py.File("file.h5", "w") as file:
            file["x"] = numpy.arange(1e6)
            alive, keep_alive = os.pipe()
            if os.fork() == 0:
                os.close(keep_alive)
                os.read(alive, 1)
                os._exit(0)
        """
    connector.run(sys.executable, "-c", script)
    assert_array_equal(stored(path), np.arange(1e6))
