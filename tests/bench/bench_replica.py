"""The HReplica paper's experiments on the reference hierarchy. Every value is checked."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
from arrays import MIB, load_arrays
from hierarchy import RATES, Hierarchy
from jobs import PARTICLE_BYTES, Workload, drain, print_table

TIERS = ("ram", "nvme", "redis", "bb")
TIER_COLUMNS = ("RAM MiB", "NVMe MiB", "Redis MiB", "Burst buffer MiB")
SET_UPS = {
    "1 replica, plain": {"replicas": 1, "codec": "none"},
    "1 replica, compressed": {"replicas": 1},
    "3 replicas, plain": {"replicas": 3, "codec": "none"},
    "3 replicas, compressed": {"replicas": 3},
    "3 replicas, compressed, `async`": {"replicas": 3, "replication": "async"},
}
READS = 16
REPEATS = 5
HOT = {"hot_data": {"after_reads": 2}}
# By the kind of file. The first is what the others are compared with; None is plain HDF5.
READ_SET_UPS = {
    "plain": {"plain HDF5": None, "hot replicas, plain": HOT | {"codec": "none"}, "hot replicas": HOT},
    "compressed": {"the connector": {}, "hot replicas": HOT},
}


def write_replicas(workload: Workload, settings: dict[str, object]) -> list[object]:
    # Three replicas need three tiers that each hold everything, which the reference shares do not.
    with Hierarchy(6 * workload.raw_bytes + (64 << 20), ranks=workload.ranks, with_redis=True) as hierarchy:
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
    header = ["Set-up", "Visible s", "Until exit s", *TIER_COLUMNS, "All MiB", "Over raw"]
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
    with Hierarchy(workload.raw_bytes, ranks=workload.ranks, with_redis=True) as hierarchy:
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
    print_table(title, [*header, *TIER_COLUMNS], rows)
    print("\nAfter each set-up with replicas, one bit of the file was changed, and the next run read that.")


def with_second_coding(workload: Workload, recodes: bool) -> tuple[float, float]:
    with Hierarchy(6 * workload.raw_bytes + (64 << 20), ranks=workload.ranks) as hierarchy:
        path = hierarchy.destination / "particles.h5"
        settings = {"drain": "manual", "requirements": ["min_read_latency"], "replicas": 2, "recode_replicas": recodes}
        visible = workload.write(path, hierarchy.connector(**settings)).visible
        held = hierarchy.held("bb") / MIB
        workload.read(path, hierarchy.connector(**settings))
        return visible, held


def recode(mebibytes: float) -> None:
    def row(name: str, workload: Workload) -> list[object]:
        runs = [[with_second_coding(workload, recodes) for recodes in (False, True)] for _ in range(3)]
        copied, recoded = map(statistics.median_low, zip(*runs, strict=True))
        return [name, copied[0], recoded[0], round(copied[1]), round(recoded[1])]

    rows = [row("particles", Workload.of_particles(mebibytes / 2))]
    with tempfile.TemporaryDirectory() as folder:
        arrays, payload = load_arrays(), Path(folder, "payload.h5")
        with h5py.File(payload, "w") as file:
            file.update(arrays)
        rows.append(
            row("real arrays", Workload(sum(array.nbytes for array in arrays.values()), steps=2, payload=payload))
        )
    title = "VPIC-IO, `min_read_latency`, `drain: manual`, one replica in RAM and one in the burst buffer:"
    print_table(title, ["Data", "Copied s", "In its own coding s", "Copied MiB", "In its own coding MiB"], rows)


def partner(mebibytes: float) -> None:
    """Needs root, to make nodes of namespaces. Nothing is slowed."""
    sys.path.append(str(Path(__file__).resolve().parents[1] / "vol"))
    from cluster_nodes import THREE_NODES, Cluster

    workload = Workload.of_particles(mebibytes, ranks=3)
    options = [
        "--particles",
        workload.share_bytes // PARTICLE_BYTES,
        "--steps",
        workload.steps,
        "--in-memory",
        "--json",
    ]
    set_ups = {(codec, replicas): [] for codec in ("auto", "none") for replicas in (1, 2)}
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder))
        try:
            cluster.start()
            for _, ((codec, replicas), seconds) in itertools.product(range(REPEATS), set_ups.items()):
                tiers = [{"path": "/dev/shm/tier", "capacity": 2 * workload.raw_bytes}]
                cluster.configure(tiers=tiers, drain="manual", codec=codec, replicas=replicas)
                path = Path(folder, "particles.h5")
                output = cluster.job(THREE_NODES, "vpic_io", path, *options, env={"HCOMPRESS_THREADS": 1}).stdout
                seconds.append(json.loads(output.splitlines()[0])["seconds"])
                if replicas == 2:
                    cluster.lose("node3")
                cluster.job("node1:2,node2:1" if replicas == 2 else THREE_NODES, "bdcats_io", path)
                for host in ("node1", "node2", "node3"):
                    cluster.lose(host)
                path.unlink()
        finally:
            cluster.stop()
    medians = {key: statistics.median(seconds) for key, seconds in set_ups.items()}
    rows = [
        [codec, medians[codec, 1], medians[codec, 2], medians[codec, 2] / medians[codec, 1]]
        for codec in ("auto", "none")
    ]
    title = f"VPIC-IO, {workload}, each on a node with a RAM tier, `drain: manual`; visible time:"
    print_table(title, ["Codec", "1 replica s", "With a partner copy s", "Times as long"], rows)


PARTS = {part.__name__: part for part in (write, read, recode, partner)}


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
