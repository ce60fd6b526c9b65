"""The scales on which a series may be modelled: from its own, by way of a root, to a logarithm."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.networks.warp import Warp

_CLEARANCE = 0.02  # Of the range: how far the logarithm's pole stays below the least value.
_LOW_ORIGIN = 0.15  # Of the range: where a series that is far from zero may seem to grow from.
_HEADROOM = 2.0  # Ranges above the largest value, after which growth is no longer exponential.
_LUMP = 0.2  # Of the values.
_KNOT_RATIO = 1.08  # Straight pieces this short are within 0.1% of the curve.
_MIN_PIECES, _MAX_PIECES = 4, 96


@dataclass(frozen=True)
class SeriesRange:
    least: float
    median: float
    most: float
    is_lumpy: bool  # Whether many values are equal, as in counts of rare events.

    @classmethod
    def of(cls, values: Doubles) -> Self:
        least, median, most = np.nanquantile(values, [0, 0.5, 1]).tolist()
        counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
        most = most if most > least else least + (abs(least) or 1.0)
        return cls(least, median, most, bool(counts.max() > _LUMP * counts.sum()))

    @property
    def origins(self) -> list[float]:
        """The levels to which swings may be in proportion: zero, if it is natural, comes first."""
        low = self.least - _LOW_ORIGIN * (self.most - self.least)
        if self.least < 0:
            return [low]
        return [0.0, low] if low > self.most - self.least else [0.0]

    def warp(self, bend: float, origin: float) -> Warp:
        """A bend of 0 is straight, 1 is log(y − origin), and a half is close to a square root.

        The median keeps its value and the slope there is 1, so the result has the series' units.
        """
        span, floor = self.most - self.least, 0.0 if self.least >= 0 else None
        if not bend:
            ends = np.array([self.least, self.most])
            return Warp(ends, ends, floor)
        centre = max(self.median, self.least + _CLEARANCE * span)
        pole = min(centre - (centre - origin) / bend, self.least - _CLEARANCE * span)
        low = max((self.least - pole) / 2, self.least - pole - _HEADROOM * span)
        high = self.most - pole + _HEADROOM * span
        count = np.clip(np.log(high / low) / np.log(_KNOT_RATIO), _MIN_PIECES, _MAX_PIECES)
        above = np.geomspace(low, high, int(count) + 1)
        return Warp(pole + above, centre + (centre - pole) * np.log(above / (centre - pole)), floor)


@dataclass(frozen=True, eq=False)
class Scale:
    """A warp, and what gives its results a mean of 0 and a deviation of 1."""

    warp: Warp
    bend: float
    centre: float
    deviation: float

    @classmethod
    def of(cls, values: Doubles, extent: SeriesRange, bend: float, origin: float) -> Self:
        warp = extent.warp(bend, origin)
        warped = warp.forward(values)
        return cls(warp, bend, float(np.nanmean(warped)), float(np.nanstd(warped)) or 1.0)

    @classmethod
    def usual(cls, values: Doubles, extent: SeriesRange) -> Self:
        """Half a bend forecasts positive series better than the likeliest one mostly does."""
        is_bent = extent.least >= 0 and not extent.is_lumpy
        return cls.of(values, extent, bend=0.5 if is_bent else 0.0, origin=0.0)

    def scaled(self, values: Doubles) -> Doubles:
        return (self.warp.forward(values) - self.centre) / self.deviation
