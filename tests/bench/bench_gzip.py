"""Standard gzip through the connector, beside plain HDF5, h5repack and nccopy. Every run checks its values."""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from arrays import CORPUS, MIB, load_arrays, numeric

PLAIN = {"HDF5_PLUGIN_PATH": "/nonexistent"}
MPI_BYTES_A_RANK = 128 * MIB


def connector(threads: int) -> dict[str, str]:
    return {"HDF5_VOL_CONNECTOR": "hcompress", "HCOMPRESS_THREADS": str(threads)}


def sync(path: Path) -> None:
    for name in (path, path.parent):
        descriptor = os.open(name, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def require_same(read: np.ndarray, values: np.ndarray) -> None:
    if read.tobytes() != values.tobytes():
        sys.exit("the values that were read differ from those written")


def timed_write(path: Path, values: np.ndarray, level: int) -> float:
    path.unlink(missing_ok=True)
    start = time.perf_counter()
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values, shuffle=True, compression="gzip", compression_opts=level)
    sync(path)
    return time.perf_counter() - start


def timed_read(path: Path, values: np.ndarray) -> float:
    start = time.perf_counter()
    with h5py.File(path) as file:
        read = file["x"][...]
    seconds = time.perf_counter() - start
    require_same(read, values)
    return seconds


def program(folder: str, label: str, level: str) -> None:
    """The h5py program. For each array: its times to write, to read that and to read plain HDF5's, and the size."""
    results = {}
    for name, values in pickle.loads(Path(folder, "arrays").read_bytes()).items():
        own, plain = Path(folder, f"{label}-{name}.h5"), Path(folder, f"plain-{name}.h5")
        runs = [
            (timed_write(own, values, int(level)), timed_read(own, values), timed_read(plain, values)) for _ in range(3)
        ]
        results[name] = [*np.median(runs, axis=0), own.stat().st_size]
    print(json.dumps(results))


def run_self(variables: dict[str, str], *arguments: object, launcher: tuple[str, ...] = ()) -> object:
    command = [*launcher, sys.executable, __file__, "--as", *map(str, arguments)]
    return json.loads(subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True).stdout)


def h5py_program(folder: Path, arrays: dict[str, np.ndarray], options: argparse.Namespace) -> None:
    (folder / "arrays").write_bytes(pickle.dumps(arrays))
    raw = np.array([values.nbytes for values in arrays.values()])
    print(f"{len(arrays)} arrays, each in a file of its own: geometric means, against plain HDF5")
    for level in options.levels:
        contenders = {"plain": PLAIN, "2": connector(2), "1": connector(1)}
        rounds = [
            [list(run_self(env, "program", folder, label, level).values()) for label, env in contenders.items()]
            for _ in range(options.repeats)
        ]
        plain, *by_threads = np.median(rounds, axis=0)
        speeds = np.exp(np.log(raw[:, None] / plain[:, :2]).mean(axis=0)) / 1e6
        print(f"level {level}: plain HDF5 writes {speeds[0]:.0f} MB/s and reads {speeds[1]:.0f} MB/s")
        for threads, ours in zip(("2", "1"), by_threads, strict=True):
            for name, values in arrays.items():
                timed_read(folder / f"{threads}-{name}.h5", values)  # with zlib
            gains = plain / ours
            write, read, read_plain, size = np.exp(np.log(gains).mean(axis=0))
            print(
                f"  {threads} thread(s): write {write:.1f}x (least {gains[:, 0].min():.1f}), read {read:.1f}x, read of "
                f"plain HDF5's files {read_plain:.1f}x, "
                f"size {1 / size - 1:+.1%} (most {1 / gains[:, 3].min() - 1:+.0%})"
            )
            for name, row in zip(arrays if options.verbose else (), gains, strict=False):
                print(f"    {name:34} {row[0]:5.1f}x {row[1]:5.1f}x {row[2]:5.1f}x {1 / row[3] - 1:+6.1%}")


def repack(folder: Path, arrays: dict[str, np.ndarray], options: argparse.Namespace) -> None:
    arrays = numeric(arrays)
    repack_file(folder, {f"{name}_{copy}": values for name, values in arrays.items() for copy in range(4)}, options)
    repack_file(folder, {name: np.concatenate([values] * options.copies) for name, values in arrays.items()}, options)


def repack_file(folder: Path, variables: dict[str, np.ndarray], options: argparse.Namespace) -> None:
    import netCDF4

    source, output = folder / "source.nc", folder / "output.nc"
    with netCDF4.Dataset(source, "w") as file:
        for name, values in variables.items():
            axes = [file.createDimension(f"{name}_{axis}", length) for axis, length in enumerate(values.shape)]
            file.createVariable(name, values.dtype.newbyteorder("="), axes, fill_value=False)[...] = values
    commands = {
        "hcompress repack": ["hcompress", "repack", "--to", "gzip", source, output],
        "h5repack": ["h5repack", "-f", "SHUF", "-f", "GZIP=4", source, output],
        "nccopy": ["nccopy", "-s", "-d", "4", source, output],
    }
    times, sizes = {name: [] for name in commands}, {}
    for _ in range(options.repeats):
        for name, command in commands.items():
            output.unlink(missing_ok=True)
            os.sync()
            start = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"HCOMPRESS_THREADS": "2"})
            sync(output)
            times[name].append(time.perf_counter() - start)
            sizes[name] = output.stat().st_size
            with h5py.File(output) as file:
                for variable, values in variables.items():
                    assert file[variable].compression == "gzip"
                    require_same(file[variable][...].astype(values.dtype), values)
    print(f"a NetCDF-4 file of {source.stat().st_size / 1e6:.0f} MB in {len(variables)} variables, to gzip:")
    ours = np.median(times["hcompress repack"])
    for name, seconds in times.items():
        print(f"  {name:17} {np.median(seconds):6.2f} s ({np.median(seconds) / ours:.1f}x) {sizes[name] / 1e6:7.1f} MB")


def rank_program(folder: str, mode: str) -> None:
    from mpi4py import MPI

    world, path = MPI.COMM_WORLD, Path(folder, "ranks.h5")
    values = np.roll(np.load(Path(folder, "floats.npy")), world.rank * 12345)
    world.Barrier()
    start = time.perf_counter()
    with h5py.File(path, "w", driver="mpio", comm=world) as file:
        filters = {"chunks": (1, MIB // 4), "shuffle": True, "compression": "gzip", "compression_opts": 4}
        dataset = file.create_dataset("x", (world.size, values.size), "f4", **filters)
        if mode == "collective":
            with dataset.collective:
                dataset[world.rank] = values
        else:
            dataset[world.rank] = values
    sync(path)
    seconds = world.allreduce(time.perf_counter() - start, MPI.MAX)
    if world.rank == 0:
        print(seconds)


def mpi(folder: Path, arrays: dict[str, np.ndarray], options: argparse.Namespace) -> None:
    floats = np.concatenate([values.ravel() for values in arrays.values() if values.dtype == "f4"])
    floats = np.resize(floats, MPI_BYTES_A_RANK // 4)
    np.save(folder / "floats.npy", floats)
    contenders = [("plain HDF5", PLAIN, "collective")]
    contenders += [("connector", connector(1), mode) for mode in ("collective", "independent")]
    times, sizes = [[] for _ in contenders], []
    for _ in range(options.repeats):
        for (_, variables, mode), seconds in zip(contenders, times, strict=True):
            (folder / "ranks.h5").unlink(missing_ok=True)
            seconds.append(run_self(variables, "rank", folder, mode, launcher=("mpirun", "-n", "2")))
            sizes.append((folder / "ranks.h5").stat().st_size)
            with h5py.File(folder / "ranks.h5") as file:
                require_same(file["x"][...], np.stack([floats, np.roll(floats, 12345)]))
    print(f"2 ranks, {MPI_BYTES_A_RANK // MIB} MiB each, one thread each:")
    for (name, _, mode), seconds, size in zip(contenders, np.median(times, axis=1), sizes, strict=False):
        print(f"  {name}, {mode}: {seconds:.2f} s ({np.median(times[0]) / seconds:.1f}x), {size / 1e6:.1f} MB")


def main() -> None:
    parts = {"h5py": h5py_program, "repack": repack, "mpi": mpi}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--arrays", type=Path, help="a folder of HDF5 files, in place of the corpus")
    parser.add_argument("--directory", type=Path, help="where to write")
    parser.add_argument("--levels", type=int, nargs="+", default=[4, 1, 9])
    parser.add_argument("--copies", type=int, default=12, help="of each array in the larger file to repack")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--verbose", action="store_true", help="a line for each array")
    options = parser.parse_args()
    arrays = load_arrays(options.arrays)
    if not options.arrays and (CORPUS / "fields").is_dir():
        arrays |= load_arrays(CORPUS / "fields")
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory(dir=options.directory) as folder:
            parts[name](Path(folder), arrays, options)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as"]:
        {"program": program, "rank": rank_program}[sys.argv[2]](*sys.argv[3:])
    else:
        main()
