"""The functions of h5py's own HDF5 that h5py lacks, or wraps in conversions that lose something."""

import ctypes
import functools
import uuid
from typing import Any

import h5py
from h5py._objects import ObjectID, phil

from hcompress._library import c_argument

DEFAULT = 0  # H5P_DEFAULT, H5S_ALL and H5E_DEFAULT
# h5py raises all of these for a damaged file.
FAILURES = (OSError, ValueError, KeyError, RuntimeError, TypeError, OverflowError)

# A symbol is also looked for in what the module links, whatever a wheel has renamed that to.
_library = ctypes.CDLL(h5py.defs.__file__)


class _ErrorRecord(ctypes.Structure):
    """H5E_error2_t."""

    _fields_ = (
        ("identifiers", ctypes.c_int64 * 3),
        ("line", ctypes.c_uint),
        ("places", ctypes.c_char_p * 2),
        ("text", ctypes.c_char_p),
    )


_Visitor = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.POINTER(_ErrorRecord), ctypes.c_void_p)


def _cause() -> str:
    texts: list[bytes] = []

    def note(_depth: int, record: Any, _data: int) -> int:
        texts.append(record.contents.text or b"")
        return 0

    _library.H5Ewalk2(ctypes.c_int64(DEFAULT), 0, _Visitor(note), None)
    return texts[0].decode(errors="replace") if texts else "HDF5 gives no cause"


@functools.cache
def _function(name: str, result: Any) -> Any:
    try:
        function = _library[name]
    except AttributeError:
        raise OSError(f"h5py's HDF5 {h5py.version.hdf5_version} lacks {name}: this needs 1.12.3 or later") from None
    function.restype = result
    return function


def call(name: str, *arguments: Any, result: Any = ctypes.c_int) -> int:
    """Takes h5py's identifiers, arrays, integers and addresses. Raises OSError with HDF5's innermost cause."""
    function = _function(name, result)
    values = [c_argument(value.id if isinstance(value, ObjectID) else value) for value in arguments]
    # h5py's lock, since the garbage collector may close an identifier on any thread.
    with phil:
        status: int = function(*values)
        if status < 0:
            raise OSError(_cause())
    return status


def opened(name: str, *arguments: Any) -> Any:
    """The identifier that the function returns, as an object of h5py's that closes it."""
    identifier = call(name, *arguments, result=ctypes.c_int64)
    try:
        return h5py.h5i.wrap_identifier(identifier)
    except ValueError:
        return h5py.h5s.SpaceID(identifier)  # the one kind that it does not know


def properties(name: str, item: Any) -> Any:
    """Likewise for a creation property list."""
    return h5py.h5p.PropOCID(call(name, item, result=ctypes.c_int64))


def numbers(name: str, *arguments: Any, count: int = 1) -> tuple[int, ...]:
    """What the function returns through its last `count` arguments, which point to unsigned integers."""
    results = [ctypes.c_uint() for _ in range(count)]
    call(name, *arguments, *map(ctypes.byref, results))
    return tuple(result.value for result in results)


def text(name: str, *arguments: Any) -> bytes:
    """What the function returns through a buffer and its size."""
    buffer = ctypes.create_string_buffer(call(name, *arguments, None, 0, result=ctypes.c_ssize_t) + 1)
    call(name, *arguments, buffer, len(buffer), result=ctypes.c_ssize_t)
    return buffer.value


def file_access(oldest_format: int) -> Any:
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(oldest_format, h5py.h5f.LIBVER_LATEST)
    access.set_fclose_degree(h5py.h5f.CLOSE_STRONG)
    return access


def memory_file(oldest_format: int = h5py.h5f.LIBVER_V18) -> h5py.File:
    access = file_access(oldest_format)
    access.set_fapl_core(backing_store=False)
    return h5py.File(h5py.h5f.create(f"hcompress-{uuid.uuid4()}".encode(), fapl=access))


def selection_of(space: Any) -> object:
    """Equal for equal selections, whatever the extent and however a file encodes them."""
    kind = space.get_select_type()
    if kind == h5py.h5s.SEL_POINTS:
        return kind, space.get_select_elem_pointlist().tolist()
    if kind != h5py.h5s.SEL_HYPERSLABS:
        return kind
    if space.is_regular_hyperslab():
        start, stride, count, block = space.get_regular_hyperslab()
        if h5py.h5s.UNLIMITED in count + block:
            return kind, start, stride, count, block
    return kind, space.get_select_hyper_blocklist().tolist()
