"""The map of a tour, and the costs of its legs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.views import marks, theme
from netwright.views.chart import Chart

_MAX_NAMED_PLACES = 40


def route(
    coordinates: ArrayLike,
    stops: ArrayLike,
    labels: Sequence[str] = (),
    axes: Sequence[str] = ("x", "y"),
    title: str = "Route",
    **options: Any,
) -> Chart:
    """Draw a map of places, joined in the order of `stops`.

    Parameters
    ----------
    coordinates : array-like
        The two coordinates of each place.
    stops : array-like of int
        The indices of the places in the order visited. A closed tour repeats its first stop at the
        end.
    labels : sequence of str, optional
        The names of the places.
    axes : (str, str)
        The labels of the two axes.
    title, **options
        As for `plot`.
    """
    (x, y), stops = np.transpose(coordinates)[:2], np.asarray(stops)
    parts = [
        marks.line(x[stops], y[stops], line_width=1.7),
        marks.points(x, y, tips=labels, color=theme.INK, size=6 if len(x) < 300 else 3),
        marks.points(x[stops[0]], y[stops[0]], "Start", size=12, color=theme.ORANGE),
    ]
    if 0 < len(labels) <= _MAX_NAMED_PLACES:
        parts.append(marks.labels(x, y, labels))
    usual: dict[str, Any] = {"match_aspect": True, "height": 520}
    return marks.plot(title, axes[0], axes[1], *parts, **usual | options)


def legs(costs: Sequence[float], labels: Sequence[str]) -> Chart:
    """Plot the cost of each leg of a tour. `labels` names the stops, so it has one more entry."""
    if len(costs) > _MAX_NAMED_PLACES:
        stops = np.arange(len(costs)) + 1
        return marks.plot("Legs", "Leg", "Cost", marks.boxes(stops - 0.5, stops + 0.5, 0, costs))
    ends = theme.distinct(labels, 17)
    names = [f"{ends[at]} → {ends[at + 1]}" for at in range(len(costs))]
    return marks.bars("Legs", "Cost", names, costs, caption="In order, from the top")
