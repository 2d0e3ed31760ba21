"""Runs a command so that signals and its exit status pass through."""

import os
import resource
import signal
import subprocess
from collections.abc import Mapping, Sequence

_PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_SENT_BY_KERNEL = 0x80  # Linux's SI_KERNEL


def run(words: Sequence[str], environment: Mapping[str, str]) -> int:
    """The exit status, or minus the signal that ended it."""
    pending: list[int] = []
    # What nohup has us ignore, the command ignores too.
    watched = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    watched.append(signal.SIGCHLD)
    # These take what arrives before the wait, or on one of NumPy's threads.
    for number in watched:
        signal.signal(number, lambda received, _: pending.append(received))
    # MPI launchers hand descriptors down to their ranks.
    process = subprocess.Popen(words, env=environment, close_fds=False)
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    while process.poll() is None:
        while pending:
            if (received := pending.pop(0)) != signal.SIGCHLD:
                process.send_signal(received)
        arrived = signal.sigtimedwait(watched, 0.2)
        # The terminal sends Ctrl-C to the command as well, and mpirun takes a second one as an order to kill.
        if arrived and not (arrived.si_code == _SENT_BY_KERNEL and arrived.si_signo != signal.SIGHUP):
            pending.append(arrived.si_signo)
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
