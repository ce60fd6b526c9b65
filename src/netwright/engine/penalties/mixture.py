"""The parameters that soft weight sharing learns beside the network's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats
from netwright.core.metrics import softmax
from netwright.core.networks.network import Network
from netwright.engine.kernels import activations, tangents
from netwright.engine.kernels.penalties import LEAST_DEVIATION
from netwright.engine.objectives.rows import decayed_weights
from netwright.engine.program import TrainingLayer


@dataclass(frozen=True)
class MixtureLayer(TrainingLayer):
    """A first layer that changes nothing, and whose weights are centres, log-widths and logits.

    Every trainer then learns them as it does any other weight.
    """

    n_components: int
    centre_gain: float  # All weights pull on a centre, so it must be that much harder to move.
    kernels = (activations.ACTIVATION_OPS["linear"].value, tangents.idle_weights)

    @property
    def setting(self) -> float:
        return 3 * self.n_components

    def n_remembered(self, n_in: int) -> int:
        return n_in

    def n_weights(self, n_in: int) -> int:
        return 3 * self.n_components

    @classmethod
    def ahead_of(cls, network: Network, n_components: int) -> Network:
        """The network behind a mixture whose components are spread over its weights."""
        weights = network.weights[pooled(network)]
        mixture = cls(n_components, len(weights) ** -0.5)
        centres = np.quantile(weights, (np.arange(n_components) + 0.5) / n_components)
        width = np.log(max(weights.std(), 0.1) / n_components**0.5)
        own = [centres / mixture.centre_gain, np.full(n_components, width), np.zeros(n_components)]
        weights = np.concatenate([np.ravel(own), network.weights], dtype=network.weights.dtype)
        param_index, n_own = network.param_index, 3 * n_components
        if param_index is not None:
            param_index = np.concatenate(
                [np.arange(n_own), np.where(param_index < 0, -1, param_index + n_own)]
            )
        return Network(network.n_inputs, (mixture, *network.layers), weights, param_index)

    def components(self, weights: Floats) -> tuple[Doubles, Doubles, Doubles]:
        """Their centres, standard deviations and proportions."""
        centres, widths, logits = weights[: 3 * self.n_components].astype(float).reshape(3, -1)
        return (
            self.centre_gain * centres,
            np.hypot(LEAST_DEVIATION, np.exp(widths)),
            softmax(logits),
        )

    def metric(self, network: Network) -> Doubles:
        """The penalty's curvature by the weights, if each stays with its components (as in EM)."""
        (centres, deviations, proportions), n = self.components(network.weights), self.n_components
        places, own = np.flatnonzero(pooled(network)), np.arange(n)
        scores = ((network.weights[places, None] - centres) / deviations) ** 2
        parts = softmax(np.log(proportions / deviations + 1e-300) - scores / 2)
        springs, matrix = parts / deviations**2, np.zeros((len(network.weights),) * 2)
        matrix[places, places] = springs.sum(axis=1)
        matrix[places, :n] = -self.centre_gain * springs
        matrix[:n, places] = matrix[places, :n].T
        matrix[own, own] = self.centre_gain**2 * springs.sum(axis=0)
        matrix[n + own, n + own] = 2 * (parts * np.maximum(scores, 1)).sum(axis=0)
        matrix[2 * n + own, 2 * n + own] = len(places) * proportions
        return matrix


def pooled(network: Network) -> NDArray[np.bool_]:
    """A mask of the weights that soft sharing applies to: all trainable ones but the biases."""
    mask = decayed_weights(network)
    return mask if network.param_index is None else mask & (network.param_index >= 0)
