"""Judging an estimator by cross-validation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from netwright.analysis.evaluate.diagnostics import Overfitting, RowErrors, judge_overfitting
from netwright.analysis.evaluate.evaluation import Evaluation, assess
from netwright.analysis.evaluate.experiment import Experiment, FoldResult, OnProgress, jobs_for
from netwright.analysis.evaluate.schemes import Scheme
from netwright.analysis.evaluate.scores import ClassScores, Predictions, Scores
from netwright.analysis.evaluate.scoring import Scoring
from netwright.analysis.refitting import Predictor, is_fitted, plain_estimator
from netwright.core.errors import NetwrightError
from netwright.core.models.costs import CostMatrix
from netwright.core.options import Seed
from netwright.engine.objectives.losses import Quantile
from netwright.estimators.tables import NetClassifier, NetRegressor, TableEstimator
from netwright.fitting.arguments import read_settings
from netwright.fitting.splits import Fold


def cross_validate(
    model: Predictor,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    folds: int | None = None,
    leave_out: int | None = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    cost_matrix: CostMatrix | None = None,
    beta: float = 1.0,
    positive: Any = None,
    rivals: bool | Mapping[str, Predictor] = False,
    rng: Seed = 0,
    n_jobs: int | None = None,
    on_progress: OnProgress = None,
) -> Evaluation:
    """Fit a copy of the model for each fold, preprocessing included, and score the rows left out.

    Rows with identical inputs share a fold, and a log that drifts is cut into blocks.

    Parameters
    ----------
    model : one of ours, or any scikit-learn regressor or classifier. Only its arguments are used.
    cv : "k-fold", "rotating", "leave-one-out", "leave-some-out", "time" or a splitter
        "rotating" tunes each fit on the fold before its test fold. "time" trains on the past alone.
    folds : how many. By default 10, or 5 by time, or fewer if rows or a class are scarce.
    leave_out : the rows, or groups, in each fold of "leave-some-out".
    groups : a label for each row. A group is tested whole. By default, an identifier that repeats.
    exposure : as for `NetRegressor.fit`. Totals are scored.
    time : a column's name, or a number or date for each row. By default, the order of the rows.
    cost_matrix, beta, positive : as for `score`.
    rivals : named estimators to fit on the same folds for the overfitting verdict, or True for a
        linear model and a smaller network.
    n_jobs : threads; by default, the model's.
    """
    scheme, scoring = Scheme(cv, folds, leave_out, time), Scoring(cost_matrix, beta, positive)
    experiment = Experiment.read(model, X, y, sample_weight, groups, scheme, scoring, rng, exposure)
    if not isinstance(rivals, Mapping | bool):
        raise NetwrightError('`rivals=` is True, or named models, as in {"small": model}.')
    if rivals is True:
        rivals = _simpler(model, X)
    others = rivals or {}
    cut = experiment.splits.folds
    jobs = [(each, fold) for each in (model, *others.values()) for fold in cut]
    results = experiment.run(jobs, jobs_for(model, n_jobs), on_progress)
    own, *theirs = (results[start : start + len(cut)] for start in range(0, len(jobs), len(cut)))
    result = summarise(experiment, own, dict(zip(others, theirs, strict=True)))
    if _was_designed(model):
        result.notes.append(
            "This model's size or inputs were chosen on data, and the folds did not choose again. "
            "If those were these rows, trust its own validation score instead."
        )
    return result


def summarise(
    experiment: Experiment, own: list[FoldResult], rivals: Mapping[str, list[FoldResult]]
) -> Evaluation:
    """What the fits of all folds add up to."""
    rules, cut, tests = experiment.rules, experiment.splits, [each.test for each in own]
    answers, constant = Predictions.joined(tests), experiment.constant(tests)
    rows = np.concatenate([fold.test for fold in cut.folds])
    group_ids, order = cut.group_ids[rows], np.argsort(rows, kind="stable")
    if cut.in_blocks:
        group_ids = np.repeat(np.arange(len(tests)), [len(fold.test) for fold in cut.folds])

    def errors(tested: list[FoldResult]) -> RowErrors:
        held_out = Predictions.joined([each.test for each in tested])
        training = np.mean([experiment.mean_error(each.training, constant) for each in tested])
        return float(training), rules.errors(held_out, constant)

    guessing = [FoldResult(constant, rules.constant(own[0].training))]
    baselines = {name: errors(each) for name, each in {"a constant": guessing, **rivals}.items()}
    by_fold = _by_measure([rules.score(each, constant) for each in tests])
    in_place = answers.only(order), constant.only(order), rows[order], group_ids[order]
    return replace(
        assess(rules, *in_place, method=cut.method, by_folds=True),
        overfitting=judge_overfitting(
            errors(own), baselines, answers.weights, group_ids, rules.metric
        ),
        notes=list(cut.notes),
        folds=by_fold,
        mean={name: float(values.mean()) for name, values in by_fold.items()},
        spread={name: float(values.std(ddof=len(values) > 1)) for name, values in by_fold.items()},
    )


def _by_measure(folds: list[Scores]) -> dict[str, np.ndarray]:
    """Precision, recall, F and the areas mean nothing for a fold that lacks a class."""
    measures = [each.measures() for each in folds]
    is_partial = any(
        isinstance(x, ClassScores) and not x.confusion.any(axis=1).all() for x in folds
    )
    skipped = (
        ("precision", "recall", "f_measure", "roc_auc", "average_precision") if is_partial else ()
    )
    return {
        name: np.array([each[name] for each in measures if name in each])
        for name in measures[0]
        if name not in skipped
    }


def _was_designed(model: Predictor) -> bool:
    if not (isinstance(model, TableEstimator) and is_fitted(model)):
        return False
    return model.model_.report.size_history is not None


def _simpler(model: Predictor, X: Any) -> dict[str, Predictor]:
    """A linear model with the same link and, for a network of given widths, a smaller one."""
    settings = read_settings(model.arguments) if isinstance(model, TableEstimator) else None
    kept = (
        ["loss"]
        if settings and (settings.loss.output or isinstance(settings.loss, Quantile))
        else []
    )
    linear: Predictor = plain_estimator(model, *kept, hidden=())
    if isinstance(X, np.ndarray) and X.ndim > 2:
        flatten = FunctionTransformer(lambda images: images.reshape(len(images), -1))
        linear = make_pipeline(flatten, linear)
    simpler = {"a linear model": linear}
    if isinstance(model, NetClassifier | NetRegressor) and settings and settings.hidden:
        smaller = tuple(max(width // 4, 1) for width in settings.hidden)
        simpler["a smaller network that stops early"] = clone(model).set_params(
            hidden=smaller, validation="auto"
        )
    return simpler


def overfitting(model: Predictor, X: Any, y: Any, **options: Any) -> Overfitting:
    """Cross-validate a model beside simpler rivals. The options are those of `cross_validate`."""
    verdict = cross_validate(model, X, y, **{"rivals": True, **options}).overfitting
    assert verdict
    return verdict


def split(
    model: Predictor,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    folds: int | None = None,
    leave_out: int | None = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    rng: Seed = 0,
) -> list[Fold]:
    """The folds that `cross_validate` would use, each with `train`, `dev` and `test` rows."""
    scheme = Scheme(cv, folds, leave_out, time)
    return Experiment.read(
        model, X, y, sample_weight, groups, scheme, Scoring(), rng, exposure
    ).splits.folds
