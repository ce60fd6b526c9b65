"""Detecting daily, weekly and yearly cycles in the target, for a table with a date column.

A quick network first removes what the other inputs explain. Its residuals are averaged over bins of
an hour, a day or half a month, and those means are regressed on a trend and the cycle's harmonics.
Autocorrelated residuals could be mistaken for a season, so each regression also fits an AR(1)
coefficient (Cochrane and Orcutt 1949).
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.metrics import softmax
from netwright.core.models.schema import Column
from netwright.core.networks.cycles import PERIODS, Cycle, CycleName, angles, waves_for
from netwright.core.text import quoted
from netwright.engine.objectives.losses import SQUARED, CrossEntropy
from netwright.fitting.candidates import pilot_fit
from netwright.fitting.dataset import Dataset, unique_rows


class _Search(NamedTuple):
    bin_days: float
    max_harmonics: int
    min_periods: float  # That the dates must span. A single period cannot be told from a trend.


_SEARCHES: dict[CycleName, _Search] = {
    "hour": _Search(bin_days=1 / 24, max_harmonics=6, min_periods=2),
    "weekday": _Search(bin_days=1, max_harmonics=3, min_periods=2.5),
    "season": _Search(bin_days=365.25 / 24, max_harmonics=5, min_periods=1.6),
}
_MIN_ROWS, _MAX_ROWS, _MAX_OUTPUTS = 20, 20_000, 8
_CHANCE = 1e-3  # The significance level of the test for a cycle.
_MIN_SHARE = 0.002  # Of the residual variance. A weaker cycle is not worth its features.
_MAX_BUNCHING = 0.95  # Dates that all fall at one point of a cycle say nothing about it.
_AR_COEFFICIENTS = (0.0, 0.2, 0.4, 0.6, 0.75, 0.9, 1.0)
_COST_OF_WAVE = 3  # In deviance: a little more than Akaike's 2.
_STRETCHES, _CLEARLY_BETTER = np.geomspace(0.85, 1.18, 22), 1.5


def find_cycles(data: Dataset, columns: list[int]) -> list[tuple[Cycle, ...]]:
    """The cycles of each of the dataset's columns. Only the listed date columns are tested."""
    found: list[tuple[Cycle, ...]] = [()] * len(data.n_codes)
    rows = unique_rows(data, data.training_rows())[0].rows
    if len(rows) > _MAX_ROWS:  # An even stride could fall in step with a cycle.
        rows = rows[np.random.default_rng(0).choice(len(rows), _MAX_ROWS, replace=False)]
    columns = [at for at in columns if _possible(data.values[rows, at])]
    if not columns:
        return found
    errors = _errors_without(data, rows, columns)
    for column in columns:
        days, own = data.values[rows, column].astype(np.float64), dict[CycleName, int]()
        # A strong cycle can hide a weak one, so each that is found is taken out.
        while best := max(_findings(days, errors, own), default=None, key=lambda each: each[0]):
            _, name, own[name] = best
            errors = errors - _fitted(_harmonics(days, name, own[name]), errors)
        found[column] = tuple((name, own[name]) for name in PERIODS if name in own)
    return found


def note(column: Column) -> str:
    *first, last = (f"the {name}" for name, _ in column.cycles)
    parts = f"{', '.join(first)} and {last}" if first else last
    return f"{quoted(column.name)} also gives {parts}, which the target follows."


def _possible(days: Doubles) -> list[CycleName]:
    """The cycles that these dates go through often enough."""
    days = days[~np.isnan(days)].astype(np.float64)
    if len(days) < _MIN_ROWS:
        return []
    return [
        name
        for name, period in PERIODS.items()
        if np.ptp(days) >= _SEARCHES[name].min_periods * period
        and abs(np.exp(2j * np.pi * days / period).mean()) < _MAX_BUNCHING
    ]


def _errors_without(data: Dataset, rows: Indices, columns: list[int]) -> Doubles:
    """The standardised residuals of a quick fit without these columns. 0 for a missing target."""
    others = replace(data.take(rows), cycles=())
    others.values[:, columns] = 0
    loss = CrossEntropy() if data.classifies else SQUARED
    outputs, targets = pilot_fit(others, np.arange(len(rows)), loss, max(len(rows) // 8, 60))
    if data.classifies:
        labels = targets[:, 0].astype(np.intp)
        commonest = np.argsort(-np.bincount(labels))[: min(data.n_outputs - 1, _MAX_OUTPUTS)]
        errors = (labels[:, None] == commonest) - softmax(outputs)[:, commonest]
    else:
        errors = (targets - outputs)[:, :_MAX_OUTPUTS]
    errors = np.nan_to_num(errors)
    return np.clip((errors - errors.mean(axis=0)) / (errors.std(axis=0) + 1e-9), -5, 5)


def _harmonics(days: Doubles, name: CycleName, count: int) -> Doubles:
    waves = waves_for([[(name, count)]])
    assert waves is not None
    return np.nan_to_num(np.cos(angles(waves, days[:, None])))


def _fitted(features: Doubles, targets: Doubles) -> Doubles:
    features = features - features.mean(axis=0)
    return features @ np.linalg.lstsq(features, targets, rcond=1e-6)[0]


def _findings(
    days: Doubles, errors: Doubles, known: dict[CycleName, int]
) -> Iterator[tuple[float, CycleName, int]]:
    """Yield each further significant cycle: its share of the variance, name and harmonic count."""
    is_dated = ~np.isnan(days)
    days, errors = days[is_dated], errors[is_dated]
    for name in [name for name in _possible(days) if name not in known]:
        means = _Means(days, errors, _SEARCHES[name].bin_days)
        count = _harmonics_shown(means, _harmonics(days, name, _SEARCHES[name].max_harmonics))
        if count and not (name == "season" and _has_another_period(means, days, count)):
            share = float(_fitted(_harmonics(days, name, count), errors).var(axis=0).max())
            if share >= _MIN_SHARE:
                yield share, name, count


class _Means:
    """The errors, averaged over each bin of time that holds any rows."""

    def __init__(self, days: Doubles, errors: Doubles, bin_days: float) -> None:
        # The small shift keeps a whole hour out of the bin before it, whatever its rounding.
        places = np.floor(days / bin_days + 1e-3)
        _, self._bins, self._counts = np.unique(places, return_inverse=True, return_counts=True)
        self.errors = self.of(errors)
        self._trend = self.of(np.c_[np.ones(len(days)), (days - days.mean()) / days.std()])

    def of(self, columns: Doubles) -> Doubles:
        sums = np.column_stack([np.bincount(self._bins, each) for each in columns.T])
        return sums / self._counts[:, None]

    def fit(self, terms: Doubles) -> tuple[Doubles, int]:
        """Each column's least sum of squares about a trend and the terms, and their rank."""
        terms, sums, rank = np.hstack([self._trend, terms]), [], 0
        variances = 1 / np.minimum(self._counts, np.median(self._counts))
        for kept in _AR_COEFFICIENTS:
            weights = (variances[1:] + kept**2 * variances[:-1])[:, None] ** -0.5
            weights /= np.exp(np.log(weights).mean())
            left, right = (weights * (x[1:] - kept * x[:-1]) for x in (terms, self.errors))
            solution, _, own_rank, _ = np.linalg.lstsq(left, right, rcond=1e-6)
            sums.append(np.sum((right - left @ solution) ** 2, axis=0))
            rank = max(rank, int(own_rank))
        return np.min(sums, axis=0) + 1e-9 * len(terms), rank


def _harmonics_shown(means: _Means, harmonics: Doubles) -> int:
    """How many of the harmonics are worth their weights, or 0 if all could be chance."""
    terms, (n_means, n_columns) = means.of(harmonics), means.errors.shape
    (trend, trend_rank), *fits = (means.fit(terms[:, :n]) for n in range(0, terms.shape[1] + 1, 2))
    is_shown, merits = False, {}
    for count, (squares, rank) in enumerate(fits, 1):
        n_added, n_left = rank - trend_rank, n_means - rank - 2
        if n_added > 0 and n_left > 3:
            # The likelihood ratio, with Bartlett's correction for few means.
            ratio = float(np.log(trend / squares).max()) * (n_left + n_added / 2 - 1)
            is_shown |= _chi_squared_tail(ratio, n_added) < _CHANCE / (len(fits) * n_columns)
            merits[count] = ratio - _COST_OF_WAVE * n_added
    return max(merits, key=merits.__getitem__) if is_shown else 0


def _has_another_period(means: _Means, days: Doubles, count: int) -> bool:
    """Whether a clearly better fit comes from a longer or shorter year. Few years blur the two."""

    def squares(stretch: float) -> float:
        return float(means.fit(means.of(_harmonics(days / stretch, "season", count)))[0].sum())

    ratio = squares(1) / min(map(squares, _STRETCHES))
    return ratio > _CLEARLY_BETTER and math.log(ratio) * (len(means.errors) - 2 * count - 4) > 12


def _chi_squared_tail(value: float, freedom: int) -> float:
    """By Wilson and Hilferty's cube root (1931). SciPy takes longer to import than a small fit."""
    variance = 2 / (9 * freedom)
    deviations = ((max(value, 0) / freedom) ** (1 / 3) - 1 + variance) / variance**0.5
    return math.erfc(deviations / 2**0.5) / 2
