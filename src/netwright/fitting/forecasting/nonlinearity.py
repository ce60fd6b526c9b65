"""Quick tests of whether a search among networks may do better than a forecaster."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from netwright.core.arrays import Doubles
from netwright.fitting.forecasting.backtest import Backtest

_MIN_SAMPLES, _MAX_TRAINING, _MAX_TESTED = 100, 400, 200
_LINEAR_LAGS, _MAX_REACH = 20, 24
_LINK_LAGS = 8
_EMBEDDINGS = ((1, 2), (1, 4), (4, 5))  # The spacing of the past samples, and their number.
_RIDGES = (1e-6, 1e-2, 1.0)
_CLEARLY, _LUCK = 0.85, 3.0  # A share of the linear error, less so many standard errors.


def _kernel_error(past: Doubles, targets: Doubles, train: np.ndarray, test: np.ndarray) -> float:
    """The least error of kernel ridge regression, which stands in for a network."""
    gram, cross = (
        np.exp(-cdist(past[rows], past[train], "sqeuclidean") / past.shape[1])
        for rows in (train, test)
    )
    factors = (cho_factor(gram + ridge * np.eye(len(train))) for ridge in _RIDGES)
    return min(_size(cross @ cho_solve(each, targets[train]) - targets[test]) for each in factors)


def _size(errors: Doubles) -> float:
    """A quantile of the errors, since an outlier upsets a line far more than it does a kernel."""
    return float(np.quantile(np.abs(errors), 0.75)) if len(errors) else np.inf


def nonlinear_reach(series: Doubles, test: Backtest, horizon: int) -> int:
    """How far ahead a smooth function of the past clearly beats a line and the forecaster, or 0.

    Chaos can be foreseen for a few steps only, and training on longer runs would blur it.
    """
    scale, horizon = np.nanstd(series), min(horizon, _MAX_REACH)
    scaled = (series - np.nanmean(series)) / scale
    for step in sorted({1, min(2, horizon), max(horizon // 2, 1)}, reverse=True):
        now = np.arange(_LINEAR_LAGS + step, len(scaled))[-20_000:]
        past, targets = scaled[now[:, None] - step - np.arange(_LINEAR_LAGS)], scaled[now]
        rows = np.flatnonzero(np.isfinite(past.sum(axis=1) + targets))
        if len(rows) < _MIN_SAMPLES - _LINEAR_LAGS - step:
            continue
        early, late = np.split(rows, [2 * len(rows) // 3])
        train, tested = early[:: len(early) // _MAX_TRAINING + 1], late[-_MAX_TESTED:]
        table = np.c_[past, np.ones(len(past))]
        line = np.linalg.lstsq(table[early], targets[early])[0]
        linear = min(
            _size(table[tested] @ line - targets[tested]), _size(test.errors_at(step)) / scale
        )
        views = (past[:, : spacing * count : spacing] for spacing, count in _EMBEDDINGS)
        bar = _CLEARLY * np.exp(-_LUCK / np.sqrt(len(tested))) * linear
        if any(_kernel_error(each, targets, train, tested) < bar for each in views):
            return min(2 * step, horizon)
    return 0


def are_linked(errors: Doubles) -> bool:
    """Whether any output's one-step errors follow from the recent ones of the others."""
    now = np.arange(_LINK_LAGS, len(errors))[-20_000:]
    past = np.nan_to_num(errors)[now[:, None] - np.arange(1, _LINK_LAGS + 1)]
    for at, own in enumerate(np.nan_to_num(errors[now]).T):
        others = np.delete(past, at, axis=2).reshape(len(now), -1)
        left = np.sum((own - others @ np.linalg.lstsq(others, own)[0]) ** 2)
        if left < _CLEARLY**2 * (own @ own) * (1 - others.shape[1] / len(now)):
            return True
    return False
