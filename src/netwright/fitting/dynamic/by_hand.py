"""Recurrent networks from weights written on paper, and one unfolded step with all its working."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.report import Validation
from netwright.core.networks import by_hand
from netwright.core.networks.cell import Builder, Cell, lagged
from netwright.core.networks.filtered_cell import FilteredCell
from netwright.core.networks.layers import Activation
from netwright.core.networks.network import Network
from netwright.core.networks.system import System
from netwright.core.options import require_number
from netwright.data.signals import channels_of
from netwright.fitting.dynamic.report import unscored_report

_MAX_NUMBERS = 200_000  # Nobody reads more, and this is plain Python.


def cell_from(weights: Sequence[ArrayLike], feedback: Any, biases: Any, activations: Any) -> Cell:
    network = Network.from_weights(weights, biases, activations)
    matrices, builder = network.matrices(), Builder(network.n_inputs)
    index = network.param_index
    learns = np.ones(len(network.weights), bool) if index is None else index >= 0
    ends, below = np.cumsum([matrix.size for matrix in matrices]), builder.inputs
    loops = by_hand.for_each_layer("feedback matrices", feedback, len(matrices))
    for at, (matrix, loop) in enumerate(zip(matrices, loops, strict=True)):
        width = matrix.shape[1]
        own = lagged(builder.upcoming(0 if loop is None else width), 1)
        rows = np.empty(0) if loop is None else by_hand.numbers(f"feedback[{at}]", loop, width**2)
        matrix = np.vstack([matrix[:-1], rows.reshape(width, -1).T, matrix[-1]])
        free = np.append(np.ones(len(matrix) - 1, bool), learns[ends[at] - 1])[:, None]
        below = builder.add([*lagged(below, 0), *own], matrix, network.layers[2 * at + 1], free)
    return builder.finish(below).cell


def model_of(cell: Cell) -> DynamicModel:
    """A model that runs the cell from zero, with no scaling."""
    u, y = np.zeros((1, cell.n_inputs)), np.zeros((1, len(cell.outputs)))
    return DynamicModel(
        estimator="recurrent",
        system=System((FilteredCell.untrained(cell),), u[0], u[0] + 1, y[0], y[0] + 1),
        inputs=channels_of("u", u),
        outputs=channels_of("y", y),
        report=replace(
            unscored_report(["given weights"], losses=[]),
            validation=Validation("not scored: the weights were given"),
        ),
        one_dimensional=y.size == 1,
    )


@dataclass(frozen=True, repr=False)
class Unfolded:
    """One step on E = ½Σ(target - output)² over all times. Arrays are times by units.

    Units are numbered through all layers. Each weight changes by η·Σ δ·input over its copies.
    """

    potentials: Doubles
    outputs: Doubles
    slopes: Doubles
    errors: Doubles  # -∂E/∂output: the unit's own error, plus w·δ of all that it feeds.
    deltas: Doubles
    gradient: Doubles  # By `cell.weights`.
    error: float
    new_error: float
    cell: Cell
    new_cell: Cell

    def _weight_names(self) -> Iterator[str]:
        n_inputs = self.cell.n_inputs
        for stage, first, _ in self.cell.laid_out():
            sources = [
                (f"x{s + 1}" if s < n_inputs else f"{s - n_inputs + 1}") + "′" * delay
                for s, delay in stage.links
            ]
            units = range(first - n_inputs + 1, first - n_inputs + 1 + stage.width)
            yield from (f"w[{unit},{source}]" for source in sources for unit in units)
            yield from (f"b[{unit}]" for unit in units)

    def __repr__(self) -> str:
        lines, row = [], by_hand.table_row
        signals = np.stack(
            [self.potentials, self.outputs, self.slopes, self.errors, self.deltas], 2
        )
        for time, units in enumerate(signals, 1):
            lines += [f"Time {time}", row("unit", "potential", "output", "slope", "error", "delta")]
            lines += [row(str(unit), *numbers) for unit, numbers in enumerate(units, 1)]
        lines += ["", "Weights, where ′ is one step earlier"]
        lines.append(row("weight", "gradient", "before", "change", "after"))
        parts = (self._weight_names(), self.gradient, self.cell.weights, self.new_cell.weights)
        lines += [row(n, g, old, new - old, new) for n, g, old, new in zip(*parts, strict=True)]
        errors = f"Error {self.error:.6f} before the step, {self.new_error:.6f} after"
        return "\n".join([*lines, "", errors])


def trace(model: DynamicModel, u: ArrayLike, y: ArrayLike, learning_rate: float) -> Unfolded:
    """One step of the model's first member, from rest and in its scaled units."""
    system, targets = model.system, model.read_measured(y, gaps=True)
    inputs = system.scaled_inputs(model.inputs.read(u, len(targets)))
    return _unfold(system.members[0], inputs, system.scaled_outputs(targets), learning_rate)


def _unfold(
    member: FilteredCell, inputs: Doubles, targets: Doubles, learning_rate: float
) -> Unfolded:
    require_number("learning_rate", learning_rate, zero=True)
    cell, depth, n_steps = member.cell, member.cell.depth, len(inputs)
    if n_steps * cell.n_signals > _MAX_NUMBERS:
        raise NetwrightError(f"A trace is for reading: {n_steps:,} steps of this net are too many.")
    potentials, values, slopes, errors = np.zeros((4, depth + n_steps, cell.n_signals))
    values[depth:, : cell.n_inputs] = inputs
    for (signal, delay), value in zip(cell.state, member.rest, strict=True):
        values[depth - delay, signal] = value
    copies: list[tuple[Any, ...]] = [
        (time, *np.transpose(stage.links), slice(first, first + stage.width), place, stage)
        for time in range(depth, depth + n_steps)
        for stage, first, place in cell.laid_out()
    ]
    for time, signals, delays, own, place, stage in copies:
        fed = np.append(values[time - delays, signals], 1)
        v = potentials[time, own] = fed @ cell.weights[place].reshape(len(fed), -1)
        units = Network(stage.width, stage.layers[1:] or (Activation("linear"),), np.empty(0))
        values[time, own] = units.outputs([v])[0]
        slopes[time, own] = units.input_gradients([v])[0].diagonal()

    outputs, gradient = list(cell.outputs), np.zeros(len(cell.weights))
    errors[depth:, outputs] = own_errors = np.nan_to_num(targets - values[depth:, outputs])
    for time, signals, delays, own, place, _ in reversed(copies):
        delta = errors[time, own] * slopes[time, own]
        fed = np.append(values[time - delays, signals], 1)
        gradient[place] -= np.outer(fed, delta).ravel()
        errors[time - delays, signals] += cell.weights[place].reshape(len(fed), -1)[:-1] @ delta

    new = cell.with_parameters(cell.parameters - learning_rate * cell.sum_by_parameter(gradient))
    after = np.nansum((new.loop.run(inputs, member.rest) - targets) ** 2) / 2
    shown = np.stack([potentials, values, slopes, errors, errors * slopes])
    v, s, slope, e, delta = shown[:, depth:, cell.n_inputs :]
    before = float(np.sum(own_errors**2) / 2)
    return Unfolded(v, s, slope, e, delta, gradient, before, float(after), cell, new)
