"""Compress existing files anew, keeping all that is in them. Each is verified before it appears."""

import argparse
import contextlib
import functools
import os
import signal
import sys
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NoReturn, TextIO

from hcompress._archive.file.opening import is_data
from hcompress._archive.repack.settings import PRIORITIES, Settings
from hcompress._archive.runtime.isolation import STOP_SIGNALS
from hcompress._archive.runtime.jobs import as_they_end
from hcompress._archive.runtime.ranks import Rank, RankBarrier
from hcompress._archive.tree.listing import Entry, Kind, Listing
from hcompress._archive.tree.patterns import require_use_of_bounds
from hcompress._archive.tree.transfer import FileReport, Policy, transfer
from hcompress._library import thread_count
from hcompress.cli import dataset_options
from hcompress.cli.output import print_error, progress_bar
from hcompress.cli.repack_report import Reporter

_USAGE = """%(prog)s [options] IN OUT
       %(prog)s [options] IN... FOLDER/
       %(prog)s [options] --in-place IN..."""
_LINKS_LEAD_OUT = "left alone, since they are links that lead out of their folder; name them to replace their targets"
_MOST_JOBS = 1024


def _share(text: str) -> Rank:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise ValueError(f"'{text}' is not I/N, with I from 0 to N - 1")
    return Rank(int(index), int(count))


def _jobs(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MOST_JOBS):
        raise ValueError(f"'{text}' is not a number from 1 to {_MOST_JOBS}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    add = parser.add_argument
    add("paths", nargs="+", metavar="IN", help="an HDF5 or NetCDF file, or a folder")
    add("--priority", choices=PRIORITIES, help="default: balanced; for gzip, the levels 1, 4 and 9")
    add("--to", choices=("hcompress", "gzip"), default="hcompress", help="gzip gives a file that needs no plugin")
    add("--always", action="store_true", help="compress anew also where that saves no space")
    add("-v", "--verbose", action="store_true", help="show what became of each dataset")
    add = parser.add_argument_group("outputs").add_argument
    add("--in-place", action="store_true", help="replace each input once its copy is verified")
    add("--convert", action="store_true", help="in place, also make NetCDF-4 of NetCDF-3")
    add("--force", action="store_true", help="replace outputs that exist")
    add("--skip-existing", action="store_true", help="pass over outputs that are up to date, to resume a run")
    add("--manifest", type=Path, metavar="FILE", help="write a line of JSON for each file, with its SHA-256")
    add = parser.add_argument_group("many files").add_argument
    add(
        "-j", "--jobs", type=dataset_options.option_type(_jobs), metavar="N", help="at once (default: up to one a core)"
    )
    add("--share", type=dataset_options.option_type(_share), metavar="I/N", help="do only share I of N, counted from 0")
    add("--alone", action="store_true", help="under mpirun or srun, do not share out the files among the ranks")
    dataset_options.add_arguments(parser)


def _list_in_place(paths: list[Path], listing: Listing, *, is_first: bool) -> None:
    for path in paths:
        (listing.add_folder if path.is_dir() else listing.add_file)(path, path)
    named = {path.resolve() for path in paths}
    targets = {
        entry.source: Path(os.path.realpath(entry.source)) for entry in listing.entries if entry.kind is Kind.LINK
    }
    leaving = [
        link
        for link, real in targets.items()
        if real.is_file() and is_data(real) and named.isdisjoint([real, *real.parents])
    ]
    if leaving and is_first:
        more = f" and {len(leaving) - 1} more" if len(leaving) > 1 else ""
        print_error("repack", leaving[0], f"{_LINKS_LEAD_OUT}: {leaving[0]}{more}")
    listing.entries = [entry for entry in listing.entries if entry.kind is not Kind.LINK]


def _list_copy(texts: list[str], listing: Listing) -> Path | None:
    """Gives the folder that they go to, if it is one."""
    *inputs, last = map(Path, texts)
    if not inputs:
        raise ValueError("name an output after the input, or replace the input with --in-place")
    one_input = len(inputs) == 1
    if not (last.is_dir() or texts[-1].endswith("/") or (one_input and inputs[0].is_dir())):
        if not one_input:
            raise ValueError(f"several inputs need a folder to go to, and {last} is none: end a new one's name with /")
        listing.add_file(inputs[0], last)
        return None
    if last.exists() and not last.is_dir():
        raise NotADirectoryError(f"{last} is not a folder")
    for path in inputs:
        if path.is_dir():
            listing.add_folder(path, last if one_input else last / path.resolve().name, but=last)
        else:
            listing.add_file(path, last / path.name)
    return last


def _files_of(entries: list[Entry]) -> Iterator[Path]:
    return (Path(entry.source) for entry in entries if entry.kind in (Kind.NAMED, Kind.FILE))


def _own_entries(entries: list[Entry], rank: Rank) -> list[Entry]:
    if rank.count == 1:
        return entries
    if any(entry.is_in_place for entry in entries):  # sizes change while the others start
        return [entry for entry in entries if zlib.crc32(os.fsencode(entry.source)) % rank.count == rank.index]
    return [entries[index] for index in rank.share([entry.size for entry in entries])]


def _open_manifest(path: Path, rank: Rank, listing: Listing) -> TextIO:
    path = path.with_name(f"{path.stem}.{rank.index}{path.suffix}") if rank.count > 1 else path
    if any(source != output and source.resolve() == path.resolve().parent for source, output in listing.folders):
        raise ValueError(f"the manifest {path} would be copied while it is written: put it outside the inputs")
    with contextlib.suppress(FileNotFoundError), path.open("rb") as earlier:
        if earlier.read(9) not in (b"", b'{"input":'):
            raise FileExistsError(f"{path} exists, and is not a manifest")
    return path.open("w", encoding="utf-8")


def _stop(number: int, _frame: object) -> NoReturn:
    for other in STOP_SIGNALS:
        signal.signal(other, signal.SIG_IGN)  # the temporary file must still be removed

    def try_again(_: object) -> None:
        signal.signal(signal.SIGALRM, lambda *_: _stop(number, None))
        signal.setitimer(signal.ITIMER_REAL, 0.01)

    sys.unraisablehook = try_again  # Python drops an exit from within a destructor or a fork's hook
    sys.exit(128 + number)


def _reports(
    entries: list[Entry], settings: Settings, policy: Policy, jobs: int | None
) -> Generator[FileReport, None, None]:
    done, total = 0, sum(entry.size for entry in entries)
    # A file that is most of the work is better served by threads.
    largest = max((entry.size for entry in entries), default=0)
    jobs = min(len(entries), jobs or min(thread_count(), max(1, total // max(1, largest))))
    if jobs <= 1:
        for number, entry in enumerate(entries, 1):
            with progress_bar(f"{number}/{len(entries)} {Path(entry.source).name}", done, entry.size, total) as show:
                reports = transfer(entry, settings, policy, show)
            done += entry.size
            yield from reports
        return
    work = functools.partial(transfer, settings=settings, policy=policy)
    largest_first = sorted(entries, key=lambda entry: -entry.size)
    with progress_bar(f"{len(entries):,} files", 0, total, total) as show:
        for reports in as_they_end(work, largest_first, jobs, max(1, thread_count() // jobs)):
            done += reports[0].input_bytes
            show(min(1, done / max(1, total)))
            yield from reports


def run(arguments: argparse.Namespace) -> int:
    gzip = arguments.to == "gzip"
    priority = arguments.priority or "balanced"
    settings = dataset_options.settings_from(arguments, gzip=gzip, priority=priority, always=arguments.always)
    if arguments.force and arguments.skip_existing:
        raise ValueError("--force and --skip-existing exclude each other")
    replaces = arguments.force or arguments.in_place
    policy = Policy(replaces, arguments.skip_existing, arguments.convert, bool(arguments.manifest))
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    rank = arguments.share or (Rank() if arguments.alone else Rank.from_environment())

    listing, folder = Listing(), None
    if arguments.in_place:
        _list_in_place(list(map(Path, arguments.paths)), listing, is_first=rank.index == 0)
    else:
        folder = _list_copy(arguments.paths, listing)
    listing.refuse_collisions()
    if not any(entry.kind is Kind.NAMED or entry.cause for entry in listing.entries) and not any(
        map(is_data, _files_of(listing.entries))
    ):
        raise ValueError(
            f"there is no HDF5 or NetCDF file in {', '.join(arguments.paths[: None if arguments.in_place else -1])}"
        )
    mine = _own_entries(listing.entries, rank)
    if not mine:
        print(f"hcompress repack: no file falls to rank {rank.index} of {rank.count} (see --alone)", file=sys.stderr)
    require_use_of_bounds(_files_of(listing.entries), settings)

    last = Path(arguments.paths[-1])
    with contextlib.ExitStack() as stack:
        if folder:
            folder.parent.mkdir(parents=True, exist_ok=True)
            if not any(output == folder for _, output in listing.folders):
                folder.mkdir(exist_ok=True)
        listing.open_folders()
        manifest = (
            stack.enter_context(_open_manifest(arguments.manifest, rank, listing)) if arguments.manifest else None
        )
        barrier = RankBarrier(Rank() if arguments.share else rank, last if last.is_dir() else last.parent)
        stack.enter_context(barrier.working())
        reporter = Reporter(rank, manifest, as_json=arguments.json, verbose=arguments.verbose)
        for report in stack.enter_context(contextlib.closing(_reports(mine, settings, policy, arguments.jobs))):
            reporter.add(report)
    listing.close_folders(is_shared=rank.count > 1)
    reporter.finish(has_several=len(listing.entries) > 1)
    if reporter.failed:
        barrier.wait_for_the_others()
    return int(reporter.failed > 0)
