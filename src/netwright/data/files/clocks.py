"""A recording's time column: finding it, and telling even steps from uneven ones and gaps."""

import re
from collections.abc import Collection
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import first_true
from netwright.core.errors import DataError
from netwright.core.models.spellings import folded
from netwright.core.text import CellError, counted, quoted
from netwright.data.files.calendars import DAY, holds_dates, timeline
from netwright.data.files.table import Table

SPLIT = "or split the recording in two there."
_TIME_NAME = re.compile(
    r"(t|time|time ?stamp|date|date ?time|seconds?)( ?[(\[/].*| (in )?([mµu]?s|sec|seconds|min|h))?"
)
# A name that only hints at a time, as "dead time" does too, needs times that always advance.
_TIME_HINT = re.compile(
    r"time|zeit|temps|tiempo|tempo|tijd|czas|время|时间|時間|elapsed|clock|stamp|epoch|millis|micros"
    r"|x value|(?<!/)\b(ts?|[mµu]?s|secs?|seconds?|min|minutes?|h|hours?|days?)\b"
    r"|^(years?|yr|quarter|month|week|period|datum)$"
)
_JITTER = 0.1  # Of a step.
_GAP = 1.5  # Steps.
_LONG_GAP = 10  # Of the longer steps in an uneven recording.
_CLOCK_STEPS = (60, 300, 600, 900, 1800, 3600, DAY, 7 * DAY)
_MAX_BRIDGED = 5  # The most consecutive lost samples over which inputs are interpolated.
_MAX_GROWTH = 4  # A series with its lost samples put back is at most so many times as long.
_MIN_ROWS = 20  # With fewer, any column may rise by chance.

Times = NDArray[np.float64]


def find(table: Table, taken: Collection[str]) -> str | None:
    """The free column that runs one way and is most like a time, by its name or its cells.

    Of several, such as a date and a time of day, it is the one that changes in the most rows.
    """
    found: dict[str, tuple[float, bool]] = {}
    faults = []
    for name in (name for name in table.frame.columns if name not in taken):
        words = folded(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name))
        is_named = _TIME_NAME.fullmatch(words) is not None
        if not (is_named or _TIME_HINT.search(words) or holds_dates(table.frame[name])):
            continue
        try:
            steps = np.diff(timeline(table, name).times)
        except DataError as error:
            if is_named and words != "t":  # T may be a temperature.
                faults.append(error)
            continue
        if _runs_one_way(steps) if is_named else _advances(steps):
            found[name] = (abs(np.nansum(np.sign(steps))), is_named)
    if faults and not found:
        raise faults[0]
    if found:
        return max(found, key=found.__getitem__)
    return _leading_time(table, taken) or _steady_column(table, taken)


def _runs_one_way(steps: Times) -> bool:
    signs = np.sign(steps)
    return bool(abs(np.nansum(signs)) > max(0.8 * np.nansum(np.abs(signs)), len(signs) / 100))


def _advances(steps: Times) -> bool:
    return bool(len(steps) >= _MIN_ROWS and (steps >= 0).all() and (steps > 0).mean() > 0.5)


def _leading_time(table: Table, taken: Collection[str]) -> str | None:
    """The first column after any count of rows, whatever its name, if it rises in even steps."""
    for name in takewhile(lambda name: name not in taken, table.frame.columns):
        try:
            times = timeline(table, name).times
        except DataError:
            return None
        steps = np.diff(times)
        if np.isnan(steps).all() or (steps == 1).mean() > 0.9:
            continue
        if not _advances(steps):
            return None
        if not _odd(steps).any() or _are_rounded(times, steps):
            return name
        raise DataError(
            f"{quoted(name)} rises in uneven steps, as a time may. If it is the time, give "
            f"`time={name}`; otherwise give `time=None`."
        )
    return None


def _steady_column(table: Table, taken: Collection[str]) -> str | None:
    """The only column, wherever it stands, that rises in even steps other than a count's."""
    numeric = (each for each in table.frame if each.name not in taken and each.dtype.is_numeric())
    steps = {each.name: np.diff(each.to_numpy().astype(np.float64)) for each in numeric}
    steady = [
        name
        for name, own in steps.items()
        if _advances(own) and not _odd(own).any() and (own != 1).any()
    ]
    return steady[0] if len(steady) == 1 else None


def _odd(steps: Times) -> NDArray[np.bool_]:
    usual = np.median(steps)
    return ~(np.abs(steps - usual) < _JITTER * usual)


def _slope(times: Times) -> float:
    return float(np.polyfit(np.arange(len(times)), times - times[0], 1)[0])


def _are_rounded(times: Times, steps: Times) -> bool:
    """Whether these are even times printed with too few digits, so two step sizes alternate."""
    places, resolution = np.arange(len(times)), np.ptp(steps)
    is_longer = steps > steps.min() + resolution / 2
    n_rarer = min(is_longer.sum(), (~is_longer).sum())
    if steps.min() < 0 or n_rarer < max(8, len(steps) / 100):
        return False
    if np.abs(steps - steps.min() - resolution * is_longer).max() > resolution / 20:
        return False
    return bool(np.ptp(times - times[0] - places * _slope(times)) < 1.1 * resolution)


class Spacing(NamedTuple):
    step: float | None  # Between the times, or if they are uneven, one to resample at.
    # The rest is None if the rows are even and none was lost.
    elapsed: Times | None = None  # Since the first row. Rows on an even grid are put right on it.
    is_gap: NDArray[np.bool_] | None = None  # Whether samples were lost in each step.
    is_on_grid: bool = True


def _check_gaps(steps: Times, is_gap: NDArray[np.bool_], name: str, *, has_inputs: bool) -> None:
    usual = float(np.median(steps))
    n_lost = np.where(is_gap, np.rint(steps / usual) - 1, 0)
    is_too_long = n_lost > _MAX_BRIDGED
    if not has_inputs:
        is_too_long &= (n_lost == n_lost.max()) & (n_lost.sum() > (_MAX_GROWTH - 1) * len(steps))
    if (at := first_true(is_too_long)) is not None:
        problem = (
            f"there is a gap in the recording: a time step of {steps[at]:g} where most are "
            f"{usual:g}, so about {counted(int(n_lost[at]), 'sample')} went missing. Fill the gap "
            f"in, {SPLIT}"
        )
        raise CellError(name, at + 1, problem)


def spacing(times: Times, name: str, *, has_inputs: bool) -> Spacing:
    """Work out the sample time and any gaps.

    A CellError is raised if the time goes back, or if a gap is too long to interpolate inputs over.
    """
    if (at := first_true(~np.isfinite(times))) is not None:
        raise CellError(name, at, f"the time is missing. Fill it in, {SPLIT}")
    if len(steps := np.diff(times)) == 0:
        return Spacing(None)
    usual, is_odd = float(np.median(steps)), _odd(steps)
    if not is_odd.any() or _are_rounded(times, steps):
        return Spacing(float(f"{_slope(times):.6g}"))
    if usual < 0:
        raise DataError(f"the times in {quoted(name)} run backwards. Put the earliest row first.")
    if (at := first_true(steps < 0)) is not None:
        raise CellError(
            name, at + 1, f"the time goes back by {-steps[at]:g}. Sort the rows, {SPLIT}"
        )
    counts = np.rint(steps / (usual or 1))
    is_on_grid = bool((np.abs(steps - counts * usual) < _JITTER * usual * counts**0.5).all())
    if usual == 0 or (
        not steps.all() and not _odd(steps[steps > 0] / counts[steps > 0].clip(1)).any()
    ):
        problem = "the time is uneven: it repeats that of the row before. Remove one of the two."
        raise CellError(name, int(np.argmax(steps == 0)) + 1, problem)
    is_regular = is_odd.mean() < 0.2
    if is_on_grid and (is_regular or not has_inputs):
        _check_gaps(steps, counts > 1, name, has_inputs=has_inputs)
        step = float(f"{steps.sum() / counts.sum():.6g}")
        return Spacing(step, step * np.append(0, counts.cumsum()), counts > 1)
    is_gap = steps > _LONG_GAP * np.quantile(steps, 0.9)
    if is_regular:  # A late sample is followed by an early one, and a lost one is not.
        is_gap = np.minimum(steps, steps + np.append(steps[1:], usual) - usual) >= _GAP * usual
    _check_gaps(steps, is_gap, name, has_inputs=has_inputs)
    # No fewer rows than there were, and bursts of close samples must not multiply them.
    mean = steps[~is_gap].mean()
    step = _rounded_step(float(np.clip(usual, mean / 4, mean)))
    return Spacing(step, times - times[0], is_gap, is_on_grid=False)


def _rounded_step(step: float) -> float:
    """A minute, hour or day if it is nearly one, so that seasons stay whole. Else two digits."""
    near = (each for each in _CLOCK_STEPS if abs(step / each - 1) < 0.03)
    return float(next(near, f"{step:.2g}"))
