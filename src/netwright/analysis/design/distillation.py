"""Distillation: a small network, the student, learns the predictions of a teacher.

The student starts larger than its budget, and is pruned and retrained in rounds.
"""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from netwright.analysis.design.nested_validation import FoldTrainer
from netwright.analysis.design.redundant_units import best_explained, without_units_in_turn
from netwright.analysis.design.saliency import pruned_to
from netwright.analysis.design.surgery import places
from netwright.analysis.design.synthetic_rows import synthetic_rows
from netwright.analysis.design.teachers import Teacher
from netwright.core.arrays import Doubles, Floats
from netwright.core.metrics import softmax
from netwright.core.networks.layers import Layer
from netwright.core.networks.network import Network, count_weights, dense_layers
from netwright.core.parallel import stop_if_cancelled
from netwright.engine.kernels import losses, soft_targets
from netwright.engine.objectives.losses import SQUARED, Loss, Tweedie
from netwright.engine.objectives.rows import EncodedData, RowObjective
from netwright.fitting import monotone
from netwright.fitting.preprocessing import Preprocessor
from netwright.fitting.recipes.warm_start import is_floored
from netwright.fitting.settings import Settings
from netwright.fitting.splits import Fold
from netwright.fitting.summaries import reciprocal
from netwright.fitting.training import CandidateSpec
from netwright.trainers import Adam, LevenbergMarquardt

_SYNTHETIC_ROWS, _MAX_REAL_ROWS, _MAX_CELLS = 40_000, 200_000, 2**23
_SAMPLE_ROWS = 1000  # On which units and weights are ranked for pruning.
_CURVATURE_OUTPUTS = 2000  # Rows times outputs in each sampled Gauss-Newton matrix.
_OVERSIZE, _MIN_TARGET_WEIGHTS = 3, 60  # The student starts at this multiple of its target size.
_STORED_PER_WEIGHT = 1.3  # A few stored zeros cost little flash, and gain accuracy.
_FIRST_STEPS, _ROUND_STEPS, _LAST_STEPS, _BATCH = 12_000, 3000, 20_000, 256
_FIRST_RATE, _LATER_RATE = 0.03, 0.02
_POLISH_STEPS, _POLISH_WORK = 30, 4e10
_FOLDS_EFFORT, _MAX_FOLD_EFFORT = 1.5, 0.5  # Of all folds together, and of each.
# The weight decay, as a share of the remaining loss. Large weights that cancel would ruin 16 bits.
_DECAY = 1e-4
_NEW_GROUP_EVERY = 5  # One in so many synthetic rows is of a new group.


@dataclass(frozen=True)
class SoftTargets(Loss):
    """The cross-entropy against a teacher's probabilities (Hinton, Vinyals and Dean 2015)."""

    kernels = (soft_targets.soft_cross_entropy, losses.cross_entropy_curvature)


def _student_loss(loss: Loss) -> Loss:
    """A teacher's predictions have no outliers, so a regressor's loss keeps only its link."""
    if loss.classifies:
        return SoftTargets()
    if not loss.output:
        return SQUARED
    return loss if loss.aims_at_mean else Tweedie(1)  # A quantile loss would add a second shift.


def student_activation(settings: Settings) -> str:
    """SiLU dips before it rises, so a monotone student cannot have it."""
    return "tanh" if settings.directions else "silu"


def student_layers(
    hidden: Sequence[int], n_outputs: int, loss: Loss, activation: str = "silu"
) -> tuple[Layer, ...]:
    """The layers end in the loss's link, so the student keeps to its teacher's range of values."""
    layers = dense_layers(hidden, n_outputs, activation)
    return (*layers, loss.output) if loss.output else layers


class TargetSize(NamedTuple):
    """Whole units are removed down to `n_stored`, and then single weights down to `n_weights`."""

    n_weights: int  # Free parameters.
    n_stored: int  # Free parameters and zeros.

    @property
    def min_width(self) -> int:
        """The first layer's minimum width. Sparse units do better than very few dense ones."""
        return max(int(self.n_weights**0.5 / 2), 1)


@dataclass(frozen=True)
class Budget:
    """The user's limits on the size of the student."""

    max_weights: int
    spare_bytes: Callable[[Network], int] | None = None  # Negative for a network that is too big.

    def target_size(self, network: Network) -> TargetSize:
        """The size at which a network like this one would just fit, at two bytes a weight."""
        n_stored = int(_STORED_PER_WEIGHT * self.max_weights)
        if self.spare_bytes:
            n_stored = min(n_stored, len(network.parameters) + self.spare_bytes(network) // 2)
        return TargetSize(max(min(self.max_weights, n_stored), 1), n_stored)


def _too_wide(network: Network, n_weights: int) -> list[int]:
    """The hidden layers that would take too much RAM on a chip, alone or with a neighbour."""
    widths, most = network.sizes[1:-1], max(1.2 * n_weights**0.5, 4)
    crowded = [at for at, pair in enumerate(itertools.pairwise(widths)) if sum(pair) > 1.45 * most]
    alone = [at for at, width in enumerate(widths[:-1]) if width > most]
    return alone or sorted({at + step for at in crowded for step in (0, 1)})


class _SampledCurvature(RowObjective):
    """An objective whose gradient uses all rows, while each Gauss-Newton matrix uses a sample.

    The matrix takes nearly all the time of a step, and only steers it (Byrd et al. 2011).
    """

    def __init__(self, network: Network, table: EncodedData, loss: Loss, decay: float) -> None:
        super().__init__(network, table, loss, weight_decay=decay)
        rows = self.rows[: self.n_sampled(network)]
        self._sampled = RowObjective(network, table, loss, rows, decay)

    @staticmethod
    def n_sampled(network: Network) -> int:
        return max(_CURVATURE_OUTPUTS, 4 * len(network.parameters)) // network.n_outputs + 1

    def gauss_newton(self, parameters: Floats) -> tuple[float, Doubles, Doubles]:
        sampled = self._sampled
        sampled.rows = (sampled.rows + sampled.n_rows) % self.n_rows
        return *self.value_and_gradient(parameters), sampled.gauss_newton(parameters)[2]


class Distiller:
    """Trains and prunes students on a teacher's predictions for real and synthetic rows."""

    def __init__(
        self,
        fold_trainer: FoldTrainer,
        teacher: Teacher,
        preprocessor: Preprocessor,
        effort: float = 1,
    ) -> None:
        if not fold_trainer.has_all_rows:  # This makes the score slightly pessimistic.
            effort *= min(_FOLDS_EFFORT / fold_trainer.nested.n_folds, _MAX_FOLD_EFFORT)
        self._fold_trainer, self._effort = fold_trainer, effort
        data, rng, encoding = fold_trainer.nested.data, fold_trainer.rng, preprocessor.encoding
        rows = fold_trainer.nested.rows.only(rng.permutation(fold_trainer.places)[:_MAX_REAL_ROWS])
        values, weights = data.values[rows.rows], rows.weights / rows.weights.mean()
        wanted = _SYNTHETIC_ROWS * np.clip(effort, 0.2, 4)
        count = int(min(wanted, _MAX_CELLS / encoding.n_features))
        values = np.vstack([values, synthetic_rows(values, weights, encoding, count, rng)])
        if subjects := fold_trainer.nested.subjects:  # No real row is of a new group.
            values[len(weights) :: _NEW_GROUP_EVERY, subjects.column] = subjects.new_code
        order = rng.permutation(len(values))
        values, outputs = teacher.label(values, rng)
        outputs, sample_weight = outputs[order], np.append(weights, np.ones(count))[order]
        self._classifies, self._least_loss = data.classifies, 0.0  # That of a perfect copy.
        self._loss = _student_loss(fold_trainer.nested.settings.loss)
        if data.classifies:
            outputs = softmax(outputs)
            self._least_loss = float(np.mean(sample_weight * entr(outputs).sum(axis=1)))
        else:
            outputs = np.maximum(outputs, 0) if self._loss.output else outputs
            outputs = (outputs - preprocessor.centres) * reciprocal(preprocessor.scales)
        features = encoding.encode(values, order, np.float32)
        self._encoded = EncodedData(features, outputs, sample_weight).astype(np.float32)
        self._sample, self._size = features[:_SAMPLE_ROWS], preprocessor.size(len(features))

    def excess_loss(self, network: Network) -> float:
        """How far the network's loss lies above that of a perfect copy of the teacher."""
        value = RowObjective(network, self._encoded, self._loss).value(network.parameters)
        return max(value - self._least_loss, 0)

    def _loss_for(self, network: Network) -> Loss:
        return SQUARED if is_floored(network) else self._loss

    def _descend(self, network: Network, n_steps: int, rate: float, decay: float) -> Network:
        # Larger networks get fewer steps, and wider ones a lower learning rate.
        n_steps *= self._effort * min(1500 / len(network.weights), 1) ** 0.7
        trainer = Adam(
            learning_rate=rate * min(50 / max(network.sizes[:-1]), 1) ** 0.5,
            batch_size=_BATCH,
            epochs=max(round(n_steps * _BATCH / len(self._encoded.sample_weight)), 1),
            schedule="linear",
            warmup=0.05,
            beta2=0.99,
            patience=None,
        )
        spec = CandidateSpec(
            lambda _: network, trainer, self._loss_for(network), weight_decay=decay
        )
        rows = np.arange(len(self._encoded.sample_weight))
        return self._fold_trainer.run(spec, self._encoded, Fold(rows))

    def trained(self, network: Network) -> Network:
        return self._descend(network, _FIRST_STEPS, rate=_FIRST_RATE, decay=1e-7)

    def retrained(self, cut: Network, whole: Network, n_steps: int = 2 * _ROUND_STEPS) -> Network:
        """Train `cut`, which was pruned from `whole`, to recover its accuracy."""
        return self._descend(cut, n_steps, rate=_LATER_RATE, decay=_DECAY * self.excess_loss(whole))

    def polished(self, network: Network) -> Network:
        """Finish the training with a few Levenberg-Marquardt steps, if they are affordable."""
        trainer = LevenbergMarquardt(epochs=1, damping=1e-3)
        n_rows = _SampledCurvature.n_sampled(network)
        work = trainer.work(len(network.weights), n_rows, network.n_outputs)
        if (n_steps := int(self._effort**0.5 * min(_POLISH_STEPS, _POLISH_WORK / work))) < 3:
            return network
        decay = _DECAY * self.excess_loss(network)
        objective = _SampledCurvature(network, self._encoded, self._loss_for(network), decay)
        steps = trainer.iterates(objective, network.parameters.astype(np.float64))
        polished = network
        for parameters, _ in itertools.islice(steps, n_steps):
            stop_if_cancelled()
            polished = network.with_parameters(parameters.astype(network.weights.dtype))
        return min(polished, network, key=self.excess_loss)

    def oversized(self, target: TargetSize, depth: int) -> Network:
        """An untrained student with `depth` hidden layers, several times the target size."""
        n_inputs, n_outputs = self._size.n_features, self._size.n_outputs
        settings = self._fold_trainer.nested.settings

        def layers(width: int) -> tuple[Layer, ...]:
            hidden = [width, round(0.7 * width), round(0.7 * width)][:depth]
            return student_layers(hidden, n_outputs, self._loss, student_activation(settings))

        target = target._replace(n_weights=max(target.n_weights, _MIN_TARGET_WEIGHTS))
        widths = range(3 * target.min_width // 2 + 1, 8 * target.min_width + 1)
        most = _OVERSIZE * target.n_weights
        found = bisect_right(widths, most, 1, key=lambda w: count_weights(n_inputs, layers(w)))
        network = Network.random(n_inputs, layers(widths[found - 1]), self._fold_trainer.rng)
        network = monotone.untrained(network, self._size, settings)
        if not self._classifies:
            return network
        # Log-odds are relative, so the first class's output can stay 0, which saves its weights.
        return network.masked(~np.isin(np.arange(len(network.weights)), places(network)[-1][:, 0]))

    def _without_a_unit(self, network: Network, layers: list[int]) -> Network:
        """Remove the unit of these layers that changes the outputs least per weight saved."""
        before = network.outputs(self._sample)

        def cost(option: Network) -> float:
            change = np.mean((option.outputs(self._sample) - before) ** 2)
            return float(change) / (len(network.weights) - len(option.weights))

        options = (
            next(without_units_in_turn(network, at, self._sample, best_explained)) for at in layers
        )
        return min(options, key=cost)

    def _cut(self, network: Network, n_weights: int, target: TargetSize) -> Network:
        """Prune to `n_weights` free parameters: first whole units, and then single weights."""
        later = max(target.min_width // 2, 1)
        least = [target.min_width, later, later]
        while True:
            widths = network.sizes[1:-1]
            is_large = (
                len(network.parameters) > n_weights and len(network.weights) > target.n_stored
            )
            crowded = _too_wide(network, n_weights)
            if is_large and not crowded:
                crowded = list(range(len(widths)))
            if not (layers := [at for at in crowded if widths[at] > least[at]]):
                return pruned_to(network, self._sample, n_weights)
            network = self._without_a_unit(network, layers)

    def stages(self, student: Network, budget: Budget, n_rounds: int) -> list[Network]:
        """Prune and retrain in rounds down to the budget. Return the student after each round."""
        stages = [self.trained(student)]
        for n_left in range(n_rounds, 0, -1):
            size, target = len(stages[-1].parameters), budget.target_size(stages[-1])
            cut = self._cut(
                stages[-1], round(size * (target.n_weights / size) ** (1 / n_left)), target
            )
            n_steps = _ROUND_STEPS if n_left > 1 else _LAST_STEPS
            stages.append(self.retrained(cut, stages[-1], n_steps))
        return stages

    def within(self, network: Network, budget: Budget) -> Network | None:
        """Prune and retrain until the network fits the budget. Return None if it cannot."""
        while True:
            target = budget.target_size(network)
            if target.n_stored >= 1 and len(network.parameters) <= target.n_weights:
                return network
            cut = self._cut(network, target.n_weights, target)
            if len(cut.parameters) == len(network.parameters):
                return None
            network = self.retrained(cut, network)
