"""What each column of a table means, and the table as one matrix of numbers.

Every estimator and command comes through here. Text needs Polars, which is slow to import, so
`cells` is imported only once a column turns out to hold some.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.core.errors import DataError
from netwright.core.models.schema import Column, Schema
from netwright.core.text import CellError, quoted
from netwright.data.limits import MAX_FRACTION
from netwright.data.parsing import forked, names
from netwright.data.parsing import missing as codes
from netwright.data.parsing.sources import RawColumn, open_source

Matrix = NDArray[np.floating]

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_CACHED_CELLS = 2**16
_FEW_ROWS = 500  # Below this, a dictionary finds labels sooner than Polars can start.


class NoInputError(DataError):
    """Every column was left out."""


def describe(
    X: Any,
    *,
    categorical: names.Selection = (),
    ignore: names.Selection = (),
    missing: codes.Missing = "auto",
    targets: Sequence[codes.Numbers] = (),
    tallies: Mapping[str, Any] | None = None,
) -> tuple[Schema, Matrix, list[str]]:
    """Decide what the columns of a training table mean.

    Parameters
    ----------
    X : 2-D array-like or data frame
    categorical, ignore : column names or positions
        Columns to read as categories whatever they hold, and columns to leave out.
    missing : "auto", "none", the numbers that mean "missing", or any of those by column.
    targets : the table's targets, whose codes for "missing" the schema is to hold too.
    tallies : by name, the counts of a column's labels in a table of which X is only a part.

    Returns
    -------
    schema : Schema
    values : array of shape (rows, len(schema.columns))
        As `extract` gives them.
    notes : list of str
        What was left out, pooled or guessed.
    """
    schema, values, notes = _typed(X, categorical, ignore, tallies)
    if codes.is_none(missing):
        return schema, values, notes
    # Most columns of a large table need no closer look, and would be slow to take apart.
    inputs = [
        codes.Numbers(column.name, cells, is_suspect=is_suspect)
        for column, cells, is_suspect in zip(
            schema.columns, values.T, codes.suspects(values), strict=True
        )
    ]
    schema, remarks = with_missing_codes(schema, inputs, targets, missing)
    return schema, _without_codes(schema, values), [*notes, *remarks]


def with_missing_codes(
    schema: Schema,
    inputs: Sequence[codes.Numbers],
    targets: Sequence[codes.Numbers],
    missing: codes.Missing,
    *,
    whole: bool = True,
) -> tuple[Schema, list[str]]:
    """The schema with the codes for "missing" that these columns show, and notes."""
    numeric = {column.name for column in schema.columns if column.kind == "number"}
    searched = [*(each for each in inputs if each.name in numeric), *targets]
    found = codes.find(searched, missing, schema.names)
    if not any(found):
        return schema, []
    n_inputs = len(searched) - len(targets)
    by_name = {each.name: own for each, own in zip(searched[:n_inputs], found, strict=False)}
    schema = replace(
        schema,
        columns=tuple(replace(c, missing=by_name.get(c.name, ())) for c in schema.columns),
        target_missing=tuple(found[n_inputs:]) if any(found[n_inputs:]) else (),
    )
    parts = slice(n_inputs, None), slice(n_inputs)
    return schema, [n for at in parts for n in codes.notes(searched[at], found[at], whole=whole)]


def _typed(
    X: Any, categorical: names.Selection, ignore: names.Selection, tallies: Mapping[str, Any] | None
) -> tuple[Schema, Matrix, list[str]]:
    source = open_source(X)
    names.check_names(source.names)
    forced = set(names.select(categorical, source.names))
    ignored = set(names.select(ignore, source.names))
    if source.matrix is not None and not forced and not ignored:
        return Schema(source.names, tuple(map(Column, source.names)), False), source.matrix, []
    if source.n_rows == 0:
        raise DataError("the table has no rows")

    columns, values, notes = [], [], []
    for position, name in enumerate(source.names):
        if position in ignored:
            continue
        tally = (tallies or {}).get(name)
        column, numbers, remarks = _learn(name, source.cells(position), position in forced, tally)
        notes += remarks
        if column is None:
            continue
        if source.named and (reason := _reason_to_leave_out(column, numbers)):
            notes.append(f"Left out {quoted(name)}: {reason}.")
            continue
        if column.kind == "date":
            local = f", in the local time of {column.zone}" if column.zone else ""
            notes.append(
                f"{quoted(name)} holds dates or times, which are used as a count of days{local}."
            )
        columns.append(column)
        values.append(numbers)
    if not columns:
        raise NoInputError(" ".join(["there is no input column to learn from.", *notes[:3]]))
    schema = Schema(source.names, tuple(columns), source.named, numbered=source.numbered)
    return schema, _side_by_side(columns, values), notes


def extract(schema: Schema, X: Any) -> Matrix:
    """New rows as a C-contiguous float matrix, with a column for each of `schema.columns`.

    Numbers stay as they are, dates become days since 1970 and categories their codes. A missing
    value is NaN, as is a code for one. A float array that needs none of this is returned itself,
    unread.
    """
    values = _as_written(schema, X)
    return _without_codes(schema, values) if schema.missing_codes else values


def _without_codes(schema: Schema, values: Matrix) -> Matrix:
    for row in schema.missing_codes:
        if (found := values == row).any():
            values = np.where(found, values.dtype.type(np.nan), values)
    return values


def _as_written(schema: Schema, X: Any) -> Matrix:
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOATS:
        n_rows, width = X.shape
        if n_rows and width == schema.plain_width:
            return np.ascontiguousarray(X)

    source = open_source(X)
    used = [column.name for column in schema.columns]
    numbers = [str(position) for position in range(len(schema.names))]
    if schema.named and source.named:
        positions = names.match(used, source.names, schema.names)
    elif schema.named and source.numbered and set(schema.names) == set(numbers):
        positions = names.match(used, numbers[: len(source.names)])
    elif schema.numbered and set(numbers) <= set(source.names):
        wanted = [numbers[at] for at in names.match(used, schema.names)]
        positions = names.match(wanted, source.names)
    elif len(source.names) != len(schema.names):
        raise DataError(
            f"X has {len(source.names)} features, but netwright is expecting "
            f"{len(schema.names)} features as input"
        )
    elif source.matrix is not None and schema.plain_width:
        return source.matrix
    else:
        positions = names.match(used, schema.names)
    values = [_read(c, source.cells(at)) for c, at in zip(schema.columns, positions, strict=True)]
    return _side_by_side(schema.columns, values)


def _learn(
    name: str, given: RawColumn, is_category: bool, tally: Any
) -> tuple[Column | None, Any, list[str]]:
    if not is_category and given.zone not in ("", "UTC"):
        from netwright.data.parsing import zones

        if zones.changes_clocks(given.values, given.zone):
            return Column(name, "date", zone=given.zone), _local(given.values, given.zone), []
    if not is_category and (given.sort == "number" or given.sort == "date"):
        return Column(name, given.sort), given.values, []
    from netwright.data.parsing import cells

    is_category = is_category or given.sort == "category"
    return cells.learn(cells.as_text(name, given.values), tally, is_category=is_category)


def _read(column: Column, given: RawColumn) -> Any:
    is_percentage = column.unit == "%" and given.sort == "number"
    if is_percentage and (is_too_large := np.abs(_array(given.values)) > MAX_FRACTION).any():
        problem = "the model was fitted on percentages. Give 45% as 0.45, or as text with its %."
        raise CellError(column.name, int(is_too_large.argmax()), problem)
    if column.zone and given.zone:
        if forked.lacks_polars():
            return forked.call(_local, given.values, column.zone)
        return _local(given.values, column.zone)
    if given.sort == column.kind != "category":
        return given.values
    if (given.sort, column.kind) == ("date", "number"):
        raise DataError(f"column {quoted(column.name)} holds dates, and the model needs numbers")
    values = given.values
    is_plain = given.sort in ("text", "category") and column.kind == "category"
    if is_plain and (len(values) < _FEW_ROWS or forked.lacks_polars()):
        return _look_up(column, values)
    if forked.lacks_polars():
        if not isinstance(values, np.ndarray):
            is_float = values.dtype.is_float()
            values = values.to_numpy() if is_float else np.array(values.to_list(), object)
        return forked.call(_parse_as_array, column, values)
    return _parse(column, values)


def _local(days: NDArray[np.float64], zone: str) -> NDArray[np.float64]:
    from netwright.data.parsing import zones

    return days + zones.offsets(days, zone)


def _parse(column: Column, values: Any) -> Any:
    from netwright.data.parsing import cells

    return cells.read(column, cells.as_text(column.name, values))


def _parse_as_array(column: Column, values: NDArray[Any]) -> NDArray[Any]:
    return _array(_parse(column, values))


def _look_up(column: Column, values: Any) -> NDArray[np.float64]:
    from netwright.data.parsing import categories, cells

    labels = cells.as_text(column.name, values).to_list()
    distinct = list(set(labels) - {None})
    found = dict(zip(distinct, categories.codes_of(column, distinct), strict=True))
    return np.array(list(map(found.get, labels)), np.float64)


def _reason_to_leave_out(column: Column, values: Any) -> str | None:
    if np.isnan(_array(values[:1])[0]) and np.isnan(_array(values)).all():
        return "it is empty"
    if column.n_codes == 1 and not np.isnan(_array(values)).any():
        return "it is the same in every row"
    if column.kind == "number" and names.is_identifier(column.name, lambda: _array(values)):
        return "it looks like an identifier (`categorical=` keeps it)"
    return None


def _array(values: Any) -> NDArray[Any]:
    """An array or a Polars series as an array of numbers, with no copy if that can be."""
    if isinstance(values, np.ndarray):
        return values
    fits_numpy = values.dtype.is_float() or (values.dtype.is_integer() and not values.has_nulls())
    return (values if fits_numpy else values.cast(float)).to_numpy()


def _side_by_side(columns: Sequence[Column], values: Sequence[Any]) -> Matrix:
    if {str(each.dtype) for each in values} in ({"Float64"}, {"Float32"}):  # As Polars calls them.
        from netwright.data.parsing import cells

        matrix = cells.side_by_side(values)
    else:
        matrix = _stacked([_array(each) for each in values])
    if (infinite := np.isinf(matrix)).any():
        row, position = np.argwhere(infinite)[0]
        raise CellError.infinite(columns[position].name, int(row))
    return matrix


def _stacked(values: Sequence[NDArray[Any]]) -> Matrix:
    is_single = all(each.dtype == np.float32 for each in values)
    matrix = np.empty((len(values[0]), len(values)), np.float32 if is_single else np.float64)
    # A block at a time: whole columns would each drag the whole matrix through the cache.
    step = max(256, _CACHED_CELLS // len(values))
    for start in range(0, len(matrix), step):
        block = matrix[start : start + step]
        for position, each in enumerate(values):
            block[:, position] = each[start : start + step]
    return matrix
