"""What the connector's tests share. It needs only h5py, so that they also run on the second HDF5."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import h5py
import numpy as np

HERE = Path(__file__).resolve().parent
FILTER = 51267
HDF5 = ctypes.CDLL(h5py.h5p.__file__)
HDF5.H5VLregister_connector_by_name.restype = ctypes.c_int64


def smooth(*shape, dtype="f4", seed=0):
    """Values that compress, and that differ from place to place and from seed to seed."""
    steps = np.random.default_rng(seed).integers(-3, 4, int(np.prod(shape)))
    return (np.cumsum(steps) % 30000).astype(dtype).reshape(shape)


def noise(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, count, np.uint8)


def filters_of(dataset):
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]


def stored(path, name="x"):
    """A dataset's values with the filter alone, which must be there."""
    with h5py.File(path) as file:
        assert filters_of(file[name]) == [FILTER]
        return file[name][()]


def count_journals(staged_files):
    """A journal has a copy in each tier that its chunks have reached, which depends on timing."""
    return len({name for file in staged_files if "-journal-" in (name := Path(file).name)})


def run(command, *, seconds=120, check=True, **options):
    """Ends the command's own process group, and no other, if it hangs."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([str(word) for word in command], start_new_session=True, **pipes, **options) as process:
        try:
            out, err = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            raise
    assert not check or process.returncode == 0, f"{command} gave {process.returncode}:\n{out[-3000:]}{err[-3000:]}"
    return subprocess.CompletedProcess(command, process.returncode, out, err)


NO_PLUGINS = {"HDF5_PLUGIN_PATH": "/nonexistent", "HDF5_PLUGIN_PRELOAD": "::"}
THROUGH_CONNECTOR = {"HDF5_VOL_CONNECTOR": "hcompress"}


def program(script, *arguments, env=None, ranks=0, **options):
    """Runs Python that has h5py and `smooth` at hand, and that does not import hcompress."""
    start = (
        f"import sys; sys.path.append({str(HERE)!r}); import os, h5py, numpy as np; from connector_support import *\n"
    )
    launcher = ["mpirun", "-n", ranks, sys.executable, "-m", "mpi4py"] if ranks else [sys.executable]
    if ranks:
        start = "from mpi4py import MPI; world = MPI.COMM_WORLD\n" + start
    return run([*launcher, "-c", start + textwrap.dedent(script), *arguments], env=os.environ | (env or {}), **options)


def odd_file_system(habit, folder):
    """The variables that give a new folder one of the habits in odd_file_system.c."""
    folder.mkdir(exist_ok=True)
    library = Path(os.environ["HCOMPRESS_LIBRARY"]).with_name("libodd_file_system.so")
    return {"LD_PRELOAD": str(library), "ODD_HABIT": habit, "ODD_FOLDER": str(folder)}


class Connector:
    """Tiers in a directory of their own, and ways to use them from this process and from others."""

    def __init__(self, directory):
        self.directory = directory
        self.tiers = directory / "tiers"
        self.config = directory / "config.yaml"
        self.report = directory / "report.jsonl"
        self.log = directory / "log"
        self.configure()

    def configure(self, ram="64MiB", disk="64MiB", min_size="64KiB", **more):
        settings = {
            "tiers": [
                {"name": "ram", "path": str(self.tiers / "ram{rank}"), "capacity": ram, "bandwidth": "5GB/s"},
                {"name": "disk", "path": str(self.tiers / "disk"), "capacity": disk, "bandwidth": "1GB/s"},
            ],
            "destination": {"bandwidth": "100MB/s"},
            "datasets": {"min_size": min_size},
            "learning": {"enabled": False},
        }
        self.config.write_text(json.dumps(settings | more))

    @property
    def variables(self):
        return {
            "HCOMPRESS_CONFIG": str(self.config),
            "HCOMPRESS_REPORT": str(self.report),
            "HCOMPRESS_LOG": f"info:{self.log}",
        }

    def open(self, path, mode="r", settings=b"", **options):
        make_access = h5py._hl.files.make_fapl

        def with_connector(*arguments, **keywords):
            access = make_access(*arguments, **keywords)
            connector = ctypes.c_int64(HDF5.H5VLregister_connector_by_name(b"hcompress", ctypes.c_int64(0)))
            assert HDF5.H5Pset_vol(ctypes.c_int64(access.id), connector, settings) >= 0
            assert HDF5.H5VLclose(connector) >= 0
            return access

        with mock.patch.object(h5py._hl.files, "make_fapl", with_connector):
            return h5py.File(path, mode, **options)

    def run(self, *command, env=None, **options):
        variables = os.environ | self.variables | {"HDF5_VOL_CONNECTOR": "hcompress"} | (env or {})
        return run(command, env=variables, cwd=self.directory, **options)

    def staged_files(self):
        return [path for path in self.tiers.rglob("*") if path.is_file()]

    def reports(self):
        return [json.loads(line) for line in self.report.read_text().splitlines()] if self.report.exists() else []

    def bytes_taken(self, tier):
        return sum(use["stored_bytes"] for report in self.reports() for use in report["tiers"] if use["name"] == tier)
