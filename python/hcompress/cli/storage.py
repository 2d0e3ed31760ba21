"""Finds the directories that could be tiers, measures them, and writes them down as a configuration."""

import ctypes
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from hcompress._library import call
from hcompress.cli.output import speed_text

# Where sites put scratch space. Other mount points are not ours to write to unasked.
_USUAL_VARIABLES = ("SLURM_TMPDIR", "LOCAL_SCRATCH", "TMPDIR", "BBPATH", "DW_JOB_STRIPED", "DW_JOB_PRIVATE")
_USUAL_PLACES = ("/dev/shm", "/tmp", "/local", "/local/scratch", "/scratch/local", "/nvme", "/mnt/nvme", "/mnt/bb")
_IN_MEMORY = {"tmpfs", "ramfs"}
_SHARED = {"beegfs", "ceph", "cifs", "dwfs", "gpfs", "lustre", "nfs", "nfs4", "panfs", "pvfs2", "wekafs"}
_MIB = 1 << 20


@dataclass
class Directory:
    path: str  # as the configuration writes it
    file_system: str
    free_bytes: int
    bandwidth: float
    latency: float
    device: int


def _file_system(directory: Path) -> str:
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines()]
    kinds = {Path(mount[1].replace("\\040", " ")): mount[2] for mount in mounts}
    resolved = directory.resolve()
    return next((kinds[place] for place in (resolved, *resolved.parents) if place in kinds), "unknown")


def measure(directory: Path, written_as: str | None = None) -> Directory:
    bandwidth, latency = ctypes.c_double(), ctypes.c_double()
    call("hcompress_measure_directory", directory, ctypes.byref(bandwidth), ctypes.byref(latency))
    return Directory(
        path=written_as or str(directory.absolute()),
        file_system=_file_system(directory),
        free_bytes=shutil.disk_usage(directory).free,
        bandwidth=bandwidth.value,
        latency=latency.value,
        device=directory.stat().st_dev,
    )


def find_tiers() -> list[Directory]:
    """One for each file system. A variable stays in the path, since its value changes from job to job."""
    usual = {f"${name}": Path(os.environ[name]) for name in _USUAL_VARIABLES if os.environ.get(name)}
    usual |= {place: Path(place) for place in _USUAL_PLACES}
    found: dict[int, Directory] = {}
    for written_as, directory in usual.items():
        try:
            if directory.is_dir() and directory.stat().st_dev not in found:
                found[directory.stat().st_dev] = measure(directory, f"{written_as}/hcompress-$USER")
        except OSError:
            continue  # read-only or full
    return list(found.values())


def _tier_line(place: Directory, number: int) -> str:
    in_memory = place.file_system in _IN_MEMORY
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    capacity = min(place.free_bytes // 4, memory // 8) if in_memory else place.free_bytes // 2
    shared = place.file_system in _SHARED
    name = "ram" if in_memory else "shared" if shared else "local"
    path, speed = json.dumps(place.path, ensure_ascii=False), speed_text(place.bandwidth)
    return (
        f"- {{name: {name}{number}, path: {path}, "
        f"capacity: {max(1, capacity // _MIB)}MiB, bandwidth: {speed}{', shared: true' if shared else ''}}}"
    )


def configuration(tiers: list[Directory], destination: Directory, model: Path) -> str:
    """`tiers` is fastest first."""
    lines, used = [], 0
    for number, place in enumerate(tiers, 1):
        lines.append(f"  # {place.file_system}; a synced write waits {place.latency * 1e6:.0f} us")
        if place.device != destination.device and place.bandwidth > destination.bandwidth:
            lines.append("  " + _tier_line(place, number))
            used += 1
        else:
            lines += ["  # Left out, as no faster than the destination:", "  # " + _tier_line(place, number)]
    tier_lines = "\n".join(["tiers:" if used else "tiers: []", *lines])
    return f"""\
# Written by `hcompress profile`. Use it with HCOMPRESS_CONFIG=FILE.

# Fastest first. A capacity covers all the processes that use the directory; in memory, keep it within your job's limit.
{tier_lines}

# Where the HDF5 files live ({destination.file_system}), for one process. Divide it by the ranks that share it.
destination: {{bandwidth: {speed_text(destination.bandwidth)}}}

# Or fast, or archive; or instead, weights: {{compress: 0.3, decompress: 0.3, ratio: 0.4}}
priority: balanced

# Which datasets the connector compresses.
datasets: {{min_size: 64KiB, include: ["*"], exclude: []}}

# The connector starts from this model, and saves what it has learned to it at exit.
learning: {{model: {json.dumps(str(model.absolute()), ensure_ascii=False)}}}
"""
