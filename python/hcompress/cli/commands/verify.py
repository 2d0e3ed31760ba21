"""Check every chunk and staged replica of files, and name the dataset and the coordinates of each bad one."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from hcompress._archive.file.opening import open_file
from hcompress._archive.runtime.isolation import isolated
from hcompress._archive.runtime.thread_pool import Show
from hcompress._archive.verify import Findings, Problem, check
from hcompress._library import thread_count
from hcompress.cli.files import files_among, size_of
from hcompress.cli.output import print_error, printable, progress_bar, size_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="an HDF5 file, or a folder of them")
    parser.add_argument("--config", type=Path, help="with the tiers of staged chunks (default: $HCOMPRESS_CONFIG)")


def _verify(path: Path, config: Path | None, show: Show) -> Findings:
    try:
        return isolated(lambda show: check(open_file(path), config, show), show)
    except OSError as error:
        return Findings(problems=[Problem(None, None, None, str(error))])


def _print(path: Path, findings: Findings) -> None:
    for problem in findings.problems:
        if problem.dataset is None:
            print_error("verify", path, problem.cause)
            continue
        place = "" if problem.chunk is None else f", the chunk at {tuple(problem.chunk)}"
        print(printable(f"{path}: {problem.dataset}{place}: {problem.cause}"))
    verdict = f"BAD ({len(findings.problems)} listed)" if findings.problems else "OK"
    line = (
        f"{path}: {verdict}: {findings.datasets} datasets, {findings.chunks} chunks, {size_text(findings.stored_bytes)}"
    )
    if findings.staged_chunks:
        line += f"; {findings.staged_chunks} chunks are still staged, until `hcompress drain`"
    if findings.unprotected_bytes:
        line += f"; {size_text(findings.unprotected_bytes)} can be read but have no checksum that we know"
    if findings.datasets or not findings.problems:
        print(printable(line), flush=True)


def run(arguments: argparse.Namespace) -> int:
    thread_count()  # a bad HCOMPRESS_THREADS is no fault of the files
    paths = files_among(arguments.files)
    done, total = 0, sum(map(size_of, paths))
    reports: list[dict[str, object]] = []
    for path in paths:
        with progress_bar(f"{len(reports) + 1}/{len(paths)} {path.name}", done, size_of(path), total) as show:
            findings = _verify(path, arguments.config, show)
        done += size_of(path)
        reports.append({"file": str(path), "ok": not findings.problems, **asdict(findings)})
        if not arguments.json:
            _print(path, findings)
    sound = all(report["ok"] for report in reports)
    if arguments.json:
        print(json.dumps({"ok": sound, "files": reports}, indent=2))
    return int(not sound)
