"""A network: a chain of layers and one flat vector of weights."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.core.arrays import Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.memory import require_memory
from netwright.core.networks import by_hand
from netwright.core.networks.images import Convolution, Normalise, Pool, Spectrum
from netwright.core.networks.layers import Activation, Dense, Dropout, Embedding, Layer
from netwright.core.networks.parameters import Weighted

if TYPE_CHECKING:
    from netwright.core.networks.tracing import Trace

Signs = NDArray[np.int8]
_TRAINING_BYTES_PER_WEIGHT = 64  # Weights, gradient, a rule's memory and the best weights so far.


def dense_layers(
    hidden: Sequence[int], n_outputs: int, activation: str | Layer, dropout: float = 0.0
) -> tuple[Layer, ...]:
    """The layers of a textbook network with linear outputs."""
    unit = activation if isinstance(activation, Layer) else Activation(activation)
    after = (unit, Dropout(dropout)) if dropout else (unit,)
    return (*(layer for width in hidden for layer in (Dense(width), *after)), Dense(n_outputs))


def placed(n_inputs: int, layers: Sequence[Layer]) -> Iterator[tuple[Layer, int, slice]]:
    """Each layer with its number of inputs and the place of its weights."""
    width, start = n_inputs, 0
    for layer in layers:
        end = start + layer.n_weights(width)
        yield layer, width, slice(start, end)
        width, start = layer.n_out(width), end


def count_weights(n_inputs: int, layers: Sequence[Layer]) -> int:
    return sum(layer.n_weights(width) for layer, width, _ in placed(n_inputs, layers))


@dataclass(frozen=True, eq=False)
class Network(Weighted):
    """A feedforward network: a chain of layers and one flat vector of weights.

    It maps rows of `n_inputs` numbers to rows of outputs, in the precision of its weights. Use
    `from_weights` to build one from a textbook's matrices.
    """

    n_inputs: int
    layers: tuple[Layer, ...]
    weights: Floats
    param_index: Indices | None = None
    # For each weight, the sign that training must leave it with, or 0 if it is free.
    signs: Signs | None = None

    def __post_init__(self) -> None:
        if not self.layers:
            raise NetwrightError("A network needs a layer.")
        self._check_weights(count_weights(self.n_inputs, self.layers))
        if self.signs is not None and self.signs.shape != self.weights.shape:
            raise NetwrightError("A network's signs need one entry for each weight.")

    @classmethod
    def random(
        cls, n_inputs: int, layers: Sequence[Layer], rng: "np.random.Generator | int | None" = None
    ) -> Self:
        """Create a network with these layers and random initial weights, seeded by `rng`."""
        size = count_weights(n_inputs, layers)
        what = f"A network of {size:,} weights"
        require_memory(size * _TRAINING_BYTES_PER_WEIGHT, what, "Choose smaller hidden layers.")
        rng = np.random.default_rng(rng)
        parts = [layer.initial_weights(width, rng) for layer, width, _ in placed(n_inputs, layers)]
        return cls(n_inputs, tuple(layers), np.concatenate(parts))

    @classmethod
    def from_weights(
        cls,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike | None] | None = None,
        activations: by_hand.Unit | Sequence[by_hand.Unit] = "logistic",
        skips: Mapping[tuple[int, int], ArrayLike] | None = None,
    ) -> Self:
        """Build a network from its matrices. Each layer computes y = φ(Wx + b), in float64.

        Parameters
        ----------
        weights : sequence of array-like
            The matrix W of each layer, with a row for each unit and a column for each input.
        biases : sequence of array-like, optional
            The vector b of each layer. A layer with None has no biases, and never learns any.
        activations : activation or sequence of them
            One φ for all layers, or one for each. Each is a built-in name, "step", "sign", a
            `CustomActivation`, or a function of an array, which is differentiated numerically. The
            last layer may also have "softmax".
        skips : dict, optional
            Skip connections, as {(from, to): matrix}. The inputs are layer 0, so (0, 2) connects
            them to the layer after the first. The matrices are laid out like those of `weights`.
        """
        n_inputs, layers, flat, learns = by_hand.read_layers(weights, biases, activations, skips)
        param_index = None if learns.all() else np.where(learns, np.cumsum(learns) - 1, -1)
        return cls(n_inputs, layers, flat, param_index)

    def trace(self, x: ArrayLike, target: ArrayLike, learning_rate: float = 1.0) -> "Trace":
        """Work through one step of back-propagation on one row, keeping every number.

        Parameters
        ----------
        x, target : array-like
            The inputs of the row, and its desired outputs.
        learning_rate : float
            The step size of the weight update.

        Returns
        -------
        Trace
            The forward pass, the backward pass and the new weights. Print it to read them.
        """
        from netwright.core.networks.tracing import trace  # No command needs it.

        return trace(self, x, target, learning_rate)

    def placed(self) -> Iterator[tuple[Layer, int, slice]]:
        return placed(self.n_inputs, self.layers)

    @functools.cached_property
    def n_outputs(self) -> int:
        *_, (last, width, _) = self.placed()
        return last.n_out(width)

    @functools.cached_property
    def n_products(self) -> int:
        """Roughly the multiply-adds that one row takes. A convolution uses a weight many times."""
        return sum(layer.n_products(width) for layer, width, _ in self.placed())

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, then the width of each dense layer."""
        return self.n_inputs, *(layer.width for layer in self.layers if isinstance(layer, Dense))

    @property
    def is_linear(self) -> bool:
        """Whether it is one dense layer, apart from any embedding and output units."""
        kinds = Dense | Embedding | Activation | Dropout
        return len(self.sizes) == 2 and all(isinstance(layer, kinds) for layer in self.layers)

    def main_layers(self) -> Iterator[tuple[Layer, int]]:
        """The layers that a diagram shows, with their numbers of units."""
        for layer, n_in, _ in self.placed():
            # LeCun's gains are a masked 1×1 convolution, and count as a part of his pooling.
            is_gain = isinstance(layer, Convolution) and layer.window == (1, 1)
            is_main = isinstance(layer, Convolution | Pool | Dense | Normalise | Spectrum)
            if is_main and not (is_gain and self.param_index is not None):
                yield layer, layer.n_out(n_in)

    def matrices(self) -> list[Floats]:
        """Views of each dense layer's weights: inputs by outputs, with the biases as a last row."""
        return [
            self.weights[place].reshape(width + 1, -1)
            for layer, width, place in self.placed()
            if isinstance(layer, Dense)
        ]

    def rescaled(self, gain: ArrayLike, shift: ArrayLike) -> Self:
        """The network that gives gain·outputs + shift. Its last layer must be dense."""
        network = replace(self, weights=self.weights.copy())
        last = network.matrices()[-1]
        last *= gain
        last[-1] += shift
        return network

    def outputs(self, inputs: ArrayLike, rows: Indices | None = None) -> Floats:
        """The outputs for each row of the inputs, or for the listed rows."""
        from netwright.engine import execution

        table = self._checked(inputs)
        rows = np.arange(len(table))[slice(None) if rows is None else rows]
        return execution.outputs(self, table, rows)

    def input_gradients(self, inputs: ArrayLike) -> Floats:
        """∂output/∂input, as an array of rows by outputs by inputs."""
        from netwright.engine import execution

        return execution.derivatives(self, self._checked(inputs), by_weights=False)

    def jacobian(self, inputs: ArrayLike) -> Floats:
        """∂output/∂weight, as an array of rows by outputs by weights."""
        from netwright.engine import execution

        return execution.derivatives(self, self._checked(inputs), by_weights=True)

    def _checked(self, inputs: ArrayLike) -> Floats:
        table = np.require(inputs, self.weights.dtype, ("C", "W", "E"))
        if table.ndim != 2 or table.shape[1] != self.n_inputs:
            raise NetwrightError(f"Expected rows of {self.n_inputs} inputs, got {table.shape}.")
        return table
