"""A stride of sweep.py, and that its instruments can find a fault. HCOMPRESS_LONG_TESTS runs every point."""

import os
import sys
import zlib

import h5py
import pytest
from sweep import FAULTS, FIRST, INJECTED, SECOND, STORIES, Run, Story, sweep

IS_LONG = "HCOMPRESS_LONG_TESTS" in os.environ


@pytest.mark.parametrize("name", [name for name, story in STORIES.items() if story.settings])
def test_nothing_acknowledged_is_lost(name, tmp_path):
    story, whole = STORIES[name], 0
    stride = 1 if IS_LONG else 89
    for fault in ["power-tiers"] if story.ranks and not IS_LONG else FAULTS:
        first = 1 + zlib.crc32(f"{name} {fault}".encode()) % min(stride, 60)
        outcomes, failures = sweep(story, fault, tmp_path / "scene", range(first, sys.maxsize, stride))
        assert failures == []
        whole += outcomes["whole"]
    assert whole > 0


def test_a_power_cut_takes_what_plain_hdf5_has_not_synced(tmp_path):
    for options, is_lost in ((), True), (("sync",), False):
        outcomes, _ = sweep(Story(None, FIRST + SECOND, options), "power", tmp_path / "scene", range(1, 100))
        assert (outcomes["torn"] > 0) == is_lost


@pytest.mark.parametrize("fault", INJECTED)
def test_each_fault_reaches_the_program(fault, tmp_path):
    story = Story(None, FIRST)
    clean = Run(story, tmp_path / "scene")
    process = Run(story, tmp_path / "scene", fault, 7).process
    assert process.answers != clean.process.answers
    assert {"EIO": "Input/output error", "ENOSPC": "No space left", "kill": ""}[fault] in process.messages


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
