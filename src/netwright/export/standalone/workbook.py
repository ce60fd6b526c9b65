"""A table model as an Excel workbook of plain formulas, in which users' text is never a formula."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from xlsxwriter.utility import xl_range_abs

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.models.schema import Column
from netwright.core.models.spellings import MISSING
from netwright.core.networks.images import ImageLayer
from netwright.core.text import counted, listed
from netwright.core.workbooks import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, new_workbook, write_value
from netwright.export.export_model import TableExport, TestVectors
from netwright.export.ports import Port, named_labels
from netwright.export.standalone import columns
from netwright.export.standalone.formulas import ROW, Cells
from netwright.export.standalone.sheet_row import EXCEL_1970, SheetRow, sheet_row

_MAX_PROMPT = 255  # Excel's limit, in characters.
_MIN_WIDTH, _MAX_WIDTH, _CHECK_WIDTH = 7, 30, 60  # Of columns, in characters.
_PARAGRAPH_WIDTH, _LINE_POINTS = 115, 15
_MAX_LISTED = 40  # Labels of one column, on the sheet about the model.
_MAX_WEIGHTS, _MAX_ROWS, _MAX_CELLS = 2_000_000, 100_000, 20_000_000
# By default, a full sheet takes at most so many multiplications to recalculate.
_SHEET_COST, _MIN_ROWS, _USUAL_ROWS = 300_000_000, 20, 1000
_BLANK = " "  # XlsxWriter would store "" as a number with no value, which a viewer may show as 0.
_SHRINK = (
    "Make a smaller model with: netwright shrink MODEL DATA --max-weights 2000 "
    "-o small.nw. Or export this one to Python, MATLAB or JavaScript."
)
_STYLES: dict[str, dict[str, Any]] = {
    "input": {"bold": True, "bottom": 1, "bg_color": "#DDEBF7", "align": "center"},
    "ignored": {"bottom": 1, "italic": True, "font_color": "#7F7F7F", "align": "center"},
    "result": {"bold": True, "bottom": 1, "bg_color": "#E2EFDA", "align": "center"},
    "title": {"bold": True, "bottom": 1},
    "doubt": {"bg_color": "#FFEB9C"},
    "unworked": {"bg_color": "#FFC7CE"},
    "paragraph": {"text_wrap": True, "valign": "top"},
}


def _input_format(port: Port) -> str:
    """Text keeps a label such as 3/4 from becoming a date as it is typed."""
    if port.column.kind == "date":
        return "[h]:mm:ss" if port.is_time else "yyyy-mm-dd hh:mm"
    return "@" if port.column.n_codes else "General"


def _output_format(spread: float) -> str:
    decimals = 3 - math.floor(math.log10(spread))
    return f"{0:.{max(decimals, 0)}f}" if -9 < decimals < 9 else "General"


def _typical_value(port: Port, centre: float, frequencies: Doubles) -> tuple[float, Any]:
    """A typical value of an input, both as the model reads it and as it is typed."""
    if labels := named_labels(port.column):
        code = max(labels, key=frequencies.__getitem__)
        return code, labels[code]
    low, high = port.trusted_range
    digits = 1 - math.floor(math.log10(high - low)) if high > low else 0
    value = min(max(round(centre, digits), low), high)
    return value, value + EXCEL_1970 if port.is_date else value


def _example(exported: TableExport) -> tuple[dict[str, Any], list[Any]]:
    """A typical row by heading, and its results, which show before any recalculation."""
    assert exported.model is not None
    encoding, exposure = exported.model.graph.encoding, exported.model.exposure
    frequencies = np.split(encoding.frequencies, np.cumsum(encoding.n_codes))
    pairs = map(_typical_value, exported.inputs, encoding.centres.tolist(), frequencies)
    values, cells = zip(*pairs, strict=True)
    typed = {port.column.name: cell for port, cell in zip(exported.inputs, cells, strict=True)}
    vectors = TestVectors(np.array([values], np.float64))
    outputs = exported.expected(vectors)
    results = outputs[0].tolist()
    if exposure:
        typed[exposure] = 1
        results += outputs[0].tolist()
    if exported.bands:
        results += np.ravel(exported.expected_bounds(vectors)).tolist()
    if exported.classifies:
        results.append(columns.class_labels(exported)[exported.decide(outputs)[0]])
    return typed, [*results, _BLANK]


class _Writer:
    """Each sheet is written from the top down, so that a row need not stay in memory."""

    def __init__(self, book: Any, exported: TableExport, row: SheetRow, n_rows: int) -> None:
        self.book, self.exported, self.row, self.n_rows = book, exported, row, n_rows
        self.styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        self.example, self.example_results = _example(exported)

    def predictions(self) -> None:
        sheet, row = self.book.add_worksheet("Predictions"), self.row
        first_result = len(row.typed)
        self._headings(sheet)
        self._guide_typing(sheet)
        for name, value in self.example.items():
            write_value(sheet, 1, row.typed[name].first, value)
        for at in range(1, self.n_rows + 1):
            for column, (_, formula) in enumerate(row.results):
                shown = self.example_results[column] if at == 1 else _BLANK
                own = formula.replace(ROW, str(at + 1))
                sheet.write_formula(at, first_result + column, own, None, shown)
            for (first, width), formula in row.working.formulas.items():
                own = formula.replace(ROW, str(at + 1))
                sheet.write_array_formula(at, first, at, first + width - 1, own)
        end = "The formulas end here. For more, fill the whole row above down."
        sheet.write_string(self.n_rows + 1, first_result + len(row.results) - 1, end)

    def _headings(self, sheet: Any) -> None:
        exported, row = self.exported, self.row
        ports = {port.column.name: port for port in exported.inputs}

        def add(at: int, heading: str, style: str, pattern: str, texts: Sequence[str]) -> None:
            width = min(max(_MIN_WIDTH, *map(len, [heading, pattern, *texts])), _MAX_WIDTH)
            cells = self.book.add_format({"num_format": pattern, "align": "center"})
            sheet.set_column(at, at, width + 3, cells)
            write_value(sheet, 0, at, heading, self.styles[style])

        for name, cell in row.typed.items():
            port = ports.get(name, Port(Column(name)))
            style = "input" if name in self.example else "ignored"
            add(cell.first, name, style, _input_format(port), port.column.categories)
        *results, (check, _) = row.results
        for at, (heading, _) in enumerate(results):
            if exported.classifies and at == len(exported.outputs):
                pattern, texts = "General", [port.column.name for port in exported.outputs]
            else:
                pattern, texts = _output_format(exported.spreads[at % len(exported.outputs)]), []
            add(len(row.typed) + at, heading, "result", pattern, texts)
        last = len(row.typed) + len(results)
        sheet.set_column(last, last, _CHECK_WIDTH, self.book.add_format({"indent": 1}))
        sheet.write_string(0, last, check, self.styles["result"])
        sheet.set_column(last + 2, row.working.end - 1, options={"hidden": True})
        sheet.freeze_panes(1, 0)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)

    def _guide_typing(self, sheet: Any) -> None:
        """Lists of labels, prompts with the ranges, and colours for what deserves a look."""
        row = self.row

        def mark(cells: Cells, condition: str, style: str) -> None:
            rule = {"type": "formula", "criteria": condition.replace(ROW, "2")}
            rule["format"] = self.styles[style]
            sheet.conditional_format(
                1, cells.first, MAX_SHEET_ROWS, cells.first + cells.width - 1, rule
            )

        inputs, first_result = Cells(0, len(row.typed)), Cells(len(row.typed))
        has_no_formulas = f"=AND(COUNTA({inputs.fixed()})>0,ISBLANK({first_result.fixed()}))"
        mark(inputs, has_no_formulas, "unworked")
        for at, port in enumerate(self.exported.inputs):
            cell = row.typed[port.column.name]
            mark(cell, f"={row.outside.at(at)}=1", "doubt")
            if port.column.n_codes:
                rule = {"validate": "list", "source": f"=labels_{at}", "error_type": "warning"}
                rule["error_message"] = "The model does not know this label by name."
            else:
                rule = {"validate": "any", "input_message": columns.details(port)[:_MAX_PROMPT]}
            sheet.data_validation(1, cell.first, MAX_SHEET_ROWS, cell.first, rule)

    def about(self) -> None:
        sheet, exported = self.book.add_worksheet("About"), self.exported
        paragraphs = [
            f"Type or paste up to {counted(self.n_rows, 'row')} under the blue headings of the "
            "sheet Predictions, over the example in row 2. The results appear under the green "
            "ones, which you must not paste over. Leave a cell empty if its value is missing. "
            "Columns with grey headings are not used.",
            "The column headed check names inputs that are missing or lie outside the training "
            "range, where the model is less to be trusted. Hidden columns to its right hold the "
            "working. For more rows, select a whole row by its number and fill it down.",
            *columns.summary(exported),
        ]
        sheet.set_column(0, 0, 32)
        sheet.set_column(1, 1, 90)
        sheet.fit_to_pages(1, 0)
        for at, paragraph in enumerate(paragraphs):
            n_lines = len(textwrap.wrap(paragraph, _PARAGRAPH_WIDTH))
            sheet.set_row(at, _LINE_POINTS * (n_lines + 0.5))  # Merged cells do not grow to fit.
            sheet.merge_range(at, 0, at, 1, "", self.styles["paragraph"])
            write_value(sheet, at, 0, paragraph, self.styles["paragraph"])
        first = len(paragraphs) + 1
        sheet.write_row(first, 0, ["Input", "Unit and range, or labels"], self.styles["title"])
        for at, port in enumerate(exported.inputs, start=first + 1):
            labels = listed([*named_labels(port.column).values()], _MAX_LISTED, show=str)
            write_value(sheet, at, 0, port.column.name, self.styles["paragraph"])
            write_value(sheet, at, 1, labels or columns.details(port), self.styles["paragraph"])

    def lists(self) -> None:
        """Write the lists that `SheetRow` names. A label's position in its lists is its code."""
        exported = self.exported
        lists: dict[str, Sequence[Any]] = {
            "input_names": list(self.example),
            "missing_words": [f"|{'|'.join(MISSING)}|"],
        }
        if exported.classifies:
            lists["classes"] = columns.class_labels(exported)
        for at, column in enumerate(port.column for port in exported.inputs):
            if not (codes := range(len(column.categories))):
                continue
            lists[f"labels_{at}"] = list(map(named_labels(column).get, codes))
            lists[f"loose_labels_{at}"] = list(map(columns.loose_labels(column).get, codes))
            lists[f"numeric_labels_{at}"] = list(map(columns.numeric_labels(column).get, codes))
        self._named_tables("Lists", {name: [values] for name, values in lists.items()})

    def weights(self) -> None:
        self._named_tables("Weights", self.row.working.tables)

    def _named_tables(self, title: str, tables: dict[str, Any]) -> None:
        sheet, top = self.book.add_worksheet(title), 0
        sheet.hide()
        for name, table in tables.items():
            place = xl_range_abs(top, 1, top + len(table) - 1, len(table[0]))
            self.book.define_name(name, f"={title}!{place}")
            sheet.write_string(top, 0, name)
            for values in table:
                for column, value in enumerate(values, start=1):
                    write_value(sheet, top, column, value)
                top += 1


def _require_within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise NetwrightError(
            f"This model is too large for a workbook: it needs {count:,} {what}, and the limit is "
            f"{limit:,}. {_SHRINK}"
        )


def _checked_row(exported: TableExport) -> SheetRow:
    _require_within(exported.graph.n_weights, _MAX_WEIGHTS, "weights")
    layers = (layer for member in exported.graph.members for layer in member.layers)
    if any(isinstance(layer, ImageLayer) for layer in layers):
        raise NetwrightError(f"A workbook cannot hold a convolutional network. {_SHRINK}")
    row = sheet_row(exported)
    tables = row.working.tables.values()
    widest = max([row.working.end, *(1 + table.shape[1] for table in tables)])
    _require_within(widest, MAX_SHEET_COLUMNS, "columns")
    _require_within(sum(table.size for table in tables), _MAX_WEIGHTS, "cells of weights")
    return row


def workbook(exported: TableExport, n_rows: int | None, mark: bytes) -> tuple[bytes, int]:
    """Return the file and its number of rows, which by default suits the model's size."""
    row = _checked_row(exported)
    if n_rows is None:
        n_rows = int(np.clip(round(_SHEET_COST / row.working.cost, -1), _MIN_ROWS, _USUAL_ROWS))
    if n_rows > (most := min(_MAX_CELLS // row.working.end, _MAX_ROWS)):
        raise NetwrightError(
            f"A workbook of this model can have at most {most:,} rows. Ask for fewer with `rows=`, "
            "or predict a large table with: netwright predict MODEL DATA -o predictions.xlsx"
        )
    content = io.BytesIO()
    with new_workbook(content, mark) as book:
        writer = _Writer(book, exported, row, n_rows)
        writer.predictions()
        writer.about()
        writer.lists()
        writer.weights()
    return content.getvalue(), n_rows
