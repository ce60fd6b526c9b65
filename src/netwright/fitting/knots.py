"""Where a piecewise-linear function of each input may bend."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles

# Knots lie on a grid, in standard deviations. A steeper ramp would magnify rounding.
_GRID = 1 / 128
_OFFSETS = 8
# A common value, such as zero, would take most quantiles. So this much goes by distinct values.
_BY_VALUE = 0.4


@dataclass(frozen=True, eq=False)
class Knots:
    """Quantiles of each input. Each network draws other ones, so that their steps average out."""

    quantiles: Doubles  # Inputs by levels, from the lowest value to the highest.

    @classmethod
    def of(cls, numbers: Doubles, count: int) -> Self:
        """From a sample of rows, for about `count` ramps on each input."""
        levels, quantiles = np.linspace(0, 1, count * _OFFSETS + 1), []
        for column in np.sort(np.round(numbers.T / _GRID) * _GRID):
            counts = np.unique(column, return_counts=True)[1]
            weights = (1 - _BY_VALUE) / len(column) + _BY_VALUE / len(counts) / counts.repeat(
                counts
            )
            quantiles.append(np.interp(levels, np.cumsum(weights) - weights / 2, column))
        return cls(np.round(np.array(quantiles) / _GRID) * _GRID)

    def draw(self, rng: np.random.Generator) -> tuple[tuple[float, ...], ...]:
        offsets = rng.integers(_OFFSETS, size=len(self.quantiles)).tolist()
        return tuple(
            tuple(sorted({row[0], *row[offset::_OFFSETS], max(row[-1], row[0] + _GRID)}))
            for row, offset in zip(self.quantiles.tolist(), offsets, strict=True)
        )
