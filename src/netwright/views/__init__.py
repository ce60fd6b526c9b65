"""Figures of a model, for notebooks and saved pages, and the live oscilloscope."""

from netwright.views.chart import Chart
from netwright.views.fitted import errors, network, predictions, surface

__all__ = ["Chart", "errors", "network", "predictions", "surface"]
