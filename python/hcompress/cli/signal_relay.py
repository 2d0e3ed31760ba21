"""Runs a command so that signals and its exit status pass through.

A signal does not say whether it was sent to us alone, to our process group (a terminal, mpirun) or to every process of
the job (Slurm). In the last two cases the command has it already, and a second one often means "quit now". So a signal
is passed on only if a probe process that stands where the command does has not seen it.
"""

import contextlib
import math
import multiprocessing.connection
import os
import resource
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from subprocess import DEVNULL, PIPE
from typing import BinaryIO, cast

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP, signal.SIGSYS}
_STOPS = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}  # the shell must see us stop
_PASSED_ON = signal.valid_signals() - _FAULTS - _STOPS - {signal.SIGKILL, signal.SIGCHLD}
# Whoever signals a job's processes one by one reaches them all within this time.
_SAME_SENDING_SECONDS = 0.2
_MOST_SECONDS_TO_ANSWER = 2
# A shell, so that whoever signals by the launcher's name misses it. It prints each signal's number, answers each line
# with a 0, and ends with its input. `read` also fails when a trap interrupts it.
_PROBE_SCRIPT = """
for number do trap "echo $number; trapped=1" "$number"; done
while trapped=; do if read -r line; then echo 0; elif [ -z "$trapped" ]; then exit; fi; done
"""


class _Probe(subprocess.Popen[bytes]):
    """A process that only tells which signals it got. One that has died sees nothing."""

    def __init__(self, numbers: Sequence[int], *, own_session: bool) -> None:
        command = ["/bin/sh", "-c", _PROBE_SCRIPT, "probe", *(str(int(number)) for number in numbers)]
        super().__init__(command, 0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env={}, start_new_session=own_session)
        self._last_seen: dict[int, float] = {}
        self._answered = threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()
        self._catch_up()  # its traps are set once it answers

    def _listen(self) -> None:
        for number in map(int, cast(BinaryIO, self.stdout)):
            self._last_seen[number] = time.monotonic()
            if number == 0:
                self._answered.set()

    def _catch_up(self) -> None:
        self._answered.clear()
        with contextlib.suppress(BrokenPipeError):
            cast(BinaryIO, self.stdin).write(b"\n")
            self._answered.wait(_MOST_SECONDS_TO_ANSWER)

    def has_seen(self, number: int, *, since: float) -> bool:
        self._catch_up()  # on a busy machine it may not have run since the signal came
        return self._last_seen.get(number, -math.inf) >= since

    def close(self) -> None:
        self.kill()
        self.wait()


@contextlib.contextmanager
def _caught(numbers: Sequence[int]) -> Iterator[int]:
    """A pipe with a byte for each signal, on whichever thread it came. Afterwards they do nothing."""
    arrivals, sink = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(sink, warn_on_full_buffer=False)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    try:
        yield arrivals
    finally:
        signal.set_wakeup_fd(-1)
        os.close(arrivals)
        os.close(sink)


def _take(arrivals: int, timeout: float | None) -> list[int]:
    if not multiprocessing.connection.wait([arrivals], timeout):
        return []
    return [number for number in os.read(arrivals, 1 << 16) if number != signal.SIGCHLD]


def _relay(process: subprocess.Popen[bytes], arrivals: int, in_group: _Probe, apart: _Probe) -> None:
    for number in _take(arrivals, 0):  # from before the command existed
        process.send_signal(number)
    undecided: deque[tuple[float, int]] = deque()
    while process.poll() is None:
        wait = undecided[0][0] + _SAME_SENDING_SECONDS - time.monotonic() if undecided else None
        if wait is None or wait > 0:
            undecided.extend((time.monotonic(), number) for number in _take(arrivals, wait))
            continue
        arrived, number = undecided.popleft()
        probe = in_group if os.getpgid(process.pid) == os.getpgrp() else apart
        if not probe.has_seen(number, since=arrived - _SAME_SENDING_SECONDS):
            process.send_signal(number)


def run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The exit status, or minus the signal that ended it."""
    # What nohup has us ignore, the command ignores too.
    passed_on = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    watched = [*passed_on, signal.SIGCHLD]
    with _caught(watched) as arrivals, contextlib.ExitStack() as probes:
        inherited_mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)
        in_group = probes.enter_context(contextlib.closing(_Probe(passed_on, own_session=False)))
        apart = probes.enter_context(contextlib.closing(_Probe(passed_on, own_session=True)))
        signal.pthread_sigmask(signal.SIG_SETMASK, inherited_mask)
        # MPI launchers hand descriptors down to their ranks.
        process = subprocess.Popen(command, env=environment, close_fds=False)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)
        _relay(process, arrivals, in_group, apart)
    return process.returncode


def end_like(status: int) -> int:
    """Dies of the signal that the command died of, or else returns its exit status."""
    if status >= 0:
        return status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would overwrite the command's
    if status != -signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
    os.kill(os.getpid(), -status)
    return 128 - status
