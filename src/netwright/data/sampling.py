"""Where in a workspace to take measurements."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.core.errors import NetwrightError
from netwright.core.memory import require_memory
from netwright.core.options import Seed, as_floats, generator, require_choice, require_count

METHODS = ("regular", "random", "semi-random")


def sample_workspace(
    bounds: ArrayLike, per_axis: int | Sequence[int], method: str = "semi-random", rng: Seed = None
) -> NDArray[np.float64]:
    """Choose points in a box at which to take measurements.

    Parameters
    ----------
    bounds : array-like
        (low, high) for each axis.
    per_axis : int or sequence of int
        The number of grid steps along every axis, or along each. With any method, the number of
        points is their product.
    method : {"semi-random", "regular", "random"}
        "regular" gives the nodes of a grid, including its edges. "random" draws points uniformly.
        "semi-random" divides the box into cells, and draws one uniform point in each (stratified
        sampling).
    rng : int or Generator, optional
        The random seed.

    Returns
    -------
    ndarray
        The points, one in each row.
    """
    require_choice("method", method, METHODS)
    box = as_floats("bounds", bounds)
    is_box = box.ndim == 2 and box.shape[1] == 2 and box.size and np.isfinite(box).all()
    if not is_box or (box[:, 0] >= box[:, 1]).any():
        raise NetwrightError("bounds must be a finite (low, high) for each axis, with low < high.")
    counts = list(per_axis) if np.iterable(per_axis) else [per_axis] * len(box)
    if len(counts) != len(box):
        raise NetwrightError(f"per_axis needs one number, or one for each of {len(box)} axes.")
    for count in counts:
        require_count("per_axis", count)
    n_points = math.prod(map(int, counts))
    what = f"A sample of {n_points:,} points"
    require_memory(32 * min(n_points, 2**200) * len(box), what, "Lower `per_axis=`.")

    steps = np.array(counts)
    strides = n_points // np.cumprod(steps)
    cells = np.arange(n_points)[:, None] // strides % steps
    if method == "regular":
        fractions = np.where(steps > 1, cells / np.maximum(steps - 1, 1), 0.5)
    else:
        fractions = generator(rng).random(cells.shape)
        fractions = fractions if method == "random" else (cells + fractions) / steps
    return box[:, 0] * (1 - fractions) + box[:, 1] * fractions
