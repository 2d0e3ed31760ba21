"""Runs a command as its user would: with its own installation, and nothing of hcompress but the given variables."""

import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

import hcompress

SOURCES = Path(__file__).resolve().parent / "sources"

PLAIN = {}
FILTER = {"HDF5_PLUGIN_PATH": hcompress.PLUGIN_PATH}
CONNECTOR = FILTER | {"HDF5_VOL_CONNECTOR": "hcompress"}


@dataclass
class Installation:
    prefix: Path
    build: Path
    inputs: Path

    def variables(self, folder):
        """With no PYTHONPATH, so that no program can import hcompress."""
        mpi = {name: value for name, value in os.environ.items() if name.startswith(("OMPI_", "PRTE_"))}
        return mpi | {
            "PATH": f"{self.build}:{self.prefix}/bin:{os.defpath}",
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "SOURCES": str(SOURCES),
            "INPUTS": str(self.inputs),
        }

    def run(self, command, folder, setting):
        return run(command, folder, self.variables(folder) | setting)


def run(command, folder, variables):
    """What a line of shell printed, to its output and as errors. It must succeed, so put `!` before one that fails."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        command, shell=True, cwd=folder, env=variables, text=True, errors="replace", start_new_session=True, **pipes
    ) as child:
        try:
            output, errors = child.communicate(timeout=300)
        except subprocess.TimeoutExpired:
            # Not SIGKILL, so that mpirun takes its ranks with it.
            os.killpg(child.pid, signal.SIGTERM)
            pytest.fail(f"`{command}` hangs", pytrace=False)
    if child.returncode != 0:
        pytest.fail(f"`{command}` exits with {child.returncode}:\n{output[-2000:]}\n{errors[:6000]}", pytrace=False)
    return output, errors


def run_hcompress(arguments, folder):
    """Our command, which is of the main environment, with the default settings."""
    variables = {name: value for name, value in os.environ.items() if name != "HCOMPRESS_CONFIG"}
    return run(f"hcompress {arguments}", folder, variables | {"TMPDIR": str(folder)})
