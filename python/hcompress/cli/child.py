"""Runs a command so that signals and its exit status pass through.

A signal does not say whether it was sent to us alone, to our process group (a terminal, mpirun) or to every process of
the job (Slurm). In the last two cases the command has it already, and a second one often means "quit now". So a signal
is passed on only if a witness that stands where the command does has not seen it.
"""

import contextlib
import os
import resource
import selectors
import signal
import subprocess
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from hcompress.cli.witness import Witness

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP, signal.SIGSYS}
_STOPS = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}  # the shell must see us stop
_PASSED_ON = signal.valid_signals() - _FAULTS - _STOPS - {signal.SIGKILL, signal.SIGCHLD}
# Whoever signals a job's processes one by one reaches them all within this time.
_SAME_SENDING_SECONDS = 0.2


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


def _take(arrivals: int) -> list[int]:
    try:
        return [number for number in os.read(arrivals, 1 << 16) if number != signal.SIGCHLD]
    except BlockingIOError:
        return []


def _relay(process: subprocess.Popen[bytes], arrivals: int, in_group: Witness, apart: Witness) -> None:
    for number in _take(arrivals):  # from before the command existed
        process.send_signal(number)
    undecided: deque[tuple[float, int]] = deque()
    sources = selectors.PollSelector()
    for source in (arrivals, in_group, apart):
        sources.register(source, selectors.EVENT_READ)
    while process.poll() is None:
        wait = undecided[0][0] + _SAME_SENDING_SECONDS - time.monotonic() if undecided else None
        if wait is not None and wait <= 0:
            arrived, number = undecided.popleft()
            witness = in_group if os.getpgid(process.pid) == os.getpgrp() else apart
            if not witness.has_seen(number, since=arrived - _SAME_SENDING_SECONDS):
                process.send_signal(number)
            continue
        for key, _ in sources.select(wait):
            if isinstance(key.fileobj, Witness):
                key.fileobj.listen()
                if not key.fileobj.is_alive:
                    sources.unregister(key.fileobj)
        undecided.extend((time.monotonic(), number) for number in _take(arrivals))


def run(words: Sequence[str], environment: Mapping[str, str]) -> int:
    """The exit status, or minus the signal that ended it."""
    # What nohup has us ignore, the command ignores too.
    passed_on = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    watched = [*passed_on, signal.SIGCHLD]
    with _caught(watched) as arrivals, contextlib.ExitStack() as witnesses:
        inherited_mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)
        in_group = witnesses.enter_context(contextlib.closing(Witness(passed_on, apart=False)))
        apart = witnesses.enter_context(contextlib.closing(Witness(passed_on, apart=True)))
        signal.pthread_sigmask(signal.SIG_SETMASK, inherited_mask)
        # MPI launchers hand descriptors down to their ranks.
        process = subprocess.Popen(words, env=environment, close_fds=False)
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
