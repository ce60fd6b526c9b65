"""Rows read from a file, with their row numbers there so that messages can point to them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from netwright.core.errors import DataError
from netwright.core.models.schema import DateOrder, Schema
from netwright.core.text import CellError, counted, listed, placed
from netwright.data.limits import MAX_FRACTION
from netwright.data.parsing import categories, dates, names, numbers
from netwright.data.parsing.columns import extract
from netwright.data.windows import Window

_Converted = tuple[pl.Series | None, list[str]]  # New values, unless they stay; and notes.


@dataclass(frozen=True)
class Table:
    """A file's table, or a block of its rows."""

    source: str  # The file, as messages name it.
    frame: pl.DataFrame
    rows: pl.Series  # Each row's number in the file, counted from 1 as a spreadsheet shows it.
    notation: numbers.Notation = field(default_factory=numbers.Notation)
    notes: tuple[str, ...] = ()  # What was skipped or guessed.
    hint: str = ""  # A guess, of encoding or sheet, that could explain a name that is not found.
    first_row: int = 1  # Where the file's first row of data stands, or would if it were not empty.
    comments: tuple[int, ...] = ()  # The comment rows from there to the end of this block.
    optional: tuple[str, ...] = ()  # The last columns, if the file's rows may stop short of them.
    index: tuple[str, ...] = ()  # Row labels that pandas saved, which are no inputs.
    date_order: DateOrder = ""  # What the user says of dates such as 01/02/2024.

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        """The blocks as one table, less the last columns if no row reaches them."""
        frame = pl.concat([block.frame for block in blocks])
        table = replace(blocks[-1], frame=frame, rows=pl.concat([block.rows for block in blocks]))
        if absent := [name for name in table.optional if name in frame and not frame[name].count()]:
            return table.drop(absent).noting(f"Left out {listed(absent)}: no row has such a cell.")
        return table

    @property
    def positions(self) -> pl.Series:
        """Each row's place below the header, from 0. Empty rows count, and comments do not."""
        n_comments = pl.Series(self.comments, dtype=self.rows.dtype).search_sorted(self.rows)
        return self.rows - self.first_row - n_comments

    @contextmanager
    def located(self) -> Iterator[None]:
        """Name the file, and the row where there is one, in errors about `frame`."""
        try:
            yield
        except CellError as error:
            place = f"{self.source}, row {self.rows[error.position]}"
            raise DataError(error.at(place)) from None
        except names.UnknownColumnError as error:
            raise DataError(f"{self.source}: {error} {self.hint}".strip()) from None
        except DataError as error:
            raise placed(error, self.source) from None

    def select(self, selection: names.Selection) -> list[str]:
        """The table's own spelling of the columns that a user names."""
        columns = self.frame.columns
        with self.located():
            return list(dict.fromkeys(columns[at] for at in names.select(selection, columns)))

    def drop(self, columns: Collection[str]) -> Self:
        return replace(self, frame=pl.DataFrame([c for c in self.frame if c.name not in columns]))

    def filter(self, keep: pl.Series) -> Self:
        return replace(self, frame=self.frame.filter(keep), rows=self.rows.filter(keep))

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))

    def typed(self, categorical: Collection[str] = (), *, keep_units: bool = False) -> "Table":
        """The table with numbers wherever its text means them, except in `categorical` columns.

        `keep_units` leaves cells like 12 kg as text, so that a model can learn their unit, and
        likewise writes `date_order` in the cells of dates.
        """

        def convert(column: pl.Series) -> _Converted:
            if column.name in categorical:
                return categories.as_labels(column).cast(pl.Categorical), []
            if column.dtype != pl.String:
                return (numbers.finite(column) if column.dtype.is_float() else None), []
            values, unit = numbers.parse(column, self.notation)
            if (
                values is None
                and (stated := dates.with_order(column, self.date_order)) is not column
            ):
                return (stated if keep_units else dates.in_iso_form(stated)), []
            if values is not None and unit and keep_units:
                values = numbers.with_unit(values, unit)
            return values, numbers.unit_notes(column.name, unit)

        labels = [name for name in self.index if name in self.frame and name not in categorical]
        notes = [f"Left out {listed(labels)}: row labels that pandas saved."] if labels else []
        return _converted(self.drop(labels).noting(*notes), convert)

    def with_numbers(self, units: Mapping[str, str]) -> "Table":
        """The table with numbers in these columns, whose cells may name only the given unit."""

        def convert(column: pl.Series) -> _Converted:
            if column.name not in units:
                return None, []
            if column.dtype == pl.String:
                return numbers.read(column, self.notation, units[column.name])[0], []
            if units[column.name] == "%" and column.dtype.is_numeric():
                numbers.check_fractions(column)
            return None, []

        return _converted(self, convert) if units else self

    def for_model(self, schema: Schema, others: Sequence[str] = ()) -> "Table":
        """The columns that a model reads, in its spelling and of its types.

        `others` are the names of columns, such as targets, that must not be taken for inputs.
        For a model of windows, each row of a whole log becomes the window around it.
        """
        if window := self.window_for(schema):
            log = self.for_model(window.log_schema, others)
            with self.located():
                return replace(log, frame=window.around(extract(window.log_schema, log.frame)))
        with self.located():
            positions = self._positions(schema, others)
        frame = pl.DataFrame({name: self.frame[:, at] for name, at in positions.items()})
        dated = [frame[each.name] for each in schema.columns if each.kind == "date"]
        stated = [dates.with_order(c, self.date_order) for c in dated if c.dtype == pl.String]
        units = _numeric(schema)
        table = replace(self, frame=frame.with_columns(stated)).with_numbers(units)
        # As bare numbers, the model would refuse the largest percentages.
        percentages = (table.frame[name] for name, unit in units.items() if unit == "%")
        large = [numbers.with_unit(c, "%") for c in percentages if (c.abs() > MAX_FRACTION).any()]
        return replace(table, frame=table.frame.with_columns(large))

    def window_for(self, schema: Schema) -> Window | None:
        """The model's window, if it has one and this table is not cut into windows yet."""
        is_cut = not schema.names or schema.names[0] in self.frame.columns
        return None if is_cut else Window.of(schema)

    def not_numbers(self, schema: Schema) -> list[str]:
        """The columns to read as text: all except the model's inputs that are plain numbers."""
        window = self.window_for(schema)
        numeric = _numeric(window.log_schema if window else schema)
        return [name for name in self.frame.columns if numeric.get(name) != ""]

    def _positions(self, schema: Schema, others: Sequence[str]) -> dict[str, int]:
        present = self.frame.columns
        used = [column.name for column in schema.columns]
        if schema.named or set(schema.names) <= set(present):
            wanted = used if schema.named else schema.names
            positions = names.match(wanted, present, [*schema.names, *others])
            return dict(zip(wanted, positions, strict=True))
        free = [
            at
            for at, name in enumerate(present)
            if name not in (*others, *self.index) and not names.is_unnamed(name)
        ]
        if len(free) != len(schema.names):
            raise DataError(
                f"the table has {counted(len(free), 'input column')}, and the model needs exactly "
                f"{len(schema.names)}, in order, because it was fitted on an array without names"
            )
        return dict(zip(schema.names, free, strict=True))


def _converted(table: Table, convert: Callable[[pl.Series], _Converted]) -> Table:
    columns, notes = [], []
    with table.located():
        for column in table.frame:
            values, remarks = convert(column)
            columns.append(column if values is None else values)
            notes += remarks
    return replace(table, frame=pl.DataFrame(columns)).noting(*notes)


def _numeric(schema: Schema) -> dict[str, str]:
    return {column.name: column.unit for column in schema.columns if column.kind == "number"}
