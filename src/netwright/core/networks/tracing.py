"""One step of back-propagation, with all of its working."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.networks.by_hand import as_printed, numbers, table_row
from netwright.core.networks.layers import (
    Activation,
    Dense,
    Rejoin,
    SetAside,
    Softmax,
)
from netwright.core.networks.network import Network
from netwright.core.options import require_number


@dataclass(frozen=True)
class LayerTrace:
    """One dense layer with its activation. Matrices have a row for each unit.

    Links that skip a layer come after the others, among the inputs and in the matrices.
    """

    inputs: Doubles
    potentials: Doubles  # v = Wx + b
    outputs: Doubles  # y = φ(v)
    slopes: Doubles  # φ′(v)
    errors: Doubles  # -∂E/∂y: target less output, or the sum of the next layer's w·δ
    deltas: Doubles  # δ = error·φ′
    weights: Doubles
    biases: Doubles
    new_weights: Doubles
    new_biases: Doubles
    sources: tuple[str, ...]  # For each input, its number or, if it skips a layer, its name.

    def lines(self) -> Iterator[str]:
        signals = (self.potentials, self.outputs, self.slopes, self.errors, self.deltas)
        yield table_row("unit", "potential", "output", "slope", "error", "delta")
        for unit, cells in enumerate(zip(*signals, strict=True), 1):
            yield table_row(str(unit), *cells)
        yield table_row("weight", "input", "before", "change", "after")
        for unit in range(len(self.biases)):
            names = [*(f"w[{unit + 1},{source}]" for source in self.sources), f"b[{unit + 1}]"]
            before = [*self.weights[unit], self.biases[unit]]
            after = [*self.new_weights[unit], self.new_biases[unit]]
            for name, x, old, new in zip(names, [*self.inputs, 1], before, after, strict=True):
                yield table_row(name, x, old, new - old, new)


@dataclass(frozen=True, repr=False)
class Trace:
    """One step on E = ½Σ(target - output)², in which all weights change at once by η·δ·input.

    With softmax outputs, E is the relative entropy Σ target·ln(target/output). That cancels their
    slopes, which then count as 1, so an output's δ is target - output.
    """

    layers: tuple[LayerTrace, ...]
    target: Doubles
    learning_rate: float
    error: float
    new_error: float
    network: Network  # After the step.

    @property
    def output(self) -> Doubles:
        return self.layers[-1].outputs

    def __repr__(self) -> str:
        lines = [f"Target {', '.join(f'{d:g}' for d in self.target)}; rate {self.learning_rate:g}"]
        for number, layer in enumerate(self.layers, 1):
            lines += ["", f"Layer {number}", *layer.lines()]
        errors = (
            f"Error {as_printed(self.error)} before the step, {as_printed(self.new_error)} after"
        )
        return "\n".join([*lines, "", errors])


class _Stage(NamedTuple):
    """A dense layer and its activation, as networks of their own."""

    dense: Network
    units: Network  # For its first outputs. Any others carry signals past it, unchanged.
    carried: tuple[str, ...]  # The names of those.
    learns: NDArray[np.bool_]  # Which of its inputs have a weight that can change.


def _stages(network: Network) -> Iterator[_Stage]:
    parts = list(network.placed())
    starts = [at for at, (layer, _, _) in enumerate(parts) if isinstance(layer, Dense)]
    if starts[:1] != [0] or sum(map(np.size, network.matrices())) < len(network.weights):
        raise NetwrightError("Only a chain of dense layers and activations can be traced.")
    index = network.param_index
    is_free = np.ones(len(network.weights), bool) if index is None else index >= 0
    for start, end in itertools.pairwise([*starts, len(parts)]):
        layer, n_in, place = parts[start]
        after = network.layers[start + 1 : end]
        carried = tuple(name for each in after if isinstance(each, Rejoin) for name in each.names)
        units = tuple(each for each in after if not isinstance(each, SetAside | Rejoin))
        yield _Stage(
            Network(n_in, (layer,), network.weights[place]),
            Network(
                layer.n_out(n_in) - len(carried), units or (Activation("linear"),), np.empty(0)
            ),
            carried,
            is_free[place].reshape(n_in + 1, -1)[:-1].max(axis=1),
        )


def _forward(
    stages: Sequence[_Stage], x: Doubles
) -> Iterator[tuple[Doubles, Doubles, Doubles, Doubles]]:
    """Each layer's inputs, potentials, outputs and slopes, with those of any carrying units."""
    for number, (dense, units, *_) in enumerate(stages, 1):
        potentials = dense.outputs([x])[0]
        y, slopes, own = potentials.copy(), np.ones_like(potentials), potentials[: units.n_inputs]
        y[: len(own)] = units.outputs([own])[0]
        if Softmax() not in units.layers:
            slopes[: len(own)] = units.input_gradients([own])[0].diagonal()
        if not (np.isfinite(y).all() and np.isfinite(slopes).all()):
            raise NetwrightError(
                f"The activation of layer {number} has no finite value or slope at its "
                f"potentials, {own.tolist()}."
            )
        yield x, potentials, y, slopes
        x = y


def _error(network: Network, x: Doubles, target: Doubles) -> float:
    if network.layers[-1] != Softmax():
        return float(np.sum((target - network.outputs([x])) ** 2) / 2)
    # From the potentials, since an output can round to 0.
    potentials = replace(network, layers=network.layers[:-1]).outputs([x])[0]
    logs, counts = potentials - np.logaddexp.reduce(potentials), target > 0
    return float(target[counts] @ (np.log(target[counts]) - logs[counts]))


def trace(network: Network, x: ArrayLike, target: ArrayLike, learning_rate: float) -> Trace:
    require_number("learning_rate", learning_rate, zero=True)
    x, target = numbers("x", x, network.n_inputs), numbers("target", target, network.n_outputs)
    if network.layers[-1] == Softmax() and (target.min() < 0 or abs(target.sum() - 1) > 1e-6):
        raise NetwrightError(
            "Softmax outputs need a target of probabilities that add up to 1, such as [0, 0, 1]."
        )
    network = replace(network, weights=network.weights.astype(np.float64))
    stages = list(_stages(network))
    signals = list(_forward(stages, x))
    inputs, _, outputs, slopes = zip(*signals, strict=True)

    errors = [target - outputs[-1]]
    for matrix, slope in zip(network.matrices()[:0:-1], slopes[:0:-1], strict=True):
        errors.insert(0, matrix[:-1] @ (errors[0] * slope))
    deltas = list(map(np.multiply, errors, slopes))
    pulls = [np.outer([*fed, 1], delta).ravel() for fed, delta in zip(inputs, deltas, strict=True)]
    step = learning_rate * network.sum_by_parameter(np.concatenate(pulls))
    stepped = network.with_parameters(network.parameters + step)

    layers, carried = [], tuple[str, ...]()
    for at, stage in enumerate(stages):
        # The carrying units are not shown, nor the signals that only pass by.
        fed, *of_units = *signals[at], errors[at], deltas[at]
        n_units, n_direct = stage.units.n_inputs, len(fed) - len(carried)
        is_shown = stage.learns | (np.arange(len(fed)) < n_direct)
        sources = [*map(str, range(1, n_direct + 1)), *carried]
        old, new = (each.matrices()[at][:, :n_units] for each in (network, stepped))
        potentials, y, slope, error, delta = (each[:n_units] for each in of_units)
        layers.append(
            LayerTrace(
                inputs=fed[is_shown],
                potentials=potentials,
                outputs=y,
                slopes=slope,
                errors=error,
                deltas=delta,
                weights=old[:-1][is_shown].T,
                biases=old[-1],
                new_weights=new[:-1][is_shown].T,
                new_biases=new[-1],
                sources=tuple(itertools.compress(sources, is_shown)),
            )
        )
        carried = stage.carried
    before, after = (_error(each, x, target) for each in (network, stepped))
    return Trace(tuple(layers), target, learning_rate, before, after, stepped)
