"""The first learning rules, which train a single layer."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.networks.layers import Threshold, Winner
from netwright.core.options import require_number
from netwright.engine.objectives.losses import OnePerClass
from netwright.engine.objectives.protocol import Capability, Objective
from netwright.engine.objectives.rows import RowObjective, as_rows
from netwright.trainers.backprop import Backprop
from netwright.trainers.base import FULL_BATCH, FullBatchTrainer
from netwright.trainers.line_search import line_minimum
from netwright.trainers.runs import Iterates


@dataclass(kw_only=True, repr=False)
class Hebb(FullBatchTrainer):
    """Hebb's rule: a weight grows when its input and its target are active together (Hebb 1949).

    Δw = c·Σ x·d, where x is the input and d the target. The rule never looks at the error, so one
    epoch from zero weights is all that it needs. It gives the least-squares solution only if the
    inputs are uncorrelated and have equal variances.

    Parameters
    ----------
    learning_rate
        c. "auto" chooses the value that gives the lowest loss.
    """

    name = "hebb"
    if_diverged = 'Lower learning_rate, or leave it at "auto".'
    method_needs = FULL_BATCH | Capability.PLAIN_ERRORS
    usual_init, is_single_layer = "zeros", True

    learning_rate: float | Literal["auto"] = "auto"
    epochs: int = 1
    patience: int | None = None
    precision: str = "float32"

    def check(self) -> None:
        super().check()
        if self.learning_rate != "auto":
            require_number('learning_rate, unless "auto",', self.learning_rate)

    def iterates(self, objective: Objective, parameters: Doubles) -> Iterates:
        objective = as_rows(objective)
        # With all weights at zero, a linear unit's error is its target.
        correlations = -objective.value_and_gradient(np.zeros_like(parameters))[1]
        while True:
            direction = correlations - objective.penalty(parameters)[1]
            if self.learning_rate == "auto":
                length = line_minimum(objective, parameters, objective.value(parameters), direction)
            else:
                length = self.learning_rate * objective.n_rows
            parameters = parameters + length * direction
            yield parameters, objective.value(parameters)


@dataclass(kw_only=True, repr=False)
class Delta(Backprop):
    """The delta rule, or least-mean-squares rule (Widrow and Hoff 1960).

    Δw = η·e·φ′·x, where e is the error, φ′ the activation's derivative and x the input. With a
    linear unit, it converges to the least-squares solution as the learning rate falls.
    """

    name = "delta"
    is_single_layer = True

    batch_size: int | None = 1
    epochs: int = 100
    schedule: str = "linear"
    patience: int | None = None

    def safe_rate(self, fan_in: int) -> float:
        return 0.25 * super().safe_rate(fan_in)


@dataclass(kw_only=True, repr=False)
class Perceptron(Backprop):
    """The perceptron rule (Rosenblatt 1958).

    Δw = η·(d - y)·x, where d is the target and y the output of a threshold unit. Training stops
    after an epoch without a mistake, which happens if and only if the classes are linearly
    separable. A classifier has a unit for each class, and the one with the largest input fires
    (Kesler's construction).
    """

    name = "perceptron"
    method_needs = Capability.PLAIN_ERRORS
    usual_init, is_single_layer = "zeros", True
    own_loss = OnePerClass(units=Winner(), low=0.0)

    learning_rate: float | Literal["auto"] = 1.0
    batch_size: int | None = 1
    epochs: int = 100
    goal: float | None = 0.0

    def adapted(self, objective: RowObjective) -> RowObjective:
        if not isinstance(objective.layers[-1], Threshold | Winner):
            raise NetwrightError(
                "The perceptron rule is for classes, or for a network of step or sign units. "
                "Otherwise use `trainer=delta`."
            )
        return super().adapted(objective)
