"""The ISOBAR paper's comparison on the float64 arrays: no compression, ISOBAR serially, and ISOBAR interleaved."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
from arrays import MIB, chunk_shape, load_arrays
from hierarchy import RATES, Hierarchy
from jobs import print_table

import hcompress

PINS = {"transform": "isobar", "codec": "zlib"}


def timed(path: Path, compresses: bool, data: Path | None) -> dict[str, float]:
    arrays = {name: array for name, array in load_arrays(data).items() if array.dtype == np.float64}
    options = hcompress.Filter(**PINS) if compresses else {}
    start = time.monotonic()
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, chunks=chunk_shape(array), **options)
    written = time.monotonic()
    with h5py.File(path) as file:
        back = {name: file[name][()] for name in arrays}
    read = time.monotonic()
    if not arrays or any(back[name].tobytes() != array.tobytes() for name, array in arrays.items()):
        raise SystemExit("no float64 array, or wrong values")
    return {"write": written - start, "read": read - written, "bytes": sum(array.nbytes for array in arrays.values())}


def best_of(arguments: argparse.Namespace, storage: str, way: str) -> dict[str, float]:
    results = []
    for _ in range(arguments.repeats):
        with Hierarchy(1 << 30) as hierarchy:
            path = hierarchy.root / storage / "arrays.h5"
            environment = hierarchy.plain()
            if way == "interleaved" and storage == "destination":
                environment = hierarchy.connector(tiers=[], **PINS)
            elif way == "interleaved":
                path = hierarchy.destination / path.name
                tier = {
                    "path": str(hierarchy.root / storage),
                    "capacity": "1GiB",
                    "bandwidth": f"{RATES[storage]:.0f}B/s",
                }
                environment = hierarchy.connector(tiers=[tier], drain="manual", **PINS)
            data = ["--data", arguments.data] if arguments.data else []
            command = [sys.executable, __file__, *data, "--run", way, path]
            output = subprocess.run(
                command, env=environment | {"HCOMPRESS_THREADS": "1"}, stdout=subprocess.PIPE, check=True
            )
            results.append(json.loads(output.stdout.splitlines()[-1]) | {"stored": hierarchy.traffic(storage)[1]})
            if way == "interleaved" and not hierarchy.reports():
                raise SystemExit("the connector did not run")
    return {key: min(result[key] for result in results) for key in results[0]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench isobar", description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="of HDF5 files; by default the corpus")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.run:
        way, path = arguments.run
        print(json.dumps(timed(Path(path), way == "serial", arguments.data)))
        return
    rows = []
    for storage in ("destination", "bb"):
        results = {way: best_of(arguments, storage, way) for way in ("none", "serial", "interleaved")}
        for way, result in results.items():
            gains = [f"{results['none'][key] / result[key] - 1:+.0%}" for key in ("write", "read")]
            speed = f"{RATES[storage] / 1e6:.0f} MB/s"
            rows.append(
                [speed, way, result["bytes"] / result["stored"], result["write"], gains[0], result["read"], gains[1]]
            )
    title = f"{results['none']['bytes'] / MIB:.0f} MiB of float64, `isobar` with zlib on one thread:"
    print_table(title, ["Storage", "Compression", "Ratio", "Write s", "Gain", "Read s", "Gain"], rows)


if __name__ == "__main__":
    main()
