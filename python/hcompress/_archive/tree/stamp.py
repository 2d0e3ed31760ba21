"""What each output was made from, so that a later run can pass over it.

The stamps of a folder are lines of one file in the user's cache. In the folder they would spoil the copy, and for a
file with an extended attribute some builds of NetCDF print a message at every open.
"""

import contextlib
import functools
import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hcompress._archive.repack.settings import Settings

_MOST_OPEN_BOOKS = 256


def version_of(path: Path) -> list[int]:
    """The last of these changes also where a writer puts the time of modification back."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def described(settings: Settings) -> dict[str, Any]:
    """As a stamp gives it back."""
    given = {key: value for key, value in asdict(settings).items() if value not in (getattr(Settings, key), [])}
    return dict(json.loads(json.dumps(given)))


def identity_of(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ino]


def _book_of(folder: Path) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return cache / "hcompress" / "repack-v1" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]


class _Book:
    """The last line for each name counts."""

    def __init__(self, path: Path) -> None:
        self._path, self._read = path, 0
        self._lines: dict[bytes, bytes] = {}

    def line_for(self, name: str) -> bytes:
        with self._path.open("rb") as file:
            file.seek(self._read)
            for line in file:
                if line.endswith(b"\n"):
                    self._read += len(line)
                    key, _, self._lines[key] = line.partition(b"\t")
        return self._lines.get(json.dumps(name).encode(), b"")


_opened = functools.lru_cache(_MOST_OPEN_BOOKS)(_Book)


@dataclass(frozen=True)
class Stamp:
    settings: dict[str, Any] | None  # none for a file that holds no data of ours
    source: list[int]
    own: list[int]  # its identity
    checksums: list[str] | None  # of the source and of itself

    @classmethod
    def on(cls, path: Path) -> "Stamp | None":
        real = Path(os.path.realpath(path))
        try:
            return cls(**json.loads(_opened(_book_of(real.parent)).line_for(real.name)))
        except (OSError, ValueError, TypeError):
            return None

    def fits(self, path: Path) -> bool:
        """Whether the file is as it was stamped."""
        return self.own == identity_of(path)

    def put_on(self, path: Path) -> None:
        """Before the file takes that name. Without a stamp, a later run has only the file's time to go by."""
        book = _book_of(Path(os.path.realpath(path.parent)))
        with contextlib.suppress(OSError):
            book.parent.mkdir(0o700, parents=True, exist_ok=True)
            with book.open("ab", buffering=0) as file:
                file.write(f"{json.dumps(path.name)}\t{json.dumps(asdict(self))}\n".encode())
