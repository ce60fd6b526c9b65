"""Normalised conformal intervals: a model of the error's local size, and the errors' quantiles."""

import functools
from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.metrics import mean_of_measured
from netwright.core.models.intervals import Intervals
from netwright.core.networks.graph import Graph
from netwright.core.networks.network import Network
from netwright.engine.objectives.losses import SQUARED
from netwright.fitting import candidates
from netwright.fitting.cross_validation import cross_fit
from netwright.fitting.dataset import Dataset
from netwright.fitting.drift import clock_column
from netwright.fitting.preprocessing import Preprocessor
from netwright.fitting.scoring import HeldOut, design_effect
from netwright.fitting.settings import Settings
from netwright.fitting.splits import k_fold
from netwright.fitting.stacking import Stack
from netwright.fitting.summaries import reciprocal, sample_of
from netwright.fitting.training import Start, Workers

_FOLDS = 4
_MIN_LEVELS, _MAX_LEVELS = 200, 1000
# With fewer independent errors, a difference between their two sides is mostly chance.
_MIN_TWO_SIDED = 50
_LARGE_ERRORS = 0.7  # The quantile above which errors show how much groups' bounds differ.


def learn_intervals(held_out: HeldOut, settings: Settings, rng: np.random.Generator) -> Intervals:
    """`settings` are those with which the networks were trained."""
    loss = settings.usual_loss
    sample = held_out.only(sample_of(np.arange(len(held_out.rows)), width=64))
    in_blocks, power = sample.blocks is not None, loss.steadying_power
    sample = sample.in_table_order() if in_blocks else sample
    targets, predictions, rows = sample.targets, sample.predictions, sample.rows
    if power < 1:
        targets, predictions = np.maximum(targets, 0) ** power, np.maximum(predictions, 0) ** power
    errors = targets - predictions
    errors[:, np.isnan(errors).all(axis=0)] = 0
    spread, log_spreads = _learn_spread(sample, _local_sizes(errors, sample.blocks), settings, rng)
    scores = errors / np.exp(log_spreads)

    n_rows = int(np.count_nonzero(~np.isnan(scores), axis=0).min())
    size = max(min(_effective_size(column, sample) for column in scores.T), 1)
    n_levels = int(np.clip(2 * n_rows, _MIN_LEVELS, _MAX_LEVELS))
    levels = np.arange(1, n_levels + 1) / n_levels
    # Blocks err to one side or the other by chance, but a skewed target does so by its nature.
    if power < 1 or not loss.aims_at_mean or (size >= _MIN_TWO_SIDED and not in_blocks):
        ends = (1 + levels + 1 / size) / 2
        sides = [_quantiles(sign * scores, ends, rows.weights) for sign in (-1, 1)]
    else:
        sides = [_quantiles(abs(scores), levels, rows.weights)] * 2
    limits = np.array([log_spreads.min(axis=0), log_spreads.max(axis=0) + 1])
    return Intervals(spread, limits, np.maximum(sides, 0), n_rows, size, power)


def _quantiles(scores: Doubles, levels: Doubles, weights: Doubles) -> Doubles:
    """Level k/n is the kth smallest of n scores, and levels between are interpolated."""
    columns = []
    for column in scores.T:
        order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
        reached = np.cumsum(weights[order])
        columns.append(np.interp(levels, reached / reached[-1], column[order]))
    return np.transpose(columns)


def _effective_size(scores: Doubles, sample: HeldOut) -> int:
    """How many independent errors say as much as these do about where large errors begin."""
    known = np.flatnonzero(~np.isnan(scores))
    scores, sample = scores[known], sample.only(known)
    is_large = abs(scores) > np.quantile(abs(scores), _LARGE_ERRORS)
    size = len(scores) / design_effect(is_large.astype(float), sample.rows)
    if sample.blocks is not None and scores.any():
        # What a whole block errs by is measured only once in each (Satterthwaite 1946).
        _, blocks, counts = np.unique(sample.blocks, return_inverse=True, return_counts=True)
        shared = float(np.sum(np.bincount(blocks, scores) ** 2 / counts) / (scores @ scores))
        size = min(size, len(counts) / max(shared, 1e-6) ** 2)
    return round(size)


def _local_sizes(errors: Doubles, blocks: Indices | None) -> Doubles:
    """The absolute errors, without each block's own offset and scale, which do not carry over."""
    if blocks is None:
        return abs(errors)
    sizes = np.empty_like(errors)
    for block in np.unique(blocks):
        own = errors[blocks == block]
        scatter = abs(own - mean_of_measured(own))
        sizes[blocks == block] = scatter * reciprocal(mean_of_measured(scatter))
    return sizes * mean_of_measured(abs(errors))


def _learn_spread(
    sample: HeldOut, sizes: Doubles, given: Settings, rng: np.random.Generator
) -> tuple[Graph, Doubles]:
    """Fit a model of the log absolute errors. Return it, and its out-of-fold outputs."""
    data, n_outputs = sample.data, sizes.shape[1]
    # The floor stops the smallest errors, whose logarithms are huge, from steering the fit.
    floor = 0.2 * np.nanmedian(sizes, axis=0) + 0.01 * np.nanmean(sizes, axis=0) + 1e-300
    inputs = np.hstack([data.values[sample.rows.rows], sample.predictions])
    in_blocks = sample.blocks is not None
    if in_blocks and (clock := clock_column(data, sample.rows.rows, is_log=True)) is not None:
        inputs[:, clock] = 0  # Later rows lie beyond it.
    n_codes = np.concatenate([data.n_codes, np.zeros(n_outputs, np.intp)])
    spread_data = Dataset(inputs, n_codes, np.log(sizes + floor), sample.rows.weights)

    unique, settings = replace(sample.rows, rows=np.arange(len(inputs))), Settings(SQUARED)
    preprocessor = Preprocessor.learn(spread_data, unique.rows, settings).with_lookups(len(unique))
    encoded = preprocessor.encode(spread_data, unique.rows, unique.weights, np.float32)
    splits = k_fold(spread_data, unique, _FOLDS, rng, n_members=_FOLDS, in_blocks=in_blocks)
    size = preprocessor.size(len(splits.folds[0].train))
    spec = candidates.quick(size, settings, n_steps=200, hidden=given.spread_hidden)
    of_predictions = slice(size.n_numbers - n_outputs, size.n_numbers)
    spec = replace(spec, start=functools.partial(_favouring, of_predictions, spec.start))
    trained = cross_fit([spec], encoded, splits, Workers(given.n_jobs, use_cluster=False), rng)
    stack = Stack(trained, encoded, splits, SQUARED)

    evidence = unique.weights * unique.n_groups / unique.weights.sum()
    shapes = (trained[0].out_of_fold - stack.out_of_fold.constants) * preprocessor.scales
    weight = np.array([_best_weight(sizes, shapes, evidence)])
    outputs = stack.out_of_fold.constants * preprocessor.scales + weight * shapes
    return stack.ensemble(weight, preprocessor), preprocessor.centres + outputs


def _favouring(inputs: slice, start: Start, rng: np.random.Generator) -> Network:
    """Errors most often grow with the prediction, so that input gets a head start."""
    network = start(rng)
    first = network.matrices()[0]
    first[:-1] *= 0.3
    first[inputs] = rng.normal(0, 0.7, first[inputs].shape)
    return network


def _best_weight(sizes: Doubles, log_spreads: Doubles, evidence: Doubles) -> float:
    """The exponent on the spreads that maximises a Laplace likelihood, with a prior near 1.

    It undoes the flattening caused by the floor under the logarithms, and shrinks a spread that is
    only noise.
    """
    counts = np.where(np.isnan(sizes), 0, evidence[:, None])
    sizes = np.nan_to_num(sizes)

    def misfit(power: float) -> float:
        typical = np.average(sizes / np.exp(power * log_spreads), axis=0, weights=counts)
        return np.sum(counts * (power * log_spreads + np.log(typical + 1e-300))) + (power - 1) ** 2

    return min(np.linspace(0, 2.5, 26), key=misfit)
