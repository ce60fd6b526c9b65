"""How the training inputs were spread, in summaries from which no row can be had back."""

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
    """What `explain.contributions` compares a row with, if it is given no other rows."""

    slices: Doubles  # For each column, the means of equal shares of its sorted values.
    correlations: Doubles | None  # Of the columns, unless they are many for the rows.

    @classmethod
    def of(cls, values: Floats) -> Self:
        n_rows, n_columns = values.shape
        n_slices = min(max(n_rows // _MIN_SLICE_ROWS, 1), _MAX_SLICES)
        columns = np.sort(np.ascontiguousarray(values.T)).astype(np.float64)  # Gaps come last.
        counts, slices = (~np.isnan(columns)).sum(axis=1), np.zeros((n_columns, n_slices))
        for count in set(counts.tolist()) - {0}:
            slices[counts == count] = _slice_means(columns[counts == count, :count], n_slices)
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
    """A gap counts as its column's mean, and a constant column goes with no other."""
    is_known = ~np.isnan(values)
    cells = np.where(is_known, values, 0).astype(np.float64)
    cells /= abs(cells).max(axis=0).clip(min=np.finfo(float).tiny)  # No square may overflow.
    cells = (cells - cells.sum(axis=0) / is_known.sum(axis=0).clip(min=1)) * is_known
    cells /= np.linalg.norm(cells, axis=0).clip(min=np.finfo(float).tiny)
    correlations = np.einsum("ri,rj->ij", cells, cells)  # BLAS would depend on its threads.
    np.fill_diagonal(correlations, 1)
    return correlations


def _slice_means(columns: Doubles, n_slices: int) -> Doubles:
    """Of sorted columns without gaps, each given as a row."""
    count = columns.shape[1]
    n_own = min(max(count // _MIN_SLICE_ROWS, 1), n_slices)  # A column of gaps gets fewer.
    edges = np.arange(n_own + 1) * count / n_own
    cut = np.minimum(edges.astype(np.intp), count - 1)  # The cell in which each edge lies.
    middles = columns[:, [count // 2]]
    with np.errstate(over="ignore", invalid="ignore"):
        parts = (columns - middles) * (n_own / count)
        sums = np.cumsum(parts, axis=1)[:, cut] - (cut + 1 - edges) * parts[:, cut]
        means = np.nan_to_num(middles + np.diff(sums))
    # A slice of equal values gives just that value.
    means = means.clip(columns[:, cut[:-1]], columns[:, np.ceil(edges[1:]).astype(np.intp) - 1])
    return means[:, np.arange(n_slices) * n_own // n_slices]
