"""A directory tree under injector.cpp: its trace, its faults, and putting it into a given state."""

import contextlib
import enum
import fcntl
import os
import struct
from dataclasses import dataclass
from pathlib import Path

from forks import LIBRARIES

Kind = enum.IntEnum("Kind", "other create write truncate sync rename unlink mkdir answer", start=0)
Outcome = enum.IntEnum("Outcome", "done refused injected", start=0)
_RECORD = struct.Struct("5q")


@dataclass(frozen=True)
class Operation:
    kind: Kind
    outcome: Outcome
    offset: int
    path: Path
    data: bytes

    def __str__(self):
        place = f" of {len(self.data)} at {self.offset}" if self.kind == Kind.write else ""
        return f"{self.kind.name}{place} {self.path.parent.name}/{self.path.name}"


class Disk:
    """The trace begins now. What changes the tree from then on must be started with `variables()`."""

    def __init__(self, root):
        self.root = root
        self._trace = Path(f"{root}.trace")
        self._trace.write_bytes(b"")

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
            kind, outcome, offset, path_size, data_size = _RECORD.unpack_from(trace, at)
            middle = at + _RECORD.size + path_size
            path, data = Path(trace[at + _RECORD.size : middle].decode()), trace[middle : middle + data_size]
            operations.append(Operation(Kind(kind), Outcome(outcome), offset, path, data))
            at = middle + data_size
        return operations

    def contents(self):
        """By path; None for a directory."""
        paths = (path for path in self.root.rglob("*") if "/.hcompress-staged-" not in str(path))
        return {path: path.read_bytes() if path.is_file() else None for path in paths}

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
