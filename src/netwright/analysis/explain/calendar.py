"""Dates as text, and moved through the calendar so that a curve shows one effect at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from netwright.core.arrays import Doubles, Floats
from netwright.core.networks.cycles import PERIODS, Cycle, CycleName

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_FIRST_WEEKDAY = _WEEKDAYS.index("Thursday")  # 1 January 1970, which is day 0.
_ROUNDING = 1e-6  # Days, by which a whole hour may fall short.


def date_text(days: float) -> str:
    """Write days since 1970 as an ISO date, with the time of day unless it is midnight."""
    return str(np.datetime_as_string(np.datetime64(round(days * 86_400), "s"), "auto"))


def near(dates: Doubles, days: Doubles, cycles: Sequence[Cycle]) -> Doubles:
    """For each date and row, the nearest time with the row's own hour and, if used, weekday."""
    period = max((PERIODS[name] for name, _ in cycles if name != "season"), default=1)
    return days + period * np.rint((dates.reshape(len(dates), -1) - days) / period)


def through(
    name: CycleName, days: Doubles, seen: Floats, ends: Doubles
) -> tuple[str, list[Any], Doubles]:
    """Return the kind of curve for a cycle, its points, and the rows' times at each point.

    Only the hours and weekdays that occur in `seen` become points. Months are taken from between
    the two `ends`.
    """
    seen = np.append(seen[~np.isnan(seen)], days) + _ROUNDING
    if name == "hour":
        hours = np.unique(seen % 1 * 24 // 1)
        return "number", hours.tolist(), np.floor(days + _ROUNDING) + hours[:, None] / 24
    if name == "weekday":
        weekdays = np.unique(_weekday(seen))
        moved = days + weekdays[:, None] - _weekday(days + _ROUNDING)
        return "category", [_WEEKDAYS[at] for at in weekdays], moved
    year = PERIODS[name]
    middles = days // year * year + (np.arange(12)[:, None] + 0.5) * year / 12
    middles += year * (middles < ends[0]) - year * (middles > ends[1])
    return "category", list(_MONTHS), near(middles, days, [("weekday", 1)])


def _weekday(days: Floats) -> np.ndarray:
    return ((days + _FIRST_WEEKDAY) % 7).astype(np.intp)
