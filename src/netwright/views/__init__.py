"""Figures of a model, for notebooks and saved pages, and the live oscilloscope."""

from netwright.views.chart import Chart
from netwright.views.film import film
from netwright.views.fitted import errors, network, predictions, surface
from netwright.views.live.scope import Scope
from netwright.views.marks import (
    band,
    bars,
    cells,
    labels,
    line,
    plot,
    points,
    relief,
    rule,
    segments,
)
from netwright.views.page import Page, table
from netwright.views.pictures import pictures
from netwright.views.theme import SERIES as COLOURS

__all__ = [
    "COLOURS",
    "Chart",
    "Page",
    "Scope",
    "band",
    "bars",
    "cells",
    "errors",
    "film",
    "labels",
    "line",
    "network",
    "pictures",
    "plot",
    "points",
    "predictions",
    "relief",
    "rule",
    "segments",
    "surface",
    "table",
]
