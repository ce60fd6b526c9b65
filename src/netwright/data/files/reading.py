"""Tables from files of any format: whole for training, or a block at a time for prediction."""

from collections.abc import Collection, Generator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl
from numpy.typing import NDArray

from netwright.core.files import FilePath
from netwright.core.models.schema import DateOrder
from netwright.data.files import formats, totals
from netwright.data.files.formats import TextColumns
from netwright.data.files.options import DecimalMark, FileOptions
from netwright.data.files.table import Table
from netwright.data.parsing import missing as codes
from netwright.data.parsing import names
from netwright.data.parsing.categories import as_labels


def read_table(
    path: FilePath,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    decimal: DecimalMark | None = None,
    header_row: int | None = None,
    dates: DateOrder | None = None,
    missing: codes.Missing = "auto",
    categorical: names.Selection = (),
    ignore: names.Selection = (),
) -> pl.DataFrame:
    """Read a table as people save it: CSV, TSV or spaced text, gzipped or not, Excel or Parquet.

    Parameters
    ----------
    path : path
        The file, whose format is detected from its content; "-" is standard input.
    sheet : str or int, optional
        A workbook's sheet, by name or counted from 1. By default the first that is in use.
    encoding : str, optional
        Needed only for text that is not UTF-8, UTF-16 or Windows-1252.
    decimal : {"point", "comma"}, optional
        Needed only if numbers such as 1,234 can be read in two ways.
    header_row : int, optional
        The row that holds the column names, counted from 1, if it is not detected correctly; 0
        if there is none.
    dates : {"day-first", "month-first"}, optional
        Needed only if dates such as 01/02/2024 can be read in two ways. They are returned
        in ISO form, such as 2024-02-01.
    missing : numbers, or a mapping of them by column, optional
        Missing-value codes, such as -999, whose cells become null. Any other codes are left in
        place, for an estimator to detect.
    categorical, ignore : column names or positions
        Columns to keep as labels whatever they hold, and columns to leave out.

    Returns
    -------
    polars.DataFrame
        Numbers are Float64 and missing cells null; labels and dates stay as they were written.
        Parquet columns keep their types. `load_table` also says what was skipped or guessed.

    Raises
    ------
    DataError
        If anything is wrong or ambiguous. It names the file, row and column, and the remedy.
    """

    def as_text(table: Table) -> list[str]:
        return [*table.select(categorical), *table.select(ignore)]

    options = FileOptions(sheet, encoding, decimal, header_row, dates, missing)
    table = load_table(path, options, as_text=as_text)
    labels = table.select(categorical)
    table = table.drop(table.select(ignore)).typed(labels)
    with table.located():
        totals.refuse_sums(table.frame)
    return table.frame


def load_table(
    path: FilePath,
    options: FileOptions | None = None,
    expected: Collection[str] = (),
    as_text: TextColumns | None = None,
) -> Table:
    """Read a whole file as a `Table`, which keeps notes and each row's number in the file.

    An unnamed column is left out if it is empty or is a row index. The parameters are as for
    `stream_table`.
    """
    blocks = formats.read_blocks(path, options or FileOptions(), expected, as_text, whole=True)
    table = Table.joined(list(blocks))
    with table.located():
        present = table.frame.columns
        given = codes.given_codes(options.missing if options else "auto", present)
    table = without_codes(table, dict(zip(present, given, strict=True)))
    unnamed = [column for column in table.frame if names.is_unnamed(column.name)]
    table = table.drop([column.name for column in unnamed if not column.count()])
    if unnamed and table.frame.width > 1 and _is_index(first := table.frame[:, 0]):
        return table.drop([first.name]).noting("Left out the unnamed first column: a row index.")
    return table


def stream_table(
    path: FilePath,
    options: FileOptions | None = None,
    expected: Collection[str] = (),
    as_text: TextColumns | None = None,
) -> Generator[Table, None, None]:
    """Read a file in blocks of rows, for tables that are too large to load whole.

    Parameters
    ----------
    path : str or path
        The file, in any format that `read_table` reads.
    options : FileOptions, optional
        How to read the file.
    expected : collection of str
        Column names that the file should have, which help to find its header.
    as_text : callable, optional
        Without it, cells stay text until `Table.typed` converts them. If given, it is called with
        the first block and returns the names of the columns that must stay text. The others may
        then be parsed as numbers while reading, which is faster.

    Yields
    ------
    Table
        The next block. The notes of the last block cover the whole file.
    """
    yield from formats.read_blocks(path, options or FileOptions(), expected, as_text)


def without_codes(table: Table, by_column: Mapping[str, codes.Codes]) -> Table:
    """The table with null for these codes, and a note on each that occurs."""
    found = {name: own for name, own in by_column.items() if own}
    if not found:
        return table
    columns = [codes.Numbers(name, plain_numbers(table.frame[name])) for name in found]
    frame = table.frame.with_columns(
        pl.when(pl.Series(~codes.is_code(each.values, found[each.name])))
        .then(table.frame[each.name])
        .alias(each.name)
        for each in columns
    )
    return replace(table, frame=frame).noting(*codes.notes(columns, list(found.values())))


def plain_numbers(cells: pl.Series) -> NDArray[Any]:
    """A column's numbers, with NaN for any cell that is not just a number."""
    if cells.dtype == pl.String:
        # 9,999 may be a thousand times what it seems, and is left to the full reader.
        cells = cells.str.replace(r",(\d{1,2})$", ".${1}")
    elif not cells.dtype.is_numeric():
        cells = pl.repeat(None, len(cells), eager=True)
    return (cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64, strict=False)).to_numpy()


def _is_index(column: pl.Series) -> bool:
    if not names.is_unnamed(column.name) or column.dtype.is_nested():
        return False
    return as_labels(column).cast(pl.Int64, strict=False).drop_nulls().n_unique() == len(column)
