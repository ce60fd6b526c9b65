"""The fitted surface or the decision boundary of a model with two inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from bokeh.models import LinearColorMapper, Plot
from bokeh.palettes import interp_palette
from bokeh.transform import linear_cmap, transform

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.views import theme
from netwright.views.agreement import add_points
from netwright.views.chart import Chart, Columns, Sources

MAX_CLASSES = len(theme.SERIES)
_SHADES = 16


@dataclass(frozen=True)
class Plane:
    names: tuple[str, ...]
    lows: tuple[float, ...]
    highs: tuple[float, ...]

    @classmethod
    def around(cls, names: Sequence[str], lows: Doubles, highs: Doubles) -> Self:
        room = np.where(highs > lows, 0.04 * (highs - lows), 1)
        return cls(tuple(names), tuple((lows - room).tolist()), tuple((highs + room).tolist()))

    def grid(self, side: int) -> Doubles:
        """The centres of side² cells, row after row from the bottom."""
        steps = (np.arange(side)[:, None] + 0.5) / side
        x, y = (self.lows + steps * np.subtract(self.highs, self.lows)).T
        return np.column_stack([np.tile(x, side), np.repeat(y, side)])


def _plot(sources: Sources, plane: Plane, mapper: LinearColorMapper, **style: Any) -> Plot:
    (left, bottom), (right, top) = plane.lows, plane.highs
    plot = theme.new_plot(*plane.names, x_range=(left, right), y_range=(bottom, top))
    plot.grid.visible = False
    place = (left, bottom, right - left, top - bottom)
    plot.image("image", *place, source=sources["map"], color_mapper=mapper)
    tips = [(theme.plain(name), f"@{at}") for name, at in zip(plane.names, "xy", strict=True)]
    rim = linear_cmap("held", ["white", theme.INK], 0, 1)
    add_points(plot, sources, [*tips, ("Target", "@target")], line_color=rim, **style)
    return plot


def _data(cells: Floats, points: Columns, picked: Doubles) -> dict[str, Columns]:
    # Single precision would flatten a surface that lies far from zero.
    is_offset = abs(cells).max() > 1e3 * np.ptp(cells)
    dtype = np.float64 if is_offset else np.float32
    image = cells.reshape(round(len(cells) ** 0.5), -1).astype(dtype)
    return {
        "map": {"image": [image]},
        "points": points,
        "picked": {"x": picked[:, 0], "y": picked[:, 1]},
    }


def _draw_surface(sources: Sources, plane: Plane, name: str, low: float, high: float) -> Plot:
    mapper = LinearColorMapper(theme.AMOUNTS, low=low, high=high)
    fill = transform("target", mapper)
    plot = _plot(sources, plane, mapper, size=6.5, fill_color=fill, line_width=0.6)
    theme.add_colour_bar(plot, mapper, name)
    return plot


def surface(plane: Plane, heights: Floats, name: str, points: Columns, picked: Doubles) -> Chart:
    """`heights` are for a `plane.grid`. `points` has the columns x, y, target, held and row."""
    low, high = float(points["target"].min()), float(points["target"].max())
    labels = (plane, name, low, high if high > low else low + 1)
    caption = "Points that blend in are fitted well" + _rims(points)
    return Chart("Fitted surface", _draw_surface, labels, _data(heights, points, picked), caption)


def _draw_boundary(sources: Sources, plane: Plane, classes: tuple[str, ...]) -> Plot:
    colours = theme.SERIES[: len(classes)]
    shades = [interp_palette(("#ffffff", colour), 2 * _SHADES + 4) for colour in colours]
    palette = [shade for each in shades for shade in each[1 : _SHADES + 1]]
    mapper = LinearColorMapper(palette, low=0, high=len(palette))
    plot = _plot(sources, plane, mapper, size=7, fill_color="colour", marker="marker")
    styles = [{"marker": _marker(at), "color": c, "size": 8} for at, c in enumerate(colours)]
    theme.add_key(plot, zip(classes, styles, strict=True))
    return plot


def _marker(number: int) -> str:
    return theme.MARKERS[number % len(theme.MARKERS)]


def _rims(points: Columns) -> str:
    return ". Dark rims mark validation rows" if points["held"].any() else ""


def class_points(labels: Indices, classes: Sequence[Any]) -> Columns:
    """The columns that `boundary` needs of its points, beside x, y, held and row."""
    names = [theme.plain(label) for label in classes]
    return {
        "target": [names[label] for label in labels],
        "colour": [theme.SERIES[label] for label in labels],
        "marker": list(map(_marker, labels)),
    }


def boundary(
    plane: Plane,
    winners: Indices,
    confidence: Floats,
    classes: Sequence[Any],
    points: Columns,
    picked: Doubles,
) -> Chart:
    """The class of each cell of a `plane.grid`, and its probability."""
    sureness = (confidence - 1 / len(classes)) / (1 - 1 / len(classes))
    cells = _SHADES * (winners + np.nan_to_num(sureness).clip(0.01, 0.99))
    labels = (plane, tuple(map(str, classes)))
    caption = "Deeper colour is surer" + _rims(points)
    data = _data(cells, points, picked)
    full_names = theme.cut_names(classes, theme.key_labels(classes))
    return Chart("Decision boundary", _draw_boundary, labels, data, caption, full_names)
