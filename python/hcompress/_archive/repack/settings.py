"""What the user has asked of a repack."""

import fnmatch
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

PRIORITIES = ("fast", "balanced", "archive")
FILE_WIDE = "*"


@dataclass(frozen=True)
class Settings:
    gzip: bool = False
    priority: str = "balanced"
    chunk_size: int | None = None  # given, it also applies to chunks that exist
    keep_chunks: bool = False
    min_size: int = 8 << 10
    always: bool = False  # also where that saves nothing
    exclude: Sequence[str] = ()
    # By pattern; the last that matches counts.
    abs_errors: Sequence[tuple[str, float]] = ()
    rel_errors: Sequence[tuple[str, float]] = ()
    significant_bits: Sequence[tuple[str, int]] = ()

    @property
    def bound_patterns(self) -> list[str]:
        return [pattern for pattern, _ in (*self.abs_errors, *self.rel_errors, *self.significant_bits)]

    def excludes(self, paths: Sequence[str]) -> bool:
        return any(excludes(pattern, path) for pattern in self.exclude for path in paths)


def matches(pattern: str, path: str) -> bool:
    """A pattern stands for the whole path, with or without its first slash, or for the dataset's own name."""
    return any(fnmatch.fnmatchcase(name, pattern) for name in (path, path[1:], posixpath.basename(path)))


def excludes(pattern: str, path: str) -> bool:
    """It may also stand for a group that the dataset is in."""
    return any(matches(pattern.rstrip("/"), str(name)) for name in (path, *PurePosixPath(path).parents[:-1]))
