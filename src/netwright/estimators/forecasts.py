"""A forecast as a table, with its bands and with the times that follow those of the series."""

from typing import Any

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.errors import DataError
from netwright.core.models.dynamic import DynamicModel
from netwright.core.options import require_count
from netwright.core.text import unused_name
from netwright.data import dated


def named_columns(
    model: DynamicModel, outputs: Any, bounds: tuple[Any, Any] | None = None
) -> dict[str, Any]:
    """Each output, and then any bounds. No bound takes the name of an output."""
    parts = {"": outputs} | (dict(zip(("_low", "_high"), bounds, strict=True)) if bounds else {})
    columns: dict[str, Any] = {}
    for ending, part in parts.items():
        for name, column in zip(model.target_names, part.reshape(len(part), -1).T, strict=True):
            columns[unused_name(name, columns, ending or "_")] = column
    return columns


def forecast_columns(
    model: DynamicModel, u: Any, y: Any, coverage: float | None
) -> dict[str, Doubles]:
    """For the samples of `u` after those of `y`."""
    measured = model.read_measured(y, gaps=True)
    inputs = model.inputs.read(u)
    state, later = model.initial_state(inputs[: len(measured)], measured), inputs[len(measured) :]
    bounds = None
    if coverage is not None:
        bounds = model.simulate_interval(later, None, coverage, state=state)
    return named_columns(model, model.simulate(later, state=state), bounds)


def _later_index(index: Any, times: Any, count: int) -> Any:
    import pandas as pd

    if isinstance(index, pd.PeriodIndex):
        return pd.period_range(index[-1] + 1, periods=count, name=index.name)
    if isinstance(index, pd.TimedeltaIndex):
        return pd.to_timedelta(times.to_numpy(), "s").rename(index.name)
    if isinstance(index, pd.DatetimeIndex):
        later = pd.DatetimeIndex(times.to_numpy(), name=index.name).as_unit(index.unit)
        if index.tz is None or dated.goes_by_the_wall_clock(index):
            return later.tz_localize(index.tz, nonexistent="shift_forward")
        return later.tz_localize("UTC").tz_convert(index.tz)
    steps = np.diff(index) if index.dtype.kind in "iuf" else np.zeros(1)
    if len(steps) and steps.min() > 0 and np.ptp(steps) <= 0.1 * steps.mean():  # Years, or rows.
        step = steps[0] if index.dtype.kind != "f" else steps.mean()
        return pd.Index(index[-1] + step * np.arange(1, count + 1), name=index.name)
    return pd.RangeIndex(len(index), len(index) + count)


def forecast(model: DynamicModel, y: Any, steps: int, u: Any, coverage: float | None) -> Any:
    """See `DynamicEstimator.forecast`."""
    require_count("steps", steps)
    index, (values, times) = dated.index_of(y), dated.split_off_times(y)
    measured, later = model.outputs.read(values, gaps=True), None
    if times is not None and len(times) > 1:
        recording = dated.recording_of(None, measured, times, model.sample_time)
        model.check_sample_time(recording.sample_time)
        if recording.resampling and model.inputs.names:
            raise DataError("the times of y are uneven. With inputs, give a row for every sample.")
        assert recording.y is not None
        measured, later = recording.y.to_numpy(), recording.later_times(steps)
    count = len(measured) + steps
    inputs = model.inputs.read(count if u is None and not model.inputs.names else u)
    if len(inputs) != count:
        raise DataError(
            f"u has {len(inputs):,} samples, and needs {count:,}: those of y, and then the steps"
        )
    columns = forecast_columns(model, inputs, measured, coverage)
    has_date_column = values is not y
    if has_date_column and later is not None:
        columns = {later.name: later.to_numpy()} | columns
    if index is None:
        import polars as pl

        return pl.DataFrame(columns)
    import pandas as pd

    return pd.DataFrame(columns, None if has_date_column else _later_index(index, later, steps))
