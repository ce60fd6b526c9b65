"""The signals of a dynamic model: their names, how they are read, and their sample time."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.core.arrays import Doubles

MONTH = 365.2425 * 86_400 / 12  # The sample time of monthly dates, in seconds.
_SAME_SAMPLE_TIME = 0.01


def are_same_rate(sample_time: float, other: float) -> bool:
    return abs(sample_time / other - 1) <= _SAME_SAMPLE_TIME


@dataclass(frozen=True)
class Channels:
    """The inputs of a dynamic model, or its outputs."""

    role: str  # "u" or "y"
    names: tuple[str, ...]
    named: bool  # Whether columns are matched by name, and not by position.

    def read(self, signals: Any, n_samples: int | None = None, *, gaps: bool = False) -> Doubles:
        """A row for each sample. With no channels, `signals` may be None or a number of samples."""
        from netwright.data.signals import read_signals

        return read_signals(self, signals, n_samples, gaps=gaps)

    def read_sample(self, sample: Any, *, gaps: bool = False) -> Doubles:
        """One sample as a row. A mapping, or a row of a frame, is matched by name."""
        from netwright.data.signals import read_sample

        return read_sample(self, sample, gaps=gaps)


def plain_numbers(sample: Any, count: int) -> list[float] | None:
    """The fast path for a control loop: the sample if it is `count` finite numbers, else None."""
    if isinstance(sample, float | int):
        sample = (sample,)
    elif type(sample) is np.ndarray and sample.ndim == 1:
        sample = sample.tolist()
    elif sample is None:
        sample = ()
    elif not isinstance(sample, list | tuple):
        return None
    numbers = [each for each in sample if isinstance(each, float | int) and math.isfinite(each)]
    return numbers if len(numbers) == len(sample) == count else None
