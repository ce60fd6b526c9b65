"""The mean loss of a network over rows of a table, as a function of its free parameters."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.memory import require_memory
from netwright.core.networks.images import Jitter
from netwright.core.networks.layers import UNITS, Dropout
from netwright.core.networks.network import Network, placed
from netwright.core.parallel import stop_if_cancelled
from netwright.engine import callbacks
from netwright.engine.kernels import descent, passes, tricks
from netwright.engine.kernels.frames import GRADIENT, REMEMBER, Frame
from netwright.engine.kernels.machine import buffer
from netwright.engine.kernels.penalties import Terms
from netwright.engine.kernels.random import RandomState
from netwright.engine.objectives.losses import CrossEntropy, Loss
from netwright.engine.objectives.protocol import AUGMENTED, Capability, Limit, Objective, Offer
from netwright.engine.program import GradientOverride, GradientOverrides, Program, whole_vectors

SLICE_WORK = 2**29  # Weights times rows in one kernel call: a few hundredths of a second.
_BLOCK_ROWS = 8192  # Sums in the network's precision stay this short; blocks add up in float64.

HIDDEN_UNITS = Limit(
    Capability.SINGLE_LAYER,
    "Trainer {trainer} has no way to train hidden units. Set `hidden=()`, or use "
    "`trainer=backprop`.",
)
_DROPOUT = Limit(
    Capability.REPEATABLE_LOSS,
    "Trainer {trainer} compares exact losses, which dropout makes random. "
    'Set dropout=0, or use trainer="adam".',
)
_INEXACT = Limit(
    Capability.EXACT_GRADIENT,
    "Trainer {trainer} needs the true gradient, which threshold units and flat-spot offsets do "
    'not give. Use smooth units, or trainer="backprop".',
)
_QUANTITIES = Limit(Capability.CLASSES, "Only classes allow {what}. {advice}")
_CLASS_NUMBERS = Limit(
    Capability.NUMERIC_TARGETS,
    "{what} cannot be added to a class. Use input_noise, or `loss=squared`, which gives each "
    "class a number to aim at.",
)


@dataclass(frozen=True)
class EncodedData:
    """Encoded rows. Targets are numbers, or one column of class numbers."""

    inputs: Floats
    targets: Floats
    sample_weight: Floats  # With a mean near one.

    def astype(self, dtype: DTypeLike) -> Self:
        inputs, targets, sample_weight = (
            np.require(part, dtype, ("C", "W", "E"))
            for part in (self.inputs, self.targets, self.sample_weight)
        )
        return replace(self, inputs=inputs, targets=targets, sample_weight=sample_weight)


def decayed_weights(network: Network) -> NDArray[np.bool_]:
    mask = np.zeros(len(network.weights), bool)
    for layer, width, place in network.placed():
        mask[place.start : place.start + layer.n_decayed(width)] = True
    return mask


def row_blocks(rows: Indices, work_per_row: int) -> Iterator[Indices]:
    """The rows, a kernel call's worth at a time. Ctrl-C is heard between the blocks."""
    length = min(_BLOCK_ROWS, whole_vectors(SLICE_WORK // work_per_row + 1))
    for start in range(0, len(rows), length):
        stop_if_cancelled()
        yield rows[start : start + length]
        callbacks.raise_pending()


def set_weights(frame: Frame, network: Network, parameters: Floats) -> None:
    weights = (
        parameters if network.param_index is None else network.with_parameters(parameters).weights
    )
    with np.errstate(over="ignore"):  # A line search may try a step that float32 cannot hold.
        frame.weights[: len(weights)] = weights


class Regulariser(Protocol):
    """Terms that an objective adds to its mean loss. `netwright.penalties` makes them."""

    terms: Terms  # As the compiled mini-batch loop takes them.
    row_work: int  # Multiply-adds for a row, those of the loss included.
    limits: tuple[Limit, ...]

    def value(self, parameters: Floats, rows: Indices) -> float: ...

    def held_out_value(self, parameters: Floats, rows: Indices) -> float:
        """The part of the value that counts in early stopping."""

    def value_and_gradient(self, parameters: Floats, rows: Indices) -> tuple[float, Doubles]: ...

    def add_curvature(self, matrix: Doubles, parameters: Floats, rows: Indices) -> None: ...


class RowObjective:
    """E = mean(sample_weight·loss) + ½·weight_decay·Σw², without biases, in the table's precision.

    A regulariser adds its terms to that. The objective owns working memory, so it serves one
    thread at a time.
    """

    def __init__(
        self,
        network: Network,
        table: EncodedData,
        loss: Loss,
        rows: Indices | None = None,
        weight_decay: float = 0.0,
        *,
        overrides: GradientOverrides | None = None,
        regulariser: Regulariser | None = None,
    ) -> None:
        self.regulariser = regulariser
        self.network, self.loss, self.weight_decay = network, loss, weight_decay
        self.dtype, self.table = table.inputs.dtype, table.astype(table.inputs.dtype)
        n_rows, n_targets = len(table.sample_weight), loss.n_targets(network.n_outputs)
        self.rows = (
            np.arange(n_rows) if rows is None else np.require(rows, np.intp, ("C", "W", "E"))
        )
        shapes = (table.inputs.shape, table.targets.shape, table.sample_weight.shape)
        if shapes != ((n_rows, network.n_inputs), (n_rows, n_targets), (n_rows,)):
            raise NetwrightError(f"A table of shapes {shapes} does not suit {network.sizes}.")
        if not len(self.rows) or self.rows.min() < 0 or self.rows.max() >= n_rows:
            raise NetwrightError("An objective needs at least one row, all from its table.")
        self.size = len(network.parameters)
        self.layers, self._overrides = loss.chain(network.layers), overrides or {}
        self.desired = loss.desired(self.table.targets, network.n_outputs)
        self._flat_table = self.flat_table(self.table.inputs, self.desired)
        n_inputs = network.n_inputs
        self._program = Program(n_inputs, self.dtype, backward=True)
        outputs = self._program.add_chain(self.layers, self._overrides)
        n_desired = self.desired.shape[1]
        *_, (last, width, _) = placed(n_inputs, self.layers)
        self._program.add_loss(outputs, last.n_out(width), loss.kernels, n_desired, loss.setting)
        self.frame = self._new_frame()

    def flat_table(self, inputs: Floats, desired: Floats) -> passes.Rows:
        no_losses = np.empty(0, self.dtype)
        return passes.Rows(
            inputs.reshape(-1), desired.reshape(-1), self.table.sample_weight, no_losses
        )

    def rerouted(self, overrides: GradientOverrides) -> "RowObjective":
        """The same values, with a gradient that is altered at those places in `layers`."""
        parts = (self.network, self.table, self.loss, self.rows, self.weight_decay)
        overrides = {**self._overrides, **overrides}
        return RowObjective(*parts, overrides=overrides, regulariser=self.regulariser)

    def without_flat_spots(self, offset: float) -> "RowObjective":
        """Every unit's slope φ′ becomes φ′ + offset (Fahlman 1988)."""
        places = [place for place, layer in enumerate(self.layers) if isinstance(layer, UNITS)]
        if not places:
            raise NetwrightError("A linear network has no flat spots. Leave flat_spot at 0.")
        return self.rerouted(
            dict.fromkeys(places, GradientOverride(tricks.through_lifted_slopes, offset))
        )

    def _new_frame(self, *, jacobian: bool = False) -> Frame:
        frame = self._program.frame(jacobian=jacobian)
        frame.weights[: self._program.n_weights] = self.with_constants(self.network.weights)
        return frame

    def with_constants(self, weights: Floats) -> Floats:
        """The weights, followed by those of any layers that the loss appends."""
        return weights if self.loss.constants is None else np.append(weights, self.loss.constants)

    @functools.cached_property
    def row_work(self) -> int:
        """Roughly how many multiply-adds a row takes on its way forward."""
        if self.regulariser:
            return self.regulariser.row_work
        return self.network.n_products + self._program.n_weights - len(self.network.weights)

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def layout(self) -> Network:
        return self.network

    @property
    def offers(self) -> Offer:
        limits = list(self.regulariser.limits) if self.regulariser else []
        if len(self.network.sizes) > 2:
            limits.append(HIDDEN_UNITS)
        if any(isinstance(layer, Jitter) for layer in self.layers):
            limits += AUGMENTED.limits
        if any(isinstance(layer, Dropout) and layer.rate for layer in self.network.layers):
            limits.append(_DROPOUT)
        if self._overrides or not all(layer.is_exact for layer in self.layers):
            limits.append(_INEXACT)
        if not self.classifies:
            limits.append(_QUANTITIES)
        if isinstance(self.loss, CrossEntropy):
            limits.append(_CLASS_NUMBERS)
        return Offer(*limits)

    @property
    def classifies(self) -> bool:
        return self.loss.classifies

    @property
    def labels(self) -> Indices:
        """The class of each of a classifier's rows."""
        return self.table.targets[self.rows, 0].astype(np.intp)

    def mistakes(self, parameters: Floats) -> NDArray[np.bool_]:
        """Which of a classifier's rows get the wrong class."""
        network = self.network.with_parameters(parameters.astype(self.dtype))
        return network.outputs(self.table.inputs, self.rows).argmax(axis=1) != self.labels

    @functools.cached_property
    def decayed(self) -> NDArray[np.bool_]:
        """Which parameters weight decay applies to."""
        return self.network.per_parameter(decayed_weights(self.network))

    def _decay(self, parameters: Floats) -> tuple[float, Doubles | float]:
        if not self.weight_decay:
            return 0.0, 0.0
        pull = self.weight_decay * self.decayed * parameters
        return 0.5 * float(pull @ parameters), pull

    def penalty(self, parameters: Floats) -> tuple[float, Doubles | float]:
        """The value and the gradient of all that is added to the mean loss."""
        decay, pull = self._decay(parameters)
        if not self.regulariser:
            return decay, pull
        value, gradient = self.regulariser.value_and_gradient(parameters, self.rows)
        return decay + value, pull + gradient

    def penalty_value(self, parameters: Floats) -> float:
        decay = self._decay(parameters)[0]
        return decay + self.regulariser.value(parameters, self.rows) if self.regulariser else decay

    def _sweep(
        self, parameters: Floats, rows: Indices, table: passes.Rows, gradient: Doubles | None = None
    ) -> float:
        set_weights(self.frame, self.network, parameters)
        mode, value = 0 if gradient is None else REMEMBER | GRADIENT, 0.0
        for block in row_blocks(rows, self.row_work):
            value += passes.sweep(self.frame, table, block, 1 / len(rows), mode)
            if gradient is not None:
                gradient += self.frame.gradient[: len(gradient)]
        return value

    def mean_loss(self, parameters: Floats, rows: Indices) -> float:
        """The loss, without penalty, on any rows of the table."""
        return self._sweep(parameters, rows, self._flat_table)

    def held_out_loss(self, parameters: Floats, rows: Indices) -> float:
        """The loss that early stopping monitors."""
        loss = self.mean_loss(parameters, rows)
        if self.regulariser:
            loss += self.regulariser.held_out_value(parameters, rows)
        return loss

    def row_losses(self, parameters: Floats) -> Floats:
        """The unweighted loss of each of the objective's rows."""
        losses = np.zeros(len(self.table.sample_weight), self.dtype)
        self._sweep(parameters, self.rows, self._flat_table._replace(losses=losses))
        return losses[self.rows]

    def value(self, parameters: Floats) -> float:
        return self.mean_loss(parameters, self.rows) + self.penalty_value(parameters)

    def values(self, points: Doubles) -> Doubles:
        """The value at each row of parameters."""
        weights, sums = points, np.zeros(len(points))
        if self.network.param_index is not None:
            weights = np.array([self.network.with_parameters(point).weights for point in points])
        for block in row_blocks(self.rows, len(points) * self.row_work):
            scale = 1 / len(self.rows)
            passes.sweep_each(self.frame, self._flat_table, block, scale, weights, sums)
        if self.weight_decay or self.regulariser:
            sums += [self.penalty_value(point) for point in points]
        return sums

    def value_and_gradient(self, parameters: Floats) -> tuple[float, Doubles]:
        gradient = np.zeros(len(self.network.weights))
        value = self._sweep(parameters, self.rows, self._flat_table, gradient)
        penalty, pull = self.penalty(parameters)
        return value + penalty, self.network.sum_by_parameter(gradient) + pull

    @functools.cached_property
    def _curvature_memory(self) -> tuple[Frame, Floats]:
        size = len(self.network.weights)
        require_memory(
            32 * size**2,
            f"The Gauss-Newton matrix of {size:,} weights",
            'Choose smaller hidden layers, or trainer="adam" or "lbfgs".',
        )
        return self._new_frame(jacobian=True), buffer(size**2, self.dtype)

    def gauss_newton(self, parameters: Floats) -> tuple[float, Doubles, Doubles]:
        """The value, the gradient, and a matrix whose lower triangle is the Gauss-Newton one."""
        (frame, flat), size = self._curvature_memory, len(self.network.weights)
        set_weights(frame, self.network, parameters)
        value, gradient, matrix = 0.0, np.zeros(size), np.zeros((size, size))
        scale = 1 / len(self.rows)
        for block in row_blocks(self.rows, size**2 * self.network.n_outputs // 4 + 1):
            value += passes.gauss_newton(frame, self._flat_table, block, scale, flat, size)
            gradient += frame.gradient[:size]
            matrix += flat[: size**2].reshape(size, size)
        if self.network.param_index is not None:
            matrix = np.tril(matrix) + np.tril(matrix, -1).T
            matrix = self.network.sum_by_parameter(self.network.sum_by_parameter(matrix).T)
        penalty, pull = self.penalty(parameters)
        if self.weight_decay:
            matrix.flat[:: self.size + 1] += self.weight_decay * self.decayed
        if self.regulariser:
            self.regulariser.add_curvature(matrix, parameters, self.rows)
        return value + penalty, self.network.sum_by_parameter(gradient) + pull, matrix

    @functools.cached_property
    def _sequential_ops(self) -> np.ndarray:
        return self._program.sequential_ops()

    def descend(
        self,
        update: descent.Update,
        steps: descent.Steps,
        random: RandomState,
        table: passes.Rows | None = None,
    ) -> None:
        """Run a slice of mini-batch steps, on the objective's table or on a stand-in for it."""
        frame, param_index = self.frame._replace(random=random), self.network.param_index
        if steps.batch == 1:
            frame = frame._replace(ops=self._sequential_ops)
        if param_index is None:  # The passes can then work on the rule's own memory.
            frame = frame._replace(weights=update.parameters, gradient=update.gradient)
            param_index = np.empty(0, np.intp)
        decay = float(self.weight_decay)
        terms = self.regulariser.terms if self.regulariser else None
        if terms:
            shared = terms.frame._replace(weights=frame.weights, gradient=frame.gradient)
            terms = terms._replace(frame=shared)
        descent.descend(frame, table or self._flat_table, update, steps, param_index, decay, terms)
        callbacks.raise_pending()


def as_rows(objective: Objective) -> RowObjective:
    """The objective of a trainer whose need for layers or classes has been checked."""
    assert isinstance(objective, RowObjective)
    return objective
