"""Scoring a fitted model on new rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from netwright.analysis.evaluate.dataset_shift import compare_rows, holds_training_rows
from netwright.analysis.evaluate.diagnostics import NOTHING_LEARNT, judge_overfitting
from netwright.analysis.evaluate.evaluation import Evaluation, assess
from netwright.analysis.evaluate.rules import Predictions, Rules
from netwright.analysis.evaluate.scoring import Scoring, read_quantities
from netwright.core.arrays import Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.metrics import decide, mean_of_measured, softmax
from netwright.core.models.costs import CostMatrix
from netwright.core.models.table import TableModel, TableModelLike, as_table_model
from netwright.data import labelled, model_inputs
from netwright.data.identifiers import read_groups_named
from netwright.data.model_inputs import finite_inputs
from netwright.engine.objectives.losses import Loss
from netwright.fitting.dataset import Dataset, unique_rows
from netwright.fitting.drift import drifts
from netwright.fitting.options import read_loss

_STRETCHES = 10  # A time series is cut into this many blocks, each counted as independent.


def score(
    model: TableModelLike,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    cost_matrix: CostMatrix | None = None,
    beta: float = 1.0,
    positive: Any = None,
    X_train: Any = None,
    y_train: Any = None,
) -> Evaluation:
    """Score a fitted model on new rows, and check that they resemble its training data.

    Parameters
    ----------
    model : estimator or TableModel
        A fitted model of a table.
    X, y : table and array-like
        The new rows, and their true targets.
    sample_weight : array-like, optional
        A weight for each row.
    exposure : str or array-like, optional
        For a model of rates, whose predicted totals are scored. By default, the model's exposure
        column in X.
    cost_matrix : array-like or mapping, optional
        As for `NetClassifier`, and by default the model's own. It affects only the scores. To
        change the decisions, set it on the model.
    beta : float
        How many times as much recall counts as precision in the F-measure.
    positive : optional
        The class whose precision and recall are the main ones. Of two classes, the default is the
        second in sorted order.
    X_train, y_train : optional
        The training data. `X_train` allows a closer comparison of the rows, and `y_train` adds a
        verdict on overfitting.

    Returns
    -------
    Evaluation
        The scores, with a verdict.
    """
    model = as_table_model(model, "Scoring")
    if X_train is None and y_train is not None:
        raise NetwrightError("Give X_train along with y_train.")
    scoring = Scoring(cost_matrix, beta, positive)
    rules: Rules
    if model.classes is None:
        rules = scoring.for_quantities(list(model.target_names), _quantile_loss(model))
    else:
        rules = scoring.for_classes(model.classes.tolist(), model.costs)
    data, answers = _predict(model, X, y, sample_weight, exposure)
    rows = data.training_rows()
    answers, group_ids = answers.only(rows), _group_ids(data, rows)
    constant = rules.constant(answers)
    known = None if X_train is None else finite_inputs(model, X_train)
    result = replace(
        assess(
            rules, answers, constant, rows, group_ids, method="by the fitted model", by_folds=False
        ),
        validation_score=model.report.validation.score,
        coverage=_coverage(model, data.values[rows], answers),
        resemblance=compare_rows(model, data.values, known),
    )
    if holds_training_rows(model, data, known):
        found = f" {NOTHING_LEARNT} in its own fit." if model.is_constant else ""
        verdict = (
            "The model seems to have been trained on these rows, or on many of them, so the scores "
            f"are too good. Use new rows, or cross-validate with `folds=10`.{found}"
        )
        method = "by a model that was trained on them"
        return replace(result, method=method, learnt=None, verdict=verdict, coverage=None)
    if y_train is None:
        return result
    shared = exposure if np.isscalar(exposure) else None
    own_rows, training = _predict(model, X_train, y_train, None, shared)
    training = training.only(own_rows.training_rows())
    own = float(rules.errors(training, constant).mean()), rules.errors(answers, constant)
    guessing = (
        float(rules.errors(rules.constant(training), constant).mean()),
        rules.errors(constant, constant),
    )
    overfitting = judge_overfitting(
        own, {"a constant": guessing}, answers.weights, group_ids, rules.metric
    )
    return replace(result, overfitting=overfitting)


def _quantile_loss(model: TableModel) -> Loss | None:
    name = model.arguments.get("loss")
    if not (isinstance(name, str) and name.startswith("quantile")):
        return None
    return read_loss(name, None, None, classifies=False)


def _predict(
    model: TableModel, X: Any, y: Any, sample_weight: Any, exposure: Any
) -> tuple[Dataset, Predictions]:
    """The rows as the model reads them, and its predictions. A row without a target weighs 0."""
    model_inputs.require_target(y)
    labelled.require_same_order(X, y=y, sample_weight=sample_weight, exposure=exposure)
    values = finite_inputs(model, X)
    given = model_inputs.read_weights(sample_weight, len(values))
    targets, given, _ = model_inputs.read_measured(model, y, given)
    class_weights = None if model.classes is None else np.ones(len(model.classes))
    data = Dataset(values, model.graph.encoding.n_codes, targets, given, class_weights)
    if model.group_column:
        data = replace(data, groups=read_groups_named(X, model.group_column))
    weights = None if sample_weight is None and given.all() else given
    outputs = model.graph.outputs(values, model.arguments.get("n_jobs"))
    if (exposure := model_inputs.exposure_for(model, X, exposure)) is not None:
        outputs = outputs * model_inputs.read_exposure(exposure, X, len(values))[:, None]
    if not model.classifies:
        return data, Predictions(read_quantities(targets, gaps=True)[1], outputs, weights)
    labels = data.labels(np.arange(len(values)))
    return data, Predictions(labels, decide(outputs, model.costs), weights, softmax(outputs))


def _group_ids(data: Dataset, rows: Indices) -> Indices:
    """Rows of one group or with identical inputs are related, and so are neighbours in a log."""
    if drifts(data, rows):
        return np.arange(len(rows)) * _STRETCHES // len(rows)
    sample = rows[: 10**5]  # Among more rows, repeats cannot decide a verdict.
    unique, became = unique_rows(data, sample)
    return np.append(unique.group_ids[became], np.arange(len(sample), len(rows)))


def _coverage(model: TableModel, values: Floats, answers: Predictions) -> float | None:
    try:
        low, high = model.bounds(values, answers.predictions, 0.9, model.arguments.get("n_jobs"))
    except NetwrightError:  # It has no intervals, or too few rows were held out for these.
        return None
    inside = (low <= answers.truth) & (answers.truth <= high)
    cells = np.where(np.isnan(answers.truth), np.nan, inside)
    return float(np.nanmean(mean_of_measured(cells, answers.weights)))
