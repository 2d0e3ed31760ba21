"""Files that are renamed, removed or made anew while they drain, and drains that meet or are interrupted."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from hierarchy import Throttle
from stories import FIRST, WHOLE

LARGE = ("create", *(f"write {dataset} 0 8 1" for dataset in range(6)), "close")
ANEW = ("create", "write 0 0 8 9", "write 1 0 8 10", "close")


@pytest.fixture
def slow(scene):
    """The variables of a program that takes about a second to drain LARGE."""
    return Throttle(scene.directory / "budgets", {scene.destination: 500e3}).variables


@pytest.fixture(params=["background", "manual"])
def draining(request, scene, slow):
    """A process that is in the middle of filling the file: its writer, or `hcompress drain`."""
    scene.configure(drain=request.param)
    if request.param == "background":
        process = scene.start(variables=slow)
        process.do(*LARGE)
        process.process.stdin.close()
        process.record()
    else:
        scene.write(LARGE)
        process = scene.start_command("drain", variables=slow)
    before = scene.path.stat().st_mtime_ns
    while scene.path.stat().st_mtime_ns == before and scene.staged_files():
        time.sleep(0.01)
    yield process
    process.wait()


def test_a_file_that_is_renamed_while_it_drains(scene, draining):
    renamed = scene.path.rename(scene.destination / "renamed.h5")
    scene.path.write_bytes(b"another file")
    assert not scene.read(path=renamed).wrong
    assert draining.wait().status == 0, draining.messages
    scene.require_complete(renamed)
    assert scene.path.read_bytes() == b"another file"


@pytest.mark.parametrize("connector", [False, True])
def test_a_file_that_is_removed_and_made_anew_while_it_drains(scene, draining, connector):
    scene.path.unlink()
    scene.forget()
    scene.write(ANEW, connector=connector)
    assert draining.wait().status == 0, draining.messages
    scene.drain()
    scene.require_complete()


def test_a_file_that_is_moved_by_copying_during_a_background_drain(scene, slow):
    if os.statvfs(scene.destination).f_flag & os.ST_NOATIME:
        pytest.skip("the file system keeps no access times")
    scene.configure(drain="background")
    writer = scene.start(variables=slow)
    writer.do(*LARGE)
    moved = Path(shutil.copy(scene.path, scene.destination / "moved.h5"))
    scene.path.unlink()
    writer.process.stdin.close()
    assert writer.wait().status == 0, writer.messages
    scene.drain(moved)
    scene.require_complete(moved)


def test_a_file_that_the_connector_overwrites_while_it_drains(scene, draining):
    scene.forget()
    scene.write(ANEW)
    assert draining.wait().status == 0, draining.messages
    scene.drain()
    scene.require_complete()


def test_a_file_that_the_connector_changes_while_it_drains(scene, draining):
    scene.write(["open", "delete 4", "write 5 1 6 2", "write 6 0 8 3", "close"])
    assert draining.wait().status == 0, draining.messages
    scene.drain()
    scene.require_complete()


def test_readers_while_a_file_drains(scene, draining):
    assert not scene.read().wrong
    scene.read(connector=True).require_whole()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
def test_an_interrupted_drain_is_run_again(scene, draining, how):
    draining.signal(how)
    draining.wait()
    assert not scene.read().wrong
    scene.drain()
    scene.require_complete()


def test_several_drains_at_once_each_end_only_when_the_file_is_complete(scene, draining):
    for other in [scene.start_command("drain", *arguments) for arguments in ([], [scene.path], [scene.path])]:
        assert other.wait().status == 0, other.output + other.messages
        scene.read().require_whole()
    assert draining.wait().status == 0, draining.messages
    scene.require_complete()


def test_a_staged_file_that_was_renamed_is_drained_under_its_new_name(scene):
    scene.write(WHOLE)
    renamed = scene.path.rename(scene.destination / "renamed.h5")
    scene.command("drain")
    scene.read(path=renamed, connector=True).require_whole()
    scene.drain(renamed)
    scene.require_complete(renamed)


def test_a_copy_of_a_staged_file_gives_no_wrong_values_and_takes_nothing_from_the_original(scene):
    scene.write(WHOLE)
    copy = shutil.copy(scene.path, scene.destination / "copy.h5")
    scene.command("drain", copy)
    assert not scene.read(path=copy).wrong and not scene.read(path=copy, connector=True).wrong
    scene.drain(scene.path)
    scene.require_complete()


@pytest.mark.parametrize(
    ("commands", "is_removed"),
    [(ANEW, True), (ANEW, False), (("open", "delete 0", "delete 1", "write 2 0 8 9", "write 3 0 8 9", "close"), False)],
    ids=["made anew", "overwritten", "its space reused"],
)
def test_a_drain_spares_what_a_program_without_the_connector_has_written_since(scene, commands, is_removed):
    scene.write([*FIRST, "close"])
    if is_removed:
        scene.path.unlink()
    if commands == ANEW:
        scene.forget()
    scene.write(commands, connector=False)
    before = scene.path.read_bytes()
    scene.read(connector=True).require_whole()
    scene.command("drain")
    assert scene.path.read_bytes() == before
    scene.drain(scene.path, "--discard")
    scene.require_complete()
