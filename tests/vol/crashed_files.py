"""Makes files as a kill in the middle of a flush, and overwrites, leave them."""

import os
from pathlib import Path

import h5py
from connector_support import THROUGH_CONNECTOR, program

REDO_LOG = b"HCredo\0\1"
HOLE_LIST = b"HChole\0\1"

# Its second flush changes two places that are far apart.
TWO_FLUSHES = """
with h5py.File(sys.argv[1], "w") as file:
    file["first"] = 1
    file["between"] = np.arange(2000)
    for number in range(8):
        file.create_group(f"group{number}")
    file["last"] = 1
    file.flush()
    file["first"][()] = file["last"][()] = 2
    file.flush()
"""


def ends_in(path, magic):
    return Path(path).read_bytes()[-16:-8] == magic


def both_values(path):
    with h5py.File(path) as file:
        return file["first"][()], file["last"][()]


def make_half_applied(path):
    """`path` must be alone in its folder."""
    injector = Path(os.environ["HCOMPRESS_LIBRARY"]).with_name("libfault_injector.so")
    for at in range(1, 100):
        Path(f"{path.parent}.count").unlink(missing_ok=True)
        path.unlink(missing_ok=True)
        fault = {"LD_PRELOAD": str(injector), "FAULTS_ROOT": str(path.parent), "FAULTS_KIND": "kill"}
        job = program(TWO_FLUSHES, path, env=THROUGH_CONNECTOR | fault | {"FAULTS_AT": str(at)}, check=False)
        assert job.returncode != 0, "no kill left the flush half applied"
        if path.exists() and ends_in(path, REDO_LOG) and os.path.getsize(path) < 2**20:
            try:
                if both_values(path) in ((1, 2), (2, 1)):
                    return
            except (OSError, KeyError):
                continue


# The dataset that follows keeps the file from being compacted.
WITH_A_HOLE = """
with h5py.File(sys.argv[1], "w") as file:
    file["x"] = smooth(20_000, seed=1)
    file.flush()
    file["x"][:] = smooth(20_000, seed=2)
    file.flush()
    file["after"] = np.arange(5000)
"""


def make_with_hole(path):
    program(WITH_A_HOLE, path, env=THROUGH_CONNECTOR)
    assert ends_in(path, HOLE_LIST)
