"""How two files differ, and whether the recorded bounds allow it."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcompress import _conventions
from hcompress._archive.compare.variables import Contents, Variable, contents_of
from hcompress._archive.file.dataset import BLOCK_BYTES
from hcompress._archive.file.geometry import Box, grown
from hcompress._archive.runtime.thread_pool import naming
from hcompress._provenance import CONTAINER, RECORD_NAMES, Record

EQUAL, WITHIN, DIFFERENT = "equal", "within its bound", "DIFFERENT"
_PROVENANCE = {*RECORD_NAMES, "history", "hcompress_history", "NCO"}
_MOST_PICTURE_SIDE = 512


@dataclass
class Difference:
    name: str
    verdict: str = EQUAL
    cause: str | None = None
    bound: str | None = None
    largest_error: float = 0
    rms_error: float = 0
    bias: float = 0
    psnr: float | None = None  # in decibels, against the range of the first file's valid values
    changed_masks: int = 0
    beyond_bound: int = 0
    picture: NDArray[np.float64] | None = field(default=None, repr=False)  # through the largest error


def _plane_through(errors: NDArray[np.float64], index: int) -> NDArray[np.float64]:
    errors = np.atleast_2d(errors)
    plane = errors[np.unravel_index(index, errors.shape)[:-2]]
    return np.array(plane[tuple(slice(None, None, -(-side // _MOST_PICTURE_SIDE)) for side in plane.shape)])


class _Tally:
    def __init__(self, result: Difference, record: Record, draws: bool) -> None:
        self._result, self._record, self._draws = result, record, draws
        self._count, self._sum, self._squares, self._low, self._high = 0, 0.0, 0.0, math.inf, -math.inf

    def add(
        self, first: NDArray[Any], second: NDArray[Any], valid: list[NDArray[np.bool_]], changed: NDArray[np.bool_]
    ) -> None:
        result, both = self._result, valid[0] & valid[1]
        if (counted := first[both]).size:
            self._count += counted.size
            self._low, self._high = min(self._low, float(counted.min())), max(self._high, float(counted.max()))
        if not changed.any():
            return
        result.verdict = WITHIN
        result.changed_masks += int(np.count_nonzero(valid[0] != valid[1]))
        before, after = first.astype(np.float64), second.astype(np.float64)
        errors = np.where(both, after - before, 0)
        sizes = np.abs(errors)
        allowed = both & bool(self._record) & (first.dtype.kind == "f")
        if self._record.abs_error:
            allowed &= sizes <= self._record.abs_error
        if share := self._record.share:
            allowed &= sizes <= share * np.abs(before)
        result.beyond_bound += int(np.count_nonzero(changed & ~allowed))
        self._sum += float(errors.sum())
        self._squares += float(np.square(errors).sum())
        if (largest := float(sizes.max())) > result.largest_error:
            result.largest_error = largest
            result.picture = (
                _plane_through(np.where(both, errors, np.nan), int(sizes.argmax())) if self._draws else None
            )

    def finish(self) -> None:
        result = self._result
        result.bias, result.rms_error = self._sum / max(1, self._count), math.sqrt(self._squares / max(1, self._count))
        if 0 < result.rms_error < math.inf and self._high > self._low:
            result.psnr = 20 * (math.log10(self._high - self._low) - math.log10(result.rms_error))
        if result.beyond_bound:
            result.verdict = DIFFERENT
            result.cause = f"{result.beyond_bound:,} values " + (
                "break the bound" if self._record else "differ, and no bound is recorded"
            )


def _boxes(first: Variable, second: Variable) -> Iterator[Box]:
    whole = Box((0,) * len(first.shape), first.shape)
    if not whole.size:
        return iter(())
    if first.written and second.written and first.own_fill == second.own_fill:
        corner = Box(whole.start, (1,) * len(first.shape))
        return iter(dict.fromkeys(itertools.chain(first.written(), second.written(), [corner])))
    unit = max(first.unit, second.unit, key=math.prod)
    return whole.cut(grown(unit, first.shape, BLOCK_BYTES // first.dtype.itemsize))


def _kind_of(dtype: np.dtype[Any]) -> tuple[str, int]:
    return "V" if dtype.kind == "S" else dtype.kind, dtype.itemsize


def _compare_values(result: Difference, pair: list[Variable], attributes: list[dict[str, Any]], draws: bool) -> None:
    first, second = pair
    if first.shape != second.shape or _kind_of(first.dtype) != _kind_of(second.dtype):
        result.verdict, result.cause = DIFFERENT, " against ".join(f"{one.dtype.name}{list(one.shape)}" for one in pair)
        return
    record = second.record or first.record
    result.bound = str(record) or None
    tally = _Tally(result, record, draws)
    own = [*first.own_fill, *second.own_fill]
    masks = [(_fills(one, first.dtype, own), _conventions.valid_range(one)) for one in attributes]
    for box in _boxes(first, second):
        values = [np.atleast_1d(one.read(box)) for one in pair]
        if first.dtype.kind not in "fiu":
            plain = values if first.dtype.hasobject else [one.view(f"V{one.itemsize}") for one in values]
            result.beyond_bound += int(np.count_nonzero(plain[0] != plain[1]))
            continue
        changed = (values[0] != values[1]) & ~(np.isnan(values[0]) & np.isnan(values[1]))
        tally.add(
            values[0],
            values[1],
            [_conventions.is_valid(one, *mask) for one, mask in zip(values, masks, strict=True)],
            changed,
        )
    tally.finish()


def _fills(attributes: dict[str, Any], dtype: np.dtype[Any], own: list[float]) -> list[float]:
    return _conventions.fill_values(attributes, dtype if dtype.kind == "f" else np.dtype("f8"), own)


def _essence(value: Any) -> object:
    """NetCDF-3 and HDF5 keep the same attribute with different shapes, byte orders and padding."""
    if isinstance(value, str | bytes):
        return (value.encode(errors="surrogateescape") if isinstance(value, str) else value).partition(b"\0")[0]
    array = np.ravel(value)
    return array.dtype.kind, array.itemsize, repr(array.tolist())


def _changed_attributes(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    names = sorted({*first, *second} - _PROVENANCE, key=str)
    return [
        str(name)
        for name in names
        if name not in first or name not in second or _essence(first[name]) != _essence(second[name])
    ]


def _differences(pair: list[Contents], draws: bool) -> Iterator[Difference]:
    first, second = pair
    for name in first.attributes | second.attributes:
        result = Difference(name)
        is_present = [name in one.attributes for one in pair]
        if name == f"/{CONTAINER}":
            continue
        if not all(is_present) or (name in first.variables) != (name in second.variables):
            yield Difference(
                name,
                DIFFERENT,
                f"only the {'first' if name in first.variables or not is_present[1] else 'second'} file has it",
            )
            continue
        attributes = [one.attributes[name] for one in pair]
        if name in first.variables:
            with naming(name), np.errstate(all="ignore"):
                _compare_values(result, [one.variables[name] for one in pair], attributes, draws)
        if changed := _changed_attributes(*attributes):
            result.verdict = DIFFERENT
            result.cause = "; ".join(filter(None, [result.cause, f"attributes differ: {', '.join(changed)}"]))
        if name in first.variables or changed:
            yield result
    for name in first.links | second.links:
        if first.links.get(name) != second.links.get(name):
            yield Difference(name, DIFFERENT, "the links differ")


def differences(first: Path, second: Path, draws: bool = False) -> list[Difference]:
    """For every variable, and for the groups and links that differ. Errors are the second's values less the first's."""
    with contents_of(first) as one, contents_of(second) as other:
        return list(_differences([one, other], draws))
