"""Real SIGKILLs. HCOMPRESS_LONG_TESTS makes it 200 at random moments."""

import os
import random
import time

import pytest
from history import REGIONS
from recovery import WAYS, Recovery
from stories import FIRST, MODES, SECOND

KILLS = 200 if "HCOMPRESS_LONG_TESTS" in os.environ else 8


def require_recovery(scene, way, ranks):
    """In that way, and then by a drain, which must leave nothing behind."""
    for step in dict.fromkeys([WAYS[way % len(WAYS)], "drain"]):
        assert Recovery(scene, scene.history.datasets, is_atomic=not ranks).problems(step, scene.history) == []


def random_commands(dice, count):
    commands, is_cluttered = [], False
    for version in range(5, 5 + count):
        first = dice.randrange(REGIONS)
        commands.append(f"write {dice.randrange(6)} {first} {dice.randint(1, REGIONS - first)} {version}")
        commands += dice.choices([[], ["flush"], ["close", "open"], ["sleep 3"]], [12, 4, 1, 2])[0]
        if not is_cluttered and dice.random() < 0.01:
            commands.append("clutter 3000")
            is_cluttered = True
    return commands


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_a_random_moment(scene, seed):
    dice = random.Random(seed)
    ranks = dice.choice([2, 3]) if seed % 4 == 3 else 0
    options = [option for option in ("latest", "independent") if dice.random() < 0.5]
    scene.configure(drain=MODES[seed % 3], codec=dice.choice(["auto", "none"]))
    commands = random_commands(dice, 300)
    with scene.start(*options, ranks=ranks) as program:
        program.do(*FIRST)
        program.send(*commands)
        program.await_answers(len(FIRST) + dice.randrange(60))
        time.sleep(dice.uniform(0, 0.02))
        program.kill(dice.choice([slice(None), slice(-1, None)]))
    assert program.status != 0 and "failed" not in program.answers, program.messages
    assert not scene.read().wrong
    require_recovery(scene, seed // 3, ranks)


@pytest.mark.parametrize(
    ("mode", "options", "ranks"),
    [*((mode, options, 0) for mode in MODES for options in ((), ("latest",))), ("background", (), 2)],
)
@pytest.mark.parametrize(
    "unflushed",
    [("write 0 0 8 4", "write 1 1 4 5", "write 0 3 2 7", "sleep 150"), ("clutter 5000", "write 0 0 8 4")],
    ids=["overwrites", "thousands of datasets"],
)
def test_a_kill_long_after_the_last_flush(scene, unflushed, mode, options, ranks):
    scene.configure(drain=mode)
    with scene.start(*options, ranks=ranks) as program:
        program.do(*FIRST, *SECOND, *unflushed)
        program.kill()
    assert not scene.read().wrong
    require_recovery(scene, MODES.index(mode), ranks)


def test_what_a_dead_job_left_is_shown_and_stays_until_it_is_discarded(scene):
    with scene.start() as program:
        program.do(*FIRST)
        program.kill()
    history, left = scene.history, [path for path in scene.staged_files() if "usage" not in path.name]
    assert "hcompress drain" in scene.read().messages
    assert str(scene.path) in scene.command("status", "--json").output

    scene.forget()
    scene.configure(drain="close")
    scene.write([*FIRST, "close"], path=scene.destination / "next.h5")
    scene.read(path=scene.destination / "next.h5").require_whole()
    assert scene.staged_files() == left

    scene.history = history
    scene.drain(scene.path, "--discard")
    assert scene.staged_files() == []
    reading = scene.read()
    assert reading.lost == history.acknowledged and not reading.wrong
