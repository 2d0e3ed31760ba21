"""Run a command with the connector, then show what went to each tier."""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from hcompress.cli import signal_relay, summary
from hcompress.cli.commands import env

_BATCH_JOB_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND [ARGUMENT ...]"
    env.add_variable_options(parser)
    parser.add_argument("--report", metavar="FILE", help="append each process's figures here, where every node can")
    parser.add_argument("-q", "--quiet", action="store_true", help="print no summary")
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program and its arguments")


@contextlib.contextmanager
def _report_file(named: str | None) -> Iterator[Path]:
    if named:
        Path(named).open("a").close()
        yield Path(named).absolute()
        return
    # The other nodes of a batch job see its working directory, but not our temporary one.
    in_job = any(name in os.environ for name in _BATCH_JOB_VARIABLES) and os.access(".", os.W_OK)
    descriptor, path = tempfile.mkstemp(prefix=".hcompress-report-", dir=os.getcwd() if in_job else None)
    os.close(descriptor)
    try:
        yield Path(path)
    finally:
        Path(path).unlink(missing_ok=True)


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
    with _report_file(arguments.report or os.environ.get("HCOMPRESS_REPORT")) as report:
        earlier_bytes = report.stat().st_size
        start = time.monotonic()
        try:
            status = signal_relay.run(command, os.environ | {"HCOMPRESS_REPORT": str(report)})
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
