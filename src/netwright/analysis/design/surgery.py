"""Changing the hidden units of a bare network. Masks, signs and shared weights are kept."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from netwright.core.arrays import Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.networks.layers import UNITS, Dense, Dropout, Slope, Threshold
from netwright.core.networks.network import Network
from netwright.core.options import Seed, generator, require_count

_UNIT_BY_UNIT = UNITS | Dropout | Slope | Threshold


def hidden_layers(network: Network) -> list[tuple[int, int]]:
    """For each hidden layer, the positions in `layers` of its dense op and of the next one."""
    mixing = [at for at, op in enumerate(network.layers) if not isinstance(op, _UNIT_BY_UNIT)]
    dense = {at for at in mixing if isinstance(network.layers[at], Dense)}
    return [(at, to) for at, to in itertools.pairwise(mixing) if {at, to} <= dense]


def _ends(network: Network, layer: int) -> tuple[int, int]:
    found = hidden_layers(network)
    if not (isinstance(layer, int | np.integer) and -len(found) <= layer < len(found)):
        raise NetwrightError(f"There is no hidden layer {layer!r}: this network has {len(found)}.")
    return found[layer]


def places(network: Network) -> list[Indices]:
    """Where each op's weights are in the flat vector; for a dense op, in its matrix's shape."""
    return [
        np.arange(at.start, at.stop).reshape((n_in + 1, -1) if isinstance(op, Dense) else -1)
        for op, n_in, at in network.placed()
    ]


def links(network: Network, layer: int) -> tuple[Indices, Indices]:
    """The places of a hidden layer's incoming and outgoing weights, each with a row of biases."""
    start, end = _ends(network, layer)
    everywhere = places(network)
    return everywhere[start], everywhere[end]


def param_index_of(network: Network) -> Indices:
    return np.arange(len(network.weights)) if network.param_index is None else network.param_index


def renumbered(param_index: Indices) -> Indices | None:
    """Number the parameters from 0 again. Return None if no weight is masked or shared."""
    param_index, free = param_index.copy(), param_index >= 0
    used, param_index[free] = np.unique(param_index[free], return_inverse=True)
    return None if len(used) == len(param_index) else param_index


def with_weights(network: Network, weights: Floats, loose: Indices) -> Network:
    """The network with these weights. Those at `loose` become free, unshared parameters."""
    param_index = param_index_of(network).copy()
    param_index[loose] = param_index.max() + 1 + np.arange(len(param_index))[loose]
    return replace(network, weights=weights, param_index=renumbered(param_index))


def _selected(network: Network, start: int, end: int, units: Indices) -> Network:
    """The network in which the ops from `start` up to `end` have copies of just those units."""
    parts = places(network)
    parts[start:end] = [part[..., units] if part.size else part for part in parts[start:end]]
    if end < len(parts):
        parts[end] = parts[end][np.append(units, -1)]
    sources = np.concatenate(parts, axis=None)
    layers = (*network.layers[:start], Dense(len(units)), *network.layers[start + 1 :])
    param_index = renumbered(param_index_of(network)[sources])
    signs = None if network.signs is None else network.signs[sources]
    return Network(network.n_inputs, layers, network.weights[sources], param_index, signs)


def with_outputs(network: Network, outputs: Indices) -> Network:
    last = max(at for at, op in enumerate(network.layers) if isinstance(op, Dense))
    return _selected(network, last, len(network.layers), outputs)


def activities(network: Network, layer: int, inputs: ArrayLike) -> Floats:
    """The outputs of a hidden layer's units, for each row."""
    _, end = _ends(network, layer)
    weights = network.weights[: places(network)[end][0, 0]]
    return Network(network.n_inputs, network.layers[:end], weights).outputs(inputs)


def add_unit(
    network: Network,
    layer: int = 0,
    rng: Seed = None,
    *,
    incoming: float | None = None,
    outgoing: float = 0.0,
) -> Network:
    """Add one unit at the end of a hidden layer.

    Parameters
    ----------
    network : Network
        A bare network. It is not changed.
    layer : int
        The hidden layer, counted from 0.
    rng : int or Generator, optional
        The random seed.
    incoming : float, optional
        The unit's incoming weights are uniform within ±incoming. The default is LeCun's range.
    outgoing : float
        Its outgoing weights are uniform within ±outgoing. With 0, the network's outputs stay as
        they were.

    Returns
    -------
    Network
        The wider network.
    """
    rng, width = generator(rng), links(network, layer)[0].shape[1]
    wider = _selected(network, *_ends(network, layer), np.append(np.arange(width), 0))
    (start, end), parts = _ends(wider, layer), places(wider)
    into, out_of = parts[start][:, -1], parts[end][-2]
    slopes = np.array([part[-1] for part in parts[start + 1 : end] if part.size], np.intp)
    limit = np.sqrt(3 / len(into)) if incoming is None else incoming
    wider.weights[into] = limit * rng.uniform(-1, 1, len(into))
    wider.weights[out_of] = outgoing * rng.uniform(-1, 1, len(out_of))
    wider.weights[slopes] = 1
    own = np.concatenate([into, slopes, out_of])
    if wider.signs is None:
        return with_weights(wider, wider.weights, own)
    # In a monotone network it copies the first unit's mask, with alternating signs.
    wider.signs[np.append(into, out_of)] *= -1 if width % 2 else 1
    is_wired, signs, sizes = param_index_of(wider)[own] >= 0, wider.signs[own], wider.weights[own]
    wider.weights[own] = np.where(is_wired, np.where(signs, signs * abs(sizes), sizes), 0)
    return with_weights(wider, wider.weights, own[is_wired])


def remove_units(
    network: Network,
    layer: int,
    units: Sequence[int] | Indices,
    stand_ins: ArrayLike | None = None,
) -> Network:
    """Remove units from a hidden layer.

    Parameters
    ----------
    network : Network
        A bare network. It is not changed.
    layer : int
        The hidden layer, counted from 0.
    units : sequence of int
        The positions of the units to remove. At least one unit must remain.
    stand_ins : array-like, optional
        How the other units take over their work. It has a column for each removed unit, which gives
        that unit's output as a linear combination of the layer's other units, with a constant in
        the last row.

    Returns
    -------
    Network
        The narrower network.
    """
    outgoing, gone = links(network, layer)[1], np.asarray(units, np.intp)
    kept = np.setdiff1d(np.arange(len(outgoing) - 1), gone)
    if not len(kept) or len(kept) + len(gone) != len(outgoing) - 1:
        raise NetwrightError(
            f"units must be different numbers below {len(outgoing) - 1}, and must leave one unit."
        )
    if stand_ins is not None:
        weights = network.weights.copy()
        change = np.asarray(stand_ins) @ weights[outgoing[gone]]
        weights[outgoing] += change
        network = with_weights(network, weights, outgoing[change != 0])
    return _selected(network, *_ends(network, layer), kept)


def without_loose_ends(network: Network) -> Network:
    """Remove the units that pruning has cut off from the inputs or outputs. No output changes."""
    for layer in range(len(hidden_layers(network))):
        is_live, (incoming, outgoing) = network.weights != 0, links(network, layer)
        is_needed = is_live[incoming[:-1]].any(axis=0) & is_live[outgoing[:-1]].any(axis=1)
        if not is_needed.any():  # A layer must keep one unit.
            is_needed[0] = True
        if len(loose := np.flatnonzero(~is_needed)):
            constants = np.zeros((len(outgoing), len(loose)))
            constants[-1] = activities(network, layer, np.zeros((1, network.n_inputs)))[0, loose]
            return without_loose_ends(remove_units(network, layer, loose, constants))
    return network


def subnet(network: Network, output: int) -> Network:
    """Extract the part of a network that feeds one output, such as one module of a modular net.

    Parameters
    ----------
    network : Network
        A bare network. It is not changed.
    output : int
        The output, counted from 0.

    Returns
    -------
    Network
        A network with only that output.
    """
    require_count("output", output, 0)
    if output >= network.n_outputs:
        raise NetwrightError(f"This network has {network.n_outputs} outputs, counted from 0.")
    return without_loose_ends(with_outputs(network, np.array([output])))
