"""Programs that know nothing of hcompress print and store, at each step of their lives, what they do without it."""

import functools
import itertools
import re
import shutil
from dataclasses import dataclass

import h5py
import numpy as np
import pytest
from program_files import contents, datasets_with_our_filter
from program_lives import LIVES
from program_runner import CONNECTOR, FILTER, PLAIN, run_hcompress

# NCO remarks on any filter that it has no name for.
NCO_REMARK = re.compile(r"^nc\w+: (DEBUG|INFO) .*\b51267\b.*\n", re.MULTILINE)


@dataclass
class Way:
    write: dict[str, str]
    later: dict[str, str]
    elsewhere: dict[str, str]
    repacks: bool = False


WITHOUT_HCOMPRESS = Way(PLAIN, PLAIN, PLAIN)
WAYS = {
    "connector": Way(CONNECTOR, CONNECTOR, FILTER),
    "connector_then_filter": Way(CONNECTOR, FILTER, FILTER),
    "repacked_then_filter": Way(PLAIN, FILTER, FILTER, repacks=True),
    "repacked_then_connector": Way(PLAIN, CONNECTOR, FILTER, repacks=True),
}


@dataclass
class Step:
    command: str
    output: str
    errors: str
    contents: dict[str, str]
    size: int


def live(life, way, installation, folder):
    """Yields each step as soon as it has run, so that the first one that goes wrong is the one reported."""
    programs = installation(life.environment, life.source, life.libraries)
    file = folder / life.file
    for commands, setting in (([life.write], way.write), (life.later, way.later), (life.elsewhere, way.elsewhere)):
        for command in commands:
            output, errors = (NCO_REMARK.sub("", text) for text in programs.run(command, folder, setting))
            if way.repacks and command == life.write:
                run_hcompress(f"repack {file.name} repacked", folder)
                (folder / "repacked").replace(file)
            yield Step(command, output, errors, contents(folder), file.stat().st_size)


@pytest.fixture(scope="session")
def plain_steps(installation, tmp_path_factory):
    @functools.cache
    def steps_of(name):
        folder = tmp_path_factory.mktemp(name)
        steps = list(live(LIVES[name], WITHOUT_HCOMPRESS, installation, folder))
        shutil.rmtree(folder)
        return steps

    return steps_of


@pytest.mark.parametrize("name", LIVES)
def test_every_step_does_something_with_plain_hdf5(name, plain_steps):
    """These tools can exit with 0 after doing nothing, and then any two runs would agree."""
    before = {}
    for step in plain_steps(name):
        assert step.output or step.contents != before, step.command
        before = step.contents


def hdf5_allows(name, way):
    return not LIVES[name].writes_independently or WAYS[way].later is CONNECTOR


@pytest.mark.parametrize(("name", "way"), [pair for pair in itertools.product(LIVES, WAYS) if hdf5_allows(*pair)])
def test_the_whole_life_agrees_with_plain_hdf5(name, way, plain_steps, installation, tmp_path):
    life = LIVES[name]
    for plain, step in zip(plain_steps(name), live(life, WAYS[way], installation, tmp_path), strict=True):
        assert step.contents == plain.contents, step.command
        assert step.output.splitlines() == plain.output.splitlines(), step.command
        assert plain.errors or not step.errors, f"{step.command}\n{step.errors}"
        assert life.dataset in datasets_with_our_filter(tmp_path / life.file), step.command
        assert step.size < 0.9 * plain.size, step.command
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(("name", "way"), [pair for pair in itertools.product(LIVES, WAYS) if not hdf5_allows(*pair)])
def test_an_independent_restart_with_the_filter_alone_is_told_why_and_loses_nothing(name, way, installation, tmp_path):
    life = LIVES[name]
    next(live(life, WAYS[way], installation, tmp_path))
    with h5py.File(tmp_path / life.file) as file:
        before = file[life.dataset][...]
    programs = installation(life.environment, life.source, life.libraries)
    _, errors = programs.run(f"! {life.later[0]}", tmp_path, FILTER)
    assert "filter" in errors
    assert "independent" in errors.lower()
    with h5py.File(tmp_path / life.file) as file:
        assert np.array_equal(file[life.dataset][: len(before)], before)
