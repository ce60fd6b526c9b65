"""Dates and times of day, read as days since 1970.

Times with a zone are taken to UTC or, if their clocks change in summer, to the column's local time.
"""

from dataclasses import replace

import polars as pl

from netwright.core.models.schema import Clock, Column, DateOrder
from netwright.core.text import CellError, quoted
from netwright.data.parsing import zones
from netwright.data.parsing.numbers import without_missing

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Each shape of date, and its format once every separator is a dash and the year has four digits.
# {} is the day and the month.
_SHAPES = {
    r"\d{4}[-/.]\d\d?[-/.]\d\d?": "%Y-%m-%d",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}": "{}-%Y",
    rf"\d\d?[-/. ]+{_MONTH}[-/., ]+\d{{4}}": "%d-%B-%Y",
    rf"{_MONTH}[-. ]+\d\d?[-, ]+\d{{4}}": "%B-%d-%Y",
}
_BEFORE_SHORT_YEAR = rf"\d\d?/\d\d?/|\d\d[-.]\d\d[-.]|\d\d?[-/. ]+{_MONTH}[-/., ]+"
_SHORT_YEAR = rf"(?i)^({_BEFORE_SHORT_YEAR})(\d\d)$"
_ORDERS: dict[DateOrder, str] = {"day-first": "%d-%m", "month-first": "%m-%d"}
_CLOCK = (
    r"(?<hour>\d\d?|^-?\d{1,5}):(?<minute>[0-5]\d)"
    r"(?:(?<fraction>[.,]\d+)|:(?<second>[0-6]\d(?:[.,]\d+)?))?\s*(?<half>[ap]m)?"
    r"\s*(?<utc>z|utc|gmt)?(?:(?<zone_hour>[-+]\d\d):?(?<zone_minute>\d\d)?)?"
)
_DATE = "|".join([*_SHAPES, rf"(?:{_BEFORE_SHORT_YEAR})\d\d"])
_MOMENT = rf"(?i)^(?<date>{_DATE})?(?:(?:^|[t, ]+){_CLOCK})?$"
_DOTTED = r"([01]?\d|2[0-4])\.([0-5]\d)\.([0-5]\d(?:[.,]\d+)?)$"
_STATED_ORDER = r" \((day-first|month-first)\)$"
_LAST_YEARS = range(2030, 2051)  # Where a century of two-digit years may end.
_SAMPLE = 5_000
_MAX_UNEVEN = 5  # A regular series may lack a few dates in a row.
_MIN_IN_ORDER = 8  # Fewer different dates may be in order, or evenly spaced, by chance.
TWO_WAYS = (
    "may have the day or the month first. Say which with `dates=day-first` or `dates=month-first`."
)


class AmbiguousDatesError(CellError):
    """Nothing in the column shows whether the day or the month comes first."""


def may_hold_dates(text: pl.Series) -> bool:
    """A quick look that spares most columns the full pattern."""
    return text.str.contains(r"\d[-/.:, ]+\w").any()


def are_dates(text: pl.Series) -> bool:
    """Whether most cells are written as dates or times."""
    sample = text.drop_nulls().gather_every(1 + text.count() // _SAMPLE)
    cells = _with_colons(without_missing(sample).str.replace(_STATED_ORDER, ""), "")
    is_dotted = cells.str.contains(f"^{_DOTTED}").all() and cells.str.contains(r"^\d\d").any()
    return is_dotted or 2 * cells.str.contains(_MOMENT).sum() > cells.count()


def with_order(text: pl.Series, order: DateOrder) -> pl.Series:
    """Tag each date with its day-month order, so that a model can learn it from the cells.

    A column that is not such dates is returned unchanged, as the same object.
    """
    if not (order and text.str.contains(r"^\d\d?[-/.]\d\d?[-/.]\d\d").any() and are_dates(text)):
        return text
    return without_missing(text) + f" ({order})"


def in_iso_form(text: pl.Series) -> pl.Series:
    """Dates written as 2024-01-31, with their time if any has one, and with any zone's offset."""
    column, parts, days, _ = _learn_in_utc(text)
    minutes, is_stated = parts.select(a=_offset_minutes(), b=_states_zone()).get_columns()
    days += minutes / 1440
    moments = (days * 86_400_000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    has_times = (days % 1).sum() or is_stated.any()
    written = (moments if has_times else moments.dt.date()).cast(pl.String).alias(column.name)
    if not is_stated.any():
        return written
    suffixes = {
        m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02.0f}:{abs(m) % 60:02.0f}"
        for m in minutes.unique()
    }
    return (written + minutes.replace_strict(suffixes)).zip_with(is_stated, written)


def learn(text: pl.Series) -> tuple[Column, pl.Series, list[str]]:
    """How a column's dates are written, the column as days, and notes on what was inferred."""
    column, parts, days, notes = _learn_in_utc(text)
    zone = _zone_of(days, parts)
    return replace(column, zone=zone), _in_zone(days, parts, zone), notes


def _learn_in_utc(text: pl.Series) -> tuple[Column, pl.DataFrame, pl.Series, list[str]]:
    cells, order = _unmarked(text)
    column = Column(text.name, "date", date_order=order)
    notes = []
    if _are_dotted_times(cells):
        column = replace(column, clock="h.mm.ss")
    parts = _parts(cells, column.clock)
    if _count_minutes(parts):
        column = replace(column, clock="m:ss")
        notes.append(f"In {quoted(text.name)}, times such as 12:30 are minutes and seconds.")
    if len(years := _short_years(parts["date"].unique()).drop_nulls().unique().sort()):
        column = replace(column, first_year=_first_year(years.to_list()))
        full = (years - column.first_year) % 100 + column.first_year
        span = " to ".join(map(str, dict.fromkeys([full.min(), full.max()])))
        notes.append(f"In {quoted(text.name)}, two-digit years are read as {span}.")
    days, order, remarks = _moments(cells, parts, column)
    return replace(column, date_order=order), parts, days, [*notes, *remarks]


def read(text: pl.Series, column: Column) -> pl.Series:
    """New cells of a column as days."""
    cells, order = _unmarked(text)
    parts = _parts(cells, column.clock)
    if column.clock != "m:ss" and not parts["fraction"].count() and _count_minutes(parts):
        position = (parts["second"].is_null() & cells.is_not_null()).arg_true()[0]
        problem = "may be hours or minutes, and would be read as hours. Write it as h:mm:ss."
        raise CellError(text.name, position, f"{quoted(cells[position])} {problem}")
    days = _moments(cells, parts, replace(column, date_order=order or column.date_order))[0]
    return _in_zone(days, parts, column.zone)


def _zone_of(days: pl.Series, parts: pl.DataFrame) -> str:
    """The zone that the cells' offsets from UTC show, if all have one."""
    stated = parts.select(_offset_minutes().filter(_states_zone())).to_series()
    if not parts["date"].count() or len(stated) < days.count():
        return ""
    return zones.with_these_offsets(days.drop_nulls().to_numpy(), stated.to_numpy() / 1440)


def _in_zone(days: pl.Series, parts: pl.DataFrame, zone: str) -> pl.Series:
    """A cell that states no zone is in local time already."""
    if not zone:
        return days
    is_stated = parts.select(_states_zone()).to_series().to_numpy()
    return days + pl.Series(zones.offsets(days.to_numpy(), zone) * is_stated)


def _unmarked(text: pl.Series) -> tuple[pl.Series, DateOrder]:
    """The cells, and the order that `with_order` wrote in them."""
    cells = without_missing(text)
    for order in _ORDERS:
        if cells.str.ends_with(f" ({order})").any():
            return cells.str.strip_suffix(f" ({order})"), order
    return cells, ""


def _with_colons(cells: pl.Series, clock: Clock) -> pl.Series:
    """18.00.00 is a time after a date, or in a column that is known to hold such times."""
    if not cells.str.contains(".", literal=True).any():
        return cells
    start = "(^)" if clock == "h.mm.ss" else r"(\d[ T]+)"
    return cells.str.replace(start + _DOTTED, "${1}${2}:${3}:${4}")


def _parts(cells: pl.Series, clock: Clock) -> pl.DataFrame:
    return _with_colons(cells, clock).str.extract_groups(_MOMENT).struct.unnest()


def _are_dotted_times(cells: pl.Series) -> bool:
    """Whether the cells look like 18.00.00, and too few could be dates like 18.05.22."""
    if not cells.str.contains(f"^{_DOTTED}").all():
        return False
    distinct = cells.drop_nulls().unique()
    return 5 * distinct.str.contains(r"^(0[1-9]|[12]\d)\.(0[1-9]|1[0-2])\.\d\d$").sum() < 4 * len(
        distinct
    )


def _count_minutes(parts: pl.DataFrame) -> bool:
    """Whether 59:59 means minutes and seconds, as it does next to 1:00:00 or 59:59.5."""
    if parts["date"].count() or parts["half"].count():
        return False
    leads = parts["hour"].cast(pl.Float64).abs()
    short, long = (
        leads.filter(parts["second"].is_null() == each).drop_nulls() for each in (True, False)
    )
    if parts["fraction"].count() or short.is_empty() or long.is_empty():
        return bool(parts["fraction"].count())
    most_short, most_long = float(short.sort()[-1]), float(long.sort()[-1])
    # Times of day may drop their seconds too, but then both kinds cover the same hours.
    return most_long + 1 < most_short and (most_long < 3 or most_long < 24 < most_short < 60)


def _short_years(dates: pl.Series) -> pl.Series:
    return dates.str.extract(_SHORT_YEAR, 2).cast(pl.Int64)


def _first_year(years: list[int]) -> int:
    """The start of the century that ends as far as it can from any of these two-digit years."""

    def clearance(last: int) -> float:
        return min(abs((year - last - 0.5 + 50) % 100 - 50) for year in years)

    last = max(_LAST_YEARS, key=clearance)
    if clearance(last) < 1:  # The years run through all of those, as dates of birth from 1925 do.
        last = max(range(2000, _LAST_YEARS.start), key=clearance)
    return last - 99


def _moments(
    cells: pl.Series, parts: pl.DataFrame, column: Column
) -> tuple[pl.Series, DateOrder, list[str]]:
    times = parts.select(_time_of_day(column.clock).alias(cells.name)).to_series()
    order, notes, moments = column.date_order, [], times
    if parts["date"].count():
        orders = [order] if order else list(_ORDERS)
        readings = {each: _days(parts["date"], each, column.first_year) for each in orders}
        order = max(readings, key=lambda each: readings[each].count())
        days = readings[order]
        for rival in (readings[each] for each in orders if each != order):
            if rival.equals(days):
                order = ""
            elif rival.count() == days.count():
                order = _likelier(readings, cells)
                notes.append(
                    f"In {quoted(cells.name)}, the dates' sequence shows they are {order}."
                )
        moments = (readings[order] if order else days) + times.fill_null(0)
    strays = moments.is_null() & cells.is_not_null()
    if not strays.any():
        return moments.alias(cells.name), order, notes
    position = strays.arg_true()[0]
    kind = f"date with the {order.replace('-', ' ')}" if order else "date"
    problem = f"{quoted(cells[position])} is not a {kind}. Correct or empty the cell."
    raise CellError(cells.name, position, problem)


def _likelier(readings: dict[DateOrder, pl.Series], cells: pl.Series) -> DateOrder:
    """Choose the day-month order that spaces the dates evenly, or else the one that sorts them."""
    first, second = readings.values()
    if first.drop_nulls().n_unique() >= _MIN_IN_ORDER:
        unevenness = {order: _unevenness(days) for order, days in readings.items()}
        evener, other = sorted(readings, key=unevenness.__getitem__)
        if unevenness[evener] < min(_MAX_UNEVEN, unevenness[other] / 2):
            return evener
        in_order = [order for order, days in readings.items() if _is_sorted(days)]
        # Dates that were sorted as text would seem to have the month first.
        if len(in_order) == 1 and not _is_sorted(cells):
            return in_order[0]
    position = first.ne_missing(second).arg_true()[0]
    raise AmbiguousDatesError(cells.name, position, f"{quoted(cells[position])} {TWO_WAYS}")


def _unevenness(days: pl.Series) -> float:
    """The longest step between different dates, over the shortest."""
    steps = days.unique().sort().diff().drop_nulls().sort()
    return float(steps[-1] / steps[0])


def _is_sorted(values: pl.Series) -> bool:
    present = values.drop_nulls()
    return present.is_sorted() or present.is_sorted(descending=True)


def _days(dates: pl.Series, order: DateOrder, first_year: int) -> pl.Series:
    distinct = dates.drop_nulls().unique()
    years = (_short_years(distinct) - first_year) % 100 + first_year
    in_full = (distinct.str.extract(_SHORT_YEAR, 1) + years.cast(pl.String)).fill_null(distinct)
    dashed = pl.first().str.replace_all(r"[-/., ]+", "-")
    readings = [
        pl.when(pl.first().str.contains(f"(?i)^{shape}$")).then(
            dashed.str.to_date(form.format(_ORDERS[order]), strict=False)
        )
        for shape, form in _SHAPES.items()
    ]
    days = in_full.to_frame().select(pl.coalesce(readings).to_physical()).to_series()
    return dates.replace_strict(distinct, days, default=None, return_dtype=pl.Float64)


def _part(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64)


def _sign(name: str) -> pl.Expr:
    return pl.when(pl.col(name).str.starts_with("-")).then(-1).otherwise(1)


def _states_zone() -> pl.Expr:
    return pl.col("zone_hour").is_not_null() | pl.col("utc").is_not_null()


def _offset_minutes() -> pl.Expr:
    minutes = _sign("zone_hour") * _part("zone_minute").fill_null(0)
    return (60 * _part("zone_hour") + minutes).fill_null(0)


def _time_of_day(clock: Clock) -> pl.Expr:
    afternoon = pl.col("half").str.to_lowercase() == "pm"
    hour = pl.coalesce(_part("hour") % 12 + 12 * afternoon.cast(pl.Float64), _part("hour").abs())
    minutes = 60 * hour + _part("minute") + _part("fraction").fill_null(0) - _offset_minutes()
    lacks_hours = _part("fraction").is_not_null() | (_part("second").is_null() & (clock == "m:ss"))
    seconds = (
        pl.when(lacks_hours).then(minutes).otherwise(60 * minutes + _part("second").fill_null(0))
    )
    return _sign("hour") * seconds / 86_400
