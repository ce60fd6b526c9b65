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
from netwright.analysis.evaluate.rules import Predictions
from netwright.analysis.evaluate.schemes import Scheme
from netwright.analysis.evaluate.scores import ClassScores, Scores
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
    """Cross-validate a model: fit a copy for each fold, and score it on the rows left out.

    Preprocessing is learnt anew in each fold. Rows with identical inputs share a fold. Rows that
    drift with their order, as in a time series, are split into consecutive blocks.

    Parameters
    ----------
    model : estimator
        A netwright estimator, or any scikit-learn regressor or classifier. Only its arguments are
        used, so it need not be fitted.
    X, y : table and array-like
        The inputs and the targets, as for the estimator's `fit`.
    cv : str or splitter, optional
        "k-fold", "rotating", "leave-one-out", "leave-some-out", "time" or a scikit-learn splitter.
        "rotating" uses the fold before each test fold as that fit's validation set. "time" trains
        each fit only on rows that are earlier than its test rows.
    folds : int, optional
        The number of folds. The default is 10, or 5 with "time", or fewer if the table or a class
        has too few rows.
    leave_out : int, optional
        The number of rows, or of groups, in each fold of "leave-some-out".
    groups : array-like, optional
        A label for each row. All rows of a group go into the same fold. By default, an identifier
        column whose values repeat gives the groups.
    time : str or array-like, optional
        A column's name, or a number or date for each row. By default, "time" uses the row order.
    sample_weight : array-like, optional
        A weight for each row, used in both training and scoring.
    exposure : str or array-like, optional
        As for `NetRegressor.fit`. The predicted totals are scored.
    cost_matrix, beta, positive : optional
        Options for classifiers, as for `score`.
    rivals : bool or mapping of str to estimator
        Other models to fit on the same folds, for the verdict on overfitting. True means a linear
        model and a smaller network.
    rng : int or Generator
        The random seed for the folds, and for a model that has no seed of its own.
    n_jobs : int, optional
        The number of threads. By default, the model's `n_jobs`.
    on_progress : callable, optional
        Called with the fraction of the fits that is done.

    Returns
    -------
    Evaluation
        The scores over all folds and for each fold, with a verdict.
    """
    scheme, scoring = Scheme(cv, folds, leave_out, time), Scoring(cost_matrix, beta, positive)
    experiment = Experiment.read(model, X, y, sample_weight, groups, scheme, scoring, rng, exposure)
    if not isinstance(rivals, Mapping | bool):
        raise NetwrightError('`rivals=` is True, or named models, as in {"small": model}.')
    if rivals is True:
        rivals = _simpler(model, X)
    others = rivals or {}
    all_folds = experiment.splits.folds
    jobs = [(each, fold) for each in (model, *others.values()) for fold in all_folds]
    results = experiment.run(jobs, jobs_for(model, n_jobs), on_progress)
    own, *theirs = (
        results[start : start + len(all_folds)] for start in range(0, len(jobs), len(all_folds))
    )
    result = summarise(experiment, own, dict(zip(others, theirs, strict=True)))
    if _was_designed(model):
        result.notes.append(
            "This model's size or inputs were chosen on data, and that choice was not repeated "
            "in each fold. If it was made on these rows, trust the model's own validation score "
            "instead."
        )
    return result


def summarise(
    experiment: Experiment, own: list[FoldResult], rivals: Mapping[str, list[FoldResult]]
) -> Evaluation:
    """Combine the results of all folds into one evaluation."""
    rules, splits, tests = experiment.rules, experiment.splits, [each.test for each in own]
    answers, constant = Predictions.joined(tests), experiment.constant(tests)
    rows = np.concatenate([fold.test for fold in splits.folds])
    group_ids, order = splits.group_ids[rows], np.argsort(rows, kind="stable")
    if splits.in_blocks:
        group_ids = np.repeat(np.arange(len(tests)), [len(fold.test) for fold in splits.folds])

    def errors(tested: list[FoldResult]) -> RowErrors:
        held_out = Predictions.joined([each.test for each in tested])
        training = np.mean([experiment.mean_error(each.training, constant) for each in tested])
        return float(training), rules.errors(held_out, constant)

    guessing = [FoldResult(constant, rules.constant(own[0].training))]
    baselines = {name: errors(each) for name, each in {"a constant": guessing, **rivals}.items()}
    by_fold = _by_measure([rules.score(each, constant) for each in tests])
    in_place = answers.only(order), constant.only(order), rows[order], group_ids[order]
    return replace(
        assess(rules, *in_place, method=splits.method, by_folds=True),
        overfitting=judge_overfitting(
            errors(own), baselines, answers.weights, group_ids, rules.metric
        ),
        notes=list(splits.notes),
        folds=by_fold,
        mean={name: float(values.mean()) for name, values in by_fold.items()},
        spread={name: float(values.std(ddof=len(values) > 1)) for name, values in by_fold.items()},
    )


def _by_measure(folds: list[Scores]) -> dict[str, np.ndarray]:
    """Each measure's value in each fold, less those that are undefined if a fold lacks a class."""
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
    """Test for overfitting by cross-validating a model and simpler models on the same folds.

    Parameters
    ----------
    model : estimator
        Any regressor or classifier, as for `cross_validate`.
    X, y : table and array-like
        The inputs and the targets, as for the estimator's `fit`.
    **options
        The options of `cross_validate`. Here `rivals` is True by default.

    Returns
    -------
    Overfitting
        The verdict, and the errors that it rests on.
    """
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
    """Return the folds that `cross_validate` would use, without fitting anything.

    Parameters
    ----------
    model : estimator
        Any regressor or classifier. Its arguments say how the columns are read.
    X, y : table and array-like
        The inputs and the targets, as for the estimator's `fit`.
    cv, folds, leave_out, groups, time : optional
        How the rows are split into folds, as for `cross_validate`.
    sample_weight, exposure, rng : optional
        As for `cross_validate`.

    Returns
    -------
    list of Fold
        Each fold has the positions of its `train`, `dev` and `test` rows. The `dev` rows are the
        validation set of "rotating" folds, and are otherwise empty.
    """
    scheme = Scheme(cv, folds, leave_out, time)
    return Experiment.read(
        model, X, y, sample_weight, groups, scheme, Scoring(), rng, exposure
    ).splits.folds
