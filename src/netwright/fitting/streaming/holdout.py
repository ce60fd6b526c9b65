"""Which rows of a streamed table train, which are held out and which are outliers.

Each is a rule that any block can apply to its own rows, so nothing is kept for each row.
"""

import functools
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import DataError
from netwright.fitting.dataset import Dataset, unique_rows
from netwright.fitting.outliers import (
    MIN_INPUT_REPEATS,
    far_inputs,
    far_targets,
    repeats,
    unexplained,
)
from netwright.fitting.splits import MIN_CLASS_ROWS
from netwright.fitting.streaming.blocks import Block
from netwright.fitting.streaming.passes import MAX_HASHES, FirstPass
from netwright.fitting.streaming.stores import Store

Flags = NDArray[np.bool_]

_MAX_FRACTION, _FRACTION_OF_LOG = 0.2, 0.1
_ENOUGH_ROWS, _ENOUGH_GROUPS = 100_000, 2000
_FEW_INPUTS, _MANY_REPEATS = 1000, 100
_MAX_FAR_ROWS = 1000  # Of a column, that are looked at to see if they are real.


@dataclass(frozen=True)
class HoldoutRule:
    """Each row has a key, and is held out if that is below `threshold`.

    By "hash", related rows are held out together. By "row", they are held out one by one. By
    "order", the last rows are held out.
    """

    by: Literal["hash", "row", "order"] = "hash"
    threshold: float = -np.inf

    @classmethod
    def design(
        cls,
        first_pass: FirstPass,
        sample: Block,
        fraction: float | None,
        *,
        is_log: bool,
        has_groups: bool,
    ) -> Self:
        n_groups = first_pass.n_groups
        if is_log:
            rule, fraction = cls("order"), fraction or _FRACTION_OF_LOG
        elif not has_groups and n_groups <= min(_FEW_INPUTS, first_pass.n_rows / _MANY_REPEATS):
            # To hold out whole inputs would hide some of the few that there are from training.
            rule, fraction = (
                cls("row"),
                fraction or min(_ENOUGH_ROWS / first_pass.n_rows, _MAX_FRACTION),
            )
        else:
            enough = max(_ENOUGH_ROWS / first_pass.n_rows, _ENOUGH_GROUPS / n_groups)
            fraction = fraction or min(enough, _MAX_FRACTION)
            if n_groups < 2:
                raise DataError(
                    "All rows are in one group, or have the same inputs, so none can be held out."
                )
            if n_groups >= MAX_HASHES:
                return cls("hash", fraction)
            count = int(np.clip(round(fraction * n_groups), 1, n_groups - 1))
            return cls("hash", first_pass.lowest_hashes[count])
        return cls(rule.by, float(np.quantile(rule.keys(sample), fraction)))

    def keys(self, block: Block) -> np.ndarray:
        if self.by == "hash":
            return block.row_hashes
        if self.by == "order":
            return -1.0 * block.positions
        return block.positions * 2**0.5 % 1  # Spread evenly, whatever period the table has.


@dataclass(frozen=True)
class OutlierBound:
    """Values of one column that lie this far from its median are outliers.

    The median and the distance are halved, so that no difference can overflow.
    """

    column: int  # Among the inputs and then the targets.
    median: float
    distance: float
    real_values: tuple[float, ...] = ()  # Beyond the bound, but data.

    def cells(self, block: Block) -> Floats:
        width = block.values.shape[1]
        side, at = (block.values, 0) if self.column < width else (block.annotations, width)
        return side[:, self.column - at]

    def is_exceeded(self, block: Block) -> Flags:
        cells = self.cells(block)
        far = np.abs(cells / np.float64(2) - self.median) > self.distance
        far[far] = np.isin(cells[far], self.real_values, invert=True)
        return far


def find_outlier_bounds(
    first_pass: FirstPass, sample: Block, n_codes: Indices, store: Store, *, are_rates: bool
) -> tuple[OutlierBound, ...]:
    """The rule for tables in memory, on a sample to which every block adds its extremes."""
    bounds, extremes = [], np.vstack(first_pass.extremes)
    numbers = [*np.flatnonzero(n_codes == 0)]
    # The targets are numbers too, but a short exposure gives any rate.
    if not (len(first_pass.class_counts) or are_rates):
        numbers += range(len(n_codes), extremes.shape[1])
    columns = [*sample.values.T, *sample.targets.T]
    for column in numbers:
        halves = columns[column][~np.isnan(columns[column])] / np.float64(2)
        if not len(halves):
            continue
        median, ends = np.median(halves), extremes[:, column] / 2
        distances = np.abs(np.append(halves, np.setdiff1d(ends[~np.isnan(ends)], halves)) - median)
        far = (far_inputs if column < len(n_codes) else far_targets)(distances)
        if len(far):  # Outliers are at least three times as far as any other that was seen.
            bounds.append(OutlierBound(column, median, 2 * np.delete(distances, far).max()))
    if not bounds:
        return ()
    far_rows = store.map_reduce(functools.partial(_far_rows, bounds), _first_of_both)
    pairs = zip(bounds, far_rows, strict=True)
    return tuple(filter(None, (_sparing_real(bound, far, sample, n_codes) for bound, far in pairs)))


def _far_rows(bounds: list[OutlierBound], block: Block) -> list[Block]:
    places = (np.flatnonzero(bound.is_exceeded(block) & (block.weights > 0)) for bound in bounds)
    return [block.take(each[:_MAX_FAR_ROWS]) for each in places]


def _first_of_both(first: list[Block], second: list[Block]) -> list[Block]:
    joined = map(Block.concatenate, zip(first, second, strict=True))
    return [each.take(np.arange(len(each.values))[:_MAX_FAR_ROWS]) for each in joined]


def _sparing_real(
    bound: OutlierBound, far: Block, sample: Block, n_codes: Indices
) -> OutlierBound | None:
    """The bound with exceptions for values that seem real, or None if all beyond it seem real."""
    both = Block.concatenate([far, sample.take(~bound.is_exceeded(sample))])
    data = Dataset(both.values, n_codes, both.targets, both.weights)
    unique = unique_rows(data, data.training_rows())[0]  # A copy of a row is no repeat.
    cells, places = bound.cells(both)[unique.rows], np.flatnonzero(unique.rows < len(far.values))
    if bound.column < len(n_codes):
        slips = places[repeats(cells[places]) < MIN_INPUT_REPEATS]
    else:
        slips = unexplained(data, unique, places, cells.astype(np.float64))
    real_values = tuple(np.setdiff1d(cells[places], cells[slips]).tolist())
    return replace(bound, real_values=real_values) if len(slips) else None


class RoleFlags(NamedTuple):
    trains: Flags
    is_held_out: Flags
    is_outlier: Flags


@dataclass(frozen=True)
class RowRoles:
    """The rules that give each row its role. A row without a target or a weight has none."""

    holdout: HoldoutRule
    bounds: tuple[OutlierBound, ...]
    class_weights: Doubles | None
    class_counts: Indices
    exempt_classes: Indices = field(default_factory=lambda: np.empty(0, np.intp))  # Never outliers.

    def weights(self, block: Block) -> Doubles:
        if self.class_weights is None:
            return block.weights * block.exposure
        return block.weights * self.class_weights[block.labels]

    def of(self, block: Block) -> RoleFlags:
        usable = self.weights(block) > 0
        far, held = np.zeros_like(usable), self.holdout.keys(block) < self.holdout.threshold
        for bound in self.bounds:
            far |= bound.is_exceeded(block)
        if self.class_weights is not None:
            far[far] = ~np.isin(block.labels[far], self.exempt_classes)
            held[held] = self.class_counts[block.labels[held]] >= MIN_CLASS_ROWS
        used = usable & ~far
        return RoleFlags(used & ~held, used & held, usable & far)
