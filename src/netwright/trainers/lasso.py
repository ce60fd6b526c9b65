"""The lasso path: a sparse linear model for tables with very many inputs."""

from dataclasses import dataclass

import numpy as np

from netwright.core.arrays import Doubles
from netwright.engine.objectives.protocol import Objective
from netwright.engine.objectives.rows import as_rows
from netwright.trainers.base import FullBatchTrainer
from netwright.trainers.runs import Iterates
from netwright.trainers.signs import cut_off, signs_of

_LAST_STRENGTH = 0.02  # As a share of the one that keeps every input out.
_MAX_STEPS, _TOLERANCE = 30, 1e-3


def _lengths(parameters: Doubles, n_outputs: int) -> Doubles:
    """Of each input's weights. The biases come last, as one more input."""
    return np.linalg.norm(parameters.reshape(-1, n_outputs), axis=1)


def shrunk(parameters: Doubles, amounts: Doubles) -> Doubles:
    """Each input's weights made shorter by its amount, but not past zero."""
    rows = parameters.reshape(len(amounts), -1)
    lengths = _lengths(parameters, rows.shape[1])
    return (rows * (np.maximum(lengths - amounts, 0) / (lengths + 1e-300))[:, None]).ravel()


def lasso(
    objective: Objective, parameters: Doubles, strengths: Doubles, rate: float
) -> tuple[Doubles, float, float]:
    """Lower E + Σ strength·‖an input's weights‖ by FISTA (Beck and Teboulle 2009).

    Gives the parameters, their E, and the rate that backtracking came down to.
    """
    ahead, signs = parameters, signs_of(objective)
    for step in range(_MAX_STEPS):
        value, gradient = objective.value_and_gradient(ahead)
        while True:
            trial = shrunk(cut_off(signs, ahead - rate * gradient), rate * strengths)
            move, reached = trial - ahead, objective.value(trial)
            if not reached > value * (1 + 1e-5) + move @ (gradient + move / (2 * rate)):
                break
            rate /= 2
        ahead, parameters = trial + step / (step + 3) * (trial - parameters), trial
        if np.abs(move).max() <= _TOLERANCE * rate * strengths.max():
            break
    return parameters, reached, rate


@dataclass(kw_only=True, repr=False)
class LassoPath(FullBatchTrainer):
    """Each epoch solves a lasso with a weaker penalty, so choosing an epoch chooses the penalty.

    An input that is already in the model is penalised less (Zou and Li 2008). Its weight is then
    not shrunk, and inputs that are correlated with it by chance are not added to make up for that.
    """

    name = "lasso"
    is_single_layer = keeps_signs = True

    epochs: int = 20
    patience: int | None = None
    precision: str = "float32"

    def work(self, n_weights: int, n_rows: int, n_outputs: int) -> float:
        return _MAX_STEPS * super().work(n_weights, n_rows, n_outputs)

    def iterates(self, objective: Objective, parameters: Doubles) -> Iterates:
        n_outputs, rate = as_rows(objective).network.n_outputs, 1.0
        top = _lengths(objective.value_and_gradient(parameters)[1], n_outputs)[:-1].max()
        for share in np.geomspace(1, _LAST_STRENGTH, self.epochs + 1)[1:]:
            lengths = _lengths(parameters, n_outputs)[:-1]
            strengths = share * top / (1 + 2 * lengths / (lengths.max() or 1))
            parameters, value, rate = lasso(
                objective, parameters, np.append(strengths, 0), 2 * rate
            )
            yield parameters, value
        return "the path ended"
