"""Tiers and a destination of a test's own, and the programs that run on them."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time

from forks import LIBRARIES, Fork
from history import History, Sight

FILTER = LIBRARIES / "hcompress" / "plugins" / "libhcompress_filter.so"
TIERS = ("ram", "nvme", "bb")
PATIENCE = 120  # seconds, after which a program counts as hung


def causes_in(messages):
    """On one line, with only the innermost entry of each of HDF5's error stacks."""
    before, *stacks = messages.split("HDF5-DIAG")
    causes = (re.sub(r"\s+", " ", stack.rpartition("(): ")[2].partition("major:")[0]) for stack in stacks)
    return "; ".join(dict.fromkeys(filter(None, [before.strip(), *causes])))


class Process:
    """One that a test has started, with a limit on its time."""

    def __init__(self, scene, command, variables):
        self._errors = tempfile.TemporaryFile("a+", errors="replace", dir=scene.directory)  # noqa: SIM115
        if command[0] == "mpirun" or "THROTTLE_BUDGETS" in variables:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors, "text": True}
            self.process = subprocess.Popen(command, env=os.environ | variables, cwd=scene.destination, **pipes)
        else:
            self.process = Fork(command, variables, scene.destination, self._errors)
        self._deadline = time.monotonic() + PATIENCE
        self._watchdog = threading.Timer(PATIENCE, self.process.terminate)
        self._watchdog.daemon = True
        self._watchdog.start()
        self.status = None

    def read_messages(self):
        self._errors.seek(0)
        return causes_in(self._errors.read())

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.process.pid, number)

    def wait(self):
        if self.status is not None:
            return self
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        with self.process.stdout, self._errors:
            self.output = self.process.stdout.read()
            self.status = self.process.wait()
            self._watchdog.cancel()
            self.messages = self.read_messages()
        assert time.monotonic() < self._deadline, f"it hung after {self.output[-200:]}"
        return self


class Program(Process):
    """A running workload.c. What it is told goes into the scene's history when it ends."""

    def __init__(self, scene, path, options, ranks, variables):
        launcher = ["mpirun", "-n", str(ranks)] if ranks else []
        super().__init__(scene, [*launcher, "fault_workload", path, *options, *["mpi"] * bool(ranks)], variables)
        self._history, self._ranks = scene.history, ranks
        self.process_ids = list(map(int, self.process.stdout.readline().split()))
        self.commands, self.answers = [], []

    def send(self, *commands):
        self.commands += commands
        self.process.stdin.write("".join(f"{command}\n" for command in commands))
        self.process.stdin.flush()

    def await_answers(self, count):
        while len(self.answers) < count and (line := self.process.stdout.readline()):
            self.answers.append(line.strip())

    def ask(self, *commands):
        self.send(*commands)
        self.await_answers(len(self.commands))
        return self.answers[len(self.commands) - len(commands) :]

    def do(self, *commands):
        assert self.ask(*commands) == ["ok"] * len(commands), self.read_messages()

    def kill(self, ranks=slice(None)):
        """mpirun ends the other ranks."""
        for process_id in self.process_ids[ranks]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process_id, signal.SIGKILL)
        return self.finish()

    def finish(self):
        if self.status is None:
            self.answers += map(str.strip, self.wait().output.splitlines())
            self.record()
        return self

    def record(self):
        # mpirun may drop the last answers.
        begun = self.commands if self._ranks else self.commands[: len(self.answers) + 1]
        if {"create", "open"} & set(begun):
            self._history.add(begun, self.answers, has_exited=self.status == 0)

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        self.kill() if error and self.status is None else self.finish()


class Scene:
    def __init__(self, directory, **settings):
        shutil.rmtree(directory, ignore_errors=True)
        self.directory = directory
        self.root = directory / "storage"
        self.destination = self.root / "destination"
        self.destination.mkdir(parents=True)
        self.path = self.destination / "file.h5"
        self.config = directory / "config.yaml"
        self.log = directory / "log"
        self.history = History()
        # When an open fails, HDF5 tries every connector that it can find.
        self._filter_alone = {"HDF5_PLUGIN_PATH": str(directory / "plugins")}
        (directory / "plugins").mkdir()
        (directory / "plugins" / FILTER.name).symlink_to(FILTER)
        self.configure(**settings)

    def forget(self):
        """For a file that is made anew."""
        self.history = History()

    def configure(self, capacities=("64MiB",) * 3, **settings):
        tiers = [
            {"name": name, "path": str(self.root / name), "capacity": size, "bandwidth": rate, "shared": name == "bb"}
            for name, size, rate in zip(TIERS, capacities, ("5GB/s", "1GB/s", "200MB/s"), strict=False)
        ]
        # Slower than any tier can seem on a busy machine.
        fixed = {"tiers": tiers, "destination": {"bandwidth": "10kB/s"}, "learning": {"enabled": False}}
        self.config.write_text(json.dumps(fixed | {"priority": "fast"} | settings))

    @property
    def variables(self):
        return {"HCOMPRESS_CONFIG": str(self.config), "HCOMPRESS_LOG": f"warning:{self.log}", "HCOMPRESS_THREADS": "2"}

    def start(self, *options, connector=True, path=None, ranks=0, variables=None):
        selected = self.variables | {"HDF5_VOL_CONNECTOR": "hcompress"} if connector else self._filter_alone
        return Program(self, path or self.path, options, ranks, selected | (variables or {}))

    def run(self, commands, *options, **keywords):
        with self.start(*options, **keywords) as program:
            program.send(*commands)
        return program

    def write(self, commands, *options, **keywords):
        """As run, where nothing may fail."""
        with self.start(*options, **keywords) as program:
            program.do(*commands)
        assert program.status == 0, program.messages

    def look(self, datasets, *options, connector=False, **keywords):
        commands = ["look", "count", *(f"read {dataset}" for dataset in datasets), "close"]
        program = self.run(commands, *options, connector=connector, **keywords)
        return Sight.of(datasets, program.answers, program.messages)

    def read(self, *options, **keywords):
        return self.history.judge(self.look(self.history.datasets, *options, **keywords))

    def start_command(self, *arguments, variables=None):
        return Process(self, ["hcompress", *map(str, arguments)], self.variables | (variables or {}))

    def command(self, *arguments, **keywords):
        result = self.start_command(*arguments, **keywords).wait()
        assert result.status in (0, 1, -signal.SIGKILL) and "Traceback" not in result.messages, result.messages
        return result

    def drain(self, *arguments):
        result = self.command("drain", *arguments)
        assert result.status == 0, result.output + result.messages

    def staged_files(self, *tiers):
        return sorted(path for tier in tiers or TIERS for path in (self.root / tier).glob("hcompress-v1-*"))

    def leftovers(self):
        """An empty scratch file is removed only once it is some seconds old."""
        return [path.name for path in self.staged_files() if "scratch" not in path.name or path.stat().st_size > 0]

    def require_complete(self, path=None):
        """The file needs only the filter, and nothing is left in the tiers."""
        self.read(path=path).require_whole()
        assert self.leftovers() == []
