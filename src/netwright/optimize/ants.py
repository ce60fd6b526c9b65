"""What the ant algorithms for tours share: all but the way that they lay pheromone."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import OptimizeResult

from netwright.core.arrays import Doubles
from netwright.core.options import Seed, generator, require_between, require_count, require_flag
from netwright.engine.kernels.ants import walk
from netwright.optimize.assignment import Cities
from netwright.optimize.routes import Routes, following
from netwright.optimize.search import IterativeSearch

_STEPS_PER_KICK = 4  # Of the ants. Kicks then take most of the time, and gain the most for it.


@dataclass(frozen=True, kw_only=True)
class TourMethod(ABC):
    """An ant goes on to an unvisited city with a chance in proportion to τ^α / distance^β.

    Parameters
    ----------
    alpha, beta
        α and β.
    evaporation
        ρ, the share of the pheromone τ that an update replaces.
    n_neighbours
        How many of the nearest cities an ant chooses from, and local search tries.
    local_search
        Shorten each ant's tour by 2-opt and 3-opt moves. On a symmetric problem, each iteration's
        shortest also gets iterated local search. On an asymmetric one, start from the assignment
        problem, and use its reduced costs as the distances above.
    """

    n_ants: int | None = None
    alpha: float = 1.0
    beta: float = 2.0
    evaporation: float | None = None
    n_neighbours: int = 20
    local_search: bool = True

    def __post_init__(self) -> None:
        if self.n_ants is not None:
            require_count("n_ants", self.n_ants)
        require_between("alpha", self.alpha, 0, 10)
        require_between("beta", self.beta, 0, 10)
        if self.evaporation is not None:
            require_between("evaporation", self.evaporation, 1e-6, 1)
        require_count("n_neighbours", self.n_neighbours)
        require_flag("local_search", self.local_search)

    def start(
        self,
        distances: Any,
        x0: Any = None,
        rng: Seed = None,
        *,
        closed: bool = True,
        start: int | None = None,
    ) -> "Colony":
        routes = Routes(distances, closed, start, self.n_neighbours, head_start=self.local_search)
        colony = self._colony(routes, generator(rng))
        if x0 is not None:
            colony.adopt(routes.to_tour(x0))
        if routes.patched_tour is not None:
            colony.adopt(routes.patched_tour)
        return colony

    @abstractmethod
    def _colony(self, routes: Routes, rng: np.random.Generator) -> "Colony": ...


@dataclass(frozen=True)
class Trip:
    tour: Cities
    cost: float


class Colony(IterativeSearch):
    """A running search for a tour.

    To suit any scale, `pheromone` is measured in units of 1 / the nearest-neighbour tour's length.
    """

    def __init__(
        self,
        method: TourMethod,
        routes: Routes,
        rng: np.random.Generator,
        *,
        n_ants: int,
        pheromone: float,
        greediness: float = 0.0,
    ) -> None:
        self.method, self.routes, self.rng = method, routes, rng
        self.n_ants, self._greediness = n_ants, float(greediness)
        # With one-way costs, the same time spent on more ants gives shorter tours.
        self.kicks = method.local_search and routes.symmetric
        self.pheromone = np.full(routes.distances.shape, pheromone, dtype=np.float32)
        self._visibility = _visibility(routes.edge_costs, method.beta)
        first_tour = routes.nearest_neighbour_tour()
        self._reference_cost = routes.cost(first_tour) or 1.0
        self.best = Trip(first_tour, math.inf)
        self.x = routes.to_order(first_tour)[0]
        self._settled_successors = np.full(len(first_tour), -1)
        self._settled_cost = math.inf

    @property
    def next_cost(self) -> int:
        return self.n_ants

    @property
    def progress(self) -> float:
        # Unlike `fun`, this falls while the ants are still shedding forbidden edges.
        return self.best.cost

    def adopt(self, tour: Cities) -> None:
        """Take a tour from elsewhere as the one to beat."""
        self._record(Trip(tour, self.routes.cost(tour)))
        if self.method.local_search:
            self._record(self._finish(tour.copy()))

    def advance(self) -> None:
        """Send out every ant once, then update the pheromone."""
        trips = [self._finish(self._walk()) for _ in range(self.n_ants)]
        leader = min(range(self.n_ants), key=lambda ant: trips[ant].cost)
        if self.kicks:
            trips[leader] = self._kicked(trips[leader])
        shortest = trips[leader]
        self._record(shortest)
        self.nit += 1
        self.nfev += self.n_ants
        self._update_pheromone(trips, shortest)

    def snapshot(self) -> OptimizeResult:
        state = super().snapshot()
        n_cities = self.routes.n_cities
        state.pheromone = self.pheromone[:n_cities, :n_cities].copy()
        return state

    def _walk(self) -> Cities:
        size = len(self.pheromone)
        tour, places = np.empty((2, size), dtype=np.intp)
        walk(
            self.pheromone,
            self._visibility,
            float(self.method.alpha),
            self._greediness,
            self.routes.neighbours,
            self.rng.random((size, 2)),
            tour,
            places,
        )
        return tour

    def _finish(self, tour: Cities) -> Trip:
        if not self.method.local_search:
            return Trip(tour, self.routes.cost(tour))
        self.routes.improve(tour, self._unsettled(tour))
        return self._settled(tour)

    def _kicked(self, trip: Trip) -> Trip:
        tour = trip.tour.copy()
        self.routes.kick(tour, self.n_ants * len(tour) // _STEPS_PER_KICK, self.rng)
        return min(trip, self._settled(tour), key=lambda each: each.cost)

    def _settled(self, tour: Cities) -> Trip:
        """Measure a tour that local search has finished with, and remember the best such tour."""
        trip = Trip(tour, self.routes.cost(tour))
        if trip.cost < self._settled_cost:
            self._settled_successors[tour], self._settled_cost = following(tour), trip.cost
        return trip

    def _unsettled(self, tour: Cities) -> NDArray[np.bool_]:
        """Flag the cities from which local search must start.

        They are the ends of edges that the best improved tour lacks. Moves from all other cities
        were already tried on that tour.
        """
        successors, after = self._settled_successors, following(tour)
        new = successors[tour] != after
        if self.routes.symmetric:
            new &= successors[after] != tour
        unsettled = np.zeros(len(tour), dtype=np.bool_)
        unsettled[tour[new]] = unsettled[after[new]] = True
        return unsettled

    def _record(self, trip: Trip) -> None:
        if trip.cost < self.best.cost:
            self.best = trip
            order, length = self.routes.to_order(trip.tour)
            if length <= self.fun:
                self.x, self.fun = order, length

    def _quality(self, trip: Trip) -> float:
        """1 / L in the pheromone's units, kept finite for a tour of no length."""
        return self._reference_cost / max(trip.cost, 1e-9 * self._reference_cost)

    def _lay(self, tour: Cities, amount: float, *, kept: float = 1.0) -> None:
        """τ ← kept·τ + amount on the edges of a tour."""
        after = following(tour)
        self.pheromone[tour, after] = kept * self.pheromone[tour, after] + amount
        if self.routes.symmetric:
            self.pheromone[after, tour] = self.pheromone[tour, after]

    @abstractmethod
    def _update_pheromone(self, trips: list[Trip], shortest: Trip) -> None: ...


def _visibility(distances: Doubles, beta: float) -> NDArray[np.float32]:
    """1 / distance^β, scaled row by row. No distance counts as less than half the row's least."""
    visibility = np.empty(distances.shape, dtype=np.float32)
    for city, row in enumerate(distances):
        floor = row.min(where=row > 0, initial=row.max() or 1.0) / 2
        visibility[city] = (floor / np.maximum(row, floor)) ** beta
    return visibility
