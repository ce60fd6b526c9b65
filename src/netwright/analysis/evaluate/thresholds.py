"""ROC and precision-recall curves, and tables of the errors at each decision threshold."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.options import as_floats
from netwright.core.results import Result, aligned, figure
from netwright.core.text import quoted

_MIDDLE = np.arange(1, 10) / 10
_TAIL = np.array([0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05])


@dataclass(frozen=True)
class ThresholdRow:
    """The result of predicting a class for every row whose probability is at least `threshold`.

    Counts are sums of sample weights.
    """

    threshold: float
    flagged: float  # The fraction of all rows for which the class is predicted.
    false_alarms: float
    misses: float
    false_alarm_rate: float
    precision: float  # 0 if no row is flagged.
    recall: float
    f_measure: float
    mean_cost: float | None  # Under a cost matrix of two classes.


@dataclass(frozen=True)
class ThresholdTable(Result):
    label: Any
    rows: list[ThresholdRow]

    def cells(self) -> list[list[str]]:
        """A header and the rows, as text."""
        has_cost = any(row.mean_cost is not None for row in self.rows)
        header = ["Threshold", "Flagged", "False alarms", "Misses", "Precision", "Recall"]
        table = [[*header, "F-measure", *(["Cost a row"] if has_cost else [])]]
        for row in self.rows:
            counts = map(figure, (row.false_alarms, row.misses))
            rates = (f"{rate:.3f}" for rate in (row.precision, row.recall, row.f_measure))
            cost = [figure(row.mean_cost)] if has_cost else []
            table.append([f"{row.threshold:g}", f"{row.flagged:.1%}", *counts, *rates, *cost])
        return table

    def lines(self) -> Iterator[str]:
        yield (
            f"If {quoted(self.label)} is predicted whenever its probability reaches the threshold:"
        )
        yield from aligned(self.cells())


@dataclass(frozen=True)
class ClassCurve(Result):
    """The ROC and precision-recall curves of one class against the rest.

    A row is flagged if its probability reaches the threshold. At the first point no row is flagged.
    Then there is a point for each distinct probability, from the highest down, so rows that tie are
    flagged together.

    Attributes
    ----------
    label : object
        The class.
    roc_auc : float
        The area under the ROC curve: the probability that a row of the class is ranked above a row
        of another class. A tie counts half.
    average_precision : float
        The sum over the points of precision times the gain in recall.
    thresholds : ndarray
        The threshold at each point.
    hits, false_alarms : ndarray
        The true positives and the false positives at each point, as sums of sample weights.
    """

    label: Any
    roc_auc: float
    average_precision: float
    thresholds: Doubles = field(repr=False)
    hits: Doubles = field(repr=False)
    false_alarms: Doubles = field(repr=False)

    @classmethod
    def of(
        cls, label: Any, is_positive: NDArray[np.bool_], scores: Doubles, weights: Doubles | None
    ) -> Self | None:
        """None unless there are rows both of the class and of others."""
        if weights is None:
            weights = np.ones(len(scores))
        order = np.argsort(-scores)
        order = order[weights[order] > 0]
        scores, weights, is_positive = scores[order], weights[order], is_positive[order]
        if is_positive.all() or not is_positive.any():
            return None
        last = np.append(scores[1:] != scores[:-1], True)
        hits, alarms = (
            np.append(0, np.cumsum(weights * kind)[last]) for kind in (is_positive, ~is_positive)
        )
        recall = hits / hits[-1]
        area = np.sum(np.diff(alarms / alarms[-1]) * (recall[1:] + recall[:-1])) / 2
        precision = np.sum(np.diff(recall) * hits[1:] / (hits + alarms)[1:])
        thresholds = np.append(np.inf, scores[last])
        return cls(label, float(area), float(precision), thresholds, hits, alarms)

    @property
    def recall(self) -> Doubles:
        return self.hits / self.hits[-1]

    @property
    def false_alarm_rate(self) -> Doubles:
        return self.false_alarms / self.false_alarms[-1]

    @functools.cached_property
    def precision(self) -> Doubles:
        """The precision at each point. By convention it is 1 where no row is flagged."""
        return np.append(1, self.hits[1:] / (self.hits + self.false_alarms)[1:])

    def table(
        self,
        thresholds: Sequence[float] | Doubles | None = None,
        *,
        beta: float = 1.0,
        costs: Doubles | None = None,
    ) -> ThresholdTable:
        """Tabulate the errors, precision and recall at several thresholds.

        Parameters
        ----------
        thresholds : array-like, optional
            The probabilities to use. The default is 0.1 to 0.9, extended towards 0 or 1 for a rare
            class.
        beta : float
            How many times as much recall counts as precision in the F-measure.
        costs : ndarray of shape (2, 2), optional
            The cost of each outcome, with a row for the true class and a column for the predicted
            one. The other classes come first, and this class second.
        """
        n_own, n_others = float(self.hits[-1]), float(self.false_alarms[-1])
        n_rows = n_own + n_others
        if thresholds is None:
            low, high = (_TAIL[min(n / n_rows / 4, 0.05) <= _TAIL] for n in (n_own, n_others))
            thresholds = np.concatenate([low, _MIDDLE, 1 - high[::-1]])
        wanted = as_floats("thresholds", thresholds).ravel()
        if np.isnan(wanted).any():
            raise NetwrightError("thresholds must be numbers, and one is NaN.")
        places = np.searchsorted(-self.thresholds, -wanted, side="right") - 1
        rows = []
        for threshold, at in zip(wanted.tolist(), places, strict=True):
            hits, alarms = float(self.hits[at]), float(self.false_alarms[at])
            confusion = np.array([[n_others - alarms, alarms], [n_own - hits, hits]])
            row = ThresholdRow(
                threshold=threshold,
                flagged=(hits + alarms) / n_rows,
                false_alarms=alarms,
                misses=n_own - hits,
                false_alarm_rate=alarms / n_others,
                precision=hits and hits / (hits + alarms),
                recall=hits / n_own,
                f_measure=(1 + beta**2) * hits / (beta**2 * n_own + hits + alarms),
                mean_cost=None if costs is None else float(np.sum(confusion * costs) / n_rows),
            )
            rows.append(row)
        return ThresholdTable(self.label, rows)

    def lines(self) -> Iterator[str]:
        yield f"ROC area {self.roc_auc:.3f}, average precision {self.average_precision:.3f}."
        yield from self.table().lines()
