"""Levenberg-Marquardt, plain and with Bayesian regularisation."""

import functools
from dataclasses import dataclass

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.networks.layers import Dense
from netwright.core.networks.network import Network
from netwright.core.options import require_choice, require_number
from netwright.engine.kernels.cholesky import MAX_DAMPING, MIN_DAMPING, Solver
from netwright.engine.objectives.losses import CrossEntropy
from netwright.engine.objectives.protocol import Capability, Objective
from netwright.engine.objectives.rows import RowObjective, as_rows
from netwright.trainers.base import FullBatchTrainer
from netwright.trainers.runs import Iterates
from netwright.trainers.signs import cut_off, hold_blocked, signs_of


class _Prior:
    """The strength α of a penalty ½αw² on each parameter. This one stays at zero."""

    def __init__(self, size: int) -> None:
        self.strengths = np.zeros(size)

    @functools.cached_property
    def _solver(self) -> Solver:
        return Solver(len(self.strengths))  # Late, since the objective first checks the memory.

    def solve(self, matrix: Doubles, damping: float, right_side: Doubles) -> Doubles | None:
        return self._solver.solve(matrix, self.strengths + damping, right_side)

    def penalty(self, parameters: Doubles) -> float:
        return 0.5 * float(self.strengths * parameters @ parameters)

    def revise(self, parameters: Doubles, value: float, matrix: Doubles, stalled: bool) -> bool:
        """Reconsider the strengths, and say whether they changed much."""
        return False


@dataclass(kw_only=True, repr=False)
class LevenbergMarquardt(FullBatchTrainer):
    """(JᵀJ + μI)Δw = -g, with μ lowered after a good step and raised after a bad one.

    Marquardt (1963); Hagan and Menhaj (1994); μ follows Nielsen (1999). The most precise method
    for networks of up to a few thousand weights. Classifiers use the Gauss-Newton matrix of the
    cross-entropy in place of JᵀJ.

    Parameters
    ----------
    damping : the first μ.
    tolerance : stop once a step can lower the loss by no more than this share.
    """

    name = "lm"
    remembers_losses = False
    keeps_signs = True

    epochs: int = 200
    damping: float = 0.1
    tolerance: float = 1e-9
    patience: int | None = 20
    precision: str = "float64"

    def check(self) -> None:
        super().check()
        require_number("damping", self.damping, MAX_DAMPING)
        require_number("tolerance", self.tolerance, zero=True)

    def work(self, n_weights: int, n_rows: int, n_outputs: int) -> float:
        return n_weights**2 * (0.7 * n_rows * n_outputs + 2.0 * n_weights) * self.epochs

    def _prior(self, objective: Objective) -> _Prior:
        return _Prior(objective.size)

    def iterates(self, objective: Objective, parameters: Doubles) -> Iterates:
        prior, damping, stalled = self._prior(objective), self.damping, False
        while True:
            value, gradient, matrix = objective.gauss_newton(parameters)
            hold_blocked(signs_of(objective), parameters, gradient, matrix)
            if not prior.revise(parameters, value, matrix, stalled) and stalled:
                return "no step lowers the loss"
            found = self._step(objective, prior, parameters, (value, gradient, matrix), damping)
            stalled = found is None
            parameters, value, damping = found or (parameters, value, self.damping)
            yield parameters, value

    def _step(
        self,
        objective: Objective,
        prior: _Prior,
        parameters: Doubles,
        quadratic: tuple[float, Doubles, Doubles],
        damping: float,
    ) -> tuple[Doubles, float, float] | None:
        """Better parameters, their loss and the next damping, if any damping finds some."""
        value, gradient, matrix = quadratic
        cost, gradient = value + prior.penalty(parameters), gradient + prior.strengths * parameters
        growth = 2.0
        while damping < MAX_DAMPING and np.isfinite(cost):
            if (step := prior.solve(matrix, damping, -gradient)) is not None:
                trial = cut_off(signs_of(objective), parameters + step)
                value = objective.value(trial)
                fall = cost - value - prior.penalty(trial)
                expected = 0.5 * float(step @ (damping * step - gradient))
                if fall > self.tolerance * cost and expected > 0:
                    damping *= max(1 / 3, 1 - (2 * min(fall / expected, 1) - 1) ** 3)
                    return trial, value, max(damping, MIN_DAMPING)
                if expected <= self.tolerance * cost:
                    break
            damping, growth = damping * growth, 2 * growth
        return None


class _Evidence(_Prior):
    """MacKay's fixed point for the strengths: α = γ·σ²/Σw² for each group of parameters."""

    _WAIT, _EVERY = 10, 3  # The estimate holds only near a minimum, and costs as much as a step.
    _DOUBT = 1e-3  # A sliver of a unit-sized weight in each group, so that none is lost for good.

    def __init__(self, objective: RowObjective, groups: Indices) -> None:
        self._objective, self._groups, self._steps = objective, groups, 0
        # Any stronger at first, and a handful of rows could never pull the weights from zero.
        self.strengths = np.full(objective.size, 0.3 / max(objective.n_rows, 100))

    def revise(self, parameters: Doubles, value: float, matrix: Doubles, stalled: bool) -> bool:
        self._steps += 1
        if not stalled and (self._steps <= self._WAIT or self._steps % self._EVERY):
            return False
        objective, groups, n_rows = self._objective, self._groups, self._objective.n_rows
        # Rounding can leave the matrix with eigenvalues a little below zero.
        strengths = self.strengths + 2 * np.finfo(objective.dtype).eps * matrix.diagonal()
        if (variances := self._solver.inverse_diagonal(matrix, strengths)) is None:
            return False
        determined = np.clip(1 - strengths * variances, 0, 1)
        if isinstance(objective.loss, CrossEntropy):
            noise = 1 / n_rows
        else:
            noise = 2 * value / max(n_rows * objective.network.n_outputs - determined.sum(), 1)
        counts, squares = np.bincount(groups, determined), np.bincount(groups, parameters**2)
        earlier = self.strengths
        self.strengths = noise * ((counts + self._DOUBT) / (squares + self._DOUBT))[groups]
        return not np.allclose(earlier, self.strengths, rtol=0.05, atol=0)


def _by_layer_and_input(network: Network) -> Indices:
    groups = np.zeros(len(network.weights), np.intp)
    dense = [(n_in, place) for layer, n_in, place in network.placed() if isinstance(layer, Dense)]
    for number, (_, place) in enumerate(dense):
        groups[place] = number
    n_in, place = dense[0]
    groups[place].reshape(n_in + 1, -1)[:] = len(dense) + np.arange(n_in + 1)[:, None]
    return network.per_parameter(groups)


@dataclass(kw_only=True, repr=False)
class BayesianLM(LevenbergMarquardt):
    """Levenberg-Marquardt on E + ½αΣw², with α set by the evidence, so no rows need holding out.

    MacKay (1992); Foresee and Hagan (1997). With γ = Σ(1 - α·(JᵀJ + αI)⁻¹ᵢᵢ) parameters
    determined by the data, α = 2Eγ/((N - γ)·Σw²). The choice for small tables of smooth data.

    Parameters
    ----------
    prior : "inputs" has an α for each layer and for each input's weights, which switches off inputs
        that do not help (automatic relevance determination). "single" has one α, as in the papers.
    """

    name = "bayesian-lm"
    # The evidence is that of independent rows.
    method_needs = LevenbergMarquardt.method_needs | Capability.LAYERS | Capability.NO_PRIOR

    epochs: int = 100
    prior: str = "inputs"
    tolerance: float = 1e-6
    patience: int | None = None
    precision: str = "float32"

    def check(self) -> None:
        super().check()
        require_choice("prior", self.prior, ("inputs", "single"))

    def _prior(self, objective: Objective) -> _Prior:
        rows = as_rows(objective)
        if self.prior == "single":
            return _Evidence(rows, np.zeros(rows.size, np.intp))
        return _Evidence(rows, _by_layer_and_input(rows.network))
