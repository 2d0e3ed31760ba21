"""Runs the work on one file in a process of its own.

HDF5 can crash on a damaged file, and on closing one after the disk filled. That must neither leave a temporary file
behind nor stop the files that follow.
"""

import contextlib
import ctypes
import multiprocessing
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NoReturn, TypeVar, cast

from hcompress._archive.file import hdf5
from hcompress._archive.runtime.thread_pool import Show

Result = TypeVar("Result")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SECONDS_BETWEEN_UPDATES = 0.1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def plain_message(error: object) -> str:
    """HDF5 buries the system's reason among addresses and sizes."""
    text = str(error)
    if found := re.search(r"\berrno = (\d+)", text):
        writing = re.search("write failed|unable to (extend|truncate)", text)
        action = "write the output" if writing else "read or open it"
        return f"cannot {action}: {os.strerror(int(found[1]))}"
    return text or type(error).__name__


def _keep_freed_memory() -> None:
    """glibc would hand each block back to the kernel, and pay a page fault for every 4 KiB of the next."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_MMAP_THRESHOLD, 32 << 20)
        set_option(_M_TRIM_THRESHOLD, 64 << 20)


def _serve(work: Callable[[Show], object], pipe: tuple[Connection, Connection], abandon: Callable[[], None]) -> None:
    """Sends the shares that are done, as floats, and then the result or an OSError."""
    receiver, sender = pipe
    receiver.close()
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # the parent decides
    _keep_freed_memory()
    shown = 0.0

    def send(message: object) -> None:
        try:
            sender.send(message)
        except BrokenPipeError:  # the parent was killed
            abandon()
            os._exit(1)

    def show(share: float) -> None:
        nonlocal shown
        if time.monotonic() - shown > _SECONDS_BETWEEN_UPDATES:
            shown = time.monotonic()
            send(float(share))

    def fail(error: BaseException | None) -> NoReturn:
        send(OSError(plain_message(error or "HDF5 could not close an object")))
        os._exit(1)

    # h5py closes an object in its destructor, and HDF5 writes at that moment.
    sys.excepthook = lambda _kind, error, _trace: fail(error)
    sys.unraisablehook = lambda failure: fail(failure.exc_value)
    try:
        send(work(show))
    except (*hdf5.FAILURES, MemoryError) as error:
        fail(error)


def isolated(work: Callable[[Show], Result], show: Show, abandon: Callable[[], None] = lambda: None) -> Result:
    """Any failure is an OSError. If this process is killed, the other calls `abandon` and ends."""
    receiver, sender = pipe = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=_serve, args=(work, pipe, abandon))
    process.start()
    try:
        sender.close()
        with contextlib.suppress(EOFError), receiver:
            while isinstance(message := receiver.recv(), float):
                show(message)
            if isinstance(message, OSError):
                raise message
            return cast(Result, message)
    finally:
        process.kill()
        process.join()
    status = process.exitcode or 0
    if status == -signal.SIGKILL:
        raise OSError("the process that worked on it was killed, perhaps for lack of memory")
    cause = signal.strsignal(-status) if status < 0 else f"status {status}"
    raise OSError(f"the process that worked on it crashed ({cause}): the file may be damaged")
