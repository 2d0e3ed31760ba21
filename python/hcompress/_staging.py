"""What the connector has left in the tiers: looking at it, draining it, saving it elsewhere and discarding it."""

import ctypes
import json
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from hcompress._library import CONNECTOR_PATH, ConfigPath, Json, call, call_for, call_for_json

_Progress = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint64, ctypes.c_uint64)
_Sink = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)


@contextmanager
def _guarded(callback: Callable[..., None]) -> Iterator[Callable[..., int]]:
    """The callback as one for C, which stops at its exception or at Ctrl-C. That is raised afterwards."""
    raised: list[BaseException] = []

    def guarded(*arguments: object) -> int:
        try:
            callback(*arguments)
        except BaseException as error:
            raised.append(error)
        return len(raised)

    usual = signal.signal(signal.SIGINT, lambda *_: raised.append(KeyboardInterrupt()))
    try:
        yield guarded
    finally:
        signal.signal(signal.SIGINT, usual)
        if raised:
            raise raised[0]


def status(file: Path | None = None, config: ConfigPath = None) -> Json:
    """The "tiers", and what each process has "staged" for the file, or for any."""
    return dict(call_for_json("hcompress_staged_status", config, file))


def verify_staged(file: Path, config: ConfigPath = None) -> list[Json]:
    """Each staged chunk's "dataset", "start", "address" and number of "replicas", and the bad ones' "problems"."""
    return list(call_for_json("hcompress_staged_verify", config, file))


def discard(file: Path | None, config: ConfigPath = None) -> list[Json]:
    """Deletes the file's staged data, or with None that of files which cannot be found. Returns what it was."""
    return list(call_for_json("hcompress_staged_discard", config, file))


def discard_hot(file: Path | None, config: ConfigPath = None) -> int:
    """Deletes the file's hot replicas and read counts, or with None those of all files. Returns their size."""
    return int(call_for(ctypes.c_size_t, "hcompress_hot_discard", config, file))


def sweep(file: Path | None, config: ConfigPath = None) -> None:
    """Deletes what dead processes never committed and, with None, the hot replicas that are stale."""
    call("hcompress_staged_sweep", config, file)


def reclaim(config: ConfigPath = None) -> None:
    """Deletes the staged data of files that a later one has replaced."""
    call("hcompress_staged_reclaim", config)


def _call_connector(name: str, *arguments: object) -> Json:
    if not CONNECTOR_PATH.is_file():
        raise OSError("this hcompress was built without the connector, which needs HDF5 1.14 or later")
    in_hdf5 = ctypes.CDLL(h5py.h5p.__file__).H5get_libversion
    return dict(call_for_json(name, in_hdf5, *arguments, source=ctypes.CDLL(str(CONNECTOR_PATH))))


def drain(file: Path, config: ConfigPath, progress: Callable[[int, int], None]) -> Json:
    """Completes the file, and says what it filled and what is missing."""
    with _guarded(progress) as report:
        return _call_connector("hcompress_connector_drain", config, file, _Progress(report))


def holders(file: Path) -> dict[str, int]:
    """How many of the file's chunks each host has still to drain. The name is empty where the file does not give it."""
    return _call_connector("hcompress_connector_holders", file)


def for_each_staged_chunk(file: Path, config: ConfigPath, take: Callable[[Json, bytes], None]) -> None:
    """Gives `take` each chunk's description and its stored bytes, which are empty if it is lost."""
    with _guarded(lambda _, text, data, size: take(json.loads(text), ctypes.string_at(data, size))) as callback:
        call("hcompress_staged_export", config, file, _Sink(callback), None)
