"""From a classifier's outputs to its classes."""

import numpy as np

from netwright.kernels.columns import Doubles
from netwright.kernels.matrices import Indices


def odds_of(outputs: Doubles) -> Doubles:
    """Probabilities up to a factor for each row."""
    return np.exp(outputs - outputs.max(axis=1, keepdims=True))


def decide(outputs: Doubles, costs: Doubles | None) -> Indices:
    """The most probable class, or the one of least expected cost. The first of equals wins."""
    if costs is None:
        return outputs.argmax(axis=1)
    # Unlike BLAS, einsum sums a row the same way alone and in a batch.
    return np.einsum("rt,tp->rp", odds_of(outputs), costs).argmin(axis=1)
