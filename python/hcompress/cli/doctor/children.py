"""Runs what may crash or hang, and says how it ended."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hcompress._library import Json

_GRACE_SECONDS = 1
_RUN_SCRIPT = """import sys
sys.path[:] = filter(None, sys.path)
import runpy
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")"""


@dataclass(frozen=True)
class Outcome:
    output: str
    failure: str | None

    @property
    def facts(self) -> Json:
        """What the child printed as lines of JSON, before any failure."""
        found: Json = {}
        for line in self.output.splitlines():
            if line.startswith("{"):
                with contextlib.suppress(ValueError):
                    found |= json.loads(line)
        return found


def _end(child: subprocess.Popen[bytes]) -> None:
    """A launcher needs a moment to end its ranks. A process in a dead mount may never end, and is left."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)


def _cause(errors: str, status: int) -> str:
    if status < 0:
        return f"it crashed ({signal.strsignal(-status)})"
    lines = [line.strip() for line in errors.splitlines() if any(map(str.isalpha, line))]
    # HDF5 prints its whole stack, in which our own entry says most, and else the innermost.
    for mark in ("hcompress: ", "(): "):
        if marked := [line.partition(mark)[2] for line in lines if mark in line]:
            return marked[-1]
    return lines[-1] if lines else f"it ended with status {status}"


def script_command(script: str, *arguments: str) -> list[str]:
    """With neither the script's folder nor the working directory on the module path."""
    return [sys.executable, "-c", _RUN_SCRIPT, script, *arguments]


def run_child(command: Sequence[str | Path], variables: Mapping[str, str], seconds: float) -> Outcome:
    # Not pipes, which a grandchild could keep open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            child = subprocess.Popen(
                command, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, start_new_session=True
            )
        except OSError as error:
            return Outcome("", f"it cannot start: {error}")
        try:
            status = child.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if child.returncode is None:
                _end(child)  # also at Ctrl-C, which does not reach its session
        output.seek(0)
        errors.seek(0)
        printed = output.read().decode(errors="replace")
        if status is None:
            return Outcome(printed, f"it did not answer within {seconds:g} s")
        return Outcome(printed, _cause(errors.read().decode(errors="replace"), status) if status else None)
