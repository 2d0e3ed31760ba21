"""The bits of a variable that hold real information.

After Klöwer, Razinger, Dominguez, Düben and Palmer (2021), Compressing atmospheric data into its real information
content, Nature Computational Science 1: a bit holds information as far as it tells of the same bit of the next value.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hcompress
from hcompress._archive.file.dataset import Dataset
from hcompress._archive.file.elements import Bytes
from hcompress._archive.repack.accuracy import fills_of, float_type, record_of
from hcompress._conventions import is_valid

KEPT_SHARE = 0.99
_NORMAL_QUANTILE = 2.576  # two-sided, at 99%
_LEAST_PAIRS, _MOST_PAIRS = 1000, 1 << 16


@dataclass(frozen=True)
class Suggestion:
    significant_bits: int
    values: float
    lossless_bytes: float
    rounded_bytes: float

    def plus(self, other: "Suggestion") -> "Suggestion":
        """For one variable in two files: the more bits. A bit of noise takes a bit of room."""
        bits = max(self.significant_bits, other.significant_bits)
        rounded = sum(
            min(one.lossless_bytes, one.rounded_bytes + (bits - one.significant_bits) * one.values / 8)
            for one in (self, other)
        )
        return Suggestion(bits, self.values + other.values, self.lossless_bytes + other.lossless_bytes, rounded)


def _entropy(*shares: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.sum([-share * np.log2(np.maximum(share, 1e-300)) for share in shares], axis=0)


def _bits_of(values: NDArray[Any]) -> NDArray[np.uint8]:
    """A row for each value, from its sign on. The exponent is a sign and a magnitude, lest all its bits flip at 1."""
    size, mantissa = values.dtype.itemsize, np.finfo(values.dtype).nmant
    words = values.astype(f"=f{size}").view(f"u{size}")
    sign = 1 << 8 * size - mantissa - 2
    stored = (words >> mantissa).astype(np.int64) & (2 * sign - 1)
    exponent = stored - (sign - 1)
    recoded = np.minimum(np.abs(exponent), sign - 1) + sign * (exponent < 0)
    words = words ^ ((stored ^ recoded).astype(words.dtype) << mantissa)
    return np.unpackbits(words.astype(f">u{size}").view(np.uint8)).reshape(-1, 8 * size)


def information(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """That each bit of neighbours has in common, and 0 where chance would give as much."""
    one, other = _bits_of(first), _bits_of(second)
    left, right, both = (bits.mean(axis=0) for bits in (one, other, one & other))
    mutual = (
        _entropy(left, 1 - left)
        + _entropy(right, 1 - right)
        - _entropy(both, left - both, right - both, 1 - left - right + both)
    )
    chance = np.array(0.5 + _NORMAL_QUANTILE / (2 * math.sqrt(first.size)))
    return np.where(mutual > 1 - _entropy(chance, 1 - chance), mutual, 0)


def bits_to_keep(values: NDArray[Any], valid: NDArray[np.bool_]) -> int | None:
    """From neighbours along the last axis. None for noise, in which no bit can be told from another."""
    values, valid = np.atleast_1d(values.squeeze()), np.atleast_1d(valid.squeeze())
    # Equal neighbours, as in a dry region, would make every bit look informative.
    usable = valid[..., :-1] & valid[..., 1:] & (values[..., :-1] != values[..., 1:])
    stride = np.count_nonzero(usable) // _MOST_PAIRS | 1
    first, second = values[..., :-1][usable][::stride], values[..., 1:][usable][::stride]
    if first.size < _LEAST_PAIRS or (held := np.cumsum(information(first, second)))[-1] < 0.1:
        return None
    mantissa = int(np.finfo(values.dtype).nmant)
    needed = int(np.searchsorted(held, KEPT_SHARE * held[-1])) + 1
    return max(1, needed - (held.size - mantissa))


def suggest(dataset: Dataset, sample: Bytes, raw_bytes: float) -> Suggestion | None:
    dtype = float_type(dataset)
    if dtype is None or record_of(dataset) or len(fills := fills_of(dataset, dtype)) > 3:
        return None
    values = sample.view(dtype)[..., 0]
    bits = bits_to_keep(values, is_valid(values, fills))
    if bits is None:
        return None
    lossless = len(hcompress.compress(values))
    rounded = min(lossless, len(hcompress.compress(values, significant_bits=bits, fill_value=fills or None)))
    scale = raw_bytes / values.nbytes
    return Suggestion(bits, values.size * scale, lossless * scale, rounded * scale)
