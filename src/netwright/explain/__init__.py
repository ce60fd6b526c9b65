"""What a model has learnt: which inputs and rows matter, and how."""

from netwright.explain.curves import ResponseCurve, response_curves
from netwright.explain.patterns import Patterns, significant_patterns
from netwright.explain.ranking import Sensitivity, derivatives, sensitivity
from netwright.explain.redundancy import Dependence, dependence
from netwright.explain.retraining import train_on_significant

__all__ = [
    "Dependence",
    "Patterns",
    "ResponseCurve",
    "Sensitivity",
    "dependence",
    "derivatives",
    "response_curves",
    "sensitivity",
    "significant_patterns",
    "train_on_significant",
]
