"""Synthetic background rows, made from the summaries that a model keeps of its training table."""

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.models.profile import correlations_of
from netwright.core.models.schema import Column
from netwright.core.models.table import TableModel
from netwright.core.parallel import serial_blas
from netwright.fitting.summaries import reciprocal

_N_ROUNDS = 8
# a + b of a beta distribution: from two spikes to a narrow bell.
_MIN_SHAPE, _MAX_SHAPE = 1e-3, 1e5


def summary_rows(model: TableModel, n_rows: int) -> Doubles:
    """Rows with the training table's distributions, missing values and correlations."""
    encoding, profile, rng = model.graph.encoding, model.profile, np.random.default_rng(0)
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
        elif profile:
            cells = profile.slices[at, np.arange(count) * profile.slices.shape[1] // count]
        else:
            cells = _numbers(encoding.lows[at], encoding.highs[at], mean, deviation, count)
        cells = _through_cycles(cells, column, encoding.lows[at])
        rows[rng.permutation(n_rows)[:count], at] = cells
    if profile is None or profile.correlations is None:
        return rows
    with serial_blas():
        return _correlated(rows, profile.correlations, rng)


def _correlated(rows: Doubles, wanted: Doubles, rng: np.random.Generator) -> Doubles:
    """Reorder each column to match the ranks of correlated normal samples (Iman and Conover 1982).

    Ties and skew weaken a correlation, so each round raises the requested correlations by the
    shortfall of the round before.
    """
    noise, asked = rng.normal(size=rows.shape), wanted
    gaps, ordered = np.isnan(rows), np.sort(rows, axis=0)
    for _ in range(_N_ROUNDS):
        variances, axes = np.linalg.eigh(asked)
        root = (axes * variances.clip(min=0) ** 0.5) @ axes.T
        root /= np.linalg.norm(root, axis=0).clip(min=1e-12)
        ranks = np.where(gaps, np.inf, noise @ root).argsort(axis=0).argsort(axis=0)
        rows = np.take_along_axis(ordered, ranks, axis=0)
        asked = root.T @ root + wanted - correlations_of(rows)
    return rows


def _codes(frequencies: Doubles, count: int) -> Doubles:
    places = (np.arange(count) + 0.5) / count * frequencies.sum()
    return np.searchsorted(frequencies.cumsum(), places).astype(np.float64)


def _numbers(low: float, high: float, mean: float, deviation: float, count: int) -> Doubles:
    """For a model without a profile: the means of equal slices of a beta distribution."""
    from scipy.special import betainc, betaincinv

    if not (low < mean < high and deviation > 0):
        return np.full(count, mean)
    width = high - low
    middle, spread = (mean - low) / width, deviation / width
    shape = np.clip(middle * (1 - middle) / spread**2 - 1, _MIN_SHAPE, _MAX_SHAPE)
    shares = np.linspace(0, 1, count + 1)
    if shape == _MIN_SHAPE:  # Only the two ends occur.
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
