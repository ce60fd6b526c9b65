"""Stacking: how much of each candidate goes into the ensemble.

outputs = constant + Σ weight·(candidate - constant), where the constant is the best guess without
inputs. The weights minimise the loss of the out-of-fold outputs (Breiman 1996). For a classifier
the outputs are log-odds, so the same weights calibrate it, as temperature scaling does.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.metrics import cross_select, platt_targets
from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import Dense
from netwright.core.networks.network import Network
from netwright.engine.objectives.losses import FLOOR, Loss
from netwright.engine.objectives.rows import EncodedData
from netwright.fitting.cross_validation import Candidate, best_constant
from netwright.fitting.preprocessing import Preprocessor
from netwright.fitting.splits import Splits
from netwright.fitting.summaries import sample_of

# The precisions of priors: that the weights are equal; that a network which the user asked for
# needs no calibration; that a mix adds up to about one; and, where it must, to exactly one.
_EQUAL_WEIGHTS, _NO_CALIBRATION, _SUM_NEAR_ONE, _SUM_OF_ONE = 25.0, 4.0, 8.0, 1e8
# How much a more complex model must lower the deviance to replace a simpler one. The networks are
# the best of many tries, and a linear model is easier to read and safer to extrapolate.
_FORMULA_OVER_SIMPLER, _NETWORKS_OVER_CONSTANT, NETWORKS_OVER_LINE = 4.0, 6.0, 11.0
_WORTH_A_ROW = 0.07  # With few rows, a squared error that is 7% lower is enough.
_FORMULA_IN_DESIGN = 2.5  # Its factors were chosen because they are likely to matter.
_MAX_TOTAL = 1.3  # Of a regression's weights: more would only magnify a faint chance pattern.
_MIN_WEIGHT = 0.35  # Of the mean: below it, a candidate is not worth its size.
_NEWTON_STEPS, _TOLERANCE, _MAX_PIVOTS = 20, 2e-3, 10


@dataclass(frozen=True)
class OutOfFold:
    """Test rows, and what each candidate adds to the constant on them."""

    gains: Doubles  # Candidates by rows by outputs.
    constants: Doubles
    targets: Doubles  # Scaled, or a probability for each class.
    sample_weight: Doubles
    loss: Loss
    effective_size: float  # How many unrelated rows they are worth.

    def only(self, rows: Indices) -> Self:
        """Those rows or, of very many, a sample that stands for them."""
        n_candidates, _, n_outputs = self.gains.shape
        kept = sample_of(rows, 8 * n_candidates * n_outputs)
        return replace(
            self,
            gains=self.gains[:, kept],
            constants=self.constants[kept],
            targets=self.targets[kept],
            sample_weight=self.sample_weight[kept],
            effective_size=self.effective_size * len(rows) / len(self.targets),
        )

    def outputs(self, weights: Doubles, rows: Indices | slice = slice(None)) -> Doubles:
        return self.constants[rows] + np.einsum("c,crk->rk", weights, self.gains[:, rows])

    def error(self, weights: Doubles) -> float:
        return self._error_of(self.outputs(weights))

    def _error_of(self, outputs: Doubles) -> float:
        errors = self.loss.row_errors(outputs, self.targets)
        return float(errors @ self.sample_weight / self.sample_weight.sum())

    def deviance(self, weights: Doubles) -> float:
        return self.deviance_of(self.outputs(weights))

    def deviance_of(self, outputs: Doubles) -> float:
        """-2·ln(likelihood), up to a constant. A quantity's noise level is fitted too."""
        error = self._error_of(outputs)
        per_row = 2 * error if self.loss.classifies else math.log(max(error, 0) + 1e-12)
        return self.effective_size * per_row

    def best_weights(self, among: Sequence[int], *, near_one: bool = False) -> Doubles:
        """Non-negative weights for the listed candidates, by Newton's method."""
        count, weights, among = len(among), np.zeros(len(self.gains)), list(among)
        if not count:
            return weights
        weights[among] = 1 / count
        identity = np.eye(count)
        prior = _NO_CALIBRATION * identity if near_one else _EQUAL_WEIGHTS * (identity - 1 / count)
        if self.loss.output:  # Only a mean of positive outputs is sure to be positive.
            prior += _SUM_OF_ONE
        elif count > 1 and not self.loss.classifies:
            prior += _SUM_NEAR_ONE
        evidence, cost_of_error = self.effective_size, self.effective_size
        if not self.loss.classifies:
            evidence /= abs(min(map(self.error, np.eye(len(weights))[among]))) + 1e-12
            cost_of_error = evidence * self.targets.shape[1] / 2
        row_evidence = self.sample_weight * evidence / self.sample_weight.sum()
        gains = self.gains[among]
        weighted_gains = (gains * row_evidence[:, None]).reshape(count, -1)

        def cost(trial: Doubles) -> float:
            offset = trial[among] - 1 / count
            return cost_of_error * self.error(trial) + 0.5 * float(offset @ prior @ offset)

        for _ in range(_NEWTON_STEPS):
            slopes, bends = self.loss.derivatives(self.outputs(weights), self.targets, gains)
            gradient = weighted_gains @ slopes.ravel() + prior @ (weights[among] - 1 / count)
            curvature = weighted_gains @ bends.reshape(count, -1).T + prior
            curvature += identity * (1e-12 * np.trace(curvature) + 1e-9)
            trial = np.zeros_like(weights)
            trial[among] = non_negative_minimum(curvature, curvature @ weights[among] - gradient)
            if self.loss.is_quadratic:  # One step is exact.
                weights = trial
                break
            before = cost(weights)
            while np.abs(trial - weights).max() > _TOLERANCE and not cost(trial) <= before:
                trial = (trial + weights) / 2
            if np.abs(trial - weights).max() <= _TOLERANCE:
                break
            weights = trial
        if self.loss.output:
            return weights / weights.sum()
        return weights if self.loss.classifies else weights / max(weights.sum() / _MAX_TOTAL, 1)


def non_negative_minimum(matrix: Doubles, vector: Doubles) -> Doubles:
    """The x ≥ 0 that minimises ½xᵀ·matrix·x - vectorᵀx, for a handful of unknowns.

    By Lawson and Hanson's active sets. SciPy's `nnls` does the same job, but takes longer to import
    than a small fit takes to run.
    """
    point, is_free = np.zeros(len(vector)), np.ones(len(vector), bool)
    for _ in range(_MAX_PIVOTS * len(vector)):
        goal = np.zeros(len(vector))
        goal[is_free] = np.linalg.solve(matrix[is_free][:, is_free], vector[is_free])
        if (is_blocked := goal < 0).any():  # Go as far as the first bound, and stay on it.
            reaches = point[is_blocked] / (point - goal)[is_blocked]
            point = np.maximum(point + reaches.min() * (goal - point), 0)
            is_free[np.flatnonzero(is_blocked)[reaches == reaches.min()]] = False
            continue
        point, pulls = goal, np.where(is_free, 0, vector - matrix @ goal)
        if not pulls.max() > 1e-12 * abs(vector).max():
            break
        is_free[pulls.argmax()] = True
    return point


def simplest_adequate(
    out_of_fold: OutOfFold,
    *,
    formulas: Sequence[int] = (0,),
    mixes: bool = True,
    is_design: bool = False,
) -> Doubles:
    """Weights for the simplest adequate model: a constant, a formula or a mix of networks.

    A formula is a linear or quadratic model, and `formulas` lists those candidates, simplest first.
    If `mixes` is False, only one candidate gets any weight.
    """
    everyone, deviance = range(len(out_of_fold.gains)), out_of_fold.deviance
    if mixes:
        richest = out_of_fold.best_weights(everyone)
        worthwhile = np.flatnonzero(richest > _MIN_WEIGHT * richest.mean())
        if len(worthwhile) < len(richest):
            richest = out_of_fold.best_weights(worthwhile.tolist())
    else:
        richest = min((out_of_fold.best_weights([each]) for each in everyone), key=deviance)
    simple = simplest_formula(out_of_fold, formulas=formulas, is_design=is_design)
    margin = NETWORKS_OVER_LINE if simple.any() else _NETWORKS_OVER_CONSTANT
    if simple.any() and not is_design:
        margin = min(margin, _WORTH_A_ROW * out_of_fold.effective_size)
    return richest if deviance(richest) < deviance(simple) - margin else simple


def simplest_formula(
    out_of_fold: OutOfFold, *, formulas: Sequence[int], is_design: bool
) -> Doubles:
    simple = out_of_fold.best_weights([])
    margin = _FORMULA_IN_DESIGN if is_design else _FORMULA_OVER_SIMPLER
    for formula in formulas:
        weights = out_of_fold.best_weights([formula])
        if out_of_fold.deviance(weights) < out_of_fold.deviance(simple) - margin:
            simple = weights
    return simple


@dataclass(frozen=True)
class Stack:
    """Candidates that were trained on the same splits, ready to be combined."""

    candidates: Sequence[Candidate]
    data: EncodedData
    splits: Splits
    loss: Loss  # By which outputs are judged.
    has_constant: bool = True  # If not, a weight only scales the outputs, and changes no class.

    @functools.cached_property
    def fold_constants(self) -> Doubles:
        """The best constant for each fold, from its training rows."""
        n_outputs, folds = self.candidates[0].out_of_fold.shape[1], self.splits.folds
        if not self.has_constant:
            return np.zeros((len(folds), n_outputs))
        return np.array([best_constant(self.data, f.train, self.loss, n_outputs) for f in folds])

    @functools.cached_property
    def out_of_fold(self) -> OutOfFold:
        rows, size = self.splits.test_rows, self.splits.effective_size
        constants = self.fold_constants[self.splits.fold_of]
        targets = self.data.targets[rows].astype(np.float64)
        if self.loss.classifies:
            targets = platt_targets(targets[:, 0].astype(np.intp), constants.shape[1], size)
        gains = np.array([candidate.out_of_fold - constants for candidate in self.candidates])
        if (is_absent := np.isnan(targets)).any():  # Every choice then meets those exactly.
            gains[:, is_absent], targets[is_absent] = 0, constants[is_absent]
        sample_weight = self.data.sample_weight[rows].astype(np.float64)
        return OutOfFold(gains, constants, targets, sample_weight, self.loss, size)

    def select(self, choose: Callable[[OutOfFold], Doubles]) -> tuple[Doubles, Doubles]:
        """Return the weights chosen on all test rows, and cross-validated outputs.

        Each row's outputs use weights that were chosen without its fold.
        """
        rows = self.out_of_fold
        folds = self.splits.selection_folds
        return cross_select(folds, lambda among: choose(rows.only(among)), rows.outputs)

    def ensemble(self, weights: Doubles, preprocessor: Preprocessor) -> Graph:
        constant = self.fold_constants.mean(axis=0)
        return mixture(self.candidates, weights, constant, self.loss, preprocessor)


def mixture(
    candidates: Sequence[Candidate],
    weights: Doubles,
    constant: Doubles,
    loss: Loss,
    preprocessor: Preprocessor,
) -> Graph:
    """The candidates' networks as one graph, in which each member is also a whole predictor."""
    if not (total := weights.sum()):
        like, layers = candidates[0].networks[0], (Dense(len(constant)),)
        preprocessor = replace(preprocessor, rotation=None, by_index=False)
        n_features = preprocessor.encoding.n_features
        zeros = np.zeros((n_features + 1) * len(constant), like.weights.dtype)
        network = Network(n_features, layers, zeros).rescaled(1, constant)
        if loss.output:  # So that further training keeps it from going negative.
            network = replace(network, layers=(*layers, FLOOR))
        return preprocessor.graph([network])
    members, member_weights = [], []
    for candidate, weight in zip(candidates, weights, strict=True):
        if weight:
            networks = _merged(candidate.networks)
            members += networks
            member_weights += [weight / total / len(networks)] * len(networks)
    if not loss.output:  # With one, the total is 1 already.
        members = [member.rescaled(total, constant * (1 - total)) for member in members]
    return preprocessor.graph(members, np.array(member_weights))


def _merged(networks: list[Network]) -> list[Network]:
    """The mean of linear networks is one linear network. With a link, it is nearly one."""
    if not networks[0].is_linear:
        return networks
    return [replace(networks[0], weights=np.mean([each.weights for each in networks], axis=0))]
