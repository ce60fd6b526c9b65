"""Tours against brute force, closed forms and the pheromone equations."""

import itertools
import pickle
from dataclasses import fields

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import netwright as nw
from netwright.optimize import AntColonySystem, AntSystem, MaxMinAntSystem, ant_tour
from netwright.optimize.assignment import cheapest_successors, patched_tour, reduced_costs
from netwright.optimize.routes import MAX_CITIES, Routes
from netwright.optimize.tours import TOUR_METHODS

every_method = pytest.mark.parametrize("method", TOUR_METHODS)


def scattered(size, seed=0):
    points = np.random.default_rng(seed).random((size, 2))
    return cdist(points, points)


def lengths(distances, orders, closed=True):
    legs = distances[orders, np.roll(orders, -1, axis=-1)]
    return (legs if closed else legs[..., :-1]).sum(axis=-1)


def edges(tour, size):
    used = np.zeros((size, size))
    used[tour, np.roll(tour, -1)] = 1
    return used + used.T


@every_method
@pytest.mark.parametrize("local_search", [False, True])
def test_eight_points_on_a_circle(method, local_search):
    points = np.exp(2j * np.pi * np.random.default_rng(0).permutation(8) / 8)
    result = ant_tour(
        abs(points[:, None] - points), method, local_search=local_search, maxiter=20, rng=0
    )
    assert result.fun == pytest.approx(6.122935, abs=1e-6)


@every_method
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("closed", [True, False])
def test_small_problems_of_every_kind_match_brute_force(method, closed):
    rng = np.random.default_rng(0)
    for size, symmetric, forbidding, has_start in itertools.product(range(1, 8), *[(0, 1)] * 3):
        distances = rng.integers(0, 6, (size, size)) * 10 ** rng.uniform(-30, 30)
        distances[rng.random((size, size)) < 0.3 * forbidding] = np.inf
        if symmetric:
            distances = np.triu(distances) + np.triu(distances).T
        np.fill_diagonal(distances, 0)
        start = int(rng.integers(size)) if has_start else None
        orders = np.array([o for o in itertools.permutations(range(size)) if start in (None, o[0])])
        best = lengths(distances, orders, closed).min()

        result = ant_tour(distances, method, closed=closed, start=start, maxiter=20, rng=0)
        assert sorted(result.x) == list(range(size))
        assert start in (None, result.x[0])
        assert result.fun == lengths(distances, result.x, closed)
        assert result.fun == pytest.approx(best, rel=1e-12, abs=0)
        assert result.success == np.isfinite(best)


def test_a_grid_has_a_tour_of_unit_steps():
    points = np.random.default_rng(0).permutation(np.indices((10, 10)).reshape(2, -1).T)
    assert ant_tour(cdist(points, points), target=100, rng=0).fun == 100


def test_finds_a_planted_one_way_tour():
    rng = np.random.default_rng(0)
    distances, planted = rng.integers(2, 10, (80, 80)), rng.permutation(80)
    distances[planted, np.roll(planted, -1)] = 1
    assert ant_tour(distances, target=80, rng=0).fun == 80


def test_a_random_one_way_tour_comes_near_the_assignment_bound():
    distances = np.random.default_rng(0).random((300, 300)) + np.diag([np.inf] * 300)
    bound = distances[linear_sum_assignment(distances)].sum()
    assert ant_tour(distances, maxiter=20, rng=0).fun < 1.1 * bound


def test_reduced_costs_lower_every_tour_by_the_assignment_bound():
    rng = np.random.default_rng(0)
    for size in range(2, 30):
        distances = rng.random((size, size)).round(size % 4) + rng.random(size)
        successors = cheapest_successors(distances)
        reduced = reduced_costs(distances, successors)
        tours = np.array([patched_tour(distances, successors), rng.permutation(size)])
        bound = distances[range(size), successors].sum()
        assert sorted(tours[0]) == list(range(size))
        assert reduced.min() >= 0
        assert lengths(distances, tours) - lengths(reduced, tours) == pytest.approx([bound] * 2)


@pytest.mark.parametrize("symmetric", [True, False])
def test_local_search_only_shortens_and_leaves_no_simple_move(symmetric):
    rng = np.random.default_rng(1)
    for size in [*range(2, 14)] * 5:
        distances = rng.random((size, size))
        routes = Routes(distances + symmetric * distances.T, True, None, size)
        tour, costs = rng.permutation(size), [np.inf]
        while routes.cost(tour) != costs[-1]:
            costs.append(routes.cost(tour))
            routes.improve(tour, np.ones(size, dtype=bool))
        assert sorted(tour) == list(range(size))
        assert costs == sorted(costs, reverse=True)
        for i, j, k in itertools.combinations(range(size + 1), 3):
            moves = [np.r_[tour[:i], tour[j:k], tour[i:j], tour[k:]]]
            if symmetric:
                moves.append(np.r_[tour[:i], tour[i:k][::-1], tour[k:]])
            assert min(map(routes.cost, moves)) > costs[-1] - 1e-9


def test_ants_choose_in_proportion_to_pheromone_and_nearness():
    distances = scattered(4)
    colony = AntSystem(alpha=2, beta=1.5).start(distances, rng=0)
    colony.pheromone[:] = np.random.default_rng(0).uniform(1, 2, (4, 4))
    counts = np.zeros((4, 4))
    for _ in range(12_000):
        counts[tuple(colony._walk()[:2])] += 1
    weights = colony.pheromone**2 / (distances + np.diag([np.inf] * 4)) ** 1.5
    assert counts / 12_000 == pytest.approx(weights / weights.sum(axis=1)[:, None] / 4, abs=0.012)


@pytest.mark.parametrize("kind", [AntSystem, AntColonySystem, MaxMinAntSystem])
def test_pheromone_follows_its_equation(kind):
    distances = scattered(9)
    colony = kind(n_ants=1, local_search=False).start(distances, rng=0)
    greedy = [0]
    while len(greedy) < 9:
        greedy.append(min(set(range(9)) - set(greedy), key=distances[greedy[-1]].__getitem__))
    colony.advance()
    quality, used = lengths(distances, np.array(greedy)) / colony.fun, edges(colony.x, 9)
    expected = {
        AntSystem: 0.5 + used * quality,
        AntColonySystem: 1 / 9 + used * 0.1 * (quality - 1 / 9),
        MaxMinAntSystem: 0.98 * quality / 0.02 + used * quality,
    }
    assert colony.pheromone == pytest.approx(expected[kind], rel=1e-5)


def test_max_min_pheromone_spans_its_limits_until_a_restart():
    colony, ratios = MaxMinAntSystem(restart_after=30).start(scattered(12), rng=0), []
    for _ in range(40):
        colony.advance()
        ratios.append(colony.pheromone.max() / colony.pheromone.min())
    assert max(ratios) == pytest.approx(2 * 12, rel=1e-4)
    assert 1 in ratios[30:]


@every_method
def test_pheromone_guides_ants_without_local_search(method):
    distances = scattered(40)
    guided, blind = (
        ant_tour(distances, method, local_search=False, alpha=alpha, maxiter=150, rng=0).fun
        for alpha in (1, 0)
    )
    assert guided < blind


@pytest.mark.parametrize("closed", [True, False])
def test_never_returns_worse_than_the_starting_tour(closed):
    distances = scattered(30)
    good = ant_tour(distances, closed=closed, maxiter=5, rng=0)
    options = {"local_search": False, "maxiter": 1, "closed": closed, "rng": 0}
    assert ant_tour(distances, x0=good.x, **options).fun == good.fun
    assert ant_tour(distances, **options).fun > good.fun


@every_method
def test_a_pickled_colony_resumes_and_the_matrix_is_left_alone(method):
    distances = scattered(30) + np.diag([np.nan] * 30)
    colony = TOUR_METHODS[method]().start(distances, rng=3)
    for _ in range(3):
        colony = pickle.loads(pickle.dumps(colony))
        colony.advance()
    result = ant_tour(distances, method, callback=lambda state: state.nit == 3, rng=3)
    assert np.array_equal(result.pheromone, colony.pheromone)
    assert np.isnan(distances.diagonal()).all()


@every_method
def test_no_option_is_ignored(method):
    def trails(**options):
        return ant_tour(scattered(200), method, maxiter=12, rng=0, **options).pheromone

    others = {"n_ants": 3, "n_neighbours": 3, "local_search": False, "restart_after": 1}
    usual = trails()
    for field in fields(TOUR_METHODS[method]):
        assert not np.array_equal(trails(**{field.name: others.get(field.name, 0.3)}), usual), field


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"distances": np.ones((5, 2))}, "square.*cdist"),
        ({"distances": []}, "square"),
        ({"distances": [[0, -1], [1, 0]]}, r"\[0, 1\] is -1"),
        ({"distances": [[0, 1], [np.nan, 0]]}, r"\[1, 0\] is nan"),
        ({"distances": [[0, "far"], [1, 0]]}, "real numbers"),
        ({"distances": np.broadcast_to(1.0, (10**6, 10**6))}, f"limit is {MAX_CITIES:,}"),
        ({"x0": [0, 1, 1, 2]}, "each city"),
        ({"x0": [0, 1, 2, 3], "closed": False, "start": 2}, "begin with"),
        ({"start": 4}, "from 0 to 3"),
        ({"greediness": 0.5}, "no option 'greediness'"),
        ({"evaporation": 2}, "to 1, not 2"),
        ({"method": "elitist"}, "max-min, acs"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(nw.NetwrightError, match=message):
        ant_tour(**{"distances": scattered(4), **arguments})


@pytest.mark.parametrize("size", [3, 4, 5, 9, 300])
def test_kicks_keep_a_tour_whole_and_shorten_a_long_one(size):
    rng = np.random.default_rng(size)
    points = rng.random((size, 2))
    routes = Routes(np.linalg.norm(points[:, None] - points, axis=2), True, None, 20)
    tour = rng.permutation(size)
    routes.improve(tour, np.ones(size, bool))
    before = routes.cost(tour)
    routes.kick(tour, 10 * size, rng)
    assert sorted(tour) == list(range(size))
    assert size < 100 or routes.cost(tour) < before
