"""Sharing files among the ranks of a job. The launcher's variables suffice, so MPI is never started."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hcompress._archive.runtime.atomic_write import PREFIX
from hcompress._library import call_for_json

_SECONDS_TO_START = 3.0
_SECONDS_BETWEEN_LOOKS = 0.2


@dataclass(frozen=True)
class Rank:
    index: int = 0
    count: int = 1

    @classmethod
    def from_environment(cls) -> "Rank":
        index, count, _ = call_for_json("hcompress_job_rank")
        return cls(index, count) if count else cls()

    def share(self, sizes: Sequence[int]) -> list[int]:
        """The indices that fall to this rank: the largest go first, each to the rank that has least."""
        loads = [0] * self.count
        mine = []
        for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
            taker = loads.index(min(loads))
            loads[taker] += max(1, sizes[index])
            if taker == self.index:
                mine.append(index)
        return sorted(mine)


class RankBarrier:
    """Open MPI kills a job when one rank fails, so that rank waits: each keeps a marker for as long as it works."""

    def __init__(self, rank: Rank, directory: Path) -> None:
        job = os.environ.get("PMIX_NAMESPACE", "") if "OMPI_COMM_WORLD_RANK" in os.environ else ""
        stem = f"{PREFIX}rank.{hashlib.sha256(job.encode()).hexdigest()[:16]}"
        self._markers = [directory / f"{stem}.{index}" for index in range(rank.count if job and rank.count > 1 else 0)]
        self._own = self._markers[rank.index : rank.index + 1]
        self._start = time.monotonic()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        try:
            for marker in self._own:
                with contextlib.suppress(OSError):  # the outputs will fail too, and say why
                    marker.touch()
            yield
        finally:
            for marker in self._own:
                with contextlib.suppress(OSError):
                    marker.unlink()

    def wait_for_the_others(self) -> None:
        while self._markers and (
            time.monotonic() - self._start < _SECONDS_TO_START or any(map(os.path.exists, self._markers))
        ):
            time.sleep(_SECONDS_BETWEEN_LOOKS)
