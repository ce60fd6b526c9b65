"""The result of an evaluation, by cross-validation or on new rows."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netwright.analysis.evaluate.dataset_shift import Resemblance
from netwright.analysis.evaluate.diagnostics import (
    Overfitting,
    compared_with_constant,
    judge_learning,
)
from netwright.analysis.evaluate.rules import ClassRules, Predictions, Rules
from netwright.analysis.evaluate.scores import ClassScores, RegressionScores, shown, title
from netwright.analysis.evaluate.thresholds import ClassCurve
from netwright.core.arrays import Doubles, Indices
from netwright.core.results import Result, aligned
from netwright.core.text import counted, listed
from netwright.fitting.outliers import far_values


@dataclass(frozen=True, kw_only=True)
class Evaluation(Result):
    """A model's scores, with how they were obtained and a baseline. Print it for a summary.

    Attributes
    ----------
    task : str
        "regression" or "classification".
    metric : str
        The main score: "r2", "d2" for a quantile, or "accuracy".
    method : str
        How the rows were scored, in words.
    n_rows : int
        The number of rows that were scored.
    scores : RegressionScores or ClassScores
        The scores of all those rows together.
    baseline : RegressionScores or ClassScores
        The scores of the best constant prediction for those rows.
    learnt : bool or None
        Whether the model does significantly better than chance. None if the rows trained the model,
        and so cannot show that.
    verdict : str
        The same finding, in words.
    wild_rows : list of int
        The positions of any rows whose errors are far larger than all others.
    overfitting : Overfitting or None
        The verdict on overfitting, if the training error is known.
    notes : list of str
        Any remarks on the data or the folds.
    folds : dict
        From cross-validation: each fold's value of each score, by the score's name.
    mean, spread : dict
        From cross-validation: the mean and the standard deviation of each score over the folds.
    validation_score : float or None
        For a fitted model: the validation score from its own fit.
    coverage : float or None
        For a fitted model: the fraction of the targets inside its 90% prediction intervals.
    resemblance : Resemblance or None
        For a fitted model: whether the rows resemble its training data.
    rows : ndarray
        The position in X of each scored row, in rising order.
    truth, predictions : ndarray
        Those rows' true and predicted values: labels, or a column for each target. A value that was
        not measured is NaN.
    probabilities : ndarray or None
        A classifier's probabilities for those rows.
    weights : ndarray or None
        Those rows' sample weights.
    """

    task: str
    metric: str
    method: str
    n_rows: int
    scores: RegressionScores | ClassScores
    baseline: RegressionScores | ClassScores
    learnt: bool | None
    verdict: str
    wild_rows: list[int]
    overfitting: Overfitting | None = None
    notes: list[str] = field(default_factory=list)

    folds: dict[str, Doubles] = field(default_factory=dict)
    mean: dict[str, float] = field(default_factory=dict)
    spread: dict[str, float] = field(default_factory=dict)

    validation_score: float | None = None
    coverage: float | None = None
    resemblance: Resemblance | None = None

    rows: Indices = field(repr=False)
    truth: Any = field(repr=False)
    predictions: Any = field(repr=False)
    probabilities: Doubles | None = field(repr=False)
    weights: Doubles | None = field(repr=False)

    @functools.cached_property
    def curves(self) -> dict[Any, ClassCurve]:
        """By label, the ROC and precision-recall curves of each class that has rows."""
        if self.probabilities is None or not isinstance(self.scores, ClassScores):
            return {}
        curves = (
            ClassCurve.of(label, self.truth == label, scores, self.weights)
            for label, scores in zip(self.scores.classes, self.probabilities.T, strict=True)
        )
        return {curve.label: curve for curve in curves if curve}

    def lines(self) -> Iterator[str]:
        yield f"{counted(self.n_rows, 'row')} scored {self.method}."
        columns = {
            "All rows" if self.mean else "Model": self.scores.measures(),
            "Mean of folds": self.mean,
            "Spread": self.spread,
            "A constant": self.baseline.measures(),
        }
        columns = {heading: values for heading, values in columns.items() if values}
        rows = [
            [title(name), *(shown(name, values.get(name)) for values in columns.values())]
            for name in self.scores.measures()
        ]
        yield from ("", *aligned([["", *columns], *rows]), *self.scores.details(), "")
        yield self.verdict
        if self.validation_score is not None:
            name = self.metric
            yield f"{title(name)} out of sample when fitted: {shown(name, self.validation_score)}."
        if self.coverage is not None:
            yield f"The 90% intervals hold {self.coverage:.1%} of the targets."
        if self.wild_rows:
            yield f"Missed by far more than any other: row {listed(self.wild_rows, 10, str)}."
        for part in filter(None, (self.overfitting, self.resemblance)):
            yield from ("", *part.lines())
        yield from (f"Note: {note}" for note in self.notes)


def assess(
    rules: Rules,
    answers: Predictions,
    constant: Predictions,
    rows: Indices,
    group_ids: Indices,
    *,
    method: str,
    by_folds: bool,
) -> Evaluation:
    """Score the answers for the listed rows, and judge them. Related rows share a group."""
    errors = rules.errors(answers, constant)
    error = float(np.average(errors, weights=answers.weights))
    truth, predictions, outliers = answers.truth, answers.predictions, rows[:0]
    if isinstance(rules, ClassRules):
        beyond_constant, labels = answers, np.array(rules.classes)
        truth, predictions = labels[truth], labels[predictions]
    else:  # What a constant gets right, such as the level of a block of a log, earns no credit.
        beyond = np.where(np.isnan(truth), 0, np.array([truth, predictions]) - constant.predictions)
        beyond_constant = Predictions(beyond[0], beyond[1])
        outliers = rows[far_values(errors if rules.quantile else np.sqrt(errors), most=2)]
    scores, baseline = rules.score(answers, constant), rules.score(constant, constant)
    comparison = compared_with_constant(scores, baseline)
    learnt, verdict = judge_learning(
        beyond_constant, error, comparison, group_ids, by_folds=by_folds
    )
    return Evaluation(
        task="classification" if isinstance(rules, ClassRules) else "regression",
        metric=rules.metric,
        method=method,
        n_rows=len(rows),
        scores=scores,
        baseline=baseline,
        learnt=learnt,
        verdict=verdict,
        wild_rows=outliers.tolist(),
        rows=rows,
        truth=truth,
        predictions=predictions,
        probabilities=answers.probabilities,
        weights=answers.weights,
    )
