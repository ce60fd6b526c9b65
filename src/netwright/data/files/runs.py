"""A file of experiments: which columns are settings, and which were measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from netwright.core.errors import DataError
from netwright.core.files import FilePath
from netwright.core.text import listed, quoted
from netwright.data.files import totals
from netwright.data.files.options import FileOptions
from netwright.data.files.reading import load_table
from netwright.data.files.table import Table
from netwright.data.parsing import dates, names
from netwright.data.runs import may_number_runs, plan_columns

# Given a file's columns: those that the objectives name, and those that a constraint names alone.
Named = Callable[[list[str]], tuple[list[str], list[str]]]

_MIN_RUNS_TO_JUDGE = 6


def read_settings(
    path: FilePath, options: FileOptions, categorical: Sequence[str], expected: Sequence[str] = ()
) -> Table:
    """A table with numbers wherever its text means them. Codes for "missing" are left in it."""

    def labels(table: Table) -> list[str]:
        present = table.frame.columns
        found = (names.find(name, present) for name in names.typed(categorical))
        return [present[at] for at in found if at is not None]

    table = load_table(path, replace(options, missing="auto"), [*expected, *categorical], labels)
    table = table.typed(labels(table), keep_units=True)
    with table.located():
        totals.refuse_sums(table.frame)
    return table


@dataclass(frozen=True)
class RunsFile:
    table: Table
    responses: list[str]
    unused: list[str]

    @classmethod
    def of(
        cls, table: Table, responses: Sequence[str], ignore: Sequence[str], named: Named
    ) -> Self:
        """Without `responses`, they are found from the objectives and the order of the columns."""
        unused = [*table.select(ignore), *plan_columns(table.frame.columns)]
        given = table.select(responses)
        with table.located():
            found = given or _responses(table.frame.drop(unused), *named(table.frame.columns))
        if clash := [name for name in found if name in unused]:
            raise DataError(f"{quoted(clash[0])} is a response, so it cannot be in `ignore=`")
        return cls(table, found, unused)

    @property
    def X(self) -> pl.DataFrame:
        return self.table.frame.drop(self.responses)

    @property
    def y(self) -> pl.DataFrame:
        return self.table.frame[self.responses]

    @property
    def n_pending(self) -> int:
        return int(self.y.select(pl.all_horizontal(pl.all().is_null())).to_series().sum())

    def constant(self, name: str) -> pl.Series | None:
        """The one label that a column holds in every run, such as a solvent. A date is none."""
        column = self.table.frame[name]
        is_label = column.dtype in (pl.String, pl.Categorical) and name not in self.responses
        if not is_label or column.n_unique() != 1 or column.has_nulls():
            return None
        return None if dates.may_hold_dates(column.cast(pl.String)) else column.head(1)


def _responses(
    frame: pl.DataFrame, in_objectives: Sequence[str], limited: Sequence[str]
) -> list[str]:
    """Guess the measured columns: they usually come last, and are empty in unfinished runs."""
    columns = frame.columns
    in_objectives = [name for name in in_objectives if name in columns]
    if not in_objectives:
        raise DataError("give an objective, with `maximize=`, `minimize=` or `target=`")
    inputs = [c.name for c in frame if _holds_numbers(c) or c.drop_nulls().is_duplicated().any()]
    inputs = [name for name in inputs if not may_number_runs(name)]
    named = [name for name in columns if name in (*in_objectives, *limited)]
    # Some put the response first. If both ends are named, repeated values give a setting away.
    is_first = named[0] in in_objectives and named[:1] == inputs[:1]
    if is_first and named[-1:] == inputs[-1:]:
        is_first = _holds_levels(frame[named[-1]]) and not _holds_levels(frame[named[0]])
    main = named[0] if is_first else named[-1]
    pending = frame.filter(frame[main].is_null())
    numeric = [name for name in inputs if name != main and _holds_numbers(frame[name])]
    empty = [name for name in numeric if pending.height and not pending[name].count()]
    found = {main, *(empty if pending.height < frame.height else ())}
    if is_first:
        return [name for name in columns if name in found]

    place = columns.index(main)
    doubtful = [name for name in numeric if columns.index(name) > place and name not in found]
    before = [name for name in inputs if columns.index(name) < place and name not in found]
    while before[1:] and not pending.height and (name := before.pop()) in named:
        if _holds_levels(frame[name]):
            break
        if name in in_objectives:
            found.add(name)
        else:
            doubtful.append(name)
    if doubtful:
        sure, both = (
            ",".join(name for name in columns if name in each)
            for each in (found, {*found, *doubtful})
        )
        raise DataError(
            f"it is unclear whether you set {listed(doubtful)} or measure it. Name every "
            f"measured column, with `response={sure}` or `response={both}`. "
            "`ignore=` leaves a column out."
        )
    return [name for name in columns if name in found]


def _holds_numbers(column: pl.Series) -> bool:
    """Bare, or each with its unit."""
    if column.dtype == pl.String:
        return bool(column.count() and column.str.contains(r"^-?[\d.e+-]+ \S+$").all())
    return bool(column.dtype.is_numeric() and column.count())


def _holds_levels(column: pl.Series) -> bool:
    """Whether values repeat, as settings do and measurements do not."""
    return column.count() >= _MIN_RUNS_TO_JUDGE and 3 * column.n_unique() <= 2 * column.count()
