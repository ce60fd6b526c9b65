"""Explaining a model: which inputs and rows matter to it, and how they affect its predictions."""

from typing import TYPE_CHECKING

from netwright.core import lazy_names

if TYPE_CHECKING:
    from netwright.analysis.explain.contributions import Contributions, Waterfall, contributions
    from netwright.analysis.explain.dependence import Dependence, dependence
    from netwright.analysis.explain.importance import importance
    from netwright.analysis.explain.response_curves import ResponseCurve, response_curves
    from netwright.analysis.explain.retraining import train_on_significant
    from netwright.analysis.explain.sensitivity import InputRanking, derivatives, sensitivity
    from netwright.analysis.explain.significance import Patterns, significant_patterns

__all__ = [
    "Contributions",
    "Dependence",
    "InputRanking",
    "Patterns",
    "ResponseCurve",
    "Waterfall",
    "contributions",
    "dependence",
    "derivatives",
    "importance",
    "response_curves",
    "sensitivity",
    "significant_patterns",
    "train_on_significant",
]

__getattr__, __dir__ = lazy_names(
    __name__,
    "netwright.analysis.explain",
    {
        "contributions": ["Contributions", "Waterfall", "contributions"],
        "importance": ["importance"],
        "response_curves": ["ResponseCurve", "response_curves"],
        "significance": ["Patterns", "significant_patterns"],
        "sensitivity": ["InputRanking", "derivatives", "sensitivity"],
        "dependence": ["Dependence", "dependence"],
        "retraining": ["train_on_significant"],
    },
)
