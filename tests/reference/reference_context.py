"""The section "context" of docs/format.md."""

from itertools import pairwise
from math import prod

from numpy import float32
from reference_basics import Array, blocks_of, clamp, require, signed
from reference_streams import Payload
from reference_transforms import residuals, step


def read_axes(p: Payload, n: int) -> list[int]:
    axes = [1] + [p.number() for _ in range(p.number(most=3))]
    require(all(a < b < n for a, b in pairwise(axes)), "the axes do not rise within the plane")
    return axes


def lengths_of(axes: list[int], n: int) -> list[int]:
    require(all(end % axis == 0 for axis, end in pairwise([*axes, n])), "the values do not form a box")
    return [end // axis for axis, end in pairwise([*axes, n])]


class Decisions:
    def __init__(self, data: bytes) -> None:
        self.data, self.taken = data, 0
        self.states: dict[tuple[object, ...], int] = {}
        self.value, self.range = self.word() << 32 | self.word(), 2**64 - 1

    def word(self) -> int:
        self.taken += 4
        return int.from_bytes(self.data[self.taken - 4 : self.taken].ljust(4, b"\0"), "big")

    def bit(self, *context: object) -> int:
        state = self.states.get(context, 2**31)
        ones = (self.range >> 16) * (state >> 16 | 1)
        seen, chance = state & 127, state & ~127
        rate = 131072 // (2 * seen + 3)
        bit = int(self.value < ones)
        if bit:
            self.range = ones
            chance += ((2**32 - 1 - chance) * rate >> 16) & ~127
        else:
            self.value, self.range = self.value - ones, self.range - ones
            chance -= (chance * rate >> 16) & ~127
        self.states[context] = chance + min(seen + 1, 127)
        if self.range < 2**32:
            self.value, self.range = (self.value << 32 | self.word()) % 2**64, self.range << 32
        return bit

    def distance(self, *group: int) -> int:
        length, size = 0, 1
        while length < 31 and self.bit("longer", group, length):
            length += 1
        for i in range(length):
            size = 2 * size + (self.bit("second", group, length) if i == 0 else self.bit("low", group))
        return size

    def residual(self, situation: tuple[int, ...], group: int) -> int:
        if not self.bit("nonzero", situation):
            return 0
        negative = self.bit("negative", situation)
        size = self.distance(group, negative)
        return signed(-size if negative else size, 32)

    def finish(self) -> None:
        require(self.taken >= len(self.data), "decisions are left over")


def neighbours(axes: list[int], n: int) -> list[int]:
    wanted = []
    for a, axis in enumerate(axes):
        wanted += [axis] + [axis + faster for faster in axes[:a]]
        if a < 3:
            wanted += [axis - faster for faster in axes[:a]] + [2 * axis]
    if len(axes) == 1:
        wanted += [3, 4, 5, 6]
    elif len(axes) == 2:
        wanted += [3, axes[1] + 2, axes[1] - 2, 2 * axes[1] + 1, 2 * axes[1] - 1]
    else:
        wanted += [axes[2] + axes[1] + 1]
    return [lag for lag in dict.fromkeys(wanted) if 1 < lag <= n]


def level_of(total: int) -> int:
    return (total // 8 + 1).bit_length() if total > 0 else 0


def stencil(p: Payload, n: int, axes: list[int], present: list[int]) -> list[int]:
    back = axes[p.number(most=len(axes) - 1)]
    weights = [(lag, p.signed_number(31)) for lag in neighbours(axes, n)]
    d = Decisions(p.raw_bytes())
    row = axes[1] if len(axes) > 1 else 3
    layer = axes[2] if len(axes) > 2 else 2 * row if len(axes) == 2 else 4
    v, miss, is_copy = Array(0), Array(0), Array(True)

    for b, block in enumerate(blocks_of(n, 16)):
        around = (is_copy[b - 1], is_copy[b - max(2, (row + 8) // 16)], is_copy[b - max(1, (layer + 8) // 16)])
        copied = not any(present[i] for i in block)
        if not copied and sum(around) >= 2:
            nearby = sum(miss[block.start - max(lag, 16) + j] for lag in (row, layer) for j in range(16))
            copied = bool(d.bit("copy", around, level_of(nearby // 4)))
        for i in block:
            if copied or not present[i]:
                v[i], miss[i] = v[i - back], 0 if copied else 12
                continue
            before = v[i - 1]
            total = signed(128 + sum(weight * (v[i - lag] - before) for lag, weight in weights), 32)
            predicted = (before + (total >> 8)) % 2**32
            lean, fraction = (1, total % 256 - 128) if total % 256 >= 128 else (-1, 127 - total % 256)
            near = miss[i - 1] + miss[i - row] + miss[i - layer]
            level = level_of(2 * near + miss[i - 2] + miss[i - row - 1] + miss[i - row + 1])
            agreeing = sum(v[i - lag] == predicted for lag in (1, row, layer))
            r = d.residual((level, fraction // 32, agreeing), level)
            v[i] = (predicted + lean * r) % 2**32
            miss[i] = abs(256 * clamp(r, 15) - fraction) // 16
        is_copy[b] = all(v[i] == v[i - back] for i in block)
    d.finish()
    return [v[i] for i in range(n)]


def interpolate(numbers: list[float32], inner: int, count: int, length: int, spacing: int) -> list[float32]:
    out = []
    for box in range(0, len(numbers), count * inner):
        for i in range(length):
            t = i % 2**spacing / 2**spacing
            u = 1 - t
            basis = (u * u * u, 4 - 3 * t * t * (1 + u), 4 - 3 * u * u * (1 + t), t * t * t)
            a, b, c, d = (float32(weight / 6) for weight in basis)
            for x in range(inner):
                c0, c1, c2, c3 = (numbers[box + ((i >> spacing) + j) * inner + x] for j in range(4))
                out.append((a * c0 + b * c1) + (c * c2 + d * c3))
    return out


def read_guide(p: Payload, n: int, axes: list[int]) -> list[int]:
    lengths, spacings = lengths_of(axes, n), [p.number(most=10) for _ in axes]
    counts = [((length - 1) >> s) + 4 if s else length for length, s in zip(lengths, spacings, strict=True)]
    numbers = [float32(signed(c, 32)) * float32(32) for c in residuals(p, prod(counts), 4)]
    for inner, count, length, spacing in zip(axes, counts, lengths, spacings, strict=True):
        require(count <= length, "a spline has more knots than values")
        if spacing:
            numbers = interpolate(numbers, inner, count, length, spacing)
    return [clamp(int(x), 2**30) + 128 for x in numbers]


def margin_class(guide: int) -> int:
    margin = min(guide % 256, 255 - guide % 256)
    return ((margin + 1) ** 2).bit_length() - 1


def spline(p: Payload, n: int, axes: list[int]) -> list[int]:
    first = p.number(most=2**32 - 1)
    guide = read_guide(p, n, axes)
    d = Decisions(p.raw_bytes())
    row = axes[1] if len(axes) > 1 else 2
    values, side, differs = [], Array(0), 0
    for block in blocks_of(n, 16):
        above = any(side[i - row] for i in block)
        differs = d.bit("block", min(margin_class(guide[i]) for i in block), differs, above)
        for i in block:
            r = 0
            if differs:
                lean = 1 if guide[i] % 256 >= 128 else -1
                votes = lean * (side[i - 1] + side[i - row])
                r = signed(lean * d.residual((margin_class(guide[i]), votes), 0), 32)
                side[i] = clamp(r, 1)
            values.append(first + (guide[i] >> 8) + r)
    d.finish()
    return values


def modelled_steps(p: Payload, n: int, width: int, is_float: bool, present: list[int]) -> list[int]:
    model = p.number(most=2)
    if model == 0:
        return residuals(p, n, width, is_float, present)
    axes = read_axes(p, n)
    return [signed(k, 32) for k in (stencil(p, n, axes, present) if model == 1 else spline(p, n, axes))]


def context(p: Payload, n: int, width: int) -> list[int]:
    return step(p, n, width, modelled_steps)
