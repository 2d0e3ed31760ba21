"""HDF5 loads every plugin in a directory as it looks for one. That must not change how a serial program behaves."""

import signal

import pytest
from program_runner import CONNECTOR, FILTER, PLAIN, run_hcompress

# An MPI library can bring UCX, which on loading takes SIGHUP and spends half a second on patching libc.
READ_THEN_HANG_UP = """
import pathlib, signal
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case the tests run under nohup
import netCDF4
netCDF4.Dataset("small.nc")["tas"][0]
print("MPI is loaded:", "/libmpi." in pathlib.Path("/proc/self/maps").read_text(), flush=True)
signal.raise_signal(signal.SIGHUP)
"""


@pytest.mark.parametrize("setting", [FILTER, CONNECTOR], ids=["filter", "connector"])
def test_it_gets_no_mpi_and_still_ends_at_a_hang_up(setting, installation, tmp_path):
    programs = installation("HCOMPRESS_PROGRAMS")
    programs.run("nccopy -k nc4 $INPUTS/early.nc plain.nc", tmp_path, PLAIN)
    run_hcompress("repack plain.nc small.nc", tmp_path)
    (tmp_path / "reader.py").write_text(READ_THEN_HANG_UP)
    output, _ = programs.run("python reader.py; echo $?", tmp_path, setting)
    assert output.splitlines() == ["MPI is loaded: False", str(128 + signal.SIGHUP)]
