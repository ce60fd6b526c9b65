"""From a stored table to a fitted graph.

Networks train on every block. All else that a fit does, such as scaling, stopping, stacking and
scoring, is done as for a table in memory, on a sample and the held-out rows.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import DataError, NetwrightError
from netwright.core.models.table import TableSignature
from netwright.core.networks.graph import Graph
from netwright.core.parallel import serial_blas
from netwright.core.text import counted, quoted
from netwright.engine.objectives.losses import Loss
from netwright.fitting import studies
from netwright.fitting.arguments import NetArguments, read_class_weights
from netwright.fitting.cross_validation import Candidate
from netwright.fitting.dataset import Dataset, UniqueRows
from netwright.fitting.drift import drifts
from netwright.fitting.outliers import MAX_OF_CLASS
from netwright.fitting.pipeline import Ensemble, FitResult, Prepared, Recipe, fit_prepared
from netwright.fitting.preprocessing import Preprocessor, Size
from netwright.fitting.scoring import HeldOut
from netwright.fitting.settings import Settings
from netwright.fitting.splits import DRIFT_NOTE, Splits, hold_out_method, validation_set
from netwright.fitting.stacking import Stack
from netwright.fitting.streaming import training
from netwright.fitting.streaming.blocks import Block, BlockReader
from netwright.fitting.streaming.holdout import (
    HoldoutRule,
    OutlierBound,
    RowRoles,
    find_outlier_bounds,
)
from netwright.fitting.streaming.passes import FirstPass, SecondPass
from netwright.fitting.streaming.stores import Store
from netwright.fitting.streaming.training import BlockEncoder, Relabel, StoredBlocks
from netwright.fitting.task import TableTask, require_measured
from netwright.fitting.training import CandidateSpec

_SAMPLE_ROWS, _SAMPLE_CELLS, _MIN_SAMPLE_ROWS = 100_000, 2**23, 2000
_BY_ROW = (
    "The table repeats a few different inputs many times, so the score is for new rows with those "
    "same inputs, and says nothing of others."
)


def _dataset(block: Block, reader: BlockReader, class_weights: Doubles | None) -> Dataset:
    data = Dataset.of(reader.schema, block.values, block.targets, block.weights, class_weights)
    return data if reader.exposure is None else replace(data, exposure=block.exposure.copy())


def _is_log(samples: list[Dataset], reader: BlockReader, settings: Settings) -> bool:
    if reader.groups and settings.ordered:
        raise NetwrightError("A streamed table is held out by `groups=` or `ordered=`, not both.")
    if reader.groups or settings.ordered is not None:
        return bool(settings.ordered)
    return any(drifts(each, np.arange(len(each.values))) for each in samples if len(each.values))


@dataclass(frozen=True)
class StoredTable:
    """A stored table, with what two passes over it have found."""

    store: Store
    roles: RowRoles
    totals: SecondPass
    task: TableTask  # Its rows are a sample of the training rows, and then the held-out rows.
    holdout_keys: Doubles  # Of the held-out rows. Related rows have the same key.
    group_noun: str | None  # If groups are held out whole.
    outliers: Dataset
    notes: tuple[str, ...]

    @classmethod
    def read(
        cls,
        store: Store,
        reader: BlockReader,
        arguments: NetArguments,
        settings: Settings,
        signature: TableSignature,
    ) -> Self:
        n_classes = 0 if reader.classes is None else len(reader.classes)
        width = sum(max(column.n_codes, 1) for column in reader.schema.columns) + n_classes
        size = int(np.clip(_SAMPLE_CELLS // width, _MIN_SAMPLE_ROWS, _SAMPLE_ROWS))
        first_pass = FirstPass.over(store, n_classes, size)
        if 0 < 2 * first_pass.n_rows < store.n_rows and size < store.n_rows:  # Too few were usable.
            first_pass = FirstPass.over(store, n_classes, size * store.n_rows // first_pass.n_rows)
        if not first_pass.n_rows:
            raise DataError("No row has a target and a weight above zero to learn from.")
        class_weights, sample = None, Block.concatenate(first_pass.samples)
        if signature.classes is not None:
            class_weights = read_class_weights(
                arguments, signature.classes.tolist(), first_pass.class_totals
            )
        else:
            ends = np.vstack(first_pass.extremes)[:, len(reader.schema.columns) :]
            require_measured(signature, ends)
            settings.loss.check_targets(ends)
        samples = [
            _dataset(each, reader, class_weights)
            for each in (sample, Block.concatenate(first_pass.middle_rows))
        ]
        n_codes, holdout = samples[0].n_codes, HoldoutRule()
        if reader.salt is not None:
            holdout = HoldoutRule.design(
                first_pass,
                sample,
                settings.held_out,
                is_log=_is_log(samples, reader, settings),
                has_groups=bool(reader.groups),
            )
        bounds: tuple[OutlierBound, ...] = ()
        if settings.validate and not settings.keeps_outliers:
            are_rates = reader.exposure is not None
            bounds = find_outlier_bounds(first_pass, sample, n_codes, store, are_rates=are_rates)
        roles = RowRoles(holdout, bounds, class_weights, first_pass.class_counts)
        n_held = first_pass.n_rows * (roles.of(sample).is_held_out.sum() + 1) / len(sample.values)
        totals = SecondPass.over(store, roles, n_codes, size / n_held)
        # Being far out may be just what marks a rare class.
        is_exempt = totals.outliers_by_class > MAX_OF_CLASS * first_pass.class_counts
        if is_exempt.any():
            roles = replace(roles, exempt_classes=np.flatnonzero(is_exempt))
            totals = SecondPass.over(store, roles, n_codes, size / n_held)
        sample, validation = (
            sample.take(roles.of(sample).trains),
            Block.concatenate(totals.validation),
        )
        if not len(sample.values) or (reader.salt is not None and len(validation.values) < 2):
            raise DataError(
                f"Of {counted(first_pass.n_rows, 'usable row')}, too few are left to train on and "
                "to hold out. Add rows, or fit the table in memory."
            )
        # Related rows then fall in the same half, and a log's halves follow each other.
        validation = validation.take(np.argsort(-holdout.keys(validation), kind="stable"))
        if holdout.by == "order":
            validation = validation.take(np.argsort(validation.positions))
        both = Block.concatenate([sample, validation])
        task = TableTask.of(
            arguments, settings, signature, both.values, both.targets, both.weights.copy()
        )
        data = replace(
            task.data,
            class_weights=class_weights,
            n_validation=len(validation.values),
            exposure=None if reader.exposure is None else both.exposure.copy(),
            group_noun=f"{quoted(name)} groups" if (name := signature.group_column) else "groups",
        )
        notes = [_BY_ROW] if holdout.by == "row" else []
        if first_pass.n_without_target:
            notes.append(f"Skipped {counted(first_pass.n_without_target, 'row')} without a target.")
        return cls(
            store,
            roles,
            totals,
            replace(task, data=data).with_cycles(),
            holdout.keys(validation),
            data.group_noun if reader.groups else None,
            _dataset(Block.concatenate(totals.outliers), reader, class_weights),
            tuple(notes),
        )

    def fit(
        self,
        rng: np.random.Generator,
        *,
        full_batch: bool,
        loss: Loss | None = None,
        relabel: Relabel | None = None,
    ) -> FitResult:
        """`loss` is one that an earlier fit of these rows has chosen."""
        data, in_memory = self.task.data, self.task.recipe()
        sample = UniqueRows.unmerged(data, np.arange(len(data.values) - data.n_validation))
        outlier_rows = Block.concatenate(self.totals.outliers).positions
        with serial_blas():
            if loss:
                in_memory = replace(in_memory, settings=replace(in_memory.settings, loss=loss))
            elif (self.totals.targets.extent.lows >= 0).all():  # The sample may miss a rare one.
                in_memory = in_memory.adapted(data, sample)
            settings = in_memory.settings
            recipe = _StreamedRecipe(settings, self, sample, in_memory, full_batch, relabel)
            n_members = recipe.n_unvalidated_members
            splits = self._splits(sample, n_members) if settings.validate else None
            result = fit_prepared(Prepared(data, sample, splits, outlier_rows), recipe, rng)
            if result.held_out is None or not len(self.holdout_keys):
                return result
            if len(outlier_rows):
                result = self._with_outliers(result, result.held_out, settings.usual_loss)
            if self.group_noun:
                result = studies.describing(result, f"new {self.group_noun}")
            if self.roles.holdout.by == "order":  # The score is for later rows already.
                return result
            on_sample = Prepared(data.take(sample.rows), sample, None)
            result = replace(result, replay=in_memory.replay)
            return studies.with_later_rows(
                result, on_sample, rng, is_described=bool(self.group_noun)
            )

    def _with_outliers(self, result: FitResult, held_out: HeldOut, loss: Loss) -> FitResult:
        both = held_out.data.followed_by(self.outliers)
        rows = np.arange(len(held_out.data.values), len(both.values))
        part = len(held_out.rows) / self.totals.inputs.n_rows
        score = replace(held_out, data=both).with_outliers(rows, result.graph, part).score(loss)
        return result.reporting(
            validation=replace(result.report.validation, score_with_outliers=score)
        )

    def _splits(self, sample: UniqueRows, n_members: int) -> Splits:
        splits = validation_set(self.task.data, sample, n_members)
        if not len(self.holdout_keys):  # The user's own validation rows.
            return splits
        held_out_ids = len(sample) + np.unique(self.holdout_keys, return_inverse=True)[1]
        in_blocks = self.roles.holdout.by == "order"
        return replace(
            splits,
            group_ids=np.append(sample.group_ids, held_out_ids),
            in_blocks=in_blocks,
            method=hold_out_method(self.group_noun or "rows", in_blocks=in_blocks),
            notes=(DRIFT_NOTE,) if in_blocks and self.task.settings.ordered is None else (),
        )


@dataclass(frozen=True)
class _StreamedRecipe(Recipe):
    """The recipe of a table in memory, with candidates that train on every block."""

    can_be_replayed = False

    table: StoredTable
    sample: UniqueRows
    in_memory: Recipe
    full_batch: bool
    relabel: Relabel | None

    @property
    def records_every_epoch(self) -> bool:
        return self.in_memory.records_every_epoch

    @property
    def n_unvalidated_members(self) -> int:
        return training.n_members(
            self.table.totals.n_training, self.settings, full_batch=self.full_batch
        )

    @functools.cached_property
    def _preprocessor(self) -> Preprocessor:
        totals = self.table.totals
        learnt = Preprocessor.learn(
            self.table.task.data,
            self.sample.rows,
            self.settings,
            input_totals=totals.inputs,
            target_totals=totals.targets,
        )
        return learnt.with_lookups(totals.n_training) if self.in_memory.can_look_up else learnt

    def preprocessor(self, data: Dataset, rows: Indices) -> Preprocessor:
        return self._preprocessor

    def size(self, prepared: Prepared, preprocessor: Preprocessor, n_rows: int) -> Size:
        return self.in_memory.size(prepared, preprocessor, self.table.totals.n_training)

    def candidates(self, prepared: Prepared, size: Size) -> list[CandidateSpec]:
        totals = self.table.totals
        if self.full_batch:
            rows, weights = self.sample.rows, self.sample.weights
            sample = self._preprocessor.encode(prepared.data, rows, weights, np.float32)
            specs = training.full_batch_candidates(self.in_memory, prepared, size, sample)
        else:
            specs = self.in_memory.candidates(prepared, size)
        precision = specs[0].trainer.precision
        mean_weight = totals.training_weight / totals.n_training
        encoder = BlockEncoder(
            self.table.roles, self._preprocessor, precision, mean_weight, self.relabel
        )
        blocks = StoredBlocks(self.table.store, encoder, totals.n_training)
        return [_with_blocks(blocks, spec) for spec in specs]

    def combine(
        self,
        prepared: Prepared,
        stack: Stack,
        preprocessor: Preprocessor,
        rng: np.random.Generator,
    ) -> Ensemble:
        return self.in_memory.combine(prepared, stack, preprocessor, rng)

    def average(self, trained: Sequence[Candidate], preprocessor: Preprocessor) -> Ensemble:
        return self.in_memory.average(trained, preprocessor)

    def calibrated(
        self, graph: Graph, prepared: Prepared, out_of_fold: Doubles | None = None
    ) -> Graph:
        return self.in_memory.calibrated(graph, prepared, out_of_fold)


def _with_blocks(blocks: StoredBlocks, spec: CandidateSpec) -> CandidateSpec:
    if spec.is_baseline:  # The sample is enough for a formula.
        return spec
    restarts = tuple(_with_blocks(blocks, each) for each in spec.restarts)
    own = replace(blocks, encoder=replace(blocks.encoder, subtask=spec.subtask))
    return replace(spec, blocks=own, restarts=restarts)
