"""What a variable's attributes say, after CF and NetCDF, about which of its values count."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Attributes = Mapping[str, Any]
Range = tuple[float, float]
FLAG_ATTRIBUTES = ("flag_values", "flag_masks", "flag_meanings")
EVERYTHING = (-math.inf, math.inf)


def _values(attributes: Attributes, name: str) -> NDArray[Any]:
    try:
        return np.ravel(attributes.get(name, []))
    except (OSError, TypeError, ValueError):
        return np.empty(0)  # NumPy has no such type, so it follows no convention


def words(attributes: Attributes, name: str) -> list[str]:
    texts = [text.decode(errors="replace") if isinstance(text, bytes) else text for text in _values(attributes, name)]
    joined = " ".join(text for text in texts if isinstance(text, str))
    return joined.replace(":", " ").replace(",", " ").split()


def numbers(attributes: Attributes, name: str) -> list[float]:
    values = _values(attributes, name)
    if values.dtype.kind in "fiu":
        return list(map(float, values))
    try:
        return list(map(float, words(attributes, name)))
    except ValueError:
        return []


def fill_values(attributes: Attributes, dtype: np.dtype[Any], more: Sequence[float] = ()) -> list[float]:
    """The finite ones, as that type of float has them."""
    with np.errstate(over="ignore"):
        fills = np.array([*numbers(attributes, "_FillValue"), *numbers(attributes, "missing_value"), *more], dtype)
    return [float(fill) for fill in np.unique(fills[np.isfinite(fills)])]


def valid_range(attributes: Attributes) -> Range:
    limits = numbers(attributes, "valid_range")
    if len(limits) != 2:
        limits = [[*numbers(attributes, "valid_min"), -math.inf][0], [*numbers(attributes, "valid_max"), math.inf][0]]
    return (limits[0], limits[1]) if limits[0] <= limits[1] else EVERYTHING


def is_valid(values: NDArray[Any], fills: Sequence[float], limits: Range = EVERYTHING) -> NDArray[np.bool_]:
    """Where a reader does not mask them."""
    valid: NDArray[np.bool_] = np.isfinite(values)
    with np.errstate(all="ignore"):
        for fill in fills:
            valid &= values != fill
        if limits != EVERYTHING:
            exact = values.astype(np.float64)
            valid &= (exact >= limits[0]) & (exact <= limits[1])
    return valid


def range_of(values: NDArray[Any], fills: Sequence[float], limits: Range = EVERYTHING) -> Range | None:
    """Of the valid values, if there are any."""
    valid = values[is_valid(values, fills, limits)]
    return (float(valid.min()), float(valid.max())) if valid.size else None
