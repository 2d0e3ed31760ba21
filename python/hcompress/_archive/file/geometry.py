"""Boxes within a dataset, and the shapes to cut it into."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Shape = tuple[int, ...]

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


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


def spread(total: int, count: int) -> set[int]:
    """One index from each of `count` equal runs, at places that fall into step with no axis."""
    if count >= total:
        return set(range(total))
    return {int((run + (0.5 + run * _GOLDEN_RATIO) % 1) * total / count) for run in range(count)}


def grown(cell: Shape, shape: Shape, most: int) -> Shape:
    """As many cells as hold at most `most` elements, and at least one: whole rows first."""
    result = list(cell)
    for axis in reversed(range(len(cell))):
        result[axis] *= max(1, min(ceiling(shape[axis], cell[axis]), most // math.prod(result)))
    return tuple(result)


def consecutive(shape: Shape, most: int, unit: Shape | None = None) -> Shape:
    """A chunk of whole units in a run and at most `most` elements, in nearly equal parts of the shape.

    Reading in the order of the elements, by rows or by frames, then needs one chunk at a time and decodes none twice.
    """
    unit = unit or (1,) * len(shape)
    sides = []
    for length, step, longest in zip(shape, unit, grown(unit, shape, most), strict=True):
        parts = ceiling(length, longest)
        sides.append(min(length, step * ceiling(ceiling(length, step), parts)))
    return tuple(sides)


def divided(chunk: Shape, shape: Shape, most: int) -> Shape:
    """A smaller chunk, of which none straddles two of the present ones."""
    wanted = consecutive(tuple(map(min, chunk, shape)), most)
    return tuple(
        side if old >= length else _divisor_near(old, side)
        for old, side, length in zip(chunk, wanted, shape, strict=True)
    )


def _divisor_near(number: int, wanted: int) -> int:
    candidates = itertools.chain(range(wanted, wanted // 4, -1), (number // n for n in range(number // wanted, 0, -1)))
    return next(candidate for candidate in candidates if number % candidate == 0)
