"""Synthetic rows near the real ones, on which a student can learn its teacher's predictions."""

import numpy as np
from scipy.spatial import KDTree

from netwright.core.arrays import Doubles, Floats
from netwright.core.networks.encoding import Encoding
from netwright.fitting.preprocessing import Rotation

_NEIGHBOURS = 8
_MAX_PARENTS, _MAX_AXES = 8000, 12  # More would slow the search for neighbours, for little gain.
_AXIS_ROWS = 1000


def _neighbours(values: Floats, encoding: Encoding) -> np.ndarray:
    """For each row, the positions of its nearest other rows, along the principal axes."""
    features = np.clip(encoding.encode(values, np.arange(len(values)), np.float64), -5, 5)
    if features.shape[1] > _MAX_AXES:
        rotation = Rotation.learn(features[:_AXIS_ROWS], 1, whiten=False)
        features = features @ rotation.axes[:, :_MAX_AXES]
    ranks = range(min(2, len(values)), min(_NEIGHBOURS + 1, len(values)) + 1)
    return KDTree(features).query(features, list(ranks), eps=0.5)[1]


def synthetic_rows(
    values: Floats, weights: Doubles, encoding: Encoding, count: int, rng: np.random.Generator
) -> Doubles:
    """Make `count` rows, each from two neighbouring parent rows, after Buciluǎ et al. (2006).

    Half of them take each cell from one parent or the other, which suits grids, categories and
    missing values. In the others, the numbers scatter about the line between the parents.
    """
    parents = rng.permutation(len(values))[:_MAX_PARENTS]
    values, weights = values[parents].astype(np.float64), weights[parents]
    neighbours = _neighbours(values, encoding)
    picks = rng.choice(len(values), count, p=weights / weights.sum())
    first = values[picks]
    second = values[neighbours[picks, rng.integers(neighbours.shape[1], size=count)]]
    children = np.where(rng.random(first.shape) < 0.5, first, second)

    first, second, swapped = first[::2], second[::2], children[::2]
    along = rng.uniform(-0.25, 1.25, (len(first), 1)) + rng.normal(0, 0.5, first.shape)
    between = np.clip(first + along * (second - first), encoding.lows, encoding.highs)
    children[::2] = np.where((encoding.n_codes > 0) | np.isnan(between), swapped, between)
    return children
