"""What each layer of a network puts out, and which of its units are stuck."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Floats
from netwright.core.networks.activations import SATURATIONS
from netwright.core.networks.images import ImageLayer
from netwright.core.networks.layers import (
    Activation,
    CustomActivation,
    Dense,
    Layer,
    Threshold,
)
from netwright.core.networks.network import Network

MAX_SIGNAL = 1e15  # Even its square fits single precision.
_FLAT = 0.95  # Of the way from the middle to an asymptote, where a tenth of the slope is left.
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class LayerActivity:
    """The units of one layer."""

    kind: str  # The name of their activation, as `kind_of` gives it.
    values: Floats  # Units by rows.
    onward: Floats | None  # The dense weights that they feed, with the biases as a last row.

    @property
    def reach(self) -> float:
        """The size of a strong signal."""
        if self.kind in SATURATIONS:
            return SATURATIONS[self.kind].high
        return float(min(abs(self.values).max(initial=0), 3 * self.values.std())) or 1.0

    def saturated(self) -> NDArray[np.bool_]:
        """Units that are on a flat end of their curve for nearly all rows, and so hardly learn."""
        if self.kind not in SATURATIONS:
            return np.zeros(len(self.values), bool)
        low, high, _ = SATURATIONS[self.kind]
        is_flat = abs(self.values - (high + low) / 2) > _FLAT * (high - low) / 2
        return is_flat.mean(axis=1) >= _NEARLY_ALL

    def dead(self) -> NDArray[np.bool_]:
        """Units whose output is the same for all rows, or is not used by the next layer."""
        is_still = np.ptp(self.values, axis=1) <= 1e-4 * self.reach
        # A dynamic model's linear units also feed shortcuts, which `onward` leaves out.
        onward = None if self.kind == "linear" else self.onward
        is_unused = onward is not None and ~onward[:-1].any(axis=1)
        return (is_still & (self.values.shape[1] > 1) & ~self.saturated()) | is_unused


def drawable(values: Floats) -> Floats:
    """Make signals finite and of a bounded size, even those of a network that is diverging."""
    return np.nan_to_num(values).clip(-MAX_SIGNAL, MAX_SIGNAL)


def kind_of(layers: Sequence[Layer]) -> str:
    """What to call the units that those layers make."""
    if not (layers and isinstance(layers[0], Dense)):
        return "features"
    for layer in layers:
        if isinstance(layer, Activation):
            return layer.name
        if isinstance(layer, CustomActivation | Threshold):
            return "custom"
    return "linear"


def signals(network: Network, inputs: Floats) -> Iterator[LayerActivity]:
    """The inputs, any features made of them, the hidden layers, and the outputs."""
    placed = list(network.placed())
    cuts = [at for at, (layer, *_) in enumerate(placed) if isinstance(layer, Dense)]
    onwards: list[Floats | None] = [*network.matrices(), None]
    sees_images = any(isinstance(layer, ImageLayer) for layer in network.layers)
    if not cuts or sees_images or placed[cuts[0]][1] != network.n_inputs:
        cuts, onwards = [0, *cuts], [None, *onwards]
    for start, end, onward in zip([0, *cuts], [*cuts, len(placed)], onwards, strict=True):
        if layers := network.layers[start:end]:
            (_, n_in, first), (*_, last) = placed[start], placed[end - 1]
            inputs = Network(n_in, layers, network.weights[first.start : last.stop]).outputs(inputs)
        yield LayerActivity(kind_of(layers), drawable(inputs.T.copy()), onward)
