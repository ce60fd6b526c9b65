"""Networks from weights written on paper, and the tables in which their working is printed."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.networks.activations import ACTIVATIONS
from netwright.core.networks.layers import (
    Activation,
    Curve,
    CustomActivation,
    Dense,
    Layer,
    Rejoin,
    SetAside,
    Softmax,
    Threshold,
)
from netwright.core.options import as_floats, require_choice

Unit = str | Layer | Curve
_ON_PAPER_ONLY = {"step": Threshold(0.0), "sign": Threshold(-1.0), "softmax": Softmax()}


def _numerical_slope(function: Curve, potentials: Doubles) -> Doubles:
    step = 1e-5 * np.where(potentials == 0, 1, np.maximum(np.abs(potentials), 1e-3))
    return (function(potentials + step) - function(potentials - step)) / (2 * step)


def _layer_for(unit: Unit) -> Layer:
    if isinstance(unit, Layer):
        return unit
    if callable(unit):
        return CustomActivation(unit, functools.partial(_numerical_slope, unit))
    require_choice("An activation, unless a function,", unit, [*ACTIVATIONS, *_ON_PAPER_ONLY])
    return _ON_PAPER_ONLY.get(unit) or Activation(unit)


def numbers(name: str, values: Any, count: int | None = None) -> Doubles:
    array = as_floats(name, values)
    if count is not None and array.size != count:
        raise NetwrightError(f"{name} must be of length {count}, not {array.size}.")
    if not (array.size and np.isfinite(array).all()):
        raise NetwrightError(f"{name} must be finite numbers, not {values!r}.")
    return array if count is None else array.ravel()


def for_each_layer(name: str, given: Any, n_layers: int) -> list[Any]:
    if isinstance(given, str) or not np.iterable(given):
        return [given] * n_layers
    if len(items := list(given)) != n_layers:
        raise NetwrightError(f"There are weights for {n_layers} layers, but {len(items)} {name}.")
    return items


def _read_skips(skips: Any, widths: Sequence[int]) -> dict[tuple[int, int], Doubles]:
    """`widths` has the number of inputs, and then of each layer's units."""
    if not isinstance(skips, Mapping):
        raise NetwrightError("skips must map (from, to) to a matrix, as in {(0, 2): [[1, 1]]}.")
    allowed = [(a, b) for b in range(len(widths)) for a in range(b - 1)]
    links = {}
    for ends, given in skips.items():
        if ends not in allowed:
            raise NetwrightError(
                f"A link cannot skip from and to {ends!r}. With the inputs as layer 0, this "
                f"network allows {', '.join(map(str, allowed)) or 'none'}."
            )
        source, target = map(int, ends)
        links[source, target] = matrix = np.atleast_2d(numbers(f"skips[{ends}]", given))
        if matrix.shape != (shape := (widths[target], widths[source])):
            raise NetwrightError(
                f"skips[{ends}] needs a row for each unit that it feeds and a column for each "
                f"source, which is the shape {shape}, not {matrix.shape}."
            )
    return links


def _signal_name(layer: int, unit: int) -> str:
    """Such as x2 for the second input, and h1.2 for the first layer's second unit."""
    return f"h{layer}.{unit + 1}" if layer else f"x{unit + 1}"


def read_layers(
    weights: Sequence[ArrayLike], biases: Any, activations: Any, skips: Any
) -> tuple[int, tuple[Layer, ...], Doubles, NDArray[np.bool_]]:
    """The number of inputs, the layers, their flat weights, and which of those may learn.

    A network is a chain. So a signal that skips a layer is carried through it by an extra unit,
    which has a fixed weight of 1 and is set aside from the activation.
    """
    if not (np.iterable(weights) and len(weights)):
        raise NetwrightError("weights must be a list with a matrix for each layer.")
    matrices = [np.atleast_2d(numbers(f"weights[{at}]", part)) for at, part in enumerate(weights)]
    biases = for_each_layer("biases", biases, len(matrices))
    units = list(map(_layer_for, for_each_layer("activations", activations, len(matrices))))
    if Softmax() in units[:-1]:
        raise NetwrightError('Only the last layer can be "softmax". List one activation for each.')
    widths = [matrices[0].shape[1], *map(len, matrices)]
    links = _read_skips({} if skips is None else skips, widths)

    layers: list[Layer] = []
    flat, carried = [], list[tuple[int, int]]()  # A signal is a layer's number and a unit's.
    for at, (matrix, bias, unit) in enumerate(zip(matrices, biases, units, strict=True)):
        if matrix.shape[1:] != (widths[at],):
            raise NetwrightError(
                f"weights[{at}] needs a row for each unit and a column for each of its "
                f"{widths[at]} inputs, but its shape is {matrix.shape}."
            )
        width, links[at, at + 1] = len(matrix), matrix
        fed = [*((at, number) for number in range(widths[at])), *carried]
        wanted_later = {source for source, target in links if target > at + 1}
        carried = [signal for signal in fed if signal[0] in wanted_later]

        # As `Dense` holds them: inputs by units, and then the biases.
        values = np.zeros((len(fed) + 1, width + len(carried)))
        learns = np.zeros(values.shape, bool)
        for row, (source, number) in enumerate(fed):
            if (source, at + 1) in links:
                values[row, :width], learns[row, :width] = links[source, at + 1][:, number], True
            values[row, width:] = [signal == (source, number) for signal in carried]
        if bias is not None:
            values[-1, :width], learns[-1, :width] = numbers(f"biases[{at}]", bias, width), True
        flat.append((values.ravel(), learns.ravel()))

        layers.append(Dense(width + len(carried)))
        names = tuple(itertools.starmap(_signal_name, carried))
        layers += [SetAside(len(names)), unit, Rejoin(names)] if names else [unit]
    all_values, all_learn = map(np.concatenate, zip(*flat, strict=True))
    return widths[0], tuple(layers), all_values, all_learn


def table_row(name: str, *cells: str | float) -> str:
    texts = (cell if isinstance(cell, str) else as_printed(cell) for cell in cells)
    return f"  {name:<9}" + "".join(f" {text:>14}" for text in texts)


def as_printed(value: float) -> str:
    return f"{value + 0.0:.6f}" if value == 0 or 1e-4 <= abs(value) < 1e7 else f"{value:.5e}"
