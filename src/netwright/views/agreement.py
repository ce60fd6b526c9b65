"""Predictions set against the truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from bokeh.models import DataRange1d, Plot, Slope, TapTool
from bokeh.transform import linear_cmap
from numpy.typing import ArrayLike, NDArray

from netwright.views import theme
from netwright.views.chart import Chart, Sources

MAX_POINTS = 3000
MANY_CLASSES = 12  # A confusion matrix of more needs small letters and a wide chart.
_MAX_CLASSES, _FEW_CLASSES = 30, 6
_NAME_LETTERS = 18
_MARGINS = 100  # Pixels beside the matrix, with short names.
_LETTERS_ACROSS = 32  # Of all the columns' names, if they are to stand upright on a phone.


def sample(count: int, most: int = MAX_POINTS) -> NDArray[np.intp]:
    """Positions in rising order, the same each time. Even steps could fall in with a cycle."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def add_points(plot: Plot, sources: Sources, tips: list[tuple[str, str]], **style: Any) -> None:
    """Rows as points that can be picked, and a ring round the one that is."""
    points = plot.scatter("x", "y", source=sources["points"], **style)
    points.nonselection_glyph = None
    ring = {"size": 17, "fill_alpha": 0, "line_color": theme.INK, "line_width": 2.5}
    plot.scatter("x", "y", source=sources["picked"], **ring)
    plot.add_tools(TapTool(renderers=[points], mode="replace"))
    theme.add_tips(plot, [points], [("Row", "@row{0}"), *tips])


def _draw_scatter(sources: Sources, name: str, validates: bool) -> Plot:
    span = DataRange1d(range_padding=0.08)
    labels = (f"{word} {name}" for word in ("Measured", "Predicted"))
    plot = theme.new_plot(*labels, x_range=span, y_range=span.clone())
    corners = plot.scatter("at", "at", source=sources["extent"], alpha=0)
    plot.x_range.renderers = plot.y_range.renderers = [corners]
    plot.add_layout(Slope(gradient=1, y_intercept=0, line_color=theme.MUTED, level="underlay"))
    colour = linear_cmap("held", [theme.BLUE, theme.ORANGE], 0, 1)
    tips = [("Measured", "@x"), ("Predicted", "@y")]
    add_points(plot, sources, tips, size=5.5, fill_color=colour, fill_alpha=0.65, line_color=None)
    if validates:
        key = [("Training", theme.BLUE), ("Validation", theme.ORANGE)]
        theme.add_key(plot, [(label, {"marker": "circle", "color": c}) for label, c in key])
    return plot


def predicted_against_measured(
    measured: ArrayLike,
    predicted: ArrayLike,
    name: str = "",
    *,
    held: ArrayLike = False,
    rows: ArrayLike | None = None,
    picked: Sequence[tuple[float, float]] = (),
) -> Chart:
    """At most `MAX_POINTS` rows. `held` marks validation rows, and `rows` numbers them all."""
    x, y = np.asarray(measured, float), np.asarray(predicted, float)
    rows, shown = np.arange(len(x)) if rows is None else np.asarray(rows), sample(len(x))
    held = np.broadcast_to(held, len(x))
    points = {"x": x[shown], "y": y[shown], "held": 1.0 * held[shown], "row": 1.0 * rows[shown]}
    both = np.concatenate([points["x"], points["y"]])
    both = both[np.isfinite(both)]
    data = {
        "points": points,
        "picked": dict(zip("xy", np.reshape(picked, (-1, 2)).T, strict=True)),
        "extent": {"at": np.array([both.min(), both.max()] if len(both) else [0.0, 1.0])},
    }
    caption = "Points on the line are predicted exactly"
    if len(shown) < len(x):
        caption += f". {len(shown):,} of {len(x):,} rows are shown"
    labels = (name, bool(held.any()))
    return Chart("Predicted against measured", _draw_scatter, labels, data, caption)


def _draw_confusion(sources: Sources, names: tuple[str, ...], n_digits: int) -> Plot:
    count, span = len(names), (-0.5, len(names) - 0.5)
    is_crowded, longest = count > MANY_CLASSES, max(map(len, names))
    size = {"x_range": span, "y_range": span[::-1], "height": max(340, 70 + 17 * count)}
    plot = theme.new_plot("Predicted class", "True class", **size)
    plot.grid.visible = False
    plot.axis.axis_line_color = None
    for axis in plot.axis:
        theme.name_ticks(axis, names)
    if longest > 1 and count * (longest + 1) > _LETTERS_ACROSS:
        plot.xaxis.major_label_orientation = "vertical"
    if is_crowded:
        plot.axis.major_label_text_font_size = "10px"
    shade, source = linear_cmap("fraction", theme.SEQUENTIAL, 0, 1), sources["cells"]
    cells = plot.rect("x", "y", 1, 1, source=source, color=shade, line_color="white", line_width=2)
    ink = linear_cmap("fraction", [theme.INK] * 2 + ["white"], 0, 1)
    font = 9 if is_crowded else 12
    middle = {"text_align": "center", "text_baseline": "middle"}
    room = theme.for_widths(count * n_digits * 0.55 * font + _MARGINS)
    theme.add_text(plot, font, ink, source=source, tags=room, **middle)
    tips = [
        ("True", "@true"),
        ("Predicted", "@predicted"),
        ("Rows", "@count{0,0} (@fraction{0.0%})"),
    ]
    theme.add_tips(plot, [cells], tips)
    return plot


def confusion_matrix(counts: ArrayLike, classes: Sequence[Any], rows: str = "rows") -> Chart:
    """`counts` is true class by predicted class. Of many classes, the rarest are pooled."""
    counts, names = np.asarray(counts, float), [theme.plain(label) for label in classes]
    if len(names) > _MAX_CLASSES:
        kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[: _MAX_CLASSES - 1])
        pools = np.full(len(names), len(kept))
        pools[kept] = np.arange(len(kept))
        counts = np.bincount((pools[:, None] * _MAX_CLASSES + pools).ravel(), counts.ravel())
        counts = counts.reshape(_MAX_CLASSES, -1)
        names = [*(names[at] for at in kept), f"{len(names) - len(kept)} others"]
    true, predicted = np.indices(counts.shape).reshape(2, -1)
    cells = {
        "x": 1.0 * predicted,
        "y": 1.0 * true,
        "count": counts.ravel(),
        "fraction": (counts / counts.sum(axis=1, keepdims=True).clip(min=1e-300)).ravel(),
        "text": [f"{count:.0f}" if count else "" for count in counts.flat],
        "true": [names[at] for at in true],
        "predicted": [names[at] for at in predicted],
    }
    caption = f"{counts.sum():,.0f} {rows}, shaded by their fraction of the true class"
    shorten = theme.wrapped if len(names) <= _FEW_CLASSES else theme.distinct
    ticks = shorten(names, _NAME_LETTERS)
    labels = tuple(ticks), len(f"{counts.sum(axis=1).max():.0f}")
    full_names = theme.cut_names(names, ticks)
    return Chart("Confusion matrix", _draw_confusion, labels, {"cells": cells}, caption, full_names)
