"""Held-out predictions, and the scores that a report gives of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.metrics import decide, mean_of_measured, r2_of_each, softmax
from netwright.core.models.report import Validation
from netwright.core.networks.graph import Graph
from netwright.engine.objectives.losses import SQUARED, Loss, Quantile
from netwright.fitting.dataset import Dataset, UniqueRows

_WORST_SCORE = -1e6  # An outlier can be so far off that its square is no longer a number.


@dataclass(frozen=True)
class HeldOut:
    """Rows, with outputs from networks that never saw them."""

    data: Dataset
    rows: UniqueRows
    outputs: Doubles  # As a graph gives them: quantities, rates or log-odds.
    blocks: Indices | None = None  # If the rows are a log, the stretch that each belongs to.

    @property
    def targets(self) -> Doubles:
        """What was measured, which with an exposure is the total. NaN if it was not."""
        return self._totals(self.data.targets[self.rows.rows])

    @property
    def predictions(self) -> Doubles:
        return self._totals(self.outputs)

    @property
    def residuals(self) -> Doubles:
        """The targets less the predictions, or 0 if unmeasured. For classes, in probability."""
        if not self.data.classifies:
            return np.nan_to_num(self.targets - self.predictions)
        labels = self.data.labels(self.rows.rows)
        return (labels[:, None] == np.arange(self.data.n_outputs)) - softmax(self.outputs)

    @property
    def typical_errors(self) -> Doubles:
        """The root mean square of each target's residuals, or one for all classes."""
        if not self.data.classifies:
            return np.array(self.validation("", SQUARED).rmse)
        squares = np.sum(self.residuals**2, axis=1, keepdims=True)
        return np.sqrt(mean_of_measured(squares, self.rows.weights))

    def _totals(self, rates: Doubles) -> Doubles:
        exposure = self.data.exposure
        return rates if exposure is None else rates * exposure[self.rows.rows, None]

    def only(self, places: Indices) -> Self:
        blocks = None if self.blocks is None else self.blocks[places]
        return type(self)(self.data, self.rows.only(places), self.outputs[places], blocks)

    def in_table_order(self) -> Self:
        return self.only(np.argsort(self.rows.rows))

    def with_outliers(self, rows: Indices, graph: Graph, held_out_part: float) -> Self:
        """Add the outlier rows, weighted by the fraction of the other rows that was held out."""
        outliers = UniqueRows.unmerged(self.data, rows)
        both = self.rows.followed_by(replace(outliers, weights=outliers.weights * held_out_part))
        outputs = np.vstack([self.outputs, graph.outputs(self.data.values[rows])])
        if self.blocks is None:
            return type(self)(self.data, both, outputs)
        nearest = abs(self.rows.rows - rows[:, None]).argmin(axis=1)
        return type(self)(self.data, both, outputs, np.append(self.blocks, self.blocks[nearest]))

    def score(self, loss: Loss) -> float:
        score = self.validation("", loss).score
        assert score is not None
        return score

    def validation(self, method: str, loss: Loss) -> Validation:
        """The scores. `loss` is the one that the networks were trained on."""
        weights = self.rows.weights
        if self.data.classifies:
            labels, costs = self.data.labels(self.rows.rows), self.data.costs
            answers = decide(self.outputs, costs)
            accuracy = float(np.average(answers == labels, weights=weights))
            cost = None if costs is None else np.average(costs[labels, answers], weights=weights)
            return Validation(
                method, accuracy, metric="accuracy", cost=None if cost is None else float(cost)
            )

        # In units in which no square overflows. A power of two rounds nothing.
        units = 2.0 ** (np.frexp(np.fmax.reduce(abs(self.targets), axis=0, initial=0))[1] - 1)
        targets, predictions = self.targets / units, self.predictions / units
        baseline = self._best_constants(targets, loss)
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(loss, Quantile):
                scores = _d2(loss, targets, predictions, weights, baseline)
            else:
                scores = r2_of_each(targets, predictions, weights, baseline)
            rmse = units * np.sqrt(mean_of_measured((targets - predictions) ** 2, weights))
        is_measured = ~np.isnan(targets).all(axis=0)
        scores = np.where(is_measured, np.fmax(scores, _WORST_SCORE), 0)
        return Validation(
            method,
            float(scores[is_measured].mean()),
            metric="d2" if isinstance(loss, Quantile) else "r2",
            target_scores=tuple(scores.tolist()),
            rmse=tuple(np.nan_to_num(rmse).tolist()),
        )

    def _best_constants(self, targets: Doubles, loss: Loss) -> Doubles:
        """The baseline of R². Each block of time has its own, so slow drift earns no credit."""
        blocks = np.zeros(len(targets), np.intp) if self.blocks is None else self.blocks
        constants = np.zeros_like(targets)
        for block in np.unique(blocks):
            inside = blocks == block
            constants[inside] = loss.best_constants(targets[inside], self.rows.weights[inside])
        return constants


def _d2(
    loss: Quantile, targets: Doubles, predictions: Doubles, weights: Doubles, baseline: Doubles
) -> Doubles:
    """The part of the baseline's pinball loss that the predictions remove (Koenker 1999)."""
    own, to_beat = (
        mean_of_measured(loss.cell_errors(guesses, targets), weights)
        for guesses in (predictions, baseline)
    )
    return 1 - np.divide(own, to_beat, out=np.sign(own), where=to_beat > 0)


def design_effect(values: Doubles, rows: UniqueRows) -> float:
    """The factor by which correlation within groups raises the variance of a mean (Kish 1965)."""
    deviations = rows.weights * (values - np.average(values, weights=rows.weights))
    if rows.n_groups < 2 or not deviations.any():
        return len(rows) / rows.n_groups
    between = np.sum(np.bincount(rows.group_ids, deviations) ** 2) / (1 - 1 / rows.n_groups)
    within = np.sum(deviations**2) / (1 - 1 / len(rows))
    return float(np.clip(between / within, 1, len(rows) / rows.n_groups))
