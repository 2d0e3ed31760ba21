"""The section "Transforms" of docs/format.md. A value is an unsigned integer that holds its bits."""

import struct
from collections.abc import Callable
from itertools import accumulate
from operator import xor
from typing import Any

import numpy as np
from reference_basics import Cursor, blocks_of, number_of, numbers_of, require, signed, unzigzag
from reference_streams import Payload, unpack_block

FLOATS: dict[int, Any] = {4: np.float32, 8: np.float64}
# Reads numbers as `residuals` does: from the payload, n, the width, whether they are floats, and which are present.
Numbers = Callable[[Payload, int, int, bool, list[int]], list[int]]


def bits_of(x: np.floating[Any]) -> int:
    return int(x.view(f"u{x.itemsize}"))


def plain(p: Payload, n: int, width: int) -> list[int]:
    return numbers_of(p.stream(n * width), width)


def constant(p: Payload, n: int, width: int) -> list[int]:
    return plain(p, 1, width) * n


def columns(p: Payload, n: int, width: int, delta: bool = False) -> list[int]:
    if width > 2**20:
        return numbers_of(bytes(columns(p, n * width, 1, delta)), width)
    data = bytearray()
    while len(data) < n * width:
        data += p.stream((p.number(most=width - len(data) // n - 1) + 1) * n)
    if delta:
        data = bytearray(total % 256 for total in accumulate(data))
    return [number_of(data[i::n]) for i in range(n)]


def primacy(p: Payload, n: int, width: int) -> list[int]:
    sequences = columns(p, p.number(most=min(n, 65536)), 2)
    low, values = 8 * width - 16, columns(p, n, width)
    require(max(values) >> low < len(sequences), "an index is beyond primacy's table")
    return [sequences[value >> low] << low | value % 2**low for value in values]


def bits(p: Payload, n: int) -> list[int]:
    data = p.stream((n + 7) // 8)
    return list(accumulate((data[i // 8] >> i % 8 & 1 for i in range(n)), xor))


def mask(p: Payload, n: int) -> tuple[list[int], int]:
    if not p.flag():
        return [1] * n, 0
    fill = p.number()
    return bits(p, n), fill


def filled(values: list[int], present: list[int], fill: int) -> list[int]:
    return [value if here else fill for value, here in zip(values, present, strict=True)]


def unstack(extra: bytes, lengths: list[int], width: int) -> list[int]:
    stacks = 32 // width
    cursor = Cursor(extra or bytes(32 + stacks))
    words = numbers_of(cursor.take(cursor.remaining() - 32 - stacks), width)
    tops, heights = numbers_of(cursor.take(32), width), list(cursor.rest())
    require(max(heights) < 8 * width, "a stack's top is too high")
    result = [0] * len(lengths)
    for group in blocks_of(len(lengths), stacks):
        for i in reversed(group):
            s = i % stacks
            if heights[s] < lengths[i]:
                require(words, "a stack lacks words")
                tops[s], heights[s] = tops[s] << 8 * width | words.pop(), heights[s] + 8 * width
            heights[s] -= lengths[i]
            result[i], tops[s] = divmod(tops[s], 1 << heights[s])
    require(not words, "a stack has words left")
    return result


def bins(p: Payload, n: int, width: int) -> list[int]:
    require(width >= 4, "bins of narrow values")
    extra, codes = p.raw_bytes(), p.stream(n)
    lengths = [max(code - 4, 0) // 4 for code in codes]
    require(all(e + 3 <= 8 * width for e in lengths), "a bin is out of range")
    lows = unstack(extra, lengths, width)
    return [(code - 4 * e) << e | low for code, e, low in zip(codes, lengths, lows, strict=True)]


def packed(p: Payload, n: int, width: int) -> list[int]:
    cursor, result = Cursor(p.raw_bytes()), []
    for header in p.stream((n + 31) // 32):
        require(header // 2 <= 8 * width, "packed values are too wide")
        whole, rest = divmod(header // 2, 8)
        low = cursor.take(32 * whole)
        for i, top in enumerate(unpack_block(cursor, rest)):
            value = number_of(low[i::32]) | top << 8 * whole
            result.append(value if header % 2 else 2 * value)
    require(not cursor.rest(), "packed values are left over")
    return result[:n]


def reorder(value: int, width: int, z: int = 0) -> int:
    sign = 1 << 8 * width - 1
    return value ^ ((sign - 1) >> z << z) if value & sign else value


def residuals(p: Payload, n: int, width: int, is_float: bool = False, present: list[int] | None = None) -> list[int]:
    places = [i for i in range(n) if present is None or present[i]]
    count, modulus = len(places), 1 << 8 * width

    flags = p.number(most=63)
    is_binned, is_shifted, is_packed = flags & 1, flags & 2, flags & 32
    require(not (is_binned and is_packed), "residuals are both binned and packed")
    lags = [p.number(1, 2**32 - 1) for _ in range(flags >> 2 & 7)]
    require(len(lags) <= 6 and lags == sorted(lags, reverse=True), "too many lags, or out of order")
    z = p.number(most=8 * width - 1) if is_shifted else 0
    runs = (count + 127) // 128
    shifts = p.stream(runs) if is_shifted else bytes(runs)
    stored = bins(p, count, width) if is_binned else packed(p, count, width) if is_packed else columns(p, count, width)

    values = [0] * n
    for j, i in enumerate(places):
        values[i] = (unzigzag(stored[j]) << shifts[j // 128] % (8 * width)) % modulus
    for lag in reversed(lags):
        latest: dict[int, int] = {}
        for i in places:
            values[i] = latest[i % lag] = (values[i] + latest.get(i % lag, 0)) % modulus
    return [reorder(value, width, z) for value in values] if is_float else values


def lorenzo(p: Payload, n: int, width: int, is_float: bool, numbers: Numbers = residuals) -> list[int]:
    present, fill = mask(p, n)
    return filled(numbers(p, n, width, is_float, present), present, fill)


def distinct_values(p: Payload, n: int, width: int, is_float: bool) -> list[int]:
    return residuals(p, p.number(1, n), width, is_float)


def dictionary(p: Payload, n: int, width: int, is_float: bool, numbers: Numbers = residuals) -> list[int]:
    present, fill = mask(p, n)
    table = distinct_values(p, n, width, is_float)
    return filled([table[min(index, len(table) - 1)] for index in numbers(p, n, 4, False, present)], present, fill)


def repeat(p: Payload, n: int, width: int, is_float: bool) -> list[int]:
    table, repeats = distinct_values(p, n, width, is_float), bits(p, n)
    require(sum(repeats) + len(table) == n, "the repeats do not add up")
    indices, fresh = iter(residuals(p, sum(repeats), 4)), iter(table)
    return [table[min(next(indices), len(table) - 1)] if again else next(fresh) for again in repeats]


def real(p: Payload) -> float:
    return float(struct.unpack("<d", p.number().to_bytes(8, "big"))[0])


def step(p: Payload, n: int, width: int, numbers: Numbers = residuals) -> list[int]:
    to_float, limit = FLOATS[width], 1e30 if width == 4 else 1e280
    present, fill = mask(p, n)
    offset, factor = real(p), real(p)
    require(abs(offset) <= limit and 1 / limit <= factor <= limit, "the grid is out of range")
    offset, factor = to_float(offset), to_float(factor)
    divides, is_corrected = p.flag(), p.flag()
    steps = [signed(k, 8 * width) for k in filled(numbers(p, n, width, False, present), present, 0)]
    require(max(map(abs, steps)) <= (2**22 if width == 4 else 2**51), "a value is too many steps from the offset")
    corrections = residuals(p, n, width, False, present) if is_corrected else [0] * n
    values = []
    for k, correction in zip(map(to_float, steps), corrections, strict=True):
        on_grid = bits_of((k / factor if divides else k * factor) + offset)
        values.append(reorder((reorder(on_grid, width) + correction) % 2 ** (8 * width), width))
    return filled(values, present, fill)
