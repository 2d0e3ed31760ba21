"""A seeded sample of sweep.py. HCOMPRESS_LONG_TESTS runs every point."""

import functools
import os
import tempfile
from pathlib import Path

import pytest
from stories import STORIES
from tally import Sample, shortfalls, sweep

IS_LONG = "HCOMPRESS_LONG_TESTS" in os.environ
DEFAULTS = [name for name, story in STORIES.items() if story.settings == {}]


@functools.cache
def tally_of(story, sample):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        return sweep(story, Path(directory) / "scene", sample)


@pytest.mark.parametrize("name", STORIES)
def test_nothing_acknowledged_is_lost(name):
    story = STORIES[name]
    # Where data stays staged, there are several times as many states.
    stride = 1 if IS_LONG else 100 if story.drain != "close" and story.commands and story.calls_fail else 35
    tally = tally_of(story, Sample(stride=stride if name not in ("no flush", "MPI, deflate") else min(stride, 5)))
    assert tally.failures == []
    assert tally.states > 0


@pytest.mark.parametrize("name", [name for name in STORIES if STORIES[name].commands] if IS_LONG else DEFAULTS)
def test_plain_hdf5_does_no_better(name):
    """A share needs every point of a fault, so the short test has only the kills."""
    story, sample = STORIES[name], Sample() if IS_LONG else Sample(("kill",), only_damaged=True)
    ours = tally_of(story, sample)
    assert ours.failures == []
    assert shortfalls(story, ours, tally_of(story.plain, sample)) == []
