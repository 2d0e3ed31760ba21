"""The section "wavelet" of docs/format.md."""

from math import isfinite, prod

from numpy import float32
from reference_basics import Array, Cursor, blocks_of, clamp, number_of, require
from reference_context import Decisions, lengths_of, read_axes
from reference_streams import Payload
from reference_transforms import FLOATS, bits_of, real

LIFTS = [float32(x) for x in (-1.586134342, -0.05298011854, 0.8829110762, 0.4435068522)]
RAISED, LOWERED, EXACT = 1, 2, 3


def hint_class(hint: int) -> int:
    return min(((hint + 1) // 2).bit_length(), 3)


class Bands:
    def __init__(self, d: Decisions, step: float32) -> None:
        self.d, self.step, self.was_busy = d, step, 0
        self.earlier, self.earlier_lengths = Array(0), [1, 1, 1, 1]

    def hint(self, i: int, lengths: list[int]) -> int:
        place, stride, e = 0, 1, self.earlier
        for length, other in zip(lengths, self.earlier_lengths, strict=True):
            place, stride, i = place + i % length * other // length * stride, stride * other, i // length
        return min(2 * abs(e[place]) + abs(e[place - 1]) + abs(e[place + 1]), 255)

    def read(self, lengths: list[int]) -> list[float32]:
        d, sizes, out = self.d, Array(0), [float32(0)] * prod(lengths)
        if not d.bit("band"):
            return out
        lags = [prod(lengths[:a]) for a in range(4) if lengths[a] > 1]
        row = lags[1] if len(lags) > 1 else 3
        layer = lags[2] if len(lags) > 2 else 2 * row
        others = (2, row + 1, row - 1, layer + 1, layer - 1, layer - row, layer + row)

        for block in blocks_of(len(out), 16):
            hints = [hint_class(self.hint(i, lengths)) for i in block]
            follows_any = sizes[block.start - 1] or sizes[block.start - 2]
            is_first = not (follows_any or any(sizes[i - row] or sizes[i - layer] for i in block))
            if is_first:
                union = 0
                for i in block:
                    union |= self.hint(i, lengths)
                self.was_busy = d.bit("block", hint_class(union), self.was_busy)
                if not self.was_busy:
                    continue
            for i, hint in zip(block, hints, strict=True):
                total = 3 * (abs(sizes[i - 1]) + abs(sizes[i - row])) + 2 * abs(sizes[i - layer])
                total += sum(abs(sizes[i - lag]) for lag in others)
                bits = total.bit_length()
                level = total if total < 2 else min(2 * bits - 4 + (total >> bits - 2), 19)
                if d.bit("nonzero", "first" if is_first else level, hint):
                    is_first = False
                    sign = -1 if d.bit("negative", *(clamp(sizes[i - lag], 1) for lag in (1, row, layer))) else 1
                    steps = sign * d.distance(level)
                    sizes[i], out[i] = clamp(steps, 127), float32(steps) * self.step
        self.earlier, self.earlier_lengths = sizes, lengths
        return out


def join(low: list[float32], high: list[float32]) -> list[float32]:
    low, high = [x * float32(0.8698644523) for x in low], [x * float32(1.149604398) for x in high]
    for lift in (3, 1):
        for j in range(len(low)):
            low[j] -= LIFTS[lift] * (high[max(j - 1, 0)] + high[min(j, len(high) - 1)])
        for j in range(len(high)):
            high[j] -= LIFTS[lift - 1] * (low[j] + low[min(j + 1, len(low) - 1)])
    return [(high if j % 2 else low)[j // 2] for j in range(len(low) + len(high))]


def synthesize(lengths: list[int], splits: Cursor, bands: Bands, depth: int = 0) -> list[float32]:
    axis = splits.byte() - 1
    if axis < 0:
        return bands.read(lengths)
    require(axis < 4 and lengths[axis] > 1 and depth < 48, "a band cannot be split so")
    length, inner = lengths[axis], prod(lengths[:axis])
    lows, highs = (length + 1) // 2, length // 2
    low, high = (
        synthesize([*lengths[:axis], m, *lengths[axis + 1 :]], splits, bands, depth + 1) for m in (lows, highs)
    )
    out = [float32(0)] * prod(lengths)
    for box in range(prod(lengths[axis + 1 :])):
        for x in range(inner):
            line, low_line, high_line = (
                slice(box * m * inner + x, (box + 1) * m * inner, inner) for m in (length, lows, highs)
            )
            out[line] = join(low[low_line], high[high_line])
    return out


def corrected(
    p: Payload, approximations: list[float32], axes: list[int], width: int, lowest: float, highest: float, unit: float
) -> list[int]:
    d, exact = Decisions(p.raw_bytes()), Cursor(p.raw_bytes())
    row = axes[1] if len(axes) > 1 else 2
    layer = axes[2] if len(axes) > 2 else 2 * row
    state, recent, changed, values = Array(0), [0, 0], 0, []
    for block in blocks_of(len(approximations), 16):
        above = behind = 0
        for i in block:
            above, behind = above | state[i - row], behind | state[i - layer]
        changed = d.bit("block", above, behind, changed)
        for i in block:
            around, moves = (state[i - 1], state[i - row], state[i - layer]), 0
            if changed and d.bit("changed", around, (0, 1, 1, 2)[state[i - row + 1]]):
                state[i] = EXACT if d.bit("exact", around) else LOWERED if d.bit("lowered", around) else RAISED
                if state[i] == EXACT:
                    if not d.bit("latest"):
                        recent = [recent[1] if d.bit("the other") else number_of(exact.take(width)), recent[0]]
                    values.append(recent[0])
                    continue
                moves = -d.distance() if state[i] == LOWERED else d.distance()
            value = (lowest / 2 + highest / 2) + (float(approximations[i]) + moves * 1.984375) * unit
            values.append(bits_of(FLOATS[width](min(max(value, lowest), highest))))
    d.finish()
    require(not exact.rest(), "exact values are left over")
    return values


def wavelet(p: Payload, n: int, width: int) -> list[int]:
    axes = read_axes(p, n)
    lengths = [*lengths_of(axes, n), 1, 1, 1][:4]
    lowest, highest, unit = real(p), real(p), real(p)
    require(all(map(isfinite, (FLOATS[width](lowest), FLOATS[width](highest), unit))), "a limit or unit is not finite")
    splits = Cursor(p.stream(p.number(most=16384)))
    step = float32(p.number(most=4096) / 16)
    bands = Bands(Decisions(p.raw_bytes()), step)
    approximations = synthesize(lengths, splits, bands)
    bands.d.finish()
    require(not splits.rest(), "splits are left over")
    return corrected(p, approximations, axes, width, lowest, highest, unit)
