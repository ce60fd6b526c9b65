"""Networks whose outputs can only rise, or only fall, with some of their inputs.

Every signal has a direction: 1 if it rises as those inputs move the way that should raise the
output, -1 if it falls, and 0 if it does not depend on them. A weight between two directed signals
has the sign of their product, no directed signal feeds an undirected one, and no activation ever
falls. So every path through the network pulls the same way (Archer and Wang 1993). Units of both
directions let ReLU networks bend both ways, and the undirected ones learn the other inputs freely.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from netwright.core.networks.activations import ACTIVATIONS
from netwright.core.networks.layers import (
    Activation,
    Clamp,
    Dense,
    Dropout,
    Layer,
    Periodic,
    Slope,
    Winner,
)
from netwright.core.networks.network import Network, Signs

_MIN_DIRECTED = 0.3  # The share of a layer's units, where few of the inputs have a direction.


def never_falls(layer: Layer) -> bool:
    """Whether each output of the layer is a non-decreasing function of a single input."""
    if isinstance(layer, Activation):
        return ACTIVATIONS[layer.name].monotonic
    return isinstance(layer, Dropout | Clamp)


def unit_directions(inputs: Signs, width: int) -> Signs:
    """For a hidden layer: rising and falling units in turn, and then the undirected ones."""
    share = _MIN_DIRECTED + (1 - _MIN_DIRECTED) * np.count_nonzero(inputs) / len(inputs)
    units = np.arange(width)
    is_directed = units < max(math.ceil(share * width), 2)
    return np.where(is_directed, np.where(units % 2, -1, 1), 0).astype(np.int8)


def with_signs(network: Network, inputs: Signs, units: Sequence[Signs]) -> Network:
    """Add the sign constraints and the mask for these directions, without flipping any weight.

    `units` holds the directions of each dense layer's outputs.
    """
    signs, keep = np.zeros(len(network.weights), np.int8), np.ones(len(network.weights), bool)
    directions, later, is_wavy = inputs, iter(units), np.zeros(len(inputs), bool)
    for layer, n_in, place in network.placed():
        if isinstance(layer, Dense):
            own = next(later)
            signs[place].reshape(n_in + 1, -1)[:-1] = np.outer(directions, own)
            is_barred = np.outer(directions != 0, own == 0) | is_wavy[:, None]
            keep[place].reshape(n_in + 1, -1)[:-1] = ~is_barred
            directions, is_wavy = own, np.zeros(len(own), bool)
        elif isinstance(layer, Slope):
            signs[place] = directions != 0
        elif isinstance(layer, Periodic):
            of_directed = np.tile(directions[: layer.n_embedded] != 0, layer.waves)
            keep[place] = ~of_directed.repeat(2)
            directions = np.append(directions, np.zeros(len(of_directed), np.int8))
            is_wavy = np.append(is_wavy, of_directed)
    network = replace(network, signs=signs)
    return network if keep.all() else network.masked(keep)


def turned_to_signs(network: Network) -> Network:
    """Flip initial weights to their required signs, and shrink them, as they no longer cancel."""
    if network.signs is None:
        return network
    weights = np.where(network.signs, network.signs * abs(network.weights), network.weights)
    for layer, n_in, place in network.placed():
        if isinstance(layer, Dense):
            is_signed = network.signs[place].reshape(n_in + 1, -1) != 0
            counts = np.maximum(is_signed.sum(axis=0), 1)
            weights[place] /= np.where(is_signed, np.sqrt(counts), 1).ravel()
    return replace(network, weights=weights)


def made_monotone(network: Network, inputs: Signs, outputs: Signs) -> Network:
    """An untrained network, with first weights and signs that give its outputs those directions."""
    hidden = [unit_directions(inputs, width) for width in network.sizes[1:-1]]
    return turned_to_signs(with_signs(network, inputs, [*hidden, outputs]))


def possible_moves(network: Network, inputs: Signs) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which outputs might rise, and which might fall, as any input moves in its direction.

    It reads the weights alone, and what it rules out is impossible for any values of the inputs.
    """
    rises, falls = inputs > 0, inputs < 0
    for layer, n_in, place in network.placed():
        weights = network.weights[place]
        if isinstance(layer, Dense):
            matrix = weights.reshape(n_in + 1, -1)[:-1]
            up, down = matrix > 0, matrix < 0
            rises, falls = rises @ up | falls @ down, rises @ down | falls @ up
        elif isinstance(layer, Slope):
            up, down = weights > 0, weights < 0
            rises, falls = rises & up | falls & down, rises & down | falls & up
        elif isinstance(layer, Periodic):
            waves = np.tile((rises | falls)[: layer.n_embedded], layer.waves)
            rises, falls = np.append(rises, waves), np.append(falls, waves)
        elif isinstance(layer, Winner) and n_in == 2:  # One wins as the other loses.
            rises, falls = rises | falls[::-1], falls | rises[::-1]
        elif isinstance(layer, Activation) and not never_falls(layer):
            rises = falls = rises | falls
        elif not never_falls(layer):
            rises = falls = np.full(layer.n_out(n_in), (rises | falls).any())
    return rises, falls
