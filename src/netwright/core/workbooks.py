"""Writing Excel workbooks, in which users' text never becomes a formula or a link."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

import xlsxwriter

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 2**20 - 1, 2**14  # Excel's limits, less one row of headings.


@contextmanager
def new_workbook(file: io.BytesIO, mark: bytes) -> Iterator[Any]:
    """A workbook whose sheets must be written from the top down, and whose file ends in `mark`.

    The mark is the archive's comment. A spreadsheet drops that on saving, so a workbook that
    someone has edited is no longer taken for one that netwright may replace.
    """
    with TemporaryDirectory() as folder:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": folder})
        yield book
        book.close()
    with ZipFile(file, "a") as archive:
        archive.comment = mark


def write_value(sheet: Any, row: int, column: int, value: Any, style: Any = None) -> int:
    """Write a number, a truth value, or text as text."""
    if not isinstance(value, str):
        return sheet.write(row, column, value, style)
    if value.startswith("<r>"):  # XlsxWriter would take it for its own markup, unless in parts.
        parts = value[0], value[1], value[2:]
        return sheet.write_rich_string(row, column, *parts, *filter(None, [style]))
    return sheet.write_string(row, column, value, style)
