"""The three ways to recover a file, and what each must achieve."""

import enum
from typing import NamedTuple

from history import History

WAYS = ("drain", "read", "open")  # `hcompress drain FILE`, or reading or opening through the connector
Harm = enum.Enum("Harm", "lost wrong torn other")


class Problem(NamedTuple):
    harm: Harm
    text: str


def recover(scene, way, options=(), variables=None):
    """By a way that changes the file. Gives the process."""
    if way == "drain":
        return scene.command("drain", scene.path, variables=variables)
    history, scene.history = scene.history, History()
    program = scene.run(["open", "close"], *options, variables=variables)
    scene.history = history
    return program


class Recovery:
    def __init__(self, scene, datasets, options=(), is_atomic=True):
        self._scene, self._datasets, self._options, self._is_atomic = scene, datasets, options, is_atomic
        self._sights = {}

    def sight_of(self, content):
        """What a reader with only the filter finds in a file of this content, or with None in no file."""
        key = hash(content)
        if key not in self._sights:
            probe = self._scene.directory / "probe.h5"
            probe.unlink(missing_ok=True)
            if content is not None:
                probe.write_bytes(content)
            self._sights[key] = self._scene.look(self._datasets, *self._options, path=probe)
        return self._sights[key]

    def drained(self, contents):
        """The places that need no tier in any of these contents of the file."""
        found = (item for content in contents for item in self.sight_of(content).found.items())
        return frozenset(place for place, text in found if text not in ("error", "wrong", "0"))

    def problems(self, way, history, only=None):
        """Recovers the scene as it is. If the tiers were lost with data in them, `only` the given places must read."""
        scene, process = self._scene, None
        if way == "read":
            sight = scene.look(self._datasets, *self._options, connector=True)
        else:
            process = recover(scene, way, self._options)
            sight = self.sight_of(scene.path.read_bytes() if scene.path.exists() else None)
        said = f"{process.output if way == 'drain' else ''} {process.messages if process else ''} {sight.messages}"
        problems = self.harms(history.judge(sight), history, only)
        if way == "drain":
            problems += self._untruths(process.status, sight, history, is_sound=not problems)
        elif process and process.status != 0:
            problems.append(Problem(Harm.other, f"the program died with {process.status}"))
        return [Problem(harm, f"after {way}, {text}: {' '.join(said.split())[:400]}") for harm, text in problems]

    def harms(self, reading, history, only=None):
        sight, problems = reading.sight, []
        if reading.wrong:
            problems.append(Problem(Harm.wrong, f"wrong values {reading.wrong}"))
        if lost := reading.lost if only is None else reading.lost & only:
            problems.append(Problem(Harm.lost, f"lost {sorted(lost)}"))
        if self._is_atomic and not problems:
            if not reading.is_one_flush:
                problems.append(Problem(Harm.torn, f"it is no flush's state: {sight.shape}, {sight.found}"))
            elif only is None and sight.opens and sight.unreadable and not history.is_in_only_commit:
                problems.append(Problem(Harm.torn, f"{sight.unreadable} are there, and cannot be read"))
        return problems

    def _untruths(self, status, sight, history, is_sound):
        reads = sight.opens and not sight.unreadable
        if status == 0 and not reads:
            return [Problem(Harm.other, f"it exited with 0, but {sight.unreadable} cannot be read")]
        if not (reads and is_sound and history.has_flushed):
            return []
        if status != 0:
            return [Problem(Harm.other, "it failed, though the file is whole")]
        return [Problem(Harm.other, f"it left {left}")] if (left := self._scene.leftovers()) else []
