"""How a variable says that it was rounded, and how much further it may then be rounded."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcompress._conventions import Attributes, numbers

# The variable that CF's section 8.4 has rounded ones refer to.
CONTAINER = "hcompress_quantization"
CONTAINER_ATTRIBUTES = {"algorithm": "bitround", "implementation": "hcompress version 0.1.0"}

_ABS_ERROR = "hcompress_abs_error"
# CF's, then NetCDF's and NCO's.
_BITS = ("quantization_nsb", "_QuantizeBitRoundNumberOfSignificantBits", "QuantizeBitRoundNumberOfSignificantBits")
_DIGITS = (
    "quantization_nsd",
    *(
        f"{prefix}Quantize{method}NumberOfSignificantDigits"
        for prefix in ("_", "")
        for method in ("BitGroom", "GranularBitRound")
    ),
    "number_of_significant_digits",
)
_DECIMALS = "least_significant_digit"
RECORD_NAMES = (_ABS_ERROR, *_BITS, *_DIGITS, _DECIMALS, "quantization")


def _least(attributes: Attributes, names: tuple[str, ...]) -> float | None:
    found = (number for name in names if name in attributes for number in numbers(attributes, name))
    return min(filter(math.isfinite, found), default=None)


@dataclass(frozen=True)
class Record:
    """Bounds, which all hold, on the error against the values that were never rounded."""

    abs_error: float | None = None
    significant_bits: int | None = None
    significant_digits: int | None = None  # of other tools

    @classmethod
    def of(cls, attributes: Attributes) -> "Record":
        abs_error, bits, digits = (_least(attributes, names) for names in ((_ABS_ERROR,), _BITS, _DIGITS))
        if abs_error is None and (decimals := _least(attributes, (_DECIMALS,))) is not None:
            abs_error = 0.5 * 10 ** -max(decimals, -300)
        return cls(abs_error, int(bits) if bits and bits > 0 else None, int(digits) if digits and digits > 0 else None)

    def __bool__(self) -> bool:
        return self != Record()

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:g}" for name, value in vars(self).items() if value is not None)

    @property
    def share(self) -> float | None:
        """Of each value, that it may be off by."""
        shares = [2.0 ** -(self.significant_bits + 1)] if self.significant_bits else []
        return sum(shares + ([0.5 * 10.0 ** (1 - self.significant_digits)] if self.significant_digits else [])) or None

    def largest_error(self, magnitude: float) -> float:
        """Of rounded values up to that magnitude."""
        relative = self.share * magnitude / (1 - self.share) if self.share and self.share < 1 else math.inf
        return min(relative, math.inf if self.abs_error is None else self.abs_error)

    def further(self, total: "Record", magnitude: float = math.inf) -> "Record":
        """What to round to now, so that both roundings together keep to the total; nothing if little is left of it.

        Raises ValueError if the first one alone may break it.
        """
        if not self:
            return total
        spent = self.largest_error(magnitude)
        share, allowed_share = self.share or math.inf, total.share or math.inf
        if spent > (total.abs_error or math.inf) or share > allowed_share:
            raise ValueError(f"it was rounded before, to {self}, so {total} cannot be promised any more")
        if 2 * spent > (total.abs_error or math.inf) or (total.share and 4 * share > allowed_share):
            return Record()
        left = math.nextafter(total.abs_error - spent, 0) if total.abs_error else None
        return Record(left, total.significant_bits + 1 if total.significant_bits else None)

    def attributes(self, *, has_container: bool) -> dict[str, Any]:
        found: dict[str, Any] = {_ABS_ERROR: np.float64(self.abs_error)} if self.abs_error else {}
        if self.significant_bits:
            found |= {"quantization": CONTAINER} if has_container else {}
            found[_BITS[0]] = np.int32(self.significant_bits)
        return found


def with_history_line(history: str, action: str) -> str:
    """CF has each program append a line that starts with the time."""
    separator = "\n" if history and not history.endswith("\n") else ""
    return f"{history}{separator}{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())}: hcompress {action}"


def rounding_text(records: dict[str, Record]) -> str:
    """For the history: the names under each bound."""
    names: dict[Record, list[str]] = {}
    for name, record in records.items():
        names.setdefault(record, []).append(name)
    text = "rounded " + "; ".join(f"{', '.join(some)} to {record}" for record, some in names.items())
    return text if len(text) < 1000 else f"rounded {len(records)} variables, whose attributes give the bounds"
