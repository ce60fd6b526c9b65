"""A row of totals or averages under the data, which would pass for one more case."""

import re
from collections.abc import Iterator
from itertools import islice

import polars as pl

from netwright.core.models.spellings import folded
from netwright.core.text import CellError

_TOTAL = re.compile(
    r"((grand |sub)?totals?|totale|totaal|sum|summe|somme|suma|gesamt|合计|合計|итого)( \(.*\))?:?"
)
_AVERAGE = re.compile(r"(mean|average|avg|mittelwert|moyenne):?")
_PROBLEM = "this row holds totals or averages of the other rows. Remove the row."
_LAST_ROWS = 4
_MAX_COLUMNS = 30
_SAMPLE_CELLS = 1_000
_MIN_ROWS = 6  # With fewer, a row may well be the sum of the others by chance.


def refuse_labelled(cells: pl.DataFrame) -> None:
    """Raise a CellError for a row near the end that starts with a word like "Total"."""
    for position, name, label in _last_rows(cells, 2):
        if _TOTAL.fullmatch(label) and (cells[name] == cells[name][position]).sum() == 1:
            raise CellError(name, position, _PROBLEM)


def refuse_sums(values: pl.DataFrame) -> None:
    """Raise a CellError for a row near the end whose numbers sum up those above it."""
    for position, name, label in _last_rows(values, _MIN_ROWS):
        is_average = _AVERAGE.fullmatch(label) is not None
        numeric = (each for each in values if each.dtype.is_numeric() and each[position])
        columns = list(islice(numeric, _MAX_COLUMNS))
        n_agree = sum(
            _is_summary(each.head(position), float(each[position]), is_average) for each in columns
        )
        if n_agree >= (1 if is_average else 2) and 2 * n_agree >= len(columns):
            raise CellError(name, position, _PROBLEM)


def _last_rows(frame: pl.DataFrame, earliest: int) -> Iterator[tuple[int, str, str]]:
    """Each one's position, and the column and text of its first cell that is not empty."""
    for position in range(max(earliest, frame.height - _LAST_ROWS), frame.height):
        for column in frame:
            if (cell := column[position]) is not None:
                yield position, column.name, folded(cell) if isinstance(cell, str) else ""
                break


def _is_summary(above: pl.Series, last: float, is_average: bool) -> bool:
    # A total must outweigh its parts: in a design of -1 and 1, sums agree by chance.
    if (
        not is_average
        and (abs(above.head(_SAMPLE_CELLS).cast(pl.Float64).to_numpy()) >= abs(last)).any()
    ):
        return False
    above = above.cast(pl.Float64)
    total = float(above.sum())
    if is_average:
        return abs(total / max(1, above.count()) - last) <= 0.005 * abs(last)
    return abs(total - last) <= 0.001 * abs(last)
