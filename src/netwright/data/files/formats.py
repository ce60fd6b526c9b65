"""A file of any format as blocks of rows. The format is told from the content."""

import gzip
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

import polars as pl

from netwright.core.errors import DataError
from netwright.core.files import STANDARD_INPUT, FilePath
from netwright.core.text import counted, placed, quoted
from netwright.data.files import arrays, delimited, logs, parquet, signatures, totals
from netwright.data.files.layout import HEAD_ROWS, Layout
from netwright.data.files.table import Table
from netwright.data.files.text import TextFile
from netwright.data.parsing import names, numbers

if TYPE_CHECKING:
    from netwright.data.files.options import FileOptions

BLOCK_CELLS = 2**20
MARKS: dict[str, numbers.Mark] = {"point": ".", "comma": ",", ".": ".", ",": ","}

TextColumns = Callable[[Table], Collection[str]]


def read_blocks(
    path: FilePath,
    options: "FileOptions",
    expected: Collection[str],
    as_text: TextColumns | None,
    *,
    whole: bool = False,
) -> Iterator[Table]:
    """The blocks that `stream_table` describes. `whole` says that the caller will keep them all."""
    source = "standard input" if path == STANDARD_INPUT else str(path)
    try:
        with ExitStack() as stack:
            if parquet.is_several(path):
                blocks = _parquet_blocks(parquet.open_all(path), source, whole=whole)
            else:
                blocks = _file_blocks(
                    _open(path, stack), source, options, expected, as_text, whole=whole
                )
            stack.enter_context(closing(blocks))
            for block in _checked(blocks):
                yield replace(block, date_order=options.dates or "")
    except DataError as error:
        raise placed(error, source) from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise DataError(f"{source}: the compressed file is cut short or damaged") from None


def _file_blocks(
    file: IO[bytes],
    source: str,
    options: "FileOptions",
    expected: Collection[str],
    as_text: TextColumns | None,
    *,
    whole: bool,
) -> Generator[Table, None, None]:
    kind = signatures.format_of(file)
    if kind == "workbook":
        yield from _sheet_blocks(file, source, options, expected)
    elif options.sheet is not None:
        raise DataError("this is not a workbook, so leave out `sheet=`")
    elif kind == "parquet":
        yield from _parquet_blocks([parquet.ParquetFile.open(file)], source, whole=whole)
    elif kind == "matlab":
        yield _whole(source, *arrays.read_matlab(file, expected))
    else:
        with closing(TextFile(file, options.encoding)) as text:
            blocks: Iterable[Table]
            if kind == "arff":
                blocks = [_whole(source, arrays.read_arff(text.whole()), [])]
            elif options.header_row is None and (labels := logs.find(text.head[:HEAD_ROWS])):
                blocks = [_log(text.whole(), labels, source, options)]
            else:
                blocks = _text_blocks(text, source, options, expected, as_text)
            for block in blocks:
                yield replace(block, hint=text.hint).noting(text.hint) if text.hint else block


def _open(path: FilePath, stack: ExitStack) -> IO[bytes]:
    """The file's bytes, unpacked, and readable twice."""
    file: IO[bytes]
    if is_standard := path == STANDARD_INPUT:
        file = sys.stdin.buffer
    else:
        file = stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    if is_standard or not file.seekable():
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        file = copy
    file.seek(0)
    is_packed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    return (
        cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb")))
        if is_packed
        else file
    )


def _checked(blocks: Iterator[Table]) -> Iterator[Table]:
    """Hold each block back until the next is read, so that the last can be checked for totals."""
    held = None
    for block in blocks:
        if block.frame.height and held is not None:
            yield held
        if block.frame.height:
            held = block
    if held is None:
        raise DataError("the table is empty: there are no rows below its header")
    with held.located():
        totals.refuse_labelled(held.frame)
    yield held


def _given_notation(options: "FileOptions") -> numbers.Notation | None:
    return None if options.decimal is None else numbers.Notation(MARKS[options.decimal], True)


def _whole(source: str, frame: pl.DataFrame, notes: Sequence[str]) -> Table:
    return Table(source, frame, _row_numbers(1, frame.height), notes=tuple(notes))


def _text_blocks(
    file: TextFile,
    source: str,
    options: "FileOptions",
    expected: Collection[str],
    as_text: TextColumns | None,
) -> Iterator[Table]:
    text = delimited.DelimitedFile(file, expected, options.header_row)
    names.check_names(text.layout.names)
    notation = _given_notation(options)
    numeric: dict[str, str | None] = {}
    marked: set[str] = set()
    for position, block in enumerate(_tidied(text.blocks(), source, text.layout)):
        # Semicolons are used where the comma is the decimal mark, and 1.234 may then be an integer.
        notation = notation or numbers.notation_of(
            block.frame, None if text.separator == ";" else ".", may_group=text.separator != ","
        )
        table = replace(block, notation=notation, comments=(*text.comments,))
        if position == 0 and as_text is not None:
            kept = as_text(replace(table, hint=file.hint))
            numeric = numbers.surely_numbers(table.drop(kept).frame, notation.mark)
            text.expect_numbers(numeric, notation.mark)
            # A later block may be too short to show the mark that these columns have.
            has_mark = table.frame[list(numeric)].select(
                pl.all().str.contains(str(notation.mark), literal=True).any()
            )
            marked = {each.name for each in has_mark if each[0]}
        types = table.frame.schema
        unread = [name for name in numeric if types[name] == pl.String]
        certain = replace(table, notation=replace(notation, is_certain=True))
        frame = certain.with_numbers({name: "" for name in unread if name in marked}).frame
        yield replace(table, frame=frame).with_numbers(dict.fromkeys(unread, ""))


def _log(text: str, labels: logs.Labels, source: str, options: "FileOptions") -> Table:
    cells, rows = logs.read(text, labels)
    names.check_names(cells.columns)
    notation = _given_notation(options) or numbers.notation_of(cells)
    between = _row_numbers(rows[0], rows[-1] - rows[0] + 1)
    skipped = tuple(between.filter(~between.is_in(rows.implode())))
    note = "Each value is named by the label before it. Lines without a whole record are skipped."
    return Table(source, cells, rows, notation, (note,), first_row=rows[0], comments=skipped)


def _sheet_blocks(
    file: IO[bytes], source: str, options: "FileOptions", expected: Collection[str]
) -> Iterator[Table]:
    from netwright.data.files import workbook

    sheet = workbook.open_sheet(file.read(), options.sheet)
    source = f"{source}, sheet {quoted(sheet.title)}"
    try:
        cells, found, notation, notes = workbook.read(
            sheet, expected, options.header_row, _given_notation(options)
        )
    except DataError as error:
        raise placed(error, source) from None
    notes = [sheet.hint, *notes] if sheet.hint else notes
    for table in _tidied([(cells, found.start + 1)], source, found):
        gaps = [each for each in table.frame if 0 < each.null_count() < len(each)]
        if gaps:
            place = f"row {table.rows[gaps[0].is_null().arg_true()[0]]} of {quoted(gaps[0].name)}"
            notes.append(
                f"Cells that are empty or hold errors such as #DIV/0! are missing, as in {place}."
            )
        yield replace(table, notation=notation, notes=(*notes, *table.notes), hint=sheet.hint)


def _parquet_blocks(
    files: Sequence[parquet.ParquetFile], source: str, *, whole: bool
) -> Generator[Table, None, None]:
    types = parquet.common_types(files)
    index = tuple(name for name in files[0].index if name in types)
    step, n_rows = max(1, BLOCK_CELLS // max(1, len(types))), 0
    if whole:  # Blocks that share a row group would each unpack it.
        step = max(1, *(file.n_rows for file in files))
    for file in files:
        for start in range(0, file.n_rows, step):
            frame = file.rows(start, step, types)
            yield Table(source, frame, _row_numbers(n_rows + 1, frame.height), index=index)
            n_rows += frame.height


def _tidied(
    blocks: Iterable[tuple[pl.DataFrame, int]], source: str, found: Layout
) -> Iterator[Table]:
    """Blocks of cells without padding or blank rows, and with null for an empty cell."""
    n_rows = n_inner_blanks = 0
    first_row = None
    for cells, start in blocks:
        if found.beside:
            cells = pl.DataFrame([each for each in cells if each.name not in found.beside])
        cells = _stripped(cells)
        table = Table(
            source,
            cells,
            _row_numbers(start, cells.height),
            notes=found.notes,
            first_row=found.start + 1,
            optional=found.optional,
        )
        if all(column.has_nulls() for column in cells):
            table = table.filter(
                cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            )
        if len(table.rows):
            first_row = first_row or table.rows[0]
            n_rows += len(table.rows)
            n_inner_blanks = table.rows[-1] - first_row + 1 - n_rows
        if n_inner_blanks:
            table = table.noting(f"Skipped {counted(n_inner_blanks, 'empty or comment row')}.")
        yield table


def _stripped(cells: pl.DataFrame) -> pl.DataFrame:
    if pl.String not in cells.dtypes:
        return cells
    text = pl.col(pl.String)
    cells = cells.with_columns(text.str.strip_chars())
    shortest = cells.select(text.str.len_bytes().min())
    if not (with_empty_cells := [each.name for each in shortest if each[0] == 0]):
        return cells
    gappy = pl.selectors.by_name(with_empty_cells).as_expr()
    return cells.with_columns(pl.when(gappy != "").then(gappy))


def _row_numbers(start: int, count: int) -> pl.Series:
    return pl.int_range(start, start + count, eager=True)
