"""Scores of predictions against the truth."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import NetwrightError
from netwright.core.metrics import decide, mean_of_measured
from netwright.core.models.costs import CostMatrix, read_costs
from netwright.core.options import require_number
from netwright.core.results import Result, aligned, figure
from netwright.core.text import listed, quoted

if TYPE_CHECKING:
    from netwright.analysis.evaluate.thresholds import ClassCurve, ThresholdTable
    from netwright.engine.objectives.losses import Quantile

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

    def details(self) -> Iterator[str]:
        """Tables by target or by class, each after an empty line."""
        yield from ()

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

    def details(self) -> Iterator[str]:
        whose = "means over the classes" if self.positive is None else f"of {quoted(self.positive)}"
        has_areas, f_measure = self.roc_auc is not None, f"F{self.beta:g}"
        last = f", {f_measure} and the areas" if has_areas else f" and {f_measure}"
        yield f"Precision, recall{last} are {whose}."
        rows = [["Class", "Rows", "False alarms", "Misses", "Precision", "Recall", "F-measure"]]
        for each in self.by_class:
            counts = map(figure, (each.n_rows, each.false_alarms, each.misses))
            rates = (shown("recall", x) for x in (each.precision, each.recall, each.f_measure))
            rows.append([str(each.label), *counts, *rates])
        if has_areas:
            rows[0] += ["ROC area", "Average precision"]
            for row, each in zip(rows[1:], self.by_class, strict=True):
                row += [shown("roc_auc", x) for x in (each.roc_auc, each.average_precision)]
        yield from ("", *aligned(rows))
        if len(labels := list(map(str, self.classes))) <= _MAX_SHOWN_CLASSES:
            rows = [[x, *map(figure, row)] for x, row in zip(labels, self.confusion, strict=True)]
            yield from ("", *aligned([["True \\ predicted", *labels], *rows]))
        if self.thresholds:
            yield from ("", *self.thresholds.lines())


@dataclass(frozen=True)
class Predictions:
    """Rows with their truth and a model's answers: quantities by target, or class numbers.

    A quantity that was not measured is NaN.
    """

    truth: Any
    predictions: Any
    weights: Doubles | None = None
    probabilities: Doubles | None = None  # Of each class.

    def only(self, rows: Indices | slice) -> "Predictions":
        return Predictions(*(None if part is None else part[rows] for part in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(None if each[0] is None else np.concatenate(each) for each in columns))


@dataclass(frozen=True)
class RegressionRules:
    """How to score quantities."""

    names: Sequence[str]
    quantile: "Quantile | None" = None  # If that is predicted, and not the mean.

    @property
    def metric(self) -> str:
        return "d2" if self.quantile else "r2"

    def constant(self, answers: Predictions) -> Predictions:
        """The answers of the best constant for these rows."""
        truth, weights = answers.truth, answers.weights
        if self.quantile:
            counts = np.ones(len(truth)) if weights is None else weights
            best = self.quantile.best_constants(truth, counts)
        else:
            least = np.fmin.reduce(truth)
            # Subtracting the least value makes the mean exact if all values agree.
            best = np.nan_to_num(least + mean_of_measured(truth - least, weights))
        return Predictions(truth, np.broadcast_to(best, truth.shape), weights)

    def _losses(self, answers: Predictions) -> Doubles:
        """Each cell's squared error or pinball loss."""
        if self.quantile:
            return self.quantile.cell_errors(answers.predictions, answers.truth) / 2
        return (answers.predictions - answers.truth) ** 2

    def errors(self, answers: Predictions, constant: Predictions) -> Doubles:
        """Each row's loss as a share of the constant's mean, so the mean is 1 - R², or 1 - D²."""
        usual = mean_of_measured(self._losses(constant), constant.weights)
        usual *= np.average(~np.isnan(answers.truth), 0, answers.weights)
        losses = np.where(np.isnan(answers.truth), 0, self._losses(answers))[:, usual > 0]
        return (losses / usual[usual > 0]).sum(axis=1) / max(losses.shape[1], 1)

    def score(self, answers: Predictions, constant: Predictions) -> RegressionScores:
        """Score the answers. R² is 1 - their mean squared error / that of `constant`.

        `constant` may cover more rows than `answers`, so that even a fold of one row has an R².
        """
        errors, weights = answers.predictions - answers.truth, answers.weights
        squares, sizes, biases, losses = (
            mean_of_measured(each, weights)
            for each in (errors**2, abs(errors), errors, self._losses(answers))
        )
        usual = mean_of_measured(self._losses(constant), constant.weights)
        is_measured = ~np.isnan(answers.truth).all(axis=0)
        skills = [
            float(1 - loss / to_beat) if to_beat > 0 and measured else None
            for loss, to_beat, measured in zip(losses, usual, is_measured, strict=True)
        ]
        r2s = [None] * len(skills) if self.quantile else skills
        columns = (each.tolist() for each in (np.sqrt(squares), sizes, biases))
        known = [each for each in skills if each is not None]
        skill, mse = float(np.mean(known)) if known else None, float(squares[is_measured].mean())
        totals = np.nansum(errors**2, axis=1)
        scores = RegressionScores(
            r2=skill,
            rmse=mse**0.5,
            mae=float(sizes[is_measured].mean()),
            mse=mse,
            sse=float(totals.sum() if weights is None else totals @ weights),
            by_target=list(map(TargetScores, self.names, r2s, *columns)),
        )
        if not self.quantile:
            return scores
        below = mean_of_measured(np.heaviside(errors, 1), weights)
        pinball, part = (float(each[is_measured].mean()) for each in (losses, below))
        return replace(scores, r2=None, d2=skill, pinball=pinball, below=part)


@dataclass(frozen=True)
class ClassRules:
    """How to score classes."""

    classes: list[Any]
    costs: Doubles | None
    beta: float
    positive: int | None
    metric = "accuracy"

    @classmethod
    def read(
        cls, classes: list[Any], cost_matrix: CostMatrix | None, beta: float, positive: Any
    ) -> "ClassRules":
        require_number("`beta=`", beta)
        place = 1 if len(classes) == 2 else None
        if positive is not None:
            places = [at for at, label in enumerate(classes) if positive in (label, str(label))]
            if not places:
                raise NetwrightError(
                    f"`positive=` is {quoted(positive)}, and the classes are {listed(classes)}."
                )
            place = places[0]
        costs = None if cost_matrix is None else read_costs(cost_matrix, classes)
        return cls(classes, costs, float(beta), place)

    @property
    def _costs(self) -> Doubles:
        return 1 - np.eye(len(self.classes)) if self.costs is None else self.costs

    def constant(self, answers: Predictions) -> Predictions:
        """The answers of the best constant for these rows: the commonest class, or the cheapest."""
        truth, size = answers.truth, len(self.classes)
        counts = np.bincount(truth, answers.weights, size)
        probabilities = np.broadcast_to(counts / counts.sum(), (len(truth), size))
        with np.errstate(divide="ignore"):  # A class without rows.
            best = np.repeat(decide(np.log(counts)[None], self.costs), len(truth))
        return Predictions(
            truth, best, answers.weights, None if answers.probabilities is None else probabilities
        )

    def errors(self, answers: Predictions, constant: Predictions) -> Doubles:
        """What each row cost beyond the best answer, as a share of the constant's mean."""
        regrets = self._costs - self._costs.min(axis=1, keepdims=True)
        usual = np.average(regrets[constant.truth, constant.predictions], 0, constant.weights)
        return regrets[answers.truth, answers.predictions] / (usual or 1)

    def score(self, answers: Predictions, constant: Predictions) -> ClassScores:
        truth, weights, size = answers.truth, answers.weights, len(self.classes)
        cells = np.bincount(truth * size + answers.predictions, weights, size * size)
        confusion = cells.reshape(size, size)
        true, given, right = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
        recall_weight = self.beta**2
        rates = (
            _ratio(right, given),
            _ratio(right, true),
            _ratio((1 + recall_weight) * right, recall_weight * true + given),
        )
        columns = (part.tolist() for part in (true, given - right, true - right, *rates))
        by_class = list(map(OneClassScores, self.classes, *columns))
        thresholds = None
        for at, curve in self._curves(answers):
            areas = {"roc_auc": curve.roc_auc, "average_precision": curve.average_precision}
            by_class[at] = replace(by_class[at], **areas)
            if at == self.positive:
                thresholds = curve.table(beta=self.beta, costs=self._costs_of_two(at))
        main = None if self.positive is None else by_class[self.positive]
        counted = [main] if main else by_class
        among = true + given > 0 if self.positive is None else [self.positive]
        precision, recall, f_measure = (float(part[among].mean()) for part in rates)
        cost = None if self.costs is None else float(np.sum(confusion * self.costs))
        return ClassScores(
            accuracy=float(right.sum() / cells.sum()),
            precision=precision,
            recall=recall,
            f_measure=f_measure,
            false_alarms=main.false_alarms if main else None,
            misses=main.misses if main else None,
            log_loss=_log_loss(answers),
            cost=cost,
            mean_cost=None if cost is None else cost / float(cells.sum()),
            beta=self.beta,
            positive=main.label if main else None,
            classes=self.classes,
            confusion=confusion,
            by_class=by_class,
            roc_auc=_mean([each.roc_auc for each in counted]),
            average_precision=_mean([each.average_precision for each in counted]),
            thresholds=thresholds,
        )

    def _curves(self, answers: Predictions) -> Iterator[tuple[int, "ClassCurve"]]:
        """The classes that have one, by number. One is made at a time, as each is long."""
        from netwright.analysis.evaluate.thresholds import ClassCurve  # A summary needs none.

        if answers.probabilities is None:
            return
        for at, label in enumerate(self.classes):
            scores = answers.probabilities[:, at]
            if curve := ClassCurve.of(label, answers.truth == at, scores, answers.weights):
                yield at, curve

    def _costs_of_two(self, positive: int) -> Doubles | None:
        """With more classes, a threshold does not say which one the other rows are given."""
        if self.costs is None or len(self.classes) != 2:
            return None
        return self.costs if positive else self.costs[::-1, ::-1]


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _ratio(part: np.ndarray, whole: np.ndarray) -> Doubles:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def _log_loss(answers: Predictions) -> float | None:
    if answers.probabilities is None:
        return None
    given = answers.probabilities[np.arange(len(answers.truth)), answers.truth]
    return float(np.average(-np.log(np.maximum(given, np.finfo(float).eps)), 0, answers.weights))


Rules = RegressionRules | ClassRules
