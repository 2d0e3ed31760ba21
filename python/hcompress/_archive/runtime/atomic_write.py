"""A file is written under another name, and takes its own in one step."""

import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import secrets
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path

from hcompress._library import call_for

PREFIX = ".hcompress-"
_HAS_WRITER = "another program has it open for writing"


def _process_space() -> str:
    """Where a process ID has its meaning: containers may share a host's name, and not its processes."""
    try:
        return f"{socket.gethostname()}.{os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return socket.gethostname()


_OWN_PREFIX = f"{PREFIX}draft.{_process_space()}@"


def is_same(one: Path, other: Path) -> bool:
    """Whether replacing one replaces the other, which is not so for hard links."""
    return os.path.realpath(one) == os.path.realpath(other)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if not (error.errno == errno.EINVAL and path.is_dir()):  # some file systems cannot sync a directory
            raise
    finally:
        os.close(descriptor)


def _is_running(process: str) -> bool:
    """One that was killed is still listed until its parent has heard of it."""
    try:
        return Path("/proc", process, "stat").read_bytes().rpartition(b") ")[2][:1] != b"Z"
    except OSError:
        return False


@functools.lru_cache(maxsize=1024)
def remove_abandoned(directory: Path) -> None:
    """Those of processes that were killed on this host."""
    for name in os.listdir(directory):
        process = name.removeprefix(_OWN_PREFIX).partition(".")[0]
        if name.startswith(_OWN_PREFIX) and process.isdigit():
            is_running = int(process) != os.getpid() and _is_running(process)
            if not is_running:
                with contextlib.suppress(OSError):  # another user's
                    (directory / name).unlink()


@contextlib.contextmanager
def temporary_beside(output: Path, mode: int = 0o666) -> Iterator[Path]:
    """An empty file that is gone afterwards."""
    remove_abandoned(output.parent)
    # The random part keeps two machines of one name from publishing each other's temporary files.
    temporary = output.with_name(f"{_OWN_PREFIX}{os.getpid()}.{secrets.token_hex(4)}")
    try:
        try:
            temporary.touch(mode, exist_ok=False)
        except OSError as error:
            raise OSError(f"cannot write in {output.parent}: {error.strerror}") from error
        yield temporary
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def require_no_writer(path: Path) -> None:
    """Also one that takes no lock, as under MPI or with HDF5_USE_FILE_LOCKING=FALSE, if this host can tell."""
    if call_for(ctypes.c_int, "hcompress_has_writer", path):
        raise OSError(_HAS_WRITER)


@contextlib.contextmanager
def shared_lock(path: Path) -> Iterator[None]:
    """Holds the lock of HDF5's readers, so that no write falls between the verification and the replacement."""
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(_HAS_WRITER) from None
        except OSError:
            pass  # a file system without locks
        require_no_writer(path)
        yield


def copy_status(source: Path, copy: Path) -> None:
    """The owner, as far as is allowed, and then the permissions, times and extended attributes."""
    status = source.lstat()
    for owner in (-1, status.st_uid):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.chown(copy, owner, status.st_gid, follow_symlinks=False)
    with contextlib.suppress(OSError):  # a file system without permissions
        shutil.copystat(source, copy, follow_symlinks=False)


def publish(temporary: Path, output: Path, replace: bool) -> None:
    if replace:
        temporary.replace(output)
    else:
        try:
            # Unlike a rename, this refuses a file that appeared meanwhile.
            os.link(temporary, output, follow_symlinks=False)
        except OSError:
            if os.path.lexists(output):
                raise FileExistsError(f"{output} appeared meanwhile, and is left as it is") from None
            temporary.replace(output)
    sync(output.parent)
