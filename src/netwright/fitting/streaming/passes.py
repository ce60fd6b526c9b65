"""The two passes over a stored table that come before training.

The first gathers what is needed to choose the held-out rows and the outliers. The second totals
the rows by the roles that they were then given.
"""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.fitting.streaming.blocks import Block
from netwright.fitting.streaming.stores import Store
from netwright.fitting.summaries import Extent, Totals

if TYPE_CHECKING:
    from netwright.fitting.streaming.holdout import RowRoles

MAX_HASHES = 4096  # How many of the lowest row hashes are kept.
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_MIDDLE_ROWS = 10_000


def in_even_sample(positions: Indices, fraction: float) -> np.ndarray:
    """A mask for an evenly spread sample of that fraction, which no period in the rows can bias."""
    return positions * _GOLDEN_RATIO % 1 < fraction


@dataclass(frozen=True)
class FirstPass:
    """Samples and counts of the rows that have a target and a weight."""

    samples: list[Block]
    middle_rows: list[Block]  # Neighbouring rows, to show a slow drift.
    extremes: list[Doubles]  # Each block's lowest and highest inputs and targets, as two rows.
    lowest_hashes: Doubles  # Distinct. Their density estimates the number of distinct hashes.
    class_counts: Indices
    class_totals: Doubles  # Of the weights.
    n_rows: int
    n_without_target: int

    @classmethod
    def over(cls, store: Store, n_classes: int, sample_size: int) -> Self:
        middle = max(store.n_rows - _MIDDLE_ROWS, 0) // 2
        work = functools.partial(cls._of, n_classes, sample_size / store.n_rows, middle)
        return store.map_reduce(work, cls._merged)

    @classmethod
    def _of(cls, n_classes: int, fraction: float, middle: int, block: Block) -> Self:
        rows = np.flatnonzero(block.weights > 0)
        positions, labels = block.positions[rows], block.labels[rows] if n_classes else rows[:0]
        extents = [Extent.of(each, rows) for each in (block.values, block.targets)]
        is_middle = (positions >= middle) & (positions < middle + _MIDDLE_ROWS)
        ends = [np.where(each.n_present, [each.lows, each.highs], np.nan) for each in extents]
        label_weights = block.weights[rows[: len(labels)]]
        return cls(
            samples=[block.take(rows[in_even_sample(positions, fraction)])],
            middle_rows=[block.take(rows[is_middle])],
            extremes=[np.hstack(ends)],
            lowest_hashes=np.unique(block.row_hashes[rows])[:MAX_HASHES].copy(),
            class_counts=np.bincount(labels, minlength=n_classes),
            class_totals=np.bincount(labels, label_weights, n_classes).astype(float),
            n_rows=len(rows),
            n_without_target=int(np.isnan(block.weights).sum()),
        )

    def _merged(self, other: Self) -> Self:
        return type(self)(
            self.samples + other.samples,
            self.middle_rows + other.middle_rows,
            self.extremes + other.extremes,
            np.union1d(self.lowest_hashes, other.lowest_hashes)[:MAX_HASHES],
            self.class_counts + other.class_counts,
            self.class_totals + other.class_totals,
            self.n_rows + other.n_rows,
            self.n_without_target + other.n_without_target,
        )

    @property
    def n_groups(self) -> float:
        """How many different inputs or groups there are: exactly if few, or else to about 2%."""
        count = len(self.lowest_hashes)
        return count if count < MAX_HASHES else count / self.lowest_hashes[-1]


@dataclass(frozen=True)
class SecondPass:
    """Totals that depend on which rows train, which are held out and which are outliers."""

    inputs: Totals  # Over the rows that train or are held out.
    targets: Totals
    validation: list[Block]  # A fraction of the held-out rows.
    outliers: list[Block]
    outliers_by_class: Indices
    n_training: int
    training_weight: float

    @classmethod
    def over(
        cls, store: Store, roles: "RowRoles", n_codes: Indices, validation_fraction: float
    ) -> Self:
        return store.map_reduce(
            functools.partial(cls._of, roles, n_codes, validation_fraction), cls._merged
        )

    @classmethod
    def _of(cls, roles: "RowRoles", n_codes: Indices, fraction: float, block: Block) -> Self:
        rows, targets = roles.of(block), block.targets
        used, n_classes = np.flatnonzero(rows.trains | rows.is_held_out), len(roles.class_counts)
        outlier_labels = block.labels[rows.is_outlier] if n_classes else np.empty(0, np.intp)
        return cls(
            inputs=Totals.of(block.values, n_codes, used),
            targets=Totals.of(targets, np.zeros(targets.shape[1], np.intp), used),
            validation=[block.take(rows.is_held_out & in_even_sample(block.positions, fraction))],
            outliers=[block.take(rows.is_outlier)],
            outliers_by_class=np.bincount(outlier_labels, minlength=n_classes),
            n_training=int(rows.trains.sum()),
            training_weight=float(roles.weights(block)[rows.trains].sum()),
        )

    def _merged(self, other: Self) -> Self:
        mine, theirs = vars(self).values(), vars(other).values()
        return type(self)(*(a + b for a, b in zip(mine, theirs, strict=True)))
