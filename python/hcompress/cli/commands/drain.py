"""Complete files from their staged data. It can run on every node at once, and again after an interruption."""

import argparse
import json
import os
import resource
import socket
import time
from pathlib import Path

from hcompress import _staging
from hcompress._archive.export import SAVED_CHUNKS, export
from hcompress._archive.runtime.ranks import Rank
from hcompress._library import Json
from hcompress.cli.commands.status import by_file, hosts_text
from hcompress.cli.output import print_error, printable, progress_bar, size_text

_WAITS_FOR_OTHER_HOSTS = 3  # the exit status, where nothing else is wrong
_SECONDS_OF_PATIENCE = 30.0
_MOST_LISTED_REGIONS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="by default, all that have staged data")
    parser.add_argument("--config", type=Path, help="the writer's configuration; by default HCOMPRESS_CONFIG")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--export", type=Path, metavar="NEW", help="save FILE's staged data to a new file instead")
    instead.add_argument(
        "--discard",
        action="store_true",
        help="delete FILE's staged data for good; without FILE, that of the files which are gone",
    )
    instead.add_argument(
        "--discard-hot",
        action="store_true",
        help="delete FILE's hot replicas and read counts, or without FILE all; no data is lost",
    )


def _region_text(region: Json) -> str:
    sides = zip(region["start"], region["count"], strict=True)
    return f"{region['dataset']}[{', '.join(f'{start}:{start + count}' for start, count in sides)}]"


def _joined(regions: list[Json]) -> list[Json]:
    """Neighbours that differ in nothing else become one, along each axis in turn."""
    for axis in reversed(range(max((len(region["start"]) for region in regions), default=0))):
        runs: dict[str, list[Json]] = {}
        for region in sorted(regions, key=lambda region: (region["dataset"], region["start"])):
            others = {key: [*region[key][:axis], *region[key][axis + 1 :]] for key in ("start", "count")}
            run = runs.setdefault(repr(region | others), [])
            if (
                run
                and axis < len(region["start"])
                and run[-1]["start"][axis] + run[-1]["count"][axis] == region["start"][axis]
            ):
                run[-1]["count"][axis] += region["count"][axis]
            else:
                run.append(region | {"count": list(region["count"])})
        regions = [region for run in runs.values() for region in run]
    return regions


def _print_missing(path: Path, regions: list[Json]) -> None:
    for region in regions:
        print_error("drain", path, f"{_region_text(region)} is missing: {region['cause']}")


def _wait_for_other_hosts(path: Path) -> dict[str, int]:
    """While their drains keep changing the file. Gives what they have left."""
    changed, since, pause = None, 0.0, 0.1
    while True:
        # Opening it has a network file system ask its server.
        with path.open("rb") as file:
            now = os.fstat(file.fileno()).st_mtime_ns
        if now != changed:
            changed, since, pause = now, time.monotonic(), 0.1
        elif not (left := _staging.holders(path)) or time.monotonic() - since > _SECONDS_OF_PATIENCE:
            return left
        time.sleep(pause := 2 * pause)


def _drain(path: Path, config: Path | None) -> Json:
    report: Json = {"file": str(path), "filled_chunks": 0, "filled_bytes": 0, "other_hosts": {}}
    report |= {"elsewhere": [], "missing": []}
    try:
        if not path.exists() and _staging.status(path, config)["staged"]:
            raise OSError("it is gone: name it where it is now, or use --export or --discard")
        with progress_bar(path.name, 0, 1000, 1000) as show:
            report |= _staging.drain(path, config, lambda done, total: show(done / max(1, total)))
    except OSError as error:
        report["problems"] = [str(error)]
    return report


def _conclude(path: Path, report: Json) -> None:
    """Under a launcher the other hosts are draining too, and each is to tell of the whole file."""
    try:
        if report["other_hosts"] and not report["missing"] and Rank.from_environment().count > 1:
            report["other_hosts"] = _wait_for_other_hosts(path)
    except OSError as error:
        report["problems"].append(str(error))
    report["elsewhere"] = _joined([region for region in report["elsewhere"] if region["host"] in report["other_hosts"]])
    report["chunks_on_other_hosts"] = sum(report["other_hosts"].values())
    report["ok"] = not report["missing"] and not report["problems"]
    report["complete"] = report["ok"] and not report["other_hosts"]


def _print(path: Path, report: Json) -> None:
    _print_missing(path, report["missing"])
    for problem in report["problems"]:
        print_error("drain", path, problem)
    line = f"{path}: {'complete' if report['complete'] else 'NOT complete'}"
    if report["filled_chunks"]:
        line += f"; drained {report['filled_chunks']:,} chunks, {size_text(report['filled_bytes'])}"
    if report["other_hosts"]:
        line += f"; other hosts have chunks to drain: {hosts_text(report['other_hosts'])}"
    print(printable(line), flush=True)
    for region in report["elsewhere"][:_MOST_LISTED_REGIONS]:
        print(
            printable(
                f"  {_region_text(region)} is lost unless {region['host'] or 'its host'}, or one with a copy, drains it"
            )
        )
    if (more := len(report["elsewhere"]) - _MOST_LISTED_REGIONS) > 0:
        print(f"  and so are {more:,} more, which --json lists")


def _may_be_open(file: Json) -> bool:
    """Not every file system shows the lock of a writer on another host."""
    is_elsewhere = all(writer["host"] != socket.gethostname() for writer in file["writers"])
    return bool(file["state"] == "interrupted" and is_elsewhere)


def _staged_files(config: Path | None) -> tuple[list[Path], list[str]]:
    """And the problems. A file that a program still writes is that program's to drain."""
    staged = _staging.status(None, config)["staged"]
    files = [file for file in by_file(staged) if file["state"] != "open"]
    paths = [Path(file["file"]) for file in files if not _may_be_open(file)]
    for path in sorted({Path(file["file"]) for file in files}.difference(paths)):
        print_error("drain", path, "left alone, since another host wrote it and has not closed it: name it to drain it")
    return list(dict.fromkeys(paths)), [one["problem"] for one in staged if "problem" in one]


def _are_originals(paths: list[Path], config: Path | None) -> bool:
    """Otherwise one may be a copy of a file that was deleted, and need its data."""
    files = by_file(_staging.status(None, config)["staged"])
    return {path.resolve() for path in paths} <= {Path(file["file"]).resolve() for file in files if file["file_exists"]}


def _run_drain(arguments: argparse.Namespace) -> tuple[Json, bool]:
    if not arguments.files or _are_originals(arguments.files, arguments.config):
        _staging.reclaim(arguments.config)
    paths, problems = (arguments.files, []) if arguments.files else _staged_files(arguments.config)
    reports = [_drain(path, arguments.config) for path in paths]
    for path, report in zip(paths, reports, strict=True):
        _conclude(path, report)
        if not arguments.json:
            _print(path, report)
    for path in {path.absolute().parent: path for path in paths}.values() or [None]:
        _staging.sweep(path, arguments.config)
    if not arguments.json:
        for problem in problems:
            print_error("drain", "", problem)
        if not paths and not problems:
            print("Nothing to drain.")
    return {"files": reports, "problems": problems}, not problems and all(report["ok"] for report in reports)


def _run_export(arguments: argparse.Namespace) -> tuple[Json, bool]:
    if len(arguments.files) != 1:
        raise ValueError("--export needs one FILE")
    report = export(arguments.files[0], arguments.export, arguments.config)
    if not arguments.json:
        _print_missing(arguments.files[0], report["missing"])
        for dataset in report["datasets"]:
            line = (
                f"{arguments.export}: {dataset['dataset']}: {dataset['saved_chunks']:,} of {dataset['chunks']:,} chunks"
            )
            is_whole = dataset["saved_chunks"] == dataset["chunks"]
            print(printable(line if is_whole else f"{line}; its attribute {SAVED_CHUNKS} says which"))
        print("The data stays staged until `hcompress drain --discard`.")
    return report, not report["missing"]


def _run_discard(arguments: argparse.Namespace) -> tuple[Json, bool]:
    discarded = []
    for path in arguments.files or [None]:
        discarded += _staging.discard(path, arguments.config)
        _staging.sweep(path, arguments.config)
    files = by_file(discarded)
    if not arguments.json:
        for file in files:
            print(printable(f"{file['file']}: discarded {file['chunks']:,} chunks, {size_text(file['bytes'])}"))
        if not discarded:
            print("Nothing to discard.")
    return {"discarded": files}, True


def _run_discard_hot(arguments: argparse.Namespace) -> tuple[Json, bool]:
    size = sum(_staging.discard_hot(path, arguments.config) for path in arguments.files or [None])
    if not arguments.json:
        print(f"Discarded {size_text(size)} of hot replicas." if size else "No hot replicas to discard.")
    return {"discarded_hot_bytes": size}, True


def run(arguments: argparse.Namespace) -> int:
    # The journal of each rank is locked, and so open, until its file is complete.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    action = _run_export if arguments.export else _run_discard if arguments.discard else _run_drain
    report, succeeded = (_run_discard_hot if arguments.discard_hot else action)(arguments)
    if arguments.json:
        print(json.dumps({"ok": succeeded} | report, indent=2))
    if succeeded and any(file["other_hosts"] for file in report.get("files", ())):
        return _WAITS_FOR_OTHER_HOSTS
    return int(not succeeded)
