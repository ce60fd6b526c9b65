"""Short tours as a function in SciPy's style."""

from collections.abc import Callable
from typing import Any

from scipy.optimize import OptimizeResult

from netwright.core.options import Seed, require_choice
from netwright.optimize.ants import TourMethod
from netwright.optimize.driver import Callback, Stop, run, split_options
from netwright.optimize.pheromone import AntColonySystem, AntSystem, MaxMinAntSystem

TOUR_METHODS: dict[str, Callable[..., TourMethod]] = {
    "max-min": MaxMinAntSystem,
    "acs": AntColonySystem,
    "ant-system": AntSystem,
}


def ant_tour(
    distances: Any,
    method: str = "max-min",
    *,
    closed: bool = True,
    start: int | None = None,
    x0: Any = None,
    rng: Seed = None,
    callback: Callback | None = None,
    **options: Any,
) -> OptimizeResult:
    """Find a short tour that visits every city once.

    Parameters
    ----------
    distances
        A square matrix: the cost from the row's city to the column's, which may differ from the
        cost back. inf forbids an edge, and the diagonal is not read.
    method
        "max-min", "acs" or "ant-system".
    closed
        Whether the tour returns to its first city.
    start
        The first city. By default a closed tour is listed from city 0, and an open one starts
        wherever is best.
    x0
        An order of the cities to start from. The result is never longer.
    rng, callback
        As for `minimize`.
    **options
        The fields of the method's class and of `Stop`. An evaluation is one ant's tour. With no
        limit given, the search ends after 400 idle iterations or 25 million steps of ants. With
        iterated local search, it ends after 25 idle ones, 1,500 ants or a million steps.

    Returns
    -------
    OptimizeResult
        `x` is the order of the cities and `fun` its length; also nit, nfev, success, reason,
        message and pheromone.

    Examples
    --------
    >>> result = ant_tour([[0, 1, 9], [9, 0, 1], [1, 9, 0]], rng=0)
    >>> result.x.tolist(), result.fun
    ([0, 1, 2], 3.0)
    """
    require_choice("method", method, TOUR_METHODS)
    method_options, stop_options = split_options(options, TOUR_METHODS[method], Stop)
    stop = Stop(**stop_options)
    rule = TOUR_METHODS[method](**method_options)
    colony = rule.start(distances, x0, rng, closed=closed, start=start)
    n_ants, patience = 25_000_000 // len(colony.x), 400
    if colony.kicks:  # An iteration then does far more.
        n_ants, patience = min(1_000_000 // len(colony.x), 1500), 25
    stop = stop.with_defaults(maxfev=max(n_ants, colony.next_cost), patience=patience)
    return run(colony, colony.advance, stop, callback)
