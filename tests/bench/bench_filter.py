"""The filter beside its peers, in one run. Every round trip is checked.

./run bench filter [SECTION...] [--data FOLDER] [--plot FILE] [--arrays]
"""

import argparse
import os
import resource
import subprocess
import sys
import time
import zlib
from pathlib import Path
from statistics import geometric_mean, median

# Before the imports: the libraries read these when they load, and idle BLAS threads spin.
for variable in ("HCOMPRESS_THREADS", "BLOSC_NTHREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"

import hdf5plugin  # noqa: E402
import numpy as np  # noqa: E402
from arrays import MIB, chunk_shape, load_arrays, numeric  # noqa: E402
from contenders import PRIORITIES, Filter, Library, Result, hdf5_filters, libraries, ours, race  # noqa: E402

import hcompress  # noqa: E402

GZIP = "shuffle + gzip 4"
FAST, BALANCED, ARCHIVE = (f"hcompress {priority}" for priority in PRIORITIES)


def mean(results):
    results = list(results)
    return Result(*(geometric_mean(getattr(r, what) for r in results) for what in ("ratio", "write", "read")))


def means_of(by_array):
    """For the contenders that ran on every array."""
    rows = list(by_array.values())
    return {name: mean(row[name] for row in rows) for name in rows[0] if all(name in row for row in rows)}


def print_table(title, means, by_array=None):
    """With `by_array`, the median ratio stands beside the mean, which a few very compressible arrays pull up."""
    header = ["Contender", "Ratio", *(["Median ratio"] if by_array else []), "Write MB/s", "Read MB/s"]
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name, result in means.items():
        middle = f" {median(row[name].ratio for row in by_array.values()):.2f} |" if by_array else ""
        print(f"| {name} | {result.ratio:.2f} |{middle} {result.write:,.0f} | {result.read:,.0f} |")
    print()


def target(what, figure, least=None, most=None):
    met = figure >= least if most is None else figure <= most
    bound = f"at least {least}" if most is None else f"at most {most}"
    print(f"{'met   ' if met else 'MISSED'}  {what}: {figure:.4g} ({bound})")


def draw(means, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(12, 4.8), sharey=True, layout="constrained")
    for panel, speed in zip(panels, ("write", "read"), strict=True):
        for name, result in means.items():
            if name == "no filter":
                continue
            colour = "tab:red" if name.startswith("hcompress") else "tab:gray"
            point = (getattr(result, speed), result.ratio)
            panel.plot(*point, "o", color=colour)
            panel.annotate(name, point, (0, 4), textcoords="offset points", ha="center", fontsize=7.5, color=colour)
        panel.set(xscale="log", xlabel=f"{speed} speed, MB/s")
        panel.margins(0.1)
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("compression ratio")
    figure.savefig(path, dpi=100)


def peers(arrays, arguments):
    filters, others = hdf5_filters(), libraries()
    contenders = {**ours(), "no filter": Filter({}), **filters, **others}
    everything = {name: race(contenders, a, chunk_shape(a), arguments.rounds) for name, a in arrays.items()}
    by_array = {name: everything[name] for name in numeric(arrays)}
    means = means_of(by_array)

    def best_of(names):
        return geometric_mean(max(row[name].ratio for name in names if name in row) for row in by_array.values())

    if arguments.arrays:
        print("\n| Array | fast | balanced | archive | shuffle + gzip 4 | best peer |\n|---|---|---|---|---|---|")
        for name, row in everything.items():
            best = max((peer for peer in row if peer not in (FAST, BALANCED, ARCHIVE)), key=lambda p: row[p].ratio)
            ratios = " | ".join(f"{row[contender].ratio:.2f}" for contender in (FAST, BALANCED, ARCHIVE, GZIP, best))
            print(f"| {name} | {ratios} ({best}) |")
    print_table(f"{len(by_array)} numeric arrays, chunks of up to 1 MiB, one thread, geometric means", means, by_array)
    gains = [row[BALANCED].ratio / row[GZIP].ratio for row in by_array.values()]
    print(f"{BALANCED}, ratio over {GZIP}: geometric mean {geometric_mean(gains):.2f}, median {median(gains):.2f}")
    best_filter, best_peer = best_of(filters), best_of({**filters, **others})
    print(f"Best ratio picked for each array: {best_filter:.2f} of the HDF5 filters, {best_peer:.2f} of all peers\n")

    def versus(name, what, peer, least):
        if peer in means:
            target(f"{name}, {what} over {peer}", getattr(means[name], what) / getattr(means[peer], what), least)

    versus(FAST, "ratio", "Blosc lz4", 1.1)
    versus(FAST, "write", "Blosc lz4", 1)
    versus(FAST, "read", "Blosc lz4", 0.9)
    target(f"{BALANCED}, ratio over the best filter for each array", means[BALANCED].ratio / best_filter, 1.05)
    versus(BALANCED, "ratio", "pcodec", 1.05)
    versus(BALANCED, "write", "Blosc zstd 1", 1)
    versus(BALANCED, "read", "Blosc zstd 5", 1)
    versus(BALANCED, "ratio", GZIP, 1)
    versus(BALANCED, "write", GZIP, 5)
    target(f"{ARCHIVE}, ratio over the best peer for each array", means[ARCHIVE].ratio / best_peer, 1.05)
    versus(ARCHIVE, "write", "shuffle + zstd 19", 4)
    versus(ARCHIVE, "read", "shuffle + bzip2", 3)
    size, worst = max((row[GZIP].ratio / row[BALANCED].ratio, name) for name, row in everything.items())
    target(f"{BALANCED}, size over {GZIP} at worst ({worst})", size, most=1.03)
    noise = np.random.default_rng(0).integers(0, 256, 4 * MIB, np.uint8)
    growth = max(1 / result.ratio for result in race(ours(), noise, (MIB,), 1).values())
    target("growth of random bytes, in percent", 100 * (growth - 1), most=0.1)
    if arguments.plot:
        draw(means, arguments.plot)


def small(arrays, arguments):
    contenders = {**ours(), GZIP: hdf5_filters()[GZIP]}
    del contenders[ARCHIVE]
    rows = {name: race(contenders, a, chunk_shape(a, 8192), arguments.rounds) for name, a in numeric(arrays).items()}
    means = means_of(rows)
    print_table("Chunks of up to 8 KiB", means)
    target(f"{BALANCED}, ratio over {GZIP}", means[BALANCED].ratio / means[GZIP].ratio, 1)
    target(f"{BALANCED}, write over {GZIP}", means[BALANCED].write / means[GZIP].write, 4)


def large_array(arrays):
    """One 32 MiB chunk of the float32 arrays end to end. Slabs are coded alone, so repeating them flatters nothing."""
    floats = [a.ravel() for a in arrays.values() if a.dtype == np.float32] or [next(iter(arrays.values())).ravel()]
    return np.resize(np.concatenate(floats), 32 * MIB // floats[0].itemsize)


def large(arrays, arguments):
    array = large_array(arrays)
    buffers = Library(hcompress.compress, hcompress.decompress)
    contenders = {"no filter": Filter({}), BALANCED: ours()[BALANCED], "hcompress.compress": buffers}
    results = {}
    for threads in (2, 1):
        os.environ["HCOMPRESS_THREADS"] = str(threads)
        results[threads] = race(contenders, array, array.shape, 2 * arguments.rounds)
    rows = {f"{name}, {n} thread(s)": results[n][name] for name in contenders for n in (1, 2)}
    del rows["no filter, 2 thread(s)"]
    print_table("One chunk of 32 MiB", rows)
    for what in ("write", "read"):
        one, two = (getattr(results[threads][BALANCED], what) for threads in (1, 2))
        target(f"{what} through h5py, two threads over one", two / one, 1.6)
    # In a process of its own, whose peak nothing else has raised.
    child = subprocess.run([sys.executable, __file__, "--peak"], input=array.tobytes(), capture_output=True, check=True)
    target("extra memory on two threads, HDF5's own included, in chunks", int(child.stdout) / array.nbytes, most=3)


def print_peak():
    import tempfile

    import h5py

    os.environ["HCOMPRESS_THREADS"] = "2"
    array = np.empty(8 * MIB, np.float32)
    sys.stdin.buffer.readinto(array)
    with tempfile.TemporaryDirectory() as folder, h5py.File(Path(folder) / "peak.h5", "w", rdcc_nbytes=0) as file:
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak, which a child inherits
        before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
        file.create_dataset("data", data=array, chunks=array.shape, **hcompress.Filter()).read_direct(array)
        print(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 - before)


def primacy(arrays, arguments):
    """As in the paper: zlib alone against PRIMACY in front of zlib, on chunks of 3 MB, called as libraries."""

    def pinned(codec):
        return Library(lambda c: hcompress.compress(c, transform="primacy", codec=codec), hcompress.decompress)

    contenders = {
        "zlib 4": Library(lambda chunk: zlib.compress(chunk, 4), zlib.decompress),
        "primacy + zlib 4": pinned("zlib"),
        "primacy + ans": pinned("ans"),
    }
    doubles = {name: array for name, array in arrays.items() if array.dtype == np.float64}
    if not doubles:
        print("\nNo float64 arrays for the PRIMACY comparison.")
        return
    means = means_of({n: race(contenders, a, chunk_shape(a, 3_000_000), arguments.rounds) for n, a in doubles.items()})
    print_table(f"PRIMACY on the {len(doubles)} float64 arrays", means)
    alone, mapped = means["zlib 4"], means["primacy + zlib 4"]
    print(
        f"Over zlib: {mapped.ratio / alone.ratio - 1:+.0%} in ratio, {mapped.write / alone.write:.1f} times the write"
        f" speed, {mapped.read / alone.read:.1f} times the read speed (the paper: +13%, and 3 to 4 times)"
    )


def range_of(array):
    """Without a fill value: an extreme that lies a thousand ranges from the rest."""
    levels = np.unique(array).astype(np.float64)
    for rest in (levels[1:], levels[:-1]):
        if rest.size > 1 and np.ptp(levels) > 1000 * np.ptp(rest):
            return np.ptp(rest)
    return np.ptp(levels)


def lossy(arrays, arguments):
    """The same absolute bound for all, as a share of each array's range. Nobody is told of fill values."""
    # NaN makes the SZ3 plugin crash.
    floats = {n: a for n, a in arrays.items() if a.dtype in (np.float32, np.float64) and np.isfinite(a).all()}
    floats = {name: array for name, array in floats.items() if range_of(array) > 0}
    for share in (1e-2, 1e-4):
        rows = {}
        for name, array in floats.items():
            bound = share * range_of(array)
            options = {f"hcompress {priority}": hcompress.Filter(priority, abs_error=bound) for priority in PRIORITIES}
            options |= {"SZ3": hdf5plugin.SZ3(absolute=bound), "ZFP": hdf5plugin.Zfp(accuracy=bound)}
            contenders = {who: Filter({**given}, lossy=True, clock=time.process_time) for who, given in options.items()}
            rows[name] = race(contenders, array, chunk_shape(array), arguments.rounds)
            for contender, result in rows[name].items():
                if result.error > bound and contender.startswith("hcompress"):
                    raise SystemExit(f"{contender} broke the bound on {name}")
                if result.error > bound:
                    print(f"{contender} is off by {result.error / bound:.3g} times the bound on {name}")
        means = means_of(rows)
        if arguments.arrays:
            print(f"\n| Array | {' | '.join(means)} |\n|---|{'---|' * len(means)}")
            for name, row in rows.items():
                print(f"| {name} | {' | '.join(f'{result.ratio:.1f}' for result in row.values())} |")
        title = f"{len(rows)} float arrays, abs_error of {share} of the range, one thread, geometric means"
        print_table(title, means, rows)
        target(f"{BALANCED}, ratio over SZ3", means[BALANCED].ratio / means["SZ3"].ratio, 1)
        target(f"{BALANCED}, write over ZFP", means[BALANCED].write / means["ZFP"].write, 1)
        ratio, worst = min((row[BALANCED].ratio / row["SZ3"].ratio, name) for name, row in rows.items())
        target(f"{BALANCED}, ratio over SZ3 at worst ({worst})", ratio, 0.5)


def main():
    sections = {section.__name__: section for section in (peers, small, large, primacy, lossy)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(sections)}; by default all")
    parser.add_argument("--data", type=Path, help="a folder of HDF5 files, of which the largest datasets are taken")
    parser.add_argument("--rounds", type=int, default=5, help="the best of this many counts")
    parser.add_argument("--plot", type=Path, help="draw ratio against speed into this file")
    parser.add_argument("--arrays", action="store_true", help="also list each array's ratios")
    parser.add_argument("--peak", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no section is called {unknown.pop()}")
    if arguments.peak:
        return print_peak()
    arrays = load_arrays(arguments.data)
    for name in arguments.sections or sections:
        sections[name](arrays, arguments)


if __name__ == "__main__":
    main()
