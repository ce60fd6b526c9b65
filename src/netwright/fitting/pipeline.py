"""The one path from a dataset to a scored graph.

`fit` prepares the rows, trains the recipe's candidates on the folds, combines them, and scores the
result on out-of-fold outputs. A `Recipe` supplies what differs between kinds of fit. Tools that do
their own training call `prepare` and `finish` themselves.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.models.intervals import Intervals, Novelty
from netwright.core.models.report import Description, FitReport
from netwright.core.networks.graph import Graph
from netwright.core.parallel import serial_blas
from netwright.engine.objectives.losses import Loss
from netwright.engine.objectives.rows import EncodedData
from netwright.fitting import candidates
from netwright.fitting.conformal import learn_intervals
from netwright.fitting.cross_validation import Candidate, cross_fit, fit_every_row
from netwright.fitting.dataset import Dataset, UniqueRows, unique_rows
from netwright.fitting.outliers import without_outliers
from netwright.fitting.preprocessing import Preprocessor, Size
from netwright.fitting.racing import race
from netwright.fitting.scoring import HeldOut
from netwright.fitting.settings import Settings
from netwright.fitting.splits import Splits, Splitter, no_rows
from netwright.fitting.stacking import Stack
from netwright.fitting.training import CandidateSpec, Workers, history_of

TOO_FEW_ROWS = "not scored: too few distinct rows for an out-of-sample score"
_UNVALIDATED_MEMBERS = 4


@dataclass(frozen=True)
class Prepared:
    """A dataset's rows, merged, screened for outliers and split."""

    data: Dataset
    training: UniqueRows
    splits: Splits | None  # Of places in `rows`. None if no rows are held out.
    outlier_rows: Indices = field(default_factory=no_rows)
    extra_rows: Dataset | None = None  # Every network trains on them, and none is tested on them.
    is_design: bool = False

    @functools.cached_property
    def rows(self) -> UniqueRows:
        """The training rows, and then any validation set."""
        if not (self.splits and self.data.n_validation):
            return self.training
        rows = self.training.followed_by(
            UniqueRows.unmerged(self.data, self.data.validation_rows())
        )
        return replace(rows, group_ids=self.splits.group_ids)

    def encoded(self, preprocessor: Preprocessor, precision: str) -> EncodedData:
        """`rows`, and then any extra ones."""
        data, rows = self.data, self.rows
        if extra := self.extra_rows:
            added = UniqueRows.unmerged(extra, np.arange(len(extra.values)))
            rows = rows.followed_by(replace(added, rows=len(data.values) + added.rows))
            data = data.followed_by(extra)
        return preprocessor.encode(data, rows.rows, rows.weights, precision)

    def held_out(self, graph: Graph, out_of_fold: Doubles) -> HeldOut:
        """The rows that are scored, given the test rows' outputs in the networks' units."""
        splits = self.splits
        assert splits
        counts = splits.is_scored
        outputs = out_of_fold[counts]
        if not self.data.classifies:
            outputs = graph.centres + graph.scales * outputs
        blocks = splits.fold_of[counts] if splits.in_blocks else None
        return HeldOut(self.data, self.rows.only(splits.test_rows[counts]), outputs, blocks)


@dataclass(frozen=True)
class Ensemble:
    """What a recipe makes of its candidates."""

    graph: Graph
    description: Description
    out_of_fold: Doubles | None = None  # The test rows' outputs, in the networks' units.
    notes: tuple[str, ...] = ()
    linear: Doubles | None = None  # A linear model's outputs for them, if not the baseline's.
    replay: "Recipe | None" = None  # The recipe for replays, if it is not the one that made this.


@dataclass(frozen=True)
class FitResult:
    """All of a model but the names of its columns and classes."""

    graph: Graph
    report: FitReport
    intervals: Intervals | None = None
    unscored_classes: Indices = field(default_factory=no_rows)
    novelties: tuple[Novelty, ...] = ()
    loss: Loss | None = None  # The one that it was trained on, if the recipe may have chosen it.
    held_out: HeldOut | None = None
    held_out_place: int = 0  # The position of `held_out`'s score among those of the report.
    # Trains the same kind of model on other rows, without callbacks.
    replay: "Callable[[Prepared, np.random.Generator], FitResult] | None" = None

    def reporting(self, **changes: object) -> Self:
        return replace(self, report=replace(self.report, **changes))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Recipe(ABC):
    """A kind of fit. The defaults are those of a table."""

    has_baseline: ClassVar[bool] = True  # Whether a linear model is trained, as candidate 0.
    # Whether it can fit any of the rows afresh, to answer the questions of `studies`.
    can_be_replayed: ClassVar[bool] = True
    can_look_up: ClassVar[bool] = False  # Whether its candidates can read categories by index.
    drops_losers: ClassVar[bool] = False  # Whether candidates race on the first folds.

    settings: Settings

    def screen(self, data: Dataset) -> tuple[UniqueRows, Indices]:
        """The unique rows to learn from, and the dataset's rows that are outliers."""
        if self.settings.keeps_outliers:
            return unique_rows(data, data.training_rows())[0], no_rows()
        return without_outliers(data)

    def adapted(self, data: Dataset, unique: UniqueRows) -> Self:
        """The recipe with the choices that it makes before any training, such as the loss."""
        return self

    def unwatched(self) -> Self:
        return replace(self, settings=replace(self.settings, callbacks=()))

    def replay(self, prepared: Prepared, rng: np.random.Generator) -> FitResult:
        return fit_prepared(prepared, self.unwatched(), rng)

    def splitter(self, data: Dataset, unique: UniqueRows) -> Splitter:
        return Splitter.of(self.settings)

    def preprocessor(self, data: Dataset, rows: Indices) -> Preprocessor:
        learnt = Preprocessor.learn(data, rows, self.settings)
        return learnt.with_lookups(len(rows)) if self.can_look_up else learnt

    def size(self, prepared: Prepared, preprocessor: Preprocessor, n_rows: int) -> Size:
        return preprocessor.size(n_rows)

    @abstractmethod
    def candidates(self, prepared: Prepared, size: Size) -> list[CandidateSpec]: ...

    @abstractmethod
    def combine(
        self,
        prepared: Prepared,
        stack: Stack,
        preprocessor: Preprocessor,
        rng: np.random.Generator,
    ) -> Ensemble:
        """One graph from candidates that were trained on folds."""

    def average(self, trained: Sequence[Candidate], preprocessor: Preprocessor) -> Ensemble:
        """One graph from candidates that were trained on every row."""
        (candidate,) = trained
        return Ensemble(
            preprocessor.graph(candidate.networks), Description.of(candidate.describe())
        )

    def calibrated(
        self, graph: Graph, prepared: Prepared, out_of_fold: Doubles | None = None
    ) -> Graph:
        """The graph with any final correction that uses all training rows."""
        return graph

    def why_unscored(self, data: Dataset) -> str | None:
        """The reason, if held-out rows cannot give an honest score."""
        return None

    @property
    def records_every_epoch(self) -> bool:
        """Whether the history has the epochs that were not tested too."""
        return True

    @property
    def n_unvalidated_members(self) -> int:
        usual = _UNVALIDATED_MEMBERS if self.settings.hidden is None else 1
        return self.settings.n_members or usual

    @property
    def workers(self) -> Workers:
        return Workers(self.settings.n_jobs, self.settings.callbacks)


def fit(data: Dataset, recipe: Recipe, rng: np.random.Generator) -> FitResult:
    with serial_blas():
        if not recipe.settings.validate:
            rows = UniqueRows.unmerged(data, data.training_rows())
            return fit_prepared(Prepared(data, rows, None), recipe.adapted(data, rows), rng)
        unique, outlier_rows = recipe.screen(data)
        prepared = prepare(data, unique, outlier_rows, recipe.splitter(data, unique), rng)
        return fit_prepared(prepared, recipe.adapted(data, unique), rng)


def prepare(
    data: Dataset,
    unique: UniqueRows,
    outlier_rows: Indices,
    splitter: Splitter,
    rng: np.random.Generator,
) -> Prepared:
    """Split the rows, if enough can be held out."""
    splits = splitter.split(data, unique, rng) if splitter.can_hold_out(data, unique) else None
    return Prepared(data, unique, splits, outlier_rows)


def fit_prepared(prepared: Prepared, recipe: Recipe, rng: np.random.Generator) -> FitResult:
    if prepared.splits is None:
        return _fit_without_validation(prepared, recipe, rng)
    return _fit_with_validation(prepared, prepared.splits, recipe, rng)


def _fit_with_validation(
    prepared: Prepared, splits: Splits, recipe: Recipe, rng: np.random.Generator
) -> FitResult:
    settings = recipe.settings
    preprocessor = recipe.preprocessor(prepared.data, prepared.training.rows)
    size = recipe.size(prepared, preprocessor, len(splits.folds[0].train))
    specs = recipe.candidates(prepared, size)
    encoded = prepared.encoded(preprocessor, specs[0].trainer.precision)
    if recipe.has_baseline:
        specs = [
            candidates.linear(size, replace(settings, loss=settings.usual_loss, output=None)),
            *specs,
        ]

    if prepared.extra_rows:
        splits = splits.training_also_on(np.arange(len(prepared.rows), len(encoded.inputs)))
    if recipe.drops_losers:
        trained = race(specs, encoded, splits, settings.usual_loss, recipe.workers, rng)
    else:
        trained = cross_fit(specs, encoded, splits, recipe.workers, rng)
    stack = Stack(trained, encoded, splits, settings.usual_loss)
    ensemble = recipe.combine(prepared, stack, preprocessor, rng)

    report = _report(ensemble, trained, prepared, every_epoch=recipe.records_every_epoch)
    graph = recipe.calibrated(ensemble.graph, prepared, ensemble.out_of_fold)
    result = FitResult(graph, report, loss=settings.loss)
    if reason := recipe.why_unscored(prepared.data):
        return replace(result, report=report.unscored(reason))
    linear = ensemble.linear
    if linear is None and recipe.has_baseline:
        linear = trained[0].out_of_fold
    result = replace(result, replay=(ensemble.replay or recipe).replay)
    return finish(result, prepared, ensemble.out_of_fold, rng, settings, linear=linear)


def _fit_without_validation(
    prepared: Prepared, recipe: Recipe, rng: np.random.Generator
) -> FitResult:
    preprocessor = recipe.preprocessor(prepared.data, prepared.training.rows)
    specs = recipe.candidates(prepared, recipe.size(prepared, preprocessor, len(prepared.training)))
    encoded = prepared.encoded(preprocessor, specs[0].trainer.precision)

    trained = fit_every_row(specs, encoded, recipe.n_unvalidated_members, recipe.workers, rng)
    ensemble = recipe.average(trained, preprocessor)

    report = _report(ensemble, trained, prepared, every_epoch=True)
    reason = recipe.why_unscored(prepared.data) or (recipe.settings.validate and TOO_FEW_ROWS)
    report = report.unscored(reason) if reason else report
    return FitResult(recipe.calibrated(ensemble.graph, prepared), report, loss=recipe.settings.loss)


def _report(
    ensemble: Ensemble, trained: Sequence[Candidate], prepared: Prepared, *, every_epoch: bool
) -> FitReport:
    members = [member for each in trained if not each.spec.is_baseline for member in each.members]
    return FitReport(
        description=ensemble.description,
        history=history_of(members, every_epoch=every_epoch),
        stop_reasons=tuple(member.stop_reason for member in members),
        notes=(*(prepared.splits.notes if prepared.splits else ()), *ensemble.notes),
    ).with_outliers(prepared.outlier_rows)


def finish(
    result: FitResult,
    prepared: Prepared,
    out_of_fold: Doubles | None,
    rng: np.random.Generator,
    settings: Settings,
    *,
    linear: Doubles | None = None,
) -> FitResult:
    """Add the score and the intervals, given the test rows' outputs in the networks' units.

    `linear` holds a linear model's outputs for the same rows.
    """
    data, splits, graph = prepared.data, prepared.splits, result.graph
    if splits is None or out_of_fold is None:
        return replace(result, report=result.report.unscored(TOO_FEW_ROWS))
    held_out, loss = prepared.held_out(graph, out_of_fold), settings.usual_loss
    if data.classifies:
        unscored = np.setdiff1d(data.labels(prepared.rows.rows), data.labels(held_out.rows.rows))
        result = replace(result, unscored_classes=unscored)
    if len(held_out.rows) < 2:
        reason = "not scored: too few rows could be held out"
        return replace(result, report=result.report.unscored(reason))
    method = f"{splits.method} ({len(held_out.rows):,} {data.row_noun} scored)"
    validation = held_out.validation(method, loss)
    if linear is not None:
        validation = replace(validation, linear_score=prepared.held_out(graph, linear).score(loss))
    if len(prepared.outlier_rows) and not data.n_validation:
        part = held_out.rows.weights.sum() / prepared.training.weights.sum()
        everyone = held_out.with_outliers(prepared.outlier_rows, graph, part)
        validation = replace(validation, score_with_outliers=everyone.score(loss))
    result = replace(result, held_out=held_out, intervals=intervals_of(held_out, settings, rng))
    return result.reporting(validation=validation)


def intervals_of(
    held_out: HeldOut, settings: Settings, rng: np.random.Generator
) -> Intervals | None:
    if held_out.data.classifies or held_out.rows.n_groups < 2:
        return None
    return learn_intervals(held_out, settings, rng)
