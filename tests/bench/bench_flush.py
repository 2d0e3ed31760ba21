"""Small writes with a flush after each, beside plain HDF5. Each run is a new process, and checks its values."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

CONNECTOR = {"HDF5_VOL_CONNECTOR": "hcompress"}
# By what the line says: the values in a row, and the rows in a chunk. Without chunks the dataset has its full size.
LOOPS = {
    "appends of 400 bytes, 64 to a chunk": (100, 64),
    "appends of 4 kB, 256 to a chunk": (1000, 256),
    "appends of 20 kB, 10 to a chunk": (5000, 10),
    "appends of 20 kB, a chunk each": (5000, 1),
    "rows of 4 kB in a contiguous dataset": (1000, 0),
}


def run_loop(path: str, steps: int, width: int, chunk_rows: int, syncs: int) -> None:
    """Runs in the measured process."""
    rows = np.round(100 * np.sin(np.arange(steps * width) * 1e-3), 2).astype("f4").reshape(steps, width)
    start = time.perf_counter()
    with h5py.File(path, "w") as file, open(path, "rb") as same_file:
        layout = {"maxshape": (None, width), "chunks": (chunk_rows, width)} if chunk_rows else {}
        dataset = file.create_dataset("x", (0 if chunk_rows else steps, width), "f4", **layout)
        for step, row in enumerate(rows):
            if chunk_rows:
                dataset.resize(step + 1, axis=0)
            dataset[step] = row
            file.flush()
            for _ in range(syncs):
                os.fsync(same_file)
    print(time.perf_counter() - start)
    with h5py.File(path) as file:
        if not np.array_equal(file["x"], rows):
            sys.exit("the values that were read differ from those written")


def measure(path: Path, loop: tuple[int, ...], syncs: int, variables: dict[str, str]) -> tuple[float, int]:
    path.unlink(missing_ok=True)
    command = [sys.executable, __file__, "--loop", *map(str, (path, *loop, syncs))]
    output = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True).stdout
    return float(output), path.stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench flush", description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--directory", help="where to write; by default the temporary directory")
    parser.add_argument("--loop", nargs=5, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.loop:
        return run_loop(arguments.loop[0], *map(int, arguments.loop[1:]))
    sides = ((2, {}), (0, CONNECTOR), (0, {}), (0, CONNECTOR | {"HCOMPRESS_SYNC": "close"}))
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        path = Path(directory) / "bench.h5"
        for title, shape in LOOPS.items():
            loop = (arguments.steps, *shape)
            runs = [[measure(path, loop, *side) for side in sides] for _ in range(arguments.repeats)]
            (synced, plain_size), (default, size), (plain, _), (at_close, _) = np.median(runs, axis=0)
            print(
                f"{title}: default {default:.2f} s, {default / synced:.2f} times plain with two fsyncs (target 1.5); "
                f"sync: close {at_close:.2f} s, {at_close / plain:.2f} times plain (target 2); "
                f"ratio {plain_size / size:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
