"""Levenberg-Marquardt with geodesic acceleration, for long recordings."""

from dataclasses import dataclass

import numpy as np

from netwright.core.arrays import Doubles
from netwright.engine.kernels.cholesky import MAX_DAMPING, MIN_DAMPING, Solver
from netwright.engine.objectives.protocol import Objective
from netwright.fitting.dynamic.objective import SequenceObjective
from netwright.trainers import LevenbergMarquardt
from netwright.trainers.runs import Iterates

_PROBE = 0.2  # Of a step, at which the errors' curvature along it is measured.


@dataclass(kw_only=True, repr=False)
class GeodesicLM(LevenbergMarquardt):
    """Each step is bent to follow the valley that it is in (Transtrum and Sethna 2012).

    That takes a few more simulations, which cost little beside a large Gauss-Newton matrix.
    """

    def iterates(self, objective: Objective, parameters: Doubles) -> Iterates:
        assert isinstance(objective, SequenceObjective)
        solver, damping = Solver(objective.size), self.damping
        while True:
            value, gradient, matrix = objective.gauss_newton(parameters)
            errors, growth = objective.errors(parameters), 2.0
            while damping < MAX_DAMPING:
                diagonal = np.full(objective.size, damping)
                if (step := solver.solve(matrix, diagonal, -gradient)) is not None:
                    expected = 0.5 * float(step @ (damping * step - gradient))
                    if expected <= self.tolerance * value:
                        return "no step lowers the loss"
                    ahead, behind = (
                        objective.errors(parameters + h * step) for h in (_PROBE, -_PROBE)
                    )
                    curvature = (ahead + behind - 2 * errors) / _PROBE**2
                    pull = objective.gradient_of(parameters, errors, curvature)
                    bend = solver.solve(matrix, diagonal, -pull)
                    trial = parameters + step + (0 if bend is None else bend / 2)
                    if (fall := value - objective.value(trial)) > 0:
                        damping *= max(1 / 3, 1 - (2 * min(fall / expected, 1) - 1) ** 3)
                        damping, parameters = max(damping, MIN_DAMPING), trial
                        yield parameters, value - fall
                        break
                damping, growth = damping * growth, 2 * growth
            else:
                return "no step lowers the loss"
