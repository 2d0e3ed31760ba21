"""VPIC-IO and BD-CATS-IO on the reference hierarchy, in the HCompress paper's four set-ups. Every value is checked."""

import argparse
import functools
import os
import statistics
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import h5py
import hdf5plugin
from arrays import MIB, load_arrays
from hierarchy import RATES, Hierarchy
from jobs import Workload, drain, memory_in_flight, print_table

FULL_SIZE = 640
SPEED_UPS = {"BASE": 12, "STWC": 7, "MTNC": 2}
DEFAULT_MODE = "HC-close"  # HC with `drain: close`, which is what a user gets without a configuration
DEFAULT_SPEED_UPS = {"BASE": 6, "STWC": 3}
RATIO_FOR_SPEED_UPS = 1.5
MARGIN = 1.15


def filter_options(*filters: object) -> tuple[str, ...]:
    """Each is vpic_io's own text, or one of hdf5plugin's."""
    texts = (f if isinstance(f, str) else ",".join(map(str, (f.filter_id, *f.filter_options))) for f in filters)
    return tuple(word for text in texts for word in ("--filter", text))


SHUFFLE = "2"
PEERS = {
    "Blosc lz4": filter_options(hdf5plugin.Blosc("lz4", 5)),
    "Blosc zstd 1": filter_options(hdf5plugin.Blosc("zstd", 1)),
    "Blosc zstd 5": filter_options(hdf5plugin.Blosc("zstd", 5)),
    "bitshuffle + lz4": filter_options(hdf5plugin.Bitshuffle(cname="lz4")),
    "bitshuffle + zstd 3": filter_options(hdf5plugin.Bitshuffle(cname="zstd", clevel=3)),
    "shuffle + zstd 1": filter_options(SHUFFLE, hdf5plugin.Zstd(1)),
    "shuffle + zstd 3": filter_options(SHUFFLE, hdf5plugin.Zstd(3)),
    "shuffle + gzip 4": filter_options(SHUFFLE, "1,4"),
}


@dataclass
class Result:
    """Times are in seconds."""

    raw_bytes: int
    stored_bytes: int
    write: float
    durable: float
    allowed: float  # for the write
    read: float = 0
    in_flight: int | None = None
    note: str = ""
    tiers: dict[str, int] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        return self.raw_bytes / self.stored_bytes

    @property
    def visible(self) -> float:
        return self.write + self.read


def stored_bytes_of(workload: Workload, path: Path, hierarchy: Hierarchy) -> int:
    workload.check(path)
    with h5py.File(path) as file:
        stored = sum(dataset.id.get_storage_size() for step in file.values() for dataset in step.values())
    if hierarchy.traffic("destination")[1] < stored:
        raise SystemExit("data reached the destination without being slowed")
    return stored


@functools.cache
def run_direct(workload: Workload, filters: tuple[str, ...] = (), read: bool = False) -> Result:
    with Hierarchy(workload.raw_bytes) as hierarchy:
        path = hierarchy.destination / "particles.h5"
        written = workload.write(path, hierarchy.plain(), "--sync", *filters)
        reading = workload.read(path, hierarchy.plain()).visible if read else 0
        stored = stored_bytes_of(workload, path, hierarchy)
        allowed = stored / RATES["destination"]
        return Result(workload.raw_bytes, stored, written.visible, written.closed, allowed, reading)


@functools.cache
def best_peer(workload: Workload) -> str:
    """The one that writes a single step in the shortest time."""
    trials = {name: run_direct(replace(workload, steps=1), filters) for name, filters in PEERS.items()}
    rows = [(name, trial.ratio, trial.write) for name, trial in trials.items()]
    print_table("STWC's candidates, on one step:", ["Filter", "Ratio", "Visible s"], rows)
    return min(trials, key=lambda name: trials[name].write)


def run_tiered(workload: Workload, mode: str, in_flight: int, **settings: object) -> Result:
    with Hierarchy(workload.raw_bytes, ranks=workload.ranks, in_flight=in_flight) as hierarchy:
        path = hierarchy.destination / "particles.h5"
        environment = hierarchy.connector(drain=mode, **settings)
        written = workload.write(path, environment)
        tiers: dict[str, int] = {}
        for use in (use for report in hierarchy.reports() for use in report["tiers"]):
            tiers[use["name"]] = tiers.get(use["name"], 0) + use["stored_bytes"]
        if not any(tiers.values()):
            raise SystemExit("the connector staged nothing")
        reading, durable = 0.0, written.closed if mode == "close" else written.exited
        if mode == "manual":
            reading = workload.read(path, environment).visible
            durable += drain(path, hierarchy.configured())
        stored = stored_bytes_of(workload, path, hierarchy)
        result = Result(
            workload.raw_bytes, stored, written.visible, durable, hierarchy.allowed_seconds(stored), reading
        )
        return replace(result, in_flight=memory_in_flight(workload, written), tiers=tiers)


def run_within_ram(workload: Workload, mode: str, **settings: object) -> Result:
    """The RAM tier is smaller by what a rehearsal had in flight. A run that needs more than that does not count."""
    with Hierarchy(workload.raw_bytes, ranks=workload.ranks) as hierarchy:
        whole_ram = hierarchy.capacities["ram"]
        environment = hierarchy.connector(drain=mode, **settings)
        in_flight = memory_in_flight(workload, replace(workload, compute=0).write(hierarchy.root / "x.h5", environment))
    while True:
        allowance = in_flight + workload.ranks * MIB
        result = run_tiered(workload, mode, allowance, **settings)
        in_flight = result.in_flight
        if in_flight <= allowance or allowance >= whole_ram:
            return result


def judge(targets: list[tuple[str, float, str, float]]) -> None:
    def verdict(figure: float, relation: str, bound: float) -> str:
        return "met" if {"at least": figure >= bound, "at most": figure <= bound}[relation] else "**missed**"

    rows = [(what, figure, f"{rule} {bound}", verdict(figure, rule, bound)) for what, figure, rule, bound in targets]
    print_table("Targets:", ["Measure", "Figure", "Target", ""], rows)


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, scratch: Path):
        self.arguments = arguments
        self.scratch = scratch
        self.particles = Workload.of_particles(arguments.size)
        self.panels: dict[str, dict[str, Result]] = {}

    def tiered(self, workload: Workload, mode: str, **settings: object) -> Result:
        """The run with the median visible time. The direct set-ups take what the throttle says, and run once."""
        runs = [run_within_ram(workload, mode, **settings) for _ in range(self.arguments.repeats)]
        return sorted(runs, key=lambda run: run.visible)[len(runs) // 2]

    def compare(self, title: str, workload: Workload, mode: str = "background") -> dict[str, Result]:
        read = mode == "manual"

        def with_peer() -> Result:
            peer = best_peer(replace(workload, compute=0))
            return replace(run_direct(workload, PEERS[peer], read), note=f" ({peer})")

        set_ups = {
            "BASE": lambda: run_direct(workload, (), read),
            "STWC": with_peer,
            "MTNC": lambda: self.tiered(workload, mode, codec="none"),
            "HC": lambda: self.tiered(workload, mode),
        }
        if replace(workload, compute=0) == self.particles and mode == "background":
            set_ups[DEFAULT_MODE] = lambda: replace(self.tiered(workload, "close"), note=" (`drain: close`)")
        results = {name: run() for name, run in set_ups.items() if name in self.arguments.set_ups}
        header = ["Set-up", "Ratio", *(["Write s", "Read s"] if read else []), "Visible s", "Allowed s", "Durable s"]
        rows = [
            [
                *(name + r.note, r.ratio, *([r.write, r.read] if read else []), r.visible),
                *(r.allowed * (2 if read else 1), r.durable, r.in_flight and round(r.in_flight / MIB)),
                ", ".join(f"{tier} {size / MIB:.0f}" for tier, size in r.tiers.items() if size),
            ]
            for name, r in results.items()
        ]
        print_table(f"{title}, {workload}, `drain: {mode}`:", [*header, "In flight MiB", "Written to, MiB"], rows)
        self.panels[title] = results
        return results

    def compare_and_judge(self, title: str, workload: Workload, mode: str = "background") -> None:
        results = self.compare(title, workload, mode)
        if DEFAULT_MODE in results and "STWC" in results:
            figure = results[DEFAULT_MODE].durable / results["STWC"].durable
            judge([("Durable time, the default mode over STWC", figure, "at most", 1)])
        if (ours := results.get("HC")) is None:
            return
        targets = [
            (f"Visible time, {name} over HC", results[name].visible / ours.visible, "at least", least)
            for name, least in SPEED_UPS.items()
            if name in results
        ]
        if ours.ratio < RATIO_FOR_SPEED_UPS:
            figure = ours.visible / (ours.allowed * (2 if mode == "manual" else 1))
            targets.append(("HC's visible over allowed time, as its ratio is under 1.5", figure, "at most", MARGIN))
        if mode == "background":
            least_time = ours.stored_bytes / RATES["destination"]
            targets.append(
                ("HC's durable time over its bytes at 25 MB/s", ours.durable / least_time, "at most", MARGIN)
            )
            if "STWC" in results:
                targets.append(("Durable time, HC over STWC", ours.durable / results["STWC"].durable, "at most", 1))
        judge(targets)

    def write(self) -> None:
        self.compare_and_judge("VPIC-IO", self.particles)

    def workflow(self) -> None:
        self.compare_and_judge("VPIC-IO, then BD-CATS-IO", self.particles, "manual")

    def corpus(self) -> None:
        arrays = load_arrays()
        payload = self.scratch / "payload.h5"
        with h5py.File(payload, "w") as file:
            file.update(arrays)
        steps = max(1, round(10 * self.arguments.size / FULL_SIZE))
        workload = Workload(sum(array.nbytes for array in arrays.values()), steps=steps, payload=payload)
        self.compare_and_judge("Real arrays", workload)

    def compute(self) -> None:
        """The phases are as long as a step's drain: 64 MiB at a ratio of 1.8 and 25 MB/s."""
        seconds = 1.5 * self.arguments.size / FULL_SIZE
        results = self.compare(f"{seconds:g} s between steps", replace(self.particles, compute=seconds))
        if ours := results.get(DEFAULT_MODE):
            least = {name: least for name, least in DEFAULT_SPEED_UPS.items() if name in results}
            gains = {name: results[name].visible / ours.visible for name in least}
            judge([(f"Visible time, {name} over the default", gains[name], "at least", least[name]) for name in least])

    def ranks(self) -> None:
        rows = []
        for ranks in (2, 4, 8):
            r = self.tiered(Workload.of_particles(self.arguments.size, ranks), "background")
            in_flight = round(r.in_flight / ranks / MIB)
            rows.append((ranks, r.ratio, r.visible, r.allowed, r.visible / r.allowed, r.durable, in_flight))
        header = [
            "Ranks",
            "Ratio",
            "Visible s",
            "Allowed s",
            "Visible over allowed",
            "Durable s",
            "In flight MiB a rank",
        ]
        print_table(f"HC with {self.arguments.size:g} MiB on {len(os.sched_getaffinity(0))} cores:", header, rows)

    def unslowed(self) -> None:
        config = self.scratch / "fast.yaml"
        config.write_text("{priority: fast, drain: close}")
        connector = {"HDF5_VOL_CONNECTOR": "hcompress", "HCOMPRESS_CONFIG": str(config)}
        runs: dict[str, list[tuple[float, float]]] = {"plain HDF5": [], "HC at `fast`": []}
        path = self.scratch / "unslowed.h5"
        for _ in range(2 * self.arguments.repeats + 1):
            for results, variables in zip(runs.values(), ({}, connector), strict=True):
                seconds = self.particles.write(path, os.environ | variables, "--sync").closed
                results.append((seconds, self.particles.raw_bytes / path.stat().st_size))
                self.particles.check(path)
                path.unlink()
                os.sync()
        rows = [(name, *statistics.median(r)[::-1], min(r)[0], max(r)[0]) for name, r in runs.items()]
        title = f"Nothing slowed, default tiers, {self.particles}:"
        print_table(title, ["Set-up", "Ratio", "Durable s", "Shortest", "Longest"], rows)
        judge([("Durable time, HC over plain HDF5", rows[1][2] / rows[0][2], "at most", 1.25)])


def draw(panels: dict[str, dict[str, Result]], path: Path) -> None:
    import matplotlib.pyplot as plt

    size = (3.4 * len(panels), 3.8)
    figure, (row,) = plt.subplots(1, len(panels), figsize=size, layout="constrained", squeeze=False)
    for axes, (title, results) in zip(row, panels.items(), strict=True):
        for shift, time, colour in (-0.2, "visible", "#1f5fa8"), (0.2, "durable", "#b9c6d6"):
            heights = [getattr(result, time) for result in results.values()]
            bars = axes.bar([at + shift for at in range(len(results))], heights, 0.4, label=time, color=colour)
            axes.bar_label(bars, fmt="%.1f", fontsize=8)
        axes.set_xticks(range(len(results)), results, fontsize=8)
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    row[0].set_ylabel("seconds")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parts = ("write", "workflow", "unslowed", "corpus", "compute", "ranks")
    set_ups = (*SPEED_UPS, "HC", DEFAULT_MODE)
    parser = argparse.ArgumentParser(prog="./run bench vpic", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--size", type=float, default=FULL_SIZE, metavar="MIB", help="less is quicker, and no result")
    parser.add_argument("--set-ups", nargs="+", choices=set_ups, default=set_ups)
    parser.add_argument("--repeats", type=int, default=1, help="of the set-ups that use the tiers")
    parser.add_argument("--directory", help="on the local disk, for `unslowed`; by default the temporary directory")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part named {', '.join(unknown)}")
    if arguments.size <= 0 or arguments.repeats < 1:
        parser.error("--size and --repeats must be positive")
    with tempfile.TemporaryDirectory(dir=arguments.directory) as scratch:
        benchmark = Benchmark(arguments, Path(scratch))
        for part in arguments.parts or parts:
            getattr(benchmark, part)()
    if arguments.plot and benchmark.panels:
        draw(benchmark.panels, arguments.plot)


if __name__ == "__main__":
    main()
