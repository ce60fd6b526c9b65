"""The numbers that a fit learns from, and their unique rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import DataError
from netwright.core.models.schema import Schema
from netwright.core.networks.cycles import Cycle
from netwright.engine.kernels import columns
from netwright.fitting.summaries import Extent, reciprocal

_MAX_DESIGN_CELLS, _MAX_DESIGN_LEVELS = 64, 8
_TRUTH_TABLE_CELLS = 8  # So few cells are a design even if none is repeated.
_MIN_REPLICATES = 5


@dataclass(frozen=True)
class Dataset:
    """A table of numbers and category codes, with what is to be learnt from it."""

    values: Floats
    n_codes: Indices  # For each column; 0 for a number.
    targets: Doubles  # A column for each target, or one column of class numbers.
    sample_weight: Doubles
    class_weights: Doubles | None = None  # One for each class; None for regression.
    groups: Indices | None = None
    n_validation: int = 0  # The last rows are a validation set that came with the data.
    is_date: Sequence[bool] = ()
    cycles: Sequence[Sequence[Cycle]] = ()  # For each column, or empty if none has any.
    costs: Doubles | None = None  # Of each mistake: true class by predicted class.
    exposure: Doubles | None = None  # If there is one, the targets are totals divided by it.
    row_noun: str = "rows"  # What a score's description calls the rows, and the groups.
    group_noun: str = "groups"

    @classmethod
    def of(
        cls,
        schema: Schema,
        values: Floats,
        targets: Doubles,
        sample_weight: Doubles,
        class_weights: Doubles | None = None,
    ) -> Self:
        n_codes = np.array([column.n_codes for column in schema.columns], np.intp)
        is_date = [column.kind == "date" for column in schema.columns]
        cycles = [column.cycles for column in schema.columns] if any(is_date) else []
        return cls(
            values, n_codes, targets, sample_weight, class_weights, is_date=is_date, cycles=cycles
        )

    @property
    def classifies(self) -> bool:
        return self.class_weights is not None

    @property
    def n_outputs(self) -> int:
        return self.targets.shape[1] if self.class_weights is None else len(self.class_weights)

    def labels(self, rows: Indices) -> Indices:
        return self.targets[rows, 0].astype(np.intp)

    def training_rows(self) -> Indices:
        """The rows that have any weight, less the validation set."""
        rows = np.flatnonzero(self.sample_weight[: len(self.values) - self.n_validation])
        if self.class_weights is not None:
            rows = rows[self.class_weights[self.labels(rows)] > 0]
        if not len(rows):
            raise DataError("Every row has a weight of zero, so there is nothing to learn from.")
        return rows

    def validation_rows(self) -> Indices:
        return np.arange(len(self.values) - self.n_validation, len(self.values))

    def take(self, rows: Indices) -> Self:
        """A copy of those rows, without their groups."""
        return replace(
            self,
            values=self.values[rows],
            targets=self.targets[rows],
            sample_weight=self.sample_weight[rows],
            exposure=None if self.exposure is None else self.exposure[rows],
            groups=None,
            n_validation=0,
        )

    def followed_by(self, other: Self) -> Self:
        """The rows of both. Any groups are those of the first alone."""
        exposures = [each.exposure for each in (self, other) if each.exposure is not None]
        return replace(
            self,
            values=np.vstack([self.values, other.values]),
            targets=np.vstack([self.targets, other.targets]),
            sample_weight=np.append(self.sample_weight, other.sample_weight),
            exposure=np.concatenate(exposures) if exposures else None,
        )

    def with_validation_set(self, other: Self) -> Self:
        """Followed by those of the other's rows that have a target."""
        other = other.take(np.flatnonzero(other.sample_weight))
        weights = np.full(len(other.values), self.sample_weight[self.sample_weight > 0].mean())
        both = self.followed_by(replace(other, sample_weight=weights))
        return replace(both, n_validation=len(weights))


@dataclass(frozen=True)
class UniqueRows:
    """Rows of a dataset with their repeats turned into weights.

    Related rows share a group id, and are always held out together: those of one of the user's
    groups or, if there are none, those with identical inputs.
    """

    rows: Indices  # Where each first appears in the dataset.
    weights: Doubles
    group_ids: Indices  # Counted from 0.

    @classmethod
    def unmerged(cls, data: Dataset, rows: Indices) -> Self:
        """The rows as they are, each a group of its own."""
        return cls(rows, data.sample_weight[rows], np.arange(len(rows)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_groups(self) -> int:
        return int(self.group_ids.max()) + 1

    def only(self, places: Indices) -> Self:
        group_ids = np.unique(self.group_ids[places], return_inverse=True)[1]
        return type(self)(self.rows[places], self.weights[places], group_ids)

    def without(self, places: Indices) -> Self:
        return self.only(np.delete(np.arange(len(self)), places)) if len(places) else self

    def followed_by(self, other: Self) -> Self:
        return type(self)(
            np.append(self.rows, other.rows),
            np.append(self.weights, other.weights),
            np.append(self.group_ids, self.n_groups + other.group_ids),
        )


def unique_rows(data: Dataset, rows: Indices) -> tuple[UniqueRows, Indices]:
    """Merge duplicates among the listed rows, and return which unique row each of them became.

    The order of the result depends only on the values. So a table gives the same model whether it
    is sorted or shuffled, and whether a row is repeated or weighted.
    """
    input_hashes, input_keys = _fingerprint(data.values, rows)
    results = data.targets if data.exposure is None else np.c_[data.targets, data.exposure]
    target_hashes, target_keys = _fingerprint(results, rows)
    groups = np.zeros(len(rows), np.intp) if data.groups is None else data.groups[rows]
    order = np.argsort(input_keys, kind="stable")
    if not _changes(input_keys[order]).all():
        order = np.lexsort((groups, target_hashes, target_keys, input_hashes, input_keys))
    has_new_inputs = _changes(input_hashes[order])
    has_new_cells = has_new_inputs | _changes(target_hashes[order])
    is_new = has_new_cells | _changes(groups[order])
    firsts = np.flatnonzero(is_new)
    group_ids = np.cumsum(has_new_inputs)[firsts] - 1
    if data.groups is not None:
        group_ids = _joined_groups(groups[order][firsts], np.cumsum(has_new_cells)[firsts] - 1)
    weights = np.add.reduceat(data.sample_weight[rows][order], firsts)
    became = np.empty(len(rows), np.intp)
    became[order] = np.cumsum(is_new) - 1
    return UniqueRows(rows[order][firsts], weights, group_ids), became


def _fingerprint(values: Floats, rows: Indices) -> tuple[NDArray[np.uint64], Doubles]:
    """For each row a hash, and a key to sort by that no change of units alters."""
    extent = Extent.of(values, rows)
    # Unlike factors for the columns keep different rows from sharing a key.
    gains = reciprocal(extent.radii) * np.log(np.arange(values.shape[1]) + np.pi)
    hashes, keys = np.empty(len(values), np.uint64), np.empty(len(values))
    columns.fingerprint(hashes, keys, columns.flat(values), extent.middles, gains)
    return hashes[rows], keys[rows]


def _changes(*keys: NDArray[np.generic]) -> NDArray[np.bool_]:
    """Which entries differ from the one before them in any key."""
    return np.concatenate([[True], np.any([key[1:] != key[:-1] for key in keys], axis=0)])


def _joined_groups(groups: Indices, copies: Indices) -> Indices:
    """Ids that keep each group together, and with any other group that has a copy of its rows."""
    from scipy.sparse import coo_array, csgraph  # Slow to import, and only groups need it.

    groups = np.unique(groups, return_inverse=True)[1]
    n_nodes = groups.max() + copies.max() + 2
    links = coo_array((np.ones(len(groups)), (groups, n_nodes - 1 - copies)), (n_nodes, n_nodes))
    _, components = csgraph.connected_components(links, directed=False)
    joined = np.unique(components[groups], return_inverse=True)[1].astype(np.intp)
    # If most groups share rows, those rows are not copies: every group may start at 0, say.
    are_copies = 2 * (joined.max() + 1) > groups.max() and 2 * np.bincount(joined).max() <= len(
        joined
    )
    return joined if are_copies else groups


def distinct_inputs(data: Dataset, unique: UniqueRows) -> Floats:
    """One row of inputs for each group: without the user's groups, for each combination."""
    return data.values[unique.rows[np.unique(unique.group_ids, return_index=True)[1]]]


class InputGrid(NamedTuple):
    """The grid of all combinations of the values that each input takes."""

    is_discrete: bool  # Whether every input is a category or has few levels.
    is_half_full: bool  # Whether the rows cover at least half of the combinations.


def input_grid(data: Dataset, unique: UniqueRows) -> InputGrid:
    levels = np.array([len(np.unique(column)) for column in distinct_inputs(data, unique).T])
    return InputGrid(
        is_discrete=bool(((levels <= _MAX_DESIGN_LEVELS) | (data.n_codes > 0)).all()),
        is_half_full=bool(np.log(levels).sum() <= np.log(2.001 * unique.n_groups)),
    )


def is_complete_design(data: Dataset, unique: UniqueRows) -> bool:
    """Whether the rows cover most of a small grid of inputs, as a factorial design does.

    Holding some combinations out would then hide from each network what the user wants it to learn.
    """
    n_cells = unique.n_groups
    is_replicated = unique.weights.sum() >= _MIN_REPLICATES * n_cells
    if data.groups is not None or not (is_replicated or n_cells <= _TRUTH_TABLE_CELLS):
        return False
    if n_cells > max(_MAX_DESIGN_CELLS, 3 * data.n_codes.max()):
        return False
    grid = input_grid(data, unique)
    return grid.is_discrete and grid.is_half_full


def is_truth_table(data: Dataset, unique: UniqueRows) -> bool:
    """Whether each combination of up to three two-valued inputs has one two-valued answer.

    No other input exists, so there is nothing that an out-of-sample score could describe.
    """
    n_cells = 2 ** data.values.shape[1]
    if data.groups is not None or not len(unique) == n_cells <= _TRUTH_TABLE_CELLS:
        return False
    inputs, targets = data.values[unique.rows], data.targets[unique.rows]
    is_binary = all(len(np.unique(column)) == 2 for column in (*inputs.T, *targets.T))
    return is_binary and len(np.unique(inputs, axis=0)) == n_cells
