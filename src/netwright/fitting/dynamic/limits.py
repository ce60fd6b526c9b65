"""The values at which outputs saturate, as a full tank or a sensor at the end of its range does."""

from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.networks.warp import Warp
from netwright.core.text import quoted
from netwright.fitting.dynamic.measurements import Measurements

_MIN_SAMPLES, _MIN_SHARE, _MIN_VISITS, _MIN_LEVELS = 8, 0.01, 2, 20
_PILED = 3  # A limit has this many times the samples of the next level, unlike a rounded value.
_ABRUPT = 0.2  # Of the output's usual step.
_VARYING = 0.05  # Of an input's standard deviation.


def _ceiling(inputs: Doubles, values: Doubles) -> float:
    """The largest value if the output runs into it, and stays there while the inputs move.

    An output that merely settles there, under the largest input, would go on under a larger one.
    """
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) < _MIN_LEVELS:
        return np.inf
    if counts[-1] < max(_MIN_SAMPLES, _MIN_SHARE * counts.sum(), _PILED * counts[-2]):
        return np.inf
    is_there, steps = values == levels[-1], np.diff(values)
    arrivals = steps[is_there[1:] & (steps > 0)]
    if len(arrivals) < _MIN_VISITS or np.median(arrivals) < _ABRUPT * np.nanmean(np.abs(steps)):
        return np.inf
    low, high = np.quantile(inputs[is_there], [0.25, 0.75], axis=0)
    return float(levels[-1]) if (high - low > _VARYING * inputs.std(axis=0)).any() else np.inf


def with_limits(data: Measurements) -> Measurements:
    """The measurements with any limits at which their outputs saturate, and a note on each."""
    if not data.inputs.names:
        return data
    floors, ceilings = (
        [sign * _ceiling(data.u, sign * values) for values in data.y.T] for sign in (-1, 1)
    )
    notes = [
        f"{quoted(name)} saturates at {limit:g}, so the model never gives {beyond}."
        for beyond, limits in (("less", floors), ("more", ceilings))
        for name, limit in zip(data.output_names, limits, strict=True)
        if np.isfinite(limit)
    ]
    if not notes:
        return data
    return replace(data, limits=np.array([floors, ceilings]), notes=(*data.notes, *notes))


def limiting_warps(data: Measurements) -> tuple[Warp, ...]:
    """For each output, a warp that does nothing but clip at its limits."""
    if data.limits is None:
        return ()
    ranges = np.nanquantile(data.y, [0, 1], axis=0).T
    return tuple(
        Warp(ends, ends, *(float(each) if np.isfinite(each) else None for each in limits))
        for ends, limits in zip(np.ascontiguousarray(ranges), data.limits.T, strict=True)
    )
