"""Print the variables that select the connector, for: eval "$(hcompress env)"."""

import argparse
import ctypes
import json
import os
import shlex
import sys
from pathlib import Path

from hcompress._library import CONNECTOR_PATH, thread_count
from hcompress._plugin_path import plugin_path, selected_connector
from hcompress._tiers import reason_to_skip

_ASSIGNMENTS = {"sh": "export {}={};", "csh": "setenv {} {};", "fish": "set -gx {} {};"}
# Each sets the variable HCOMPRESS_ and its name. The library checks the values.
_OPTIONS = {
    "config": ("FILE", "the configuration (default: $HCOMPRESS_CONFIG)"),
    "priority": ("NAME", "balanced, fast or archive"),
    "codec": ("NAME", "pin a codec; none gives tiering alone"),
    "format": ("NAME", "auto, hcompress, or gzip for files that need no plugin"),
    "drain": ("MODE", "close, background or manual"),
    "sync": ("WHEN", "flush, or close for flushes that survive a kill but no power cut"),
    "replicas": ("N", "copies of staged data"),
    "threads": ("N", "worker threads in each process"),
    "log": ("LEVEL", "warning, info or debug; info:FILE appends to a file"),
}


def add_variable_options(parser: argparse.ArgumentParser) -> None:
    for name, (metavar, text) in _OPTIONS.items():
        parser.add_argument(f"--{name}", metavar=metavar, help=text)
    parser.add_argument("--filter-only", action="store_true", help="make the filter reachable, and select no connector")


def _selected_config() -> str | None:
    """The FILE of an HDF5_VOL_CONNECTOR that is "hcompress config=FILE" already."""
    name, settings = selected_connector()
    if name not in ("", "native", "hcompress"):
        raise ValueError(f"HDF5_VOL_CONNECTOR selects '{name}', and hcompress cannot be stacked with it: unset it")
    return settings.removeprefix("config=") or None


def _load_connector() -> None:
    if os.environ.get("HDF5_PLUGIN_PRELOAD") == "::":
        raise ValueError("HDF5_PLUGIN_PRELOAD=:: turns off all of HDF5's plugins: unset it")
    if not CONNECTOR_PATH.exists():
        remedy = "build against HDF5 1.14 or later, or use --filter-only"
        raise OSError(f"there is no connector at {CONNECTOR_PATH}: {remedy}")
    try:
        ctypes.CDLL(str(CONNECTOR_PATH))
    except OSError as error:
        raise OSError(f"the connector cannot load: {error}") from error


def set_variables(arguments: argparse.Namespace) -> dict[str, str]:
    """Sets them in this process, where the library tries them, and returns them."""
    given = {name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None}
    wanted = {"HDF5_PLUGIN_PATH": plugin_path()}
    if arguments.filter_only:
        if unused := sorted(given.keys() - {"threads", "log"}):
            raise ValueError(f"--{unused[0]} is for the connector, which --filter-only leaves out")
    else:
        _load_connector()
        wanted["HDF5_VOL_CONNECTOR"] = "hcompress"
        selected = _selected_config()
        if config := given.get("config") or selected or os.environ.get("HCOMPRESS_CONFIG"):
            given["config"] = str(Path(config).absolute())  # the command may change its directory
    wanted |= {f"HCOMPRESS_{name.upper()}": value for name, value in given.items()}
    os.environ.update(wanted)
    thread_count()
    if not arguments.filter_only:
        reason_to_skip("/", 0, None)  # reads and checks the whole configuration
    return wanted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_variable_options(parser)
    parser.add_argument("--shell", choices=_ASSIGNMENTS, default="sh", help="whose syntax to print (default: sh)")


def run(arguments: argparse.Namespace) -> int:
    wanted = set_variables(arguments)
    if arguments.json:
        print(json.dumps(wanted, indent=2))
        return 0
    lines = (_ASSIGNMENTS[arguments.shell].format(name, shlex.quote(value)) + "\n" for name, value in wanted.items())
    sys.stdout.buffer.write(os.fsencode("".join(lines)))
    return 0
