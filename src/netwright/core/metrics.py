"""The formulas behind the scores, and the out-of-fold scoring of a model selection.

They need only NumPy: importing SciPy or scikit-learn takes longer than a small fit.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats, Indices

Choice = TypeVar("Choice")

_SHIFT_STEPS, _SHIFT_PRIOR = 10, 0.5


def mean_of_measured(cells: Doubles, weights: Doubles | None = None) -> Doubles:
    """The weighted mean of each column, ignoring NaN. A column of only NaN gives NaN."""
    cells = np.reshape(cells, (len(cells), -1))
    if not (is_absent := np.isnan(cells)).any():
        return np.average(cells, axis=0, weights=weights)
    counts = ~is_absent * (1.0 if weights is None else np.reshape(weights, (-1, 1)))
    sums, totals = np.sum(np.where(is_absent, 0, cells) * counts, axis=0), counts.sum(axis=0)
    return np.divide(sums, totals, out=np.full(len(sums), np.nan), where=totals > 0)


def r2_by_target(
    y: Doubles,
    predictions: Doubles,
    weights: Doubles | None = None,
    baseline: Doubles | float | None = None,
) -> Doubles:
    """R² = 1 - Σ(y - prediction)² / Σ(y - baseline)² for each column of y, ignoring NaN in y.

    The baseline is the prediction to compare with, for each column or for each cell. By default it
    is the mean of y. If the baseline has no error, R² is undefined and the result is NaN.
    """
    if baseline is None:
        baseline = mean_of_measured(y, weights)
    # A NaN prediction must ruin the score, and not be skipped like a missing target.
    squares = np.where(np.isnan(predictions) & ~np.isnan(y), np.inf, (y - predictions) ** 2)
    error = mean_of_measured(squares, weights)
    variation = mean_of_measured((y - baseline) ** 2, weights)
    return 1 - np.divide(error, variation, out=np.full(len(error), np.nan), where=variation > 0)


def r2_of_each(
    y: Doubles,
    predictions: Doubles,
    weights: Doubles | None = None,
    baseline: Doubles | float | None = None,
) -> Doubles:
    """Like `r2_by_target`, but a constant target scores 1 if it is predicted exactly, else 0."""
    scores = r2_by_target(y, predictions, weights, baseline)
    is_exact = np.atleast_1d(((y == predictions) | np.isnan(y)).all(axis=0))
    return np.where(np.isnan(scores), is_exact, scores)


def r2(
    y: Doubles,
    predictions: Doubles,
    weights: Doubles | None = None,
    baseline: Doubles | float | None = None,
) -> float:
    """The mean of `r2_of_each`, over the targets that were measured at all."""
    is_measured = np.atleast_1d(~np.isnan(y).all(axis=0))
    return float(r2_of_each(y, predictions, weights, baseline)[is_measured].mean())


def log_softmax(logits: Doubles) -> Doubles:
    """The logarithms of the probabilities, along the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def softmax(logits: Doubles) -> Doubles:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def decide(logits: Doubles, costs: Doubles | None) -> Indices:
    """The most probable class, or that of least expected cost. A tie goes to the first class."""
    if costs is None:
        return logits.argmax(axis=1)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    # Unlike BLAS, einsum sums a row the same way alone and in a batch.
    return np.einsum("rt,tp->rp", odds, costs).argmin(axis=1)


def platt_targets(labels: Indices, n_classes: int, n_rows: float) -> Doubles:
    """One-hot targets with Platt's (1999) label smoothing: no finite sample justifies certainty."""
    doubt = 1 / (n_rows + 2)
    return (labels[:, None] == np.arange(n_classes)) * (1 - doubt) + doubt / n_classes


def base_rate_shift(logits: Doubles, labels: Indices, weights: Doubles) -> Doubles:
    """The offset to each class's logit that makes its mean probability equal its frequency."""
    n_classes = logits.shape[1]
    weights = weights * len(weights) / weights.sum()
    counts, shift = np.bincount(labels, weights, n_classes), np.zeros(n_classes)
    for _ in range(_SHIFT_STEPS):
        probabilities = softmax(logits + shift)
        weighted = probabilities * weights[:, None]
        # The prior leaves alone a class that is never in doubt, where no shift would be enough.
        curvature = np.diag(weighted.sum(axis=0) + _SHIFT_PRIOR) - weighted.T @ probabilities
        step = np.linalg.solve(curvature, counts - weighted.sum(axis=0) - _SHIFT_PRIOR * shift)
        shift += np.clip(step, -1, 1)
        if abs(step).max() < 1e-2:
            break
    return shift


def ranks(values: Floats) -> Doubles:
    """Ranks that start at 1. Tied values get the mean of their ranks."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[places]


def cross_select(
    folds: Indices,
    choose: Callable[[Indices], Choice],
    predict: Callable[[Choice, Indices], NDArray[np.floating]],
) -> tuple[Choice, Doubles]:
    """Select an option on all rows, and predict each fold with the option selected without it.

    As in nested cross-validation, a score of those predictions is free of selection bias.

    Parameters
    ----------
    folds : ndarray of int
        The fold of each row.
    choose : callable
        Returns the best option for the given rows.
    predict : callable
        Returns an option's out-of-fold outputs for the given rows.
    """
    overall = choose(np.arange(len(folds)))
    parts = []
    for fold in np.unique(folds):
        others = np.flatnonzero(folds != fold)
        choice = choose(others) if len(others) else overall
        parts.append(predict(choice, np.flatnonzero(folds == fold)))
    by_fold = np.concatenate(parts)
    outputs = np.empty(by_fold.shape)
    outputs[np.argsort(folds, kind="stable")] = by_fold
    return overall, outputs
