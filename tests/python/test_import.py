"""`import hcompress` is enough for every HDF5 library of a process, and for its workers."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import h5py
import numpy as np
import pytest

import hcompress

ROW = np.arange(5000, dtype="f4")

# An extension module with a library of its own, as a wheel has.
EXTENSION = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "wheel_like"};
int H5open(void);
PyMODINIT_FUNC PyInit_wheel_like(void) { return H5open() < 0 ? NULL : PyModuleDef_Init(&definition); }
"""

# It writes before it reads, since a read would load the plugin.
USE_OTHER_HDF5 = """
import ctypes, sys
def load():
    if sys.argv[1] == "ctypes":
        library = ctypes.CDLL("./libother.so")
    else:
        import wheel_like
        library = ctypes.CDLL(None, handle=ctypes._dlopen(wheel_like.__file__))
    library.H5open()
    return library
if sys.argv[2] == "before":
    hdf5 = load()
import hcompress, numpy as np
if sys.argv[2] == "after":
    hdf5 = load()
Id = ctypes.c_int64
hdf5.H5Fopen.restype = hdf5.H5Dopen2.restype = hdf5.H5Dget_type.restype = Id
file = Id(hdf5.H5Fopen(b"a.h5", 1, Id(0)))
values = np.arange(5000, dtype="f4") + 1
for name, transfer in ((b"new", hdf5.H5Dwrite), (b"old", hdf5.H5Dread)):
    dataset = Id(hdf5.H5Dopen2(file, name, Id(0)))
    assert transfer(dataset, Id(hdf5.H5Dget_type(dataset)), Id(0), Id(0), Id(0), values.ctypes) >= 0
    assert hdf5.H5Dclose(dataset) >= 0
assert hdf5.H5Fclose(file) >= 0 and (values == np.arange(5000)).all()
"""

# The import is in the main process alone, as it is in a notebook.
USE_WORKER = """
import multiprocessing, sys

def work():
    import h5py, numpy as np
    with h5py.File("a.h5", "r+") as file:
        file["new"][...] = np.arange(5000) + 1
    with h5py.File("a.h5") as file:
        assert (file["old"][...] == np.arange(5000)).all()

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    early = context.Process(target=int)  # which starts the fork server
    early.start()
    early.join()
    import hcompress
    with context.Pool(1) as pool:
        pool.apply(work)
"""


@pytest.fixture(autouse=True)
def _file_and_plain_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HDF5_PLUGIN_PATH")
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("old", data=ROW, chunks=ROW.shape, **hcompress.Filter())
        file.create_dataset("new", ROW.shape, ROW.dtype, chunks=ROW.shape, **hcompress.Filter())


def python(script, *arguments, **variables):
    Path("script.py").write_text(script)
    words = [sys.executable, "script.py", *arguments]
    return subprocess.run(words, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True).stdout


def assert_written_with_the_filter():
    with h5py.File("a.h5") as file:
        np.testing.assert_array_equal(file["new"], ROW + 1)
        assert file["new"].id.get_chunk_info(0).filter_mask == 0
        assert file["new"].id.get_storage_size() < ROW.nbytes / 2


def make_other_hdf5():
    """A copy of h5py's under another name, as auditwheel makes one, and a module that links it."""
    mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    source = next(path for path in mapped if Path(path).name.startswith(("libhdf5.", "libhdf5-")))
    shutil.copy(source, "libother.so")
    subprocess.run(["patchelf", "--set-soname", "libother.so", "libother.so"], check=True)
    subprocess.run(["patchelf", "--set-rpath", Path(source).parent, "libother.so"], check=True)
    Path("wheel_like.c").write_text(EXTENSION)
    flags = ["-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-L.", "-lother", "-Wl,-rpath,$ORIGIN"]
    subprocess.run(["cc", "wheel_like.c", "-o", "wheel_like.so", *flags], check=True)


@pytest.mark.parametrize("loaded", ["before", "after"])
@pytest.mark.parametrize("route", ["import", "ctypes"])
def test_another_hdf5_writes_and_reads(route, loaded):
    make_other_hdf5()
    python(USE_OTHER_HDF5, route, loaded)
    assert_written_with_the_filter()


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_a_worker_writes_and_reads(method):
    python(USE_WORKER, method)
    assert_written_with_the_filter()


def test_a_program_that_is_started_reads_and_gets_no_connector():
    script = """
import os, subprocess, hcompress
assert "HDF5_VOL_CONNECTOR" not in os.environ
subprocess.run(["h5dump", "-d", "old", "-b", "-o", "values", "a.h5"], check=True)
"""
    python(script)
    np.testing.assert_array_equal(np.fromfile("values", "f4"), ROW)


def test_other_plugins_stay_reachable():
    show_path = "import os, hcompress; print(os.environ['HDF5_PLUGIN_PATH'])"
    assert python(show_path, HDF5_PLUGIN_PATH="/mine") == f"{hcompress.PLUGIN_PATH}:/mine\n"
    write_zstd = """
import netCDF4
with netCDF4.Dataset("a.nc", "w") as file:
    file.createDimension("x", 1000)
    file.createVariable("v", "f4", "x", compression="zstd")[:] = 1
"""
    in_child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {write_zstd!r}], check=True)"
    for script in (write_zstd, in_child):
        python("import hcompress\n" + script)
        with h5py.File("a.nc") as file:
            assert file["v"].id.get_create_plist().get_filter(0)[0] == 32015
