"""The HReplica paper's experiments on the reference hierarchy. Every value is checked."""

import argparse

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


PARTS = {part.__name__: part for part in (write,)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench replica", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--size", type=float, default=640, metavar="MIB")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no part named {', '.join(unknown)}")
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.size)


if __name__ == "__main__":
    main()
