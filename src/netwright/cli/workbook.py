"""A table as an Excel workbook, in which every cell is a value and none is a formula."""

import io
import math
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
from xlsxwriter.exceptions import FileSizeError

from netwright.cli.destinations import WORKBOOK, WORKBOOK_MARK
from netwright.core.errors import NetwrightError
from netwright.core.files import replacing
from netwright.core.text import quoted
from netwright.core.workbooks import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, new_workbook, write_value
from netwright.data.parsing.categories import as_labels

_MAX_CHARACTERS = 2**15 - 1  # Excel's limit for one cell.
_MAX_DIGITS = 15  # Excel shows zeros in place of any more.
_MIN_WIDTH, _MAX_WIDTH = 12, 40  # Of a column, in characters.
_PLAIN_NUMBER = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$"
_FIRST_DATE = datetime(1900, 3, 1)  # Excel has no dates before 1900, and a leap day too many in it.
_DATE_FORMATS = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss"}


class Workbook:
    """Collects blocks of rows, so that too many are refused before the slow work of writing."""

    def __init__(self, path: Path) -> None:
        self._path, self._n_rows = path, 0
        self._blocks: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame) -> None:
        self._n_rows += rows.height
        if self._n_rows > MAX_SHEET_ROWS:
            raise self._too_large(f"a sheet holds at most {MAX_SHEET_ROWS:,} rows below its header")
        if rows.width > MAX_SHEET_COLUMNS:
            raise self._too_large(f"a sheet holds at most {MAX_SHEET_COLUMNS:,} columns")
        self._blocks.append(rows)

    def save(self) -> None:
        table = pl.concat(self._blocks or [pl.DataFrame()], how="vertical_relaxed")
        columns = [_as_cells(column) for column in table]
        for column in columns:
            if _longest_text(column) > _MAX_CHARACTERS:
                raise self._too_large(
                    f"a cell holds at most {_MAX_CHARACTERS:,} characters, and column "
                    f"{quoted(column.name)} has a longer text"
                )
        content = io.BytesIO()
        try:
            _write_sheet(content, columns)
        except FileSizeError:
            raise self._too_large("a sheet holds at most 2 GB") from None
        with replacing(self._path, WORKBOOK) as file:
            file.write(content.getbuffer())

    def _too_large(self, limit: str) -> NetwrightError:
        return NetwrightError(
            f"The table is too large for Excel: {limit}. "
            f"Name the output {self._path.with_suffix('.csv')}."
        )


def _longest_text(column: pl.Series) -> int:
    """The number of characters in the column's name or its longest text."""
    if column.dtype != pl.String:
        return len(column.name)
    return max([len(column.name), *column.str.len_chars().drop_nulls().top_k(1)])


def _as_cells(column: pl.Series) -> pl.Series:
    """The column as numbers, dates or truth values if Excel can hold those exactly, or as text."""
    dtype = column.dtype
    if dtype.is_float():
        return column.fill_nan(None)
    if dtype == pl.Boolean:
        return column
    is_date = dtype == pl.Date or (isinstance(dtype, pl.Datetime) and not dtype.time_zone)
    if is_date and (column.cast(pl.Datetime) >= _FIRST_DATE).all():
        return column
    text = as_labels(column)
    return text.cast(pl.Float64, strict=False) if _are_numbers(text.filter(text != "")) else text


def _are_numbers(text: pl.Series) -> bool:
    """Whether cells that were copied as text lose nothing as numbers. 007 would, for example."""
    if not text.str.contains(_PLAIN_NUMBER).all():
        return False
    numbers = text.cast(pl.Float64)
    are_distinct = numbers.n_unique() == text.n_unique()  # Versions 1.1 and 1.10 are not.
    return are_distinct and (numbers.abs() < 10**_MAX_DIGITS).all()


def _write_sheet(file: io.BytesIO, columns: Sequence[pl.Series]) -> None:
    with new_workbook(file, WORKBOOK_MARK) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, write_value)
        sheet.add_write_handler(float, _write_float)
        sheet.freeze_panes(1, 0)
        for at, column in enumerate(columns):
            pattern = _DATE_FORMATS.get(column.dtype.base_type(), "General")
            width = min(max(_longest_text(column), len(pattern), _MIN_WIDTH), _MAX_WIDTH)
            sheet.set_column(at, at, width + 2, book.add_format({"num_format": pattern}))
        sheet.write_row(0, 0, [column.name for column in columns], book.add_format({"bold": True}))
        for number, cells in enumerate(pl.DataFrame(columns).iter_rows(), start=1):
            sheet.write_row(number, 0, cells)


def _write_float(sheet: Any, row: int, column: int, value: float, style: Any = None) -> int:
    """Excel has no infinity."""
    if math.isinf(value):
        return sheet.write_string(row, column, str(value), style)
    return sheet.write_number(row, column, value, style)
