"""Kills and power cuts at every point while staged data moves down the tiers."""

import pytest
from crashes import Stage
from recovery import Recovery
from stories import FIRST, STORIES


@pytest.mark.parametrize("name", [name for name in STORIES if name.startswith("moving down")])
def test_a_crash_while_data_moves_down_loses_nothing(name, tmp_path):
    stage = Stage(STORIES[name], tmp_path / "scene")
    recovery, seen = Recovery(stage.scene, stage.datasets), set()
    _, trace = stage.play()
    pause = stage.history_after(("ok",) * len(FIRST))
    for state in stage.crashes(trace, ("kill", "power", "power-one-lost")):
        staged = state.staged(stage.scene.destination)
        if state.history is pause and staged not in seen:
            seen.add(staged)
            stage.restore(state.contents)
            assert recovery.problems("drain", state.history) == [], state
    assert len(seen) > 5, "nothing moved"
