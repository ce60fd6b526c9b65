"""Summaries of a table's columns: ranges, moments, quartiles and counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.networks.encoding import InfiniteValueError
from netwright.engine.kernels import columns

_SAMPLE_CELLS, _MIN_SAMPLE = 2**20, 2000  # Centres and scales need not be exact.


def _summarise(values: Floats, rows: Indices, centres: Doubles, gains: Doubles) -> Doubles:
    out = np.zeros((5, len(centres)))
    out[0], out[1] = np.inf, -np.inf
    columns.summarise(out, columns.flat(values), rows, centres, gains)
    return out


def reciprocal(scales: Doubles) -> Doubles:
    """1/scale, and 0 for a column that does not vary."""
    return np.divide(1, scales, out=np.zeros_like(scales), where=scales > 1e-300)


def sample_of(rows: Indices, width: int) -> Indices:
    """Evenly spaced rows, as many as a table of that width can afford."""
    most = max(_SAMPLE_CELLS // width, _MIN_SAMPLE)
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(np.intp)]


@dataclass(frozen=True)
class Extent:
    """The range of each column, which is 0 to 0 for an empty one."""

    lows: Doubles
    highs: Doubles
    n_present: Doubles

    @classmethod
    def of(cls, values: Floats, rows: Indices) -> Self:
        width = values.shape[1]
        lows, highs, n_present, _, _ = _summarise(values, rows, np.zeros(width), np.ones(width))
        lows[n_present == 0] = highs[n_present == 0] = 0
        if np.isinf(lows).any() or np.isinf(highs).any():
            raise InfiniteValueError("The table holds infinity.")
        return cls(lows, highs, n_present)

    @property
    def middles(self) -> Doubles:
        return self.lows / 2 + self.highs / 2

    @property
    def radii(self) -> Doubles:
        return self.highs / 2 - self.lows / 2


@dataclass(frozen=True)
class Totals:
    """Statistics that an encoding needs from every row, not a sample. They add up over blocks."""

    extent: Extent
    n_rows: int
    code_counts: list[Indices]  # For each column of categories.

    @classmethod
    def of(cls, values: Floats, n_codes: Indices, rows: Indices) -> Self:
        counts = []
        for column in np.flatnonzero(n_codes):
            codes = values[rows, column]
            counts.append(np.bincount(codes[codes >= 0].astype(np.intp), minlength=n_codes[column]))
        return cls(Extent.of(values, rows), len(rows), counts)

    def __add__(self, other: Self) -> Self:
        a, b = self.extent, other.extent
        ends = [np.where(each.n_present, [each.lows, each.highs], np.nan) for each in (a, b)]
        lows, highs = np.nan_to_num([np.fmin(*ends)[0], np.fmax(*ends)[1]])
        counts = list(map(np.add, self.code_counts, other.code_counts))
        extent = Extent(lows, highs, a.n_present + b.n_present)
        return type(self)(extent, self.n_rows + other.n_rows, counts)


def moments(values: Floats, rows: Indices, extent: Extent) -> tuple[Doubles, Doubles]:
    """Each column's mean and standard deviation, whatever its scale or offset."""
    middles, radii = extent.middles, extent.radii
    sample = sample_of(rows, values.shape[1])
    _, _, counts, sums, squares = _summarise(values, sample, middles, reciprocal(radii))
    means = sums / np.maximum(counts, 1)
    # The range bounds the variance from below, even if the sample missed every rare value.
    variances = np.maximum(squares / np.maximum(counts, 1) - means**2, 2 / max(len(rows), 2))
    return middles + radii * means, radii * np.sqrt(variances)


def census_of(values: Floats, rows: Indices, totals: Totals | None = None) -> Doubles:
    """Four rows: each column's mean, standard deviation, number present and number missing."""
    extent = totals.extent if totals else Extent.of(values, rows)
    n_missing = (totals.n_rows if totals else len(rows)) - extent.n_present
    return np.array([*moments(values, rows, extent), extent.n_present, n_missing])


def quartiles(values: Floats, rows: Indices) -> Doubles:
    """Three rows: each column's lower quartile, median and upper quartile."""
    ordered = np.sort(np.array(values[sample_of(rows, values.shape[1])].T, np.float64, order="C"))
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
    places = np.rint(np.outer([0.25, 0.5, 0.75], last)).astype(np.intp)
    return np.nan_to_num(ordered[np.arange(len(ordered)), places])
