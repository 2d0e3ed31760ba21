"""Takes a real file through the filter and the connector, then runs VPIC-IO and BD-CATS-IO. Checks every value."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import h5py

import hcompress
from hcompress._archive.file.geometry import consecutive
from hcompress._archive.file.opening import open_file
from hcompress.cli.commands.inspect import inspect_file
from hcompress.cli.files import LEAST_ARRAY_BYTES, arrays_of, path_of
from hcompress.cli.output import print_table, shares_text, size_text
from hcompress.cli.summary import add_up

MIB = 1 << 20
RANKS, STEPS, PARTICLES, PARTICLE_BYTES = 2, 4, 500_000, 32

# Under the connector the program asks for nothing: the environment selects it.
SETUPS = {
    "no compression": {},
    "shuffle + gzip 4": {"shuffle": True, "compression": "gzip", "compression_opts": 4},
    "hcompress fast": dict(hcompress.Filter("fast")),
    "hcompress balanced": dict(hcompress.Filter()),
    "hcompress archive": dict(hcompress.Filter("archive")),
    "hcompress connector": {},
}


def read_arrays(source):
    with open_file(source) as file:
        for dataset in arrays_of(file):
            yield path_of(dataset), dataset[...]


def write_copy(source, target, setup):
    """Returns the seconds spent writing and closing."""
    seconds = 0.0
    with h5py.File(target, "w") as file:
        for name, array in read_arrays(source):
            chunks = consecutive(array.shape, MIB // array.itemsize) if SETUPS[setup] else None
            start = time.perf_counter()
            file.create_dataset(name, data=array, chunks=chunks, **SETUPS[setup])
            seconds += time.perf_counter() - start
        start = time.perf_counter()
    return seconds + time.perf_counter() - start


def same_bits(first, second):
    if first.dtype.names:  # the padding between fields is no value
        return all(same_bits(first[field], second[field]) for field in first.dtype.names)
    return first.tobytes() == second.tobytes()


def check_copy(source, target):
    """Returns the seconds spent reading."""
    seconds = 0.0
    with h5py.File(target) as file:
        for name, array in read_arrays(source):
            start = time.perf_counter()
            back = file[name][...]
            seconds += time.perf_counter() - start
            if not same_bits(back, array):
                sys.exit(f"demo: {name} came back changed from {target.name}")
    return seconds


def candidates_in(path):
    counts = sum((Counter(report.candidates) for report in inspect_file(path)), Counter())
    if not counts:
        sys.exit(f"demo: hcompress did not compress {path.name}")
    return shares_text(counts, most=2)


def run(command, environment=None):
    """Returns the output and the seconds taken."""
    start = time.perf_counter()
    result = subprocess.run(
        list(map(str, command)), env=os.environ | (environment or {}), capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        sys.exit(f"demo: {command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout, time.perf_counter() - start


class Connector:
    """Three tiers, small enough that the data has to spread over them."""

    def __init__(self, memory, disk, raw_bytes):
        self.report = disk / "report.jsonl"
        self.report.unlink(missing_ok=True)
        self.tiers = [
            {"name": "ram", "path": str(memory), "capacity": min(raw_bytes // 5, 32 * MIB)},
            {"name": "nvme", "path": str(disk / "nvme"), "capacity": raw_bytes * 3 // 10, "bandwidth": "400MB/s"},
            {"name": "burst buffer", "path": str(disk / "bb"), "capacity": 2 * raw_bytes, "bandwidth": "100MB/s"},
        ]
        settings = {
            "tiers": self.tiers,
            "destination": {"bandwidth": "25MB/s"},
            "datasets": {"min_size": LEAST_ARRAY_BYTES},
        }
        (disk / "config.yaml").write_text(json.dumps(settings, ensure_ascii=False))
        self.environment = {
            "HDF5_VOL_CONNECTOR": "hcompress",
            "HCOMPRESS_CONFIG": str(disk / "config.yaml"),
            "HCOMPRESS_REPORT": str(self.report),
        }

    def print_tiers(self):
        if any(any(Path(tier["path"]).glob("*")) for tier in self.tiers):
            sys.exit("demo: the connector left files in the tiers")
        capacities = {tier["name"]: size_text(tier["capacity"]) for tier in self.tiers}
        print_table(
            "What the connector staged (the tiers are empty again)",
            ["Tier", ">Capacity", ">Took", "Transform+codec"],
            (
                [name, capacities.get(name, ""), size_text(tier.stored_bytes), shares_text(tier.candidates)]
                for name, tier in add_up(self.report.read_bytes().splitlines(), 0).tiers.items()
                if tier.stored_bytes or name in capacities
            ),
        )


def show_file(source, memory, disk):
    sizes = [array.nbytes for _, array in read_arrays(source)]
    connector = Connector(memory, disk, sum(sizes))
    rows = []
    for setup in SETUPS:
        target = disk / f"{setup}.h5"
        if setup == "hcompress connector":
            seconds = float(run([sys.executable, __file__, source, "--write-to", target], connector.environment)[0])
        else:
            seconds = write_copy(source, target, setup)
        size = target.stat().st_size
        times = [f"{1e3 * value:.1f}" for value in (seconds, check_copy(source, target))]
        chosen = candidates_in(target) if setup.startswith("hcompress") else ""
        rows.append([setup, size_text(size), f"{sum(sizes) / size:.2f}", *times, chosen])
        target.unlink()
    title = f"{source.name}: {size_text(sum(sizes))} of arrays, written with h5py and read without the connector"
    print_table(title, ["Set-up", ">File", ">Ratio", ">Write ms", ">Read ms", "Transform+codec"], rows)
    connector.print_tiers()


def show_vpic(memory, disk):
    raw_bytes = RANKS * STEPS * PARTICLES * PARTICLE_BYTES
    connector = Connector(memory, disk, raw_bytes)
    mpirun = ["mpirun", "-n", RANKS]
    plain, gzipped, staged = (disk / name for name in ("plain.h5", "gzip.h5", "staged.h5"))

    def write(path, environment=None):
        return run([*mpirun, "vpic_io", path, "--particles", PARTICLES, "--steps", STEPS], environment)[1]

    def row(setup, path, seconds, environment=None):
        size = path.stat().st_size
        reading = run([*mpirun, "bdcats_io", path], environment)[1]
        return [setup, size_text(size), f"{raw_bytes / size:.2f}", f"{seconds:.2f}", f"{reading:.2f}"]

    repack = ["h5repack", "-l", f"CHUNK={PARTICLES // 2}", "-f", "SHUF", "-f", "GZIP=4", plain, gzipped]
    rows = [
        row("no compression", plain, write(plain)),
        row("shuffle + gzip 4 (h5repack afterwards)", gzipped, run(repack)[1]),
        row("hcompress connector", staged, write(staged, connector.environment), connector.environment),
    ]
    candidates_in(staged)
    run([*mpirun, "bdcats_io", staged])
    title = f"VPIC-IO, then BD-CATS-IO: {size_text(raw_bytes)} on {RANKS} ranks; times are of the whole jobs"
    print_table(title, ["Set-up", ">File", ">Ratio", ">Write s", ">Read s"], rows)
    connector.print_tiers()


def main():
    parser = argparse.ArgumentParser(prog="./run demo", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="an HDF5 or NetCDF-4 file (default: climate model output)")
    parser.add_argument("--write-to", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write_to:
        print(write_copy(arguments.file, arguments.write_to, "hcompress connector"))
        return
    if arguments.file is None:
        import iris_sample_data

        arguments.file = Path(iris_sample_data.path) / "A1B_north_america.nc"

    shared_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=shared_memory) as memory, tempfile.TemporaryDirectory() as disk:
        try:
            show_file(arguments.file, Path(memory), Path(disk))
        except (OSError, ValueError) as error:
            sys.exit(f"demo: {error}")
        show_vpic(Path(memory), Path(disk))
    print("Every value came back bit for bit.")
    print("The connector was told of a 25 MB/s destination, but nothing was slowed: these are a local disk's times.")


if __name__ == "__main__":
    main()
