"""Whether an input of two levels was switched by a relay, such as a thermostat.

A relay switches when the output is back where it was at the last switch of that direction. So among
dwells of the same age, those that end are those whose output is nearest to that value (a rank test,
as for survival times). A planned input can look like that too, but then its own past foretells the
switches at least as well as the output does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Indices
from netwright.fitting.dynamic.recordings import Recordings

_AT_A_LEVEL, _MOSTLY = 0.15, 0.9  # Of the input's range, and of the samples.
_MIN_DWELLS = 12
_SIGNIFICANT, _LEAD = 3.5, 0.5  # Standard errors.
_MEMORIES = (0.25, 1.0, 4.0, 100.0)  # Of running means of the input, in mean dwells.


class _Dwells(NamedTuple):
    """Each field has an entry for each sample of each dwell that follows two whole ones."""

    samples: Indices
    earlier: Indices  # The last sample of the last dwell at the same level.
    ages: Indices
    ends: NDArray[np.bool_]  # Whether a switch comes next.
    is_high: NDArray[np.bool_]
    lengths_before: tuple[Indices, Indices]  # Of the two dwells before.


def _dwells(is_high: NDArray[np.bool_], data: Recordings) -> _Dwells | None:
    switches = [first + np.flatnonzero(np.diff(is_high[first:end])) for _, first, end in data.spans]
    fours = [np.lib.stride_tricks.sliding_window_view(x, 4) for x in switches if len(x) >= 4]
    if sum(map(len, fours)) < _MIN_DWELLS:
        return None
    edges = np.concatenate(fours)
    lengths = edges[:, 3] - edges[:, 2]
    ages = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
    first, second, third, last = np.repeat(edges, lengths, axis=0).T
    samples, before = third + ages, (second - first, third - second)
    return _Dwells(samples, second, ages, samples == last, is_high[samples], before)


def _score(dwells: _Dwells, distances: Doubles | Indices) -> float:
    """How much nearer the dwells that end are than others of their age, in standard errors."""
    groups = np.unique(np.where(dwells.is_high, dwells.ages, -dwells.ages), return_inverse=True)[1]
    order, sizes = np.lexsort([-np.abs(distances), groups]), np.bincount(groups)
    places = np.empty(len(order))
    places[order] = np.arange(len(order))
    ranks = (places - (np.cumsum(sizes) - sizes)[groups] + 0.5) / sizes[groups] - 0.5
    n_ends = np.bincount(groups, dwells.ends)
    variance = np.sum(n_ends * (sizes - n_ends) / sizes) / 12
    return float(ranks[dwells.ends].sum() / np.sqrt(variance + 1e-9))


def _running_mean(values: Doubles, memory: float) -> Doubles:
    weights = np.exp(-np.arange(min(len(values), int(8 * memory) + 2)) / memory)
    return np.convolve(values, weights)[: len(values)]


def is_relay(data: Recordings, column: int) -> bool:
    """For a few thousand samples, all of which are in the spans."""
    values = data.inputs[:, column]
    low, high = np.quantile(values, [0.01, 0.99])
    distances = np.minimum(np.abs(values - low), np.abs(values - high))
    if np.mean(distances < _AT_A_LEVEL * (high - low)) < _MOSTLY:
        return False
    if (dwells := _dwells(values > (low + high) / 2, data)) is None:
        return False

    def score_of(signal: Doubles) -> float:
        return _score(dwells, signal[dwells.samples] - signal[dwells.earlier])

    by_outputs = max(map(score_of, data.bridged.T))
    if by_outputs < _SIGNIFICANT:
        return False
    usual = 1 / dwells.ends.mean()
    by_input = [score_of(_running_mean(values, usual * memory)) for memory in _MEMORIES]
    by_input += [_score(dwells, dwells.ages - lengths) for lengths in dwells.lengths_before]
    return by_outputs > max(by_input) + _LEAD
