"""What one rank pays as the job grows: measured up to 64 ranks, and on the chunk list of the paper's 2,560."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from arrays import MIB
from jobs import Workload, print_table

RANKS = (2, 8, 32, 64)
MOST_GROWTH = 1.25
# Each with its heading, and its unit there.
COSTS = {
    "seconds": ("Processor ms", 1e-3),
    "memory": ("Memory MiB", MIB),
    "messages": ("MPI calls", 1),
    "message_bytes": ("Message bytes", 1),
    "file_calls": ("File calls", 1),
}
Costs = dict[str, float]


def costs_by_rank(workload: Workload, path: Path, variables: dict[str, str], *options: str) -> list[Costs]:
    counter = Path(os.environ["HCOMPRESS_LIBRARY"]).with_name("libcall_counter.so")
    settings = [f"{name}={value}" for name, value in (variables | {"LD_PRELOAD": counter}).items()]
    size = ["--particles", workload.share_bytes // 32, "--steps", workload.steps]
    command = ["mpirun", "--bind-to", "none", "-n", workload.ranks, "env", *settings, "vpic_io", path, *size, *options]
    output = subprocess.run([*map(str, command), "--in-memory"], stdout=subprocess.PIPE, text=True, check=True).stdout
    lines = (line.removeprefix("costs ") for line in output.splitlines() if line.startswith("costs "))
    return sorted(map(json.loads, lines), key=lambda costs: costs["rank"])


def row_of(costs: Costs) -> list[str]:
    return [f"{costs[name] / unit:,.{1 if unit != 1 else 0}f}" for name, (_, unit) in COSTS.items()]


def ranks(directory: Path, arguments: argparse.Namespace) -> None:
    path, rows, ordinary = directory / "scale.h5", [], {}
    options = ["--independent"] * arguments.independent
    for count in arguments.ranks:
        workload = Workload(arguments.size * MIB // 2, count, steps=2)
        for side, variables in {"plain HDF5": {}, "connector": {"HDF5_VOL_CONNECTOR": "hcompress"}}.items():
            first, *others = costs_by_rank(workload, path, variables, *options)
            ordinary[side, count] = {name: statistics.median(costs[name] for costs in others) for name in COSTS}
            rows.append([count, side, *row_of(ordinary[side, count])])
        rows.append([count, "connector, first rank", *row_of(first)])
        if path.stat().st_size > 0.75 * workload.raw_bytes:
            raise SystemExit("the connector has not compressed the file")
        Workload(workload.raw_bytes // 4, 2, steps=2).check(path)
        path.unlink()
    title = f"VPIC-IO, {arguments.size} MiB a rank in 16 datasets; the median of the ranks but the first:"
    print_table(title, ["Ranks", "Side", *(heading for heading, _ in COSTS.values())], rows)
    if {8, 64} <= set(arguments.ranks):
        for name, (heading, _) in COSTS.items():
            growth = ordinary["connector", 64][name] / ordinary["connector", 8][name]
            verdict = "met   " if growth <= MOST_GROWTH else "MISSED"
            print(f"{verdict} {heading}, 64 ranks over 8: {growth:.2f} (at most {MOST_GROWTH})")


def paper(directory: Path, _arguments: argparse.Namespace) -> None:
    path, rows = directory / "paper.h5", []
    for commits in ("close", "flush"):
        for parts in ("even", "uneven"):
            command = ["paper_job", path, "2560", "10", commits, parts]
            job = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            path.unlink()
            costs = [(job[f"{rank}_seconds"], round(job[f"{rank}_memory"] / MIB)) for rank in ("ordinary", "first")]
            rows.append([commits, parts, f"{job['chunks']:,}", *costs[0], *costs[1]])
    title = "2,560 ranks, 256 MiB each, 10 steps, without data (targets: 2 s and 128 MiB; 10 s and 1,024 MiB):"
    print_table(title, ["Commits", "Parts", "Chunks", "Ordinary rank, s", "MiB", "First rank, s", "MiB"], rows)


def main() -> None:
    parts = {"ranks": ranks, "paper": paper}
    parser = argparse.ArgumentParser(prog="./run bench scale", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--ranks", type=int, nargs="+", default=RANKS)
    parser.add_argument("--size", type=int, default=16, metavar="MIB", help="for each rank")
    parser.add_argument("--independent", action="store_true", help="in place of collective writes")
    parser.add_argument("--directory", help="where to write, with files of terabytes that are all holes")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"no part named {', '.join(unknown)}")
    if min(arguments.ranks) < 2 or arguments.size < 1:
        parser.error("--ranks must be 2 or more, and --size positive")
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        for name in arguments.parts or parts:
            parts[name](Path(directory), arguments)


if __name__ == "__main__":
    main()
