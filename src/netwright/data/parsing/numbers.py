"""Parsing text as numbers in any common notation. An error names the cell at fault."""

import math
import re
from dataclasses import dataclass
from typing import Literal, get_args

import polars as pl

from netwright.core.models.spellings import MISSING
from netwright.core.text import CellError, quoted

Mark = Literal[".", ","]


# Full-width digits, as East Asian keyboards type them, and the typeset minus.
_LOOKALIKES = dict(zip("０１２３４５６７８９．－−", "0123456789.--", strict=True))
_LOOKALIKE_TABLE = str.maketrans(_LOOKALIKES)
_FEW_CELLS = 1_000  # For so few cells, plain Python is faster than planning a Polars query.
_CURRENCY = r"[$€£¥₹]"
_WITH_UNIT = (
    rf"^(?<sign>[-+]?)(?<before>{_CURRENCY}?)\s*(?<digits>[-+]?[.,]?\d(?:[\d.,'’\s]*\d)?"
    rf"(?:[eE][-+]?\d+)?)\s*"
    rf"(?<after>(?:[\p{{L}}%‰°*]|{_CURRENCY})[\p{{L}}/²³·%]*(?:/\p{{L}}+\^?[23]|\^[23])?)?$"
)
_WAY_OUT = ", leave the column out with `ignore=`, or read it as labels with `categorical=`"
_SAMPLE_CELLS, _SAMPLE = 200, 5_000
_NOTATION_ROWS = 500
_FEW_VALUES = 10
_MAX_PADDED_CODES = 50


@dataclass(frozen=True)
class Notation:
    """What a table's other columns, or the user, say about its decimal mark."""

    mark: Mark | None = "."
    is_certain: bool = False


class _NotNumbersError(Exception):
    """The column holds something else, which is no fault."""


def parse(
    text: pl.Series, notation: Notation, way_out: str = _WAY_OUT
) -> tuple[pl.Series | None, str]:
    """Like `read`, but None for a column that is not meant as numbers."""
    try:
        numbers, unit = _read_any(text, notation, way_out, None, required=False)
    except _NotNumbersError:
        return None, ""
    return (None, "") if _are_codes(text) else (numbers, unit)


def read(text: pl.Series, notation: Notation, unit: str | None = None) -> tuple[pl.Series, str]:
    """A column as numbers, with null for missing cells, and the unit that its cells name.

    Stray text is a CellError. So is any other unit than the given one, which cells may leave out.
    """
    numbers, found = _read_any(text, notation, "", unit, required=True)
    if unit == "%":
        check_fractions(numbers.set(text.str.contains("%").fill_null(False), None))
    return numbers, found


def check_fractions(bare: pl.Series) -> None:
    """Refuse a bare 45 among percentages, where 0.45 would be 45%."""
    if len(large := (bare.abs() > 1).arg_true()):
        number = f"{bare[large[0]]:g}"
        problem = (
            f"the model was fitted on percentages, and a bare {number} may mean {number}% or "
            f"{100 * bare[large[0]]:g}%. Write the % sign."
        )
        raise CellError(bare.name, large[0], problem)


def unit_of(column: pl.Series) -> str:
    """The unit that most of a column's first cells name, if any."""
    if column.dtype != pl.String:
        return ""
    cells = without_missing(column.drop_nulls().head(_SAMPLE))
    return _usual(_split_units(cells)[1], cells.count())


def with_unit(numbers: pl.Series, unit: str) -> pl.Series:
    """Text that `read` takes for these numbers and this unit, whatever the file's notation was."""
    return (numbers * 100 if unit == "%" else numbers).cast(pl.String) + f" {unit}"


def unit_notes(name: str, unit: str) -> list[str]:
    meaning = "fractions, 45% as 0.45" if unit == "%" else f"numbers, in {quoted(unit)}"
    return [f"{quoted(name)} is read as {meaning}."] if unit else []


def _read_any(
    text: pl.Series, notation: Notation, way_out: str, unit: str | None, *, required: bool
) -> tuple[pl.Series, str]:
    if (numbers := _read_plain(text, notation.mark)) is not None:
        return finite(numbers), ""
    if not required and not may_hold_numbers(text.gather_every(1 + len(text) // _SAMPLE)):
        raise _NotNumbersError

    cells = without_missing(text)
    numbers, rival = _best_reading(cells, notation)
    scale: pl.Series | int = 1
    if numbers.count() < cells.count():
        words = cells.str.to_lowercase()
        if words.drop_nulls().is_in(["true", "false"]).all():
            return (words == "true").cast(pl.Float64), ""
        digits, units = _split_units(cells)
        is_known = unit is not None
        if unit := _usual(units, cells.count()) if unit is None else unit:
            has_unit = (units == unit).fill_null(False)
            # A bare number among others in kg is in kg only if the model says so.
            bare = cells if is_known else cells.clear(len(cells))
            numbers, rival = _best_reading(digits.zip_with(has_unit, bare), notation)
            scale = has_unit.cast(pl.Float64) * 99 + 1 if unit == "%" else scale
        strays = numbers.is_null() & cells.is_not_null()
        if strays.any():
            if required or _are_quantities(numbers, digits, units, cells.count()):
                raise _stray_error(cells, strays, unit, way_out)
            raise _NotNumbersError
    if rival is not None and (differs := numbers != rival).any():
        raise _ambiguity_error(cells, differs)
    return finite(numbers / scale), unit or ""


def _split_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The digits and the unit of cells like 12 kg or -$3; null where a cell has none."""
    parts = cells.str.extract_groups(_WITH_UNIT).struct.unnest()
    units = (parts["before"] + parts["after"].fill_null("")).replace("", None)
    return (parts["sign"] + parts["digits"]).alias(cells.name), units


def _usual(units: pl.Series, n_cells: int) -> str:
    commonest = units.drop_nulls().mode().first()
    return str(commonest) if commonest and 2 * (units == commonest).sum() > n_cells else ""


def surely_numbers(cells: pl.DataFrame, mark: Mark | None) -> dict[str, str | None]:
    """Find the columns with so many distinct numbers that later rows cannot make them labels.

    The result maps each one's name to the text that marks its missing cells, or to None.
    """
    found = {}
    for text in cells:
        numbers = _read_plain(text, mark)
        if numbers is not None and numbers.drop_nulls().n_unique() > _MAX_PADDED_CODES:
            found[text.name] = next(iter(text.filter(numbers.is_null()).drop_nulls()), None)
    return found


def notation_of(
    cells: pl.DataFrame, default: Mark | None = ".", *, may_group: bool = False
) -> Notation:
    """The decimal mark that the first rows show beyond doubt, as 0,5 does and 1,234 does not.

    `may_group` is for files that may come from where a point separates thousands.
    """
    cells = cells.head(_NOTATION_ROWS)
    if not cells.width:
        return Notation(default)
    # One long column: a query for each of thousands would take seconds.
    stacked = pl.concat([each.alias("cell") for each in cells]).to_frame()
    cell, column = pl.col("cell"), pl.int_range(pl.len()) // max(1, cells.height)
    is_numeric = cell.str.contains(r"^[-+]?[\d.,]+([eE][-+]?\d+)?$").mean().over("column") > 0.5
    numeric = stacked.with_columns(column=column).filter(is_numeric)["cell"]
    marks = [mark for mark in get_args(Mark) if _show(numeric, mark)]
    if marks:
        return Notation(marks[0] if len(marks) == 1 else None)
    may_group = may_group and numeric.str.contains(".", literal=True).any()
    return Notation(None if may_group and any(map(_look_grouped, cells)) else default)


def _show(cells: pl.Series, mark: Mark) -> bool:
    """Whether any cell is a number in which this mark can only be the decimal one."""
    single = cells.filter(cells.str.count_matches(mark, literal=True) == 1)
    decimal = rf"^[-+]?(\d[\d.,]*)?[{mark}]\d+([eE][-+]?\d+)?$"
    grouped = rf"^[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"
    return (
        not single.is_empty()
        and (single.str.contains(decimal) & ~single.str.contains(grouped)).any()
    )


def _look_grouped(cells: pl.Series) -> bool:
    """Whether points separate thousands, as in 850, 1.200 and 12.500.

    A writer that prints 850 without decimals would also have printed 1.200 as 1.2.
    """
    pointed = cells.filter(cells.str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$"))
    whole = cells.filter(cells.str.contains(r"^-?[1-9]\d{0,2}$")).cast(pl.Float64).abs()
    if pointed.is_empty() or whole.is_empty():
        return False
    are_smaller = (pointed.cast(pl.Float64).abs() < whole.median()).all()
    return are_smaller or pointed.str.ends_with("0").any()


def without_missing(text: pl.Series) -> pl.Series:
    if len(text) <= _FEW_CELLS:
        tidy = (cell and cell.strip().translate(_LOOKALIKE_TABLE) for cell in text.to_list())
        kept = [None if cell is None or cell.lower() in MISSING else cell for cell in tidy]
        return pl.Series(text.name, kept, pl.String)
    cells = text.str.strip_chars().str.replace_many(_LOOKALIKES)
    return cells.set(cells.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def _read_plain(text: pl.Series, mark: Mark | None) -> pl.Series | None:
    """The quick way, for a column in which every cell is a plain number or is missing."""
    if mark is None or (
        len(text) > _SAMPLE_CELLS and _read_plain(text.head(_SAMPLE_CELLS), mark) is None
    ):
        return None
    if mark == "," and text.str.contains(".", literal=True).any():
        return None
    pointed = text.str.replace(",", ".", literal=True) if mark == "," else text
    numbers = pointed.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    return None if without_missing(text.filter(numbers.is_null()).unique()).count() else numbers


def may_hold_numbers(text: pl.Series) -> bool:
    """A quick look that spares columns of words the full treatment."""
    distinct = without_missing(text.unique()).drop_nulls()
    start = rf"(?i)^([-+(<>\s]|{_CURRENCY})*[.,]?\d|^(true|false|[-+]?inf)$"
    return distinct.is_empty() or distinct.str.contains(start).any()


def _read(cells: pl.Series, mark: Mark) -> pl.Series:
    """Null wherever a cell is not a number with this decimal mark."""
    group = rf"[{',' if mark == '.' else '.'}'’\s]"
    grouped = rf"^[-+]?[1-9]\d{{0,2}}(({group}\d{{2}})*{group}\d{{3}})+({re.escape(mark)}\d*)?$"
    cell = pl.col("cell")
    plain = (
        pl.when(~cell.str.contains(group))
        .then(cell)
        .when(cell.str.contains(grouped))
        .then(cell.str.replace_all(group, ""))
    )
    number = plain.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return cells.to_frame("cell").select(number.alias(cells.name)).to_series()


def _best_reading(cells: pl.Series, notation: Notation) -> tuple[pl.Series, pl.Series | None]:
    """The reading that explains the most cells, and any other that is as good."""
    usual = _read(cells, notation.mark or ".")
    if notation.is_certain:
        return usual, None
    other_mark: Mark = "." if notation.mark == "," else ","
    may_differ = notation.mark is None or cells.str.contains(other_mark, literal=True).any()
    if not may_differ:
        return usual, None
    other = _read(cells, other_mark)
    if usual.count() == other.count():
        return usual, other
    return max(usual, other, key=pl.Series.count), None


def _are_codes(cells: pl.Series) -> bool:
    """Whether these are a few labels like 007, and not the padded readings of an instrument."""
    return (
        cells.head(_SAMPLE_CELLS).n_unique() <= _MAX_PADDED_CODES + len(MISSING)
        and cells.str.contains(r"^0\d").any()
        and len(distinct := without_missing(cells.unique()).drop_nulls()) <= _MAX_PADDED_CODES
        and distinct.str.contains(r"^\d+$").all()
    )


def _are_quantities(numbers: pl.Series, digits: pl.Series, units: pl.Series, n_cells: int) -> bool:
    """Whether a mix of numbers and text is numbers with faults, and not labels like 2, 4, more."""
    n_strays = n_cells - numbers.count()
    if n_strays <= max(2, n_cells / 10) and n_strays < numbers.count():
        return True
    if numbers.drop_nulls().n_unique() > _FEW_VALUES and numbers.count() >= n_cells / 5:
        return True
    if 2 * digits.count() <= n_cells:
        return False
    # Measurements in mixed units have fractions, or else many values and few units.
    n_fractions = digits.filter(digits.str.contains(r"^[-+]?\d*[.,]\d+$")).n_unique()
    has_few_units = 1 <= units.drop_nulls().n_unique() <= 3
    return n_fractions > _FEW_VALUES or (has_few_units and digits.n_unique() > 2 * _FEW_VALUES)


def finite(numbers: pl.Series) -> pl.Series:
    """The numbers with null for NaN. Infinity is a CellError."""
    if math.isfinite(numbers.sum()):
        return numbers
    infinite = numbers.is_infinite()
    if infinite.any():
        raise CellError.infinite(numbers.name, infinite.arg_true()[0])
    return numbers.fill_nan(None)


def _stray_error(cells: pl.Series, strays: pl.Series, unit: str | None, way_out: str) -> CellError:
    positions = strays.arg_true()
    kind = f" in {quoted(unit)}" if unit else ""
    also = f", and is one of {len(positions):,} such cells" if len(positions) > 1 else ""
    fault = f"{quoted(cells[positions[0]])} is not a number{kind}{also}"
    return CellError(cells.name, positions[0], f"{fault}. Correct or empty the cell{way_out}.")


def _ambiguity_error(cells: pl.Series, differs: pl.Series) -> CellError:
    position = differs.arg_true()[0]
    return CellError(
        cells.name,
        position,
        f"{quoted(cells[position])} is ambiguous: its separator may mark decimals or "
        "thousands. Name the file's decimal mark with `decimal=point` or `decimal=comma`.",
    )
