"""What the connector has left in the tiers: looking at it, draining it, saving it elsewhere and discarding it."""

import ctypes
import json
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from hcompress._library import PLUGIN_PATH, checked
from hcompress._tiers import ConfigPath, take_text

Json = dict[str, Any]

_pointer, _text = ctypes.c_void_p, ctypes.c_char_p
_Progress = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint64, ctypes.c_uint64)
_Sink = ctypes.CFUNCTYPE(ctypes.c_int, _pointer, _text, _pointer, ctypes.c_size_t)
_status = checked("hcompress_staged_status", _text, _text, _pointer)
_verify = checked("hcompress_staged_verify", _text, _text, _pointer)
_discard = checked("hcompress_staged_discard", _text, _text, _pointer)
_export = checked("hcompress_staged_export", _text, _text, _Sink, _pointer)
_discard_hot = checked("hcompress_hot_discard", _text, _text, _pointer)
_sweep = checked("hcompress_staged_sweep", _text, _text)


def _c_path(path: ConfigPath) -> bytes | None:
    return None if path is None else os.fsencode(path)


def _answer(function: Callable[..., None], *arguments: object) -> Any:
    text = ctypes.c_char_p()
    function(*arguments, ctypes.byref(text))
    return json.loads(take_text(text))


@contextmanager
def _guarded(callback: Callable[..., None]) -> Iterator[Callable[..., int]]:
    """The callback as one for C, which stops at its exception or at Ctrl-C. That is raised afterwards."""
    raised: list[BaseException] = []

    def call(*arguments: object) -> int:
        try:
            callback(*arguments)
        except BaseException as error:
            raised.append(error)
        return len(raised)

    usual = signal.signal(signal.SIGINT, lambda *_: raised.append(KeyboardInterrupt()))
    try:
        yield call
    finally:
        signal.signal(signal.SIGINT, usual)
        if raised:
            raise raised[0]


def status(file: Path | None = None, config: ConfigPath = None) -> Json:
    """The "tiers", and what each process has "staged" for the file, or for any."""
    answer: Json = _answer(_status, _c_path(config), _c_path(file))
    return answer


def verify_staged(file: Path, config: ConfigPath = None) -> list[Json]:
    """Each staged chunk's "dataset", "start", "address" and number of "replicas", and the bad ones' "problems"."""
    chunks: list[Json] = _answer(_verify, _c_path(config), _c_path(file))
    return chunks


def discard(file: Path | None, config: ConfigPath = None) -> list[Json]:
    """Deletes the file's staged data, or with None that of files which cannot be found. Returns what it was."""
    discarded: list[Json] = _answer(_discard, _c_path(config), _c_path(file))
    return discarded


def discard_hot(file: Path | None, config: ConfigPath = None) -> int:
    """Deletes the file's hot replicas and read counts, or with None those of all files. Returns their size."""
    size = ctypes.c_size_t()
    _discard_hot(_c_path(config), _c_path(file), ctypes.byref(size))
    return size.value


def sweep(file: Path | None, config: ConfigPath = None) -> None:
    """Deletes what dead processes never committed and, with None, the hot replicas that are stale."""
    _sweep(_c_path(config), _c_path(file))


def drain(file: Path, config: ConfigPath, progress: Callable[[int, int], None]) -> Json:
    """Completes the file, and says what it filled and what is missing."""
    plugin = Path(PLUGIN_PATH) / "libhcompress_connector.so"
    if not plugin.is_file():
        raise OSError("this hcompress was built without the connector, which needs HDF5 1.14 or later")
    function = checked(
        "hcompress_connector_drain", _pointer, _text, _text, _Progress, _pointer, source=ctypes.CDLL(str(plugin))
    )
    in_hdf5 = ctypes.cast(ctypes.CDLL(h5py.h5p.__file__).H5get_libversion, _pointer)
    with _guarded(progress) as callback:
        report: Json = _answer(function, in_hdf5, _c_path(config), _c_path(file), _Progress(callback))
    return report


def for_each_staged_chunk(file: Path, config: ConfigPath, take: Callable[[Json, bytes], None]) -> None:
    """Gives `take` each chunk's description and its stored bytes, which are empty if it is lost."""
    with _guarded(lambda _, text, data, size: take(json.loads(text), ctypes.string_at(data, size))) as callback:
        _export(_c_path(config), _c_path(file), _Sink(callback), None)
