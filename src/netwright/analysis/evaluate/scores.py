"""The scores that an evaluation returns, and how each is written as text."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from netwright.core.results import Result, aligned, figure
from netwright.core.text import quoted

if TYPE_CHECKING:
    from netwright.analysis.evaluate.thresholds import ThresholdTable

_TITLES = {
    "r2": "R²",
    "d2": "D²",
    "pinball": "Pinball loss",
    "below": "At or below",
    "rmse": "RMSE",
    "mae": "MAE",
    "mse": "MSE",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f_measure": "F-measure",
    "roc_auc": "ROC area",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "mean_cost": "Cost a row",
}
_MAX_SHOWN_CLASSES = 30  # In a printed confusion matrix.


def title(measure: str) -> str:
    return _TITLES[measure]


def shown(measure: str, value: float | None) -> str:
    if value is None or math.isnan(value):
        return "-"
    if measure in ("accuracy", "below"):
        return f"{value:.1%}"
    if measure in ("r2", "d2", "precision", "recall", "f_measure", "roc_auc", "average_precision"):
        return f"{value:z.5f}" if 0.999 < value < 1 else f"{value:z.3f}"
    return figure(value)


class Scores(Result):
    """What the scores of quantities and of classes have in common."""

    def measures(self) -> dict[str, float]:
        """The scores that do not grow with the number of rows, headline first."""
        values = {name: vars(self).get(name) for name in _TITLES}
        return {name: value for name, value in values.items() if value is not None}

    @abstractmethod
    def details(self) -> Iterator[str]:
        """Tables by target or by class, each after an empty line."""

    def lines(self) -> Iterator[str]:
        yield from aligned([[title(name), shown(name, x)] for name, x in self.measures().items()])
        yield from self.details()


@dataclass(frozen=True)
class TargetScores:
    """The scores of one numeric target.

    Attributes
    ----------
    name : str
        The target's name.
    r2 : float or None
        R². None if the target never varies, or if a quantile is predicted.
    rmse, mae : float
        The root mean squared error and the mean absolute error.
    bias : float
        The mean of the prediction minus the true value.
    """

    name: str
    r2: float | None
    rmse: float
    mae: float
    bias: float


@dataclass(frozen=True)
class RegressionScores(Scores):
    """The scores of numeric predictions. Print it for a table.

    With several targets, `sse` is their sum, `rmse` is the root of `mse`, and the other scores are
    their means.

    Attributes
    ----------
    r2 : float or None
        R². None if no target varies, or if a quantile is predicted.
    rmse, mae, mse, sse : float
        The root mean squared error, mean absolute error, mean squared error and sum of squared
        errors.
    by_target : list of TargetScores
        The scores of each target.
    d2 : float or None
        For a quantile, 1 - pinball loss / the best constant's pinball loss. It replaces R².
    pinball : float or None
        For a quantile, the mean pinball loss.
    below : float or None
        For a quantile, the fraction of the true values that are at or below their predictions.
    """

    r2: float | None
    rmse: float
    mae: float
    mse: float
    sse: float
    by_target: list[TargetScores]
    d2: float | None = None
    pinball: float | None = None
    below: float | None = None

    def details(self) -> Iterator[str]:
        if len(self.by_target) > 1:
            rows = [
                [each.name, shown("r2", each.r2), *map(figure, (each.rmse, each.mae, each.bias))]
                for each in self.by_target
            ]
            yield from ("", *aligned([["Target", "R²", "RMSE", "MAE", "Bias"], *rows]))


@dataclass(frozen=True)
class OneClassScores:
    """The scores of one class against all others. With sample weights, counts are sums of weights.

    Attributes
    ----------
    label : object
        The class.
    n_rows : float
        The number of rows that truly have this class.
    false_alarms : float
        False positives (type I errors): rows of other classes that were given this one.
    misses : float
        False negatives (type II errors): rows of this class that were given another.
    precision, recall, f_measure : float
        The precision, the recall, and their weighted harmonic mean.
    roc_auc, average_precision : float or None
        The areas under the ROC and precision-recall curves. They need probabilities, and rows both
        in and outside the class.
    """

    label: Any
    n_rows: float
    false_alarms: float
    misses: float
    precision: float
    recall: float
    f_measure: float
    roc_auc: float | None = None
    average_precision: float | None = None


@dataclass(frozen=True)
class ClassScores(Scores):
    """The scores of predicted classes. Print it for tables.

    Precision, recall, the F-measure and the areas are those of the `positive` class if there is
    one, and otherwise are means over the classes.

    Attributes
    ----------
    accuracy : float
        The fraction of rows that were given their true class.
    precision, recall, f_measure : float
        The precision, the recall, and their weighted harmonic mean.
    false_alarms, misses : float or None
        The false positives and false negatives of the positive class.
    log_loss : float or None
        The mean of -ln(probability of the true class). None without probabilities.
    cost, mean_cost : float or None
        The total cost and the cost per row. None without a cost matrix.
    beta : float
        How many times as much recall counts as precision in the F-measure.
    positive : object
        The positive class, or None.
    classes : list
        The labels, in sorted order.
    confusion : ndarray
        The confusion matrix, with a row for each true class and a column for each predicted one. It
        holds counts, or sums of sample weights.
    by_class : list of OneClassScores
        The scores of each class.
    roc_auc, average_precision : float or None
        The areas under the ROC and precision-recall curves. None without probabilities.
    thresholds : ThresholdTable or None
        The errors for the positive class at several decision thresholds.
    """

    accuracy: float
    precision: float
    recall: float
    f_measure: float
    false_alarms: float | None
    misses: float | None
    log_loss: float | None
    cost: float | None
    mean_cost: float | None
    beta: float
    positive: Any
    classes: list[Any]
    confusion: np.ndarray
    by_class: list[OneClassScores]
    roc_auc: float | None = None
    average_precision: float | None = None
    thresholds: "ThresholdTable | None" = None

    @property
    def averaging(self) -> str:
        """A sentence that says whether the rates are one class's, or means over all classes."""
        whose = "means over the classes" if self.positive is None else f"of {quoted(self.positive)}"
        f_measure = f"F{self.beta:g}"
        last = f" and {f_measure}" if self.roc_auc is None else f", {f_measure} and the areas"
        return f"Precision, recall{last} are {whose}."

    def details(self) -> Iterator[str]:
        yield self.averaging
        rows = [["Class", "Rows", "False alarms", "Misses", "Precision", "Recall", "F-measure"]]
        for each in self.by_class:
            counts = map(figure, (each.n_rows, each.false_alarms, each.misses))
            rates = (shown("recall", x) for x in (each.precision, each.recall, each.f_measure))
            rows.append([str(each.label), *counts, *rates])
        if self.roc_auc is not None:
            rows[0] += ["ROC area", "Average precision"]
            for row, each in zip(rows[1:], self.by_class, strict=True):
                row += [shown("roc_auc", x) for x in (each.roc_auc, each.average_precision)]
        yield from ("", *aligned(rows))
        if len(labels := list(map(str, self.classes))) <= _MAX_SHOWN_CLASSES:
            rows = [[x, *map(figure, row)] for x, row in zip(labels, self.confusion, strict=True)]
            yield from ("", *aligned([["True \\ predicted", *labels], *rows]))
        if self.thresholds:
            yield from ("", *self.thresholds.lines())
