"""Boxes within a dataset, and the shapes to cut it into."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Shape = tuple[int, ...]

# An axis this short gains little from a cut, and the predictors lose their neighbours.
_SHORT_AXIS = 64


class Box(NamedTuple):
    start: Shape
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def within(self, outer: "Box") -> tuple[slice, ...]:
        """Where it lies in an array that holds `outer`."""
        return tuple(slice(a - b, a - b + n) for a, b, n in zip(self.start, outer.start, self.shape, strict=True))

    def overlap(self, other: "Box") -> "Box":
        start = tuple(map(max, self.start, other.start))
        ends = (min(a + m, b + n) for a, m, b, n in zip(*self, *other, strict=True))
        return Box(start, tuple(end - at for at, end in zip(start, ends, strict=True)))

    def corners(self, cell: Shape) -> Iterator[Shape]:
        """Of the cells that it touches, on a grid that starts at the origin."""
        return _product([range(at - at % step, at + n, step) for at, n, step in zip(*self, cell, strict=True)])

    def cut(self, cell: Shape) -> Iterator["Box"]:
        return (self.overlap(Box(corner, cell)) for corner in self.corners(cell))


def _product(axes: Sequence[range]) -> Iterator[Shape]:
    """Unlike itertools.product, it keeps no list of each axis."""
    if not axes:
        return iter([()])
    return ((*head, last) for head in _product(axes[:-1]) for last in axes[-1])


def ceiling(length: int, step: int) -> int:
    return -(-length // step)


def cell_count(shape: Shape, cell: Shape) -> int:
    return math.prod(map(ceiling, shape, cell))


def grown(cell: Shape, shape: Shape, most: int) -> Shape:
    """As many cells as hold at most `most` elements, and at least one: whole rows first."""
    result = list(cell)
    for axis in reversed(range(len(cell))):
        result[axis] *= max(1, min(ceiling(shape[axis], cell[axis]), most // math.prod(result)))
    return tuple(result)


def balanced(shape: Shape, most: int, unit: Shape | None = None) -> Shape:
    """A chunk of whole units and at most `most` elements, in nearly equal parts of the shape.

    One index of the first axis (a map at one time) and a line along it (a time series at one place) touch about the
    same number of chunks, so neither has to read the whole dataset.
    """
    unit = unit or (1,) * len(shape)
    units = list(map(ceiling, shape, unit))
    sides = units.copy()
    while math.prod(sides) * math.prod(unit) > most and max(sides) > 1:
        pieces = list(map(ceiling, units, sides))
        others = [axis for axis in range(1, len(shape)) if sides[axis] > 1]
        longest = max(others, key=lambda axis: sides[axis] * unit[axis], default=0)
        first = pieces[0] <= math.prod(pieces[1:]) or sides[longest] * unit[longest] < 2 * _SHORT_AXIS
        axis = 0 if first and sides[0] > 1 else longest
        # In small steps, so that the chunk ends near the limit.
        sides[axis] = min(sides[axis] - 1, ceiling(units[axis], pieces[axis] + 1 + pieces[axis] // 16))
        sides[axis] = ceiling(units[axis], ceiling(units[axis], sides[axis]))
    return tuple(min(side * step, length) for side, step, length in zip(sides, unit, shape, strict=True))


def divided(chunk: Shape, shape: Shape, most: int) -> Shape:
    """A smaller chunk, of which none straddles two of the present ones."""
    wanted = balanced(tuple(map(min, chunk, shape)), most)
    return tuple(
        side if old >= length else _divisor_near(old, side)
        for old, side, length in zip(chunk, wanted, shape, strict=True)
    )


def _divisor_near(number: int, wanted: int) -> int:
    candidates = itertools.chain(range(wanted, wanted // 4, -1), (number // n for n in range(number // wanted, 0, -1)))
    return next(candidate for candidate in candidates if number % candidate == 0)
