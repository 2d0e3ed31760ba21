"""`hcompress repack` beside h5repack, and `hcompress advise` beside what really happens on slow storage."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from arrays import MIB, load_arrays
from hierarchy import RATES, Hierarchy

import hcompress

FILTERS = {
    "uncompressed": {},
    "gzip": {"compression": "gzip", "shuffle": True},
    **{priority: {**hcompress.Filter(priority)} for priority in ("fast", "balanced", "archive")},
}


def make_file(path: Path, size: int, layout: str) -> None:
    """Of at least `size` bytes: a group for each copy of the arrays, or each array continued along its first axis."""
    arrays = load_arrays()
    copies = math.ceil(size / sum(array.nbytes for array in arrays.values()))
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            if layout == "large":
                file[name] = np.concatenate([array] * copies)
                continue
            for copy in range(copies):
                file[f"{copy}/{name}"] = array


def check_copy(source: Path, path: Path, last_filter: int) -> None:
    with h5py.File(source) as original, h5py.File(path) as copy:

        def check(name: str, item: object) -> None:
            if isinstance(item, h5py.Dataset):
                properties = copy[name].id.get_create_plist()
                if not properties.get_filter_by_id(last_filter) or item[...].tobytes() != copy[name][...].tobytes():
                    sys.exit(f"{name} of {path} lacks its filter, or differs")

        original.visititems(check)


def timed(command: list[object]) -> tuple[float, float, int]:
    """Seconds, processor seconds, and the peak memory of its largest process."""
    # A child inherits the peak of its parent, so a small interpreter stands between.
    program = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    start = time.perf_counter()
    seconds, peak = subprocess.check_output([sys.executable, "-S", "-c", program, *map(str, command)]).split()
    return time.perf_counter() - start, float(seconds), int(peak) << 10


def bench_repack(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(dir=arguments.directory) as folder:
        source, output = Path(folder, "in.h5"), Path(folder, "out.h5")
        contenders = {
            "h5repack": (["h5repack", "-f", "SHUF", "-f", "GZIP=4"], h5py.h5z.FILTER_DEFLATE),
            "hcompress": (["hcompress", "repack"], hcompress.FILTER_ID),
        }
        for layout in ("many", "large"):
            make_file(source, arguments.size * MIB, layout)
            os.sync()
            print(f"{source.stat().st_size / MIB:,.0f} MiB in {layout} datasets:")
            times = {}
            for name, (command, last_filter) in contenders.items():
                runs = []
                for _ in range(arguments.repeats):
                    output.unlink(missing_ok=True)
                    runs.append(timed([*command, source, output]))
                check_copy(source, output, last_filter)
                times[name], processor, peak = np.median(runs, axis=0)
                print(
                    f"  {name:10}{times[name]:6.2f} s ({processor:.2f} s of processor time), "
                    f"{output.stat().st_size / MIB:.1f} MiB, in {peak / MIB:.0f} MiB of memory"
                )
            print(f"  {times['h5repack'] / times['hcompress']:.1f} times as fast (target 5, and smaller)")


def write_and_read(source: Path, path: Path, chunks: list[int], repeats: int) -> None:
    """Runs in the slowed process, and prints each filter's size and its least times."""
    with h5py.File(source) as file:
        values = file["x"][...]
    read, results = np.ones_like(values), {}
    for name, options in FILTERS.items():
        runs = []
        for _ in range(repeats):
            path.unlink(missing_ok=True)
            start = time.perf_counter()
            with h5py.File(path, "w") as file:
                file.create_dataset("x", data=values, chunks=tuple(chunks) if options else None, **options)
            written = time.perf_counter()
            with h5py.File(path) as file:
                file["x"].read_direct(read)
            runs.append((path.stat().st_size, written - start, time.perf_counter() - written))
            if read.tobytes() != values.tobytes():
                sys.exit("the values that were read differ from those written")
        results[name] = np.min(runs, axis=0).tolist()
    print(json.dumps(results))


def report_of(*command: object) -> dict:
    return json.loads(subprocess.check_output(["hcompress", *map(str, command), "--json"]))


def prediction_errors(array: np.ndarray, arguments: argparse.Namespace) -> dict[str, np.ndarray]:
    """For each filter: of the size, the time to write and the time to read."""
    with Hierarchy(array.nbytes) as hierarchy:
        source, repacked = hierarchy.root / "in.h5", hierarchy.root / "out.h5"
        with h5py.File(source, "w") as file:
            file["x"] = array
        advice = report_of("advise", source, "--bandwidth", RATES["destination"], "--sample", arguments.sample)
        chunks = report_of("repack", source, repacked, "--always")["files"][0]["datasets"][0]["chunks"]
        job = [str(source), str(hierarchy.destination / "x.h5"), chunks, arguments.repeats]
        command = [sys.executable, __file__, "--write-and-read", json.dumps(job)]
        measured = json.loads(subprocess.check_output(command, env=hierarchy.plain() | {"HCOMPRESS_THREADS": "1"}))
    predicted = {p["name"]: [p["bytes"], p["write_seconds"], p["read_seconds"]] for p in advice["predictions"]}
    return {name: np.divide(predicted[name], actual) - 1 for name, actual in measured.items()}


def bench_advise(arguments: argparse.Namespace) -> None:
    print("Error of the predicted size, write time and read time, in percent:")
    print(" " * 32 + "".join(f"{name:>17}" for name in FILTERS))
    worst = np.zeros(3)
    for name, array in load_arrays().items():
        errors = prediction_errors(array, arguments).values()
        print(f"{name:32}" + "".join("  " + "".join(f"{100 * e:+5.0f}" for e in error) for error in errors), flush=True)
        worst = np.max(np.abs([worst, *errors]), axis=0)
    print("At worst: size {:.1%} (target 10%), write {:.1%} and read {:.1%} (target 20%)".format(*worst))


def main() -> None:
    parts = {"repack": bench_repack, "advise": bench_advise}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="default: both")
    parser.add_argument("--size", type=int, default=1024, metavar="MIB", help="of the file to repack")
    parser.add_argument("--directory", help="where that file is made (default: the temporary directory)")
    parser.add_argument("--sample", default="64MiB", help="for advise")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--write-and-read", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write_and_read:
        source, path, *rest = arguments.write_and_read
        write_and_read(Path(source), Path(path), *rest)
        return
    for name, bench in parts.items():
        if arguments.part in (None, name):
            bench(arguments)


if __name__ == "__main__":
    main()
