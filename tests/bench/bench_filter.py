"""The filter beside its peers, in one run. Every round trip is checked.

./run bench filter [SECTION...] [--data FOLDER] [--baseline COMMIT] [--plot FILE] [--arrays]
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
from arrays import MIB, chunk_shape, load_arrays, load_fields, numeric  # noqa: E402
from baseline import Baseline  # noqa: E402
from contenders import (  # noqa: E402
    PRIORITIES,
    Filter,
    Library,
    Result,
    bounded_libraries,
    hdf5_filters,
    libraries,
    ours,
    race,
)

import hcompress  # noqa: E402

GZIP, BLOSC, BITSHUFFLE = "shuffle + gzip 4", "Blosc lz4", "bitshuffle + lz4"
FAST, BALANCED, ARCHIVE = (f"hcompress {priority}" for priority in PRIORITIES)


def mean(results):
    results = list(results)
    return Result(*(geometric_mean(getattr(r, what) for r in results) for what in ("ratio", "write", "read")))


def means_of(by_array):
    """Each contender's, over the arrays that it takes."""
    names = dict.fromkeys(name for row in by_array.values() for name in row)
    return {name: mean(row[name] for row in by_array.values() if name in row) for name in names}


def print_table(title, means, by_array=None):
    """With `by_array`, the mean, which a few very compressible arrays pull up, has the median beside it, and the worst:
    the least share, on any array, of the best ratio in the table."""
    header = [
        "Contender",
        "Ratio",
        *(["Median ratio", "Worst, of the best"] if by_array else []),
        "Write MB/s",
        "Read MB/s",
    ]
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name, result in means.items():
        spread = ""
        if by_array:
            rows = [row for row in by_array.values() if name in row]
            worst = min(row[name].ratio / max(other.ratio for other in row.values()) for row in rows)
            spread = f" {median(row[name].ratio for row in rows):.2f} | {worst:.2f} |"
            name += "" if len(rows) == len(by_array) else f", on {len(rows)} arrays"
        print(f"| {name} | {result.ratio:.2f} |{spread} {result.write:,.0f} | {result.read:,.0f} |")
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
    filters, others, fields = hdf5_filters(), libraries(), load_fields(arguments.data)
    contenders = ours()
    if arguments.baseline:
        baseline = Baseline(arguments.baseline)
        contenders |= {f"{arguments.baseline} {priority}": baseline.contender(priority) for priority in PRIORITIES}
    contenders |= {"no filter": Filter({}), **filters, **others}
    arrays = arrays | fields
    everything = {name: race(contenders, a, chunk_shape(a), arguments.rounds) for name, a in arrays.items()}
    by_array = {name: everything[name] for name in numeric(arrays)}
    means = means_of(by_array)

    def best_of(row, names):
        return max((row[name].ratio, name) for name in names if name in row)

    if arguments.arrays:
        print("\n| Array | fast | balanced | archive | Blosc lz4 | best peer |\n|---|---|---|---|---|---|")
        for name, row in everything.items():
            best = best_of(row, filters | others)[1]
            ratios = " | ".join(f"{row[contender].ratio:.2f}" for contender in (FAST, BALANCED, ARCHIVE, BLOSC, best))
            print(f"| {name} | {ratios} ({best}) |")
    print_table(f"{len(by_array)} numeric arrays, chunks of up to 1 MiB, one thread, geometric means", means, by_array)
    of_fields = means_of({name: by_array[name] for name in fields})
    if fields:
        print_table(f"The {len(fields)} fields among them", of_fields, {name: by_array[name] for name in fields})
    gains = [row[BALANCED].ratio / row[GZIP].ratio for row in by_array.values()]
    print(f"{BALANCED}, ratio over {GZIP}: geometric mean {geometric_mean(gains):.2f}, median {median(gains):.2f}")
    best_filter, best_peer = (
        geometric_mean(best_of(row, names)[0] for row in by_array.values()) for names in (filters, filters | others)
    )
    print(f"Best ratio picked for each array: {best_filter:.2f} of the HDF5 filters, {best_peer:.2f} of all peers\n")

    def versus(name, what, peer, least, among=means, where=""):
        if peer in among:
            target(f"{name}, {what} over {peer}{where}", getattr(among[name], what) / getattr(among[peer], what), least)

    def at_worst(name, names, least):
        share, array, peer = min(
            (row[name].ratio / best_of(row, names)[0], array, best_of(row, names)[1])
            for array, row in everything.items()
        )
        target(f"{name}, ratio at worst ({array}, over {peer})", share, least)

    for what, least in (("ratio", 1.2), ("write", 1), ("read", 1)):
        versus(FAST, what, BLOSC, least)
    at_worst(FAST, (BLOSC, BITSHUFFLE), 0.98)
    target(f"{BALANCED}, ratio over the best filter for each array", means[BALANCED].ratio / best_filter, 1.05)
    versus(BALANCED, "write", GZIP, 5)
    at_worst(BALANCED, (GZIP,), 0.97)
    at_worst(ARCHIVE, filters | others, 0.97)
    versus(ARCHIVE, "write", "gzip 4", 1)
    versus(ARCHIVE, "read", "gzip 4", 0.333)
    for what, least in (("ratio", 1.04), ("write", 1), ("read", 1)):
        versus(BALANCED, what, f"{arguments.baseline} balanced", least)
    versus(BALANCED, "ratio", f"{arguments.baseline} balanced", 1.1, of_fields, " on the fields")
    versus(ARCHIVE, "ratio", f"{arguments.baseline} archive", 1.07)
    noise = np.random.default_rng(0).integers(0, 256, 4 * MIB, np.uint8)
    growth = max(1 / result.ratio for result in race(ours(), noise, (MIB,), 1).values())
    target("growth of random bytes, in percent", 100 * (growth - 1), most=0.1)
    if arguments.plot:
        draw(
            {
                name: means[name]
                for name in (*ours(), *filters, *others)
                if all(name in row for row in by_array.values())
            },
            arguments.plot,
        )


def counts(_, arguments):
    """Photons in the pixels of a detector, at several mean rates."""
    random = np.random.default_rng(0)
    frames = {f"rate {rate}": random.poisson(rate, (16, 512, 512)).astype("u4") for rate in (0.01, 0.1, 1, 10)}
    frames |= {name: array for name, array in load_fields(arguments.data).items() if name.startswith("pilatus")}
    contenders = {FAST: ours()[FAST], BALANCED: ours()[BALANCED], BITSHUFFLE: hdf5_filters()[BITSHUFFLE]}
    for name, array in frames.items():
        results = race(contenders, array, chunk_shape(array), arguments.rounds)
        print_table(f"Detector counts, {name}", results)
        for what in ("ratio", "write", "read"):
            target(
                f"{FAST}, {what} over {BITSHUFFLE}",
                getattr(results[FAST], what) / getattr(results[BITSHUFFLE], what),
                1,
            )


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
    whole = "hcompress.compress archive"
    arrays = arrays | load_fields(arguments.data)
    # NaN makes SZ3 crash.
    floats = {n: a for n, a in arrays.items() if a.dtype in (np.float32, np.float64) and np.isfinite(a).all()}
    floats = {name: array for name, array in floats.items() if range_of(array) > 0}
    for share in (1e-2, 1e-3, 1e-4):
        rows = {}
        for name, array in floats.items():
            bound = share * range_of(array)
            options = {f"hcompress {priority}": hcompress.Filter(priority, abs_error=bound) for priority in PRIORITIES}
            options["ZFP"] = hdf5plugin.Zfp(accuracy=bound)
            contenders = {who: Filter({**given}, lossy=True, clock=time.process_time) for who, given in options.items()}
            rows[name] = race(contenders | bounded_libraries(array, bound), array, chunk_shape(array), arguments.rounds)
            for contender, result in rows[name].items():
                if result.error > bound and contender.startswith("hcompress"):
                    raise SystemExit(f"{contender} broke the bound on {name}")
                if result.error > 1.001 * bound:
                    print(f"{contender} is off by {result.error / bound:.3g} times the bound on {name}")
        means = means_of(rows)
        if arguments.arrays:
            print(f"\n| Array | {' | '.join(means)} |\n|---|{'---|' * len(means)}")
            for name, row in rows.items():
                print(f"| {name} | {' | '.join(f'{row[who].ratio:.1f}' if who in row else '' for who in means)} |")
        title = f"{len(rows)} float arrays, abs_error of {share} of the range, one thread, geometric means"
        print_table(title, means, rows)
        best = {name: max(row[peer].ratio for peer in ("SZ3", "SPERR") if peer in row) for name, row in rows.items()}
        gains = {name: row[whole].ratio / best[name] for name, row in rows.items()}
        middle = median(best.values())
        print(f"The better of SZ3 and SPERR for each array: {geometric_mean(best.values()):.2f}, median {middle:.2f}")
        target(f"{whole}, ratio over that", geometric_mean(gains.values()), 1)
        target(f"{whole}, ratio over that at worst ({min(gains, key=gains.get)})", min(gains.values()), 0.8)
        target(f"{BALANCED}, write over ZFP", means[BALANCED].write / means["ZFP"].write, 1)


def main():
    sections = {section.__name__: section for section in (peers, counts, small, large, primacy, lossy)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(sections)}; by default all")
    parser.add_argument("--data", type=Path, help="a folder of HDF5 files, of which the largest datasets are taken")
    parser.add_argument("--baseline", metavar="COMMIT", help="build that commit's filter too, and compare with it")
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
