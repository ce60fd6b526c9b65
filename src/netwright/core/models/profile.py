"""Summaries of the training inputs' distribution, from which no row can be recovered."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles, Floats
from netwright.core.models.model import require_agreement
from netwright.core.models.storage import Json, TensorStore

_MAX_SLICES, _MIN_SLICE_ROWS = 32, 4
_MAX_CORRELATED, _MIN_ROWS_A_COLUMN = 100, 5


@dataclass(frozen=True, eq=False)
class Profile:
    """The default background of `explain.contributions`, used when it is given no rows."""

    slices: Doubles  # For each column, the mean of each of its equal-frequency bins.
    correlations: Doubles | None  # None if there are too many columns for the rows.

    @classmethod
    def of(cls, values: Floats) -> Self:
        n_rows, n_columns = values.shape
        n_slices = min(max(n_rows // _MIN_SLICE_ROWS, 1), _MAX_SLICES)
        columns = np.sort(np.ascontiguousarray(values.T)).astype(np.float64)  # Gaps come last.
        counts, slices = (~np.isnan(columns)).sum(axis=1), np.zeros((n_columns, n_slices))
        for count in set(counts.tolist()) - {0}:
            alike = slice(None) if (counts == count).all() else counts == count  # Spares a copy.
            slices[alike] = _slice_means(columns[alike, :count], n_slices)
        is_narrow = n_columns <= min(_MAX_CORRELATED, n_rows // _MIN_ROWS_A_COLUMN)
        return cls(slices, correlations_of(values) if is_narrow else None)

    def to_json(self, tensors: TensorStore) -> Json:
        correlations = None if self.correlations is None else tensors.put(self.correlations)
        return {"slices": tensors.put(self.slices), "correlations": correlations}

    @classmethod
    def from_json(cls, data: Json, tensors: TensorStore, n_columns: int) -> Self:
        slices, correlations = tensors.get(data["slices"]), None
        require_agreement(slices.shape[:-1] == (n_columns,) and slices.size > 0, "summaries")
        if data["correlations"] is not None:
            correlations = tensors.get(data["correlations"])
            require_agreement(correlations.shape == (n_columns, n_columns), "summaries")
        return cls(slices, correlations)


def correlations_of(values: Floats) -> Doubles:
    """The correlation matrix. NaN counts as the column's mean, and a constant column gives 0."""
    cells, tiny = np.array(values.T, np.float64, order="C"), np.finfo(float).tiny
    is_gap = np.isnan(cells)
    cells[is_gap] = 0
    cells /= abs(cells).max(axis=1, keepdims=True, initial=tiny)  # No square may overflow.
    cells -= (cells.sum(axis=1) / np.maximum(len(values) - is_gap.sum(axis=1), 1))[:, None]
    cells[is_gap] = 0
    products = np.einsum("ir,jr->ij", cells, cells)  # BLAS would depend on its threads.
    lengths = np.sqrt(np.maximum(products.diagonal(), tiny))
    correlations = products / lengths / lengths[:, None]
    np.fill_diagonal(correlations, 1)
    return correlations


def _slice_means(columns: Doubles, n_slices: int) -> Doubles:
    """The bin means of sorted columns without NaN. Each column is given as a row."""
    count = columns.shape[1]
    n_own = min(max(count // _MIN_SLICE_ROWS, 1), n_slices)  # A column of gaps gets fewer.
    edges = np.arange(n_own + 1) * count / n_own
    cut = np.minimum(edges.astype(np.intp), count - 1)  # The cell in which each edge lies.
    middles = columns[:, [count // 2]]
    with np.errstate(over="ignore", invalid="ignore"):
        parts = columns - middles
        parts *= n_own / count
        # Each sum starts with the whole of its first cell, some of which belongs to the one before.
        sums = np.add.reduceat(parts, cut[:-1], axis=1)
        means = np.nan_to_num(middles + sums + np.diff(edges % 1 * parts[:, cut]))
    # A slice of equal values gives just that value.
    means = means.clip(columns[:, cut[:-1]], columns[:, np.ceil(edges[1:]).astype(np.intp) - 1])
    return means[:, np.arange(n_slices) * n_own // n_slices]
