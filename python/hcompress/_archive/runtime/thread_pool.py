"""Threads that work ahead of the caller, in bounded memory."""

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from hcompress._archive.file import hdf5
from hcompress._archive.file.dataset import BLOCK_BYTES
from hcompress._library import thread_count

Result = TypeVar("Result")
Job = tuple[int, Callable[[], Result]]  # the bytes that it holds, and the work
Show = Callable[[float], None]  # is told the share that is done
Advance = Callable[[int], None]  # is told of bytes that are done

_JOBS_A_THREAD = 3
# Less is done sooner than another thread wakes up.
_LEAST_THREADED_BYTES = 96 << 10


def byte_counter(total: int, show: Show) -> Advance:
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        show(min(1.0, done / max(1, total)))

    return advance


def in_order(jobs: Iterable[Job[Result]], chores: Iterable[object] = ()) -> Iterator[Result]:
    """Jobs are made, and results used, on the calling thread. It also steps through `chores`, while it would wait."""
    threads = thread_count()
    most = _JOBS_A_THREAD * threads
    running: collections.deque[tuple[int, Future[Result]]] = collections.deque()
    steps = iter(chores)

    def oldest() -> Result:
        future = running.popleft()[1]
        for _ in () if future.done() else steps:
            if future.done():
                break
        return future.result()

    with ThreadPoolExecutor(threads) as pool:
        for size, work in jobs:
            if size < _LEAST_THREADED_BYTES and not running:
                yield work()
                continue
            running.append((size, pool.submit(work)))
            while len(running) > most or sum(size for size, _ in running) > most * BLOCK_BYTES:
                yield oldest()
        while running:
            yield oldest()
    collections.deque(steps, 0)


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Puts the object's name in front of an error."""
    try:
        yield
    except hdf5.FAILURES as error:
        raise OSError(f"{name}: {error}") from error
