"""What a bound means for the values of one dataset, and whether a rounded one keeps it."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hcompress import _conventions
from hcompress._archive.file import chunk_codec
from hcompress._archive.file.dataset import BLOCK_BYTES, Dataset
from hcompress._archive.file.elements import Bytes
from hcompress._provenance import Record

_SAMPLED_VALUES = 1 << 16
# Of the values that are not zero. A field of both signs loses little where it passes through zero.
_MOST_ERASED_OF_ONE_SIGN, _MOST_ERASED_OF_BOTH_SIGNS = 0.1, 0.5


def float_type(dataset: Dataset) -> np.dtype[Any] | None:
    """Of a dataset of IEEE floats."""
    if dataset.type.get_class() != h5py.h5t.FLOAT:
        return None
    types = (np.dtype(f"{order}f{size}") for order in "<>" for size in (4, 8, 2))
    return next((dtype for dtype in types if h5py.h5t.py_create(dtype) == dataset.type), None)


def record_of(dataset: Dataset) -> Record:
    """In its attributes, or else in the filter's parameters."""
    return Record.of(h5py.Dataset(dataset.id).attrs) or Record(**dataset.bound)


def own_fills(dataset: Dataset, dtype: np.dtype[Any]) -> tuple[float, ...]:
    """HDF5's fill value, unless it is zero, which is on every grid."""
    with dataset.fill_value() as fill:
        return tuple(value for value in fill.view(dtype).tolist() if value)


def fills_of(dataset: Dataset, dtype: np.dtype[Any]) -> tuple[float, ...]:
    return tuple(_conventions.fill_values(h5py.Dataset(dataset.id).attrs, dtype, own_fills(dataset, dtype)))


@dataclass(frozen=True)
class Survey:
    """Of the values that a reader does not mask."""

    low: float
    high: float
    sample: NDArray[np.float64]

    @classmethod
    def of(cls, dataset: Dataset, dtype: np.dtype[Any], most_blocks: int | None) -> "Survey | None":
        fills, limits = fills_of(dataset, dtype), _conventions.valid_range(h5py.Dataset(dataset.id).attrs)
        stride = dataset.raw_bytes // dtype.itemsize // _SAMPLED_VALUES | 1
        step = max(1, dataset.raw_bytes // BLOCK_BYTES // most_blocks) if most_blocks else 1
        low, high, samples = math.inf, -math.inf, []
        for box in itertools.islice(dataset.blocks(), 0, None, step):
            values = np.ascontiguousarray(chunk_codec.fetch(dataset, box).values()).view(dtype).ravel()
            if (valid := values[_conventions.is_valid(values, fills, limits)]).size:
                low, high = min(low, float(valid.min())), max(high, float(valid.max()))
                samples.append(valid[::stride].astype(np.float64))
        return cls(low, high, np.concatenate(samples)) if samples else None

    def harm_of(self, abs_error: float) -> str | None:
        """How a bound would wipe out much of the variable."""
        nonzero = np.abs(self.sample[self.sample != 0])
        erased = np.count_nonzero(nonzero < abs_error) / max(1, nonzero.size)
        if erased > (
            _MOST_ERASED_OF_BOTH_SIGNS if self.low < -abs_error < abs_error < self.high else _MOST_ERASED_OF_ONE_SIGN
        ):
            return f"turn {erased:.0%} of its values other than zero into zero"
        return "flatten it" if 0 < self.high - self.low < 2 * abs_error else None


@dataclass(frozen=True)
class Bound:
    dtype: np.dtype[Any]
    now: Record  # for this rounding
    total: Record  # with any earlier one
    fill_values: tuple[float, ...]
    limits: _conventions.Range  # of the valid values

    def options(self) -> dict[str, Any]:
        """For Filter."""
        options = {"abs_error": self.now.abs_error, "significant_bits": self.now.significant_bits}
        return options | {"fill_value": list(self.fill_values) or None, "valid_range": self.limits}

    def largest_error(self, original: Bytes, rounded: Bytes) -> float:
        """Raises ValueError if a value misses the bound, or changed though it must stay exact."""
        bits = f"u{self.dtype.itemsize}"
        changed = (original.view(bits) != rounded.view(bits)).ravel()
        with np.errstate(all="ignore"):
            before, after = (
                np.ascontiguousarray(one).view(self.dtype).ravel()[changed].astype(np.float64)
                for one in (original, rounded)
            )
            errors = np.abs(after - before)
        allowed = _conventions.is_valid(before, self.fill_values, self.limits)
        allowed &= _conventions.is_valid(after, self.fill_values, self.limits) & ((before != 0) | (after == 0))
        if self.now.abs_error is not None:
            allowed &= errors <= self.now.abs_error
        if self.now.share is not None:
            allowed &= errors <= np.abs(before) * self.now.share
        if not allowed.all():
            worst = np.argmin(allowed)
            raise ValueError(f"{before[worst]} became {after[worst]}, which the error bound does not allow")
        return float(errors.max(initial=0))
