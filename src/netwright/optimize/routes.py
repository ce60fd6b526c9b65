"""A routing problem, recast as a closed tour over finite distances."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.options import as_floats, require_between, require_count, require_flag
from netwright.engine.kernels.tour_moves import Unsettled, improve_tour, kick_tour
from netwright.optimize.assignment import Cities, cheapest_successors, patched_tour, reduced_costs

MAX_CITIES = 5_000
_LONGEST_DISTANCE = 1e290
_MAX_STRETCH = 50  # Cities that a kick moves at once. Local search soon repairs so small a change.
_FIRST_ALLOWANCE = 1.25  # Times the usual distance to a nearest neighbour.


def check_city_count(count: int) -> None:
    """Refuse a problem before its square tables are made."""
    if count > MAX_CITIES:
        raise NetwrightError(
            f"There are {count:,} cities, and the limit is {MAX_CITIES:,}. Split them into regions."
        )


class Routes:
    """Distances as the ants see them, and the way back to the caller's problem.

    A forbidden (infinite) edge costs more than any tour without one. An open path is a closed tour
    through one more city, which is equally far from all the others but next to the start.

    Tours are judged by `distances`, and edges chosen by `edge_costs`. The two differ only when
    an asymmetric problem gets a `head_start` from the assignment problem.
    """

    def __init__(
        self,
        distances: Any,
        closed: bool,
        start: int | None,
        n_neighbours: int,
        *,
        head_start: bool = False,
    ) -> None:
        require_flag("closed", closed)
        matrix = _checked(distances)
        self.n_cities, self.closed, self.start = len(matrix), closed, start
        if start is not None:
            require_count("start", start, 0)
            require_between("start", start, 0, self.n_cities - 1)
        self.symmetric = bool(np.array_equal(matrix, matrix.T))
        self._forbidden = np.isinf(matrix)
        longest = matrix.max(where=~self._forbidden, initial=0) or 1.0
        matrix[self._forbidden] = 2 * self.n_cities * longest
        self.distances = matrix if closed else self._with_extra_city(matrix)
        self.edge_costs = self.distances
        self.patched_tour: Cities | None = None
        if head_start and not self.symmetric:
            successors = cheapest_successors(self.distances)
            self.edge_costs = reduced_costs(self.distances, successors)
            self.patched_tour = patched_tour(self.distances, successors)
        self.neighbours = _nearest(self.edge_costs, n_neighbours)

    def _with_extra_city(self, matrix: Doubles) -> Doubles:
        extended = np.pad(matrix, (0, 1), constant_values=2 * matrix.max() or 1.0)
        extended[-1, -1] = 0
        if self.start is not None:
            extended[-1, self.start] = 0
            if self.symmetric:
                extended[self.start, -1] = 0
        return extended

    def cost(self, tour: Cities) -> float:
        return float(self.distances[tour, following(tour)].sum())

    def nearest_neighbour_tour(self) -> Cities:
        tour = np.zeros(len(self.distances), dtype=np.intp)
        barred = np.zeros(len(tour))
        for step in range(1, len(tour)):
            barred[tour[step - 1]] = np.inf
            tour[step] = (self.distances[tour[step - 1]] + barred).argmin()
        return tour

    def improve(self, tour: Cities, unsettled: NDArray[np.bool_]) -> None:
        """Shorten a tour in place, by moves that start at the flagged cities."""
        places, queue = np.empty_like(tour), _queue_of(unsettled)
        improve_tour(self.edge_costs, self.neighbours, self.symmetric, tour, places, queue)

    def kick(self, tour: Cities, n_kicks: int, rng: np.random.Generator) -> None:
        """Change an improved tour in place by random swaps, each mended by local search."""
        size = len(tour)
        if (longest := min(_MAX_STRETCH, (size - 1) // 2)) < 1:
            return
        kicks = rng.integers([0, 1, 1], [size, longest + 1, longest + 1], (n_kicks, 3), np.intp)
        # As in annealing, early kicks may lengthen the tour a little, and the last may not.
        nearest = self.edge_costs[np.arange(size), self.neighbours[:, 0]]
        allowances = np.linspace(_FIRST_ALLOWANCE * np.median(nearest), 0, n_kicks)
        places, kept = np.empty_like(tour), np.empty((2, size), np.intp)
        unsettled = _queue_of(np.zeros(size, np.bool_))
        kick_tour(
            self.edge_costs,
            self.neighbours,
            self.symmetric,
            tour,
            places,
            unsettled,
            kept,
            kicks,
            allowances,
        )

    def to_tour(self, order: Any) -> Cities:
        """The caller's order of cities, as a tour of the ants."""
        cities = as_floats("x0", order)
        if cities.ndim != 1 or not np.array_equal(np.sort(cities), np.arange(self.n_cities)):
            raise NetwrightError(f"x0 must list each city from 0 to {self.n_cities - 1} once.")
        if not self.closed and self.start not in (None, cities[0]):
            raise NetwrightError(f"x0 must begin with the start, city {self.start}.")
        return (cities if self.closed else np.append(cities, self.n_cities)).astype(np.intp)

    def to_order(self, tour: Cities) -> tuple[Cities, float]:
        """A tour of the ants as the caller's order of cities, and its true length."""
        if self.closed:
            order = _rotated(tour, self.start or 0)
        else:
            order = _rotated(tour, self.n_cities)[1:]
            if self.start is not None:
                backwards = self.symmetric and order[-1] == self.start
                order = _rotated(order[::-1] if backwards else order, self.start)
        legs = (order, following(order)) if self.closed else (order[:-1], order[1:])
        return order, np.inf if self._forbidden[legs].any() else float(self.distances[legs].sum())


def _queue_of(flags: NDArray[np.bool_]) -> Unsettled:
    (cities,), ring = flags.nonzero(), np.empty(2 ** len(flags).bit_length(), np.intp)
    ring[: len(cities)] = cities
    return Unsettled(flags, ring, np.array([0, len(cities)], np.intp))


def following(tour: Cities) -> Cities:
    return np.concatenate((tour[1:], tour[:1]))


def _rotated(tour: Cities, first: int) -> Cities:
    return np.roll(tour, -int((tour == first).argmax()))


def _checked(distances: Any) -> Doubles:
    if hasattr(distances, "shape") and len(distances.shape) == 2:
        check_city_count(distances.shape[0])
    matrix = as_floats("distances", distances)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise NetwrightError(
            f"distances must be a square matrix, but its shape is {matrix.shape}. For coordinates, "
            "pass scipy.spatial.distance.cdist(points, points)."
        )
    check_city_count(len(matrix))
    np.fill_diagonal(matrix, 0)
    usable = (matrix >= 0) & ((matrix <= _LONGEST_DISTANCE) | np.isinf(matrix))
    if not usable.all():
        origin, destination = np.unravel_index(usable.argmin(), usable.shape)
        raise NetwrightError(
            f"distances[{origin}, {destination}] is {matrix[origin, destination]:g}. A distance "
            f"must be from 0 to {_LONGEST_DISTANCE:g}, or inf where there is no way."
        )
    return matrix


def _nearest(distances: Doubles, count: int) -> Cities:
    """For each city, the nearest others, nearest first."""
    size = len(distances)
    neighbours = np.empty((size, min(count, size - 1)), dtype=np.intp)
    for city, row in enumerate(distances):
        # Counting on from the city itself spreads ties, or all would list the same few neighbours.
        others = np.roll(row, -city)[1:].argsort(kind="stable")[:count]
        neighbours[city] = (city + 1 + others) % size
    return neighbours
