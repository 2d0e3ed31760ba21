"""The sections "Payload" and "Codecs" of docs/format.md."""

from collections.abc import Callable, Iterator

import reference_libraries as libraries
from reference_basics import Cursor, number_of, numbers_of, require, unzigzag

STORED, REPEATED = 0, 127


def bits_from(cursor: Cursor) -> Iterator[int]:
    while True:
        byte = cursor.byte()
        yield from (byte >> i & 1 for i in range(8))


def read_roots(cursor: Cursor) -> list[int]:
    first, last = cursor.byte(), cursor.byte()
    bits, roots, root = bits_from(cursor), [0] * 256, 0
    for symbol in range(first, last + 1):
        length = 0
        while not next(bits):
            length += 1
        root += unzigzag(2**length + sum(next(bits) << i for i in range(length)) - 1)
        require(0 <= root <= 255, "a root is out of range")
        roots[symbol] = root
    require(any(roots), "a table has no symbols")
    return roots


def slots_of(roots: list[int], precision: int) -> list[tuple[int, int, int]]:
    """For each slot: its symbol, and that symbol's frequency and first slot."""
    total = sum(root * root for root in roots)
    spare = 2**precision - sum(root > 0 for root in roots)
    excess = [max((root * root << precision) - total, 0) for root in roots]
    share = (spare << 40) // sum(excess) + 1
    slots: list[tuple[int, int, int]] = []
    running = given = 0
    for symbol, root in enumerate(roots):
        running += excess[symbol]
        due = running * share >> 40
        frequency, given = due - given + (root > 0), due
        slots += [(symbol, frequency, len(slots))] * frequency
    return slots


def decode_ans(data: bytes, size: int, nested: bool = False) -> bytes:
    cursor = Cursor(data)
    header = cursor.byte()
    require(header < 216, "unknown ans header")
    table_count, skips = header % 9, header // 9 % 2
    precision, lanes = 10 + header // 18 % 3, 8 << header // 54
    repeated = cursor.take(skips)
    if table_count == 0:
        require(skips and not cursor.rest(), "an ans stream lacks tables")
        return repeated * size

    blocks = (size + 31) // 32
    if table_count == 1 and not skips:
        selectors = b"\1" * blocks
    else:
        require(not nested, "selectors have selectors")
        selectors = decode_ans(cursor.take(cursor.varint()), blocks, nested=True)
    require(all(1 - skips <= selector <= table_count for selector in selectors), "a selector is out of range")
    tables = [slots_of(read_roots(cursor), precision) for _ in range(table_count)]

    states = numbers_of(cursor.take(2 * lanes), 4)
    words = numbers_of(cursor.take(cursor.remaining() - 2 * lanes), 2)
    states += numbers_of(cursor.rest(), 4)
    active = 8 if lanes <= 16 else 32
    out = bytearray()
    for selector in selectors:
        if selector == 0:
            out += repeated * 32
            continue
        for _ in range(32 // active):
            states = states[active:] + states[:active]
            for lane in range(active):
                high, slot = divmod(states[lane], 1 << precision)
                symbol, frequency, start = tables[selector - 1][slot]
                states[lane] = frequency * high + slot - start
                out.append(symbol)
            for lane in reversed(range(active)):
                if states[lane] < 2**15:
                    require(words, "an ans stream lacks words")
                    states[lane] = states[lane] << 16 | words.pop()
    require(not words and set(states) == {2**15}, "an ans stream does not end where it should")
    return bytes(out[:size])


def unpack_block(cursor: Cursor, bits: int) -> list[int]:
    block = number_of(cursor.take(4 * bits))
    return [(block >> i * bits) % 2**bits for i in range(32)]


def decode_bitpack(data: bytes, size: int) -> bytes:
    cursor, blocks = Cursor(data), size // 32
    stored = cursor.varint()
    body = Cursor(cursor.take(cursor.remaining() - max(stored, 8)))
    widths = cursor.take(stored)
    if stored < blocks:
        widths = decode_ans(widths, blocks)
    require(stored <= blocks and all(width <= 8 for width in widths), "bitpack's widths are out of range")
    return b"".join(bytes(unpack_block(body, width)) for width in widths) + body.rest()


CODECS: dict[int, Callable[[bytes, int], bytes]] = {
    1: libraries.decode_zlib,
    2: libraries.decode_lz4,
    3: libraries.decode_lz4,
    4: libraries.decode_lz4,
    5: libraries.decode_zstd,
    6: libraries.decode_brotli,
    7: libraries.decode_bzip2,
    8: libraries.decode_lzma,
    9: libraries.decode_snappy,
    10: libraries.decode_blosc,
    11: decode_ans,
    12: decode_bitpack,
}


class Payload:
    def __init__(self, data: bytes) -> None:
        backwards = Cursor(data[::-1])
        raw_size, directory_size = backwards.varint(), backwards.varint()
        self.directory = Cursor(backwards.take(directory_size)[::-1])
        streams = Cursor(backwards.rest()[::-1])
        self.raw, self.coded = Cursor(streams.take(raw_size)), Cursor(streams.rest())

    def number(self, least: int = 0, most: int = 2**64 - 1) -> int:
        value = self.directory.varint()
        require(least <= value <= most, f"the directory has {value} where {least} to {most} is allowed")
        return value

    def flag(self) -> bool:
        return bool(self.number(most=1))

    def signed_number(self, bits: int) -> int:
        return unzigzag(self.number(most=2**bits - 1))

    def raw_bytes(self) -> bytes:
        return self.raw.take(self.number())

    def stream(self, size: int) -> bytes:
        if size == 0:
            return b""
        codec = self.number()
        if codec == STORED:
            return self.raw.take(size)
        if codec == REPEATED:
            return bytes([self.number(most=255)]) * size
        require(codec in CODECS, f"unknown codec {codec}")
        require(size <= 2**30, "a compressed stream is too large")
        data = CODECS[codec](self.coded.take(self.number(most=2**30)), size)
        require(len(data) == size, "a stream has the wrong size")
        return data

    def is_used_up(self) -> bool:
        return not (self.raw.remaining() or self.coded.remaining() or self.directory.remaining())
