"""A recording's time column: finding it, and checking that its steps are even."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netwright.base.errors import DataError
from netwright.data import dates, names, numbers
from netwright.data.messages import CellError, counted, quoted
from netwright.data.table import Table

SPLIT = "or split the recording in two there."
_TIME_NAME = re.compile(
    r"(t|time|time ?stamp|date|date ?time|seconds?)( ?[(\[/].*| (in )?([mµu]?s|sec|seconds|min|h))?"
)
_DAY = 86_400
_JITTER = 0.1  # Of a step.
_GAP = 1.5  # Steps.

Times = NDArray[np.float64]


def read_times(table: Table, name: str) -> Times:
    """Numbers as they are, and dates or times of day in seconds. NaN is an empty cell."""
    column = table.frame[name]
    if column.dtype == pl.Duration:
        return column.dt.total_nanoseconds().to_numpy() / 1e9
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).to_numpy()
    column = column.cast(pl.String)
    if not (dates.may_hold_dates(column) and dates.are_dates(column)):
        return numbers.read(column, table.notation)[0].to_numpy()
    seconds = _DAY * dates.read(column)[0].to_numpy()
    is_clock = seconds.max() < _DAY  # With no date, midnight starts again from zero.
    return np.round(np.unwrap(seconds, period=_DAY) if is_clock else seconds, 5)


def find(table: Table, taken: Collection[str]) -> str | None:
    """The first free column that is named like a time and runs one way. T may be a temperature."""
    for name in table.frame.columns:
        if name not in taken and _TIME_NAME.fullmatch(names.folded(name.replace("_", " "))):
            try:
                signs = np.sign(np.diff(read_times(table, name)))
            except DataError:
                if names.folded(name) == "t":
                    continue
                raise
            if abs(np.nansum(signs)) > max(0.8 * np.nansum(np.abs(signs)), len(signs) / 100):
                return name
    return None


def _slope(times: Times) -> float:
    return float(np.polyfit(np.arange(len(times)), times - times[0], 1)[0])


def _are_rounded(times: Times, steps: Times) -> bool:
    """Whether these are even times written with too few digits: two steps, in a regular mix."""
    places, resolution = np.arange(len(times)), np.ptp(steps)
    is_longer = steps > steps.min() + resolution / 2
    n_rarer = min(is_longer.sum(), (~is_longer).sum())
    if steps.min() < 0 or n_rarer < max(8, len(steps) / 100):
        return False
    if np.abs(steps - steps.min() - resolution * is_longer).max() > resolution / 20:
        return False
    return bool(np.ptp(times - times[0] - places * _slope(times)) < 1.1 * resolution)


def sample_time(times: Times, name: str) -> float | None:
    """The step between the times. Gaps and uneven steps are a CellError."""
    for position in np.flatnonzero(~np.isfinite(times))[:1]:
        raise CellError(name, int(position), f"the time is missing. Fill it in, {SPLIT}")
    if len(steps := np.diff(times)) == 0:
        return None
    usual = float(np.median(steps))
    is_odd = ~(np.abs(steps - usual) < _JITTER * usual)
    if not is_odd.any() or _are_rounded(times, steps):
        return float(f"{_slope(times):.6g}")
    if usual < 0:
        raise DataError(f"the times in {quoted(name)} run backwards. Put the earliest row first.")
    at = int(np.argmax(steps < 0) if (steps < 0).any() else np.argmax(is_odd))
    step = steps[at]
    if step < 0:
        problem = f"the time goes back by {-step:g}. Sort the rows, {SPLIT}"
    elif step == 0:
        problem = "the time is uneven: it repeats that of the row before. Remove one of the two."
    elif (steps[is_odd] >= _GAP * usual).all() and is_odd.mean() < 0.2:
        lost = counted(round(step / usual) - 1, "sample")
        problem = (
            f"there is a gap in the recording: a time step of {step:g} where most are {usual:g}, "
            f"so about {lost} went missing. Fill the gap in, {SPLIT}"
        )
    else:
        problem = (
            f"the time is uneven: a step of {step:g} where the median is {usual:g}. Resample the "
            "recording at an even rate."
        )
    raise CellError(name, at + 1, problem)
