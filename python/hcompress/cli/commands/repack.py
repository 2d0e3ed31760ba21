"""Compress existing files anew, keeping all that is in them. Each is verified before it appears."""

import argparse
import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NoReturn

from hcompress._archive.repack.plan import PRIORITIES, Settings
from hcompress._archive.repack.repack import DatasetResult, Outcome, repack
from hcompress._archive.runtime.atomic_write import is_same, publish, require_no_writer, shared_lock, temporary_beside
from hcompress._archive.runtime.isolation import STOP_SIGNALS, isolated
from hcompress._archive.runtime.ranks import Rank, RankBarrier
from hcompress._archive.runtime.thread_pool import Show
from hcompress.cli import dataset_options
from hcompress.cli.files import files_among, files_under, open_file, require_hdf5, size_of
from hcompress.cli.output import bound_text, print_error, print_table, printable, progress_bar, size_text

_USAGE = """%(prog)s [options] IN OUT
       %(prog)s [options] IN... FOLDER/
       %(prog)s [options] --in-place IN..."""
_NOT_HDF5 = "not copied, since they are not HDF5 or NetCDF-4 files"
_LINKS_LEAD_OUT = "left alone, since they are links that lead out of their folder; name them to replace their targets"


@dataclass
class FileReport:
    input: str
    output: str
    status: str = "failed"  # or repacked, copied, unchanged or skipped
    input_bytes: int = 0
    output_bytes: int = 0
    seconds: float = 0
    error: str | None = None
    notes: list[str] = field(default_factory=list)
    datasets: list[DatasetResult] = field(default_factory=list)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    add = parser.add_argument
    add("paths", nargs="+", metavar="IN", help="an HDF5 or NetCDF-4 file, or a folder of them")
    add("--priority", choices=PRIORITIES, help="default: balanced; for gzip, the levels 1, 4 and 9")
    add("--to", choices=("hcompress", "gzip"), default="hcompress", help="gzip gives a file that needs no plugin")
    add("--always", action="store_true", help="compress anew also where that saves no space")
    add("--alone", action="store_true", help="under mpirun or srun, do not share out the files among the ranks")
    add("-v", "--verbose", action="store_true", help="show what became of each dataset")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--in-place", action="store_true", help="replace each input once its copy is verified")
    add("--force", action="store_true", help="replace outputs that exist")
    add("--skip-existing", action="store_true", help="pass over outputs that exist, to resume a run")
    dataset_options.add_arguments(parser)


def _into_folder(inputs: list[Path], folder: Path, others: list[Path]) -> Iterator[tuple[Path, Path]]:
    for path in inputs:
        if not path.is_dir():
            yield path, folder / path.name
            continue
        root = folder if len(inputs) == 1 else folder / path.resolve().name
        yield from ((file, root / file.relative_to(path)) for file in files_under(path, others, but=folder))


def _within(paths: list[Path], others: list[Path]) -> Iterator[Path]:
    """The files that these name or hold. A link may lead out of a folder, to an original that was not meant."""
    named = {path.resolve() for path in paths}
    for file in files_among(paths):
        real = file.resolve()
        if named.isdisjoint([real, *real.parents]):
            others.append(file)
        else:
            yield file


def _pairs(arguments: argparse.Namespace, others: list[Path]) -> list[tuple[Path, Path]]:
    """Each input with its output. What a folder holds besides is added to `others`."""
    paths = list(map(Path, arguments.paths))
    if arguments.in_place:
        return [(file, file) for file in _within(paths, others)]
    *inputs, last = paths
    if not inputs:
        raise ValueError("name an output after the input, or replace the input with --in-place")
    one_input = len(inputs) == 1
    if not (last.is_dir() or arguments.paths[-1].endswith("/") or (one_input and inputs[0].is_dir())):
        if one_input:
            return [(inputs[0], last)]
        raise ValueError(f"several inputs need a folder to go to, and {last} is none: end a new one's name with /")
    if last.exists() and not last.is_dir():
        raise NotADirectoryError(f"{last} is not a folder")
    pairs = list(dict.fromkeys(_into_folder(inputs, last, others)))
    if not pairs:
        raise ValueError(f"there is no HDF5 or NetCDF-4 file in {', '.join(map(str, inputs))}")
    _refuse_collisions(pairs)
    last.mkdir(parents=True, exist_ok=True)
    return pairs


def _refuse_collisions(pairs: list[tuple[Path, Path]]) -> None:
    inputs = {os.path.realpath(source) for source, _ in pairs}
    taken: dict[str, Path] = {}
    for source, output in pairs:
        place = os.path.realpath(output)
        if place in inputs and place != os.path.realpath(source):
            raise ValueError(f"{source} would go to {output}, which is an input too")
        if taken.setdefault(place, source) != source:
            raise ValueError(f"{taken[place]} and {source} would both go to {output}")


def _version_of(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _repack_file(source: Path, output: Path, settings: Settings, replace: bool, show: Show) -> Outcome:
    in_place = is_same(source, output)
    if in_place and not replace and source.exists():
        raise FileExistsError(f"{output} is both the input and the output: to replace it, use --in-place")
    if output.exists() and not (replace and output.is_file()):
        remedy = "choose another name, or use --force or --skip-existing" if output.is_file() else "it is not a file"
        raise FileExistsError(f"{output} exists: {remedy}")
    output = Path(os.path.realpath(output))  # a symbolic link stays one
    require_hdf5(source)
    version = _version_of(source)
    with shared_lock(source), temporary_beside(output, 0o600) as temporary:
        outcome = isolated(
            lambda show: repack(open_file(source), temporary, output, settings, show), show, temporary.unlink
        )
        require_no_writer(source)
        if _version_of(source) != version:
            raise OSError("it changed while it was being repacked")
        if not (in_place and outcome.copied):
            publish(temporary, output, source, replace)
    return outcome


def _attempt(source: Path, output: Path, settings: Settings, arguments: argparse.Namespace, show: Show) -> FileReport:
    report = FileReport(str(source), str(output), input_bytes=size_of(source))
    start = time.monotonic()
    try:
        if arguments.skip_existing and output.is_file():
            report.status = "skipped"
        else:
            if Path(arguments.paths[-1]).is_dir():
                output.parent.mkdir(parents=True, exist_ok=True)
            outcome = _repack_file(source, output, settings, arguments.force or arguments.in_place, show)
            report.status = "repacked" if not outcome.copied else "unchanged" if is_same(source, output) else "copied"
            report.notes, report.datasets = outcome.notes, outcome.datasets
        report.output_bytes = size_of(output)
    except (OSError, ValueError) as error:
        report.error = str(error)
    report.seconds = time.monotonic() - start
    return report


def _change_text(before: int, after: int) -> str:
    return f"{size_text(before)} to {size_text(after)} ({after / max(1, before) - 1:+.0%})"


def _dataset_row(result: DatasetResult) -> list[str]:
    remark = f"left alone: {result.left_alone}" if result.left_alone else f"chunks of {result.chunks}"
    if result.largest_error is not None:
        remark += f"; {bound_text(result.abs_error, result.significant_bits)}, largest error {result.largest_error:.3g}"
    if result.kept_exact:
        remark += f"; lossless: {result.kept_exact}"
    return [result.path, *map(size_text, (result.raw_bytes, result.stored_before, result.stored_after)), remark]


def _print_file(report: FileReport, verbose: bool) -> None:
    rounded = sum(result.largest_error is not None for result in report.datasets)
    exactness = f"{rounded} of {len(report.datasets)} datasets rounded within their bounds" if rounded else "lossless"
    change = _change_text(report.input_bytes, report.output_bytes)
    summaries = {
        "repacked": f"{change} in {report.seconds:.1f} s, verified, {exactness}",
        "copied": f"{size_text(report.input_bytes)}, copied as it is: repacking saves nothing",
        "unchanged": f"{size_text(report.input_bytes)}, left as it is: repacking saves nothing",
        "skipped": "exists already",
    }
    line = f"{report.output}: {summaries[report.status]}"
    if verbose and report.datasets:
        print_table(line, ["Dataset", ">Raw", ">Before", ">After", "Stored"], map(_dataset_row, report.datasets))
    else:
        print(printable(line), flush=True)


def _stop(number: int, _frame: object) -> NoReturn:
    for other in STOP_SIGNALS:
        signal.signal(other, signal.SIG_IGN)  # the temporary file must still be removed
    sys.exit(128 + number)


def _repack_all(pairs: list[tuple[Path, Path]], settings: Settings, arguments: argparse.Namespace) -> list[FileReport]:
    reports: list[FileReport] = []
    done, total = 0, sum(size_of(source) for source, _ in pairs)
    for source, output in pairs:
        with progress_bar(f"{len(reports) + 1}/{len(pairs)} {source.name}", done, size_of(source), total) as show:
            report = _attempt(source, output, settings, arguments, show)
        done += report.input_bytes
        for problem in [report.error] if report.error else report.notes:
            print_error("repack", source, problem)
        if not arguments.json:
            if not report.error:
                _print_file(report, arguments.verbose)
            report.datasets = []  # an archive may have millions
        reports.append(report)
    return reports


def run(arguments: argparse.Namespace) -> int:
    gzip = arguments.to == "gzip"
    priority = arguments.priority or "balanced"
    settings = dataset_options.settings_from(arguments, gzip=gzip, priority=priority, always=arguments.always)
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    others: list[Path] = []
    pairs = _pairs(arguments, others)
    rank = Rank() if arguments.alone else Rank.from_environment()
    if others and rank.index == 0:
        more = f" and {len(others) - 1} more" if len(others) > 1 else ""
        cause = _LINKS_LEAD_OUT if arguments.in_place else _NOT_HDF5
        print_error("repack", others[0], f"{cause}: {others[0]}{more}")
    # Every rank must see the same sizes, and files that are replaced change theirs.
    in_place = any(is_same(*pair) for pair in pairs)
    mine = [pairs[index] for index in rank.share([1 if in_place else size_of(source) for source, _ in pairs])]
    if pairs and not mine:
        print(f"hcompress repack: no file falls to rank {rank.index} of {rank.count} (see --alone)", file=sys.stderr)
    barrier = RankBarrier(rank, last if (last := Path(arguments.paths[-1])).is_dir() else last.parent)
    with barrier.working():
        reports = _repack_all(mine, settings, arguments)

    done = [report for report in reports if not report.error]
    before, after = sum(report.input_bytes for report in done), sum(report.output_bytes for report in done)
    failed = len(reports) - len(done)
    if arguments.json:
        totals = {"input_bytes": before, "output_bytes": after, "failed": failed}
        whole = {"rank": rank.index, "ranks": rank.count, **totals, "files": list(map(asdict, reports))}
        print(json.dumps(whole, indent=2 if rank.count == 1 else None), flush=True)
    elif reports and len(pairs) > 1:
        count = f"Rank {rank.index} of {rank.count}: {len(done)} of {len(pairs)}" if rank.count > 1 else len(done)
        print(f"{count} files, {_change_text(before, after)}" + f"; {failed} failed" * bool(failed))
    if failed:
        sys.stdout.flush()
        barrier.wait_for_the_others()
    return int(failed > 0)
