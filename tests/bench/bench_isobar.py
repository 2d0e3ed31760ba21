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
FLUSHES = 40
# The connector's settings, if it runs.
WAYS = {
    "none": None,
    "the filter, zlib": None,
    "zlib": PINS | {"interleave": False},
    "zlib, interleaved": PINS | {"interleave": True},
    "the engine's choice": {"interleave": False},
    "the engine's choice, interleaved": {"interleave": True},
}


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


def flushed(path: Path, data: Path | None, name: str) -> float:
    """Each MiB is flushed, so that no other chunk can keep the tier busy while it is compressed."""
    values = load_arrays(data)[name].ravel()
    count = MIB // values.itemsize
    start = time.monotonic()
    with h5py.File(path, "w") as file:
        for step in range(FLUSHES):
            file[str(step)] = np.roll(values, step * count)[:count]
            file.flush()
    seconds = time.monotonic() - start
    with h5py.File(path) as file:
        if any(file[str(n)][()].tobytes() != np.roll(values, n * count)[:count].tobytes() for n in range(FLUSHES)):
            raise SystemExit("wrong values")
    return seconds


def checkpoints(arguments: argparse.Namespace, name: str) -> list[object]:
    seconds: dict[bool, list[float]] = {False: [], True: []}
    for interleave in [False, True] * arguments.repeats:
        with Hierarchy(1 << 30) as hierarchy:
            tier = {"path": str(hierarchy.root / "bb"), "capacity": "1GiB", "bandwidth": RATES["bb"]}
            environment = hierarchy.connector(tiers=[tier], drain="manual", interleave=interleave, **PINS)
            data = ["--data", arguments.data] if arguments.data else []
            command = [sys.executable, __file__, *data, "--flush", name, hierarchy.root / "ram/steps.h5"]
            seconds[interleave].append(float(subprocess.check_output(command, env=environment)))
            use = hierarchy.reports()[0]["tiers"][0]
    serial, interleaved = min(seconds[False]), min(seconds[True])
    return [
        name,
        f"{use['early_bytes'] / use['stored_bytes']:.0%}",
        serial,
        interleaved,
        f"{serial / interleaved - 1:+.0%}",
    ]


def best_of(arguments: argparse.Namespace, storage: str, way: str) -> dict[str, float]:
    results = []
    for _ in range(arguments.repeats):
        with Hierarchy(1 << 30) as hierarchy:
            path = hierarchy.root / storage / "arrays.h5"
            environment = hierarchy.plain()
            if settings := WAYS[way]:
                path = hierarchy.destination / path.name
                tier = {"path": str(hierarchy.root / storage), "capacity": "1GiB", "bandwidth": RATES[storage]}
                tiers = {"tiers": []} if storage == "destination" else {"tiers": [tier], "drain": "manual"}
                environment = hierarchy.connector(**tiers, **settings)
            data = ["--data", arguments.data] if arguments.data else []
            command = [sys.executable, __file__, *data, "--run", way, path]
            output = subprocess.run(
                command, env=environment | {"HCOMPRESS_THREADS": "1"}, stdout=subprocess.PIPE, check=True
            )
            if settings and not hierarchy.reports():
                raise SystemExit("the connector did not run")
            early = sum(use["early_bytes"] for report in hierarchy.reports() for use in report["tiers"])
            sizes = {"stored": hierarchy.traffic(storage)[1], "early": early}
            results.append(json.loads(output.stdout.splitlines()[-1]) | sizes)
    return {key: min(result[key] for result in results) for key in results[0]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench isobar", description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="of HDF5 files; by default the corpus")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--flush", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.flush:
        print(flushed(Path(arguments.flush[1]), arguments.data, arguments.flush[0]))
        return
    if arguments.run:
        way, path = arguments.run
        print(json.dumps(timed(Path(path), way == "the filter, zlib", arguments.data)))
        return
    rows = []
    for storage in ("destination", "bb", "nvme"):
        results = {way: best_of(arguments, storage, way) for way in WAYS}
        for way, result in results.items():
            gains = [f"{results['none'][key] / result[key] - 1:+.0%}" for key in ("write", "read")]
            speed = f"{RATES[storage] / 1e6:.0f} MB/s"
            sizes = [result["bytes"] / result["stored"], f"{result['early'] / result['stored']:.0%}"]
            rows.append([speed, way, *sizes, result["write"], gains[0], result["read"], gains[1]])
    title = f"{results['none']['bytes'] / MIB:.0f} MiB of float64 on one thread; zlib is with `transform: isobar`:"
    print_table(title, ["Storage", "Compression", "Ratio", "Sent ahead", "Write s", "Gain", "Read s", "Gain"], rows)
    names = [name for name, array in load_arrays(arguments.data).items() if array.dtype == np.float64]
    title = f"{FLUSHES} flushes of 1 MiB to a tier of 100 MB/s, `isobar` with zlib:"
    header = ["Array", "Sent ahead", "Serial s", "Interleaved s", "Gain"]
    print_table(title, header, [checkpoints(arguments, name) for name in names])


if __name__ == "__main__":
    main()
