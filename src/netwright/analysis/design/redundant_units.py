"""Removing hidden units that are inactive, or whose work other units can take over."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from netwright.analysis.design.nested_validation import (
    FitData,
    FoldTrainer,
    NestedValidation,
)
from netwright.analysis.design.size_search import ScoredRows, SizeSearch
from netwright.analysis.design.surgery import (
    activities,
    hidden_layers,
    links,
    param_index_of,
    remove_units,
)
from netwright.analysis.refitting import E
from netwright.core.arrays import Doubles, Floats
from netwright.core.networks.graph import Graph
from netwright.core.networks.network import Network
from netwright.core.options import Seed, require_between, require_number
from netwright.core.parallel import stop_if_cancelled
from netwright.fitting.summaries import sample_of

# Given the units' covariances and the squared norms of their outgoing weights, it returns the unit
# to remove next, if any, and the linear combination of the others that replaces it.
Finder = Callable[[Doubles, Doubles], tuple[int, Doubles] | None]
_CHECKED_ROWS = 4000
_ROUNDING = 1e-10  # A mean squared change that float32 makes by itself.


def _with_ridge(covariances: Doubles) -> Doubles:
    """A small ridge keeps the coefficients of a least-squares fit moderate."""
    ridge = 1e-6 * covariances.diagonal().mean() + 1e-12
    return covariances + ridge * np.eye(len(covariances))


def _dead(threshold: float, covariances: Doubles, norms: Doubles) -> tuple[int, Doubles] | None:
    effects = covariances.diagonal() * norms
    unit = int(effects.argmin())
    return (unit, np.zeros(len(norms))) if effects[unit] <= threshold**2 else None


def _correlated(
    correlation: float, covariances: Doubles, norms: Doubles
) -> tuple[int, Doubles] | None:
    variances = covariances.diagonal() + 1e-300
    slopes = covariances / variances  # Of the regression of each row's unit on each column's.
    explained = slopes * slopes.T - 2 * np.eye(len(norms))
    harms = np.where(explained >= correlation**2, (1 - explained.T) * variances * norms, np.inf).T
    unit, twin = np.unravel_index(harms.argmin(), harms.shape)
    mix = slopes[unit] * (np.arange(len(norms)) == twin)
    return (int(unit), mix) if harms[unit, twin] < np.inf else None


def best_explained(covariances: Doubles, norms: Doubles) -> tuple[int, Doubles]:
    """The unit that a least-squares combination of all the others replaces best."""
    precision = np.linalg.inv(_with_ridge(covariances))
    unit = int(np.argmin(norms / precision.diagonal()))
    return unit, -precision[unit] / precision[unit, unit]


def _keeping_signs(
    network: Network, layer: int, covariances: Doubles, unit: int, mix: Doubles
) -> Doubles:
    """Refit the mix on only those units whose sign constraints and masks allow the change."""
    assert network.signs is not None
    outgoing = links(network, layer)[1][:-1]
    weights, is_masked = network.weights[outgoing], param_index_of(network)[outgoing] < 0
    ridged = _with_ridge(covariances)
    while True:
        change = np.outer(mix, weights[unit])
        breaks = (network.signs[outgoing] * (weights + change) < 0) | (is_masked & (change != 0))
        if not breaks.any():
            return mix
        able, mix = np.flatnonzero((mix != 0) & ~breaks.any(axis=1)), np.zeros(len(mix))
        mix[able] = np.linalg.solve(ridged[np.ix_(able, able)], covariances[able, unit])


def without_units_in_turn(
    network: Network, layer: int, sample: Floats, find: Finder
) -> Iterator[Network]:
    """Yield the network after each removal of a unit from that layer, until `find` has none."""
    signals = activities(network, layer, sample).astype(np.float64)
    means, covariances = signals.mean(axis=0), np.atleast_2d(np.cov(signals.T, bias=True))
    while len(means) > 1:
        stop_if_cancelled()
        outgoing = network.weights[links(network, layer)[1][:-1]].astype(np.float64)
        if not (found := find(covariances, np.sum(outgoing**2, axis=1))):
            return
        (unit, mix), others = found, np.arange(len(means)) != found[0]
        if network.signs is not None:
            mix = _keeping_signs(network, layer, covariances, unit, mix * others)
        stand_in = np.append(mix * others, means[unit] - mix[others] @ means[others])
        yield (network := remove_units(network, layer, [unit], stand_in[:, None]))
        means, covariances = means[others], covariances[others][:, others]


def _thinned(network: Network, features: Floats, find: Finder, max_change: float) -> Network:
    """Remove units until the outputs would change too much.

    Many rows are checked, since a unit may matter for only a few of them.
    """
    sample = features[:: len(features) // _CHECKED_ROWS + 1]
    before = network.outputs(sample)
    for layer in range(len(hidden_layers(network))):
        for smaller in without_units_in_turn(network, layer, features, find):
            if np.mean((smaller.outputs(sample) - before) ** 2) > max_change + _ROUNDING:
                break
            network = smaller
    return network


def _without_units(nested: NestedValidation[E], how: str, find: Finder, tolerance: float) -> E:
    require_number("tolerance", tolerance, zero=True)

    def path(fold_trainer: FoldTrainer) -> Iterator[Graph]:
        yield (graph := fold_trainer.graph())
        scored = ScoredRows.of(fold_trainer.nested, sample_of(fold_trainer.places, 16))
        features = graph.encoding.encode(scored.values, np.arange(len(scored.values)), np.float64)
        max_change = tolerance * scored.error(graph.outputs(scored.values))
        members = (_thinned(member, features, find, max_change) for member in graph.members)
        yield replace(graph, members=tuple(members))

    return SizeSearch(nested, how, retrains=False).follow(path)


def remove_dead_units(
    model: E,
    X: Any,
    y: Any,
    *,
    threshold: float = 1e-3,
    tolerance: float = 0.05,
    rng: Seed = None,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    exposure: Any = None,
) -> E:
    """Remove the hidden units whose output barely varies or barely affects the next layer.

    A removed unit's mean output is added to the next layer's biases. Nothing is retrained.

    Parameters
    ----------
    model, X, y, rng, sample_weight, groups, X_val, y_val, exposure
        As for `grow`. The model is not changed.
    threshold : float
        A unit is dead if the standard deviation of its output, times the norm of its outgoing
        weights, is at most this.
    tolerance : float
        Units are kept if removing them would change the outputs by more than this fraction of the
        model's error.

    Returns
    -------
    estimator
        A new fitted estimator.
    """
    require_number("threshold", threshold, zero=True)
    rows = FitData(X, y, sample_weight, groups, X_val, y_val, exposure)
    nested = NestedValidation.of("remove_dead_units", model, rows, rng, images=True)
    find = functools.partial(_dead, threshold)
    return _without_units(nested, "after dead units were removed", find, tolerance)


def merge_units(
    model: E,
    X: Any,
    y: Any,
    *,
    correlation: float = 0.99,
    tolerance: float = 0.05,
    rng: Seed = None,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    exposure: Any = None,
) -> E:
    """Merge hidden units that compute nearly the same function.

    If h₂ ≈ a·h₁ + c, unit 2 is removed, and its outgoing weights are folded into those of unit 1
    and into the next layer's biases. Nothing is retrained.

    Parameters
    ----------
    model, X, y, rng, sample_weight, groups, X_val, y_val, exposure
        As for `grow`. The model is not changed.
    correlation : float
        Two units are merged only if the absolute correlation of their outputs is at least this.
    tolerance : float
        Units are kept if merging them would change the outputs by more than this fraction of the
        model's error.

    Returns
    -------
    estimator
        A new fitted estimator.
    """
    require_between("correlation", correlation, 0, 1)
    rows = FitData(X, y, sample_weight, groups, X_val, y_val, exposure)
    nested = NestedValidation.of("merge_units", model, rows, rng, images=True)
    find = functools.partial(_correlated, correlation - 1e-9)
    return _without_units(nested, "after equivalent units were merged", find, tolerance)
