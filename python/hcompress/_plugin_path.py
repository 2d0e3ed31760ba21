"""HDF5_PLUGIN_PATH with our plugins, and without losing those that were reachable before."""

import importlib.util
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from hcompress._library import PLUGIN_PATH

# Where HDF5 looks unless HDF5_PLUGIN_PATH is set, as The HDF Group and Debian build it.
_SYSTEM_DIRECTORIES = (
    "/usr/local/hdf5/lib/plugin",
    "/usr/local/lib/plugin",
    f"/usr/lib/{os.uname().machine}-linux-gnu/hdf5/plugins",
    f"/usr/lib/{os.uname().machine}-linux-gnu/hdf5/serial/plugins",
)


def _default_directories(also: Iterable[str]) -> list[str]:
    directories: list[str] = []
    # netCDF4 points HDF5_PLUGIN_PATH at its own filters, but only where that is unset.
    if (netcdf := importlib.util.find_spec("netCDF4")) and netcdf.origin:
        directories += (str(path.parent) for path in Path(netcdf.origin).parent.glob("plugins/*.so"))
    directories += also
    directories += (f"{prefix}/lib/hdf5/plugin" for prefix in (os.environ.get("CONDA_PREFIX"), sys.prefix) if prefix)
    # Some versions of HDF5 fail at a directory that is missing.
    return [directory for directory in (*directories, *_SYSTEM_DIRECTORIES) if os.path.isdir(directory)]


def plugin_path(known_defaults: Iterable[str] = ()) -> str:
    if ":" in PLUGIN_PATH:
        raise ValueError(f"HDF5_PLUGIN_PATH cannot hold {PLUGIN_PATH}: install hcompress in a path without a colon")
    present = os.environ.get("HDF5_PLUGIN_PATH")
    others = present.split(":") if present else _default_directories(known_defaults)
    return ":".join(dict.fromkeys(filter(None, (PLUGIN_PATH, *others))))


def selected_connector() -> tuple[str, str]:
    """The name and the settings in HDF5_VOL_CONNECTOR."""
    name, _, settings = os.environ.get("HDF5_VOL_CONNECTOR", "").strip().partition(" ")
    return name, settings.strip()


# HDF5 loads the selected connector as h5py is imported, and cannot start without it.
if selected_connector()[0] == "hcompress":
    os.environ["HDF5_PLUGIN_PATH"] = plugin_path()
