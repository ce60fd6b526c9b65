"""Ranking the weights of a bare network, and pruning those that matter least."""

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.analysis.design.surgery import param_index_of, without_loose_ends
from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.networks.network import Network
from netwright.core.options import as_floats, require_choice, require_number
from netwright.core.parallel import stop_if_cancelled

METHODS = ("obd", "magnitude")
_BLOCK_CELLS = 2**22  # Of the Jacobian that is held at a time.
_SALIENCY_CELLS = 2**21  # Of the Jacobian that is worth working out for one cut.


def prunable(network: Network) -> NDArray[np.bool_]:
    """Which parameters are connections. Biases and slopes are few, and always stay."""
    mask = np.zeros(len(network.weights), bool)
    for layer, width, place in network.placed():
        mask[place.start : place.start + layer.n_decayed(width)] = True
    return network.per_parameter(mask)


def _curvatures(network: Network, inputs: Doubles) -> Doubles:
    step = _BLOCK_CELLS // (len(network.weights) * network.n_outputs) + 1
    is_shared = np.count_nonzero(param_index_of(network) >= 0) > len(network.parameters)
    sums = np.zeros(len(network.parameters))
    for start in range(0, len(inputs), step):
        stop_if_cancelled()
        slopes = network.jacobian(inputs[start : start + step]).T
        if is_shared:
            sums += np.sum(network.sum_by_parameter(slopes) ** 2, axis=(1, 2))
        else:
            sums += network.per_parameter(np.einsum("wkr,wkr->w", slopes, slopes))
    return sums / len(inputs)


def saliencies(network: Network, inputs: ArrayLike | None = None, method: str = "obd") -> Doubles:
    """Estimate how much each free parameter of a network matters.

    Parameters
    ----------
    network : Network
        A bare network.
    inputs : array-like, optional
        Rows of the network's inputs. Only "obd" needs them.
    method : {"obd", "magnitude"}
        "obd" is Optimal Brain Damage (LeCun, Denker and Solla 1990): ½hw², where h is the mean over
        the rows of Σ(∂output/∂w)². At a minimum of the loss, that estimates how much the loss would
        rise if w were zero. "magnitude" is |w|.

    Returns
    -------
    ndarray
        The saliency of each free parameter.
    """
    require_choice("method", method, METHODS)
    parameters = network.parameters.astype(np.float64)
    if method == "magnitude":
        return abs(parameters)
    if inputs is None or not np.size(inputs):
        raise NetwrightError("Optimal Brain Damage needs some rows of inputs.")
    return 0.5 * _curvatures(network, as_floats("inputs", inputs)) * parameters**2


def _ranked(network: Network, inputs: ArrayLike | None, method: str) -> Indices:
    """The connections that are left, the least salient first."""
    candidates = np.flatnonzero(prunable(network))
    return candidates[np.argsort(saliencies(network, inputs, method)[candidates], kind="stable")]


def _without(network: Network, parameters: Indices) -> Network:
    return network.masked(~np.isin(param_index_of(network), parameters, kind="table"))


def prune_weights(
    network: Network, inputs: ArrayLike | None = None, share: float = 0.1, method: str = "obd"
) -> Network:
    """Set a network's least salient connections to zero, and keep them so in later training.

    Parameters
    ----------
    network : Network
        A bare network. It is not changed.
    inputs, method : optional
        As for `saliencies`.
    share : float
        The fraction of the remaining connections to remove.

    Returns
    -------
    Network
        The pruned network. It is not retrained.
    """
    require_number("share", share, 1)
    ranked = _ranked(network, inputs, method)
    return _without(network, ranked[: math.ceil(share * len(ranked))])


def pruned_to(network: Network, sample: Floats, n_weights: int, method: str = "obd") -> Network:
    """Prune to at most `n_weights` free parameters, or until only biases are left."""
    if (excess := len(network.parameters) - n_weights) <= 0:
        return network
    n_rows = max(_SALIENCY_CELLS // (len(network.weights) * network.n_outputs), 100)
    ranked = _ranked(network, sample[:n_rows], method)

    def cut(count: int) -> Network:
        return without_loose_ends(_without(network, ranked[:count]))

    # A unit that is cut off takes more weights with it, so fewer cuts than the excess may do.
    return cut(bisect_left(range(excess), True, key=lambda n: len(cut(n).parameters) <= n_weights))
