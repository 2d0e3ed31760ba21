"""Decodes one hcompress chunk, slowly. It is written from docs/format.md, and shares no code with hcompress.

It needs the files reference_*.py beside it, NumPy, and the shared libraries of xxHash and of the chunk's codecs.
"""

import argparse
import struct
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import reference_transforms as transforms
from reference_basics import Cursor, RefusedChunk, number_of, require
from reference_context import context
from reference_fitted import mapped
from reference_libraries import xxh3
from reference_streams import CODECS, STORED, Payload
from reference_wavelet import wavelet

BYTES, UNSIGNED, SIGNED, FLOAT, TEXT = range(5)
PENDING, LABELLED = 1, 2
TRANSFORMS = (
    *("none", "shuffle", "delta", "isobar", "primacy", "lorenzo", "narrow", "masked", "step"),
    *("dictionary", "repeat", "constant", "fields", "context", "fitted", "mixed", "wavelet"),
)


class Part(NamedTuple):
    kind: int
    width: int
    per_element: int = 1
    is_big_endian: bool = False

    @property
    def size(self) -> int:
        return self.width * self.per_element


def parts_of(field: int) -> list[Part]:
    kind, width, is_big_endian, count = field & 7, 1 << (field >> 3 & 3), bool(field & 32), (field >> 6) + 1
    require(kind <= TEXT and count < 2**32, "a field of no known type")
    if kind in (BYTES, TEXT):
        require(width == 1 and not is_big_endian, "bytes or text with a width or a byte order")
        return [Part(kind, count)]
    return [Part(kind, width, 1, is_big_endian)] * count if count <= 16 else [Part(kind, width, count, is_big_endian)]


def transform_named(number: int) -> str:
    require(number < len(TRANSFORMS), f"unknown transform {number}")
    return TRANSFORMS[number]


def decode_values(p: Payload, transform: str, n: int, part: Part) -> list[int]:
    width, is_float, is_number = part.width, part.kind == FLOAT, part.kind in (UNSIGNED, SIGNED, FLOAT)
    is_wide_float = is_float and width >= 4
    match transform:
        case "none":
            return transforms.plain(p, n, width)
        case "constant":
            return transforms.constant(p, n, width)
        case "shuffle" | "isobar" | "delta":
            return transforms.columns(p, n, width, delta=transform == "delta")
        case "lorenzo" | "narrow" | "masked" if is_number:
            return transforms.lorenzo(p, n, width, is_float)
        case "fitted" | "mixed" if is_number:
            return mapped(p, n, width, is_float, mixed=transform == "mixed")
        case "dictionary" if is_number and width >= 2:
            return transforms.dictionary(p, n, width, is_float)
        case "repeat" if is_number and width >= 2:
            return transforms.repeat(p, n, width, is_float)
        case "primacy" if is_wide_float:
            return transforms.primacy(p, n, width)
        case "step" if is_wide_float:
            return transforms.step(p, n, width)
        case "context" if is_wide_float:
            return context(p, n, width)
        case "wavelet" if is_wide_float:
            return wavelet(p, n, width)
    raise RefusedChunk(f"{transform} does not fit its plane")


def decode_plane(p: Payload, transform: str, elements: int, part: Part) -> list[bytes]:
    """The part's bytes in each element."""
    values = decode_values(p, transform, elements * part.per_element, part)
    modulus = 1 << 8 * part.width
    data = b"".join(
        (value % modulus).to_bytes(part.width, "big" if part.is_big_endian else "little") for value in values
    )
    return [data[i : i + part.size] for i in range(0, len(data), part.size)]


def decode_payload(p: Payload, transform: str, parts: list[Part], length: int) -> bytes:
    element_size = sum(part.size for part in parts)
    elements, partial = divmod(length, element_size)
    require(elements, "a coded slab has no whole element")
    if transform == "fields":
        planes = [decode_plane(p, transform_named(p.number()), elements, part) for part in parts]
    else:
        planes = [decode_plane(p, transform, elements, parts[0] if len(parts) == 1 else Part(BYTES, element_size))]
    slab = b"".join(piece for element in zip(*planes, strict=True) for piece in element) + p.stream(partial)
    require(p.is_used_up(), "a payload has bytes left over")
    return slab


def read_preamble(cursor: Cursor) -> tuple[int, list[Part]]:
    """The raw size, and the parts of an element."""
    require(cursor.byte() == 0xC8, "this is not an hcompress chunk")
    require(cursor.byte() == 1, "unknown version")
    flags = cursor.byte()
    require(flags != PENDING, "this is a pending marker: the data is still staged")
    require(flags in (0, LABELLED), "unknown flags")
    raw_size, field_count = cursor.varint(), cursor.varint()
    require(raw_size <= 2**32 - 2**20 and 1 <= field_count <= 65535, "the size or the number of fields is out of range")
    parts = [part for _ in range(field_count) for part in parts_of(cursor.varint())]
    if flags == LABELLED:
        cursor.take(cursor.varint())
    return raw_size, parts


def decode(chunk: bytes) -> bytes:
    """The raw bytes of a chunk. Raises RefusedChunk if it is damaged."""
    cursor, raw = Cursor(chunk), bytearray()
    raw_size, parts = read_preamble(cursor)
    seed = xxh3(chunk[: cursor.position], 0)
    while True:
        header = cursor.take(16)
        offset, length, payload_size, codec, transform, flags = struct.unpack("<IIIBBH", header)
        payload = cursor.take(payload_size)
        require(number_of(cursor.take(4)) == xxh3(header + payload, seed) % 2**32, "a checksum does not match")
        require(flags == 0 and (codec == STORED or codec in CODECS), "a sub-task has unknown flags or codec")
        require(offset == len(raw) and payload_size <= length <= raw_size - offset, "a slab is out of place")
        if codec == transform == 0:
            require(payload_size == length, "a stored slab has the wrong size")
            raw += payload
        else:
            with np.errstate(all="ignore"):  # absent values may overflow
                raw += decode_payload(Payload(payload), transform_named(transform), parts, length)
        if len(raw) == raw_size:
            require(not cursor.rest(), "bytes follow the last slab")
            return bytes(raw)
        require(length % sum(part.size for part in parts) == 0, "a slab before the last ends in a partial element")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chunk", type=Path, help="a file that holds one chunk, as H5Dread_chunk gives it")
    parser.add_argument("out", type=Path, help="where to write the raw bytes")
    arguments = parser.parse_args()
    try:
        arguments.out.write_bytes(decode(arguments.chunk.read_bytes()))
    except (RefusedChunk, OSError) as error:
        sys.exit(f"cannot decode {arguments.chunk}: {error}")


if __name__ == "__main__":
    main()
