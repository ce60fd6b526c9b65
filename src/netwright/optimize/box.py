"""The bounds of a search, and the coordinates in which it moves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.options import as_floats

# Leaves room to add up many steps as long as the box without overflow.
_LARGEST_BOUND = 1e300
_VAST = 1e6  # A range is vast if its largest size is this many times its smallest, or 1.


@dataclass(frozen=True)
class Box:
    low: Doubles
    high: Doubles
    span: Doubles

    @classmethod
    def from_bounds(cls, bounds: Any) -> "Box":
        if isinstance(bounds, Bounds):
            bounds = np.column_stack([bounds.lb, bounds.ub])
        pairs = as_floats("bounds", bounds)
        if pairs.ndim != 2 or pairs.shape[1] != 2 or len(pairs) == 0:
            raise NetwrightError(
                "bounds must hold one (low, high) pair for each variable, such as "
                f"[(0, 1), (-5, 5)], but their shape is {pairs.shape}."
            )
        low, high = pairs.T.copy()
        usable = (low <= high) & (np.abs(pairs) <= _LARGEST_BOUND).all(axis=1)
        if not usable.all():
            index = int(np.argmin(usable))
            raise NetwrightError(
                f"bounds[{index}] is ({low[index]:g}, {high[index]:g}). Both must be finite "
                f"(within ±{_LARGEST_BOUND:g}), and the lower one comes first."
            )
        return cls(low, high, high - low)

    def clip(self, points: Doubles) -> Doubles:
        return np.minimum(np.maximum(points, self.low), self.high)

    def sample(self, count: int, rng: np.random.Generator) -> Doubles:
        return self.clip(self.low + self.span * rng.random((count, len(self.low))))

    def checked(self, x0: Any, count: int) -> Doubles:
        """The caller's own starting points as rows, for a search that starts from `count`."""
        if x0 is None:
            return np.empty((0, len(self.low)))
        given = np.atleast_2d(as_floats("x0", x0))
        if given.shape[1:] != self.low.shape:
            raise NetwrightError(
                f"x0 must be a point of {len(self.low)} numbers, or rows of such points, "
                f"but its shape is {np.shape(x0)}."
            )
        if len(given) > count:
            raise NetwrightError(
                f"x0 has {len(given)} points, but this search starts from {count}. "
                "Give fewer, or enlarge its population."
            )
        outside = np.argwhere(self.clip(given) != given)
        if len(outside):
            row, index = outside[0]
            raise NetwrightError(
                f"x0 has {given[row, index]:g} for variable {index}, outside its bounds "
                f"({self.low[index]:g}, {self.high[index]:g})."
            )
        return given


class Coordinates:
    """Where a search moves: in the variables themselves, unless their range is vast.

    A bound such as 1e20 often stands for "none", and the answer may then be of any size. Even steps
    would never resolve a small one, so such an axis is asinh(x) up to a knee, and straight beyond.
    The knee gives the two parts about the same length.
    """

    def __init__(self, bounds: Box) -> None:
        self.bounds = bounds
        largest = np.maximum(abs(bounds.low), abs(bounds.high))
        smallest = abs(bounds.clip(np.zeros_like(largest)))
        self._vast = np.flatnonzero(largest / _VAST > np.maximum(smallest, 1))
        self.are_compressed = len(self._vast) > 0
        self._knees = largest[self._vast] / np.arcsinh(largest[self._vast])
        low, high = self.of(bounds.low), self.of(bounds.high)
        self.box = Box(low, high, high - low)

    def of(self, variables: Doubles) -> Doubles:
        points, x = variables.copy(), variables[..., self._vast]
        inner = x.clip(-self._knees, self._knees)
        points[..., self._vast] = np.arcsinh(inner) + (x - inner) / self._knees
        return points

    def variables(self, points: Doubles) -> Doubles:
        if not self.are_compressed:
            return points
        variables, u, knees = points.copy(), points[..., self._vast], np.arcsinh(self._knees)
        inner = u.clip(-knees, knees)
        variables[..., self._vast] = np.sinh(inner) + (u - inner) * self._knees
        # Rounding must neither cross a bound nor stop short of it.
        variables = np.where(points == self.box.low, self.bounds.low, variables)
        return self.bounds.clip(np.where(points == self.box.high, self.bounds.high, variables))
