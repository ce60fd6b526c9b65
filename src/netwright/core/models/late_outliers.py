"""Estimating a forecaster's state from a history whose last samples may include outliers.

A Kalman filter trusts every measurement. An outlier near the end would shift the level, and recur
in each season of the forecast. The effect of earlier outliers has faded by then.
"""

from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.networks.filtered_cell import State
from netwright.core.networks.system import System

_LATE_HORIZONS, _MIN_LATE = 3, 36
_MIN_ERRORS = 16  # Fewer do not show what is usual.
# An outlier exceeds 2.75 times the 90% quantile of the errors, which is 4.5σ for normal noise.
_QUANTILE, _OUTLYING = 0.9, 2.75
_MIN_THRESHOLD = 2.0  # In standard deviations. The model may expect more noise than there is.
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


def _thresholds(standardised_errors: Doubles) -> Doubles:
    """For each output, the standardised error beyond which a sample may be an outlier."""
    known = (each[~np.isnan(each)] for each in standardised_errors.T)
    usual = [np.quantile(k, _QUANTILE) if len(k) >= _MIN_ERRORS else np.inf for k in known]
    return np.maximum(_OUTLYING * np.array(usual), _MIN_THRESHOLD)


def filter_past_outliers(
    system: System, state: State, inputs: Doubles, measured: Doubles, horizon: int
) -> tuple[Doubles, State]:
    """Like `System.filter`, but drop a late outlier if that improves the predictions after it.

    A step to a new level is kept, since it helps those predictions. The very last measurement could
    be either, so its error is clipped to the threshold.
    """
    first = max(len(measured) - max(_LATE_HORIZONS * horizon, _MIN_LATE), 0)
    early = _run(system, state, inputs[:first], measured[:first])
    inputs, measured = inputs[first:], measured[first:].copy()
    late = _run(system, early.state, inputs, measured)
    thresholds = _thresholds(
        np.abs(np.vstack([each.errors / each.deviations for each in (early, late)]))
    )
    is_tried = np.isnan(measured)
    for _ in range(_MAX_SUSPECTS):
        excess = np.abs(late.errors) / late.deviations / thresholds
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
