"""The connector beside plain HDF5 and the filter alone. Each run is a new process, and checks its values."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from arrays import MIB, load_arrays

FILTER = 51267
ALONE = {"HCOMPRESS_THREADS": "1"}
CONNECTOR = {"HCOMPRESS_THREADS": "2", "HDF5_VOL_CONNECTOR": "hcompress"}


def measure(command: list[object], variables: dict[str, str], path: Path) -> list[float]:
    """The numbers that the command prints, then the size of its file."""
    path.unlink(missing_ok=True)
    result = subprocess.run(list(map(str, command)), env=os.environ | variables, stdout=subprocess.PIPE, check=True)
    return [*map(float, result.stdout.split()), path.stat().st_size]


def compare(command: list[object], path: Path, repeats: int) -> tuple[np.ndarray, np.ndarray]:
    """The medians without the connector and with it, from alternating runs."""
    runs = [[measure(command, variables, path) for variables in (ALONE, CONNECTOR)] for _ in range(repeats)]
    alone, connector = np.median(runs, axis=0)
    return alone, connector


def write_and_read(source: Path, path: Path) -> None:
    """Runs in the measured process. The write includes the close, and syncing the file and its name."""
    values = np.load(source)
    read = np.ones_like(values)
    start = time.perf_counter()
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values, chunks=(MIB // values.itemsize,), compression=FILTER)
    for name in (path, path.parent):
        descriptor = os.open(name, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
    written = time.perf_counter()
    with h5py.File(path) as file:
        file["x"].read_direct(read)
    print(written - start, time.perf_counter() - written)
    if not np.array_equal(read.view("u1"), values.view("u1")):
        sys.exit("the values that were read differ from those written")


def large(path: Path, repeats: int) -> None:
    arrays = load_arrays().values()
    for dtype in ("float32", "float64"):
        values = np.concatenate([array.ravel() for array in arrays if array.dtype == dtype])
        source = path.with_name("source.npy")
        np.save(source, np.resize(values, 512 * MIB // values.itemsize))
        alone, connector = compare([sys.executable, __file__, "--write-and-read", source, path], path, repeats)
        for index, action in enumerate(("write", "read")):
            print(
                f"{action} 512 MiB of {dtype}: filter on 1 thread {alone[index]:.2f} s, connector on 2 "
                f"{connector[index]:.2f} s: {alone[index] / connector[index]:.2f} times as fast (target 1.6)"
            )
        print(f"  ratio {512 * MIB / alone[2]:.3f} with the filter, {512 * MIB / connector[2]:.3f} with the connector")


def small(path: Path, repeats: int) -> None:
    alone, connector = compare(["workloads", "small_objects", path, 10_000], path, 3 * repeats)
    print(
        f"write and read 10,000 small datasets and attributes: {alone[0]:.3f} s without the connector, "
        f"{connector[0]:.3f} s with: {connector[0] / alone[0] - 1:+.1%} (target under 10%)"
    )


# By what the line says: the pattern, its count, and the ranks.
PATTERNS = {
    "8 members of a compound, one by one, 32 MiB": ("compound_members", 1 << 20, 0),
    "8 members of a compound, one by one, 256 MiB": ("compound_members", 8 << 20, 0),
    "2,000 datasets of 128 KiB": ("small_datasets", 2000, 0),
    "200 datasets of 128 KiB, 2 ranks, collective": ("collective_datasets", 200, 2),
    "200 datasets of 128 KiB, 2 ranks, independent": ("small_datasets", 200, 2),
    "100,000 chunks of 4 KiB in one write": ("small_chunks", 100_000, 0),
    "100,000 chunks of 4 KiB, a write for each": ("chunk_by_chunk", 100_000, 0),
    "100,000 appends of one row": ("appends", 100_000, 0),
    "the same, deleting a link after every tenth": ("appends_and_deletions", 100_000, 0),
}


def patterns(path: Path, repeats: int) -> None:
    """With default settings on both sides, and the file synced."""
    for title, (name, count, ranks) in PATTERNS.items():
        command = [*(["mpirun", "-n", ranks] if ranks else []), "write_patterns", name, path, count]
        sides = ({}, {"HDF5_VOL_CONNECTOR": "hcompress"})
        runs = [[measure(command, variables, path) for variables in sides] for _ in range(repeats)]
        (plain, compressing, _), (connector, _, _) = np.median(runs, axis=0)
        allowed = 1.5 * plain + compressing
        print(
            f"{title}: plain {plain:.3f} s, compressing {compressing:.3f} s, connector {connector:.3f} s: "
            f"{connector / allowed:.2f} of 1.5 times plain plus compressing (target 1 at most)",
            flush=True,
        )


def appends(path: Path, repeats: int) -> None:
    alone, connector = compare(["workloads", "appends", path, 100_000], path, 3 * repeats)
    print(
        f"100,000 one-row appends: filter {alone[0]:.3f} s and {alone[2]:,.0f} bytes, "
        f"connector {connector[0]:.3f} s and {connector[2]:,.0f} bytes (target: no slower, no larger)"
    )


def chunks(path: Path, repeats: int) -> None:
    for count in (10_000, 30_000, 100_000):
        command = ["workloads", "chunks", path, count]
        seconds = np.median([measure(command, CONNECTOR, path)[0] for _ in range(repeats)])
        print(f"write and read {count:,} chunks of 4 KiB: {seconds:.2f} s, {seconds / count * 1e6:.1f} µs a chunk")


def memory(path: Path, _repeats: int) -> None:
    for gibibytes in (1, 10):
        seconds, peak, _ = measure(["workloads", "stream", path, 16 * gibibytes], CONNECTOR, path)
        print(
            f"write and read {gibibytes} GiB: {seconds:.1f} s, peak memory {peak / MIB:.0f} MiB, "
            "of which the program's buffers are 128 (bound: 256 more, and the tiers)"
        )


PARTS: dict[str, Callable[[Path, int], None]] = {
    part.__name__: part for part in (large, small, patterns, appends, chunks, memory)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench connector", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--directory", help="where to write, with 4 GiB free; by default the temporary directory")
    parser.add_argument("--write-and-read", nargs=2, type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write_and_read:
        return write_and_read(*arguments.write_and_read)
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no part named {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        for name in arguments.parts or PARTS:
            PARTS[name](Path(directory) / "bench.h5", arguments.repeats)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
