"""Measuring how well a model predicts rows that it has not seen.

The module itself can be called. `evaluate(model, X, y)` runs `score` if the model is fitted. It
runs `cross_validate` if the model is not fitted, or if a cross-validation option such as `folds` is
given.
"""

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from netwright.core import lazy_names
from netwright.core.models.table import TableModel

if TYPE_CHECKING:
    from netwright.analysis.evaluate.dataset_shift import Resemblance, resemblance
    from netwright.analysis.evaluate.diagnostics import Overfitting, overfits
    from netwright.analysis.evaluate.evaluation import Evaluation
    from netwright.analysis.evaluate.learning_curves import LearningCurve, learning_curve
    from netwright.analysis.evaluate.new_rows import score
    from netwright.analysis.evaluate.resampling import cross_validate, overfitting, split
    from netwright.analysis.evaluate.scores import ClassScores, RegressionScores
    from netwright.analysis.evaluate.scoring import class_scores, regression_scores
    from netwright.analysis.evaluate.thresholds import ClassCurve
    from netwright.analysis.refitting import Predictor

__all__ = [
    "ClassCurve",
    "ClassScores",
    "Evaluation",
    "LearningCurve",
    "Overfitting",
    "RegressionScores",
    "Resemblance",
    "class_scores",
    "cross_validate",
    "learning_curve",
    "overfits",
    "overfitting",
    "regression_scores",
    "resemblance",
    "score",
    "split",
]

__getattr__, __dir__ = lazy_names(
    __name__,
    "netwright.analysis.evaluate",
    {
        "scoring": ["class_scores", "regression_scores"],
        "learning_curves": ["LearningCurve", "learning_curve"],
        "thresholds": ["ClassCurve"],
        "evaluation": ["Evaluation"],
        "new_rows": ["score"],
        "dataset_shift": ["Resemblance", "resemblance"],
        "resampling": ["cross_validate", "overfitting", "split"],
        "scores": ["ClassScores", "RegressionScores"],
        "diagnostics": ["Overfitting", "overfits"],
    },
)


_FOLD_OPTIONS = {"cv", "folds", "leave_out", "groups", "time", "rivals"}


class _CallableModule(ModuleType):
    def __call__(
        self, model: "Predictor | TableModel", X: Any, y: Any, **options: Any
    ) -> "Evaluation":
        if _FOLD_OPTIONS.isdisjoint(options) and _is_fitted(model):
            return self.score(model, X, y, **options)
        return self.cross_validate(model, X, y, **options)


def _is_fitted(model: object) -> bool:
    if isinstance(model, TableModel):
        return True
    from netwright.analysis.refitting import is_fitted
    from netwright.estimators.tables import TableEstimator

    return isinstance(model, TableEstimator) and is_fitted(model)


sys.modules[__name__].__class__ = _CallableModule
