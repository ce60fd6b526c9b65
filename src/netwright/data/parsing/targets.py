"""Reading target columns, and deciding whether they hold classes or quantities."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import polars as pl

from netwright.core.arrays import first_true
from netwright.core.errors import DataError
from netwright.core.models.schema import UNSEEN, Column
from netwright.core.text import CellError, listed, quoted
from netwright.data.limits import MAX_CLASSES
from netwright.data.parsing import categories, dates, numbers

Task = Literal["regression", "classification"]

_MAX_AMBIGUOUS_INTEGERS = 20


def read(
    cells: pl.DataFrame, notation: numbers.Notation, task: Task | None
) -> tuple[pl.DataFrame, Task, list[str]]:
    """Target columns as quantities or labels, with null where they are missing; the task; notes."""
    if cells.width > 1:
        if task == "classification":
            raise DataError("a classifier has one target. Fit a model for each of them.")
        task = "regression"
    task = task or _task_of(cells.to_series(), notation)
    if task == "classification":
        labels, notes = _labels(cells.to_series())
        return labels.to_frame(), task, notes
    columns, remarks = zip(*(_quantities(column, notation) for column in cells), strict=True)
    return pl.DataFrame(columns), task, [note for each in remarks for note in each]


def among(classes: Sequence[Any], labels: pl.Series) -> pl.Series:
    """Labels as the classes of a model, however they are spelt; any other is a CellError."""
    known, text = pl.Series(classes), categories.as_labels(labels)
    column = Column(labels.name, "category", tuple(categories.as_labels(known)))
    codes = categories.encode(column, text, text.drop_nulls().unique())
    if (position := first_true(codes.eq_missing(UNSEEN).to_numpy())) is not None:
        known_labels = listed(sorted(classes))
        problem = f"{quoted(text[position])} is not one of the model's classes, {known_labels}."
        raise CellError(labels.name, position, f"{problem} Correct the cell, or remove the row.")
    return known.gather(codes.cast(pl.UInt32)).alias(labels.name)


def check_learnable(target: pl.Series, task: Task) -> None:
    """Refuse a target, without missing values, that has too few or too many different ones."""
    name, n_distinct = quoted(target.name), target.n_unique()
    if n_distinct == 1:
        kind = "class" if task == "classification" else "value"
        raise DataError(
            f"the target {name} has only one {kind}, {quoted(categories.as_labels(target)[0])}, "
            "so there is nothing to learn. Add rows with others, or choose another `target=`."
        )
    if task == "classification" and n_distinct > MAX_CLASSES:
        raise DataError(
            f"the target {name} has {n_distinct:,} classes, and the limit is {MAX_CLASSES:,}. "
            "Merge classes or, for a quantity, use `task=regression`."
        )
    if task == "classification" and target.is_unique().sum() > max(10, 0.8 * len(target)):
        raise DataError(
            f"the target {name} has {n_distinct:,} classes in {len(target):,} rows, and few of "
            "them repeat. Choose another `target=` or, for a quantity, use `task=regression`."
        )


def _task_of(cells: pl.Series, notation: numbers.Notation) -> Task:
    values = cells.cast(pl.Float64) if cells.dtype.is_numeric() else _as_numbers(cells, notation)
    if values is None:
        return "classification"
    values = numbers.finite(values).drop_nulls()
    if values.head(1_000).n_unique() > _MAX_AMBIGUOUS_INTEGERS:
        return "regression"
    distinct = values.unique().sort()
    if len(distinct) <= 2:
        return "classification"
    if len(distinct) > _MAX_AMBIGUOUS_INTEGERS or (distinct % 1 != 0).any():
        return "regression"
    raise DataError(
        f"the target {quoted(cells.name)} holds {len(distinct)} different whole numbers "
        f"({listed(categories.as_labels(distinct).to_list(), 4)}), which may be classes or a "
        "quantity. Say which with `task=classification` or `task=regression`."
    )


def _as_numbers(cells: pl.Series, notation: numbers.Notation) -> pl.Series | None:
    text = categories.as_labels(cells)
    way_out = " or, if these are classes, use `task=classification`"
    values, _ = numbers.parse(text, notation, way_out)
    if values is None and dates.are_dates(text):
        raise DataError(
            f"the target {quoted(cells.name)} holds dates or times. Give it as a number, such as "
            "the days since a start, or use `task=classification`."
        )
    return values


def _quantities(cells: pl.Series, notation: numbers.Notation) -> tuple[pl.Series, list[str]]:
    if cells.dtype.is_numeric():
        return numbers.finite(cells.cast(pl.Float64)), []
    values, unit = numbers.read(categories.as_labels(cells), notation)
    return values, numbers.unit_notes(cells.name, unit)


def _labels(cells: pl.Series) -> tuple[pl.Series, list[str]]:
    """Labels as they were written; as integers if they are written as Python would write those."""
    if cells.dtype == pl.Boolean:
        return cells, []
    labels, notes = categories.unify(categories.as_labels(cells))
    labels = _one_spelling_a_number(labels)
    integers = labels.cast(pl.Int64, strict=False)
    return (integers if integers.cast(pl.String).equals(labels) else labels), notes


def _one_spelling_a_number(labels: pl.Series) -> pl.Series:
    """Make 1 and 1.0 one class, under the spelling that is commoner."""
    usual: dict[str, str] = {}
    changes = {}
    for label in categories.tally(labels).sort("count", "label", descending=[True, False])["label"]:
        changes[label] = usual.setdefault(re.sub(r"^(-?\d+)[.,]0+$", r"\1", label), label)
    return labels.replace(changes) if len(usual) < len(changes) else labels
