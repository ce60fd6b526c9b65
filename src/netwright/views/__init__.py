"""Figures of a model, for notebooks and saved pages, and the live oscilloscope."""

from netwright.views.chart import Chart
from netwright.views.fitted import errors, network, predictions, surface
from netwright.views.live.scope import Scope

__all__ = ["Chart", "Scope", "errors", "network", "predictions", "surface"]
