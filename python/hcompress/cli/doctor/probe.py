"""python probe.py HOST ACTION FILE: uses one HDF5 as any program would, and so imports nothing of hcompress.

HOST is a Python package or the path of a library. ACTION is read, write (an unfiltered dataset) or write-mpi. It prints
what it learns as lines of JSON, and fails if the action does.
"""

import array
import ctypes
import importlib
import json
import os
import re
import sys
from ctypes import byref, c_int64, c_void_p
from typing import Any

# Large enough for the connector to compress. The last value is one that no tool prints by chance.
VALUES = range(7_000_001, 7_032_769)
HDF5_NAME = re.compile(r"libhdf5(_serial|_openmpi|_mpich|_parallel\w*|-[0-9a-f]{8})*\.so")
_MPICH_WORLD, _MPICH_NO_INFO = 0x44000000, 0x1C000000


def _tell(**facts: Any) -> None:
    os.write(1, json.dumps(facts).encode() + b"\n")  # in one piece, since ranks share the output


def _loaded(name: re.Pattern[str]) -> str | None:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = [line.rstrip("\n").split(maxsplit=5)[-1] for line in maps]
    return next((path for path in paths if name.match(os.path.basename(path))), None)


def _describe(path: str) -> None:
    _tell(library=os.path.realpath(path))
    library = ctypes.CDLL(path)
    if hasattr(library, "H5Pset_fapl_mpio"):
        text = ctypes.create_string_buffer(1 << 16)
        library.MPI_Get_library_version(text, byref(ctypes.c_int()))
        name = " ".join(re.split(r"[,\n]", text.value.decode(errors="replace"))[0].replace("Version:", "").split())
        _tell(mpi=name, mpi_library=_loaded(re.compile(r"libmpi(ch|_(cray|gnu|intel|abi)\w*)?(-\w+)?\.so")))
    numbers = ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint()
    if library.H5get_libversion(*map(byref, numbers)) >= 0:
        _tell(version=".".join(str(number.value) for number in numbers))


def _checked(result: int) -> c_int64:
    if result < 0:
        sys.exit(1)  # HDF5 has printed why
    return c_int64(result)


def _start_mpi(library: ctypes.CDLL) -> c_int64:
    """Returns file access properties for all ranks."""
    world, no_info = c_void_p(_MPICH_WORLD), c_void_p(_MPICH_NO_INFO)
    if hasattr(library, "ompi_mpi_comm_world"):
        world, no_info = (ctypes.cast(library[f"ompi_mpi_{name}"], c_void_p) for name in ("comm_world", "info_null"))
    library.MPI_Init(None, None)
    size = ctypes.c_int()
    library.MPI_Comm_size(world, byref(size))
    if size.value == 1:
        sys.exit("each rank started alone, so the launcher belongs to another MPI")
    _checked(library.H5open())
    access = _checked(library.H5Pcreate(c_int64.in_dll(library, "H5P_CLS_FILE_ACCESS_ID_g")))
    _checked(library.H5Pset_fapl_mpio(access, world, no_info))
    return access


def _use_library(path: str, action: str, name: str) -> list[int]:
    library = ctypes.CDLL(path, os.RTLD_GLOBAL)  # as in a program that links it
    for function in ("H5Pcreate", "H5Fopen", "H5Fcreate", "H5Dopen2", "H5Dcreate2", "H5Screate_simple"):
        getattr(library, function).restype = c_int64
    default, values = c_int64(0), array.array("i", [0] * len(VALUES) if action == "read" else VALUES)
    if action == "write-mpi":
        access = _start_mpi(library)
    else:
        _describe(path)
        _checked(library.H5open())
        access = default
    integer = c_int64.in_dll(library, "H5T_NATIVE_INT_g")
    if action == "read":
        file = _checked(library.H5Fopen(os.fsencode(name), 0, access))
        dataset = _checked(library.H5Dopen2(file, b"x", default))
    else:
        file = _checked(library.H5Fcreate(os.fsencode(name), 2, default, access))
        space = _checked(library.H5Screate_simple(1, byref(c_int64(len(values))), None))
        dataset = _checked(library.H5Dcreate2(file, b"x", integer, space, default, default, default))
    transfer = library.H5Dread if action == "read" else library.H5Dwrite
    _checked(transfer(dataset, integer, default, default, default, c_void_p(values.buffer_info()[0])))
    _checked(library.H5Dclose(dataset))
    _checked(library.H5Fclose(file))
    if action == "write-mpi":
        library.H5close()
        library.MPI_Finalize()
    return list(values)


def _use_package(package_name: str, action: str, name: str) -> list[int]:
    package = importlib.import_module(package_name)
    if path := _loaded(HDF5_NAME):
        _describe(path)
    opener = getattr(package, {"h5py": "File", "netCDF4": "Dataset", "tables": "open_file"}[package_name])
    values = importlib.import_module("numpy").array(VALUES, "i4")
    with opener(name, "r" if action == "read" else "w") as file:
        if action == "read":
            values = (file.root.x if package_name == "tables" else file["x"])[:]
        elif package_name == "h5py":
            file.create_dataset("x", values.shape, values.dtype)[:] = values
        elif package_name == "netCDF4":
            file.createVariable("x", "i4", file.createDimension("n", len(values)))[:] = values
        else:
            file.create_array("/", "x", values)
    return list(values)


if __name__ == "__main__":
    host, action, file_name = sys.argv[1:]
    if (_use_library if "/" in host else _use_package)(host, action, file_name) != list(VALUES):
        sys.exit("it read wrong values")
    _tell(plugin=_loaded(re.compile(r"libhcompress_filter\.so")))
