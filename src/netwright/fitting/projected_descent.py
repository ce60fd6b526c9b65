"""Descent on a model's inputs from many starts at once, within bounds and under constraints."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netwright.core.arrays import Doubles, Indices

# For some points, and which starts they came from: the cost and then each constrained quantity,
# and their derivatives as points by quantities by columns.
Measure = Callable[[Doubles, Indices], tuple[Doubles, Doubles]]

_GROWTH, _MAX_RATE, _MIN_MOVE = 1.5, 1e6, 1e-7
_N_GUESSES = 4  # At which bounds and constraints a step runs into.


@dataclass(frozen=True)
class Landscape:
    """merit = cost + ½·Σ stiffness·(how far a quantity lies outside its limits)²."""

    measure: Measure
    scales: Doubles  # A step of one moves each column this far.
    limits: Doubles  # Two rows, with a column for each constrained quantity.
    stiffness: Doubles

    def excess(self, quantities: Doubles) -> Doubles:
        return quantities[:, 1:] - quantities[:, 1:].clip(*self.limits)

    def merit(self, quantities: Doubles) -> Doubles:
        with np.errstate(invalid="ignore", over="ignore"):
            merits = quantities[:, 0] + 0.5 * self.excess(quantities) ** 2 @ self.stiffness
        return np.where(np.isfinite(merits), merits, np.inf)

    def descend(self, starts: Doubles, box: Doubles, n_steps: int, rate: float = 0.1) -> Doubles:
        """z -= rate·∂merit/∂z, where each start's rate halves if its merit rises, and else grows.

        The box is the lowest and the highest value of each column, for each start.
        """
        points, moving = starts.copy(), np.arange(len(starts))
        quantities, slopes = self.measure(points, moving)
        merits, rates = self.merit(quantities), np.full(len(points), rate)
        moving = moving[np.isfinite(merits) & np.isfinite(slopes).all(axis=(1, 2))]
        for _ in range(n_steps):
            room = (box[:, moving] - points[moving]) / self.scales
            moves = self._moves(
                quantities[moving], slopes[moving] * self.scales, rates[moving], room
            )
            goes_on = np.abs(moves).max(axis=1, initial=0) > _MIN_MOVE
            if not len(moving := moving[goes_on]):
                break
            trials = (points[moving] + moves[goes_on] * self.scales).clip(*box[:, moving])
            new_quantities, new_slopes = self.measure(trials, moving)
            new_merits = self.merit(new_quantities)
            fell = (new_merits < merits[moving]) & np.isfinite(new_slopes).all(axis=(1, 2))
            rates[moving] = np.minimum(rates[moving] * np.where(fell, _GROWTH, 0.5), _MAX_RATE)
            better = moving[fell]
            points[better], merits[better] = trials[fell], new_merits[fell]
            quantities[better], slopes[better] = new_quantities[fell], new_slopes[fell]
        return points

    def _moves(
        self, quantities: Doubles, slopes: Doubles, rates: Doubles, room: Doubles
    ) -> Doubles:
        """Steps that treat the constraints implicitly, so they slide along even a stiff one."""
        downhill, normals, rates = -slopes[:, 0], slopes[:, 1:], rates[:, None]
        (lows, highs), now = self.limits, quantities[:, 1:]
        sides = np.sign(self.excess(quantities))  # The limit that each constraint rests on, if any.
        free, moves = room[0] < room[1], np.zeros_like(downhill)
        for _ in range(_N_GUESSES):
            active = (sides != 0) | (lows == highs)
            pushing = normals * active[..., None]
            unforced = np.where(free, rates * downhill, moves)
            overshoot = now + np.einsum("ncd,nd->nc", normals, unforced)
            overshoot = np.where(active, overshoot - np.where(sides > 0, highs, lows), 0)
            give = (pushing * (rates * free)[:, None]) @ pushing.swapaxes(1, 2)
            give = give * (1 + 1e-12 * np.eye(len(lows))) + np.diag(1 / self.stiffness)
            forces = np.linalg.solve(give, overshoot[..., None])[..., 0]
            unbounded = rates * (downhill - np.einsum("nc,ncd->nd", forces, pushing))
            guessed = sides, free, np.where(free, 0, moves)
            moves = unbounded.clip(*room)
            free = (room[0] < unbounded) & (unbounded < room[1])
            reached = now + np.einsum("ncd,nd->nc", normals, moves)
            met = np.sign(reached - reached.clip(lows, highs))
            sides = np.where(active, sides * (sides * forces > 0), met)
            if all(map(np.array_equal, guessed, (sides, free, np.where(free, 0, moves)))):
                break
        return moves
