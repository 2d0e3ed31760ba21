"""Compare two files or folders by their values. It succeeds if they are equal, or within their recorded bounds."""

import argparse
import filecmp
import json
import math
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hcompress._archive.compare.differences import DIFFERENT, EQUAL, WITHIN, Difference, differences
from hcompress._archive.file.opening import is_data
from hcompress._archive.runtime.atomic_write import PREFIX, is_same
from hcompress._archive.runtime.isolation import isolated
from hcompress.cli import advice_plot, difference_plot
from hcompress.cli.output import print_table, printable


@dataclass
class Comparison:
    first: Path
    second: Path
    cause: str | None = None  # for which they differ as wholes
    variables: list[Difference] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        verdicts = {DIFFERENT if self.cause else EQUAL, *(one.verdict for one in self.variables)}
        return next(verdict for verdict in (DIFFERENT, WITHIN, EQUAL) if verdict in verdicts)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("first", type=Path, metavar="A", help="the original: an HDF5 or NetCDF file, or a folder")
    add("second", type=Path, metavar="B", help="its copy")
    add("--plot", type=Path, nargs="?", const="difference.png", metavar="IMAGE", help="draw B - A (default: %(const)s)")
    add("-v", "--verbose", action="store_true", help="in folders, also list what is equal")


def _of_data(first: Path, second: Path, draws: bool) -> Comparison:
    return Comparison(first, second, variables=isolated(lambda _: differences(first, second, draws), lambda _: None))


def _of_entries(first: Path, second: Path, draws: bool) -> Comparison:
    if not (os.path.lexists(first) and os.path.lexists(second)):
        return Comparison(first, second, f"{second if os.path.lexists(first) else first} is missing")
    if first.is_symlink() or second.is_symlink():
        are_alike = first.is_symlink() and second.is_symlink() and os.readlink(first) == os.readlink(second)
        return Comparison(first, second, None if are_alike else "they are not the same link")
    if not (first.is_file() and second.is_file()):
        return Comparison(first, second, "they are not both files")
    if filecmp.cmp(first, second, shallow=False):
        return Comparison(first, second)
    return _of_data(first, second, draws) if is_data(first) else Comparison(first, second, "their bytes differ")


def _of_folders(first: Path, second: Path, top: Path, draws: bool) -> Iterator[Comparison]:
    for name in sorted({*os.listdir(first), *os.listdir(second)}):
        one, other = first / name, second / name
        if name.startswith(PREFIX) or is_same(one, top):
            continue
        try:
            if all(path.is_dir() and not path.is_symlink() for path in (one, other)):
                yield from _of_folders(one, other, top, draws)
            else:
                yield _of_entries(one, other, draws)
        except OSError as error:
            yield Comparison(one, other, str(error))


def _row(one: Difference) -> list[str]:
    errors = [f"{error:.3g}" for error in (one.largest_error, one.rms_error, one.bias)]
    verdict = f"{one.verdict}: {one.cause}" if one.cause else one.verdict
    return [
        one.name,
        *errors,
        "" if one.psnr is None else f"{one.psnr:.1f}",
        f"{one.changed_masks:,}",
        one.bound or "",
        verdict,
    ]


def _print(comparison: Comparison, verbose: bool) -> None:
    title = f"{comparison.second}: {comparison.verdict}" + (f": {comparison.cause}" if comparison.cause else "")
    if rows := [_row(one) for one in comparison.variables if verbose or one.verdict != EQUAL]:
        print_table(title, ["Variable", ">Largest", ">RMS", ">Bias", ">PSNR dB", ">Masks", "Bound", "Verdict"], rows)
    elif verbose or comparison.verdict != EQUAL:
        print(printable(title))


def _described(comparison: Comparison) -> dict[str, object]:
    """JSON has no infinity."""
    variables = [
        {
            key: None if isinstance(value, float) and not math.isfinite(value) else value
            for key, value in vars(one).items()
            if key != "picture"
        }
        for one in comparison.variables
    ]
    names = {"first": str(comparison.first), "second": str(comparison.second)}
    return names | {"verdict": comparison.verdict, "cause": comparison.cause, "variables": variables}


def run(arguments: argparse.Namespace) -> int:
    first, second, draws = arguments.first, arguments.second, bool(arguments.plot)
    if draws:
        advice_plot.check(arguments.plot)
    if first.is_dir() != second.is_dir() and first.exists() and second.exists():
        raise ValueError(f"give two files or two folders, not {first} and {second}")
    are_folders = first.is_dir() or second.is_dir()
    verdicts, described, panels = Counter[str](), [], difference_plot.Panels()
    for comparison in _of_folders(first, second, second, draws) if are_folders else [_of_data(first, second, draws)]:
        verdicts[comparison.verdict] += 1
        panels.add(comparison.second.name, comparison.variables)
        if arguments.json:
            described.append(_described(comparison))
        else:
            _print(comparison, arguments.verbose or not are_folders)
    has_drawn = draws and panels.draw(arguments.plot)
    if arguments.json:
        print(json.dumps({"ok": not verdicts[DIFFERENT], "files": described}, indent=2))
        return int(verdicts[DIFFERENT] > 0)
    if are_folders:
        print(
            f"{verdicts[EQUAL]:,} equal, {verdicts[WITHIN]:,} within their bounds, {verdicts[DIFFERENT]:,} different."
        )
    if draws:
        print(printable(f"Drew {arguments.plot}.") if has_drawn else "No values differ, so there is nothing to draw.")
    return int(verdicts[DIFFERENT] > 0)
