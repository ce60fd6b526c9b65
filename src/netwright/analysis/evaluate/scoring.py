"""Scoring options, the reading of targets, and scores for predictions from any source."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.analysis.evaluate.rules import ClassRules, Predictions, RegressionRules
from netwright.analysis.evaluate.scores import ClassScores, RegressionScores
from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import DataError, NetwrightError
from netwright.core.models.costs import CostMatrix
from netwright.core.options import as_floats
from netwright.data import labelled, model_inputs
from netwright.data.limits import MAX_CLASSES
from netwright.data.model_inputs import read_labels
from netwright.engine.objectives.losses import Loss, Quantile

_MAX_MAGNITUDE = 1e70  # The spread of squared errors takes fourth powers.


@dataclass(frozen=True)
class Scoring:
    """The options of a classifier's scores."""

    cost_matrix: CostMatrix | None = None
    beta: float = 1.0
    positive: Any = None

    def for_classes(self, classes: list[Any], own_costs: CostMatrix | None = None) -> ClassRules:
        """A model's own costs are the default."""
        costs = own_costs if self.cost_matrix is None else self.cost_matrix
        return ClassRules.read(classes, costs, self.beta, self.positive)

    def for_quantities(self, names: list[str], loss: Loss | None = None) -> RegressionRules:
        """`loss` is the model's. It says if a quantile is predicted."""
        is_given = {
            "cost_matrix": self.cost_matrix is not None,
            "beta": self.beta not in (None, 1),
            "positive": self.positive is not None,
        }
        if misplaced := [name for name, given in is_given.items() if given]:
            raise NetwrightError(
                f"`{misplaced[0]}=` is for classes, and this target is a quantity."
            )
        return RegressionRules(names, loss if isinstance(loss, Quantile) else None)


def read_quantities(y: Any, name: str = "y", *, gaps: bool = False) -> tuple[list[str], Doubles]:
    """The targets' names, and a column for each."""
    values = as_floats(name, y)
    # Some of several targets may be unmeasured.
    is_sound = np.isfinite(values) | (gaps & np.isnan(values))
    if values.ndim not in (1, 2) or not values.size or not is_sound.all() or np.isnan(values).all():
        raise DataError(f"{name} must hold a finite number for each row. Remove rows without one.")
    if 0 < (largest := np.nanmax(abs(values))) < 1 / _MAX_MAGNITUDE or largest > _MAX_MAGNITUDE:
        raise DataError(f"{name} reaches {largest:.0e}, too extreme to score. Change its unit.")
    values = values.reshape(len(values), -1)
    return list(labelled.target_names(y, values.shape[1])), values


def read_classes(labels: Any) -> tuple[list[Any], Indices]:
    """The classes in sorted order, and each row's number among them."""
    labels = read_labels(labels)
    classes = np.unique(labels)
    if len(classes) > MAX_CLASSES or (classes.dtype.kind == "f" and (classes % 1).any()):
        raise DataError(
            f"y holds {len(classes):,} different values, which look like quantities and not "
            "classes. Use a regressor."
        )
    return classes.tolist(), np.searchsorted(classes, labels)


def read_weights(sample_weight: Any, n_rows: int) -> Doubles | None:
    return None if sample_weight is None else model_inputs.read_weights(sample_weight, n_rows)


def regression_scores(y: Any, predictions: Any, *, sample_weight: Any = None) -> RegressionScores:
    """Compute R², RMSE, MAE, MSE and SSE for predictions from any source.

    Parameters
    ----------
    y : array-like
        The true values, with a column for each target. With several targets, NaN marks a value that
        was not measured.
    predictions : array-like
        The predicted values, in the same shape.
    sample_weight : array-like, optional
        A weight for each row.

    Returns
    -------
    RegressionScores
        The scores, overall and for each target.
    """
    names, truth = read_quantities(y, gaps=np.ndim(y) == 2 and np.shape(y)[1] > 1)
    _, guesses = read_quantities(predictions, "predictions")
    if truth.shape != guesses.shape:
        raise DataError(f"y has the shape {truth.shape}, and the predictions {guesses.shape}.")
    answers = Predictions(truth, guesses, read_weights(sample_weight, len(truth)))
    rules = RegressionRules(names)
    return rules.score(answers, rules.constant(answers))


def class_scores(
    y: Any,
    predictions: Any,
    *,
    sample_weight: Any = None,
    cost_matrix: CostMatrix | None = None,
    beta: float = 1.0,
    positive: Any = None,
) -> ClassScores:
    """Compute the confusion matrix, and the scores based on it, for labels from any source.

    Parameters
    ----------
    y, predictions : array-like
        The true and the predicted label of each row.
    sample_weight : array-like, optional
        A weight for each row.
    cost_matrix, beta, positive : optional
        Options for classifiers, as for `score`.

    Returns
    -------
    ClassScores
        The confusion matrix, accuracy, precision, recall and F-measure.
    """
    both = read_labels(y).tolist(), read_labels(predictions).tolist()
    if len(both[0]) != len(both[1]) or not both[0]:
        raise DataError(f"y has {len(both[0])} labels, and the predictions have {len(both[1])}.")
    if isinstance(both[0][0], str) != isinstance(both[1][0], str):
        raise DataError("y and the predictions must both be text, or both be numbers.")
    classes, numbers = read_classes(both[0] + both[1])
    truth, guesses = numbers.reshape(2, -1)
    answers = Predictions(truth, guesses, read_weights(sample_weight, len(truth)))
    rules = ClassRules.read(classes, cost_matrix, beta, positive)
    return rules.score(answers, rules.constant(answers))
