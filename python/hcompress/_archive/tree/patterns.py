"""Refuses a bound that would round nothing, before any file is written."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

from hcompress._archive.file import netcdf
from hcompress._archive.file.object_graph import ObjectGraph
from hcompress._archive.file.opening import is_data, open_file
from hcompress._archive.repack.classic import sample_of
from hcompress._archive.repack.plan import obstacles_to_patterns
from hcompress._archive.repack.settings import FILE_WIDE, Settings
from hcompress._archive.runtime.isolation import isolated
from hcompress._archive.runtime.thread_pool import Show


def _obstacles(path: Path, patterns: Sequence[str], _: Show) -> dict[str, str | None]:
    with sample_of(path, Settings(), 0) if netcdf.is_classic(path) else open_file(path) as file:
        return obstacles_to_patterns(ObjectGraph(file), patterns)


def require_use_of_bounds(paths: Iterable[Path], settings: Settings) -> None:
    """It opens files until each pattern has matched. One that does not open is left to the work on it."""
    unused = dict.fromkeys(settings.bound_patterns, "no dataset matches it")
    has_opened_any = False
    for path in filter(is_data, paths if unused else ()):
        with contextlib.suppress(OSError):
            for pattern, obstacle in isolated(
                functools.partial(_obstacles, path, list(unused)), lambda _: None
            ).items():
                if obstacle:
                    unused[pattern] = obstacle
                else:
                    del unused[pattern]
            has_opened_any = True
        if not unused:
            return
    for pattern, obstacle in unused.items() if has_opened_any else ():
        name = "the file-wide bound" if pattern == FILE_WIDE else f"the bound for '{pattern}'"
        raise ValueError(f"{name} would round nothing: {obstacle}")
