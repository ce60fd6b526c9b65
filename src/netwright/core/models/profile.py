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
        slices = [_slice_means(cells, n_slices) for cells in values.T.astype(np.float64)]
        is_narrow = n_columns <= min(_MAX_CORRELATED, n_rows // _MIN_ROWS_A_COLUMN)
        return cls(np.array(slices), correlations_of(values) if is_narrow else None)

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


def _slice_means(cells: Doubles, n_slices: int) -> Doubles:
    if not (count := len(cells := np.sort(cells[~np.isnan(cells)]))):
        return np.zeros(n_slices)
    n_own = min(max(count // _MIN_SLICE_ROWS, 1), n_slices)  # A column of gaps gets fewer.
    edges = np.arange(n_own + 1) * count / n_own
    middle, share = cells[count // 2], n_own / count
    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.append(0, np.cumsum((cells - middle) * share))
        means = np.nan_to_num(middle + np.diff(np.interp(edges, np.arange(count + 1), sums)))
    # A slice of equal values gives just that value.
    means = means.clip(cells[edges[:-1].astype(int)], cells[np.ceil(edges[1:]).astype(int) - 1])
    return means[np.arange(n_slices) * n_own // n_slices]
