"""Run a command with the connector, then show what went to each tier."""

import argparse
import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from hcompress.cli import launchers, signal_relay, summary
from hcompress.cli.commands import env


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND [ARGUMENT ...]"
    env.add_variable_options(parser)
    parser.add_argument("--report", metavar="FILE", help="append each process's figures here, where every node can")
    parser.add_argument("-q", "--quiet", action="store_true", help="print no summary")
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program and its arguments")


@contextlib.contextmanager
def _report_file(named: str | None, command: list[str]) -> Iterator[Path]:
    if named:
        Path(named).open("a").close()
        yield Path(named).absolute()
        return
    with launchers.shared_temporary_file("report", launchers.may_span_hosts(command)) as path:
        yield path


def _lines_after(path: Path, offset: int) -> list[bytes]:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.readlines()
    except FileNotFoundError:
        return []  # the command cleaned up


def run(arguments: argparse.Namespace) -> int:
    command = arguments.program[1:] if arguments.program[:1] == ["--"] else arguments.program
    if not command:
        raise ValueError("name a command, as in: hcompress run -- ./simulation")
    env.set_variables(arguments)
    with _report_file(arguments.report or os.environ.get("HCOMPRESS_REPORT"), command) as report:
        earlier_bytes = report.stat().st_size
        start = time.monotonic()
        try:
            with launchers.forwarding(os.environ | {"HCOMPRESS_REPORT": str(report)}, command) as variables:
                status = signal_relay.run(command, variables)
        except OSError as error:
            print(f"hcompress run: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
            return 127 if isinstance(error, FileNotFoundError) else 126
        totals = summary.add_up(_lines_after(report, earlier_bytes), time.monotonic() - start)
    # Nobody listening is no reason to change the command's status.
    with contextlib.suppress(OSError):
        if arguments.json:
            print(json.dumps(totals.as_dict()), flush=True)
        elif not arguments.quiet and not arguments.filter_only:
            with contextlib.redirect_stdout(sys.stderr):
                summary.show(totals)
    return signal_relay.end_like(status)
