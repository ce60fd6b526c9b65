"""What cells and rows look like, before anything is known of the table that they belong to."""

import re
from collections.abc import Sequence

from netwright.core.models.spellings import MISSING

Row = Sequence[str]

_FIGURE = re.compile(
    r"[-+−$€£]?[.,]?\d[\d.,:/'’ \xa0-]*([eE][-+]?\d+|T[\d:.+Z-]+|\+\d\d:?\d\d|\s?([%€]|[AP]M))?"
)
_QUANTITY = re.compile(r"[-+−]?[.,]?\d[\d.,]*\s?(°|[^\W\d])[^\s\d]{0,6}")
UNIT = (
    r"[(\[].*[)\]]|\S*[°%‰²³^$€£]\S*|-|\*[CF]"
    r"|(?!\w*\d/(?![cdkm]?[ms][23])[^\W\d]+\d)\w{1,6}/\w{1,7}"  # m3/s, but no channel Dev1/ai0.
    r"|[GMkcmµμunh]?(m[23]?|g|s|Ah?|K|V|Wh?|J|Nm?|Pa|Hz|[lL]|bar|mol|Ω|[oO]hms?|rad)"
    r"|(?i:units?|deg(rees?)? ?[cf]?|rpm|pp[mb]|psi|pcs|sec|min|h|hr|hours|days|years|in|ft|lbs?"
    r"|dbm?|eur|usd|(milli)?(volt|second|amp|ampere|watt|met(er|re))s?|celsius|percent|lux"
    r"|unitless|TS|RN)"
)
_UNIT = re.compile(rf"{UNIT}|.*[°%‰²³^$€£].*")
_COMMENT = re.compile(r"\s*#(?!\d|[A-Z/\d]+[!?]?$)")


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number or a date, however it is written."""
    return _FIGURE.fullmatch(cell) is not None


def is_quantity(cell: str) -> bool:
    """Whether a cell is a figure, with or without a unit."""
    return is_figure(cell) or _QUANTITY.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_figure(cell)


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def is_comment(row: Row) -> bool:
    """Whether a row starts with #, but not with a value such as #12 or #N/A."""
    return _COMMENT.match(row[0]) is not None


def is_rule(row: Row) -> bool:
    """Whether a row only draws a line, or marks every column with a dash."""
    return re.fullmatch(r"[-=_+:| ]+", "".join(row)) is not None


def look_like_units(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    return 2 * sum(_UNIT.fullmatch(cell) is not None for cell in cells) >= len(cells)


def cell_at(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def extent(row: Row) -> int:
    """The number of cells up to the last that holds anything."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1]), 0)
