"""Which weights of a bare network matter least, and cutting them."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.base.errors import NetwrightError
from netwright.base.options import as_floats, require_choice, require_number
from netwright.base.parallel import stop_if_cancelled
from netwright.design.surgery import owners_of
from netwright.kernels.columns import Doubles
from netwright.network.network import Network

METHODS = ("obd", "magnitude")
_BLOCK_CELLS = 2**22  # Of the Jacobian that is held at a time.


def prunable(network: Network) -> NDArray[np.bool_]:
    """Which parameters are connections. Biases and slopes are few, and always stay."""
    mask = np.zeros(len(network.weights), bool)
    for layer, width, place in network.placed():
        mask[place.start : place.start + layer.n_decayed(width)] = True
    return network.per_parameter(mask)


def _curvatures(network: Network, inputs: Doubles) -> Doubles:
    step = _BLOCK_CELLS // (len(network.weights) * network.n_outputs) + 1
    is_shared = np.count_nonzero(owners_of(network) >= 0) > len(network.parameters)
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
    """How much each free parameter matters.

    "obd" is Optimal Brain Damage (LeCun, Denker and Solla 1990): ½hw², with h the mean over the
    rows of Σ(∂output/∂w)². At a minimum, that estimates the rise in the loss if w were zero.
    "magnitude" is |w|, and needs no inputs.
    """
    require_choice("method", method, METHODS)
    parameters = network.parameters.astype(np.float64)
    if method == "magnitude":
        return abs(parameters)
    if inputs is None or not np.size(inputs):
        raise NetwrightError("Optimal Brain Damage needs some rows of inputs.")
    return 0.5 * _curvatures(network, as_floats("inputs", inputs)) * parameters**2


def without_parameters(network: Network, cut: ArrayLike) -> Network:
    return network.masked(~np.isin(owners_of(network), cut))


def prune_weights(
    network: Network, inputs: ArrayLike | None = None, share: float = 0.1, method: str = "obd"
) -> Network:
    """The network with the least salient share of its remaining connections zero for good."""
    require_number("share", share, 1)
    candidates = np.flatnonzero(prunable(network))
    order = np.argsort(saliencies(network, inputs, method)[candidates], kind="stable")
    return without_parameters(network, candidates[order[: math.ceil(share * len(candidates))]])
