"""The inputs of a repack, each with its output."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from hcompress._archive.runtime.atomic_write import PREFIX, copy_status, is_same, remove_abandoned


class Kind(Enum):
    NAMED = "named"  # by the user, as a file of data; links are followed
    FILE = "file"
    LINK = "link"
    LEFT_OUT = "left out"


@dataclass(slots=True)
class Entry:
    """Paths are text, of which an archive's millions take less memory."""

    source: str
    output: str
    kind: Kind
    size: int = 0
    other_names: tuple[tuple[str, str], ...] = ()  # hard links, each with its output
    cause: str | None = None  # for which it is left out

    def place_of(self, path: str) -> str:
        """The same for every spelling of its source or its output."""
        if self.kind is Kind.NAMED:
            return os.path.realpath(path)
        return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))

    @property
    def is_in_place(self) -> bool:
        return self.source == self.output or self.place_of(self.source) == self.place_of(self.output)


class Listing:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.folders: list[tuple[Path, Path]] = []  # parents first
        self._linked: dict[tuple[int, int], Entry] = {}

    def add_file(self, source: Path, output: Path) -> None:
        entry = Entry(str(source), str(output), Kind.NAMED)
        if source.is_file():
            self._add(entry, source.stat())
        else:
            self.entries.append(entry)

    def add_folder(self, source: Path, output: Path, but: Path | None = None) -> None:
        try:
            names = sorted(os.listdir(source))
        except OSError as error:
            self.entries.append(
                Entry(str(source), str(output), Kind.LEFT_OUT, cause=f"cannot list it: {error.strerror}")
            )
            return
        self.folders.append((source, output))
        for name in (name for name in names if not name.startswith(PREFIX)):
            entry = Entry(os.path.join(source, name), os.path.join(output, name), Kind.LEFT_OUT)
            try:
                status = os.lstat(entry.source)
            except OSError as error:
                entry.cause = error.strerror
                self.entries.append(entry)
                continue
            if stat.S_ISDIR(status.st_mode):
                if not (but and is_same(source / name, but)):
                    self.add_folder(source / name, output / name, but)
            elif stat.S_ISREG(status.st_mode):
                entry.kind = Kind.FILE
                self._add(entry, status)
            elif stat.S_ISLNK(status.st_mode):
                self.entries.append(Entry(entry.source, entry.output, Kind.LINK))
            elif source != output:
                entry.cause = "it is a device, a socket or a pipe"
                self.entries.append(entry)

    def _add(self, entry: Entry, status: os.stat_result) -> None:
        entry.size = status.st_size
        first = self._linked.setdefault((status.st_dev, status.st_ino), entry) if status.st_nlink > 1 else entry
        if first is entry:
            self.entries.append(entry)
        elif (names := (entry.place_of(entry.source), entry.place_of(entry.output)))[1] != first.place_of(first.output):
            first.other_names += (names,)

    def refuse_collisions(self) -> None:
        """An input that was given twice counts once."""
        inputs = {entry.place_of(entry.source) for entry in self.entries}
        inputs.update(source for entry in self.entries for source, _ in entry.other_names)
        taken: dict[str, str] = {}
        unique = []
        for entry in self.entries:
            own = entry.place_of(entry.source), entry.place_of(entry.output)
            if own[1] not in taken:
                unique.append(entry)
            for source, output in (own, *entry.other_names):
                if output in inputs and output != source:
                    raise ValueError(f"{source} would go to {output}, which is an input too")
                if taken.setdefault(output, source) != source:
                    raise ValueError(f"{taken[output]} and {source} would both go to {output}")
        self.entries = unique

    def open_folders(self) -> None:
        """An earlier run may have left them read-only. Where this fails, each file in them says why."""
        for source, output in self.folders:
            with contextlib.suppress(OSError):
                if source != output:
                    output.mkdir(stat.S_IMODE(source.stat().st_mode) | stat.S_IRWXU, exist_ok=True)
                    if not os.access(output, os.W_OK | os.X_OK):
                        output.chmod(output.stat().st_mode | stat.S_IRWXU)
                remove_abandoned(output)

    def close_folders(self, *, is_shared: bool) -> None:
        """Gives them their sources' permissions and times. One that holds other things too is not a copy."""
        for source, output in reversed(self.folders):
            with contextlib.suppress(OSError):
                wanted, present = _names(os.listdir(source)), _names(os.listdir(output))
                is_top = source.parent not in self._sources
                if is_same(source, output) or (is_top and present - wanted) or (is_shared and wanted - present):
                    continue
                copy_status(source.resolve(), output.resolve())

    @functools.cached_property
    def _sources(self) -> set[Path]:
        return {source for source, _ in self.folders}


def _names(names: Iterable[str]) -> set[str]:
    return {name for name in names if not name.startswith(PREFIX)}
