"""Chunks to decode: the frozen samples, and forgeries of them whose checksums hold."""

import ctypes
import json
import random
import struct
import sys
from pathlib import Path

FROZEN = Path(__file__).resolve().parents[1] / "frozen"
SAMPLES = {path.stem: path.read_bytes() for path in sorted(FROZEN.glob("chunk-v1/*.bin"))}
EXPECTED = json.loads((FROZEN / "expected.json").read_text())
DIGESTS = {name: EXPECTED[f"chunk-v1/{name}.bin"] for name in SAMPLES}

_xxh3 = ctypes.CDLL(str(Path(sys.prefix, "lib/libxxhash.so"))).XXH3_64bits_withSeed
_xxh3.argtypes, _xxh3.restype = (ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64), ctypes.c_uint64


def sealed(preamble, body):
    return body + struct.pack("<I", _xxh3(body, len(body), _xxh3(preamble, len(preamble), 0)) % 2**32)


def varints(*numbers):
    data = bytearray()
    for number in numbers:
        while number >= 128:
            data.append(number % 128 + 128)
            number //= 128
        data.append(number)
    return bytes(data)


def read_varint(data):
    """The number at the front, and the rest."""
    length = next(i for i, byte in enumerate(data) if byte < 128) + 1
    return sum(byte % 128 << 7 * i for i, byte in enumerate(data[:length])), data[length:]


def chunk_of(size, fields, coding, payload):
    """One sub-task. `coding` is the codec's ID and the transform's."""
    preamble = b"\xc8\x01\x00" + varints(size, len(fields), *fields)
    return preamble + sealed(preamble, struct.pack("<III2sH", 0, size, len(payload), coding, 0) + payload)


def parts_of(chunk):
    """The arguments of chunk_of for a chunk's first sub-task."""
    size, rest = read_varint(chunk[3:])
    count, rest = read_varint(rest)
    fields = []
    for _ in range(count):
        field, rest = read_varint(rest)
        fields.append(field)
    if chunk[2] == 2:
        length, rest = read_varint(rest)
        rest = rest[length:]
    _, size, stored, coding = struct.unpack_from("<III2s", rest)
    return size, fields, coding, rest[16 : 16 + stored]


def raw_size_of(chunk):
    return read_varint(chunk[3:])[0]


def pending_marker():
    return sealed(b"", b"\xc8\x01\x01" + bytes(range(16)))


def payload_of(streams, raw_size, numbers):
    directory = varints(*numbers)
    return streams + directory + varints(len(directory))[::-1] + varints(raw_size)[::-1]


def with_large_numbers(payload):
    """Each number of the directory in turn, replaced by those at which a 32-bit size wraps around."""
    raw_size, rest = read_varint(payload[::-1])
    directory_size, rest = read_varint(rest)
    directory, streams = rest[:directory_size][::-1], rest[directory_size:][::-1]
    numbers = []
    while directory:
        number, directory = read_varint(directory)
        numbers.append(number)
    for i, number in enumerate(numbers[:40]):
        for large in (2**16, 2**31, 2**32 - 1, 2**32 + number):
            yield payload_of(streams, raw_size, [*numbers[:i], large, *numbers[i + 1 :]])


def forgeries():
    chance = random.Random(0)
    for size, fields, coding, payload in map(parts_of, SAMPLES.values()):
        if size > 100_000 or coding == b"\0\0":
            continue
        # Elements of 2³² bytes, or of that many more.
        wrapping = 1 + 8 * 3 + 64 * (2**29 - 1)
        for forged in ([wrapping], [*fields, wrapping], [64 * (2**31 - 1)] * 2):
            yield chunk_of(size, forged, coding, payload)
        for forged in with_large_numbers(payload):
            yield chunk_of(size, fields, coding, forged)
        for _ in range(20):
            changed = bytearray(payload)
            changed[-1 - int(len(payload) * chance.random() ** 3)] ^= 1 << chance.randrange(8)
            yield chunk_of(size, fields, coding, bytes(changed))
    for stored_size in range(2**32 - 4, 2**32):
        yield b"\xc8\x01\x00" + varints(8, 1, 0) + struct.pack("<IIII", 0, 8, stored_size, 0) + bytes(stored_size % 4)
