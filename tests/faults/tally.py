"""Checks each distinct state that the faults of a story leave, and holds the result against plain HDF5's."""

import collections
import functools
import random
import sys
from dataclasses import dataclass, field

from crashes import CRASHES, FAILED_CALLS, FAULTS, Stage
from recovery import WAYS, Harm, Problem, Recovery


@dataclass(frozen=True)
class Sample:
    """One in `stride` of the states is checked. With `only_damaged`, those that read right are not recovered."""

    faults: tuple = FAULTS
    stride: int = 1
    seed: int = 0
    at: int | None = None
    only_damaged: bool = False


@dataclass
class Share:
    """Of the distinct states of the file alone, so that what happens in the tiers does not dilute it."""

    states: set = field(default_factory=set)
    bad: dict = field(default_factory=dict)  # how each came about

    def add(self, file, state, is_bad):
        self.states.add(file)
        if is_bad:
            self.bad.setdefault(file, str(state))

    @property
    def good(self):
        return 1 - len(self.bad) / max(1, len(self.states))

    def __str__(self):
        return f"{self.good:.1%} of {len(self.states)}" if self.states else "-"


@dataclass
class Tally:
    states: int = 0  # that were recovered
    harms: collections.Counter = field(default_factory=collections.Counter)
    failures: list = field(default_factory=list)
    # With no recovery step and only the filter, what reads right after:
    kills: Share = field(default_factory=Share)
    crashes: Share = field(default_factory=Share)  # kills and power cuts
    failed_calls: Share = field(default_factory=Share)
    honest: Share = field(default_factory=Share)  # after a crash, gives the right values or an error
    recovered: Share = field(default_factory=Share)  # has lost nothing after a crash and its recovery


class _Checker:
    def __init__(self, stage, sample):
        self.tally = Tally()
        self._stage, self._sample, self._story = stage, sample, stage.story
        self._recovery = Recovery(stage.scene, stage.datasets, self._story.options, is_atomic=not self._story.ranks)
        self._dice = random.Random(f"{sample.seed} {self._story}")
        self._seen, self._files_recovered = set(), set()
        self._history_key = functools.cache(lambda history: history.key)

    def points(self, stride):
        if self._sample.at:
            return range(self._sample.at, self._sample.at + 1)
        return range(self._dice.randint(1, stride), sys.maxsize, stride)

    def check(self, states, stride=1):
        scene = self._stage.scene
        for state in states:
            if self._sample.at not in (None, state.at):
                continue
            if state.problem:
                self._note(state, [Problem(Harm.other, state.problem)])
            content = state.contents.get(scene.path)
            file = hash((content, self._history_key(state.history)))
            for variant in (state.wiped(scene.destination), state) if self._stage.connector else (state,):
                past = variant.is_wiped and self._needs_tiers and variant.past
                key = hash((file, variant.staged(scene.destination), past))
                is_new = key not in self._seen
                self._seen.add(key)
                if stride > 1 and (not is_new or self._dice.randrange(stride)):
                    continue
                reading = state.history.judge(self._recovery.sight_of(content))
                self._count_as_it_is(state, file, reading)
                if is_new and (reading.lost or reading.wrong or not self._sample.only_damaged):
                    self.tally.states += 1
                    harms = self._recover(variant, file) if self._stage.connector else self._harms(reading, state)
                    self._note(variant, harms)

    @property
    def _needs_tiers(self):
        return (self._story.drain, self._story.drain_before) != ("close", "close")

    def _harms(self, reading, state):
        return self._recovery.harms(reading, state.history)

    def _without_tiers(self, state):
        """The places that must read though the tiers are gone: what was drained, or acknowledged as drained."""
        drained = self._recovery.drained(state.past)
        if self._story.drain != "close":
            return drained
        return drained | state.history.acknowledged_since(self._stage.history_before)

    def _count_as_it_is(self, state, file, reading):
        tally, is_bad = self.tally, bool(reading.lost or reading.wrong)
        if state.fault in FAILED_CALLS:
            tally.failed_calls.add(file, state, is_bad)
        elif state.fault in CRASHES:
            tally.crashes.add(file, state, is_bad)
            tally.honest.add(file, state, bool(reading.wrong))
            tally.recovered.add(file, state, is_bad and not self._stage.connector)
            if state.fault == "kill":
                tally.kills.add(file, state, is_bad)

    def _recover(self, state, file):
        only = self._without_tiers(state) if state.is_wiped and self._needs_tiers else None
        # Each file that a crash leaves is recovered in every way. Otherwise, the ways take turns.
        is_new = state.fault in CRASHES and (file, state.is_wiped) not in self._files_recovered
        self._files_recovered.add((file, state.is_wiped))
        problems = []
        for way in WAYS if is_new or self._sample.at else [self._dice.choice(WAYS)]:
            self._stage.restore(state.contents)
            problems += self._recovery.problems(way, state.history, only)
        if state.fault in CRASHES:
            self.tally.recovered.add(file, state, any(harm != Harm.other for harm, _ in problems))
        if self._sample.at:
            self._stage.restore(state.contents)
        return problems

    def _note(self, state, problems):
        self.tally.harms.update({problem.harm for problem in problems})
        # An MPI file is held only against plain parallel HDF5.
        if problems := [problem for problem in problems if problem.harm == Harm.other or not self._story.ranks]:
            self.tally.failures.append(f"{state}: {problems[0].text}")


def sweep(story, directory, sample):
    stage = Stage(story, directory)
    checker = _Checker(stage, sample)
    _, trace = stage.play()
    checker.check(stage.crashes(trace, [fault for fault in CRASHES if fault in sample.faults]), sample.stride)
    if "recovery" in sample.faults and stage.connector:
        few = min(sample.stride, 6)
        checker.check(stage.crashes_in_recovery(trace, checker.points(few).__contains__), sample.stride // few)
    for fault in FAILED_CALLS:
        if fault in sample.faults and story.calls_fail:
            checker.check(stage.failed_calls(fault, checker.points(sample.stride)))
    return checker.tally


def shortfalls(story, ours, plain):
    """Where the connector does worse than plain HDF5. Both sweeps must have had every point."""
    claims = {}
    if story.ranks:
        claims["recovered"] = "lose nothing"
    elif story.settings == {}:
        claims["crashes"] = "read right with no recovery after a crash"
        claims["failed_calls"] = "read right with no recovery after a failed call"
    worse = [name for name in claims if getattr(ours, name).good < getattr(plain, name).good]
    if ours.honest.bad and not plain.honest.bad:
        claims["honest"] = "give the right values or an error with no recovery"
        worse.append("honest")
    return [
        f"{getattr(ours, name)} states {claims[name]}, and with plain HDF5 {getattr(plain, name)}; not so:\n  "
        + "\n  ".join(list(getattr(ours, name).bad.values())[:8])
        for name in worse
    ]
