"""Time zones with daylight saving time, whose offset from UTC changes during the year."""

import numpy as np
import polars as pl

from netwright.core.arrays import Doubles
from netwright.core.errors import DataError
from netwright.core.text import quoted

_MICROSECONDS_A_DAY = 86_400_000_000
# One for each pair of offsets and rule for changing them that is in wide use.
_USUAL = (
    *("Europe/London", "Europe/Berlin", "Europe/Helsinki", "Atlantic/Azores", "Asia/Jerusalem"),
    *("America/St_Johns", "America/Halifax", "America/New_York", "America/Chicago"),
    *("America/Denver", "America/Los_Angeles", "America/Anchorage", "America/Santiago"),
    *("Australia/Adelaide", "Australia/Sydney", "Pacific/Auckland", "Africa/Cairo"),
)


def is_known(zone: str) -> bool:
    """Whether it is a name such as Europe/Paris, and not an offset or some library's own label."""
    try:
        pl.Series(dtype=pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    except pl.exceptions.PolarsError:
        return False
    return zone[0].isalpha()


def offsets(days: Doubles, zone: str) -> Doubles:
    """By how many days the zone's clocks are ahead at these times, which are in UTC."""
    if not is_known(zone):
        raise DataError(f"The time zone {quoted(zone)} is unknown.")
    ticks = pl.Series(np.rint(days * _MICROSECONDS_A_DAY), nan_to_null=True)
    moments = ticks.cast(pl.Int64, strict=False).cast(pl.Datetime("us", "UTC"))
    local = moments.dt.convert_time_zone(zone).dt
    ahead = local.base_utc_offset() + local.dst_offset()
    return ahead.dt.total_seconds().fill_null(0).to_numpy() / 86_400


def changes_clocks(days: Doubles, zone: str) -> bool:
    """Whether the zone is known, and changes its clocks within a year of the last time."""
    if np.isnan(days).all() or not is_known(zone):
        return False
    return bool(np.ptp(offsets(np.nanmax(days) + np.arange(-365.0, 365, 30), zone)))


def with_these_offsets(days: Doubles, given: Doubles) -> str:
    """Find a common zone with these UTC offsets at these times. "" if constant or unmatched."""
    if not len(given) or not np.ptp(given):
        return ""
    step = len(days) // 5000 + 1
    fitting = (zone for zone in _USUAL if np.allclose(offsets(days[::step], zone), given[::step]))
    return next(fitting, "")
