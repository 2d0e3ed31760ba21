"""Which bound a dataset gets, if any."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import hcompress
from hcompress._archive.file.dataset import Dataset
from hcompress._archive.repack.accuracy import Bound, Survey, fills_of, float_type, record_of
from hcompress._archive.repack.roles import COORDINATE
from hcompress._archive.repack.settings import FILE_WIDE, Settings, matches
from hcompress._provenance import Record

Value = TypeVar("Value")


@dataclass(frozen=True)
class Decision:
    bound: Bound | None = None
    reason: str | None = None  # why there is none, though one was asked for
    is_surprising: bool = False


def is_named(paths: Sequence[str], settings: Settings) -> bool:
    """By a bound that has no wildcard."""
    names = (pattern for pattern in settings.bound_patterns if set(pattern).isdisjoint("*?["))
    return any(matches(name, path) for name in names for path in paths)


def obstacle(dataset: Dataset, role: str | None) -> str | None:
    """To any bound."""
    if float_type(dataset) is None or not dataset.whole.shape:
        return "it is not an array of IEEE floats"
    return f"it is {role}" if role == COORDINATE else None


def _last_match(rules: Sequence[tuple[str, Value]], paths: Sequence[str]) -> tuple[str, Value | None]:
    found = (rule for rule in reversed(rules) if any(matches(rule[0], path) for path in paths))
    return next(found, (FILE_WIDE, None))


def decide(
    dataset: Dataset, paths: Sequence[str], role: str | None, settings: Settings, most_blocks: int | None
) -> Decision:
    """Raises ValueError for a promise that cannot be kept. The values are read: all, or that many blocks."""
    absolute, relative = _last_match(settings.abs_errors, paths), _last_match(settings.rel_errors, paths)
    significant = _last_match(settings.significant_bits, paths)
    rules = (absolute, relative, significant)
    if all(value is None for _, value in rules):
        return Decision()
    dtype = float_type(dataset)
    if (reason := obstacle(dataset, role)) or dtype is None:
        if is_named(paths, settings):
            raise ValueError(f"it cannot be rounded: {reason}")
        return Decision(reason=reason)
    is_file_wide = all(pattern == FILE_WIDE for pattern, _ in rules)
    if role and is_file_wide:
        return Decision(reason=f"it is {role}")
    survey = Survey.of(dataset, dtype, most_blocks)
    if survey is None or survey.low == survey.high:
        return Decision(reason="it has no two valid values that differ")

    earlier, magnitude = record_of(dataset), max(-survey.low, survey.high)
    abs_error, bits = absolute[1] or math.inf, significant[1]
    if share := relative[1]:
        of_range = share * survey.high - share * survey.low
        # An earlier rounding to the same share may have narrowed the range.
        if earlier.abs_error and of_range < earlier.abs_error <= of_range + 2 * share * earlier.abs_error:
            of_range = earlier.abs_error
        abs_error = min(abs_error, of_range)
    total = Record(abs_error if abs_error < math.inf else None, bits)
    if is_file_wide and not bits and (harm := survey.harm_of(abs_error)):
        remedy = "give it significant_bits (--significant-bits NAME=N), or a bound by name"
        return Decision(None, f"a file-wide bound of {abs_error:g} would {harm}: {remedy}", is_surprising=True)
    if not (now := earlier.further(total, magnitude)):
        return Decision(reason=f"it was rounded before, to {earlier}, and keeps that bound")
    bound = Bound(dtype, now, total, fills_of(dataset, dtype), (survey.low, survey.high))
    try:
        hcompress.Filter(**bound.options())
    except ValueError as error:  # too many fill values
        if is_named(paths, settings):
            raise
        return Decision(None, str(error), is_surprising=True)
    return Decision(bound)
