"""The compiled likelihood and the cell, against dense Gaussian algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import cholesky, solve_triangular, toeplitz
from scipy.signal import lfilter

from netwright.fitting.forecasting.arima import Factor, Series, Structure, _Posterior, fit_arima
from netwright.fitting.forecasting.cells import cell_of


def series(values):
    return Series(np.empty((len(values), 0)), values, np.ones(len(values)))


def autocovariances(ar, ma, count):
    response = lfilter(ma, ar, np.eye(1, 20_000)[0])
    return np.array([response[lag:] @ response[: len(response) - lag] for lag in range(count)])


def random_structure(rng):
    factors = [
        Factor(is_moving, stride, tuple(rng.normal(0, 0.6, order)), (1.0,) * order)
        for is_moving in (False, True)
        for stride, order in [(1, rng.integers(1, 4)), (4, 1)]
    ]
    return Structure([(), (1,), (4,), (1, 4)][rng.integers(4)], tuple(factors))


@pytest.mark.parametrize("seed", range(8))
def test_errors_are_those_of_the_exact_likelihood(seed):
    rng = np.random.default_rng(seed)
    structure, values = random_structure(rng), rng.normal(size=50)
    posterior = _Posterior(structure, [series(values)])
    found = posterior.whitened(np.zeros((1, len(posterior.means))), posterior.columns)
    changes = np.convolve(values, structure.differencing, "valid")
    lower = cholesky(toeplitz(autocovariances(found.ar[0], found.ma[0], len(changes))), lower=True)
    assert_allclose(found.errors[0, 0], solve_triangular(lower, changes, lower=True), atol=1e-7)
    assert_allclose(found.log_variances[0], 2 * np.log(lower.diagonal()), atol=1e-7)


def test_a_long_record_gives_back_its_parameters_and_the_cell_its_best_forecast():
    ar, ma = np.array([1, -0.7]), np.convolve([1, 0.4], [1, 0, 0, 0, -0.6])
    changes = lfilter(ma, ar, np.random.default_rng(0).normal(0, 0.1, 1500))
    values = lfilter([1], [1, 0, 0, 0, -1], changes)
    sides = [(False, 1), (True, 1), (True, 4)]
    structure = Structure((4,), tuple(Factor(*each, (0.0,), (1.0,)) for each in sides))
    arima = fit_arima(structure, [series(values)], first_compared=5)
    assert_allclose(arima.ar[:2], ar, atol=0.05)
    assert_allclose(arima.ma, ma, atol=0.05)
    assert arima.variance == pytest.approx(0.01, rel=0.1)

    covariance = arima.variance * toeplitz(autocovariances(arima.ar[:2], arima.ma, 204))
    weights = np.linalg.solve(covariance[:200, :200], covariance[:200, 200:])
    measured = np.append(values[:204], [np.nan] * 4)[:, None]
    result = cell_of([arima]).filter(np.empty((208, 0)), measured)
    expected = values[200:204] + changes[4:204] @ weights
    assert_allclose(result.predicted[204:, 0], expected, atol=1e-3)
    left = covariance[200:, 200:] - covariance[200:, :200] @ weights
    assert_allclose(result.variances[204:, 0], left.diagonal(), rtol=1e-2)
