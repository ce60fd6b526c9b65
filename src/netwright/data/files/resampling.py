"""Signals at even times, from rows at uneven ones or with some rows lost, and the way back."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Indices
from netwright.data.files.table import Table

_ROUNDING = 1e-9  # Of a step.


@dataclass(frozen=True)
class Resampling:
    """The uneven rows from which a recording was made."""

    table: Table
    places: Doubles  # Each row's time, in steps from the first.
    is_gap: NDArray[np.bool_]  # Whether samples were lost after each row but the last.

    @property
    def _grid(self) -> Doubles:
        return np.arange(int(self.places[-1] + _ROUNDING) + 1, dtype=np.float64)

    @property
    def latest(self) -> Indices:
        """For each sample, the row last written."""
        return np.searchsorted(self.places, self._grid + _ROUNDING, side="right") - 1

    @property
    def is_lost(self) -> NDArray[np.bool_]:
        """For each sample, whether it lies in a gap."""
        latest = self.latest
        return np.append(self.is_gap, False)[latest] & (
            self._grid > self.places[latest] + _ROUNDING
        )

    def input(self, column: pl.Series) -> pl.Series:
        """Resample an input: by its mean over each step if it is mostly held, else linearly."""
        values = column.cast(pl.Float64).to_numpy()
        if column.has_nulls() or (np.diff(values) == 0).mean() <= 0.5:
            between = np.interp(self._grid, self.places, values)
            return pl.Series(column.name, between, nan_to_null=True)
        edges = np.append(self._grid, len(self._grid))
        ends = np.append(self.places, max(self.places[-1], edges[-1]))
        areas = np.append(0, np.cumsum((values - values[0]) * np.diff(ends)))
        return pl.Series(column.name, values[0] + np.diff(np.interp(edges, ends, areas)))

    def output(self, column: pl.Series) -> pl.Series:
        """Interpolated between neighbouring rows. No value is made up in a gap or a dropout."""
        if not column.dtype.is_numeric():
            return column.gather(self.latest).set(pl.Series(self.is_lost), None)
        values = column.cast(pl.Float64).to_numpy()
        between = np.where(self.is_lost, np.nan, np.interp(self._grid, self.places, values))
        # A measurement with none beside it would be lost too, so it goes to the nearest sample.
        rows = np.flatnonzero(~np.isnan(values))
        nearest = np.minimum(np.rint(self.places[rows]).astype(np.intp), len(between) - 1)
        is_empty = np.isnan(between[nearest])
        between[nearest[is_empty]] = values[rows[is_empty]]
        return pl.Series(column.name, between, nan_to_null=True)

    def at_rows(self, samples: pl.DataFrame) -> pl.DataFrame:
        """Results for the even samples, at the times of the file's rows."""
        before = np.minimum((self.places + _ROUNDING).astype(np.intp), samples.height - 1)

        def at_rows(column: pl.Series) -> pl.Series:
            if not column.dtype.is_float():
                return column.gather(before)
            values = column.to_numpy()
            # The last rows may lie beyond the last sample, and go on along its slope.
            slopes = np.nan_to_num(np.append(np.diff(values), np.diff(values[-2:]).sum()))
            return pl.Series(column.name, values[before] + (self.places - before) * slopes[before])

        return pl.DataFrame([at_rows(column) for column in samples])
