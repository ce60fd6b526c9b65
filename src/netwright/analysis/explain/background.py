"""Rows that stand for the training table, made from the summaries that a model keeps of it."""

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.models.schema import Column
from netwright.core.models.table import TableModel
from netwright.fitting.summaries import reciprocal

_LEAST_SHAPE, _MOST_SHAPE = 1e-3, 1e5  # Of a beta distribution: two points, and a narrow bell.


def summary_rows(model: TableModel, n_rows: int) -> Doubles:
    """Independent columns, each with its training mean, spread, range, gaps and categories."""
    encoding, rng = model.graph.encoding, np.random.default_rng(0)
    census = encoding.census
    if census is None:  # The oldest files have none, and their scaling is the best guide.
        ones = np.ones(len(encoding.gains))
        census = np.array([encoding.centres, reciprocal(encoding.gains), ones, 0 * ones])
    frequencies = np.split(encoding.frequencies, np.cumsum(encoding.n_codes))
    rows = np.full((n_rows, len(encoding.n_codes)), np.nan)
    for at, column in enumerate(model.schema.columns):
        mean, deviation, n_present, n_missing = census[:, at]
        if not (count := round(n_rows * n_present / max(n_present + n_missing, 1))):
            continue
        if column.n_codes:
            cells = _codes(frequencies[at], count)
        else:
            cells = _numbers(encoding.lows[at], encoding.highs[at], mean, deviation, count)
            cells = _through_cycles(cells, column, encoding.lows[at])
        rows[rng.permutation(n_rows)[:count], at] = cells
    return rows


def _codes(frequencies: Doubles, count: int) -> Doubles:
    places = (np.arange(count) + 0.5) / count * frequencies.sum()
    return np.searchsorted(frequencies.cumsum(), places).astype(np.float64)


def _numbers(low: float, high: float, mean: float, deviation: float, count: int) -> Doubles:
    """The means of equally likely slices of a beta distribution, so the mean is kept exactly."""
    from scipy.special import betainc, betaincinv

    if not (low < mean < high and deviation > 0):
        return np.full(count, mean)
    width = high - low
    middle, spread = (mean - low) / width, deviation / width
    shape = np.clip(middle * (1 - middle) / spread**2 - 1, _LEAST_SHAPE, _MOST_SHAPE)
    shares = np.linspace(0, 1, count + 1)
    if shape == _LEAST_SHAPE:  # Only the two ends occur.
        below = (shares - (1 - middle)).clip(min=0)
    else:
        a, b = shape * middle, shape * (1 - middle)
        below = middle * betainc(a + 1, b, betaincinv(a, b, shares))
    return low + width * (count * np.diff(below)).clip(0, 1)


def _through_cycles(days: Doubles, column: Column, first: float) -> Doubles:
    """Dates moved a little, to fall evenly on the weekdays and hours that the model sees."""
    names, turn = [name for name, _ in column.cycles], np.arange(len(days))
    if not names:
        return days
    period = 7 if "weekday" in names else 1
    phases = first + turn % period + (turn % 24 / 24 if "hour" in names else 0)
    return phases + period * np.rint((days - phases) / period)
