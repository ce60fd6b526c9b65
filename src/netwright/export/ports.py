"""A model's inputs and outputs, as the caller of exported code sees them."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.models.schema import Column
from netwright.core.networks.encoding import Encoding
from netwright.core.text import quoted

_COARSEST_STEP = 2**-14  # Between neighbouring floats, as a share of a column's spread.
_WHOLE_FLOATS = 2**24  # Beyond it, a float cannot hold every whole number.
_SMALLEST, _LARGEST = 1e-25, 1e25
_MAX_DURATION = 366  # Days. Dates that all lie so soon after 1970 began are times with no day.


@dataclass(frozen=True)
class Port:
    """A column, which exported code takes or gives less its `offset`."""

    column: Column
    offset: float = 0.0
    limits: tuple[float, float] | None = None  # The range in training, if it is known.
    margin: float = 0.0  # How far beyond its limits a value still counts as within the range.

    @property
    def trusted_range(self) -> tuple[float, float]:
        """The range that counts as inside, less the offset. For a category, the known codes."""
        column = self.column
        if column.n_codes:
            return 0, (column.n_codes if column.unknown_code < 0 else column.unknown_code) - 1
        low, high = self.limits or (-math.inf, math.inf)
        return low - self.margin - self.offset, high + self.margin - self.offset

    @property
    def is_time(self) -> bool:
        """Whether the column holds times of day or durations, in days, and not dates."""
        low, high = self.limits or (-1, -1)
        return self.column.kind == "date" and low >= 0 and high < _MAX_DURATION

    @property
    def is_date(self) -> bool:
        return self.column.kind == "date" and not self.is_time

    @property
    def missing_codes(self) -> NDArray[np.float32]:
        """The numbers that stand for a missing value, as they reach exported code."""
        with np.errstate(over="ignore"):
            codes = (np.array(self.column.missing) - self.offset).astype(np.float32)
        return codes[np.isfinite(codes)]


def port_for(
    column: Column, centre: float, spread: float, limits: tuple[float, float] | None = None
) -> Port:
    """A port whose offset is a round number near the centre, if a float is too coarse for it."""
    if column.n_codes or not spread:
        return Port(column, 0.0, limits)
    if not _SMALLEST < spread < _LARGEST:
        raise NetwrightError(
            f"The values of {quoted(column.name)} vary by about {spread:.0e}, which is too much or "
            "too little for single precision. Change its unit, and fit again."
        )
    size = abs(centre) + 2 * spread
    is_blurred = np.spacing(np.float32(min(size, _LARGEST))) > _COARSEST_STEP * spread
    is_timestamp = size > _WHOLE_FLOATS and size > 20 * spread
    if not (is_blurred or is_timestamp or column.kind == "date"):
        return Port(column, 0.0, limits)
    digits = -math.floor(math.log10(spread)) - 1
    return Port(column, float(round(centre, digits)) + 0.0, limits)


def spreads_of(encoding: Encoding) -> Doubles:
    """Each column's typical distance from its centre, whatever its scaling. 0 if it is not read."""
    spans, gains = encoding.highs - encoding.lows, encoding.gains
    scales = np.divide(1, gains, out=np.zeros_like(gains), where=gains > 0)
    unscaled = np.where(spans > 0, spans / 4, scales)
    return np.where((gains == 1) | (spans == 0), unscaled, np.minimum(scales, spans / 3))


def input_ports(columns: Sequence[Column], encoding: Encoding, *, single: bool) -> tuple[Port, ...]:
    """Only `single` precision needs offsets."""
    lows, highs = encoding.lows.tolist(), encoding.highs.tolist()
    centres = encoding.centres.clip(encoding.lows, encoding.highs).tolist()
    spreads = spreads_of(encoding).tolist() if single else [0.0] * len(columns)
    return tuple(map(port_for, columns, centres, spreads, zip(lows, highs, strict=True)))


def offsets_of(ports: Sequence[Port]) -> Doubles:
    return np.array([port.offset for port in ports])


def named_labels(column: Column) -> dict[int, str]:
    """The labels by their codes, except those that a format 1 file stores only as a hash."""
    hidden = {code for _, code in column.digests}
    return {code: label for code, label in enumerate(column.categories) if code not in hidden}


def describe_values(port: Port, *, dates_as_days: bool) -> list[str]:
    """Phrases that tell a caller the unit, offset, range and missing-value codes of a number.

    `dates_as_days` is for code that takes a date only as a number of days.
    """
    column, phrases = port.column, []
    zone = f" by the clocks of {column.zone}" if column.zone else ""
    if port.is_date:
        form = f"in days since {_moment(port.offset)}" if dates_as_days else "a date"
        phrases.append(form + zone)
    elif port.is_time:
        phrases.append("a time in days, so 0.5 for 12:00")
    elif column.unit:
        phrases.append("a fraction, so 0.45 for 45%" if column.unit == "%" else f"in {column.unit}")
    if port.offset and not port.is_date:
        phrases.append(f"LESS ITS OFFSET of {port.offset!r}")
    if port.limits:
        low, high = (limit - port.offset for limit in port.limits)
        if port.is_date and not dates_as_days:
            ends = [_moment(end).removesuffix(" 00:00:00") for end in (low, high)]
        else:
            digits = 6 if high - low >= 1e-3 * abs(high) else 15
            ends = [f"{end:.{digits}g}" for end in (low, high)]
        phrases.append(f"trained on {' to '.join(ends)}")
    if column.missing:
        phrases.append(f"missing if {' or '.join(f'{code:.15g}' for code in column.missing)}")
    return phrases


def _moment(days: float) -> str:
    return str(np.datetime64(round(days * 86400), "s").astype(datetime.datetime))
