"""Weight initialisation schemes for dense layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.networks.layers import Layer
from netwright.core.networks.network import Network
from netwright.core.options import require_choice, require_number

# Uniform weights within ±limit have a variance of limit²/3.
_LIMITS: dict[str, Callable[[int, int], float]] = {
    "lecun": lambda fan_in, fan_out: np.sqrt(3 / (fan_in + 1)),  # The bias is an input too.
    "glorot": lambda fan_in, fan_out: np.sqrt(6 / (fan_in + fan_out)),
    "he": lambda fan_in, fan_out: np.sqrt(6 / fan_in),
    "uniform": lambda fan_in, fan_out: 1.0,
    "zeros": lambda fan_in, fan_out: 0.0,
}
SCHEMES = (*_LIMITS, "nguyen-widrow")


@dataclass(frozen=True)
class Init:
    """Uniform weights times `gain`, so that all schemes scale the same random numbers.

    "lecun" has a variance of 1/fan-in, "glorot" 2/(fan-in + fan-out), and "he", for ReLU units,
    2/fan-in. "uniform" is within ±1. "nguyen-widrow" spreads the steep parts of the first hidden
    layer's units over inputs of about ±1 (Nguyen and Widrow 1990).
    """

    scheme: str = "lecun"
    gain: float = 1.0

    def __post_init__(self) -> None:
        require_choice("init", self.scheme, SCHEMES)
        require_number("The gain of init", self.gain)
        if self.scheme == "zeros" and self.gain != 1:
            raise NetwrightError('init="zeros" takes no gain.')

    def network(
        self, n_inputs: int, layers: Sequence[Layer], rng: "np.random.Generator | int | None" = None
    ) -> Network:
        network = Network.random(n_inputs, layers, rng)
        if self.scheme == "lecun" and self.gain == 1:  # Which is what dense layers draw.
            return network
        matrices = network.matrices()
        if self.scheme == "zeros" and len(matrices) > 1:
            raise NetwrightError(
                "Hidden units whose weights start at zero stay identical to each other. For "
                "small initial weights, set `init=uniform:0.1`."
            )
        if self.scheme == "nguyen-widrow" and len(matrices) == 1:
            raise NetwrightError("nguyen-widrow needs hidden units, and this network has none.")
        limit = _LIMITS.get(self.scheme, _LIMITS["lecun"])
        for matrix in matrices:
            fans = len(matrix) - 1, matrix.shape[1]
            matrix *= limit(*fans) / _LIMITS["lecun"](*fans)
        if self.scheme == "nguyen-widrow":
            _spread_out(matrices[0])
        for matrix in matrices:
            matrix *= self.gain
        return network


def _spread_out(matrix: Doubles) -> None:
    weights, biases = matrix[:-1], matrix[-1]
    length = 0.7 * len(biases) ** (1 / len(weights))
    weights *= length / np.linalg.norm(weights, axis=0)
    places = np.linspace(-1, 1, len(biases)) if len(biases) > 1 else 0.0
    biases[:] = length * places * np.sign(weights[0])
