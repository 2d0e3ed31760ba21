"""Finds what has an HDF5 library: Python packages, programs on PATH, and whatever the user names."""

import importlib.util
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hcompress.cli.doctor.children import run_child
from hcompress.cli.doctor.probe import HDF5_NAME

_PACKAGES = ("h5py", "netCDF4", "tables")
_PROGRAMS = ("h5dump", "ncdump", "ncks", "cdo", "gdalinfo")
# These print a file's values, so they are tried themselves, even with a static HDF5.
_DUMPERS = ("h5dump", "ncdump")


@dataclass(frozen=True)
class Host:
    name: str
    probed: str | None  # for probe.py: a package or a library
    dumper: str | None = None

    @property
    def is_package(self) -> bool:
        return self.probed in _PACKAGES


def _host_at(name: str, path: str, variables: Mapping[str, str], seconds: float) -> Host:
    if HDF5_NAME.match(os.path.basename(path)):
        return Host(name, path)
    linked = re.findall(r"=> (/.*) \(0x", run_child(["ldd", path], variables, seconds).output)
    library = next((found for found in linked if HDF5_NAME.match(os.path.basename(found))), None)
    return Host(name, library, path if os.path.basename(path) in _DUMPERS else None)


def find_hosts(names: Sequence[str], variables: Mapping[str, str], seconds: float) -> list[Host]:
    """Those that are named, or else all the usual ones that are installed."""
    hosts = []
    for name in dict.fromkeys(names or (*_PACKAGES, *_PROGRAMS)):
        path = shutil.which(name) or (name if os.path.isfile(name) else None)
        if name in _PACKAGES and importlib.util.find_spec(name):
            hosts.append(Host(name, name))
        elif path:
            hosts.append(_host_at(name, os.path.abspath(path), variables, seconds))
        elif names:
            raise ValueError(f"'{name}' is no program, no library and no installed one of {', '.join(_PACKAGES)}")
    return hosts
