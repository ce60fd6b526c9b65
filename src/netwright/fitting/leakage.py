"""Target leakage: inputs that give the target away, as a copy in other units or words would."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Indices
from netwright.core.metrics import ranks
from netwright.core.models.schema import Column
from netwright.core.models.table import TableSignature
from netwright.core.text import quoted
from netwright.fitting.dataset import Dataset

_MIN_ROWS, _MAX_ROWS = 20, 20_000
_SCREENED_ROWS = 256
_UNEXPLAINED = 1e-3  # Of the target's variance.


def find(signature: TableSignature, data: Dataset) -> list[str]:
    """A note for each input that by itself almost determines a target."""
    columns, rows = signature.schema.columns, np.flatnonzero(data.sample_weight)
    if len(columns) == 1 or signature.image_shape:  # One informative pixel is not a leak.
        return []
    rows, notes = rows[:: -(-len(rows) // _MAX_ROWS)], []
    few = rows[:: -(-len(rows) // _SCREENED_ROWS)]
    screened = np.ascontiguousarray(data.values[few].T)
    orders, is_uneven = np.argsort(screened), (data.n_codes > 0) | np.isnan(screened).any(axis=1)
    for name, targets in zip(signature.target_names, data.targets.T, strict=True):
        y = targets[rows].astype(np.intp) if data.classifies else targets[rows]
        for at in _suspects(orders, targets[few], is_uneven):
            if _gives_away(columns[at], data.values[rows, at], y, data.classifies):
                notes.append(
                    f"{quoted(columns[at].name)} alone gives the target {quoted(name)} away. If it "
                    "is not known when predicting, leave it out with `ignore=`."
                )
    return notes


def _suspects(orders: Indices, y: Doubles, is_uneven: NDArray[np.bool_]) -> Indices:
    """A quick screen for the columns worth the full test, which can take longer than a small fit.

    It passes the "uneven" columns (categories, and those with missing values), and any column in
    whose sorted order the target changes far less than it would by chance (Chatterjee 2021).
    """
    if len(y) < _MIN_ROWS:
        return np.empty(0, np.intp)
    order = ranks(y)
    roughness = abs(np.diff(order.astype(np.float32)[orders])).mean(axis=1)
    by_chance = abs(order - order.mean()).mean()  # A lower bound.
    is_smooth = roughness <= 0.75 * by_chance
    return np.flatnonzero(is_smooth | is_uneven)


def _gives_away(column: Column, x: NDArray[Any], y: NDArray[Any], are_classes: bool) -> bool:
    present = ~np.isnan(x)
    # A column that is filled in for only one class reveals the class by being empty.
    if are_classes and len(y) >= _MIN_ROWS and _labels_fix_class(present, y):
        return True
    x, y = x[present], y[present]
    if len(x) < max(_MIN_ROWS, len(present) / 2) or np.ptp(x) == 0 or np.ptp(y) == 0:
        return False
    codes = np.unique(x, return_inverse=True)[1]
    if 4 * codes.max() < len(x):
        if are_classes and _labels_fix_class(codes, y):
            return True
        means = np.bincount(codes, y) / np.bincount(codes)
        if not are_classes and np.var(y - means[codes]) < _UNEXPLAINED * np.var(y):
            return True
    if column.kind == "category":
        return False
    if are_classes:
        changes = np.count_nonzero(np.diff(y[np.argsort(x, kind="stable")]))
        return bool(4 * codes.max() >= len(x) > 4 * changes and changes < len(np.unique(y)))
    return bool(1 - np.corrcoef(ranks(x), ranks(y))[0, 1] ** 2 < _UNEXPLAINED)


def _labels_fix_class(labels: NDArray[Any], classes: NDArray[Any]) -> bool:
    """Whether knowing the label removes 99% of the errors made by always naming one class."""
    pairs, counts = np.unique(labels * (classes.max() + 1) + classes, return_counts=True)
    best = np.zeros(int(labels.max()) + 1, dtype=int)
    np.maximum.at(best, pairs // (classes.max() + 1), counts)
    return bool(len(classes) - best.sum() < 0.01 * (len(classes) - np.bincount(classes).max()))
