"""Linear regression on the past samples of signals."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_banded

from netwright.core.arrays import Doubles, Indices

MIN_RIDGE = 1e-13  # Just enough to solve for columns that repeat.
ROUNDING = 1e-6  # In scaled units, a smaller residual is a rounding error.
_OUTLIER = 3.0  # A residual of this many robust standard deviations has its weight halved.


class Regression(NamedTuple):
    slopes: Doubles
    residuals: Doubles
    weights: Doubles  # Of the rows.

    @property
    def rms(self) -> float:
        return float(np.sqrt(np.mean(self.residuals**2))) + ROUNDING

    @property
    def robust_rms(self) -> float:
        """The residuals' standard deviation by their median, which ignores a few large ones."""
        return 1.5 * float(np.median(np.abs(self.residuals))) + ROUNDING


def lag_table(samples: Indices, *parts: tuple[Doubles, range]) -> Doubles:
    """A row for each sample, with each part's signals at each of its lags, and then a 1."""
    columns = [
        signals[samples[:, None] - np.array(lags, np.intp)].reshape(len(samples), -1)
        for signals, lags in parts
    ]
    return np.hstack([*columns, np.ones((len(samples), 1))])


def least_squares(table: Doubles, targets: Doubles, ridge: float = MIN_RIDGE) -> Doubles:
    """Solve the normal equations. The ridge is relative to each column's sum of squares."""
    products = table.T @ table
    products.flat[:: len(products) + 1] += ridge * products.diagonal() + 1e-30
    return np.asarray(np.linalg.solve(products, table.T @ targets), np.float64)


def regress(table: Doubles, targets: Doubles, n_rounds: int = 0) -> Regression:
    """Least squares, and then `n_rounds` of reweighting that discounts outliers."""
    slopes = least_squares(table, targets)
    fit = Regression(slopes, targets - table @ slopes, np.ones(len(targets)))
    for _ in range(n_rounds):
        weights = 1 / (1 + (fit.residuals / (_OUTLIER * fit.robust_rms)) ** 2)
        slopes = least_squares(table * weights[:, None], targets * weights)
        fit = Regression(slopes, targets - table @ slopes, weights)
    return fit


def prefiltered(signals: Doubles, numerator: Doubles, denominator: Doubles) -> Doubles:
    """The signals through a linear filter, as if their first sample had always been held."""
    padded = np.pad(signals - signals[0], ((len(numerator) - 1, 0), (0, 0)))
    above = sum(c * padded[at : at + len(signals)] for at, c in enumerate(numerator[::-1]))
    bands = np.repeat(denominator[:, None], len(signals), axis=1)
    below = solve_banded((len(denominator) - 1, 0), bands, above, check_finite=False)
    return np.asarray(below + signals[0] * numerator.sum() / denominator.sum())
