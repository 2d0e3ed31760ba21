"""Works out from injector.cpp's trace what a power cut leaves of a directory tree, and leaves just that."""

import contextlib
import enum
import fcntl
import os
import struct
from dataclasses import dataclass, field, replace
from pathlib import Path

from forks import LIBRARIES

PAGE = 4096
Kind = enum.IntEnum("Kind", "other create write truncate sync rename unlink mkdir answer", start=0)
Outcome = enum.IntEnum("Outcome", "done refused injected", start=0)
_RECORD = struct.Struct("7q")


@dataclass(frozen=True)
class Operation:
    kind: Kind
    outcome: Outcome
    by_hdf5: bool
    inode: int
    offset: int
    path: Path
    data: bytes

    def __str__(self):
        place = f" of {len(self.data)} at {self.offset}" if self.kind == Kind.write else ""
        return f"{'HDF5: ' * self.by_hdf5}{self.kind.name}{place} {self.path.parent.name}/{self.path.name}"

    def pages(self):
        if self.kind != Kind.write:
            return [self]
        end = self.offset + len(self.data)
        starts = [self.offset, *range(self.offset // PAGE * PAGE + PAGE, end, PAGE)]
        spans = zip(starts, [*starts[1:], end], strict=True)
        return [replace(self, offset=a, data=self.data[a - self.offset : b - self.offset]) for a, b in spans]


@dataclass
class _File:
    content: bytearray = field(default_factory=bytearray)
    unsynced: list = field(default_factory=list)

    def settle(self, survives):
        for change in filter(survives, self.unsynced):
            if change.kind == Kind.truncate:
                del self.content[change.offset :]
            self.content.extend(bytes(max(0, change.offset - len(self.content))))
            self.content[change.offset : change.offset + len(change.data)] = change.data
        self.unsynced.clear()


@dataclass
class _Directory:
    entries: dict = field(default_factory=dict)
    unsynced: list = field(default_factory=list)  # of (operation, {name: the new entry, or None})

    def settle(self, survives):
        for operation, changes in self.unsynced:
            if survives(operation):
                self.entries = {name: entry for name, entry in (self.entries | changes).items() if entry is not None}
        self.unsynced.clear()


def _contents(root):
    return {path: path.read_bytes() if path.is_file() else None for path in root.rglob("*")}


class Disk:
    """What is under `root` now counts as synced. What changes it from then on must be started with `variables()`."""

    def __init__(self, root):
        self.root = root
        self._trace = Path(f"{root}.trace")
        self._trace.write_bytes(b"")
        self._start = _contents(root)
        self._inodes = {path: path.stat().st_ino for path in self._start}

    def variables(self, kind=None, at=None, full=False):
        """Starts the count again."""
        self.set_full(full)
        fault = {"FAULTS_KIND": kind, "FAULTS_AT": str(at)} if kind else {}
        return {"LD_PRELOAD": str(LIBRARIES / "libfault_injector.so"), "FAULTS_ROOT": str(self.root), **fault}

    @contextlib.contextmanager
    def between_operations(self):
        """Holds up all operations. A kill at any other time can part one from its record in the trace."""
        with open(os.open(f"{self.root}.count", os.O_WRONLY | os.O_CREAT), "wb") as shared:
            fcntl.flock(shared, fcntl.LOCK_EX)
            yield shared

    def set_full(self, is_full):
        """Whether nothing more fits into the root itself, as of the next operation."""
        with self.between_operations() as shared:
            shared.write(struct.pack("q4096s", 0, bytes(self.root) * is_full))

    def operations(self):
        trace, at, operations = self._trace.read_bytes(), 0, []
        while at + _RECORD.size <= len(trace):
            kind, outcome, by_hdf5, inode, offset, path_size, data_size = _RECORD.unpack_from(trace, at)
            middle = at + _RECORD.size + path_size
            path, data = Path(trace[at + _RECORD.size : middle].decode()), trace[middle : middle + data_size]
            operations.append(Operation(Kind(kind), Outcome(outcome), bool(by_hdf5), inode, offset, path, data))
            at = middle + data_size
        return operations

    def require_all_traced(self, operations):
        if self.after_power_cut(operations, lambda _: True) != _contents(self.root):
            raise RuntimeError(f"something changed {self.root} by a call that the injector does not see")

    def restore(self, contents, same_file):
        """`same_file` keeps its inode and its time of birth, by which it is known, even through an absence."""
        aside = Path(f"{self.root}.aside")
        if same_file.exists():
            same_file.rename(aside)
        for path in sorted(self.root.rglob("*"), reverse=True):
            path.rmdir() if path.is_dir() else path.unlink()
        for path, content in contents.items():
            if path == same_file and aside.exists():
                aside.rename(path)
            path.mkdir() if content is None else path.write_bytes(content)

    def after_power_cut(self, operations, survives):
        """The contents by path. `survives` decides for each page, size and name that `operations` left unsynced."""
        nodes = {self.root: _Directory()}
        files = {}
        for path, content in sorted(self._start.items()):
            node = _Directory() if content is None else _File(bytearray(content))
            nodes[path] = nodes[path.parent].entries[path.name] = files[self._inodes[path]] = node

        for operation in operations:
            kind, path = operation.kind, operation.path
            if operation.outcome != Outcome.done or path.name.endswith(" (deleted)"):
                continue
            if kind in (Kind.create, Kind.mkdir):
                nodes[path] = files[operation.inode] = _File() if kind == Kind.create else _Directory()
                nodes[path.parent].unsynced.append((operation, {path.name: nodes[path]}))
            elif kind == Kind.unlink:
                nodes[path.parent].unsynced.append((operation, {path.name: None}))
            elif kind == Kind.rename:
                target = Path(operation.data.decode())
                assert target.parent == path.parent
                nodes[target] = nodes.pop(path)
                nodes[path.parent].unsynced.append((operation, {path.name: None, target.name: nodes[target]}))
            elif kind == Kind.sync and isinstance(nodes.get(path), _Directory):
                nodes[path].settle(lambda _: True)
            elif kind == Kind.sync:
                files[operation.inode].settle(lambda _: True)
            elif kind in (Kind.write, Kind.truncate):
                files[operation.inode].unsynced += operation.pages()

        def walk(path, node):
            node.settle(survives)
            if isinstance(node, _File):
                return {path: bytes(node.content)}
            left = {} if path == self.root else {path: None}
            for name, entry in node.entries.items():
                left |= walk(path / name, entry)
            return left

        return walk(self.root, nodes[self.root])
