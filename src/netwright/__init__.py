"""Small neural networks, designed, trained, explained and shipped in seconds on a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from netwright.core.errors import (
    DataError,
    DataWarning,
    DivergenceError,
    ModelFileError,
    NetwrightError,
)

if TYPE_CHECKING:
    from netwright import (
        data,
        design,
        evaluate,
        explain,
        export,
        optimize,
        penalties,
        trainers,
        views,
    )
    from netwright.core.events import Progress
    from netwright.core.networks.layers import CustomActivation
    from netwright.core.networks.network import Network
    from netwright.estimators.dynamic import NARX, RecurrentNet, identify
    from netwright.estimators.files import load
    from netwright.estimators.gren import GREN
    from netwright.estimators.memories import Boltzmann, Hopfield
    from netwright.estimators.racing import compare
    from netwright.estimators.tables import ConvClassifier, NetClassifier, NetRegressor
    from netwright.views.reports.report import report

__version__ = "0.1.0"

__all__ = [
    "GREN",
    "NARX",
    "Boltzmann",
    "ConvClassifier",
    "CustomActivation",
    "DataError",
    "DataWarning",
    "DivergenceError",
    "Hopfield",
    "ModelFileError",
    "NetClassifier",
    "NetRegressor",
    "Network",
    "NetwrightError",
    "Progress",
    "RecurrentNet",
    "compare",
    "data",
    "design",
    "evaluate",
    "explain",
    "export",
    "identify",
    "load",
    "optimize",
    "penalties",
    "report",
    "trainers",
    "views",
]

# Numba and scikit-learn take over a second to import, so names load on first use.
_HOMES = {
    "Boltzmann": "estimators.memories",
    "ConvClassifier": "estimators.tables",
    "GREN": "estimators.gren",
    "Hopfield": "estimators.memories",
    "NARX": "estimators.dynamic",
    "RecurrentNet": "estimators.dynamic",
    "CustomActivation": "core.networks.layers",
    "NetClassifier": "estimators.tables",
    "NetRegressor": "estimators.tables",
    "Network": "core.networks.network",
    "Progress": "core.events",
    "compare": "estimators.racing",
    "identify": "estimators.dynamic",
    "load": "estimators.files",
    "report": "views.reports.report",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"netwright.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"netwright.{name}")
    raise AttributeError(f"module 'netwright' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
