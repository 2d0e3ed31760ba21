"""What a file may hold after commands of workload.c, and the verdict on what a reader found there.

A place is (dataset, region). A shape has the number of regions of each dataset, the version of each attribute by its
place, and the number of other datasets. What it lacks is absent.
"""

from dataclasses import dataclass

REGIONS = 8  # of a dataset of fixed size, two to a chunk: see workload.c
REGION_SIZE = 2048
ATTRIBUTES = -1
OTHERS = "other datasets"
_ABSENT = frozenset([None])


def _versions(text):
    return [int(version) for version in text.split("-")]


@dataclass(frozen=True)
class Sight:
    """What a reader was told."""

    opens: bool  # and so does its root group
    shape: dict
    found: dict  # by place
    messages: str

    @classmethod
    def of(cls, datasets, answers, messages):
        """From the answers to `look`, `count` and a `read` of each dataset. A reader that died gave too few."""
        opened, count, *answers = [*answers, *["broken"] * (2 + len(datasets))]
        shape, found = {}, {}
        for dataset, answer in zip(datasets, answers, strict=False):
            if answer in ("broken", "failed"):
                shape[dataset] = "broken"
            elif answer != "absent":
                regions = {(dataset, region): text for region, text in enumerate(answer.split()) if text != "absent"}
                found |= regions
                shape |= regions if dataset == ATTRIBUTES else {dataset: len(regions)}
        others = int(count) - sum(isinstance(key, int) for key in shape) if count.isdigit() else "broken"
        return cls(opened == "ok" and count.isdigit(), shape | ({OTHERS: others} if others else {}), found, messages)

    @property
    def unreadable(self):
        """Places, and the names of what cannot even be opened."""
        broken = {key for key, value in self.shape.items() if value == "broken"}
        return broken | {place for place, text in self.found.items() if text == "error"}


@dataclass
class Reading:
    sight: Sight
    wrong: dict  # what was read without an error, and should not have been
    lost: set  # acknowledged, and not readable
    is_one_flush: bool  # the last that returned, or a later one that was begun

    @property
    def messages(self):
        return self.sight.messages

    def require_whole(self):
        assert not self.wrong, f"wrong values: {self.wrong}"
        assert not self.lost, f"lost {sorted(self.lost)}: {self.messages}"


@dataclass(frozen=True)
class _Flush:
    shapes: dict  # a set for each key, since a command that failed may have had its effect or not
    first_versions: dict  # of the places that came to be since the last acknowledgement, and so have no older values

    def has(self, place):
        return any(place[1] < (regions or 0) for regions in self.shapes.get(place[0], ()))

    def matches(self, sight):
        keys = self.shapes.keys() | sight.shape.keys()
        read = {place: text for place, text in sight.found.items() if text not in ("error", "wrong")}
        return all(sight.shape.get(key) in self.shapes.get(key, _ABSENT) for key in keys) and all(
            min(_versions(read[place])) >= version for place, version in self.first_versions.items() if place in read
        )


class History:
    def __init__(self):
        self.allowed = {}  # the versions of each place
        self.acknowledged = set()
        self.has_flushed = False
        self.is_in_only_commit = False  # of a new file that is closed with no flush before, which is not atomic
        self._flushes = [_Flush({}, {})]
        self._datasets = set()
        self._shapes, self._written = {}, {}  # as the running program sees them

    @property
    def datasets(self):
        return sorted(self._datasets)

    @property
    def key(self):
        """Equal for histories that allow the same."""
        allowed = sorted((place, sorted(versions)) for place, versions in self.allowed.items())
        return repr((allowed, sorted(self.acknowledged), self.has_flushed, self.is_in_only_commit, self._flushes))

    def add(self, commands, answers, has_exited=False):
        """One program's. The commands beyond the answers may have been carried out or not. Versions must rise."""
        keys = {key: None for flush in self._flushes for key in flush.shapes}
        self._shapes = {key: set().union(*(flush.shapes.get(key, _ABSENT) for flush in self._flushes)) for key in keys}
        self._written = {}
        for index, command in enumerate(commands):
            verb, *numbers = command.split()
            succeeded = answers[index : index + 1] == ["ok"]
            if verb in ("flush", "close"):
                self.is_in_only_commit |= verb == "close" and not self.has_flushed and len(self._flushes) == 1
                self._flush(succeeded)
            elif verb in ("write", "define", "append", "attribute", "delete", "clutter"):
                getattr(self, f"_{verb}")(succeeded, *map(int, numbers))
        if has_exited:  # which closes the file
            self._flush(False)

    def _reshape(self, succeeded, key, *values):
        self._shapes[key] = set(values) if succeeded else self._shapes.get(key, _ABSENT) | set(values)

    def _put(self, succeeded, place, version):
        self._datasets.add(place[0])
        self.allowed.setdefault(place, {0}).add(version)
        if succeeded:
            self._written[place] = version

    def _write(self, succeeded, dataset, first, count, version):
        if None in self._shapes.get(dataset, _ABSENT):
            for region in range(REGIONS):
                self.allowed.setdefault((dataset, region), {0})
        self._reshape(succeeded, dataset, REGIONS)
        for region in range(first, first + count):
            self._put(succeeded, (dataset, region), version)

    def _define(self, succeeded, dataset):
        self._datasets.add(dataset)
        self._reshape(succeeded, dataset, 0)

    def _append(self, succeeded, dataset, row, version):
        self._reshape(succeeded, dataset, row + 1)
        self._put(succeeded, (dataset, row), version)

    def _attribute(self, succeeded, number, version):
        place = ATTRIBUTES, number
        is_new = None in self._shapes.get(place, _ABSENT)
        self._reshape(succeeded, place, str(version), *["0"] * (is_new and not succeeded))
        self._put(succeeded, place, version)

    def _delete(self, succeeded, dataset):
        """Its name must not be used again."""
        self._reshape(succeeded, dataset, None)
        self.acknowledged = {place for place in self.acknowledged if place[0] != dataset}
        self._written = {place: version for place, version in self._written.items() if place[0] != dataset}

    def _clutter(self, succeeded, count):
        added = [count] if succeeded else range(1, count + 1)
        before = self._shapes.get(OTHERS, _ABSENT)
        self._reshape(succeeded, OTHERS, *((made or 0) + more for made in before for more in added))

    def _flush(self, succeeded):
        if succeeded:
            for place, version in self._written.items():
                self.allowed[place] = {newer for newer in self.allowed[place] if newer >= version}
            self.acknowledged |= self._written.keys()
            self._flushes, self._written = [_Flush(dict(self._shapes), {})], {}
            self.has_flushed, self.is_in_only_commit = True, False
            return
        new = {place: v for place, v in self._written.items() if not any(old.has(place) for old in self._flushes)}
        flush = _Flush(dict(self._shapes), new | self._flushes[-1].first_versions)
        if flush != self._flushes[-1]:
            self._flushes.append(flush)

    def acknowledged_since(self, earlier):
        def is_newer(place):
            return place not in earlier.acknowledged or min(self.allowed[place]) > min(earlier.allowed[place])

        return frozenset(filter(is_newer, self.acknowledged))

    def judge(self, sight):
        lost = {place for place in self.acknowledged if sight.found.get(place, "error") == "error"}
        wrong = {}
        for place, text in sight.found.items():
            allowed = self.allowed.get(place, {0})
            if text == "wrong" or (text != "error" and not set(_versions(text)) <= allowed):
                wrong[place] = f"{text}, not one of {sorted(allowed)[:4]}"
        is_one_flush = any(flush.matches(sight) for flush in self._flushes) if sight.opens else not self.has_flushed
        return Reading(sight, wrong, lost, is_one_flush or self.is_in_only_commit)
