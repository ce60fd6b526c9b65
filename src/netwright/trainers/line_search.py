"""Batch methods that choose a direction, and then find how far to go along it."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.options import require_count, require_number
from netwright.engine.objectives.protocol import Objective
from netwright.trainers.base import FullBatchTrainer
from netwright.trainers.runs import Iterates

_MAX_DOUBLINGS = 60
_WORST = 1e30  # Stands in for an overflow, which Brent's parabolas could not handle.


def line_minimum(
    objective: Objective,
    parameters: Doubles,
    value: float,
    direction: Doubles,
    guess: float = 1.0,
    tolerance: float = 1e-6,
) -> float:
    """The best multiple of the direction to add, or 0 if none lowers the value.

    The guess is halved or doubled until the minimum is bracketed, and Brent's method closes in.
    """
    from scipy.optimize import minimize_scalar  # Slow to import, and no default fit needs it.

    @functools.cache
    def along(length: float) -> float:
        found = objective.value(parameters + length * direction) if length else value
        return found if found < _WORST else _WORST

    for _ in range(_MAX_DOUBLINGS):
        if along(guess) < value:
            break
        guess /= 2
    else:
        return 0.0
    for _ in range(_MAX_DOUBLINGS):
        if along(2 * guess) > along(guess):
            bracket = (0.0, guess, 2 * guess)
            return float(minimize_scalar(along, bracket, tol=tolerance).x)
        if along(2 * guess) == along(guess):
            break
        guess *= 2
    return guess


@dataclass(kw_only=True, repr=False)
class SteepestDescent(FullBatchTrainer):
    """Steepest descent with a line search (Cauchy 1847).

    Δw = -t·g, with the step length t that gives the lowest loss. Each step is at right angles to
    the one before, so the path zigzags down a narrow valley.

    Parameters
    ----------
    line_tolerance
        The relative precision to which t is found.
    """

    name = "steepest"

    epochs: int = 500
    line_tolerance: float = 0.01
    patience: int | None = 50
    precision: str = "float64"

    def check(self) -> None:
        super().check()
        require_number("line_tolerance", self.line_tolerance, 1)

    def work(self, n_weights: int, n_rows: int, n_outputs: int) -> float:
        return 4 * super().work(n_weights, n_rows, n_outputs)

    def carried(self, gradient: Doubles, earlier: Doubles, since_restart: int) -> float:
        """β, the share of the last direction that the next one keeps."""
        return 0.0

    def iterates(self, objective: Objective, parameters: Doubles) -> Iterates:
        value, gradient = objective.value_and_gradient(parameters)
        direction, length, since_restart = -gradient, 1.0, 0
        while gradient.any():
            line = (objective, parameters, value, direction)
            length = line_minimum(*line, length or 1.0, self.line_tolerance)
            if not length and not since_restart:
                return "no step lowers the loss"
            parameters, earlier = parameters + length * direction, gradient
            value, gradient = objective.value_and_gradient(parameters)
            yield parameters, value
            share = self.carried(gradient, earlier, since_restart + 1) if length else 0.0
            direction, since_restart = share * direction - gradient, since_restart + 1
            if not (share > 0 and direction @ gradient < 0):
                direction, since_restart = -gradient, 0
        return "the gradient vanished"


@dataclass(kw_only=True, repr=False)
class FletcherReeves(SteepestDescent):
    """Conjugate gradients by the formula of Fletcher and Reeves (1964).

    It searches along s = -g + β·s′, with β = g·g/g′·g′, where a prime marks the previous step. On a
    quadratic loss with n weights, it reaches the minimum in n steps.

    Parameters
    ----------
    restart
        The number of steps after which the direction is reset to -g. By default, the number of
        weights. It is also reset whenever s does not lead downhill.
    """

    name = "fletcher-reeves"

    restart: int | None = None

    def check(self) -> None:
        super().check()
        if self.restart is not None:
            require_count("restart", self.restart)

    def overlap(self, gradient: Doubles, earlier: Doubles) -> float:
        return float(gradient @ gradient)

    def carried(self, gradient: Doubles, earlier: Doubles, since_restart: int) -> float:
        if since_restart >= (self.restart or len(gradient)):
            return 0.0
        return self.overlap(gradient, earlier) / max(float(earlier @ earlier), 1e-300)


@dataclass(kw_only=True, repr=False)
class PolakRibiere(FletcherReeves):
    """Conjugate gradients by the formula of Polak and Ribière (1969).

    As `FletcherReeves`, but with β = max(0, g·(g - g′)/g′·g′). After a step that achieved little, β
    is near zero, so the method restarts by itself.
    """

    name = "polak-ribiere"

    def overlap(self, gradient: Doubles, earlier: Doubles) -> float:
        return float(gradient @ (gradient - earlier))


@dataclass(kw_only=True, repr=False)
class ScaledConjugateGradient(FullBatchTrainer):
    """Scaled conjugate gradients, which need no line search (Møller 1993).

    Δw = -s·(s·g)/(s·Hs + λ·s·s), where s is the search direction. The product Hs is estimated from
    a second gradient, taken a short way along s. The damping λ grows when the loss falls by less
    than this quadratic model predicted.

    Parameters
    ----------
    damping
        The initial λ.
    probe
        The distance at which the second gradient is taken.
    """

    name = "scg"

    epochs: int = 500
    damping: float = 1e-6
    probe: float = 1e-4
    patience: int | None = 50
    precision: str = "float64"

    def check(self) -> None:
        super().check()
        require_number("damping", self.damping)
        require_number("probe", self.probe)

    def iterates(self, objective: Objective, parameters: Doubles) -> Iterates:
        value, gradient = objective.value_and_gradient(parameters)
        direction, damping = -gradient, self.damping
        for count in itertools.count(1):
            if not (size := np.linalg.norm(direction)) > 0:
                break
            unit = direction / size
            nearby = objective.value_and_gradient(parameters + self.probe * unit)[1]
            slope = -float(unit @ gradient)
            curvature = float(unit @ (nearby - gradient)) / self.probe
            if curvature + damping <= 0:
                damping = -2 * curvature
            for _ in range(_MAX_DOUBLINGS):
                length = slope / (curvature + damping)
                trial = parameters + length * unit
                trial_value, trial_gradient = objective.value_and_gradient(trial)
                kept = (value - trial_value) / max(0.5 * length * slope, 1e-300)  # Of the promise.
                if kept >= 0.75:
                    damping = max(damping / 4, 1e-15)
                elif not kept >= 0.25:
                    damping += (curvature + damping) * (1 - kept if kept > -10 else 11)
                if kept > 0:
                    break
            else:
                return "no step lowers the loss"
            share = trial_gradient @ (trial_gradient - gradient) / (slope * size)
            parameters, value, gradient = trial, trial_value, trial_gradient
            direction = share * direction - gradient
            if count % len(gradient) == 0 or direction @ gradient >= 0:
                direction = -gradient
            yield parameters, value
        return "the gradient vanished"
