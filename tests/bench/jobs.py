"""Runs VPIC-IO and BD-CATS-IO for the benchmarks of the tiers, and prints their tables."""

import functools
import json
import os
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import hdf5plugin
from arrays import MIB
from hierarchy import Hierarchy

PARTICLE_BYTES = 32


@dataclass(frozen=True)
class Timing:
    """Seconds from the start of the file's creation or opening."""

    visible: float  # only those within HDF5's calls
    closed: float
    exited: float
    peak_memory: int  # bytes, of all the ranks


@dataclass(frozen=True)
class Workload:
    share_bytes: int  # of one rank at one step
    ranks: int = 2
    steps: int = 10
    compute: float = 0
    payload: Path | None = None

    @classmethod
    def of_particles(cls, mebibytes: float, ranks: int = 2, steps: int = 10) -> "Workload":
        particles = max(1, round(mebibytes * MIB / (ranks * steps * PARTICLE_BYTES)))
        return cls(particles * PARTICLE_BYTES, ranks, steps)

    @property
    def raw_bytes(self) -> int:
        return self.share_bytes * self.ranks * self.steps

    def __str__(self) -> str:
        return f"{self.raw_bytes / MIB:,.0f} MiB in {self.steps} steps on {self.ranks} ranks"

    def write(self, path: Path, environment: dict[str, str], *options: str) -> Timing:
        size = ["--particles", self.share_bytes // PARTICLE_BYTES, "--steps", self.steps]
        return self._run(["vpic_io", path, *size, "--compute", self.compute, *options], environment)

    def read(self, path: Path, environment: dict[str, str]) -> Timing:
        """Fails unless every value is right."""
        return self._run(["bdcats_io", path], environment)

    def check(self, path: Path) -> None:
        """Without the connector, so that it also shows the native file to be complete."""
        self.read(path, dict(os.environ))

    def _run(self, command: list[object], environment: dict[str, str]) -> Timing:
        payload = ["--payload", self.payload] if self.payload else []
        words = [str(word) for word in ("mpirun", "-n", self.ranks, *command, *payload, "--in-memory", "--json")]
        plugins = {"HDF5_PLUGIN_PATH": os.pathsep.join([hdf5plugin.PLUGIN_PATH, environment["HDF5_PLUGIN_PATH"]])}
        output = subprocess.run(words, env=environment | plugins, stdout=subprocess.PIPE, check=True).stdout
        exited = time.monotonic()
        result = json.loads(output)
        if result["bytes"] != self.raw_bytes:
            raise SystemExit(f"{command[0]} moved {result['bytes']} bytes, and not {self.raw_bytes}")
        start = result["start"]
        return Timing(result["seconds"], result["end"] - start, exited - start, result["peak_memory"])


@functools.cache
def _memory_without_staging(workload: Workload) -> int:
    """With the connector loaded and idle, and without MPI-IO's collective buffers."""
    with Hierarchy(workload.raw_bytes) as hierarchy:
        environment = hierarchy.connector(datasets={"exclude": ["*"]})
        return workload.write(hierarchy.root / "unslowed.h5", environment, "--independent").peak_memory


def memory_in_flight(workload: Workload, timing: Timing) -> int:
    return max(0, timing.peak_memory - _memory_without_staging(replace(workload, compute=0)))


def drain(path: Path, environment: dict[str, str]) -> float:
    start = time.monotonic()
    subprocess.run(["hcompress", "drain", path, "--json"], env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - start


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def line(cells: Sequence[object]) -> str:
        texts = (f"{cell:.2f}" if isinstance(cell, float) else "" if cell is None else str(cell) for cell in cells)
        return f"| {' | '.join(texts)} |"

    print(f"\n{title}\n", line(header), "|---" * len(header) + "|", *map(line, rows), sep="\n", flush=True)
