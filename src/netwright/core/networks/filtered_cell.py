"""A cell with the Kalman filter that finds its state from measurements.

All of it is plain data. The engine is loaded when something is run.
"""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import NetwrightError
from netwright.core.models.storage import Json, TensorStore, put_layer
from netwright.core.networks.cell import Cell, Link, Stage, with_outputs_summed
from netwright.core.networks.layers import Activation, Dense

if TYPE_CHECKING:
    from netwright.engine.filters import KalmanFilter

_MAX_SPARSE = 2000  # States. A small file must not ask for much memory.
_STEPS_TO_A_STEADY_GAIN = 200
# Each array of a filter, and its name in a model file.
_FILTER_KEYS = {
    "rest": "rest",
    "process_noise": "drift",
    "measurement_noise": "noise",
    "peaks": "peaks",
}


class State(NamedTuple):
    """All that a model knows of the past. No call changes one, so it can be used again."""

    values: Doubles  # Each member's, end to end, in the model's own units.
    covariances: Doubles  # How unsure each member is of its values: flat matrices, end to end.


class FilterResult(NamedTuple):
    predicted: Doubles  # Each output, before its measurement was seen.
    variances: Doubles  # Of the measurement about that, as the filter expected it.
    states: Doubles  # Before each of the samples that were asked for.
    estimate: State  # After the last sample.
    slopes: Doubles  # Of the last step's tracked signals, by the state and then by the inputs.


@dataclass(frozen=True, eq=False)
class FilteredCell:
    """A cell, and what it takes to find its state from measurements. All numbers are scaled."""

    cell: Cell
    rest: Doubles  # The state when nothing is known.
    rest_covariance: Doubles
    process_noise: Doubles  # Covariance of what each step adds to the tracked signals.
    measurement_noise: Doubles  # A variance for each output.
    peaks: Doubles  # Each signal's largest size in training.

    def __post_init__(self) -> None:
        cell = self.cell
        n, k, p = len(cell.state), len(cell.tracked), len(cell.outputs)
        parts = (
            self.rest,
            self.rest_covariance,
            self.process_noise,
            self.measurement_noise,
            self.peaks,
        )
        shapes = [(n,), (n, n), (k, k), (p,), (cell.n_signals,)]
        if [part.shape for part in parts] != shapes or not (self.measurement_noise > 0).all():
            raise NetwrightError("The parts of a dynamic model do not agree in size.")

    @classmethod
    def untrained(cls, cell: Cell) -> "FilteredCell":
        """A filter that starts from zero, and trusts measurements far more than the cell."""
        n, fed_back = len(cell.state), {signal for signal, _ in cell.state}
        process_noise = np.diag([float(signal in fed_back) for signal in cell.tracked])
        noise = np.full(len(cell.outputs), 1e-2)
        return cls(cell, np.zeros(n), np.eye(n), process_noise, noise, np.ones(cell.n_signals))

    def summed(self, scales: Doubles) -> "FilteredCell":
        """An untrained member whose outputs add up those of this one, and so share their noise."""
        member, old = FilteredCell.untrained(with_outputs_summed(self.cell, scales)), self.cell
        mixing = np.equal.outer(member.cell.tracked, old.tracked).astype(float)
        mixing[: len(scales), : len(scales)] = np.diag(scales)
        return replace(
            member,
            process_noise=mixing @ mixing.T,
            measurement_noise=self.measurement_noise * scales**2,
        )

    def run(self, inputs: Doubles, state: Doubles) -> Doubles:
        """The outputs of a free run from that state."""
        return self.cell.loop.run(inputs, state)

    def filter(
        self,
        inputs: Doubles,
        measured: Doubles,
        start: State | None = None,
        wanted: Indices | None = None,
        period: int = 0,
    ) -> FilterResult:
        """Track the measured outputs with an extended Kalman filter, from `start` or from rest.

        `wanted` lists, in order, the samples before which to keep the state. With a `period`, the
        samples are windows of that length, which each start at rest.
        """
        start = start or State(self.rest, self.rest_covariance.ravel())
        return kalman_filter([self]).follow(start, inputs, measured, wanted, period)

    @functools.cached_property
    def successors(self) -> Indices:
        """Where each entry of the next state is among tracked signals, state and inputs."""
        cell = self.cell
        joint = [*((s, 0) for s in cell.tracked), *cell.state]
        joint += [(s, 0) for s in range(cell.n_inputs)]
        places = {link: place for place, link in enumerate(joint)}
        return np.array([places[signal, delay - 1] for signal, delay in cell.state], np.intp)

    def linearised(self, state: Doubles, inputs: Doubles) -> tuple[Doubles, Doubles]:
        """[A B] and [C D]: the next state's and the outputs' slopes by the state and inputs."""
        n_outputs, start = len(self.cell.outputs), State(state, self.rest_covariance.ravel())
        slopes = self.filter(inputs[None], np.full((1, n_outputs), np.nan), start).slopes
        slopes = slopes.reshape(len(self.cell.tracked), len(state) + len(inputs))
        return np.vstack([slopes, np.eye(slopes.shape[1])])[self.successors], slopes[:n_outputs]

    @functools.cached_property
    def gain(self) -> Doubles:
        """The filter's steady correction of the next state by each output's error, near rest."""
        kalman, n_outputs = kalman_filter([self]), len(self.cell.outputs)
        count = self.cell.depth // 10 + 1  # Long delays take many times their length to settle.
        inputs, measured = np.zeros((count, self.cell.n_inputs)), np.zeros((count, n_outputs))
        state = State(self.rest, self.rest_covariance.ravel())
        for _ in range(_STEPS_TO_A_STEADY_GAIN):
            state = kalman.follow(state, inputs, measured).estimate._replace(values=self.rest)
        after = [
            kalman.follow(state, inputs[:1], values[None]).estimate.values
            for values in np.eye(n_outputs + 1, n_outputs)
        ]
        return np.transpose(after[:-1] - after[-1])

    def to_json(self, tensors: TensorStore) -> Json:
        cell = self.cell
        return {
            "stages": [
                {"links": stage.links, "layers": list(map(put_layer, stage.layers))}
                for stage in cell.stages
            ],
            "outputs": cell.outputs,
            "weights": tensors.put(cell.weights),
            "owners": None if cell.param_index is None else tensors.put(cell.param_index),
            **{key: tensors.put(getattr(self, name)) for name, key in _FILTER_KEYS.items()},
            "spread": _put_square(self.rest_covariance, tensors),
        }

    @classmethod
    def from_json(cls, data: Json, n_inputs: int, tensors: TensorStore) -> Self:
        stages = tuple(map(_read_stage, data["stages"]))
        outputs = tuple(map(operator.index, data["outputs"]))
        param_index = None if data["owners"] is None else tensors.get(data["owners"], np.intp)
        cell = Cell(n_inputs, stages, outputs, tensors.get(data["weights"]), param_index)
        arrays = {name: tensors.get(data[key]) for name, key in _FILTER_KEYS.items()}
        covariance = _get_square(data["spread"], len(cell.state), tensors)
        return cls(cell, rest_covariance=covariance, **arrays)


def _put_square(matrix: Doubles, tensors: TensorStore) -> str | list[str]:
    """Store a matrix whole, or as indices and values if it is sparse, as a long season's is."""
    places = np.flatnonzero(matrix)
    if 4 * len(places) >= matrix.size or len(matrix) > _MAX_SPARSE:
        return tensors.put(matrix)
    return [tensors.put(places), tensors.put(matrix.ravel()[places])]


def _get_square(stored: str | list[str], size: int, tensors: TensorStore) -> Doubles:
    if isinstance(stored, str):
        return tensors.get(stored)
    if size > _MAX_SPARSE:
        raise ValueError("a covariance is too large for its file")
    matrix = np.zeros(size**2)
    matrix[tensors.get(stored[0], np.intp)] = tensors.get(stored[1])
    return matrix.reshape(size, size)


def kalman_filter(members: Sequence[FilteredCell]) -> "KalmanFilter":
    from netwright.engine.filters import KalmanFilter

    return KalmanFilter(members)


def _read_stage(data: Json) -> Stage:
    dense, *units = data["layers"]
    if len(units) > 1:
        raise ValueError("a stage has more than a dense layer and its units")
    links = tuple(Link(*map(operator.index, link)) for link in data["links"])
    return Stage(links, (Dense(dense["width"]), *(Activation(unit["name"]) for unit in units)))
