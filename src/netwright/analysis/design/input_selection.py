"""Dropping the inputs that a model can do without."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from netwright.analysis.evaluate.evaluation import Evaluation
from netwright.analysis.evaluate.experiment import Experiment
from netwright.analysis.evaluate.resampling import summarise
from netwright.analysis.evaluate.schemes import Scheme, describe_folds
from netwright.analysis.evaluate.scores import RegressionScores
from netwright.analysis.evaluate.scoring import Scoring
from netwright.analysis.explain.surrogate import MIN_GROUPS, Surrogate, SurrogateFit
from netwright.analysis.refitting import E, exposure_of, is_fitted, require_estimator
from netwright.core.errors import DataError
from netwright.core.models.report import FitReport, Validation
from netwright.core.options import require_count, require_number
from netwright.core.parallel import run_all, serial_blas, stop_if_cancelled
from netwright.core.text import listed
from netwright.data.parsing import names
from netwright.engine.objectives.losses import Loss
from netwright.fitting.arguments import ConvArguments
from netwright.fitting.dataset import Dataset, UniqueRows
from netwright.fitting.options import new_rng
from netwright.fitting.splits import Splits
from netwright.fitting.summaries import reciprocal
from netwright.fitting.tables import fit_table
from netwright.fitting.task import TableTask

_FOLDS = 4  # The whole selection is repeated in each, to score it.
_MAX_ROWS, _MAX_COLUMNS = 8000, 1000
_PATIENCE = 8  # Inputs in a row that prove needed, after which the stronger ones are not tried.
_ATTEMPTS = 3  # Fits without a weak input, since an unlucky start can make it look needed.
_FLOOR = 0.02  # Of a constant's loss. Differences between smaller losses are mostly chance.

Tried = list[tuple[list[int], SurrogateFit]]


@dataclass(frozen=True)
class _Elimination:
    """Backward elimination, in batches that are halved when the held-out loss rises."""

    data: Dataset
    loss: Loss
    threshold: float
    tolerance: float
    keep: list[int]
    max_inputs: int
    ordered: bool | None
    seed: int

    def run(self, unique: UniqueRows) -> tuple[list[int], Tried]:
        """The columns to keep, and every set that was tried."""
        rng = np.random.default_rng(self.seed)
        surrogate = Surrogate.on(
            self.data,
            unique,
            rng,
            n_members=4 if len(unique) < 3000 else 2,
            n_steps=1200,
            most_rows=_MAX_ROWS,
            loss=self.loss,
            ordered=self.ordered,
        )
        tried: Tried = []

        def attempts(columns: list[int]) -> int:
            return sum(each == columns for each, _ in tried)

        def without(columns: list[int], dropped: list[int]) -> tuple[list[int], SurrogateFit]:
            fewer = sorted(set(columns).difference(dropped))
            tried.append((fewer, surrogate.fit(fewer, attempts(fewer))))
            return tried[-1]

        columns, present = without(list(range(len(self.data.n_codes))), [])
        best, needed, batch, n_refusals = present, list(self.keep), len(columns), 0
        while len(columns) > max(len(needed), 1) and n_refusals < _PATIENCE:
            queue, n_weak = self._weakest_first(columns, needed, present, surrogate.rows)
            count = min(batch, max(n_weak, len(columns) // 4, 1), len(columns) // 2, len(queue))
            fewer, fit = without(columns, queue[:count])
            n_errors = 2.5 if count <= n_weak else 1  # A weak input needs more evidence to stay.
            if self._holds(fit, best, n_errors):
                columns, present, batch, n_refusals = fewer, fit, 2 * count, 0
                best = min(best, fit, key=lambda each: each.losses.mean())
            elif count > 1:
                batch = count // 2
            elif not n_weak or attempts(fewer) >= _ATTEMPTS:
                needed, batch, n_refusals = [*needed, queue[0]], 1, n_refusals + 1
        while (excess := len(columns) - self.max_inputs) > 0:
            queue, _ = self._weakest_first(columns, self.keep, present, surrogate.rows)
            choices = [queue[: excess // 2]] if excess > 3 else [[each] for each in queue[:3]]
            options = [without(columns, choice) for choice in choices]
            columns, present = min(options, key=lambda option: option[1].losses.mean())
        return columns, tried

    def _holds(self, fit: SurrogateFit, best: SurrogateFit, n_errors: float) -> bool:
        """Whether the loss is within the tolerance, or `n_errors` standard errors, of the best."""
        rise = fit.losses - best.losses
        allowed = self.tolerance * (best.losses.mean() + _FLOOR * best.guessing)
        return bool(rise.mean() <= max(allowed, n_errors * rise.std() / np.sqrt(len(rise))))

    def _weakest_first(
        self, columns: list[int], staying: list[int], fit: SurrogateFit, unique: UniqueRows
    ) -> tuple[list[int], int]:
        """Return the droppable columns, weakest first, and how many are below the threshold.

        A column is ranked by the part of its effect that no other column could take over. So once
        one of two duplicates is in the queue, the other counts in full.
        """
        values = self.data.values[unique.rows].take(columns, axis=1).astype(np.float64)
        census = fit.graph.encoding.census
        assert census is not None
        is_number = self.data.n_codes[columns] == 0
        scaled = np.nan_to_num((values - census[0]) * reciprocal(census[1])) * is_number
        # With few rows, any column can be mimicked by the rest. The ridge discounts that.
        ridge = 1e-3 + (len(columns) / len(values)) ** 2 + ~scaled.any(axis=0)
        precision = np.linalg.inv(scaled.T @ scaled / len(values) + np.diag(ridge))
        effects = fit.averages.effects.mean(axis=0)
        left = np.isin(columns, staying, invert=True)
        queue, n_weak = [], 0
        while left.any():
            stop_if_cancelled()
            own = np.where(left, effects, np.inf) / np.sqrt(np.where(left, precision.diagonal(), 1))
            place = int(own.argmin())
            queue.append(columns[place])
            n_weak += own[place] < self.threshold * effects.max()
            left[place] = False
            if precision[place, place] > 1.5:  # Otherwise dropping it hardly affects the rest.
                precision -= np.outer(precision[place], precision[place] / precision[place, place])
        return queue, n_weak


def select_inputs(
    model: E,
    X: Any,
    y: Any,
    *,
    tolerance: float = 0.05,
    threshold: float = 0.1,
    keep: names.Selection = (),
    max_inputs: int | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
    group_noun: str = "groups",
) -> E:
    """Fit a new model, with the same arguments, without the weak and the redundant inputs.

    Inputs are dropped by backward elimination, using small, quick networks whose held-out errors
    are recorded in `size_history_`. The whole selection is cross-validated on four folds, so that
    `validation_score_` is not biased by it.

    Parameters
    ----------
    model : estimator
        The estimator whose arguments are used. It is not changed.
    X, y : table and array-like
        The inputs and the targets, as for the estimator's `fit`.
    tolerance : float
        The fraction by which the held-out error may exceed the lowest one found.
    threshold : float
        Inputs whose sensitivity is below this fraction of the largest are first tried for removal
        together.
    keep : sequence of str or int
        The names or positions of inputs that are never dropped.
    max_inputs : int, optional
        Drop the weakest inputs until at most this many are left, even if the error rises.
    sample_weight, groups, exposure : optional
        As for the estimator's `fit`.
    group_noun : str
        What the description of the score calls the groups, such as "recordings".

    Returns
    -------
    estimator
        A new fitted estimator. It takes the same X, and its `ignore` lists the dropped inputs.
    """
    require_estimator(model, "select_inputs")
    if isinstance(model, ConvArguments):
        raise DataError(
            f"A {type(model).__name__} needs all of its inputs, so none can be dropped."
        )
    require_number("`tolerance=`", tolerance, zero=True)
    require_number("`threshold=`", threshold, 1, zero=True)
    exposure = exposure_of(model, X, exposure)
    given = {"sample_weight": sample_weight, "groups": groups, "exposure": exposure}
    task = TableTask.read(model.arguments, X, y, **given)
    data = task.data if groups is None else replace(task.data, group_noun=group_noun)
    settings, schema = task.settings, task.signature.schema
    offered, used = schema.names, [column.name for column in schema.columns]
    if len(used) > _MAX_COLUMNS:
        raise DataError(
            f"There are {len(used):,} inputs, and choosing is limited to {_MAX_COLUMNS:,}. Rank "
            "them with explain.sensitivity, and leave out the weakest with `ignore=`."
        )
    kept = {offered[at] for at in names.select(keep, offered)}
    places = [place for place, name in enumerate(used) if name in kept]
    if max_inputs is not None:
        require_count("`max_inputs=`", max_inputs, max(len(places), 1))
    rng = new_rng(model.arguments.random_state)
    rows = UniqueRows.unmerged(data, data.training_rows())
    search = _Elimination(
        data,
        task.recipe().adapted(data, rows).settings.loss,
        threshold=threshold,
        tolerance=tolerance,
        keep=places,
        max_inputs=max_inputs or len(used),
        ordered=settings.ordered,
        seed=int(rng.integers(2**32)),
    )

    def with_only(columns: list[int]) -> E:
        # Every fit decides for itself whether an identifier is an input.
        staying = {task.signature.group_column, *(used[at] for at in columns)}
        return clone(model).set_params(ignore=tuple(x for x in offered if x not in staying))

    with serial_blas():
        unique, outliers = task.recipe().screen(data)
        if len(unique) < 2 * MIN_GROUPS or unique.n_groups < _FOLDS:
            raise DataError(
                f"Choosing inputs needs at least {2 * MIN_GROUPS} distinct rows, and {_FOLDS} "
                "groups if there are any. Add rows, or drop inputs by hand with `ignore=`."
            )
        parts, experiment = [unique], None
        if settings.validate:
            weights = np.where(
                np.isin(np.arange(len(data.values)), outliers), 0, data.sample_weight
            )
            scheme = Scheme(usual_folds=_FOLDS, needs_every_class=False)
            experiment = Experiment.read(
                model, X, y, weights, groups, scheme, Scoring(), rng, exposure
            )
            trains = (np.isin(unique.rows, fold.train) for fold in experiment.splits.folds)
            parts += [unique.only(np.flatnonzero(each)) for each in trains]
        tasks = [functools.partial(search.run, part) for part in parts]
        (columns, tried), *again = run_all(tasks, model.n_jobs)

    new = with_only(columns)
    fitted = fit_table(new.arguments, X, y, group_noun=group_noun, **given)
    report = fitted.report
    if experiment and any(other != columns for other, _ in again):
        jobs = [
            (with_only(x), fold)
            for (x, _), fold in zip(again, experiment.splits.folds, strict=True)
        ]
        honest = summarise(experiment, experiment.run(jobs, model.n_jobs), {})
        report = _rescored(report, honest, data, experiment.splits)
    elif experiment:
        agreement = f"the same inputs were chosen without each of {len(again)} folds"
        method = f"{report.validation.method}; {agreement}"
        report = replace(report, validation=replace(report.validation, method=method))
    dropped = [name for place, name in enumerate(used) if place not in columns]
    report = report.noting(f"Dropped as weak or redundant: {listed(dropped, 20) or 'no input'}.")
    if dropped and is_fitted(model) and (before := model.validation_score_) is not None:
        report = report.noting(f"Before that, the validation score was {before:.4g}.")
    sizes = {
        "n_inputs": np.array([float(len(each)) for each, _ in tried]),
        "n_weights": np.array([float(fit.graph.n_weights) for _, fit in tried]),
        "validation_error": np.array([fit.losses.mean() for _, fit in tried]),
        "validation_score": np.array([fit.score for _, fit in tried]),
        "chosen": np.array([float(each is columns) for each, _ in tried]),
    }
    return new.with_model(replace(fitted, report=replace(report, size_history=sizes)))


def _rescored(report: FitReport, honest: Evaluation, data: Dataset, splits: Splits) -> FitReport:
    """Replace the model's own score, which is biased because its test rows chose the inputs."""
    folds = describe_folds("k-fold", len(splits.folds), data, in_blocks=splits.in_blocks)
    measures = honest.scores.measures()
    method = (
        f"{folds}, with the inputs chosen anew in each ({honest.n_rows:,} {data.row_noun} scored)"
    )
    own = report.validation
    validation = Validation(method, measures.get(own.metric), metric=own.metric)
    if isinstance(scores := honest.scores, RegressionScores):
        validation = replace(validation, rmse=tuple(each.rmse for each in scores.by_target))
    else:
        validation = replace(validation, cost=measures.get("mean_cost"))
    if data.groups is not None:
        validation = replace(validation, describes=f"new {data.group_noun}")
    # The model's scores for other future rows have the same flaw.
    report = replace(report, validation=validation, other_validations=())
    report = report.noting("In some folds other inputs were chosen, so the selection is uncertain.")
    return report if honest.learnt else report.noting(honest.verdict)
