"""Continuous-time Hopfield networks against closed forms, SciPy and brute force."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.integrate import solve_ivp

from netwright import NetwrightError
from netwright.optimize import hopfield_dynamics, hopfield_minimize, hopfield_tour
from netwright.optimize.relaxation import tour_energy


def cities(count, seed):
    points = np.random.default_rng(seed).random((count, 2))
    return np.linalg.norm(points[:, None] - points, axis=2)


def length(distances, tour):
    return distances[tour, np.roll(tour, -1)].sum()


@pytest.mark.parametrize(("method", "tolerance"), [("euler", 0.02), ("rk4", 1e-8)])
def test_potentials_follow_the_equation(method, tolerance):
    path = hopfield_dynamics(np.zeros((2, 2)), 0, [1, -3], 200, tau=5, method=method)
    assert_allclose(path, np.outer(np.exp(-np.arange(201) / 100), [1, -3]), rtol=tolerance)
    weights, currents, start = np.array([[0, 2], [2, 0]]), [0.1, -0.3], [0.5, 0.2]
    exact = solve_ivp(
        lambda _, u: (weights @ np.tanh(u) + currents - u) / 2,
        (0, 3),
        start,
        rtol=1e-11,
        atol=1e-11,
    )
    path = hopfield_dynamics(weights, currents, start, 300, tau=2, dt=0.01, method=method)
    assert_allclose(path[-1], exact.y[:, -1], rtol=tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_it_finds_the_lowest_corner_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    quadratic, linear = rng.normal(size=(10, 10)) * 1e3**seed, rng.normal(size=10) * 1e3**seed
    corners = np.array(list(itertools.product([0, 1], repeat=10)))
    energies = ((corners @ quadratic / 2 + linear) * corners).sum(axis=1)
    result = hopfield_minimize(
        sparse.coo_array(quadratic) if seed % 2 else quadratic, linear, rng=0
    )
    assert result.fun == pytest.approx(energies.min())
    assert result.x.tolist() == corners[energies.argmin()].tolist()


def test_a_squared_penalty_picks_the_three_cheapest():
    costs = np.random.default_rng(0).permutation(9) / 9
    result = hopfield_minimize(np.full((9, 9), 2.0), costs - 6, rng=0)
    assert result.x.tolist() == (costs < 3 / 9).tolist()


def test_a_permutations_energy_is_its_length():
    rng = np.random.default_rng(0)
    distances, tour = rng.random((7, 7)) * (1 - np.eye(7)), rng.permutation(7)
    quadratic, linear, constant = tour_energy(distances, 2, 1)
    v = np.eye(7)[tour].T.ravel()
    assert v @ quadratic @ v / 2 + linear @ v + constant == pytest.approx(length(distances, tour))


@pytest.mark.parametrize(("count", "seed"), list(itertools.product([4, 5, 6], range(4))))
def test_the_best_of_ten_runs_is_the_shortest_tour(count, seed):
    distances = 1000 * cities(count, seed)
    result = hopfield_tour(distances, rng=seed)
    tours = [(0, *rest) for rest in itertools.permutations(range(1, count))]
    assert tuple(result.x) in tours
    assert result.fun == pytest.approx(length(distances, result.x))
    assert result.fun == pytest.approx(min(length(distances, list(tour)) for tour in tours))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hopfield_minimize(np.ones((2, 3))), "square"),
        (lambda: hopfield_minimize([[np.nan]]), "finite"),
        (lambda: hopfield_minimize(np.eye(2), [1, 2, 3]), "each of 2 units"),
        (lambda: hopfield_dynamics(np.eye(2), 0, 0, dt=5), "dt"),
        (lambda: hopfield_tour(cities(31, 0)), "ant_tour"),
        (lambda: hopfield_tour(cities(6, 0), steps=1), "No run ended in a tour"),
    ],
)
def test_bad_problems_are_refused(call, message):
    with pytest.raises(NetwrightError, match=message):
        call()
