"""The options for reading a file. They have their own module so that help needs no Polars."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self, get_args

from netwright.core.errors import DataError
from netwright.core.text import quoted

if TYPE_CHECKING:
    from netwright.core.models.schema import DateOrder
    from netwright.data.parsing.missing import Missing

DecimalMark = Literal["point", "comma", ".", ","]


@dataclass(frozen=True)
class FileOptions:
    """The options for reading a file, as `read_table` describes them. None means to detect it."""

    sheet: str | int | None = None
    encoding: str | None = None
    decimal: DecimalMark | None = None
    header_row: int | None = None
    dates: "DateOrder | None" = None
    missing: "Missing" = "auto"

    def __post_init__(self) -> None:
        if self.decimal is not None and self.decimal not in get_args(DecimalMark):
            raise DataError(f"`decimal=` must be point or comma, not {quoted(self.decimal)}")
        if self.dates not in (None, "day-first", "month-first"):
            raise DataError(f"`dates=` must be day-first or month-first, not {quoted(self.dates)}")

    def for_another_file(self) -> Self:
        """The options for a second file from the same source, without sheet and header row."""
        return replace(self, sheet=None, header_row=None)
