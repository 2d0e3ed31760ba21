"""Makes every storage operation of a story go wrong in turn, and checks what can be read afterwards.

./run exec python tests/faults/sweep.py [--stories NAME...] [--faults NAME...] [--stride N] [--at N]
"""

import argparse
import collections
import copy
import enum
import functools
import itertools
import random
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from disk import Disk, Kind, Outcome
from scene import Scene

# Whole chunks and halves, of old and new datasets. Versions 1 and 4 compress equally well, and the others do not.
FIRST = ("create", "write 0 0 8 1", "write 1 0 5 1", "flush")
SECOND = ("write 0 2 4 2", "write 1 1 6 2", "write 2 0 2 2", "flush")
THIRD = ("write 0 0 3 4", "write 2 0 8 4", "close")
WHOLE = FIRST + SECOND + THIRD
AGAIN = ("open", "write 0 1 4 5", "delete 1", "write 3 0 8 6", "close")


@dataclass(frozen=True)
class Story:
    """The faults strike during `commands`, or without any during `hcompress drain`."""

    settings: dict | None  # None: plain HDF5
    commands: tuple = ()
    options: tuple = ()
    before: tuple = ()  # for a program with `drain: manual`, which is then killed
    ranks: int = 0


MODES = ("close", "background", "manual")
SMALL_TIERS = {"capacities": ("96KiB", "96KiB")}
STORIES = {
    "plain HDF5": Story(None, WHOLE, ("sync",)),
    "plain HDF5, gzip": Story(None, WHOLE, ("sync", "gzip")),
    "plain HDF5, gzip, reopened": Story(None, AGAIN, ("sync", "gzip"), (*FIRST, *SECOND, "close")),
    **{mode: Story({"drain": mode}, WHOLE) for mode in MODES},
    "latest format": Story({"drain": "background"}, WHOLE, ("latest",)),
    "equal sizes": Story({"drain": "background", "codec": "none"}, WHOLE),
    "full tiers": Story({"drain": "manual", **SMALL_TIERS}, WHOLE),
    "two replicas": Story({"drain": "manual", "replicas": 2}, WHOLE),
    "hcompress drain": Story({"drain": "manual"}, before=WHOLE),
    "hcompress drain after a kill": Story({"drain": "manual"}, (), ("latest",), FIRST + SECOND + THIRD[:-1]),
    **{f"recovery at open, {mode}": Story({"drain": mode}, AGAIN, ("latest",), FIRST + SECOND) for mode in MODES},
    "MPI": Story({"drain": "background"}, WHOLE, ranks=2),
}

# These take a run for each operation. A power cut follows the failures, and drops what is not synced by then.
INJECTED = ("EIO", "ENOSPC", "kill")
# These are worked out from the trace of one run. Each says which of the changes that were not synced survive.
POWER_CUTS = {
    "power": lambda in_destination, coin: False,
    "power-tiers": lambda in_destination, coin: in_destination,
    "power-destination": lambda in_destination, coin: not in_destination,
    "power-scattered": lambda in_destination, coin: coin.random() < 0.5,
}
FAULTS = (*INJECTED, *POWER_CUTS)


Tear = enum.IntEnum("Tear", "none between_writes within_writes", start=0)


class Run:
    """A story, played once."""

    def __init__(self, story, directory, fault=None, at=None):
        settings, connector = story.settings or {}, story.settings is not None
        self.story = story
        self.scene = scene = Scene(directory, **settings | {"drain": "manual"})
        self.disk = Disk(scene.root)
        if story.before:
            with scene.start(*story.options, connector=connector, variables=self.disk.variables()) as program:
                program.do(*story.before)
                if story.before[-1] != "close":
                    with self.disk.between_operations():
                        program.kill()
        earlier = len(self.disk.operations())
        self.history_before = copy.deepcopy(scene.history)
        scene.configure(**settings)
        variables = self.disk.variables(fault, at)
        if story.commands:
            keywords = {"connector": connector, "ranks": story.ranks, "variables": variables}
            self.process = scene.run(story.commands, *story.options, **keywords)
        else:
            self.process = scene.command("drain", scene.path, variables=variables)
        self.trace = self.disk.operations()
        self.disk.require_all_traced(self.trace)
        self.points = [index for index in range(earlier, len(self.trace)) if self.trace[index].kind != Kind.answer]
        self.struck = [operation for operation in self.trace if operation.outcome == Outcome.injected]
        succeeded = self.process.status == 0 and "failed" not in getattr(self.process, "answers", ())
        assert self.struck or succeeded, f"it failed without a fault: {self.process.messages}"

    def after_power_cut(self, operations, policy, seed=0):
        """The contents, and how HDF5's own writes were caught half done: some on the disk and some not."""
        coin, fates, path = random.Random(seed), set(), self.scene.path

        def survives(change):
            fate = policy(path.parent in (change.path, change.path.parent), coin)
            if change.by_hdf5 and change.path == path:
                fates.add(fate)
            return fate

        contents = self.disk.after_power_cut(operations, survives)
        to_come = (op for op in self.trace[len(operations) :] if op.path == path and op.kind != Kind.other)
        was_to_be_synced = getattr(next(to_come, None), "kind", None) == Kind.sync
        if fates == {True, False}:
            return contents, Tear.within_writes
        return contents, Tear.between_writes if fates == {True} and not was_to_be_synced else Tear.none

    def check(self, may_be_torn, way):
        if self.story.settings is None:
            reading = self.scene.read()
            return "wrong" if reading.wrong else "torn" if reading.lost else "whole"
        all_is_staged = self.story == STORIES["manual"] and not any(op.by_hdf5 for op in self.struck)
        return check_recovery(self.scene, may_be_torn, all_is_staged, way % 3)


def check_recovery(scene, may_be_torn, all_is_staged, way):
    """Recovers in one of three ways. Returns "whole", "torn" if HDF5's metadata is, or "wrong" if it then misleads."""
    misled = set()

    def read(when, **keywords):
        reading = scene.read(**keywords)
        # The older formats have no checksums: half of a chunk index's node can hide chunks, and fill values are read.
        if may_be_torn == Tear.within_writes:
            misled.update(place for place in reading.wrong if reading.found[place] == "0")
        # A new dataset whose index was yet to be written can lead to that of a deleted one, in the same place.
        if may_be_torn and scene.history.has_deleted:
            misled.update(reading.wrong.keys() - scene.history.acknowledged)
        assert reading.wrong.keys() <= misled, f"wrong values {when}: {reading.wrong}"
        return reading

    read("before recovery")
    if way == 0:
        reading = read("through the connector", connector=True)
        assert may_be_torn or not reading.lost, f"the connector lost {sorted(reading.lost)}: {reading.messages}"
    if way == 1:
        scene.run(["open", "close"])
        reading = read("after opening")
        assert may_be_torn or not reading.lost, f"opening did not recover {sorted(reading.lost)}: {reading.messages}"
    drained = scene.command("drain", scene.path)
    after = read("after recovery")
    said = drained.output + drained.messages
    if not after.lost:
        if scene.history.acknowledged and not may_be_torn:
            assert drained.status == 0, f"nothing is lost, but the drain failed: {said}"
            assert not (left := scene.leftovers()), f"the drain left {left}"
        return "wrong" if misled else "whole"
    assert may_be_torn, f"lost {sorted(after.lost)}: {said}{after.messages}"
    if scene.staged_files() or all_is_staged:
        check_export(scene, after, all_is_staged)
    return "wrong" if misled else "torn"


def check_export(scene, in_file, all_is_staged):
    exported = scene.directory / "exported.h5"
    exported.unlink(missing_ok=True)
    result = scene.command("drain", scene.path, "--export", exported)
    saved = scene.read(path=exported)
    # What had been drained before is not in the export.
    absent = {place for place, found in saved.found.items() if found in ("0", "absent", "error")}
    assert saved.wrong.keys() <= absent, f"wrong values in the export: {saved.wrong}"
    missing = absent & in_file.lost
    assert not (all_is_staged and missing), f"the export lacks {sorted(missing)}: {result.output}{result.messages}"


def check_injected(run, fault, at):
    if fault == "kill":
        assert run.process.status != 0
        before = next(index for index, operation in enumerate(run.trace) if operation.outcome == Outcome.injected)
        return run.check(run.after_power_cut(run.trace[:before], lambda *_: True)[1], at)
    struck_hdf5 = any(operation.by_hdf5 for operation in run.struck)
    # HDF5 does not survive every failure of its own calls.
    assert struck_hdf5 or run.process.status in (0, int(not run.story.commands)), f"it died with {run.process.status}"
    run.disk.restore(run.after_power_cut(run.trace, POWER_CUTS["power"])[0], run.scene.path)
    return run.check(struck_hdf5, at)


def injected_points(story, fault, directory, numbers):
    """Threads change the order of the operations from run to run, so it goes on until a run has too few."""
    for at in numbers:
        run = Run(story, directory, fault, at)
        if not run.struck:
            return
        yield at, run.struck[0], functools.partial(check_injected, run, fault, at)


def power_cut_points(story, fault, directory, numbers):
    run, outcomes = Run(story, directory), {}
    ends = [*run.points, len(run.trace)]

    def check(at):
        done = run.trace[: ends[at - 1]]
        contents, may_be_torn = run.after_power_cut(done, POWER_CUTS[fault], at)
        answered = sum(operation.kind == Kind.answer for operation in done[ends[0] :])
        state = hash((frozenset(contents.items()), answered, may_be_torn))
        if state not in outcomes:
            outcomes[state] = "failed as before"
            run.scene.history = copy.deepcopy(run.history_before)
            run.scene.history.add(story.commands, ["ok"] * answered)
            run.disk.restore(contents, run.scene.path)
            outcomes[state] = run.check(may_be_torn, at)
        return outcomes[state]

    for at in itertools.takewhile(lambda at: at <= len(ends), numbers):
        yield at, [*run.trace, "the end"][ends[at - 1]], functools.partial(check, at)


def sweep(story, fault, directory, numbers):
    """How often each outcome came about, and a line for each failure."""
    outcomes, failures = collections.Counter(), []
    if story.ranks and fault in ("EIO", "ENOSPC"):
        return outcomes, failures  # parallel HDF5 can hang when one rank's write of metadata fails
    points = injected_points if fault in INJECTED else power_cut_points
    for at, operation, check in points(story, fault, directory, numbers):
        try:
            outcomes[check()] += 1
        except AssertionError as error:
            outcomes["failed"] += 1
            failures.append(f"{fault} at {at} ({operation}): {error}")
    return outcomes, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stories", nargs="+", choices=STORIES, default=STORIES, metavar="NAME")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS, metavar="NAME")
    parser.add_argument("--stride", type=int, default=1)
    parser.add_argument("--at", type=int, help="only this operation; the files are kept")
    arguments = parser.parse_args()
    numbers = [arguments.at] if arguments.at else range(1, sys.maxsize, arguments.stride)
    failed = False
    print("| Story | Points | All came back | HDF5's metadata torn | Wrong values | Failures |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory(dir="/dev/shm", delete=not arguments.at) as directory:
        for name in arguments.stories:
            total = collections.Counter()
            for fault in arguments.faults:
                outcomes, failures = sweep(STORIES[name], fault, Path(directory) / "scene", numbers)
                total += outcomes
                failed |= bool(failures)
                for failure in failures:
                    print(f"{name}: {failure}", file=sys.stderr)
            counts = [total[outcome] for outcome in ("whole", "torn", "wrong")]
            print(f"| {name}", total.total(), *counts, f"{total.total() - sum(counts)} |", sep=" | ", flush=True)
    if arguments.at:
        print(f"The files are in {directory}.", file=sys.stderr)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
