"""The section "fitted and mixed" of docs/format.md."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

from numpy import float32, int64
from reference_basics import Array, Cursor, blocks_of, number_of, require, signed, unzigzag
from reference_context import read_axes
from reference_streams import Payload
from reference_transforms import bits_of, dictionary, filled, lorenzo, residuals, step, unstack

FIRST = (0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 40, 72)
BITS = (0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2, 3, 4, 5, 6)


def read_whole_numbers(p: Payload, width: int, is_float: bool) -> Callable[[list[int]], list[int]]:
    """Returns the function from the predicted numbers to the values."""
    if not is_float or width < 4:
        z, origin = p.number(most=8 * width - 1), p.number()
        return lambda numbers: [(x << z) + origin for x in numbers]

    full_mantissa = 23 if width == 4 else 52
    z, unit, extra = p.number(most=full_mantissa), p.number(1, 255 if width == 4 else 2047), p.raw_bytes()
    mantissa, magnitude = full_mantissa - z, 8 * width - 1 - z

    def floats_of(numbers: list[int]) -> list[int]:
        known, lengths = [], []
        for x in numbers:
            code = ~x if x < 0 else x
            bits, length = 0, code * magnitude
            if code > 1:
                place = (code - 1).bit_length() - 1
                length = max(mantissa - place, 0)
                bits = (unit + place - 1 << mantissa) + (code - 1 >> max(place - mantissa, 0) << length)
            known.append(bits | (x < 0) << magnitude)
            lengths.append(length)
        lows = unstack(extra, lengths, width)
        return [(bits | low) << z for bits, low in zip(known, lows, strict=True)]

    return floats_of


class Stage(NamedTuple):
    stride: int
    length: int
    precision: int
    predictors: list[list[int]]

    def add_predictions(self, v: list[int]) -> None:
        for i in range(len(v)):
            fitting = [weights for weights in self.predictors if len(weights) <= i // self.stride % self.length]
            if fitting:
                total = sum(weight * v[i - k * self.stride] for k, weight in enumerate(fitting[-1], 1))
                v[i] = signed(v[i] + (total + 2**self.precision // 2 >> self.precision), 32)


def read_stages(p: Payload, n: int) -> list[Stage]:
    stages = []
    while stride := p.number(most=n):
        length, precision = p.number(most=4096 // stride if stride < 32 else n), p.number(most=31)
        predictors = [[p.signed_number(32) for _ in range(p.number(most=32))] for _ in range(p.number())]
        require(all(a < b for a, b in pairwise([0, *map(len, predictors), length])), "orders do not rise within a line")
        stages.append(Stage(stride, length, precision, predictors))
    require(len(stages) <= 4, "too many stages")
    return stages


class Counts:
    def __init__(self) -> None:
        self.counts = [24, 16, 12, 8, 6, 5, 4, 3, 3, 2, 2, 1, 1, 1, 1, 1]
        self.waiting = self.interval = 1
        self.share_slots()

    def share_slots(self) -> None:
        total = sum(self.counts)
        share = (2**15 - 16 << 32) // total
        below = accumulate(self.counts[:15], initial=0)
        self.starts = [(count * share >> 32) + s for s, count in enumerate(below)] + [2**15]
        if total >= 2**17:
            self.counts = [count - count // 2 for count in self.counts]

    def learn(self, symbol: int) -> None:
        self.counts[symbol] += 16
        self.waiting -= 1
        if self.waiting == 0:
            self.waiting = self.interval = min(self.interval + (self.interval + 1) // 2, 256)
            self.share_slots()


class Symbols:
    def __init__(self, coded: bytes, raw: bytes) -> None:
        self.coded, self.raw, self.taken = Cursor(coded), raw, 0
        self.state = number_of(self.coded.take(8))
        self.contexts: dict[tuple[object, ...], Counts] = {}

    def symbol(self, *context: object) -> int:
        if context not in self.contexts:
            self.contexts[context] = Counts()
        starts, slot = self.contexts[context].starts, self.state % 2**15
        s = bisect_right(starts, slot) - 1
        self.state = (starts[s + 1] - starts[s]) * (self.state >> 15) + slot - starts[s]
        if self.state < 2**31:
            self.state = self.state << 32 | number_of(self.coded.take(4))
        self.contexts[context].learn(s)
        return s

    def bits(self, count: int) -> int:
        byte, bit = divmod(self.taken, 8)
        self.taken += count
        return (number_of(self.raw[byte : byte + 8]) >> bit) % (1 << count)

    def residual(self, shift: int, *context: object) -> int:
        s = self.symbol(*context)
        if s < 15:
            first, count = FIRST[s], BITS[s]
        else:
            s = self.symbol("long", shift > 0)
            first, count = (2 ** (7 + s) + 8, 7 + s) if s < 15 else (0, 32 - shift)
        return signed(-unzigzag(((first << shift) + self.bits(count + shift)) % 2**32), 32)

    def finish(self) -> None:
        is_used_up = not self.coded.rest() and (self.taken + 7) // 8 == len(self.raw)
        require(self.state == 2**31 and is_used_up, "the symbols do not end where they should")


def read_sum(p: Payload, reach: int) -> Callable[[Array[int], int], int]:
    constant = p.signed_number(64)
    taps = [(p.number(1, reach), p.signed_number(32)) for _ in range(p.number(most=64))]
    return lambda array, i: signed(constant + sum(weight * array[i - lag] for lag, weight in taps), 64)


def rounded_once(x: int) -> float32:
    return float32(int64(x))  # NumPy takes a Python integer through a float64


def mix(g: list[float32], errors: list[Array[float32]], i: int, row: int) -> float32:
    w = []
    for floor, e in zip((0.5, 1, 1, 1), errors, strict=True):
        nearby = (e[i - row - 1] + e[i - row + 1]) + (e[i - 2] + float32(floor))
        nearby = (nearby + (e[i - row] + e[i - row])) + (e[i - 1] + e[i - 1])
        weight = float32(65536) / nearby
        w.append((weight * weight) * (weight * weight))
    share = float32(1) / ((w[0] + w[2]) + (w[1] + w[3]))
    return ((w[0] * g[0] + w[2] * g[2]) + (w[1] * g[1] + w[3] * g[3])) * share


def mixing(p: Payload, n: int, present: list[int]) -> list[int]:
    axes = read_axes(p, n)
    row, layer = axes[1] if len(axes) > 1 else 2, axes[2] if len(axes) > 2 else 0
    reach = max(min(n, 4 * axes[-1] + 32), row + 1, layer + 1)
    mixes, of_values, of_misses = p.flag(), read_sum(p, reach), read_sum(p, reach)
    average_weight, most_miss = float32(p.number(most=2**31 - 1)), 2**31 - 1 - p.number(most=2**31 - 1)
    coder = Symbols(p.raw_bytes(), p.raw_bytes())
    v, miss, running = Array(0), Array(0), Array(float32(0))
    errors = [Array(float32(0)) for _ in range(4)]

    for i in range(n):
        average = (running[i - 1] + running[i - (row - 4 if row > 8 else row)]) * float32(0.5)
        before, above, corner = v[i - 1], v[i - row], v[i - row - 1]
        if present[i]:
            exact = signed(of_values(v, i) - (before << 16), 64)
            if mixes:
                slope = v[i - layer] - v[i - layer - 1] if layer else above - corner
                guesses = [rounded_once(exact) * float32(2**-16), float32(0)]
                guesses += [float32(signed(above - before, 32)), float32(signed(slope, 32))]
                exact = 2 * int(mix(guesses, errors, i, row) * float32(2**15))
            predicted, offset = signed(before + (exact + 2**15 >> 16), 32), signed(exact, 16)
            lean, fraction = (1, offset) if offset >= 0 else (-1, ~offset)
            situation = (fraction >> 13, (before, above, corner).count(predicted))

            spread = rounded_once(of_misses(miss, i)) + average * average_weight
            level = max(0, min((signed(bits_of(spread), 32) >> 22) - 282, 65))
            if level < 14:
                r = coder.residual(0, "small", level, situation)
            elif situation == (0, 3):
                r = coder.residual(0, "flat", level)
            else:
                r = coder.residual(level // 2 - 6, "large", level)

            v[i] = signed(predicted + lean * r, 32)
            miss[i] = min(abs(16 * r - (fraction >> 12)), most_miss)
            if mixes:
                for e, guess in zip(errors, guesses, strict=True):
                    e[i] = abs(guess - float32(signed(v[i] - before, 32)))
        else:
            v[i], miss[i] = before + above >> 1, miss[i - 1] + miss[i - row] >> 1
            for e in errors:
                e[i] = e[i - 1]
        running[i] = average * float32(31 / 32) + (float32(miss[i]) * float32(1 / 32) + float32(2**-20))
    coder.finish()
    return [v[i] for i in range(n)]


def mapped(p: Payload, n: int, width: int, is_float: bool, mixed: bool, last_mapping: int = 3) -> list[int]:
    def numbers(p: Payload, n: int, width: int, is_float: bool, present: list[int]) -> list[int]:
        is_fitted = p.flag()
        if not is_fitted:
            return residuals(p, n, width, is_float, present)
        values_of, stages = read_whole_numbers(p, width, is_float), read_stages(p, n)
        v = mixing(p, n, present) if mixed else [signed(u, 32) for u in residuals(p, n, 4)]
        for stage in reversed(stages):
            stage.add_predictions(v)
        return values_of(filled(v, present, 0))

    mapping = p.number(most=last_mapping if width >= 2 else 0)
    if mapping == 0:
        return lorenzo(p, n, width, is_float, numbers)
    if mapping == 1:
        require(is_float and width >= 4, "steps of values that are not wide floats")
        return step(p, n, width, numbers)
    if mapping == 2:
        return dictionary(p, n, width, is_float, numbers)
    layers = blocks_of(n, p.number(8192, n))
    return [value for layer in layers for value in mapped(p, len(layer), width, is_float, mixed, last_mapping=2)]
