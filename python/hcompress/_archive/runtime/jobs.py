"""Processes that work on several files at once."""

import ctypes
import itertools
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_PR_SET_PDEATHSIG = 1
_TASKS_A_JOB = 4
_inherited: dict[str, Callable[[Any], Any]] = {}


def _start(parent: int, threads: int, work: Callable[[Any], Any]) -> None:
    _inherited["work"] = work
    os.environ["HCOMPRESS_THREADS"] = str(threads)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _work_on(task: Any) -> Any:
    try:
        return _inherited["work"](task)
    except SystemExit:  # from a signal, which the pool would take for the task's result
        os._exit(1)


def as_they_end(work: Callable[[Task], Result], tasks: Iterable[Task], jobs: int, threads: int) -> Iterator[Result]:
    """Each process has that many threads, and ends with this one."""
    waiting = iter(tasks)
    running: set[Future[Result]] = set()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start, (os.getpid(), threads, work)) as pool:
        try:
            while True:
                running |= {
                    pool.submit(_work_on, task)
                    for task in itertools.islice(waiting, _TASKS_A_JOB * jobs - len(running))
                }
                if not running:
                    return
                ended, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in ended)
        except BrokenProcessPool:
            raise OSError(
                "one of the jobs was killed, perhaps for lack of memory: resume with --skip-existing"
            ) from None
        except BaseException:
            for process in multiprocessing.active_children():
                process.terminate()
            raise
