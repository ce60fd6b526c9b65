"""What a model knows of its input columns, as plain data."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from netwright.core.errors import ModelFileError
from netwright.core.networks.cycles import PERIODS, Cycle

UNSEEN = -1.0  # The code of a category that training never saw. A missing value is NaN.
RARE = "(rare)"  # How the pool of rare categories is shown.
_MAX_HARMONICS = 100

Kind = Literal["number", "date", "category"]
DateOrder = Literal["", "day-first", "month-first"]
Clock = Literal["", "m:ss", "h.mm.ss"]


@dataclass(frozen=True)
class Column:
    """One input of a model.

    Numbers reach it as they are, dates as days since 1970, and categories as codes.
    """

    name: str
    kind: Kind = "number"
    categories: tuple[str, ...] = ()  # A category's code is its position here.
    has_pool: bool = False  # Whether rare categories share one last code. They are not named.
    date_order: DateOrder = ""  # How to read 01/02/2024, if the training dates showed it.
    unit: str = ""  # What was written in each cell beside its number, such as "kg".
    first_year: int = 1969  # Two-digit years lie in the century that starts here.
    clock: Clock = ""  # How times are written, if the training cells showed it.
    missing: tuple[float, ...] = ()  # Numbers, such as -999, that are read as missing.
    zone: str = ""  # If its clocks change in summer, the time zone whose local time is read.
    cycles: tuple[Cycle, ...] = ()  # The calendar cycles of a date that the model uses as features.
    # Only in a model first saved in format 1: the digests of its rare labels, each with its code.
    digests: tuple[tuple[str, int], ...] = ()

    @property
    def n_codes(self) -> int:
        """How many category codes there are, counted from 0; none for a number or date."""
        return len(self.categories) + self.has_pool

    @property
    def labels(self) -> tuple[str, ...]:
        """What to show for each code."""
        return (*self.categories, RARE) if self.has_pool else self.categories

    @property
    def unknown_code(self) -> float:
        """The code of an unlisted label: the pool's, since rare and new labels look the same."""
        return float(len(self.categories)) if self.has_pool and not self.digests else UNSEEN


@dataclass(frozen=True)
class Schema:
    """The columns of a training table."""

    names: tuple[str, ...]  # Every column that was offered, in order, used or not.
    columns: tuple[Column, ...]  # Those that the model reads, in the same order.
    named: bool  # Whether the names were the user's, so that new data is matched by name.
    target_missing: tuple[tuple[float, ...], ...] = ()  # Each target's codes, if any has some.
    numbered: bool = False  # Whether the table was a frame with the labels 0, 1, 2 and so on.

    @cached_property
    def plain_width(self) -> int | None:
        """The number of columns if a float array can be used without conversion, and else None."""
        is_plain = len(self.columns) == len(self.names) and not any(c.n_codes for c in self.columns)
        return len(self.names) if is_plain else None

    @cached_property
    def missing_codes(self) -> tuple[NDArray[np.float64], ...]:
        """Rows with one missing-value code (or NaN) for each column, which cover all the codes."""
        own = [both_precisions(column.missing) for column in self.columns]
        return tuple(map(np.array, zip_longest(*own, fillvalue=np.nan)))

    @cached_property
    def categorical(self) -> tuple[int, ...]:
        """The positions in `columns` of the categories."""
        return tuple(at for at, column in enumerate(self.columns) if column.n_codes)

    def to_json(self) -> dict[str, Any]:
        """Plain data for `json.dumps`."""
        return asdict(self)

    @classmethod
    def from_json(cls, data: Any) -> Self:
        """The inverse of `to_json`, for data that cannot be trusted."""
        try:
            schema = cls(
                names=_texts(data["names"]),
                columns=tuple(map(_column, data["columns"])),
                named=data["named"],
                target_missing=tuple(map(_numbers, data["target_missing"])),
                numbered=bool(data["numbered"]),
            )
            used = [column.name for column in schema.columns]
            in_order = list(filter(set(used).__contains__, schema.names))
            _require(isinstance(schema.named, bool) and bool(used) and used == in_order)
        except (KeyError, TypeError, ValueError) as error:
            raise ModelFileError("the model's description of its columns is damaged") from error
        return schema


def both_precisions(codes: Sequence[float]) -> list[float]:
    """The missing-value codes, and their float32 roundings, which differ for one like -99.9."""
    if not codes:
        return []
    with np.errstate(over="ignore"):
        singles = np.array(codes).astype(np.float32)
    return sorted({*codes, *singles[np.isfinite(singles)].tolist()})


def _require(condition: bool) -> None:
    if not condition:
        raise TypeError


def _texts(items: Any) -> tuple[str, ...]:
    _require(isinstance(items, list | tuple) and all(isinstance(item, str) for item in items))
    _require(len(set(items)) == len(items))
    return tuple(items)


def _numbers(items: Any) -> tuple[float, ...]:
    _require(isinstance(items, list | tuple) and all(map(math.isfinite, items)))
    return tuple(map(float, items))


def _column(data: Any) -> Column:
    column = Column(
        name=data["name"],
        kind=data["kind"],
        categories=_texts(data["categories"]),
        has_pool=data["has_pool"],
        date_order=data["date_order"],
        unit=data["unit"],
        first_year=data["first_year"],
        clock=data["clock"],
        missing=_numbers(data["missing"]),
        zone=data["zone"],
        cycles=tuple((name, int(count)) for name, count in data["cycles"]),
        digests=tuple((str(digest), int(code)) for digest, code in data["digests"]),
    )
    _require(column.kind in get_args(Kind) and column.date_order in get_args(DateOrder))
    _require(isinstance(column.has_pool, bool) and isinstance(column.unit, str))
    _require(isinstance(column.first_year, int) and column.clock in get_args(Clock))
    _require((column.kind == "category") == (column.n_codes > 0))
    _require(all(0 <= code < column.n_codes for _, code in column.digests))
    _require(isinstance(column.zone, str) and (column.kind == "date" or not column.cycles))
    _require(all(name in PERIODS and 0 < count <= _MAX_HARMONICS for name, count in column.cycles))
    return column
