"""Warnings about new rows that a model takes, but may not read as they are meant."""

import inspect
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.errors import DataWarning
from netwright.core.models.schema import Schema
from netwright.core.models.table import TableModel
from netwright.core.text import counted, listed, quoted
from netwright.data.parsing.columns import Matrix
from netwright.data.parsing.sources import are_names, open_source

_BY_POSITION = (
    "X has no feature names, and the model was fitted with them, so its columns are taken in the "
    "order of feature_names_in_. Pass a data frame to have them matched by name."
)
_EXAMPLES = 3
_ESTIMATOR_MODULES = (__name__, "netwright.estimators.", "netwright.fitting.tables")


def warn(schema: Schema, X: Any, values: Matrix, group_column: str | None = None) -> None:
    """Warn the code that called an estimator. `values` were read from X.

    Our own tools and commands report such rows in their notes, and are not warned.
    """
    if not (schema.named or schema.categorical):
        return
    frame, level, module = inspect.currentframe(), 1, __name__
    while frame and module.startswith(_ESTIMATOR_MODULES):
        frame, level = frame.f_back, level + 1
        module = frame.f_globals.get("__name__", "") if frame else ""
    if module.startswith("netwright."):
        return
    if schema.named and _lacks_names(X):
        warnings.warn(_BY_POSITION, DataWarning, stacklevel=level)
    for at, is_unknown in _unknown(schema, values).items():
        column, rows = schema.columns[at], np.flatnonzero(is_unknown)
        treatment = "as its rare categories were" if column.unknown_code >= 0 else "as the average"
        if column.name == group_column:
            treatment = "as a new group"
        warnings.warn(
            f"{quoted(column.name)} has a category that was unseen or rare in training, in "
            f"{counted(len(rows), 'row')}{_examples(schema, X, at, rows)}. It is read {treatment}.",
            DataWarning,
            stacklevel=level,
        )


def has_unknown(schema: Schema, values: Matrix) -> NDArray[np.bool_]:
    """Which rows hold a label that the model does not know by name."""
    return np.logical_or.reduce([np.zeros(len(values), bool), *_unknown(schema, values).values()])


def training_notes(schema: Schema, values: Matrix) -> list[str]:
    """For further training. They are saved with the model, so they name no label."""
    return [
        f"{quoted(schema.columns[at].name)} has new or rare categories in "
        f"{counted(int(is_unknown.sum()), 'row')}. Further training cannot tell them apart: "
        "that takes a new fit."
        for at, is_unknown in _unknown(schema, values).items()
    ]


def _unknown(schema: Schema, values: Matrix) -> dict[int, NDArray[np.bool_]]:
    found = {at: values[:, at] == schema.columns[at].unknown_code for at in schema.categorical}
    return {at: is_unknown for at, is_unknown in found.items() if is_unknown.any()}


def _lacks_names(X: Any) -> bool:
    if isinstance(X, np.ndarray | list | tuple):
        return True
    return hasattr(X, "iloc") and not are_names(X.columns)


def _examples(schema: Schema, X: Any, at: int, rows: NDArray[np.intp]) -> str:
    source, name = open_source(X), schema.columns[at].name
    present = source.names if schema.named and source.named else schema.names
    if name not in present:
        return ""
    cells = source.cells(present.index(name)).values
    labels = dict.fromkeys(str(cells[int(row)]) for row in rows[:100])
    return f", such as {listed(list(labels)[:_EXAMPLES])}"


def outside_range(
    model: TableModel, values: Matrix, outputs: Doubles | None = None
) -> NDArray[np.bool_]:
    """Which rows have a number beyond the training range, or a label that it does not know.

    A window of a sensor log is also outside if it is unlike those of its most probable class.
    `outputs` are the graph's for these rows, if they are known already.
    """
    is_outside = model.graph.encoding.outside(values, model.range_margin)
    is_outside |= has_unknown(model.schema, values)
    if model.window_ranges:
        if outputs is None:  # An infinite value is outside anyway, and has no outputs.
            outputs = model.graph.outputs(np.where(np.isinf(values), np.nan, values))
        is_outside |= model.window_ranges.outside(values, outputs.argmax(axis=1))
    return is_outside
