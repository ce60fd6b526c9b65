"""How large a network's signals grow, which sets their scales in fixed point."""

import itertools

import numpy as np

from netwright.kernels.columns import Doubles
from netwright.kernels.machine import Floats
from netwright.network.layers import UNITS, Dropout
from netwright.network.network import Network


def measure_peaks(network: Network, inputs: Floats) -> Doubles:
    """For each layer, the largest size of its outputs on these rows.

    It is left at 0 for outputs that are never stored in 16 bits: the network's own, and those that
    go straight into an activation.
    """
    peaks, first, start = np.zeros(len(network.layers)), 0, 0
    pairs = itertools.pairwise(network.placed())
    for number, ((_, _, place), (following, _, _)) in enumerate(pairs):
        if not isinstance(following, UNITS | Dropout):
            layers, weights = (
                network.layers[first : number + 1],
                network.weights[start : place.stop],
            )
            inputs = Network(inputs.shape[1], layers, weights).outputs(inputs)
            peaks[number] = min(np.finfo(np.float32).max, np.abs(inputs).max(initial=0))
            first, start = number + 1, place.stop
    return peaks
