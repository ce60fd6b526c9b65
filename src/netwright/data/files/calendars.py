"""A time column as numbers that rise evenly if its cells do, and the times that come after it.

Months differ in length, and working days skip weekends. Both are counted, and then spaced evenly.
"""

import calendar
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.models.channels import MONTH
from netwright.data.files.table import Table
from netwright.data.parsing import dates, numbers

DAY = 86_400
_NAMES = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_YEAR, _NAMED = r"(?P<year>[12]\d{3})", rf"(?P<name>{_NAMES})[a-z]*\.?"
_PERIODS = (
    rf"{_YEAR}(?:[-/]| ?m)(?P<month>0?[1-9]|1[0-2])",
    rf"(?P<month>0?[1-9]|1[0-2])[-/]{_YEAR}",
    rf"{_YEAR}[- /]{_NAMED}",
    rf"{_NAMED}[- /]{_YEAR}",
    rf"{_YEAR}[- /]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[- /]?{_YEAR}",
)
_ZONE = r"(?i):\d\d(\.\d+)?\s*(z|utc|gmt|[-+]\d\d:?\d\d)$"
_MIN_WORKING_DAYS = 15

Moments = NDArray[np.datetime64]


@dataclass(frozen=True)
class Timeline:
    """Dates and clocks count in seconds. NaN is an empty cell."""

    times: Doubles
    cells_at: Callable[[Doubles], pl.Series]  # For other times, in the column's own kind.
    # The same as dates, if the cells are not: periods, packed numbers, or times of day.
    moments_at: Callable[[Doubles], Moments] | None = None


def _numbers(times: Doubles) -> Timeline:
    is_whole = bool((times % 1 == 0).all())

    def cells_at(later: Doubles) -> pl.Series:
        if is_whole and np.allclose(later, later.round(), rtol=0, atol=1e-3):
            return pl.Series(later.round().astype(np.int64))
        step = abs(times[-1] - times[0]) / len(times) or 1.0
        return pl.Series(later.round(4 - int(np.floor(np.log10(step)))))

    return Timeline(times, cells_at)


def _months(counts: Doubles, write: Callable[[int, int], object]) -> Timeline:
    """`counts` are months since the year 0 began. `write` gets a year, and a month from 1."""

    def cells_at(later: Doubles) -> pl.Series:
        months = np.rint(later / MONTH).astype(int).tolist()
        return pl.Series([write(each // 12, each % 12 + 1) for each in months])

    def moments_at(later: Doubles) -> Moments:
        return np.datetime64("0000-01") + np.rint(later / MONTH).astype(int)

    return Timeline(counts * MONTH, cells_at, moments_at)


def _periods(text: pl.Series) -> Timeline | None:
    """Months or quarters without a day, such as 2024-03, Mar 2024 or 2024 Q1."""
    cells = text.str.strip_chars().str.to_lowercase()
    first = cells.drop_nulls().first()
    pattern = next((each for each in _PERIODS if re.fullmatch(each, str(first))), None)
    if pattern is None or not cells.str.contains(f"^{pattern}$").all():
        return None
    parts = cells.str.extract_groups(f"^{pattern}$").struct.unnest()
    years = 12 * parts["year"].cast(pl.Float64).to_numpy()
    if "quarter" in parts:
        months = 3 * parts["quarter"].cast(pl.Float64).to_numpy() - 3
        return _months(years + months, lambda year, month: f"{year}-Q{(month + 2) // 3}")
    numbered = (
        parts["name"].replace_strict(_NAMES.split("|"), range(1, 13))
        if "name" in parts
        else parts["month"]
    )
    months = numbered.cast(pl.Float64).to_numpy() - 1
    return _months(years + months, lambda year, month: f"{year}-{month:02}")


def _packed(values: Doubles) -> Timeline | None:
    """Read dates written as 202403 or 20240331. Unlike a count, they jump at a year or month."""
    if not (values % 1 == 0).all() or len(np.unique(np.diff(values))) < 2:
        return None
    years, months = np.divmod(values, 100)
    if ((years >= 1000) & (years < 3000) & (months >= 1) & (months <= 12)).all():
        return _months(12 * years + months - 1, lambda year, month: 100 * year + month)
    if not ((values >= 1e7) & (values < 3e7)).all():
        return None
    days = pl.Series(values.astype(np.int64)).cast(pl.String).str.to_date("%Y%m%d", strict=False)
    if days.has_nulls():
        return None
    dated = of_moments(days.to_numpy())
    return Timeline(
        dated.times,
        lambda later: dated.cells_at(later).dt.strftime("%Y%m%d").cast(pl.Int64),
        lambda later: dated.cells_at(later).to_numpy(),
    )


def of_moments(moments: Moments) -> Timeline:
    """Its later cells are dates, or dates with times if any of these has one."""
    moments = moments.astype("M8[us]")
    seconds = (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    days, months = moments.astype("M8[D]"), moments.astype("M8[M]")
    is_known, clock = ~np.isnat(moments), (moments - days)[-1]
    has_clock = bool((moments != days)[is_known].any())

    def cells(later: Moments) -> pl.Series:
        return pl.Series(later.astype("M8[us]" if has_clock else "M8[D]"))

    shortest = np.diff(seconds).min(initial=np.inf) if is_known.all() else 0
    day = (days - months).astype(int) + 1
    # A month's first or last working day moves by a few days.
    if 25 * DAY <= shortest < np.inf and (np.ptp(day) <= 4 or day.min() >= 25):
        is_end = ((days + 1).astype("M8[M]") > months).all()
        usual = 31 if is_end else int(np.bincount(day).argmax())

        def date(year: int, month: int) -> str:
            return f"{year:04}-{month:02}-{min(usual, calendar.monthrange(year, month)[1]):02}"

        monthly = _months(months.astype(float) + 12 * 1970, date)
        return Timeline(
            monthly.times,
            lambda later: cells(np.array(monthly.cells_at(later).to_list(), "M8[D]") + clock),
        )
    is_daily = 0.9 * DAY < shortest < 1.1 * DAY and len(days) >= _MIN_WORKING_DAYS
    if is_daily and np.is_busday(days).all():
        return Timeline(
            DAY * np.asarray(np.busday_count(days[0], days), np.float64),
            lambda later: cells(
                np.busday_offset(days[0], np.rint(later / DAY).astype(int)) + clock
            ),
        )
    return Timeline(seconds, lambda later: cells(np.rint(later * 1e3).astype("M8[ms]")))


def _written(text: pl.Series, table: Table) -> Timeline:
    cells = dates.with_order(text, table.date_order)
    column, days, _ = dates.learn(cells)
    # Summer time leaves days even on the local clock, and hours in UTC.
    is_local = bool(column.zone) and (days % 1).round(6).n_unique() == 1
    if column.zone and not is_local:
        days = dates.read(cells, replace(column, zone=""))
    seconds = np.round(DAY * days.to_numpy(), 5)
    if np.nanmax(np.abs(seconds), initial=0) < DAY:  # With no date, midnight starts from zero.
        return Timeline(
            np.round(np.unwrap(seconds, period=DAY), 5),
            lambda later: pl.Series(np.rint(later % DAY * 1e3).astype("M8[ms]")).dt.time(),
            lambda later: np.rint(later * 1e3).astype("M8[ms]"),
        )
    found = of_moments(np.rint(seconds * 1e6).astype("M8[us]"))
    if is_local or not text.str.contains(_ZONE).any():
        return found
    utc = pl.Datetime(time_zone="UTC")
    return Timeline(found.times, lambda later: found.cells_at(later).cast(utc))


def holds_dates(column: pl.Series) -> bool:
    """Whether a column holds dates, judging by its type or its first cells."""
    if column.dtype != pl.String:
        return column.dtype.is_temporal()
    first = column.head(20)
    return (dates.may_hold_dates(first) and dates.are_dates(first)) or _periods(first) is not None


def timeline(table: Table, name: str) -> Timeline:
    column = table.frame[name]
    if column.dtype == pl.Duration:
        return _numbers(column.dt.total_nanoseconds().to_numpy() / 1e9)
    is_local = isinstance(column.dtype, pl.Datetime) and not column.dtype.time_zone
    if is_local or column.dtype == pl.Date:
        return of_moments(column.to_numpy())
    if not column.dtype.is_numeric():
        text = column.cast(pl.String)
        if periods := _periods(text):
            return periods
        if dates.may_hold_dates(text) and dates.are_dates(text):
            return _written(text, table)
        column = numbers.read(text, table.notation)[0]
    values = column.cast(pl.Float64).to_numpy()
    return _packed(values) or _numbers(values)
