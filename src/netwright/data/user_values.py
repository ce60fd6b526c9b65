"""Reading single values and bounds from the user, and writing settings back as a table."""

from collections.abc import Container, Mapping
from typing import Any

import narwhals
import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.errors import DataError, NetwrightError
from netwright.core.models.schema import RARE, Column, Schema
from netwright.core.text import CellError, listed, quoted, unused_name
from netwright.data.parsing import names
from netwright.data.parsing.columns import extract

_MICROSECONDS_A_DAY = 86_400e6


def column_at(schema: Schema, key: str | int) -> int:
    """Find a column by its name or position in X, and return its index in `schema.columns`."""
    if isinstance(key, str) and names.find(key, schema.names) is None:  # Not even as a list.
        raise names.UnknownColumnError(names.not_found(key, schema.names))
    (at,) = names.select([key], schema.names)
    used = [column.name for column in schema.columns]
    if schema.names[at] not in used:
        raise NetwrightError(
            f"The model leaves {quoted(schema.names[at])} out, so it has no effect."
        )
    return used.index(schema.names[at])


def read_value(column: Column, value: Any) -> float:
    """One value as the model reads it."""
    cell = np.empty((1, 1), object)
    cell[0, 0] = value
    try:
        number = float(extract(Schema((column.name,), (column,), False), cell)[0, 0])
    except (CellError, TypeError):
        number = np.nan
    if np.isnan(number) or (column.n_codes and number == column.unknown_code and value != RARE):
        kind = f"one of {listed(column.categories)}" if column.n_codes else f"a {column.kind}"
        raise DataError(f"{quoted(column.name)} takes {kind}, not {value!r}.")
    return number


def read_bounds(column: Column, pair: Any, usual: Doubles) -> Doubles:
    """Read (low, high). None keeps the usual limit, moved if needed so that low <= high."""
    if isinstance(pair, str) or not np.iterable(pair) or len(ends := list(pair)) != 2:
        raise NetwrightError(f"The bounds of {quoted(column.name)} are (low, high), not {pair!r}.")
    low, high = (
        None if end is None or end in (-np.inf, np.inf) else read_value(column, end) for end in ends
    )
    if low is not None and high is not None and low > high:
        raise NetwrightError(
            f"The bounds of {quoted(column.name)} must have the low end first, not {pair!r}."
        )
    low = min(usual[0], np.inf if high is None else high) if low is None else low
    return np.array([low, max(usual[1], low) if high is None else high])


def as_table(
    schema: Schema, values: Doubles, more: Mapping[str, Any], like: Any, whole: Container[int] = ()
) -> Any:
    """Decode model inputs to labels, dates and numbers, and append the columns in `more`.

    The result is a frame of the same library as `like`, or a Polars frame if that is no frame.
    """
    table: dict[str, Any] = {}
    for at, column in enumerate(schema.columns):
        cells: Any = values[:, at]
        if column.n_codes:
            labels = dict(enumerate(column.labels))
            cells = [labels.get(code) for code in cells.tolist()]
        elif column.kind == "date":
            cells = (cells * _MICROSECONDS_A_DAY).round().astype("datetime64[us]")
        elif at in whole and (cells == cells.round()).all() and abs(cells).max() < 2**53:
            cells = cells.astype(np.int64)
        table[column.name] = cells
    for name, cells in more.items():
        table[unused_name(name, table)] = cells
    is_frame = narwhals.dependencies.is_into_dataframe(like)
    backend: Any = narwhals.get_native_namespace(like) if is_frame else "polars"
    return narwhals.from_dict(table, backend=backend).to_native()
