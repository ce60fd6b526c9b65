"""Designed experiments: a few settings of inputs with few levels, each run once or repeatedly."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.models.intervals import KnownSettings
from netwright.core.networks.graph import Graph
from netwright.fitting.dataset import (
    Dataset,
    UniqueRows,
    distinct_inputs,
    input_grid,
    is_complete_design,
)
from netwright.fitting.splits import Splits
from netwright.fitting.summaries import reciprocal

_MAX_CELLS, _MAX_GRID_CELLS = 64, 500  # A design may have more if they fill half of its grid.
_MAX_LEFT_OUT_SINGLY = 32  # Runs. More are cut into folds.
_N_FOLDS = 8
_MAX_EXCESS_TIES = 5  # With this many times the ties that chance gives, rows were copied.
_MAX_RUNS = 40  # Into which one weighted row is split.
_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class DesignedExperiment:
    """The runs of a designed experiment.

    Runs of the same setting with different results are replicates. An exact copy of a row is not a
    replicate: it is merged with that row, so that it cannot inflate a score.
    """

    data: Dataset
    runs: UniqueRows  # Those of one setting share a group id.

    @classmethod
    def find(cls, data: Dataset, unique: UniqueRows) -> Self | None:
        n_cells = unique.n_groups
        if data.groups is not None or data.n_validation or not 1 < n_cells <= _MAX_GRID_CELLS:
            return None
        is_discrete, fills_grid = input_grid(data, unique)
        if len(unique) > n_cells:
            is_replicated_grid = fills_grid and unique.weights.sum() >= 1.5 * n_cells
            is_design = is_replicated_grid or (is_discrete and n_cells <= _MAX_CELLS)
        else:
            is_small = is_discrete and n_cells <= _MAX_LEFT_OUT_SINGLY
            is_design = is_small and not (data.classifies or is_complete_design(data, unique))
        return cls(data, _runs(data, unique)) if is_design else None

    @property
    def is_replicated(self) -> bool:
        return len(self.runs) > self.runs.n_groups

    @property
    def unrelated_runs(self) -> UniqueRows:
        """The runs, to be held out one by one."""
        return replace(self.runs, group_ids=np.arange(len(self.runs)))

    def splits(self, rng: np.random.Generator) -> Splits:
        """Leave-one-out folds, as for the predicted R² (Allen 1974), or k folds for many runs.

        The replicates of a setting go into different folds.
        """
        runs, n_runs = self.unrelated_runs, len(self.runs)
        n_folds = n_runs if n_runs <= _MAX_LEFT_OUT_SINGLY else _N_FOLDS
        places = np.argsort(np.lexsort((rng.random(n_runs), self.runs.group_ids)))
        method = f"cross-validation on {n_folds} folds of runs"
        if n_folds == n_runs:
            method = "leave-one-out cross-validation"
        return Splits.of(self.data, runs, places % n_folds, places // n_folds % 2, method)

    @property
    def settings(self) -> KnownSettings:
        columns = distinct_inputs(self.data, self.runs).T.astype(np.float64)
        found = [np.unique(column, return_inverse=True) for column in columns]
        levels, numbers = zip(*found, strict=True)
        return KnownSettings(levels, np.transpose(numbers))

    def lack_of_fit(self, graph: Graph) -> list[str]:
        """A note for each target, with its pure error and the result of a lack-of-fit test.

        The F test (Fisher 1922) counts one degree of freedom for every setting, since a network's
        own number of them is unknown. That makes the test conservative.
        """
        from scipy.special import fdtrc  # Slow to import.

        if self.data.classifies or self.data.exposure is not None:
            return []
        notes, outputs = [], graph.outputs(self.data.values[self.runs.rows])
        misses = (self.data.targets[self.runs.rows] - outputs) * reciprocal(graph.scales)
        for at, column in enumerate(misses.T):
            known = np.flatnonzero(~np.isnan(column))
            cells, errors = self.runs.only(known).group_ids, column[known]
            means = (np.bincount(cells, errors) / np.bincount(cells))[cells]
            n_cells = cells.max(initial=-1) + 1
            if (freedom := len(cells) - n_cells) < 2:
                continue
            pure, lack = np.sum((errors - means) ** 2) / freedom, np.sum(means**2) / n_cells
            which = f" in target {at + 1}" if misses.shape[1] > 1 else ""
            note = f"Replicates show a pure error of {pure**0.5 * graph.scales[at]:.3g}{which}"
            if fdtrc(n_cells, freedom, lack / max(pure, 1e-300)) < _SIGNIFICANCE:
                note += ". The model lacks fit: it misses the settings' means by more than that."
            else:
                note += ", and no lack of fit."
            notes.append(note)
        return notes


def _runs(data: Dataset, unique: UniqueRows) -> UniqueRows:
    """A row for each run. Replicates that were merged because they agree by chance are restored."""
    weights = unique.weights
    if len(unique) == unique.n_groups or (weights % 1).any():
        return unique
    counts = np.minimum(weights, 2**53).astype(np.intp)
    counts //= np.gcd.reduce(counts)  # A table that was copied whole has no more runs than before.
    if not (
        data.classifies or _ties_are_chance(data.targets[unique.rows], counts, unique.group_ids)
    ):
        return unique
    counts = np.minimum(counts, _MAX_RUNS)
    places = np.repeat(np.arange(len(unique)), counts)
    return UniqueRows(unique.rows[places], (weights / counts)[places], unique.group_ids[places])


def _ties_are_chance(targets: Doubles, counts: Indices, cells: Indices) -> bool:
    """Whether results agree within a setting no more often than their rounding explains."""
    chance, n_runs = 1.0, np.bincount(cells, counts)
    for column in np.nan_to_num(targets).T:
        values = column * reciprocal(abs(column).max(keepdims=True))
        means = np.bincount(cells, counts * values) / n_runs
        scatter = np.sqrt(counts @ (values - means[cells]) ** 2 / (counts.sum() - len(n_runs)))
        if scatter:  # For normal scatter, two values fall in the same step this often.
            chance *= np.diff(np.unique(values)).min() / (2 * np.sqrt(np.pi) * scatter)
    return bool(counts @ (counts - 1.0) <= _MAX_EXCESS_TIES * chance * n_runs @ (n_runs - 1))
