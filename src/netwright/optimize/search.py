"""What all searches share: a state that advances one iteration at a time, and can be pickled."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from scipy.optimize import OptimizeResult

from netwright.core.arrays import Doubles
from netwright.core.options import Seed, generator
from netwright.optimize.box import Box, Coordinates

Evaluate = Callable[[Doubles], Doubles]
"""Takes points as rows, leaves them unchanged, and returns a value for each."""

_NEAR = 1e-3  # To a wall, as a share of the range.
_ORDERS = 12  # Of magnitude, from there to where rounding hides the distance.


class IterativeSearch(ABC):
    """The best solution so far (`x`, `fun`), and the iterations and evaluations that it took."""

    x: Any
    fun: float = math.inf
    nit: int = 0
    nfev: int = 0

    @property
    @abstractmethod
    def next_cost(self) -> int:
        """How many evaluations the next advance will make."""

    @property
    def progress(self) -> float:
        """The value that `patience` watches. The search has stalled once it stops changing."""
        return self.fun

    def snapshot(self) -> OptimizeResult:
        """A copy of the state, which later iterations leave alone."""
        return OptimizeResult(x=self.x.copy(), fun=self.fun, nit=self.nit, nfev=self.nfev)


class BoxSearch(IterativeSearch):
    """A search among points in a box. `values` holds the objective at each row of `population`.

    A method moves `points` within `box`. Those are the population and bounds, in `coordinates`.
    """

    def __init__(self, bounds: Any, x0: Any, rng: Seed, *, size: int) -> None:
        self.coordinates = Coordinates(Box.from_bounds(bounds))
        self.box = self.coordinates.box
        self.rng = generator(rng)
        self._given = self.coordinates.bounds.checked(x0, size)
        self.points = self.box.sample(size, self.rng)
        self.points[: len(self._given)] = self.box.clip(self.coordinates.of(self._given))
        self.values = np.full(size, np.inf)
        self._keep_as_best(self.points[0], self._starts()[0])

    @property
    def population(self) -> Doubles:
        return self.coordinates.variables(self.points)

    @property
    def next_cost(self) -> int:
        return self.iteration_cost if self.fun < math.inf else len(self.points)

    def advance(self, evaluate: Evaluate) -> None:
        """Score the starting points on the first call, and run one iteration on each later one."""
        self.nit += self.nfev > 0
        if self.fun < math.inf:
            self._iterate(evaluate)
            return
        if self.nfev:  # No point has had a value yet, so there is nothing to follow.
            self.points, self._given = self.box.sample(len(self.points), self.rng), self._given[:0]
        self.values = self._score(evaluate, self.points, self._starts())
        if self.fun < math.inf:
            self._begin()

    def snapshot(self) -> OptimizeResult:
        state = super().snapshot()
        state.update(population=self.population.copy(), population_energies=self.values.copy())
        return state

    def _starts(self) -> Doubles:
        """The population, with the caller's own points exactly as they were given."""
        return np.vstack([self._given, self.population[len(self._given) :]])

    def _score(
        self, evaluate: Evaluate, points: Doubles, variables: Doubles | None = None
    ) -> Doubles:
        if variables is None:
            variables = self.coordinates.variables(points)
        values = np.fmin(evaluate(variables), np.inf, dtype=np.float64)  # NaN becomes infinity.
        self.nfev += len(points)
        best = values.argmin()
        if values[best] < self.fun:
            self.fun = float(values[best])
            self._keep_as_best(points[best], variables[best])
        return values

    def _keep_as_best(self, point: Doubles, variables: Doubles) -> None:
        self.best_point, self.x = point.copy(), variables.copy()

    def _confined(self, points: Doubles) -> Doubles:
        """The points within the box. One that would leave it stops on the wall, or just inside.

        A wall beats everything far from it when the lowest point is close to it, so all points
        would end there, with no differences left to search along. Where the best point is by the
        wall, half of them therefore land a short way off, and every order of distance is as likely.
        """
        box, inside = self.box, self.box.clip(points)
        stopped = inside != points
        if stopped.any():
            rows, axes = np.nonzero(stopped & (abs(inside - self.best_point) < _NEAR * box.span))
            distances = box.span[axes] * _NEAR * 10 ** self.rng.uniform(-_ORDERS, 1, len(axes))
            distances[self.rng.random(len(axes)) < 0.5] = 0
            inside[rows, axes] += np.copysign(distances, inside[rows, axes] - points[rows, axes])
        return inside

    @property
    def iteration_cost(self) -> int:
        """How many evaluations an iteration makes."""
        return len(self.points)

    def _begin(self) -> None:
        """Set up whatever depends on the values of the starting points."""

    @abstractmethod
    def _iterate(self, evaluate: Evaluate) -> None: ...


class Method(Protocol):
    """The options of a search in a box."""

    def start(self, bounds: Any, x0: Any = None, rng: Seed = None) -> BoxSearch: ...
