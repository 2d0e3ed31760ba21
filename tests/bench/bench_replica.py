"""The HReplica paper's experiments on the reference hierarchy. Every value is checked."""

import argparse
import os
import subprocess
from pathlib import Path

import h5py
from arrays import MIB
from hierarchy import RATES, Hierarchy
from jobs import Workload, drain, print_table

TIERS = ("ram", "nvme", "bb")
SET_UPS = {
    "1 replica, plain": {"replicas": 1, "codec": "none"},
    "1 replica, compressed": {"replicas": 1},
    "3 replicas, plain": {"replicas": 3, "codec": "none"},
    "3 replicas, compressed": {"replicas": 3},
    "3 replicas, compressed, `async`": {"replicas": 3, "replication": "async"},
}
READS = 16
HOT = {"hot_data": {"after_reads": 2}}
# By the kind of file. The first is what the others are compared with; None is plain HDF5.
READ_SET_UPS = {
    "plain": {"plain HDF5": None, "hot replicas, plain": HOT | {"codec": "none"}, "hot replicas": HOT},
    "compressed": {"the connector": {}, "hot replicas": HOT},
}


def write_replicas(workload: Workload, settings: dict[str, object]) -> list[object]:
    # Three replicas need three tiers that each hold everything, which the reference shares do not.
    with Hierarchy(6 * workload.raw_bytes + (64 << 20), ranks=workload.ranks) as hierarchy:
        path = hierarchy.destination / "particles.h5"
        environment = hierarchy.connector(drain="manual", **settings)
        written = workload.write(path, environment)
        held = [hierarchy.held(tier) for tier in TIERS]
        workload.read(path, environment)
        drain(path, hierarchy.configured())
        workload.check(path)
        if sum(size > 0.5 * path.stat().st_size for size in held) < settings["replicas"]:
            raise SystemExit(f"the tiers held {held} bytes: too few for {settings}")
        sizes = [round(size / MIB) for size in (*held, sum(held))]
        return [written.visible, written.exited, *sizes, sum(held) / workload.raw_bytes]


def write(mebibytes: float) -> None:
    workload = Workload.of_particles(mebibytes)
    header = ["Set-up", "Visible s", "Until exit s", "RAM MiB", "NVMe MiB", "Burst buffer MiB", "All MiB", "Over raw"]
    rows = [[name, *write_replicas(workload, settings)] for name, settings in SET_UPS.items()]
    print_table(f"VPIC-IO, {workload}, `drain: manual`, tiers that each hold it all:", header, rows)
    print(f"\nOne plain copy in the destination takes {workload.raw_bytes / RATES['destination']:.1f} s at its rate.")


def check_that_a_change_is_seen(path: Path, environment: dict[str, str]) -> None:
    """Changes one bit, and neither the file's size nor its time of modification. The reader must find a wrong value."""
    with h5py.File(path) as file:
        dataset = file["Timestep_0/x"].id
        offset = dataset.get_offset() or dataset.get_chunk_info(0).byte_offset
    before = path.stat()
    with path.open("r+b") as raw:
        os.pwrite(raw.fileno(), bytes([os.pread(raw.fileno(), 1, offset)[0] ^ 1]), offset)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    command = ["mpirun", "-n", "1", "bdcats_io", str(path)]
    said = subprocess.run(command, env=environment, capture_output=True, text=True, check=False).stderr
    if "Timestep_0/x is wrong at particle 0" not in said and "damaged chunk" not in said:
        raise SystemExit(f"the reader did not see that the file had changed: {said}")


def read_repeatedly(workload: Workload, compressed: bool, settings: dict[str, object] | None) -> list[float]:
    """The seconds of all runs, the first, the second and the last; the MiB from the file, and in each tier."""
    with Hierarchy(workload.raw_bytes, ranks=workload.ranks) as hierarchy:
        unslowed, path = hierarchy.root / "particles.h5", hierarchy.destination / "particles.h5"
        workload.write(unslowed, hierarchy.connector() if compressed else hierarchy.plain())
        unslowed.rename(path)
        environment = hierarchy.plain() if settings is None else hierarchy.connector(**settings)
        seconds = [workload.read(path, environment).visible for _ in range(READS)]
        sizes = [hierarchy.traffic("destination")[0], *(hierarchy.held(tier) for tier in TIERS)]
        if settings and "hot_data" in settings:
            check_that_a_change_is_seen(path, environment)
        return [sum(seconds), seconds[0], seconds[1], seconds[-1], *(round(size / MIB) for size in sizes)]


def read(mebibytes: float) -> None:
    workload = Workload.of_particles(mebibytes)
    header = ["File", "Set-up", "Times as fast", "All s", "First s", "Second s", "Last s", "MiB from the file"]
    rows = []
    for kind, set_ups in READ_SET_UPS.items():
        results = {name: read_repeatedly(workload, kind == "compressed", one) for name, one in set_ups.items()}
        without = next(iter(results.values()))[0]
        rows += [[kind, name, without / result[0], *result] for name, result in results.items()]
    title = f"BD-CATS-IO {READS} times, {workload}, starting in the native file; visible time:"
    print_table(title, [*header, "RAM MiB", "NVMe MiB", "Burst buffer MiB"], rows)
    print("\nAfter each set-up with replicas, one bit of the file was changed, and the next run read that.")


PARTS = {part.__name__: part for part in (write, read)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench replica", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--size", type=float, metavar="MIB", help="by default 640 to write and 320 to read")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no part named {', '.join(unknown)}")
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.size or (320 if name == "read" else 640))


if __name__ == "__main__":
    main()
