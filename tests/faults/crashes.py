"""Plays a story, and gives the states that each kind of fault leaves at each of its points."""

import copy
import functools
import itertools
import random
from dataclasses import dataclass, replace

from disk import Disk, Kind, Outcome
from history import History
from page_cache import CUTS, RANDOM_CUTS, PageCache
from recovery import recover
from scene import Scene

CRASHES = ("kill", *CUTS)  # these are worked out from the trace of one run
FAILED_CALLS = ("EIO", "ENOSPC")  # these take a run for each point
DRAWS = 2  # of each random cut at each of its points
FAULTS = (*CRASHES, "recovery", *FAILED_CALLS)


@dataclass(frozen=True)
class State:
    fault: str
    at: int
    where: str
    contents: dict
    history: History
    past: tuple  # the file as some earlier syncs left it
    is_wiped: bool = False
    problem: str = ""  # that the run itself showed

    def __str__(self):
        return f"--faults {self.fault} --at {self.at} ({self.where})"

    def staged(self, destination):
        """What tells it from another state of the same file. Without a journal, nothing in a tier is ever read."""
        files = {path: data for path, data in self.contents.items() if data is not None and path.parent != destination}
        files = {path: data for path, data in files.items() if "usage" not in path.name}
        return frozenset(files.items()) if any("scratch" not in path.name for path in files) else bool(files)

    def wiped(self, destination):
        kept = {path: content for path, content in self.contents.items() if destination in (path, path.parent)}
        return replace(self, where=f"{self.where}, tiers wiped", contents=kept, is_wiped=True, problem="")


class Stage:
    """A state must be used before the next is asked for: a later run may make a file of another identity."""

    def __init__(self, story, directory):
        self.story, self.connector = story, story.settings is not None
        settings = story.settings or {}
        self.scene = scene = Scene(directory, **settings | {"drain": story.drain_before})
        self.disk = disk = Disk(scene.root)
        self._empty = disk.contents()
        if story.before:
            with scene.start(*story.options, connector=self.connector, variables=disk.variables()) as program:
                program.do(*story.before)
                if story.before[-1] != "close":
                    with disk.between_operations():
                        program.kill()
        self._earlier, self._start, self.history_before = disk.operations(), disk.contents(), scene.history
        scene.configure(**settings)
        self.history_after = functools.cache(self._history_after)
        self.datasets = self.history_after(("ok",) * len(story.commands)).datasets
        self._syncs_flushes = settings.get("sync") != "close"

    def _history_after(self, answers):
        history = copy.deepcopy(self.history_before)
        history.add(self.story.commands[: len(answers) + 1], list(answers))
        return history

    def restore(self, contents):
        self.disk.restore(contents, self.scene.path)

    def _cache(self, operations=(), start=None):
        earlier = self._earlier if start is None else []
        return PageCache(self.scene.root, self.scene.destination, start or self._empty, [*earlier, *operations])

    def _traced(self, start, action, fault=None, at=None):
        self.restore(start)
        self.disk, self.scene.history = Disk(self.scene.root), History()
        process = action(self.disk.variables(fault, at))
        trace = self.disk.operations()
        if self._cache(trace, start).contents() != self.disk.contents():
            raise RuntimeError(f"something changed {self.scene.root} by a call that the injector does not see")
        return process, trace

    def play(self, fault=None, at=None):
        """Gives the process and its trace."""
        story, scene = self.story, self.scene

        def action(variables):
            if not story.commands:
                return scene.command("drain", scene.path, variables=variables)
            keywords = {"connector": self.connector, "ranks": story.ranks, "variables": variables}
            return scene.run(story.commands, *story.options, **keywords)

        process, trace = self._traced(self._start, action, fault, at)
        if not any(operation.outcome == Outcome.injected for operation in trace):
            succeeded = process.status == 0 and "failed" not in getattr(process, "answers", ())
            assert succeeded, f"it failed without a fault: {process.messages}"
        return process, trace

    def _state(self, fault, at, where, cache, answers, cut=None, draw=0):
        contents = cache.contents(CUTS.get(cut), random.Random(f"{cut} {at} {cache.position} {draw}"))
        past = cache.past_of(self.scene.path)
        where = f"{where}, after {len(answers)} commands"
        return State(fault, at, where, contents, self.history_after(answers), tuple(past[-2:]))

    def _is_durable(self, answers):
        return self._syncs_flushes or (len(answers) == len(self.story.commands) and answers[-1] == "ok")

    @staticmethod
    def _walk(trace, cache, answers=()):
        """Stops before each operation that changes something, and at the end."""
        for operation in trace:
            if operation.kind != Kind.other and operation.outcome != Outcome.refused:
                yield operation, answers
            cache.apply(operation)
            if operation.kind == Kind.answer:
                answers += ("ok" if operation.outcome == Outcome.done else "failed",)
        yield None, answers

    def _crashes(self, operation, answers, faults):
        """A random cut before a sync or an answer can leave whatever an earlier one could."""
        is_last_chance = operation is None or operation.kind in (Kind.sync, Kind.answer)
        for fault in faults:
            if fault == "kill" or (self._is_durable(answers) and (is_last_chance or fault not in RANDOM_CUTS)):
                yield fault

    def crashes(self, trace, faults):
        cache = self._cache()
        for at, (operation, answers) in enumerate(self._walk(trace, cache), 1):
            for fault in self._crashes(operation, answers, faults):
                for draw in range(DRAWS if fault in RANDOM_CUTS else 1):
                    yield self._state(fault, at, f"before {operation or 'the end'}", cache, answers, fault, draw)

    def crashes_in_recovery(self, trace, is_chosen):
        """The first crash comes halfway through the writes that one sync of the file covers."""
        middles, writes = [], []
        for index, operation in enumerate(trace):
            if operation.path == self.scene.path and operation.kind == Kind.write:
                writes.append(index)
            elif operation.path == self.scene.path and operation.kind == Kind.sync and writes:
                middles.append(writes[len(writes) // 2])
                writes = []
        for at, middle in enumerate(middles, 1):
            if not is_chosen(at):
                continue
            cache = self._cache()
            *_, (_, answers) = self._walk(trace[:middle], cache)
            way, first = ("drain", "open")[(at - 1) // 2 % 2], "kill"
            if at % 3 == 0 and self._is_durable(answers):
                first = "power-pages"
                cache = self._cache(start=cache.contents(CUTS[first], random.Random(at)))
            action = functools.partial(recover, self.scene, way, self.story.options)
            _, recovery = self._traced(cache.contents(), action)
            for operation, _ in self._walk(recovery, cache):
                for fault in self._crashes(operation, answers, ("kill", "power", "power-sectors")):
                    where = f"{first} before {trace[middle]}, then in {way} {fault} before {operation or 'the end'}"
                    yield self._state("recovery", at, where, cache, answers, fault)

    def failed_calls(self, fault, points):
        """Threads change the order of the operations from run to run, so it goes on until a run has too few."""
        for at in points:
            process, trace = self.play(fault, at)
            struck = next((index for index, op in enumerate(trace) if op.outcome == Outcome.injected), None)
            if struck is None:
                return
            # A later flush may mend what the fault has spoiled, so the power also fails after the very next one.
            answered = (index for index, op in enumerate(trace) if op.kind == Kind.answer)
            commits = itertools.compress(answered, (command in ("flush", "close") for command in self.story.commands))
            soon = next((index + 1 for index in commits if index > struck), len(trace))
            for end, cut in dict.fromkeys([(soon, "power"), (len(trace), "power"), (len(trace), None)]):
                cache = self._cache()
                *_, (_, answers) = self._walk(trace[:end], cache)
                where = f"{trace[struck]}{', then a power cut' * bool(cut)}"
                if cut is None and process.status not in (0, int(not self.story.commands)):
                    problem = f"the program died with {process.status}: {process.messages}"
                    yield replace(self._state(fault, at, where, cache, answers), problem=problem)
                elif cut is None or self._is_durable(answers):
                    yield self._state(fault, at, where, cache, answers, cut)
