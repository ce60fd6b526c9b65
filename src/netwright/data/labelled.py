"""Targets, weights and groups as Python users give them, paired with the rows of X."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.core.errors import DataError
from netwright.core.text import counted
from netwright.data.parsing import missing, names
from netwright.data.parsing.sources import are_names
from netwright.data.rows import take_rows


def target_names(y: Any, n_targets: int) -> tuple[str, ...]:
    """The names of a frame's columns or of a series; otherwise y, or y0, y1 and so on."""
    labels: list[Any] = list(y.columns) if hasattr(y, "columns") else [getattr(y, "name", None)]
    if len(labels) > 1 and are_names(labels):
        labels = list(map(str, labels))
    if len(labels) == n_targets and all(isinstance(label, str) and label for label in labels):
        return tuple(labels)
    return ("y",) if n_targets == 1 else tuple(f"y{number}" for number in range(n_targets))


def in_order(y: Any, wanted: Sequence[str]) -> Any:
    """A frame's columns in a model's order. One that has none of its names is taken as it is."""
    labels = list(getattr(y, "columns", ()))
    present = list(map(str, labels))
    if len(labels) < 2 or all(names.find(name, present) is None for name in wanted):
        return y
    return y[[labels[at] for at in names.match(wanted, present, blanks=False)]]


def require_same_order(X: Any, **others: Any) -> None:
    """Refuse pandas objects that have the rows of X in another order.

    Either the labels or the positions may be the ones that are meant, and nothing shows which.
    """
    if (index := _index(X)) is None:
        return
    for name, other in others.items():
        own = _index(other)
        if own is None or len(own) != len(index) or own.equals(index):
            continue
        if own.isin(index).all() and index.isin(own).all():
            raise DataError(
                f"The index of {name} has the rows of the inputs in another order. To pair them "
                f"by label, pass {name}.loc[X.index]; to pair them by position, {name}.to_numpy()."
            )


def _index(table: Any) -> Any:
    return table.index if hasattr(table, "iloc") and not hasattr(table, "to_delayed") else None


def as_numbers(y: Any, *, classes: bool) -> list[missing.Numbers]:
    """Each target as numbers, to search for missing-value codes. Text becomes NaN."""
    cells = _cells(y)
    if cells is None:
        return []
    role: missing.Role = "class" if classes else "quantity"
    columns = zip(target_names(y, cells.shape[1]), _numbers(y, cells).T, strict=True)
    return [missing.Numbers(name, values, role) for name, values in columns]


def has_target(codes: Sequence[missing.Codes], y: Any) -> NDArray[np.bool_] | None:
    """Which rows have every target, or None if all have. `codes` are a schema's."""
    is_absent = _absent_cells(codes, y)
    if is_absent is None:
        return None
    if (is_known := np.asarray(~is_absent.any(axis=1))).any():
        return is_known
    raise DataError("Input y contains NaN in every row: none has a label or a finite number.")


def fill_partial_rows(
    codes: Sequence[missing.Codes], y: Any
) -> tuple[Any, NDArray[np.bool_] | None]:
    """y with 0 in the gaps of rows that have some of several targets, and where those gaps are."""
    is_absent = _absent_cells(codes, y)
    if is_absent is None or not (is_gap := is_absent & ~is_absent.all(axis=1, keepdims=True)).any():
        return y, None
    is_empty = is_absent & ~is_gap
    return np.where(is_gap, 0, np.where(is_empty, np.nan, np.asarray(y))), is_gap


def _absent_cells(codes: Sequence[missing.Codes], y: Any) -> NDArray[np.bool_] | None:
    cells = _cells(y)
    if cells is None:
        return None
    is_absent = _are_absent(y, cells)
    if codes and len(codes) == cells.shape[1]:
        for at, values in enumerate(_numbers(y, cells).T):
            is_absent[:, at] |= missing.is_code(values, codes[at])
    return is_absent if is_absent.any() else None


def weigh_out_unknown(
    codes: Sequence[missing.Codes], y: Any, weights: NDArray[np.float64]
) -> tuple[Any, NDArray[np.float64], list[str]]:
    """Give weight 0 to the rows without a target. Return the targets, the weights and notes.

    Such a row borrows another row's target and stays in place, so positions and groups stay valid.
    """
    is_known = has_target(codes, y)
    if is_known is None or len(is_known) != len(weights):
        return y, weights, []
    if not (weights := weights * is_known).any():
        raise DataError("Every row that has a target has a weight of 0.")
    rows = np.where(is_known, np.arange(len(weights)), is_known.argmax())
    filled = np.asarray(take_rows(y, rows))
    skipped = counted(int((~is_known).sum()), "row")
    return filled, weights, [f"Skipped {skipped} without a target."]


def known_rows(codes: Sequence[missing.Codes], X: Any, y: Any, **others: Any) -> tuple[Any, ...]:
    """X, y and the others, which may be None, without the rows that have no target."""
    require_same_order(X, y=y, **others)
    tables = (X, y, *others.values())
    if (is_known := has_target(codes, y)) is None:
        return tables
    tables = tuple(each.collect() if hasattr(each, "collect") else each for each in tables)
    lengths = [np.shape(each)[0] for each in tables if each is not None]
    if len(set(lengths)) > 1:
        raise DataError(f"Found input variables with inconsistent numbers of samples: {lengths}.")
    rows = np.flatnonzero(is_known)
    return tuple(None if each is None else take_rows(each, rows) for each in tables)


def _cells(y: Any) -> NDArray[Any] | None:
    """A column for each target, or None for a y that its reader is going to refuse."""
    try:
        cells = np.asarray(y)
    except ValueError:
        return None
    return cells.reshape(len(cells), -1) if cells.ndim in (1, 2) and cells.size else None


def _are_absent(y: Any, cells: NDArray[Any]) -> NDArray[np.bool_]:
    if cells.dtype == object:
        is_absent = np.frompyfunc(_is_absent, 1, 1)(cells).astype(bool)
    else:
        is_absent = cells != cells
    if isinstance(y, np.ma.MaskedArray):
        is_absent |= np.ma.getmaskarray(y).reshape(cells.shape)
    return is_absent


def _is_absent(cell: Any) -> bool:
    if type(cell) is str:
        return False
    if isinstance(cell, Real):
        return cell != cell
    return cell is None or type(cell).__name__ == "NAType"


def _numbers(y: Any, cells: NDArray[Any]) -> NDArray[Any]:
    """The cells as numbers, with NaN for those that are absent or are no numbers."""
    if cells.dtype.kind not in "iuf":
        if cells.dtype != object or isinstance(cells[0, 0], str):
            return np.full(cells.shape, np.nan)
        as_number = np.frompyfunc(lambda cell: cell if isinstance(cell, Real) else np.nan, 1, 1)
        cells = as_number(cells).astype(np.float64)
    if isinstance(y, np.ma.MaskedArray):
        return np.where(_are_absent(y, cells), np.nan, cells)
    return cells
