"""Tables written so that a user's text stays text."""

import codecs
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netwright.cli.destinations import TABLE, check_table, is_workbook
from netwright.cli.terminal import CONTROLS
from netwright.core.files import FilePath, replacing
from netwright.data.parsing.categories import as_labels

_FORMULA = r"^\s*[=+\-@＝＋－＠]"
# Signs alone, numbers, and a sign before plain words, as in +ve. None calls or refers to anything.
_NO_FORMULA = r"^[-+]+$|^[-+]?[\d.,]+([eE][-+]?\d+)?%?$|^[-+][\p{L} ]+$"
_DIGITS = 7  # Those of single precision, in which networks compute.
_EXACT_POWERS = 22  # Of ten, in double precision.
_SPOOLED_BYTES = 2**24


class TableWriter:
    """A function that adds rows to a table. It passes them on to a writer of one file format."""

    def __init__(self, add: Callable[[pl.DataFrame], None]) -> None:
        self._add, self._n_rows = add, 0

    def __call__(self, rows: pl.DataFrame, positions: pl.Series | None = None) -> None:
        """With each row's place below the header, an empty row is written for each one skipped."""
        if positions is not None and (height := positions[-1] + 1 - self._n_rows) > rows.height:
            sources = pl.repeat(None, height, dtype=pl.Int64, eager=True)
            sources.scatter(positions - self._n_rows, np.arange(rows.height))
            rows = pl.DataFrame([column.gather(sources) for column in rows])
        self._add(rows)
        self._n_rows += rows.height


class _Csv:
    def __init__(self, file: IO[bytes], separator: str, *, on_screen: bool = False) -> None:
        self._file, self._separator, self._on_screen = file, separator, on_screen
        self._has_header, self.is_ascii = False, True

    def add(self, rows: pl.DataFrame) -> None:
        if not self._has_header:
            self._write(pl.DataFrame([rows.columns], orient="row"))
            self._has_header = True
        self._write(rows)

    def _write(self, rows: pl.DataFrame) -> None:
        cells = pl.DataFrame([_as_text(column, self._on_screen) for column in rows])
        empty = '""' if rows.width == 1 else ""  # Most readers would skip a blank line.
        text = cells.write_csv(include_header=False, separator=self._separator, null_value=empty)
        self.is_ascii &= text.isascii()
        self._file.write(text.encode())


@contextmanager
def table_writer(
    output: Path | None, inputs: Iterable[FilePath | None] = ()
) -> Iterator[TableWriter]:
    """A writer to standard output, or to a file that is written whole or not at all.

    The file's name gives the format: a workbook for .xlsx, tabs for .tsv, and otherwise CSV.
    """
    if output is None or output == Path("-"):
        yield TableWriter(_Csv(sys.stdout.buffer, ",", on_screen=sys.stdout.isatty()).add)
        sys.stdout.buffer.flush()
        return
    check_table(output, inputs)
    if is_workbook(output):
        from netwright.cli.workbook import Workbook  # Only this format needs XlsxWriter.

        workbook = Workbook(output)
        yield TableWriter(workbook.add)
        workbook.save()
        return
    with SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
        csv = _Csv(spool, "\t" if output.suffix.lower() == ".tsv" else ",")
        yield TableWriter(csv.add)
        spool.seek(0)
        with replacing(output, TABLE) as file:
            if not csv.is_ascii:  # Without the mark, Excel reads UTF-8 as a local code page.
                file.write(codecs.BOM_UTF8)
            shutil.copyfileobj(spool, file)


def rounded(
    values: NDArray[Any], centre: float = 0.0, spread: float = 0.0, digits: int = _DIGITS
) -> NDArray[np.float64]:
    """Round to the significant digits, with more of them if `spread` is small beside `centre`."""
    extra = np.log10(abs(centre)) - np.log10(spread) if 0 < spread < abs(centre) else 0
    digits = min(digits + int(extra), 15)
    values = np.array(values, np.float64)
    with np.errstate(all="ignore"):
        places = digits - 1 - np.floor(np.log10(abs(values)))
        unit = 10.0 ** abs(places)
        result = np.where(places > 0, np.rint(values * unit) / unit, np.rint(values / unit) * unit)
    is_extreme = ~(abs(places) <= _EXACT_POWERS)
    result[is_extreme] = [float(f"{value:.{digits}g}") for value in values[is_extreme]]
    return result


def rounded_like(column: pl.Series, sample: pl.Series, digits: int = _DIGITS) -> pl.Series:
    """`rounded`, for a column of the quantity that `sample` shows. Labels stay as they are."""
    if not (column.dtype.is_float() and sample.dtype.is_numeric()):
        return column
    centre, spread = (float(each or 0) for each in (sample.mean(), sample.std()))  # type: ignore[arg-type]
    return pl.Series(
        column.name, rounded(column.to_numpy(), centre, spread, digits), nan_to_null=True
    )


def _as_text(column: pl.Series, on_screen: bool) -> pl.Series:
    """Text that neither a spreadsheet nor a terminal will run."""
    if column.dtype.is_numeric():
        return column
    text = as_labels(column)
    if on_screen:
        text = text.str.replace_all(CONTROLS, "\ufffd")
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NO_FORMULA)
    return ("'" + text).zip_with(is_formula.fill_null(False), text).alias(column.name)
