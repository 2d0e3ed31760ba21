"""The conventions of docs/format.md."""

from typing import TypeVar

T = TypeVar("T")


class RefusedChunk(ValueError):
    """The bytes are not an intact chunk of a known format."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise RefusedChunk(complaint)


def unzigzag(u: int) -> int:
    return ~(u >> 1) if u & 1 else u >> 1


def signed(u: int, bits: int) -> int:
    half = 1 << bits - 1
    return (u + half) % (2 * half) - half


def clamp(x: int, limit: int) -> int:
    return max(-limit, min(x, limit))


def number_of(data: bytes | bytearray) -> int:
    return int.from_bytes(data, "little")


def numbers_of(data: bytes, width: int) -> list[int]:
    require(len(data) % width == 0, "a run of words ends within a word")
    return [number_of(data[i : i + width]) for i in range(0, len(data), width)]


def blocks_of(n: int, size: int) -> list[range]:
    return [range(start, min(start + size, n)) for start in range(0, n, size)]


class Array(dict[int, T]):
    """Holds `default` at every index that has not been set, negative ones included."""

    def __init__(self, default: T) -> None:
        self.default = default

    def __missing__(self, index: int) -> T:
        return self.default


class Cursor:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def take(self, count: int) -> bytes:
        require(0 <= count <= self.remaining(), "the data ends too early")
        self.position += count
        return self.data[self.position - count : self.position]

    def byte(self) -> int:
        return self.take(1)[0]

    def varint(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            byte = self.byte()
            value |= (byte & 127) << shift
            if byte < 128:
                break
        require(byte < 128 and value < 2**64, "a varint has more than 64 bits")
        return value

    def remaining(self) -> int:
        return len(self.data) - self.position

    def rest(self) -> bytes:
        return self.take(self.remaining())
