"""The procedure that all sizing tools share: train a sequence of sizes, score each, keep one."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self

import numpy as np
from scipy.optimize import minimize_scalar

from netwright.analysis.design.advice import smallest_within
from netwright.analysis.design.nested_validation import FoldTrainer, NestedValidation
from netwright.analysis.design.new_groups import with_new_group_scores
from netwright.analysis.refitting import E
from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.metrics import cross_select, platt_targets
from netwright.core.models.report import Description, FitReport, hidden_activation
from netwright.core.models.table import TableModel
from netwright.core.networks.graph import Graph
from netwright.core.networks.network import Network
from netwright.core.options import require_count, require_number
from netwright.core.parallel import run_all, serial_blas
from netwright.engine.objectives.losses import Loss
from netwright.estimators.tables import TableEstimator
from netwright.fitting import studies
from netwright.fitting.drift import errors_follow_each_other
from netwright.fitting.pipeline import TOO_FEW_ROWS, FitResult, Prepared, finish
from netwright.fitting.recipes.automatic import Automatic
from netwright.fitting.splits import Splitter
from netwright.fitting.summaries import Extent, moments, reciprocal, sample_of
from netwright.fitting.training import history_of

# A tool's sequence of networks, one for each size, trained on the rows of the given trainer.
SizePath = Callable[[FoldTrainer], Iterator[Network | Graph]]
_MIN_ERROR = 1e-6  # Lower errors differ mostly by rounding and luck.
_STUCK_RATIO = 1.05  # Training got stuck if its error is this many times the held-out error.
_STALE_RATIO = 1.5  # A model with this many times the folds' error was fitted to other rows.
_LOG_GAINS = (-7.0, 3.0)  # The range in which a classifier's calibration is sought.
_STALE_NOTE = (
    "The model has a larger error on these rows than a new fit to them has, so the score comes "
    "from its own errors. If these are the rows that matter, fit the model to them first."
)
_LARGEST_NOTE = "The largest size tried was kept: no smaller one came within `tolerance=` of it."


@dataclass(frozen=True)
class ScoredRows:
    """Rows with their targets, on which outputs are scored by the model's loss."""

    values: Floats
    targets: Doubles  # For classes, a probability of each.
    weights: Doubles  # They add up to 1.
    gains: Doubles | None  # The factors that standardise the errors, or None for classes.
    loss: Loss

    @classmethod
    def of(cls, nested: NestedValidation[TableEstimator], places: Indices) -> Self:
        data, rows, weights = nested.data, nested.rows.rows[places], nested.rows.weights[places]
        targets, gains, loss = data.targets[rows], None, nested.settings.usual_loss
        if data.exposure is not None:
            weights = weights * data.exposure[rows]
        if data.class_weights is None:
            everyone = (data.targets, nested.rows.rows)
            gains = reciprocal(moments(*everyone, Extent.of(*everyone))[1])
        else:
            weights = weights * data.class_weights[data.labels(rows)]
            targets = platt_targets(data.labels(rows), data.n_outputs, len(rows))
        return cls(data.values[rows], targets, weights / weights.sum(), gains, loss)

    def losses(self, outputs: Doubles) -> Doubles:
        """Each row's weighted loss. Their sum is the error."""
        gains = 1.0 if self.gains is None else self.gains
        targets = np.where(np.isnan(self.targets), outputs, self.targets)  # No target, no loss.
        return self.weights * self.loss.row_errors(outputs * gains, targets * gains)

    def error(self, outputs: Doubles) -> float:
        return float(self.losses(outputs).sum())

    def calibration(self, outputs: Doubles) -> float:
        """The factor on a classifier's log-odds that minimises the loss (temperature scaling)."""
        if self.gains is not None:
            return 1.0
        found = minimize_scalar(
            lambda power: self.error(np.exp(power) * outputs),
            bounds=_LOG_GAINS,
            options={"xatol": 0.01},
        )
        return float(np.exp(found.x))


@dataclass(frozen=True)
class PathStep:
    """One size on the path."""

    graphs: list[Graph]  # The one trained on all rows, and then each fold's.
    outputs: Doubles  # Out of fold, for the scored rows.
    calibration: float
    losses: Doubles

    @functools.cached_property
    def size(self) -> int:
        return sum(graph.n_weights for graph in self.graphs)


@dataclass
class SizeSearch(Generic[E]):
    """Follows a path on all rows and without each fold, one size at a time.

    Parameters
    ----------
    how : str
        What was done, for the model's description.
    tolerance : float, optional
        The smallest size is kept whose error is within this fraction of the lowest. With None, the
        last size is kept.
    patience : int, optional
        The search stops once this many more sizes have not changed the choice.
    goal : float
        An error that is low enough. Lower errors count as equal to it.
    retrains : bool
        Whether the path trains on the targets, and so may get stuck or become overconfident.
    calibrates : bool
        Whether to calibrate a classifier even if the path does not retrain.
    labels : mapping
        Further columns of `size_history_`, with a value for each size.
    """

    nested: NestedValidation[E]
    how: str
    tolerance: float | None = None
    patience: int | None = None
    goal: float = _MIN_ERROR
    retrains: bool = True
    calibrates: bool = False
    labels: Mapping[str, Iterable[float]] = field(default_factory=dict)
    steps: list[PathStep] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        require_number("goal", self.goal, zero=True)
        if self.tolerance is not None:
            require_number("tolerance", self.tolerance, zero=True)
        if self.patience is not None:
            require_count("patience", self.patience)
        nested = self.nested
        self._training = ScoredRows.of(nested, sample_of(np.arange(nested.n_training), 64))
        self._held_out = (
            ScoredRows.of(nested, nested.splits.test_rows) if nested.splits else self._training
        )
        self._folds = nested.splits.fold_of if nested.splits else None
        self._is_stale = False

    def follow(self, path: SizePath, **arguments: Any) -> E:
        """The chosen model, in a copy of the given estimator that has these arguments changed."""
        return with_design(self.nested.model, self.choose(path), **arguments)

    def choose(self, path: SizePath) -> TableModel:
        """Follow the path, and return the model of the chosen size with its scores."""
        nested = self.nested
        with serial_blas():
            fold_trainers = nested.fold_trainers()
            for step in self._steps(path, fold_trainers):
                self.steps.append(step)
                if self.patience and len(self.steps) > self._choice() + self.patience:
                    break
            chosen = self._choice()
            graph = self._finished(self.steps[chosen], fold_trainers[0])
            result = self._result(graph, fold_trainers[0])
            may_be_log = nested.settings.ordered is None and not nested.design
            if (held_out := result.held_out) and not nested.data.n_validation:
                if may_be_log and errors_follow_each_other(held_out):
                    return replace(self, nested=nested.in_blocks()).choose(path)
                result = self._for_every_future(result, path)
        sizes = {name: np.array(part, float) for name, part in self._history(chosen, graph).items()}
        return nested.task.model(result.reporting(size_history=sizes))

    def _steps(self, path: SizePath, fold_trainers: Sequence[FoldTrainer]) -> Iterator[PathStep]:
        advances = [functools.partial(next, path(each), None) for each in fold_trainers]
        while all(found := run_all(advances, self.nested.settings.n_jobs)):
            yield self._scored(found)

    def _for_every_future(self, result: FitResult, path: SizePath) -> FitResult:
        """Add the scores and intervals that a fit has for new groups, settings and dates."""
        nested, rng = self.nested, self.nested.rng
        result = replace(result, replay=functools.partial(self._replay, path, result))
        if nested.subjects:
            known = studies.with_later_rows(result, nested.prepared, rng)
            return with_new_group_scores(
                known, nested.model.graph_, nested.task, nested.subjects, rng
            )
        if nested.design:
            return studies.with_replicates(result, nested.design, Splitter(n_members=4), rng)
        return studies.with_other_futures(result, nested.prepared, rng)

    def _replay(
        self, path: SizePath, result: FitResult, prepared: Prepared, rng: np.random.Generator
    ) -> FitResult:
        """Score the result on other folds, each of which follows the path to the chosen size."""
        nested, splits = replace(self.nested, prepared=prepared, design=None), prepared.splits
        unscored = FitResult(result.graph, result.report)
        if splits is None:
            return unscored
        chosen = self._choice()
        values = prepared.data.values[prepared.rows.rows[splits.test_rows]]
        outputs = np.empty((len(values), prepared.data.n_outputs))
        tasks = [
            functools.partial(_graph_at, chosen, path, each) for each in nested.fold_trainers()[1:]
        ]
        for fold, graph in enumerate(run_all(tasks, nested.settings.n_jobs)):
            tested = splits.fold_of == fold
            outputs[tested] = self.steps[chosen].calibration * graph.outputs(values[tested])
        outputs = self._standardised(outputs, result.graph)
        return finish(unscored, prepared, outputs, rng, nested.settings)

    def _scored(self, found: Sequence[Network | Graph | None]) -> PathStep:
        nested, held_out = self.nested, self._held_out
        graphs = [_as_graph(each, nested) for each in found if each]
        own = graphs[0].outputs(held_out.values)
        outputs = own.copy()
        for fold, graph in enumerate(graphs[1:]):
            outputs[self._folds == fold] = graph.outputs(held_out.values[self._folds == fold])
        # A model that was fitted to other rows may be worse than the folds', and so is its copy.
        own_error, folds_error = held_out.error(own), held_out.error(outputs)
        if not self.retrains and own_error > folds_error:
            self._is_stale |= own_error > _STALE_RATIO * folds_error + self.goal
            outputs = own
        calibrates = (self.retrains or self.calibrates) and nested.splits
        factor = held_out.calibration(outputs) if calibrates else 1.0
        return PathStep(graphs, factor * outputs, factor, held_out.losses(factor * outputs))

    def _choice(self, rows: Indices | slice = slice(None)) -> int:
        """The position of the size that these scored rows would choose."""
        if self.tolerance is None:
            return len(self.steps) - 1
        errors = np.array([step.losses[rows].sum() for step in self.steps])
        errors /= self._held_out.weights[rows].sum() or 1
        order = np.argsort([step.size for step in self.steps], kind="stable")
        return int(order[smallest_within(np.maximum(errors, self.goal)[order], self.tolerance)])

    def _training_error(self, graph: Graph) -> float:
        return self._training.error(graph.outputs(self._training.values))

    def _finished(self, step: PathStep, fold_trainer: FoldTrainer) -> Graph:
        """The graph to return, calibrated. If it got stuck, the best fold's takes its place."""

        def error(graph: Graph) -> float:
            return self._training_error(_scaled(graph, step.calibration))

        graph, *of_folds = step.graphs
        if (
            self.retrains
            and of_folds
            and error(graph) > _STUCK_RATIO * step.losses.sum() + self.goal
        ):
            spare = min(of_folds, key=error)
            further = replace(spare, members=(fold_trainer.train(spare.members[0], again=True),))
            graph = min(graph, spare, further, key=error)
        graph, nested = _scaled(graph, step.calibration), self.nested
        if self.retrains and nested.data.classifies and nested.model.graph_.centres.any():
            return Automatic(nested.settings).calibrated(graph, nested.prepared)  # Like the given.
        return graph

    def _standardised(self, outputs: Doubles, graph: Graph) -> Doubles:
        if self.nested.data.classifies:
            return outputs
        return (outputs - graph.centres) * reciprocal(graph.scales)

    def _result(self, graph: Graph, fold_trainer: FoldTrainer) -> FitResult:
        nested, splits, sizes = self.nested, self.nested.splits, [step.size for step in self.steps]
        given, trained = nested.model.model_, fold_trainer.training_of(graph.members[0])
        report = FitReport(
            description=Description.of(f"{_describe(graph)}, {self.how}"),
            history=history_of([trained]) if trained else given.report.history,
            stop_reasons=(trained.stop_reason,) if trained else given.report.stop_reasons,
        ).with_outliers(nested.prepared.outlier_rows)
        report = report.noting(*splits.notes) if splits else report
        if self._is_stale:
            report = report.noting(_STALE_NOTE)
        if self.tolerance is not None and min(sizes) < sizes[self._choice()] == max(sizes):
            report = report.noting(_LARGEST_NOTE)
        if not splits:
            reason = f"{TOO_FEW_ROWS}, so sizes were scored on the training rows"
            return FitResult(graph, report.unscored(nested.why_unscored or reason))
        is_same = graph.members == given.graph.members and given.report.validation.score is not None
        if is_same and not (nested.data.n_validation or self._is_stale):
            report = replace(
                report,
                validation=given.report.validation,
                other_validations=given.report.other_validations,
            )
            return FitResult(graph, report, given.intervals, novelties=given.novelties)
        _, outputs = cross_select(
            splits.selection_folds, self._choice, lambda size, rows: self.steps[size].outputs[rows]
        )
        method = splits.method
        if not nested.data.n_validation:
            method += ", repeating the fit and the resizing without them"
        if self.tolerance is not None:
            method += ", and scoring each part at the size that the rest chose"
        prepared = replace(nested.prepared, splits=replace(splits, method=method))
        outputs = self._standardised(outputs, graph)
        return finish(FitResult(graph, report), prepared, outputs, nested.rng, nested.settings)

    def _score(self, step: PathStep) -> float:
        if not (splits := self.nested.splits) or np.count_nonzero(splits.is_scored) < 2:
            return np.nan
        graph = step.graphs[0]
        return self.nested.prepared.held_out(graph, self._standardised(step.outputs, graph)).score(
            self.nested.settings.usual_loss
        )

    def _history(self, chosen: int, graph: Graph) -> dict[str, Any]:
        """The columns of `size_history_`."""
        steps = self.steps
        graphs = [_scaled(step.graphs[0], step.calibration) for step in steps]
        graphs[chosen] = graph
        return {
            **{name: [*itertools.islice(part, len(steps))] for name, part in self.labels.items()},
            "n_weights": [each.n_weights for each in graphs],
            "training_error": [*map(self._training_error, graphs)],
            "validation_error": [
                step.losses.sum() if self.nested.splits else np.nan for step in steps
            ],
            "validation_score": [*map(self._score, steps)],
            "chosen": np.arange(len(steps)) == chosen,
        }


def _as_graph(found: Network | Graph, nested: NestedValidation[TableEstimator]) -> Graph:
    return found if isinstance(found, Graph) else nested.preprocessor.graph((found,))


def _graph_at(step: int, path: SizePath, fold_trainer: FoldTrainer) -> Graph:
    *_, found = itertools.islice(path(fold_trainer), step + 1)
    return _as_graph(found, fold_trainer.nested)


def _scaled(graph: Graph, factor: float) -> Graph:
    return replace(graph, scales=factor * graph.scales)


def _describe(graph: Graph) -> str:
    largest = max(graph.members, key=lambda member: len(member.weights))
    kind = hidden_activation(largest)
    count = f"{len(graph.members)} networks of up to" if graph.members[1:] else "1 network of"
    n_places = sum(len(member.weights) for member in graph.members)
    free = (
        f" with {graph.n_weights:,} of {n_places:,} weights free"
        if graph.n_weights < n_places
        else ""
    )
    return f"{count} {'-'.join(map(str, largest.sizes))} {kind}{free}"


def with_design(like: E, model: TableModel, **changes: Any) -> E:
    """A fitted copy of `like`, whose arguments describe the model and can train it further."""
    graph = model.graph
    shapes = {member.sizes[1:-1] for member in graph.members}
    arguments: dict[str, Any] = {"hidden": shapes.pop() if len(shapes) == 1 else "auto"}
    if len(graph.members) == 1:
        arguments |= {"n_members": "auto", "combine": "mean", "restarts": 1, "modular": False}
    present = like.get_params(deep=False)
    arguments = {name: value for name, value in arguments.items() if name in present}
    return like.with_model(model, **arguments | changes)
