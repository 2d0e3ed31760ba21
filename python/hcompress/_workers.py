"""Hands the filter down to the processes that this one starts."""

import multiprocessing
import os

import h5py

from hcompress._plugin_path import export_plugin_path


class _ImportOnArrival:
    """Unpickling one imports the package."""


def hand_down() -> None:
    """Any program can then read through the plugin path. Python's workers also compress what they write."""
    export_plugin_path(os.fsdecode(h5py.h5pl.get(index)) for index in range(h5py.h5pl.size()))
    # Each Process inherits these settings, and is pickled with them for spawn and forkserver. Dask and joblib use it.
    settings = getattr(multiprocessing.current_process(), "_config", {})
    settings["hcompress"] = _ImportOnArrival()
