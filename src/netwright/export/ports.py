"""A model's inputs and outputs, as the caller of exported code sees them."""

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


@dataclass(frozen=True)
class Port:
    """A column, which exported code takes or gives less its `offset`."""

    column: Column
    offset: float = 0.0
    limits: tuple[float, float] | None = None  # The range in training, if it is known.
    margin: float = 0.0  # How far beyond its limits a value still counts as within the range.

    @property
    def trusted_range(self) -> tuple[float, float]:
        """Less the offset. For a category, it holds the codes of the labels that are known."""
        column = self.column
        if column.n_codes:
            return 0, (column.n_codes if column.unknown_code < 0 else column.unknown_code) - 1
        low, high = self.limits or (-math.inf, math.inf)
        return low - self.margin - self.offset, high + self.margin - self.offset

    @property
    def missing_codes(self) -> NDArray[np.float32]:
        """The numbers that stand for a missing value, as they reach exported code."""
        with np.errstate(over="ignore"):
            codes = (np.array(self.column.missing) - self.offset).astype(np.float32)
        return codes[np.isfinite(codes)]


def port_for(
    column: Column, centre: float, spread: float, limits: tuple[float, float] | None = None
) -> Port:
    """With a round number near the centre as its offset, if a float would blur the column."""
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
