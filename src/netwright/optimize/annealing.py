"""Simulated annealing."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.options import Seed
from netwright.core.search_settings import AnnealingSettings
from netwright.optimize.search import BoxSearch, Evaluate

# A step grows when its move is accepted and shrinks when not. These balance at one move in three.
_GROWTH = 1.44
_SHRINKAGE = 1 / 1.2
_SHORTEST_STEP = 1e-16
_JUMP_STEP = 0.25
_N_STARTING_POINTS = 20
_TRAIL_LENGTH = 20


@dataclass(kw_only=True)
class SimulatedAnnealingMethod(AnnealingSettings):
    """Simulated annealing: a random walk that cools down (Kirkpatrick, Gelatt and Vecchi 1983).

    A Gaussian move that changes the value by ΔE is accepted with probability

        min(1, exp(−ΔE / T))

    An iteration is `n_moves` moves, after which T ← cooling · T. The walk starts at the best of
    20 points.

    Parameters
    ----------
    temperature
        The first T. By default it is measured from the values of the starting points, so that the
        objective's units do not matter.
    n_moves
        By default 100, and fewer for under ten variables, which settle sooner.
    step
        The standard deviation of a move, as a share of each variable's range.
    adaptive
        Start from `step` and learn one for each variable, by moving it alone (after Corana et al.
        1987). Mixed in are long jumps, to reach other valleys, and moves of all variables at once
        or along the walk's own trail, to follow slanting ones. If False, every move changes all
        variables by the fixed `step`.
    """

    def __post_init__(self) -> None:
        self.check_search()

    def start(self, bounds: Any, x0: Any = None, rng: Seed = None) -> "Walk":
        return Walk(self, bounds, x0, rng)


class Walk(BoxSearch):
    """Once under way, `population` has one row: where the walk stands."""

    def __init__(self, method: SimulatedAnnealingMethod, bounds: Any, x0: Any, rng: Seed) -> None:
        super().__init__(bounds, x0, rng, size=_N_STARTING_POINTS)
        self.method = method
        self._steps = np.full(len(self.x), float(method.step))
        self._joint_step = 1 / math.sqrt(len(self.x)) if method.adaptive else 1.0
        self._free_axes = np.flatnonzero(self.box.span).tolist() or [0]
        self._axes_to_move: list[int] = []
        self._trail: deque[Doubles] = deque(maxlen=_TRAIL_LENGTH)

    @property
    def progress(self) -> float:
        # While it is hot, the walk can stay far above its best point for a long time.
        return float(self.values.min())

    @property
    def iteration_cost(self) -> int:
        return self.method.n_moves or min(20 + 8 * len(self.x), 100)

    def _begin(self) -> None:
        rise = _typical_rise(self._energies(self.values))
        self.temperature = self.method.temperature or rise / len(self.x)
        self.points, self.values = self.best_point[None].copy(), np.array([self.fun])

    def _energies(self, values: Doubles) -> Doubles:
        """Over a vast range, values differ by more orders of magnitude than cooling could cross."""
        is_vast = self.coordinates.are_compressed and self.method.temperature is None
        return np.arcsinh(values) if is_vast else values

    def _iterate(self, evaluate: Evaluate) -> None:
        self._trail.append(self.points)
        kinds = self.rng.random(self.iteration_cost)
        for kind in kinds.tolist():
            if not self.method.adaptive or kind < 0.15:
                self._move_all_variables(evaluate)
            elif kind < 0.3:
                self._move_along_trail(evaluate)
            elif kind < 0.45:
                self._move_variable(evaluate, self._next_axis(), _JUMP_STEP)
            else:
                axis = self._next_axis()
                accepted = self._move_variable(evaluate, axis, self._steps[axis])
                self._steps[axis] = _adapted(self._steps[axis], accepted)
        self.temperature *= self.method.cooling

    def _next_axis(self) -> int:
        if not self._axes_to_move:
            self._axes_to_move = self.rng.permutation(self._free_axes).tolist()
        return self._axes_to_move.pop()

    def _move_variable(self, evaluate: Evaluate, axis: int, step: float) -> bool:
        point, box = self.points.copy(), self.box
        point[0, axis] += step * box.span[axis] * self.rng.standard_normal()
        is_inside = box.low[axis] <= point[0, axis] <= box.high[axis]
        return self._try(evaluate, point if is_inside else self._confined(point))

    def _move_all_variables(self, evaluate: Evaluate) -> None:
        deviations = self._joint_step * self._steps * self.box.span
        point = self.points + deviations * self.rng.standard_normal(len(self.x))
        accepted = self._try(evaluate, self._confined(point))
        if self.method.adaptive:
            self._joint_step = _adapted(self._joint_step, accepted)

    def _move_along_trail(self, evaluate: Evaluate) -> None:
        direction = self.points - self._trail[self.rng.integers(len(self._trail))]
        self._try(evaluate, self._confined(self.points + direction * self.rng.standard_normal()))

    def _try(self, evaluate: Evaluate, point: Doubles) -> bool:
        value = self._score(evaluate, point)
        # This holds with probability exp(−ΔE / T), and neither overflows nor divides by zero.
        allowance = self.temperature * self.rng.standard_exponential()
        accepted = self._energies(value).item() - self._energies(self.values).item() <= allowance
        if accepted:
            self.points, self.values = point, value
        return accepted


def _adapted(step: float, accepted: bool) -> float:
    return min(step * _GROWTH, 1.0) if accepted else max(step * _SHRINKAGE, _SHORTEST_STEP)


def _typical_rise(values: Doubles) -> float:
    """From the lowest value to the lower quartile, which a few huge penalties leave alone."""
    distinct = np.unique(values[np.isfinite(values)])
    return float(distinct[math.ceil(len(distinct) / 4)] - distinct[0]) if len(distinct) > 1 else 0.0
