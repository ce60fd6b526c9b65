"""Intervals that widen with the lead time, which is a row's distance from the training period.

Forward validation measures errors up to about one period ahead. Part of them is scatter from row to
row, which stays the same later. The rest is drift, which keeps growing. So with a share s of drift,
the intervals at lead time h are wider by √(1 − s + s·(h/h₀)^1.5), from h₀ on.

The factor becomes one more member of the network that predicts the errors' size. Everything that
stores or exports intervals then includes it.
"""

from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.models.intervals import Intervals, KnownRange, Novelty
from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import Activation, Dense
from netwright.core.networks.network import Network
from netwright.fitting.scoring import HeldOut
from netwright.fitting.summaries import reciprocal

_GROWTH = 1.5  # A random walk's variance grows as h, and that of a wrong slope as h².
_TESTED_LEAD = 0.75  # h₀, as a part of one period of forward validation.
_KNOTS = 2.0 ** np.arange(8)  # In units of h₀. The factor stays level beyond the last.
_N_STRETCHES = 6
# Scatter alone gives the mean of n rows a variance of σ²/n. Up to this many times that is no drift.
_CHANCE = 2.5


def widening(intervals: Intervals, later: HeldOut, known: KnownRange) -> Intervals:
    """The intervals of forward validation, whose rows are `later`, for any lead time."""
    times = later.data.values[later.rows.rows, known.column].astype(np.float64)
    shares = _drift_shares(later.residuals[np.argsort(times, kind="stable")])
    assert later.blocks is not None
    unit = _TESTED_LEAD * np.ptp(times) / len(np.unique(later.blocks))
    if not (unit and shares.any()):
        return intervals
    logarithms = 0.5 * np.log1p(shares * (_KNOTS[:, None] ** _GROWTH - 1))
    spread, limits = _reading_time(intervals.spread, known, unit), intervals.limits.copy()
    limits[1] += logarithms[-1]
    ramps = _ramps(spread, known, unit, logarithms * reciprocal(spread.scales))
    spread = replace(  # The weights still add up to 1.
        spread,
        members=(*spread.members, ramps),
        ensemble_weights=np.append(spread.ensemble_weights, 1) / 2,
        scales=2 * spread.scales,
    )
    return replace(intervals, spread=spread, limits=limits)


def with_known_times(novelty: Novelty, known: KnownRange) -> Novelty:
    """The same intervals for a longer training period, with lead times counted from its end."""
    spread = novelty.intervals.spread
    centres = spread.encoding.centres.copy()
    centres[known.column] = known.high
    spread = replace(spread, encoding=replace(spread.encoding, centres=centres))
    return Novelty(known, replace(novelty.intervals, spread=spread))


def _drift_shares(errors: Doubles) -> Doubles:
    """The part of each target's squared error that whole stretches of rows have in common."""
    errors = errors.clip(*np.quantile(errors, [0.02, 0.98], axis=0))
    errors = errors * reciprocal(abs(errors).max(axis=0))  # So that no square overflows.
    stretches = np.array_split(errors, min(_N_STRETCHES, len(errors) // 2))
    common = [
        each.mean(axis=0) ** 2 - _CHANCE * each.var(axis=0, ddof=1) / len(each)
        for each in stretches
    ]
    return np.clip(np.mean(common, axis=0) * reciprocal(np.mean(errors**2, axis=0)), 0, 1)


def _reading_time(spread: Graph, known: KnownRange, unit: float) -> Graph:
    """The graph with the lead time, in this unit, as a feature that its members ignore."""
    old, at = spread.encoding, known.column
    centres, gains, lows, highs = np.array([old.centres, old.gains, old.lows, old.highs])
    centres[at], gains[at], lows[at], highs[at] = known.high, 1 / unit, known.low, known.high
    members = tuple(replace(each, weights=each.weights.copy()) for each in spread.members)
    for member in members:
        member.matrices()[0][old.number_columns.tolist().index(at)] = 0
    encoding = replace(old, centres=centres, gains=gains, lows=lows, highs=highs)
    return replace(spread, encoding=encoding, members=members)


def _ramps(spread: Graph, known: KnownRange, unit: float, heights: Doubles) -> Network:
    """A network that interpolates these heights at the knots, after and before the known times."""
    encoding, span = spread.encoding, (known.high - known.low) / unit
    choice = np.zeros(encoding.n_features + 1)
    choice[encoding.number_columns.tolist().index(known.column)] = 1
    slopes = np.diff(heights, axis=0) / np.diff(_KNOTS)[:, None]
    bends = np.diff(slopes, axis=0, prepend=0, append=0)
    units = np.repeat([1, -1], len(_KNOTS)), -_KNOTS, -_KNOTS - span
    parts = choice, *units, bends, bends, np.zeros(len(spread.scales))
    layers = Dense(1), Dense(2 * len(_KNOTS)), Activation("relu"), Dense(len(spread.scales))
    weights = np.concatenate(parts, axis=None, dtype=spread.members[0].weights.dtype)
    return Network(encoding.n_features, layers, weights)
