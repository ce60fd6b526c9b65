"""Limited-memory BFGS."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.options import require_count, require_number
from netwright.engine.objectives.protocol import Objective
from netwright.trainers.base import FullBatchTrainer
from netwright.trainers.runs import Iterates

Point = tuple[Doubles, float, Doubles]  # Parameters, value, gradient.
_MAX_TRIALS = 25


def wolfe_search(objective: Objective, start: Point, direction: Doubles) -> Point | None:
    """A point along the direction that meets the weak Wolfe conditions, found by bracketing.

    SciPy's search reports failure by a warning, which threads cannot silence safely.
    """
    parameters, value, gradient = start
    slope, best = gradient @ direction, None
    short, step, long = 0.0, 1.0, np.inf
    for _ in range(_MAX_TRIALS):
        trial = parameters + step * direction
        new_value, new_gradient = objective.value_and_gradient(trial)
        if not new_value < value + 1e-4 * step * slope:  # Also true of NaN.
            long = step
        else:
            short, best = step, (trial, new_value, new_gradient)
            if new_gradient @ direction >= 0.9 * slope:
                break
        step = 3 * step if long == np.inf else short + 0.3 * (long - short)
    return best


@dataclass(kw_only=True, repr=False)
class LBFGS(FullBatchTrainer):
    """Limited-memory BFGS (Nocedal 1980).

    Δw = -t·Hg, where H estimates the inverse Hessian from the last few steps, and t comes from a
    line search. It needs no learning rate, and suits smooth networks that are too large for
    Levenberg-Marquardt.

    Parameters
    ----------
    memory
        The number of past steps from which H is estimated.
    tolerance
        Training stops once no component of the gradient is larger than this.
    """

    name = "lbfgs"

    epochs: int = 500
    memory: int = 10
    tolerance: float = 1e-7
    patience: int | None = 50
    precision: str = "float64"

    def check(self) -> None:
        super().check()
        require_count("memory", self.memory)
        require_number("tolerance", self.tolerance, zero=True)

    def iterates(self, objective: Objective, parameters: Doubles) -> Iterates:
        point: Point = (parameters, *objective.value_and_gradient(parameters))
        pairs: deque[tuple[Doubles, Doubles, float]] = deque(maxlen=self.memory)
        while not np.abs(point[2]).max() <= self.tolerance:
            found = wolfe_search(objective, point, _descent_direction(point[2], pairs))
            if found is None:
                return "no step lowers the loss"
            step, change = found[0] - point[0], found[2] - point[2]
            if (curvature := float(step @ change)) > 1e-10 * (change @ change):
                pairs.append((step, change, curvature))
            point = found
            yield point[0], point[1]
        return "the gradient vanished"


def _descent_direction(gradient: Doubles, pairs: deque[tuple[Doubles, Doubles, float]]) -> Doubles:
    """The two-loop recursion for -Hg."""
    if not pairs:
        return -gradient / max(1.0, float(np.linalg.norm(gradient)))
    direction, shares = -gradient, []
    for step, change, curvature in reversed(pairs):
        shares.append(step @ direction / curvature)
        direction -= shares[-1] * change
    _, change, curvature = pairs[-1]
    direction *= curvature / (change @ change)
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - change @ direction / curvature) * step
    return direction
