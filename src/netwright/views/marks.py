"""Plain figures in the shared look, put together from lines, points, bands and contours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, LinearColorMapper, Range1d
from bokeh.palettes import interp_palette
from bokeh.plotting import figure
from bokeh.transform import linear_cmap
from numpy.typing import ArrayLike, NDArray

from netwright.core.errors import NetwrightError
from netwright.views import theme
from netwright.views.chart import Chart, Columns, Sources

Look = dict[str, str]  # A name's colour, and the dashes of its lines.
AxisTips = list[tuple[str, str]]  # A tip's label and template, for each axis of numbers or dates.

_PALE = ("#8fb4cf", "#fbfcfd")
_NAME_LETTERS = 22  # In a line of a bar's name, which leaves half of a phone's width for the bar.


@dataclass(frozen=True, eq=False)
class Mark:
    """A Bokeh glyph. Marks of one name share a colour, and an entry in the key."""

    glyph: str  # A method of `bokeh.plotting.figure`.
    columns: Columns
    name: str = ""
    style: dict[str, Any] = field(default_factory=dict)

    def add(self, plot: figure, source: ColumnDataSource, look: Look, axes: AxisTips) -> None:
        fields = {name: name for name in self.columns if name != "tip"}
        style = {"color": look["color"]} | (look if self.glyph == "line" else {}) | self.style
        name = theme.plain(self.name) or None
        glyph = getattr(plot, self.glyph)(source=source, name=name, **style | fields)
        tips = [("", "$name")] if name else []
        if "tip" in self.columns:
            theme.add_tips(plot, [glyph], [*tips, ("", "@tip")])
        elif self.glyph in ("line", "scatter"):
            formatters = {"$snap_x": "datetime"} if self.has_dates else {}
            theme.add_tips(plot, [glyph], [*tips, *axes], formatters=formatters)

    @property
    def has_dates(self) -> bool:
        return np.asarray(self.columns.get("x", 0)).dtype.kind == "M"

    def key_style(self, look: Look) -> dict[str, Any]:
        """The style of its entry in the key."""
        shapes: dict[str, Any] = {"line": look, "segment": {}, "scatter": {"marker": "circle"}}
        shape = shapes.get(self.glyph, {"marker": "square", "size": 11})
        return {"color": look["color"]} | shape | self.style


class _Relief(Mark):
    def add(self, plot: figure, source: ColumnDataSource, look: Look, axes: AxisTips) -> None:
        x, y, z, levels, palette = (self.style[k] for k in ("x", "y", "z", "levels", "palette"))
        shades = interp_palette(palette, len(levels) - 1)
        contours = plot.contour(x, y, z, levels, fill_color=shades, line_color="white")
        contours.line_renderer.glyph.update(line_alpha=0.45, line_width=0.7)
        plot.update(x_range=Range1d(x[0], x[-1]), y_range=Range1d(y[0], y[-1]))
        plot.grid.visible = False
        if label := self.style["label"]:
            mapper = LinearColorMapper(shades, low=levels[0], high=levels[-1])
            theme.add_colour_bar(plot, mapper, label)


class _Cells(Mark):
    def add(self, plot: figure, source: ColumnDataSource, look: Look, axes: AxisTips) -> None:
        (height, width), (low, high) = self.columns["image"][0].shape, self.style["limits"]
        mapper = linear_cmap("", theme.SIGNED if low < 0 else theme.SEQUENTIAL, low, high).transform
        image = plot.image("image", -0.5, -0.5, width, height, source=source, color_mapper=mapper)
        theme.add_tips(plot, [image], [(theme.plain(self.style["label"]), "@image")])
        plot.update(x_range=Range1d(-0.5, width - 0.5), y_range=Range1d(height - 0.5, -0.5))
        plot.grid.visible = False
        for axis in plot.axis:
            axis.ticker.min_interval = 1
        theme.add_colour_bar(plot, mapper, self.style["label"])


def _columns(**given: ArrayLike) -> Columns:
    arrays = [np.atleast_1d(each) for each in given.values()]
    arrays = [each if each.dtype.kind == "M" else each.astype(float) for each in arrays]
    if len({each.shape for each in arrays} - {(1,)}) > 1 or any(a.ndim > 1 for a in arrays):
        shapes = " and ".join(str(each.shape) for each in arrays)
        raise NetwrightError(f"A mark needs flat arrays of one length, not the shapes {shapes}.")
    return dict(zip(given, map(np.array, np.broadcast_arrays(*arrays)), strict=True))


def _tips(texts: Sequence[Any]) -> Columns:
    tips = [theme.plain(text, 2 * theme.MAX_LETTERS) for text in texts]
    return {"tip": tips} if tips else {}


def line(x: ArrayLike, y: ArrayLike, name: str = "", **style: Any) -> Mark:
    """A line through the points (x, y), for `plot`. NaN leaves a gap.

    `name` is its entry in the legend, and `style` holds options of the Bokeh glyph. The other marks
    take the same two.
    """
    return Mark("line", _columns(x=x, y=y), name, {"line_width": 2, "line_join": "round"} | style)


def points(
    x: ArrayLike, y: ArrayLike, name: str = "", tips: Sequence[Any] = (), **style: Any
) -> Mark:
    """A scatter of the points (x, y), for `plot`. `tips` has a tooltip for each point."""
    return Mark("scatter", _columns(x=x, y=y) | _tips(tips), name, {"size": 6} | style)


def labels(x: ArrayLike, y: ArrayLike, texts: Sequence[Any], **style: Any) -> Mark:
    """A text beside each of the points (x, y), for `plot`."""
    usual = theme.text_style()
    usual |= {"x_offset": 5, "y_offset": -4, "text_baseline": "bottom", "level": "overlay"}
    columns = _columns(x=x, y=y) | {"text": theme.distinct(texts, 24)}
    return Mark("text", columns, "", usual | style)


def band(x: ArrayLike, low: ArrayLike, high: ArrayLike, name: str = "", **style: Any) -> Mark:
    """A shaded band between `low` and `high` at each x, for `plot`."""
    return Mark("varea", _columns(x=x, y1=low, y2=high), name, {"alpha": 0.18} | style)


def segments(
    x0: ArrayLike, y0: ArrayLike, x1: ArrayLike, y1: ArrayLike, name: str = "", **style: Any
) -> Mark:
    """Separate lines from (x0, y0) to (x1, y1), such as error bars. `alpha` may be an array."""
    varying = {"line_alpha": style.pop("alpha")} if np.ndim(style.get("alpha", 1)) else {}
    columns = _columns(x0=x0, y0=y0, x1=x1, y1=y1, **varying)
    return Mark("segment", columns, name, {"line_width": 1.5} | style)


def boxes(
    left: ArrayLike,
    right: ArrayLike,
    bottom: ArrayLike,
    top: ArrayLike,
    name: str = "",
    tips: Sequence[Any] = (),
) -> Mark:
    return Mark(
        "quad", _columns(left=left, right=right, bottom=bottom, top=top) | _tips(tips), name
    )


def stretches(starts: ArrayLike, ends: ArrayLike, name: str) -> Mark:
    """Shaded ranges of x, from the bottom of the figure to its top."""
    style = {"color": theme.ORANGE, "alpha": 0.12, "line_color": None}
    return Mark("vstrip", _columns(x0=starts, x1=ends), name, style)


def rule(*, x: ArrayLike | None = None, y: float | None = None, name: str = "") -> Mark:
    """A dashed line right across the figure, at that x or that y."""
    style = {"color": theme.MUTED, "line_dash": "4 3"}
    if x is None:
        return _Rule("hspan", _columns(y=y or 0), name, style)
    return _Rule("vspan", _columns(x=x), name, style)


class _Rule(Mark):
    def key_style(self, look: Look) -> dict[str, Any]:
        return self.style


def relief(
    x: ArrayLike, y: ArrayLike, z: ArrayLike, label: str = "", levels: ArrayLike | None = None
) -> Mark:
    """Filled contours of z, which has a row for each y and a column for each x.

    `label` names the colour scale, and `levels` are the contours' heights. Without a label, the
    contours are a pale background that is darker where z is lower.
    """
    x, y, z = (np.asarray(each, float) for each in (x, y, z))
    steps = np.linspace(z.min(), z.max(), 15) if levels is None else np.asarray(levels)
    style = {"x": x, "y": y, "z": z.clip(steps[0], steps[-1]), "levels": steps, "label": label}
    return _Relief("contour", {}, "", style | {"palette": theme.AMOUNTS if label else _PALE})


def cells(values: ArrayLike, label: str) -> Mark:
    """A matrix as a heat map, with its first row at the top."""
    image = np.asarray(values, np.float32)
    reach = float(abs(image).max()) or 1.0
    limits = (-reach if image.min() < 0 else 0, reach)
    return _Cells("image", {"image": [image]}, "", {"label": label, "limits": limits})


def date_format(moments: NDArray[np.datetime64]) -> str:
    """For `strftime`. Times of day that came without a date lie in the first days of 1970."""
    if (moments == moments.astype("M8[D]")).all():
        return "%Y-%m-%d"
    is_clock = np.datetime64("1970-01-01") <= moments.min() < np.datetime64("1970-01-08")
    return "%H:%M:%S" if is_clock else "%Y-%m-%d %H:%M:%S"


def _axis_tips(marks: Sequence[Mark], x_label: str, y_label: str, has_names: bool) -> AxisTips:
    dates = [mark.columns["x"] for mark in marks if mark.has_dates]
    x = f"$snap_x{{{date_format(np.concatenate(dates))}}}" if dates else "$snap_x"
    tips = [(theme.plain(x_label), x), (theme.plain(y_label), "$snap_y")]
    return tips[:1] if has_names else tips


def _draw(
    sources: Sources,
    marks: Sequence[Mark],
    names: Sequence[str],
    grid: bool,
    options: Mapping[str, Any],
) -> figure:
    plot = theme.new_plot(**options)
    plot.grid.visible = grid
    for axis in plot.axis:
        axis.ticker.desired_num_ticks = 5
    if names:
        theme.name_ticks(plot.yaxis[0], names)
        plot.y_range, plot.ygrid.visible = Range1d(len(names) - 0.4, -0.6), False
    axes = _axis_tips(marks, options["x_label"], options["y_label"], bool(names))
    looks: dict[str, Look] = {}
    key: dict[str, dict[str, Any]] = {}
    for at, mark in enumerate(marks):
        if "color" not in mark.style and mark.name:
            colour, dash = theme.series_style(len(looks))
            looks.setdefault(mark.name, {"color": colour, "line_dash": dash})
        look = looks.get(mark.name, {"color": theme.BLUE})
        mark.add(plot, sources[str(at)], look, axes)
        if mark.name:
            key.setdefault(mark.name, mark.key_style(look))
    if key:
        theme.add_key(plot, key.items())
    return plot


def _height_for(labels: Sequence[str], each: int) -> int:
    lines = 2 if any("\n" in label for label in labels) else 1
    return max(90 + max(each, 15 * lines) * len(labels), 170)


def plot(
    title: str,
    x_label: str,
    y_label: str,
    *marks: Mark,
    caption: str = "",
    log: str = "",
    names: Sequence[str] = (),
    grid: bool = True,
    **options: Any,
) -> Chart:
    """Make a chart from marks, such as those that `line` and `points` return.

    Parameters
    ----------
    title, x_label, y_label, caption : str
        The texts of the chart.
    *marks : Mark
        What to draw. Each mark is drawn on top of those before it.
    log : {"", "x", "y", "xy"}
        Which axes are logarithmic.
    names : sequence of str, optional
        Tick labels for y = 0, 1, 2 and so on, from the top down.
    grid : bool
        Whether to draw grid lines.
    **options
        Options of `bokeh.plotting.figure`.
    """
    usual: dict[str, Any] = {"x_label": x_label, "y_label": y_label, "height": 290}
    usual |= {f"{axis}_axis_type": "log" for axis in log}
    if any(mark.has_dates for mark in marks):
        usual["x_axis_type"] = "datetime"
    if ticks := theme.wrapped(names, _NAME_LETTERS):
        usual["height"] = _height_for(ticks, 24)
    if "aspect_ratio" in options:
        usual |= {"sizing_mode": "scale_width", "height": None}
    data = {str(at): mark.columns for at, mark in enumerate(marks)}
    keys = list(dict.fromkeys(mark.name for mark in marks if mark.name))
    axes = [label for label in (x_label, y_label) if label != title]
    shown = [*ticks, *theme.key_labels(keys), *map(theme.axis_label, axes)]
    full_names = theme.cut_names([*names, *keys, *axes], shown)
    labels = (marks, tuple(ticks), grid, usual | options)
    return Chart(title, _draw, labels, data, caption, full_names)


def bars(
    title: str,
    label: str,
    names: Sequence[str],
    values: ArrayLike | Mapping[str, ArrayLike],
    *more: Mark,
    **options: Any,
) -> Chart:
    """Make a horizontal bar chart.

    Parameters
    ----------
    title, label : str
        The chart's title, and the label of the value axis.
    names : sequence of str
        The name of each bar.
    values : array-like or dict
        A value for each name, or several such series by their names.
    *more, **options
        Further marks and options, as for `plot`.
    """
    series = values if isinstance(values, Mapping) else {"": values}
    thickness, marks = 0.72 / len(series), []
    for at, (name, lengths) in enumerate(series.items()):
        edge = np.arange(len(names)) - 0.36 + at * thickness
        numbers = np.ravel(lengths)
        tips = [f"{n}: {theme.amount(x)}" for n, x in zip(names, numbers, strict=True)]
        marks.append(boxes(0, lengths, edge, edge + thickness, name, tips))
    height = _height_for(theme.wrapped(names, _NAME_LETTERS), 12 + 12 * len(series))
    usual: dict[str, Any] = {"height": height}
    return plot(title, label, "", *marks, *more, names=names, **usual | options)
