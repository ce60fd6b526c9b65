"""What each class's windows looked like in training, by a few statistics of each channel.

A new kind of vibration may keep every sample within the training range. It still differs from the
class that it is taken for in its level, its shocks, or how fast it changes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.models.model import require_agreement
from netwright.core.models.storage import Json, TensorStore

# A share of the training range. Of a window's many samples, one often lies a little beyond it.
SAMPLE_MARGIN = 0.2
_LAGS = (1, 2, 4, 8, 16)
_TAIL = 0.01  # The share left out at each end, so that a few mislabelled windows widen nothing.
_RANGE_MARGIN, _SIZE_MARGIN = 0.5, 0.2
_LEVEL_SIZES = 3  # A mean drifts with tilt and warmth, which few recordings show little of.
_MAX_CELLS = 2**20  # Of the windows that are looked at for one class.


def lags_for(length: int) -> list[int]:
    return [lag for lag in _LAGS if 2 * lag <= length]


def window_statistics(values: Floats, n_channels: int) -> Doubles:
    """By window, channel and statistic. They are NaN for a channel with a missing sample.

    The statistics are the mean, the largest |x[t] - x[t-1]|, and then the mean |x[t] - x[t-lag]|
    for each lag. They need no multiplication, so a small chip can afford them.
    """
    length = values.shape[1] // n_channels
    samples = np.ascontiguousarray(values.reshape(-1, length, n_channels).transpose(0, 2, 1))
    with np.errstate(over="ignore", invalid="ignore"):
        found = [samples.mean(axis=2, dtype=np.float64), abs(np.diff(samples)).max(axis=2)]
        for lag in lags_for(length):
            found.append(abs(samples[..., lag:] - samples[..., :-lag]).mean(axis=2))
    return np.stack(found, axis=2)


@dataclass(frozen=True, eq=False)
class WindowRanges:
    """The bounds of `window_statistics`, by class, channel and statistic.

    Where a class had no complete window, the lows are +inf and the highs are -inf.
    """

    lows: Doubles
    highs: Doubles

    @classmethod
    def of(cls, values: Floats, labels: Indices, n_classes: int, n_channels: int) -> Self:
        shape = (n_classes, *window_statistics(values[:0], n_channels).shape[1:])
        lows, highs = np.full(shape, np.inf), np.full(shape, -np.inf)
        for label in np.unique(labels):
            rows = np.flatnonzero(labels == label)
            rows = rows[:: len(rows) * values.shape[1] // _MAX_CELLS + 1]
            statistics = window_statistics(values[rows], n_channels)
            for channel, own in enumerate(statistics.swapaxes(0, 1)):
                if len(complete := own[np.isfinite(own).all(axis=1)]):
                    lows[label, channel], highs[label, channel] = _bounds(complete)
        return cls(lows, highs)

    def joined(self, other: Self) -> Self:
        return type(self)(np.minimum(self.lows, other.lows), np.maximum(self.highs, other.highs))

    def outside(self, values: Floats, classes: Indices) -> NDArray[np.bool_]:
        """Which windows are unlike those of the class that each is taken for."""
        statistics = window_statistics(values, self.lows.shape[1])
        is_beyond = (statistics < self.lows[classes]) | (statistics > self.highs[classes])
        return np.asarray(is_beyond.any(axis=(1, 2)))

    def to_json(self, tensors: TensorStore) -> Json:
        return {"lows": tensors.put(self.lows), "highs": tensors.put(self.highs)}

    @classmethod
    def from_json(cls, data: Json, tensors: TensorStore, n_classes: int, n_columns: int) -> Self:
        lows, highs = (tensors.get(data[side], finite=False) for side in ("lows", "highs"))
        _, n_channels, _ = lows.shape
        require_agreement(0 < 2 * n_channels <= n_columns and not n_columns % n_channels, "windows")
        shape = window_statistics(np.empty((0, n_columns)), n_channels).shape[1:]
        require_agreement(lows.shape == highs.shape == (n_classes, *shape), "windows")
        require_agreement(not np.isnan([lows, highs]).any(), "windows")
        return cls(lows, highs)


def _bounds(statistics: Doubles) -> tuple[Doubles, Doubles]:
    """Of one class and channel, with room for a new recording to differ a little."""
    lows, highs = np.quantile(statistics, [_TAIL, 1 - _TAIL], axis=0)
    _, largest_step, *changes = highs
    # Near the period of a wave the change is small, and hangs on the speed. So a lag gets the room
    # of the shorter ones.
    sizes = np.r_[_LEVEL_SIZES * max(changes), largest_step, np.maximum.accumulate(changes)]
    margins = _RANGE_MARGIN * (highs - lows) + _SIZE_MARGIN * sizes
    return lows - margins, highs + margins
