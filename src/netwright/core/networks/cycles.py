"""Calendar cycles, and the sine and cosine features that encode a date's place in each."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from netwright.core.arrays import Doubles

CycleName = Literal["hour", "weekday", "season"]
Cycle = tuple[CycleName, int]  # With its number of harmonics.
# In days. Each is exact in binary, so a remainder is exact however late the date.
PERIODS: dict[CycleName, float] = {"hour": 1.0, "weekday": 7.0, "season": 365.25}


def waves_for(cycles: Sequence[Sequence[Cycle]]) -> Doubles | None:
    """A cosine and a sine for each harmonic of each column's cycles, as `Encoding.waves`."""
    waves = [
        (column, PERIODS[name], harmonic, phase)
        for column, own in enumerate(cycles)
        for name, n_harmonics in own
        for harmonic in range(1, n_harmonics + 1)
        for phase in (0, 0.75)
    ]
    return np.array(waves, np.float64) if waves else None


def angles(waves: Doubles, days: Doubles) -> Doubles:
    """In radians, given rows with the date that each wave reads."""
    _, periods, harmonics, phases = waves.T
    return 2 * np.pi * (days % periods / periods * harmonics + phases)


def whole_period(cycles: Sequence[Cycle]) -> float:
    """The days after which all the cycles nearly repeat together, or 0 if there are none."""
    longest = max((PERIODS[name] for name, _ in cycles), default=0.0)
    return longest if longest <= 7 else longest // 7 * 7
