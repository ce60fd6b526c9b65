"""How full-batch trainers keep the signs of a monotone network's weights.

Levenberg-Marquardt and the lasso clip their steps at zero, as the mini-batch loop does. The other
trainers work on unconstrained parameters, whose absolute values are the sizes of the weights.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats
from netwright.core.networks.network import Signs
from netwright.engine.objectives.protocol import Capability, Layered, Limit, Objective, Offer
from netwright.engine.objectives.rows import RowObjective
from netwright.trainers.runs import Run, WrappedRun

_CORNER = 0.01  # The width over which |θ| is rounded, so that line searches meet no kink.
_NO_OWN_DELTAS = Limit(
    Capability.LAYERS | Capability.PLAIN_ERRORS,
    "`monotone=` cannot be kept by {what}. Use another trainer, such as `trainer=adam`.",
)


def signs_of(objective: Objective) -> Signs | None:
    """For each parameter, 1 if it may not be negative, -1 if it may not be positive, or 0."""
    if not isinstance(objective, RowObjective) or objective.network.signs is None:
        return None
    return objective.network.per_parameter(objective.network.signs)


def cut_off(signs: Signs | None, parameters: Doubles) -> Doubles:
    """The nearest parameters that have the signs."""
    return parameters if signs is None else np.where(signs * parameters < 0, 0, parameters)


def hold_blocked(
    signs: Signs | None, parameters: Doubles, gradient: Doubles, matrix: Doubles
) -> None:
    """Take out of a Newton system each parameter that is at zero and is pushed across it."""
    if signs is not None:
        blocked = (signs != 0) & (parameters == 0) & (signs * gradient >= 0)
        gradient[blocked] = matrix[blocked] = matrix[:, blocked] = 0


@dataclass(frozen=True)
class UnsignedObjective:
    """The objective as a function of θ, where a weight with a sign is nearly sign·|θ|."""

    inner: Objective
    signs: Signs

    @property
    def size(self) -> int:
        return self.inner.size

    @property
    def dtype(self) -> np.dtype:
        return self.inner.dtype

    @property
    def layout(self) -> Layered:
        return self.inner.layout

    @property
    def decayed(self) -> NDArray[np.bool_]:
        return self.inner.decayed

    @property
    def offers(self) -> Offer:
        return Offer(_NO_OWN_DELTAS, *self.inner.offers.limits)

    def weights(self, free: Floats) -> Doubles:
        return np.where(self.signs, self.signs * (np.hypot(free, _CORNER) - _CORNER), free)

    def start(self, weights: Floats) -> Doubles:
        """The inverse of `weights`, but never quite zero, where there is no slope to follow."""
        sizes = np.sqrt(np.abs(weights, dtype=float) * (np.abs(weights) + 2 * _CORNER))
        return np.where(self.signs, np.maximum(sizes, _CORNER / 4), weights)

    def _slopes(self, free: Floats) -> Doubles:
        return np.where(self.signs, self.signs * free / np.hypot(free, _CORNER), 1)

    def value(self, parameters: Floats) -> float:
        return self.inner.value(self.weights(parameters))

    def values(self, points: Doubles) -> Doubles:
        return self.inner.values(self.weights(points))

    def value_and_gradient(self, parameters: Floats) -> tuple[float, Doubles]:
        value, gradient = self.inner.value_and_gradient(self.weights(parameters))
        return value, gradient * self._slopes(parameters)

    def gauss_newton(self, parameters: Floats) -> tuple[float, Doubles, Doubles]:
        value, gradient, matrix = self.inner.gauss_newton(self.weights(parameters))
        slopes = self._slopes(parameters)
        return value, gradient * slopes, matrix * np.outer(slopes, slopes)


class UnsignedRun(WrappedRun):
    """A run on an `UnsignedObjective`, which shows the weights."""

    def __init__(self, inner: Run, objective: UnsignedObjective) -> None:
        super().__init__(inner)
        self._objective, self.parameters = objective, objective.weights(inner.parameters)

    def advance(self, until_epoch: int) -> None:
        super().advance(until_epoch)
        self.parameters = self._objective.weights(self.parameters)
