"""Linear extrapolation, which takes over from the networks outside the training range."""

from dataclasses import dataclass, replace

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import NetwrightError
from netwright.core.networks.layers import Activation, Clamp, Dense
from netwright.core.networks.network import Network


@dataclass(frozen=True, eq=False)
class LinearPath:
    """The networks see these features clamped, and the outputs gain slope·(x - clamp(x)).

    Within the bounds it changes nothing. All values are in the networks' scaled units.
    """

    features: Indices
    bounds: Doubles  # A row of lows, and a row of highs.
    slopes: Doubles  # Features by outputs.

    def __post_init__(self) -> None:
        count = len(self.features)
        shapes = self.features.shape, self.bounds.shape, self.slopes.shape[:-1]
        if shapes != ((count,), (2, count), (count,)) or len(set(self.features.tolist())) < count:
            raise NetwrightError("The parts of a linear path do not agree in size.")

    def clamped(self, network: Network) -> Network:
        lows, highs = map(tuple, self.bounds.tolist())
        clamp = Clamp(tuple(self.features.tolist()), lows, highs)
        return replace(network, layers=(clamp, *network.layers))

    def network_beside(self, member: Network) -> Network:
        """The added term as a network, with one ReLU unit for each bound."""
        count, (lows, highs) = len(self.features), self.bounds
        first = np.zeros((member.n_inputs + 1, 2, count))
        first[self.features, :, np.arange(count)] = -1, 1
        first[-1] = lows, -highs
        parts = first, -self.slopes, self.slopes, np.zeros(member.n_outputs)
        layers = Dense(2 * count), Activation("relu"), Dense(member.n_outputs)
        weights = np.concatenate(parts, axis=None, dtype=member.weights.dtype)
        return Network(member.n_inputs, layers, weights)
