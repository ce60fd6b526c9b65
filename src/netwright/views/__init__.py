"""Figures of a model, for notebooks and saved pages, and the live scope."""

from netwright.views.chart import Chart, film
from netwright.views.explanations import importance, response, responses, waterfall
from netwright.views.fitted import errors, kernels, network, predictions, sizes, surface
from netwright.views.fronts import front
from netwright.views.gallery import pictures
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
from netwright.views.races import race, race_curves
from netwright.views.reports.report import report
from netwright.views.routes import legs, route
from netwright.views.theme import SERIES as COLOURS
from netwright.views.thresholds import class_curves

__all__ = [
    "COLOURS",
    "Chart",
    "Page",
    "Scope",
    "band",
    "bars",
    "cells",
    "class_curves",
    "errors",
    "film",
    "front",
    "importance",
    "kernels",
    "labels",
    "legs",
    "line",
    "network",
    "pictures",
    "plot",
    "points",
    "predictions",
    "race",
    "race_curves",
    "relief",
    "report",
    "response",
    "responses",
    "route",
    "rule",
    "segments",
    "sizes",
    "surface",
    "table",
    "waterfall",
]
