"""That the sweep can fail, and that its stories reach what they are there for."""

import functools
from dataclasses import replace

import h5py
import pytest
from crashes import FAILED_CALLS, Stage
from disk import Kind, Operation, Outcome
from history import History
from page_cache import CUTS, PageCache
from recovery import Harm, Recovery
from stories import FIRST, SECOND, STORIES, Story
from tally import Sample, shortfalls, sweep


@pytest.fixture
def stage_of(tmp_path):
    return functools.partial(Stage, directory=tmp_path / "scene")


def test_plain_hdf5_fails_the_sweep(tmp_path):
    tally = sweep(Story(FIRST + SECOND, ("gzip",)).plain, tmp_path / "scene", Sample(("kill",)))
    assert tally.harms[Harm.lost] > 0 and tally.failures


def test_a_power_cut_takes_what_plain_hdf5_has_not_synced(tmp_path):
    story, sample = Story((*FIRST, "close")).plain, Sample(("power",))
    synced, unsynced = (sweep(one, tmp_path / "scene", sample) for one in (story, replace(story, options=())))
    assert not synced.failures and unsynced.harms[Harm.lost] > 0
    assert shortfalls(Story(), unsynced, synced) and not shortfalls(Story(), synced, unsynced)


def test_a_connector_whose_flushes_depend_on_the_tiers_fails_the_sweep(tmp_path):
    class Pretending(Story):
        drain = "close"

    story = Pretending((*FIRST, "close"), settings={"drain": "manual"})
    tally = sweep(story, tmp_path / "scene", Sample(("power",), only_damaged=True))
    assert tally.harms[Harm.lost] > 0 and all("tiers wiped" in failure for failure in tally.failures)


@pytest.mark.parametrize("fault", FAILED_CALLS)
def test_each_failed_call_reaches_the_program(fault, stage_of):
    process, _ = stage_of(Story(FIRST, settings=None)).play(fault, 7)
    assert "failed" in process.answers
    assert {"EIO": "Input/output error", "ENOSPC": "No space left"}[fault] in process.messages


def test_a_failed_sync_drops_pages_for_good(tmp_path):
    path = tmp_path / "file"
    steps = [(Kind.write, Outcome.done, 0, b"AB"), (Kind.sync, Outcome.injected, 0, b"")]
    steps += [(Kind.write, Outcome.done, 1, b"C"), (Kind.sync, Outcome.done, 0, b"")]
    cache = PageCache(tmp_path, tmp_path, {path: b"abc"}, [Operation(*step[:3], path, step[3]) for step in steps])
    assert cache.contents() == {path: b"ACc"}
    assert cache.contents(CUTS["power"]) == {path: b"aCc"}


def test_older_changed_and_missing_values_are_noticed(scene):
    scene.write([*FIRST, "close"], connector=False)
    with h5py.File(scene.path) as file:
        older = file["d0"][4096:6144]
    scene.write(["open", *SECOND, "close"], connector=False)
    scene.read().require_whole()
    with h5py.File(scene.path, "r+") as file:
        file["d0"][4096:6144] = older
        file["d0"][0] += 1
        file["d1"][2048] = 0
        del file["d2"]
    reading = scene.read()
    assert reading.wrong.keys() == {(0, 0), (0, 2), (1, 1)}
    assert reading.lost == {(2, 0), (2, 1)}


START = ("create", "write 0 0 2 1", "define 1", "attribute 0 1", "flush")
NEXT = ("write 0 0 2 2", "write 2 0 2 2", "append 1 0 2", "attribute 0 2", "clutter 1")


@pytest.mark.parametrize(
    ("done", "is_one_flush"),
    [
        ((), True),
        (NEXT, True),
        (NEXT[:1], True),
        (NEXT[1:], True),
        *((NEXT[:left_out] + NEXT[left_out + 1 :], False) for left_out in range(1, len(NEXT))),
        (("write 2 0 1 2", *NEXT[2:]), False),
    ],
)
def test_a_part_of_a_flush_is_noticed(scene, done, is_one_flush):
    scene.write([*START, *done, "close"], connector=False)
    history = History()
    history.add([*START, *NEXT, "flush"], ["ok"] * len(START + NEXT))
    reading = history.judge(scene.look(history.datasets))
    reading.require_whole()
    assert reading.is_one_flush == is_one_flush


def operations_of(stage, first, last=None):
    """From the start of one command to the end of another."""
    _, trace = stage.play()
    ends = [index for index, operation in enumerate(trace) if operation.kind == Kind.answer]
    return [operation for operation in trace[ends[first - 1] : ends[last or first]] if operation.kind != Kind.other]


def test_the_appends_are_made_in_place(stage_of):
    stage = stage_of(STORIES["appends"])
    row = stage.story.commands.index("append 0 15 16")
    operations = operations_of(stage, row, row + 1)
    written = [len(operation.data) for operation in operations if operation.path == stage.scene.path]
    assert 512 * 8 in written and sum(written) < 2 * 512 * 8


def test_the_second_run_finds_a_list_of_holes_and_compacts_the_file(stage_of):
    stage = stage_of(STORIES["second run"])
    assert b"HChole" in stage.scene.path.read_bytes()[-64:]
    operations = operations_of(stage, -1)
    sizes = [op.offset for op in operations if op.kind == Kind.truncate and op.path == stage.scene.path]
    assert sizes[-1] < sizes[0] - 10_000


def test_the_filter_is_removed(stage_of):
    stage = stage_of(STORIES["filter removed"])
    _, trace = stage.play()
    assert any(b"hcompress" in operation.data for operation in trace if operation.path == stage.scene.path)
    with h5py.File(stage.scene.path) as file:
        assert [dataset.id.get_create_plist().get_nfilters() for dataset in file.values()] == [0]


@pytest.mark.parametrize("name", [name for name in STORIES if name.startswith("moving down")])
def test_data_moves_down_during_the_pause(name, stage_of):
    stage = stage_of(STORIES[name])
    operations = operations_of(stage, len(FIRST))
    written = [operation.path for operation in operations if operation.kind == Kind.write]
    assert any("scratch" in path.name and path.parent.name != "ram" for path in written)
    assert any("journal" in path.name for path in written)


def test_a_drain_that_calls_a_damaged_file_complete_is_noticed(scene, monkeypatch):
    scene.write([*FIRST, "close"])
    command = scene.command
    monkeypatch.setattr(scene, "command", lambda *_, **__: command("status"))
    problems = Recovery(scene, scene.history.datasets).problems("drain", scene.history)
    assert {problem.harm for problem in problems} == {Harm.lost, Harm.other}
