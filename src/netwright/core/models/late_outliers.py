"""Finding a forecaster's state from a past whose last samples may hold outliers.

A Kalman filter believes every measurement. An outlier near the end would move the level, and come
back in each season of the forecast. Earlier ones have faded by then.
"""

from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.networks.filtered_cell import State
from netwright.core.networks.system import System

_LATE_HORIZONS, _MIN_LATE = 3, 36
_MIN_ERRORS = 16  # Fewer do not show what is usual.
_USUAL_SHARE, _OUTLYING = 0.9, 2.75  # Times that quantile: 4.5 deviations of normal noise.
_MIN_BAR = 2.0  # Deviations. The model may expect more noise than this past has.
_MAX_SUSPECTS = 4  # Each costs a run of the filter over the late samples.


class _Run(NamedTuple):
    """On the scale of the warps, with a row for each sample."""

    expected: Doubles
    errors: Doubles
    deviations: Doubles
    state: State


def _run(system: System, state: State, inputs: Doubles, measured: Doubles) -> _Run:
    result = system.follow(state, inputs, measured)
    expected, deviations = system.mixed(result)
    return _Run(expected, system.warped(measured) - expected, deviations, result.estimate)


def _bars(surprises: Doubles) -> Doubles:
    """For each output, the error in deviations beyond which a sample is suspect."""
    known = (each[~np.isnan(each)] for each in surprises.T)
    usual = [np.quantile(k, _USUAL_SHARE) if len(k) >= _MIN_ERRORS else np.inf for k in known]
    return np.maximum(_OUTLYING * np.array(usual), _MIN_BAR)


def filter_past_outliers(
    system: System, state: State, inputs: Doubles, measured: Doubles, horizon: int
) -> tuple[Doubles, State]:
    """`System.filter`, without the late samples that were far off and misled it about later ones.

    A step to a new level stays, since it helps with them. The very last measurement may be either,
    so it is believed only as far as the bar.
    """
    first = max(len(measured) - max(_LATE_HORIZONS * horizon, _MIN_LATE), 0)
    early = _run(system, state, inputs[:first], measured[:first])
    inputs, measured = inputs[first:], measured[first:].copy()
    late = _run(system, early.state, inputs, measured)
    bars = _bars(np.abs(np.vstack([each.errors / each.deviations for each in (early, late)])))
    is_tried = np.isnan(measured)
    for _ in range(_MAX_SUSPECTS):
        excess = np.abs(late.errors) / late.deviations / bars
        suspicion = np.where(is_tried, 0, excess)
        if not (suspicion > 1).any():
            break
        sample, output = at = np.unravel_index(suspicion.argmax(), suspicion.shape)
        is_tried[at], mended, later = True, measured.copy(), np.s_[sample + 1 :, output]
        is_last = np.isnan(measured[later]).all()
        if is_last and sample and excess[sample - 1, output] > 1:
            continue  # Two in a row are a change.
        believed = late.expected[sample] + late.errors[sample] / excess[at]
        mended[at] = system.unwarped(believed)[output] if is_last else np.nan
        trial = _run(system, early.state, inputs, mended)
        if is_last or np.nansum(trial.errors[later] ** 2) < np.nansum(late.errors[later] ** 2):
            measured, late = mended, trial
    return system.unwarped(np.vstack([early.expected, late.expected])), late.state
