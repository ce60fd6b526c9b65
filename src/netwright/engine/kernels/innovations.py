"""Exact one-step errors of seasonal ARIMA processes, from which their likelihood follows.

The recursions of Morf, Sidhu and Kailath (1974) take time in proportion to the longest lag at
each sample, where a Kalman filter takes its square.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Indices
from netwright.engine.kernels.jit.marks import inner, kernel

# 1 − c₁B^stride − … − cₙB^(n·stride), given by n partial autocorrelations so that it is stable.
FACTOR = np.dtype([("is_moving_average", np.intp), ("stride", np.intp), ("order", np.intp)])
N_SCRATCH_ROWS = 4


class Process(NamedTuple):
    """ar(B)·differences(B)·y = ma(B)·noise."""

    factors: NDArray[np.void]
    lags: Indices  # The terms of differences(B) after its leading 1,
    signs: Doubles  # and their coefficients.


@inner
def _raise_order(polynomial: Doubles, order: int, partial: float) -> None:
    """Durbin and Levinson's step from the polynomial of one order less."""
    polynomial[order] = 0.0
    for low in range(order // 2 + 1):
        first, last = polynomial[low], polynomial[order - low]
        polynomial[low], polynomial[order - low] = first - partial * last, last - partial * first


@inner
def _expand(
    factors: NDArray[np.void], partials: Doubles, side: int, product: Doubles, own: Doubles
) -> None:
    """The product of the factors on one side of the equation."""
    product[:] = 0.0
    product[0], first = 1.0, 0
    for factor in factors:
        if factor.is_moving_average == side:
            own[0] = 1.0
            for order in range(1, factor.order + 1):
                _raise_order(own, order, partials[first + order - 1])
            for lag in range(len(product) - 1, 0, -1):
                for order in range(1, min(factor.order, lag // factor.stride) + 1):
                    product[lag] += own[order] * product[lag - order * factor.stride]
        first += factor.order


@inner
def _autocovariances(ar: Doubles, ma: Doubles, out: Doubles, scratch: Doubles) -> None:
    """Those of the autoregression, by way of its partial autocorrelations, filtered by `ma`."""
    n_ar, n_ma, lower, pure = len(ar) - 1, len(ma) - 1, scratch[0], scratch[1]
    partials, variance = scratch[2], 1.0
    for lag in range(n_ar + 1):
        lower[lag] = ar[lag]
    for order in range(n_ar, 0, -1):
        partials[order] = partial = -lower[order]
        _raise_order(lower, order, -partial)  # This undoes a step, but for a factor.
        for lag in range(1, order):
            lower[lag] /= 1 - partial * partial
        variance /= 1 - partial * partial
    pure[0] = variance
    for lag in range(1, len(out) + n_ma):
        if lag <= n_ar:
            _raise_order(lower, lag, partials[lag])
        pure[lag] = 0.0
        for back in range(1, min(lag, n_ar) + 1):
            pure[lag] -= lower[back] * pure[lag - back]
    out[:] = 0.0
    for i in range(n_ma + 1):
        for j in range(n_ma + 1 if ma[i] else 0):
            if ma[j]:
                for lag in range(len(out)):
                    out[lag] += ma[i] * ma[j] * pure[abs(lag + i - j)]


@inner
def _shift(values: Doubles, ar: Doubles, factor: float, added: Doubles) -> None:
    """Forecasts of the next samples, one step later, plus factor·added."""
    count, last = len(values), 0.0
    for lag in range(1, len(ar)):
        if ar[lag]:
            last -= ar[lag] * values[count - lag]
    for i in range(np.uintp(count - 1)):
        values[i] = values[i + np.uintp(1)] + factor * added[i]
    values[count - 1] = last + factor * added[count - 1]


@inner
def _whiten(
    process: Process,
    ar: Doubles,
    columns: Doubles,
    filled: Doubles,
    forecasts: Doubles,
    scratch: Doubles,
    errors: Doubles,
    variances: Doubles,
) -> None:
    count = forecasts.shape[1]
    variance, gain = scratch[3, 0], scratch[0, :count]
    change = scratch[1, :count]
    for i in range(count):
        gain[i] = change[i] = scratch[3, i + 1]
    forecasts[:] = 0.0
    first = process.lags[-1] if len(process.lags) else 0
    for sample in range(first, len(variances)):
        is_missing = columns[0, sample] != columns[0, sample]
        variances[sample], size = variance, 1 / np.sqrt(variance)
        for column in range(len(columns)):
            expected = forecasts[column, 0]
            for term, lag in enumerate(process.lags):
                expected -= process.signs[term] * filled[column, sample - lag]
            filled[column, sample] = expected if is_missing else columns[column, sample]
            error = filled[column, sample] - expected
            errors[column, sample] = error * size
            _shift(forecasts[column], ar, error / variance, gain)
        ratio = change[0] / variance
        _shift(change, ar, 0.0, gain)
        for i in range(count):
            gain[i], change[i] = gain[i] - ratio * change[i], change[i] - ratio * gain[i]
        variance = max(variance * (1 - ratio * ratio), 1.0)


@kernel
def whiten(
    process: Process,
    partials: Doubles,
    columns: Doubles,
    filled: Doubles,
    polynomials: tuple[Doubles, Doubles],
    forecasts: Doubles,
    scratch: Doubles,
    errors: Doubles,
    variances: Doubles,
) -> None:
    """For each row of `partials`: its polynomials, and every column's standardised errors.

    Variances are in units of the noise's. Where the first column is NaN, every column is taken
    to be as forecast. `filled` must come with the samples that the differences use up.
    """
    for trial in range(len(partials)):
        ar, ma = polynomials[0][trial], polynomials[1][trial]
        _expand(process.factors, partials[trial], 0, ar, scratch[0])
        _expand(process.factors, partials[trial], 1, ma, scratch[0])
        _autocovariances(ar, ma, scratch[3, : forecasts.shape[1] + 1], scratch)
        _whiten(process, ar, columns, filled, forecasts, scratch, errors[trial], variances[trial])
