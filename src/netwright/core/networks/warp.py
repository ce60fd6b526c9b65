"""The transform under which an output is modelled, such as a logarithm, and its limits."""

import bisect
import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.models.storage import Json, TensorStore


def _along(values: Doubles, knots: Doubles, heights: Doubles) -> Doubles:
    piece = np.searchsorted(knots[1:-1], values)
    slopes = np.diff(heights) / np.diff(knots)
    return heights[piece] + slopes[piece] * (values - knots[piece])


def _along_one(value: float, knots: list[float], heights: list[float]) -> float:
    piece = bisect.bisect_left(knots, value, 1, len(knots) - 1) - 1
    slope = (heights[piece + 1] - heights[piece]) / (knots[piece + 1] - knots[piece])
    return heights[piece] + slope * (value - knots[piece])


@dataclass(frozen=True, eq=False)
class Warp:
    """An increasing piecewise-linear function, which is extended linearly at both ends.

    Both it and its inverse can be written as a layer of ReLU units. The linear ends keep a trend
    from growing exponentially for ever.
    """

    knots: Doubles  # In the output's units.
    heights: Doubles
    floor: float | None = None  # The lowest possible output.
    ceiling: float | None = None  # The highest possible output.

    def __post_init__(self) -> None:
        is_line = self.knots.shape == self.heights.shape and self.knots.ndim == 1
        if not (
            is_line and len(self.knots) > 1 and (np.diff([self.knots, self.heights]) > 0).all()
        ):
            raise NetwrightError("The scale of a dynamic model's output must rise.")

    def forward(self, outputs: Doubles) -> Doubles:
        return _along(outputs, self.knots, self.heights)

    def back(self, warped: Doubles) -> Doubles:
        return self.clipped(_along(warped, self.heights, self.knots))

    def clipped(self, outputs: Doubles) -> Doubles:
        return outputs.clip(*self._limits)

    @functools.cached_property
    def _limits(self) -> tuple[float, float]:
        floor, ceiling = self.floor, self.ceiling
        return -np.inf if floor is None else floor, np.inf if ceiling is None else ceiling

    def back_as_line(self) -> tuple[Doubles, Doubles]:
        """The knots and heights of `back`, with a level piece at each limit."""
        floor, ceiling = self._limits
        outputs = self.knots[(floor < self.knots) & (self.knots < ceiling)]
        # A knot beyond each end keeps the slope there, or with a limit makes the level piece.
        span = self.knots[-1] - self.knots[0]
        lows = [self.knots[0] - span] if self.floor is None else [floor - span, floor]
        highs = [self.knots[-1] + span] if self.ceiling is None else [ceiling, ceiling + span]
        outputs = np.concatenate([lows, outputs, highs])
        return self.forward(outputs), self.clipped(outputs)

    def forward_one(self, output: float) -> float:
        """`forward` of one number, without the delay of arrays."""
        return _along_one(output, *self._lists)

    def back_one(self, warped: float) -> float:
        floor, ceiling = self._limits
        return min(max(_along_one(warped, *self._lists[::-1]), floor), ceiling)

    @functools.cached_property
    def _lists(self) -> tuple[list[float], list[float]]:
        return self.knots.tolist(), self.heights.tolist()

    def slopes(self, outputs: Doubles) -> Doubles:
        """The derivative of `forward` at these outputs."""
        pieces = np.searchsorted(self.knots[1:-1], outputs)
        return (np.diff(self.heights) / np.diff(self.knots))[pieces]

    def rescaled(self, centre: float, scale: float) -> Self:
        """For outputs and results that are both (value − centre)/scale."""
        limits = (None if x is None else (x - centre) / scale for x in (self.floor, self.ceiling))
        return type(self)((self.knots - centre) / scale, (self.heights - centre) / scale, *limits)

    def to_json(self, tensors: TensorStore) -> Json:
        knots, heights = tensors.put(self.knots), tensors.put(self.heights)
        return {"knots": knots, "heights": heights, "floor": self.floor, "ceiling": self.ceiling}

    @classmethod
    def from_json(cls, data: Json, tensors: TensorStore) -> Self:
        limits = (None if data[key] is None else float(data[key]) for key in ("floor", "ceiling"))
        return cls(tensors.get(data["knots"]), tensors.get(data["heights"]), *limits)
