"""The searches as functions in SciPy's style."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.options import Seed, require_choice, require_flag
from netwright.optimize.annealing import SimulatedAnnealingMethod
from netwright.optimize.colony import AntColonyMethod
from netwright.optimize.driver import Callback, Stop, run, split_options
from netwright.optimize.genetic import GeneticAlgorithmMethod
from netwright.optimize.search import Method
from netwright.optimize.swarm import ParticleSwarmMethod

Function = Callable[..., Any]

METHODS: dict[str, Callable[..., Method]] = {
    "pso": ParticleSwarmMethod,
    "aco": AntColonyMethod,
    "annealing": SimulatedAnnealingMethod,
    "genetic": GeneticAlgorithmMethod,
}


def minimize(
    f: Function,
    bounds: Any,
    method: str = "pso",
    *,
    args: tuple[Any, ...] = (),
    x0: Any = None,
    rng: Seed = None,
    vectorized: bool = False,
    callback: Callback | None = None,
    **options: Any,
) -> OptimizeResult:
    """Find the lowest value of `f(x, *args)` within bounds, without derivatives.

    Parameters
    ----------
    f
        Returns a number. It never sees a point outside the bounds, and NaN counts as worst.
    bounds
        A finite (low, high) pair for each variable, or a `scipy.optimize.Bounds`.
    method
        "pso", "aco", "annealing" or "genetic".
    x0
        A point, or rows of points, to start from. The result is never worse than these.
    rng
        A seed or a NumPy Generator.
    vectorized
        Call `f` with many points at once. As in SciPy, each *column* is a point.
    callback
        Called with the result so far, after the starting points and after each iteration. It ends
        the search by returning True or raising StopIteration.
    **options
        The fields of the method's class and of `Stop`. With no limit given, the search makes up to
        20,000 evaluations plus 1,000 for each variable, and ends after 10,000 without progress.

    Returns
    -------
    OptimizeResult
        With x, fun, nit, nfev, success, reason, message, population and population_energies.
    """
    require_choice("method", method, METHODS)
    require_flag("vectorized", vectorized)
    if not callable(f):
        raise NetwrightError(f"f must be a function, not {f!r}.")
    method_options, stop_options = split_options(options, METHODS[method], Stop)
    search = METHODS[method](**method_options).start(bounds, x0, rng)
    budget = max(20_000 + 1_000 * len(search.x), 100 * search.next_cost)
    patience = max(10_000 // search.iteration_cost, 100)
    stop = Stop(**stop_options).with_defaults(maxfev=budget, patience=patience)
    objective = _Objective(f, args if isinstance(args, tuple) else (args,))
    evaluate = objective.all_at_once if vectorized else objective.one_by_one
    return run(search, partial(search.advance, evaluate), stop, callback)


def particle_swarm(f: Function, bounds: Any, **options: Any) -> OptimizeResult:
    """Minimise `f` with a `ParticleSwarm`. Takes its options and those of `minimize`.

    >>> result = particle_swarm(lambda x: (x[0] - 1) ** 2 + x[1] ** 2, [(-5, 5)] * 2, rng=0)
    >>> round(float(result.x[0]), 6)
    1.0
    """
    return minimize(f, bounds, "pso", **options)


def ant_colony(f: Function, bounds: Any, **options: Any) -> OptimizeResult:
    """Minimise `f` with an `AntColony`. Takes its options and those of `minimize`."""
    return minimize(f, bounds, "aco", **options)


def simulated_annealing(f: Function, bounds: Any, **options: Any) -> OptimizeResult:
    """Minimise `f` by `SimulatedAnnealing`. Takes its options and those of `minimize`."""
    return minimize(f, bounds, "annealing", **options)


def genetic_algorithm(f: Function, bounds: Any, **options: Any) -> OptimizeResult:
    """Minimise `f` with a `GeneticAlgorithm`. Takes its options and those of `minimize`."""
    return minimize(f, bounds, "genetic", **options)


@dataclass
class _Objective:
    """The caller's function. It gets copies of the points, so it may keep or change them."""

    f: Function
    args: tuple[Any, ...]
    known_to_read_columns: bool = False

    def one_by_one(self, points: Doubles) -> Doubles:
        returned = [self.f(point, *self.args) for point in points.copy()]
        values = _one_number_each(returned, len(points))
        if values is None:
            odd = next(value for value in returned if _one_number_each(value, 1) is None)
            raise NetwrightError(f"f must return one real number, but it returned {odd!r}.")
        return values

    def all_at_once(self, points: Doubles) -> Doubles:
        count, n_variables = points.shape
        if count == n_variables > 1 and not self.known_to_read_columns:
            # On a square batch, a function that took rows for points would go unnoticed.
            return np.concatenate([self.all_at_once(points[:1]), self.all_at_once(points[1:])])
        returned = self.f(points.copy().T, *self.args)
        values = _one_number_each(returned, count)
        if values is None:
            raise NetwrightError(
                f"With vectorized=True, f gets points as the columns of an array, here of shape "
                f"({n_variables}, {count}), and must return one real number a column. If it "
                "takes points as rows, pass lambda x: f(x.T)."
            )
        self.known_to_read_columns = True
        return values


def _one_number_each(returned: Any, count: int) -> Doubles | None:
    try:
        values = np.asarray(returned)
    except ValueError:  # Mixed shapes, such as a plain NaN among arrays of one number.
        values = np.concatenate([np.ravel(value) for value in returned])
    return values.reshape(count) if values.size == count and values.dtype.kind in "fiub" else None
