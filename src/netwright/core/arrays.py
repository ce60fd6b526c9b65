"""Type aliases for arrays, and a helper that finds the first flagged element."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[Any]  # float32 or float64, as the network's weights are.
Doubles = NDArray[np.float64]
Indices = NDArray[np.intp]


def first_true(flags: ArrayLike) -> int | None:
    """The position of the first true flag, such as that of the first faulty row, if any is."""
    positions = np.flatnonzero(flags)
    return int(positions[0]) if len(positions) else None
