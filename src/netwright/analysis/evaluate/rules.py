"""The rules by which predictions of quantities and of classes are scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netwright.analysis.evaluate.scores import (
    ClassScores,
    OneClassScores,
    RegressionScores,
    TargetScores,
)
from netwright.analysis.evaluate.thresholds import ClassCurve
from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import NetwrightError
from netwright.core.metrics import decide, mean_of_measured
from netwright.core.models.costs import CostMatrix, read_costs
from netwright.core.options import require_number
from netwright.core.text import listed, quoted
from netwright.engine.objectives.losses import Quantile


@dataclass(frozen=True)
class Predictions:
    """Some rows' true and predicted values: a column for each target, or class numbers.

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
    quantile: Quantile | None = None  # If that is predicted, and not the mean.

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
        skill, mse = _mean(skills), float(squares[is_measured].mean())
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

    def _curves(self, answers: Predictions) -> Iterator[tuple[int, ClassCurve]]:
        """Yield each class's number and curve, if it has one. Curves are long, so none is kept."""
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
