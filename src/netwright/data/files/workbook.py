"""Spreadsheets (xlsx, xlsm, xlsb, xls, ods), as text that keeps what each typed cell means."""

import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

import polars as pl
import python_calamine as calamine

from netwright.core.errors import DataError
from netwright.core.text import RowError, listed, quoted
from netwright.data.files import layout, sheet_xml
from netwright.data.files.sheet_xml import Area
from netwright.data.parsing import names, numbers

_NUMBERS = (int, float)
_NOTATION_ROWS = 500
_ODS_DURATION = r"^(-?)PT(\d+)H(\d\d)M(\d\d(?:\.\d+)?)S$"  # Past 24 hours, calamine leaves it text.


@dataclass(frozen=True)
class Sheet:
    title: str
    rows: list[list[Any]]  # From A1 on. None is an empty cell or an error.
    merged: list[Area]
    unsolved: list[tuple[int, int]]  # The formulas that have no stored value.
    hint: str  # A note on the other sheets.


def open_sheet(content: bytes, sheet: str | int | None) -> Sheet:
    """`sheet` is a name, or a number from 1; by default, the first that could be a table."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = book.sheet_names
        if sheet is None:
            visible = calamine.SheetVisibleEnum.Visible
            shown = (
                _load(book, each.name) for each in book.sheets_metadata if each.visible == visible
            )
            loaded = next((s for s in shown if s.height > 1 and s.width > 1), None)
        else:
            loaded = _load(book, _title(sheet, titles))
        loaded = loaded or _load(book, titles[0])
        rows = loaded.to_python(skip_empty_area=False, empty_as_none=True)
        merged, unsolved = sheet_xml.inspect(content, loaded.name) or (
            book.get_sheet_by_name(loaded.name, load_merged_cells=True).merged_cell_ranges,
            [],
        )
    except (calamine.CalamineError, IndexError, *sheet_xml.DAMAGE):
        raise DataError(
            "this spreadsheet cannot be read: it may be damaged, protected by a password, "
            "or another kind of office document. Save the table again as xlsx or CSV."
        ) from None
    hint = ""
    if sheet is None and len(titles) > 1:
        others = listed([other for other in titles if other != loaded.name])
        hint = f"Read sheet {quoted(loaded.name)}; `sheet=` chooses among {others}."
    return Sheet(loaded.name, rows, merged, unsolved, hint)


def _load(book: calamine.CalamineWorkbook, title: str) -> calamine.CalamineSheet:
    return book.get_sheet_by_name(title, load_merged_cells=False)  # They would take a second pass.


def _title(sheet: str | int, titles: list[str]) -> str:
    if isinstance(sheet, str) and (position := names.find(sheet, titles)) is not None:
        return titles[position]
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(titles):
        return titles[int(sheet) - 1]
    raise DataError(f"there is no sheet {quoted(sheet)}. The sheets are {listed(titles, 12)}.")


def read(
    sheet: Sheet, expected: Collection[str], header_row: int | None, given: numbers.Notation | None
) -> tuple[pl.DataFrame, layout.Layout, numbers.Notation, list[str]]:
    """The cells below the header, their layout, the notation that they are in, and notes."""
    rows = sheet.rows
    filled = [area for area in sheet.merged if _fill(rows, area, [area[0][1]])]
    width = len(rows[0]) if rows else 0
    n_empty = next((at for at in range(width) if any(row[at] is not None for row in rows)), 0)
    head = rows[: layout.HEAD_ROWS + (header_row or 0)]
    cells = [
        [re.sub(_ODS_DURATION, r"\1\2:\3:\4", _shown(c) or "") for c in row[n_empty:]]
        for row in head
    ]
    found = layout.find(cells, expected, header_row)
    names.check_names(found.names)
    for row, column in sheet.unsolved:
        if row >= found.start - 1:
            raise RowError(
                row + 1,
                f"the formula in column {sheet_xml.letters(column)} has no stored value. Open the "
                "workbook in a spreadsheet program, and save it again.",
            )
    named = {n_empty + at for at, name in enumerate(found.names) if not names.is_unnamed(name)}
    for area in sheet.merged:
        (top, left), (_, right) = area
        if top >= found.start and _fill(rows, area, named.intersection(range(left, right + 1))):
            filled.append(area)
    notes = [
        f"A merged cell counts for each cell that it covers, as in row {top + 1}."
        for top in sorted(top for (top, _), _ in filled if top >= found.start)[:1]
    ]

    below = list(zip(*rows[found.start :], strict=True))[n_empty:]
    columns = dict(zip(found.names, below, strict=False))
    texts = [
        pl.Series(
            name, [c.strip() if type(c) is str else None for c in cells[:_NOTATION_ROWS]], pl.String
        )
        for name, cells in columns.items()
    ]
    notation = given or numbers.notation_of(pl.DataFrame(texts), may_group=True)
    body = [_as_text(name, cells, notation.mark) for name, cells in columns.items()]
    return pl.DataFrame(body), found, notation, notes


def _fill(rows: list[list[Any]], area: Area, columns: Collection[int]) -> bool:
    """Copy a merged cell to these of its columns, in the rows that are in use. Whether any was."""
    (top, left), (bottom, _) = area
    if top >= len(rows) or left >= len(rows[top]) or (value := rows[top][left]) is None:
        return False
    in_use = [row for row in rows[top : bottom + 1] if row.count(None) < len(row)]
    gaps = [(row, at) for row in in_use for at in columns if at < len(row) and row[at] is None]
    for row, at in gaps:
        row[at] = value
    return bool(gaps)


def _as_text(name: str, cells: Sequence[Any], mark: numbers.Mark | None) -> pl.Series:
    """A column in which typed numbers are written so that no guess at a notation can alter them."""
    is_plain = set(map(type, cells)) <= {*_NUMBERS, type(None)}
    typed = cells if is_plain else [cell if type(cell) in _NUMBERS else None for cell in cells]
    digits = pl.Series(name, typed, pl.Float64).cast(pl.String).str.strip_suffix(".0")
    others = digits.clear(len(digits))
    if not is_plain:
        rest = (None if type(cell) in _NUMBERS else cell for cell in cells)
        shown = [cell if type(cell) is str else _shown(cell) for cell in rest]
        others = pl.Series(name, shown, pl.String).str.replace(_ODS_DURATION, "$1$2:$3:$4")
    if mark is None or others.str.contains(r"^[-+\s]*\d*[.,]\d[\d.,]*\s*$").any():
        digits = pl.Series(name, [each and _without_mark(each) for each in digits], pl.String)
    elif mark == ",":
        digits = digits.str.replace(".", ",", literal=True)
    return digits.fill_null(others)


def _without_mark(digits: str) -> str:
    """1.125 as 1125e-3."""
    if "." not in digits:
        return digits
    exponent = int(Decimal(digits).as_tuple().exponent)
    return f"{Decimal(digits).scaleb(-exponent):f}e{exponent}"


def _shown(cell: Any) -> str | None:
    """A cell as a CSV file would hold it, with dates in ISO form."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        sign = "-" if cell < timedelta(0) else ""
        return sign + str(hours).zfill(2) + str(rest).removeprefix("0")
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell).removesuffix(".0")
