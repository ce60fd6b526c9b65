"""The ROC and precision-recall curves of classes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from netwright.analysis.evaluate.thresholds import ClassCurve
from netwright.core.arrays import Indices
from netwright.views import marks, theme
from netwright.views.chart import Chart

_MAX_POINTS = 400  # For each of a curve's two axes.
_ZERO_TO_ONE = (-0.02, 1.02)
_MARKED = (0.1, 0.5, 0.9)  # Thresholds.


def class_curves(curves: Mapping[Any, ClassCurve] | Iterable[ClassCurve]) -> list[Chart]:
    """Plot the ROC and precision-recall curves in an evaluation's `curves`.

    If there are many classes, only those with the lowest average precision are drawn.
    """
    every = list(curves.values() if isinstance(curves, Mapping) else curves)
    hardest = np.argsort([curve.average_precision for curve in every])[: len(theme.SERIES)]
    shown = [every[at] for at in sorted(hardest)]  # A class then keeps its colour in other charts.
    whose = "Each class against the rest"
    if len(shown) < len(every):
        whose = f"The {len(shown)} hardest of {len(every):,} classes, each against the rest"
    roc = [marks.line([0, 1], [0, 1], color=theme.MUTED, line_dash="4 3", line_width=1)]
    precision = []
    for curve in shown:
        at, name = _outline(curve), str(curve.label) if len(shown) > 1 else ""
        roc.append(marks.line(curve.false_alarm_rate[at], curve.recall[at], name))
        # Each gain in recall is drawn at the precision that made it, as the area counts it.
        steps = curve.recall[at].repeat(2)[1:-1], curve.precision[at][1:].repeat(2)
        precision.append(marks.line(*steps, name))
    captions = [whose, whose]
    if len(shown) == 1:
        (curve,) = shown
        at = np.searchsorted(-curve.thresholds, -np.array(_MARKED), side="right") - 1
        texts = [f"{each:g}" for each, place in zip(_MARKED, at, strict=True) if place]
        at = at[at > 0]
        for parts, x, y in (
            (roc, curve.false_alarm_rate[at], curve.recall[at]),
            (precision, curve.recall[at], curve.precision[at]),
        ):
            parts += [marks.points(x, y, color=theme.INK), marks.labels(x, y, texts, y_offset=16)]
        precision.append(marks.rule(y=curve.precision[-1]))
        legend = f"for {curve.label}. Points are thresholds, and dashes chance"
        captions = [
            f"Area {curve.roc_auc:.3f}, {legend}",
            f"Average precision {curve.average_precision:.3f}, {legend}",
        ]
    frame: dict[str, Any] = {"x_range": _ZERO_TO_ONE, "y_range": _ZERO_TO_ONE, "height": 340}
    return [
        marks.plot("ROC curve", "False alarm rate", "Recall", *roc, caption=captions[0], **frame),
        marks.plot(
            "Precision and recall", "Recall", "Precision", *precision, caption=captions[1], **frame
        ),
    ]


def _outline(curve: ClassCurve) -> Indices:
    """The points on either side of even steps along each axis."""
    steps = np.linspace(0, 1, _MAX_POINTS)
    after = np.concatenate(
        [np.searchsorted(x, steps) for x in (curve.recall, curve.false_alarm_rate)]
    )
    return np.unique([*after, *(after - 1).clip(min=0), len(curve.recall) - 1])
