"""`hcompress repack` of a real tree beside nccopy, of many small files, and of one file with many small objects."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from arrays import MIB
from jobs import print_table

from hcompress._archive.file.opening import is_data


def timed(*command: object) -> tuple[float, float]:
    """The seconds, and the MiB of the largest process."""
    start = time.monotonic()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.monotonic() - start, usage.ru_maxrss / 1024


def real(tree: Path, work: Path) -> None:
    names = [
        path.relative_to(tree) for path in tree.rglob("*") if path.is_file() and not path.is_symlink() and is_data(path)
    ]
    for name in names:
        (work / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (work / "data" / name).write_bytes((tree / name).read_bytes())
    os.sync()
    theirs = sum(timed("nccopy", "-d4", "-s", tree / name, work / f"{n}.nc")[0] for n, name in enumerate(names))
    os.sync()
    alone, whole = (
        timed("hcompress", "repack", one, work / out)[0] for one, out in ((work / "data", "alone"), (tree, "whole"))
    )
    timed("hcompress", "compare", tree, work / "whole")
    advice = json.loads(subprocess.check_output(["hcompress", "advise", tree, "--json"]))
    size = sum((work / "whole" / name).stat().st_size for name in names) / 1e6
    rows = [
        ["as they are", sum((tree / name).stat().st_size for name in names) / 1e6, None],
        ["nccopy -d4 -s, one after another", sum(path.stat().st_size for path in work.glob("*.nc")) / 1e6, theirs],
        ["hcompress repack", size, alone],
        ["the same, copying the other files too", size, whole],
        [
            "what advise predicts",
            next(one["bytes"] for one in advice["predictions"] if one["name"] == "balanced") / 1e6,
            None,
        ],
    ]
    print_table(f"The {len(names)} NetCDF and HDF5 files of {tree.name}:", ["", "MB", "Seconds"], rows)


def many(counts: list[int], work: Path) -> None:
    values, rows = np.random.default_rng(0).normal(size=8192).cumsum().astype("f4"), []
    with h5py.File(work / "one.h5", "w") as file:
        file["x"] = values
    for count in counts:
        for number in range(count):
            (folder := work / f"{count}/{number // 100}").mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.h5").write_bytes((work / "one.h5").read_bytes())
        seconds, memory = timed("hcompress", "repack", work / str(count), work / f"out{count}")
        rows.append([count, seconds, 1000 * seconds / count, round(memory)])
    print_table("Files of 32 KiB:", ["Files", "Seconds", "ms for each", "MiB"], rows)


def objects(work: Path) -> None:
    rows = []
    for size in (1 << 10, 16 << 10):
        with h5py.File(work / "objects.h5", "w") as file:
            for number in range(2000):
                file[f"{number // 50}/{number}"] = (
                    np.random.default_rng(number).normal(size=size // 4).cumsum().astype("f4")
                )
                file[f"{number // 50}/{number}"].attrs["step"] = number
        commands = [("hcompress", "repack", "--force"), ("h5repack", "-f", "SHUF", "-f", "GZIP=4")]
        runs = [[timed(*command, work / "objects.h5", work / "out.h5")[0] for command in commands] for _ in range(3)]
        rows.append([f"{size / MIB * 1024:.0f} KiB", *map(statistics.median, zip(*runs, strict=True))])
    print_table("One file of 2,000 datasets:", ["Each", "hcompress repack s", "h5repack s"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench tree", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="of real, many and objects; by default all")
    parser.add_argument("--tree", type=Path, help="for `real`, such as Debian's ferret-datasets and libncarg-data")
    parser.add_argument("--files", type=int, nargs="+", default=[1000, 10_000], help="for `many`")
    arguments = parser.parse_args()
    parts = {"many": lambda work: many(arguments.files, work), "objects": objects}
    if arguments.tree:
        parts["real"] = lambda work: real(arguments.tree, work)
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"no part named {', '.join(unknown)}; `real` needs --tree")
    for name in arguments.parts or parts:
        with tempfile.TemporaryDirectory() as work:
            parts[name](Path(work))


if __name__ == "__main__":
    main()
