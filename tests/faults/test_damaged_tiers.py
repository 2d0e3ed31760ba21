"""Tiers and destinations that are lost, damaged, full, unusable, shared or tampered with."""

import contextlib
import os
import random
import shutil
import stat

import h5py
import pytest
from disk import Disk
from history import REGION_SIZE
from scene import TIERS, Scene
from stories import FIRST, MODES, SECOND, THIRD, WHOLE

HEAD_SIZE = 23
SECTOR_SIZE = 512


def delete(files):
    shutil.rmtree(files[0].parent)


def scramble(files):
    for path in files:
        path.write_bytes(random.Random(0).randbytes(path.stat().st_size))


def flip_bits(files):
    for path in files:
        content = bytearray(path.read_bytes())
        for at in range(min(700, len(content) // 2), min(len(content), 4 << 20), 1500):
            content[at] ^= 4
        path.write_bytes(content)


def cut_short(files):
    for path in files:
        os.truncate(path, min(path.stat().st_size // 2, 30_000))


DAMAGES = pytest.mark.parametrize("damage", [delete, scramble, flip_bits, cut_short])


def tiers_in_use(scene):
    return [tier for tier in TIERS if scene.staged_files(tier)]


@DAMAGES
@pytest.mark.parametrize("which", [0, -1], ids=["fastest", "slowest"])
def test_two_replicas_survive_any_one_tier(scene, damage, which):
    scene.configure(drain="manual", replicas=2)
    scene.write(WHOLE)
    assert scene.read().lost == scene.history.acknowledged
    assert len(tiers_in_use(scene)) == 2
    damage(scene.staged_files(tiers_in_use(scene)[which]))
    scene.read(connector=True).require_whole()
    scene.drain()
    scene.require_complete()


@pytest.mark.parametrize("lost", TIERS)
@pytest.mark.parametrize("ranks", [0, 2])
def test_two_replicas_that_are_spread_over_three_tiers_survive_a_kill_and_any_one_tier(scene, lost, ranks):
    scene.configure(("200KiB", "64MiB", "64MiB"), drain="manual", replicas=2)
    with scene.start(ranks=ranks) as program:
        program.do(*FIRST, *SECOND, *(f"write {dataset} 0 8 2" for dataset in range(3, 7)), "flush")
        program.kill()
    delete(scene.staged_files(lost))
    scene.drain()
    scene.require_complete()


@pytest.mark.parametrize("spared", TIERS)
def test_three_replicas_survive_any_two_tiers(scene, spared):
    scene.configure(drain="manual", replicas=3)
    scene.write(WHOLE)
    for tier in set(TIERS) - {spared}:
        delete(scene.staged_files(tier))
    scene.drain()
    scene.require_complete()


def test_a_flush_drains_when_too_few_tiers_have_room_for_the_replicas(scene):
    scene.configure(("64MiB", "8KiB"), drain="manual", replicas=2)
    with scene.start() as program:
        program.do(*FIRST, *SECOND)
        program.kill()
    shutil.rmtree(scene.root / "ram")
    scene.read().require_whole()


def test_a_damaged_chunk_of_the_only_replica_is_named_and_the_rest_is_saved(scene):
    scene.configure(drain="manual", codec="none")
    scene.write(["create", "write 0 0 8 1", "write 7 0 8 1", "close"])
    reference = Scene(scene.directory / "reference")
    reference.write(["create", "write 7 4 1 1", "close"], connector=False)
    with h5py.File(reference.path) as file:
        sample = file["d7"][4 * REGION_SIZE + 100 :][:2].tobytes()
    (holder,) = (path for path in scene.staged_files() if sample in path.read_bytes())
    holder.write_bytes(holder.read_bytes().replace(sample, bytes(len(sample))))

    for result in scene.command("verify", scene.path), scene.command("drain", scene.path):
        said = result.output + result.messages
        assert result.status == 1
        assert "/d7" in said and str(4 * REGION_SIZE) in said and "/d0" not in said, said
    for reading in scene.read(), scene.read(connector=True):
        assert reading.lost == {(7, 4), (7, 5)} and not reading.wrong


@DAMAGES
@pytest.mark.parametrize("tier", ["ram", "nvme"])
def test_the_loss_of_a_tier_with_the_only_replica_is_reported_and_the_rest_is_saved(scene, tier, damage):
    scene.configure(("400KiB", "64MiB"), drain="manual", codec="none")
    scene.write(["create", *(f"write {dataset} 0 8 1" for dataset in range(8)), "close"])
    damage(scene.staged_files(tier))
    result = scene.command("drain", scene.path)
    reading = scene.read()
    assert result.status == 1 and not reading.wrong
    assert set() < reading.lost < scene.history.acknowledged
    said = result.output + result.messages
    assert {dataset for dataset in range(8) if f"/d{dataset}" in said} == {dataset for dataset, _ in reading.lost}


@contextlib.contextmanager
def drain_cut_short(scene):
    """Gives the drained file, and a list for the slices of it that are to stay unwritten. The tiers keep everything."""
    marked = scene.path.read_bytes()
    tiers = {path: path.read_bytes() for path in scene.staged_files()}
    scene.drain()
    torn, unwritten = bytearray(scene.path.read_bytes()), []
    with h5py.File(scene.path) as file:
        yield file, unwritten
    for part in unwritten:
        torn[part] = marked[part]
    for path, content in (tiers | {scene.path: torn}).items():
        path.write_bytes(content)


def test_a_head_that_a_power_cut_has_split_is_mended(scene):
    scene.write(WHOLE)
    with drain_cut_short(scene) as (file, unwritten):
        for split, index in (2, 0), (3, 1), (12, 2):
            start = file["d0"].id.get_chunk_info(index).byte_offset
            unwritten.append(slice(start + split, start + HEAD_SIZE))
    assert scene.read().lost == {(0, region) for region in range(6)}
    scene.drain()
    scene.require_complete()


@pytest.mark.parametrize("half", ["first", "second"])
@pytest.mark.parametrize("ranks", [0, 2])
def test_heads_that_a_power_cut_has_split_are_read_from_the_tiers(scene, half, ranks):
    # Of several sizes, so that the chunks start at ever other places in a sector.
    places = [(dataset, index) for dataset in range(100) for index in range(4 - dataset % 3)]
    writes = (f"write {dataset} {2 * index} 2 {1 + dataset % 7}" for dataset, index in places)
    scene.write(["create", *writes, "close"], ranks=ranks)
    with drain_cut_short(scene) as (file, unwritten):
        for start in (file[f"d{dataset}"].id.get_chunk_info(index).byte_offset for dataset, index in places):
            if (border := start - start % SECTOR_SIZE + SECTOR_SIZE) < start + HEAD_SIZE:
                unwritten.append(slice(start, border) if half == "first" else slice(border, start + HEAD_SIZE))
    alone = scene.read()
    assert alone.lost and not alone.wrong
    scene.read(connector=True, ranks=ranks).require_whole()
    scene.drain()
    scene.require_complete()


def test_a_journal_that_has_lost_its_end_brings_no_older_values_back(scene):
    scene.configure(drain="manual", codec="none")
    with scene.start() as program:
        program.do("create", "write 0 0 8 1", "flush")
        older = {path: path.read_bytes() for path in scene.staged_files()}
        program.do("write 0 0 8 2", "close")
    for path, content in older.items():
        path.write_bytes(content[:-13] if "journal" in path.name else content)  # up to its first acknowledgement
    assert scene.command("drain", scene.path).status == 1
    reading = scene.read()
    assert reading.lost and not reading.wrong


def test_staged_data_is_exported_from_a_file_whose_metadata_is_destroyed(scene):
    scene.write(WHOLE)
    with scene.path.open("r+b") as file:
        file.write(bytes(4096))
    assert scene.command("drain", scene.path).status == 1
    exported = scene.directory / "exported.h5"
    scene.drain(scene.path, "--export", exported)
    scene.read(path=exported).require_whole()


def test_the_loss_of_every_tier_is_reported(scene):
    scene.write(WHOLE)
    for tier in tiers_in_use(scene):
        delete(scene.staged_files(tier))
    result = scene.command("drain", scene.path)
    assert result.status == 1 and all(f"/d{dataset}" in result.output + result.messages for dataset in range(3))
    for reading in scene.read(), scene.read(connector=True):
        assert reading.lost == scene.history.acknowledged and not reading.wrong


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("trouble", ["full", "read-only", "not a directory", "missing", "removed later"])
def test_an_unusable_tier_is_passed_over_with_one_warning(scene, trouble, mode):
    scene.configure(drain=mode)
    tier, variables = scene.root / "ram", {}
    if trouble == "full":
        tier.mkdir()
        variables = Disk(tier).variables(full=True)
    elif trouble == "read-only":
        tier.mkdir(0o500)
    elif trouble == "not a directory":
        tier.write_text("a file")
    elif trouble == "missing":
        tier.symlink_to(scene.root / "not" / "mounted")
    with scene.start("unprivileged", variables=variables) as program:
        program.do(*FIRST)
        if trouble == "removed later":
            shutil.rmtree(tier)
            tier.write_text("a file")
        program.do(*SECOND, *THIRD)
    assert program.status == 0 and program.messages == ""
    warnings = scene.log.read_text().splitlines()
    assert len(warnings) == 1 and "ram" in warnings[0], warnings
    scene.drain()
    scene.require_complete()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("capacities", [(), ("4KiB",), ("64KiB", "64KiB")], ids=["none", "tiny", "small"])
def test_tiers_without_room_leave_it_to_the_destination(scene, capacities, mode):
    scene.configure(capacities, drain=mode)
    scene.write(WHOLE)
    scene.read(connector=True).require_whole()
    scene.drain()
    scene.require_complete()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("call", ["flush", "close"])
def test_a_full_destination_fails_the_call_and_the_data_waits_for_room(scene, mode, call):
    scene.configure(drain=mode)
    disk = Disk(scene.destination)
    with scene.start(variables=disk.variables()) as program:
        program.do(*FIRST)
        disk.set_full(True)
        program.do(*SECOND[:-1])
        assert program.ask(call) == ["failed"]
        assert "No space left" in program.read_messages()
        assert scene.staged_files()
        disk.set_full(False)
        program.do("close")
    scene.drain()
    scene.require_complete()


def test_a_full_destination_fails_the_command_and_the_data_waits_for_room(scene):
    scene.write(WHOLE)
    staged = scene.staged_files()
    result = scene.command("drain", variables=Disk(scene.destination).variables(full=True))
    assert result.status == 1 and "No space left" in result.output + result.messages
    assert scene.staged_files() == staged
    scene.drain()
    scene.require_complete()


def test_two_jobs_share_the_tiers_and_their_capacity(scene):
    scene.configure(("512KiB", "64MiB"), drain="manual")
    other = Scene(scene.directory / "other")
    other.config = scene.config
    with scene.start() as first, other.start() as second:
        for command in ("create", *(f"write {dataset} 0 8 2" for dataset in range(8)), "flush"):
            first.send(command)
            second.send(command.replace(" 8 2", " 8 3"))
        first.do("flush")
        second.do("flush")
        assert 0 < sum(path.stat().st_size for path in scene.staged_files("ram") if "scratch" in path.name) <= 512 << 10
        first.kill()
        scene.drain(scene.path)
        scene.read().require_whole()
        scene.command("drain", "--discard")  # which must spare a running job
        second.do("write 1 0 8 4", "close")
    other.drain()
    other.require_complete()
    assert scene.staged_files() == []


def test_staged_data_is_private(scene):
    scene.write(WHOLE)
    assert {stat.S_IMODE(path.stat().st_mode) for path in scene.staged_files()} == {0o600}


@pytest.mark.parametrize("kind", ["scratch", "journal"])
@pytest.mark.parametrize("plant", ["link", "pipe"])
def test_what_is_planted_in_place_of_a_staged_file_is_neither_followed_nor_waited_for(scene, kind, plant):
    scene.configure(drain="manual", replicas=2)
    scene.write(WHOLE)
    bystanders = {}
    for path in (path for path in scene.staged_files(tiers_in_use(scene)[0]) if kind in path.name):
        bystander = path.rename(scene.directory / path.name)
        flip_bits([bystander])  # which invites a repair
        bystanders[bystander] = bystander.read_bytes()
        path.symlink_to(bystander) if plant == "link" else os.mkfifo(path)
    assert bystanders
    scene.read(connector=True).require_whole()
    scene.command("verify", scene.path)
    scene.drain()
    scene.read().require_whole()
    assert {path: path.read_bytes() for path in bystanders} == bystanders


def test_a_link_that_is_planted_in_place_of_the_destination_leads_no_drain_elsewhere(scene):
    scene.write(WHOLE)
    bystander = scene.directory / "bystander.h5"
    other = Scene(scene.directory / "other", drain="manual")
    other.write(WHOLE, path=bystander)
    content = bystander.read_bytes()
    moved = scene.path.rename(scene.directory / "moved.h5")
    scene.path.symlink_to(bystander)
    scene.command("drain")
    assert bystander.read_bytes() == content
    scene.drain(moved)
    scene.require_complete(moved)
