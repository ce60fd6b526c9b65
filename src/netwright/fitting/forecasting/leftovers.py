"""Whether an output has a season that its inputs do not account for."""

import numpy as np

from netwright.core.errors import DataError, DivergenceError
from netwright.core.models.dynamic import DynamicModel
from netwright.fitting.dynamic.measurements import Measurements
from netwright.fitting.forecasting.fit import recordings_of
from netwright.fitting.forecasting.seasons import filled, find_seasons, without_season

_MAX_SAMPLES, _MIN_CYCLES = 20_000, 4
_MIN_SHARE = 0.25  # Of the variance of the errors' changes.
_REPEATS = 0.05  # An input repeats if its change over a period has under this of its variance.


def has_seasons_left(plant: DynamicModel, data: Measurements) -> bool:
    """Whether the model's errors are seasonal, at a period with which the inputs do not repeat."""
    longest = max(recordings_of(data), key=lambda each: len(each.outputs))
    inputs, outputs = (part[-_MAX_SAMPLES:] for part in longest)
    try:
        run = plant.free_run(inputs, outputs)
    except (DataError, DivergenceError):
        return False
    for errors in (outputs - run.outputs.reshape(outputs.shape))[run.warmup :].T:
        if np.isfinite(errors).sum() < 2 * _MIN_CYCLES:
            continue
        changes = rest = np.diff(filled(errors))
        for season in find_seasons(errors):
            lag = round(season)
            repeats = np.var(inputs[lag:] - inputs[:-lag], axis=0) < _REPEATS * inputs.var(axis=0)
            if len(errors) >= _MIN_CYCLES * season and not repeats.all():
                rest = without_season(rest, season)
        if rest.var() < (1 - _MIN_SHARE) * changes.var():
            return True
    return False
