"""Quantities against the epoch."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from bokeh.models import DataRange1d, LegendItem, NumeralTickFormatter, Plot

from netwright.core.arrays import Doubles
from netwright.views import theme
from netwright.views.chart import Chart, Columns, Sources

MAX_POINTS = 600
_MAX_DOTS = 20  # A line through so few readings would claim too much.
_KINDS = {"Training": theme.BLUE, "Validation": theme.ORANGE}
_EARLIER = (theme.GREEN, theme.PURPLE, *theme.SERIES[4:6])
MAX_EARLIER = len(_EARLIER)


class LossCurves(NamedTuple):
    """Each curve has a row of epochs and a row of values."""

    training: Doubles
    validation: Doubles


def thinned(curve: Doubles) -> Doubles:
    """At most `MAX_POINTS`, which cover a linear axis and a logarithmic one, with the lowest."""
    epochs, values = curve
    if len(epochs) <= MAX_POINTS:
        return curve
    # As a curve grows these marks stay where they were, so thinning it again opens no gaps.
    last = max(epochs[-1], 1)
    stride, powers = 2 ** np.ceil(np.log2(last / 256)), np.arange(np.log2(last) * 8) / 8
    wanted = np.concatenate([np.arange(0, last, stride), 2**powers, [last]])
    places = np.searchsorted(epochs, wanted).clip(max=len(epochs) - 1)
    return curve[:, np.union1d(places, np.fmin(values, np.inf).argmin())]


def _lines(curves: Sequence[Doubles], first: int) -> Columns:
    """What logarithmic axes can show of each curve."""
    shown = [each[:, (each[0] >= first) & (each[1] > 0) & (each[1] < 1e30)] for each in curves]
    return {"x": [each[0] for each in shown], "y": [each[1] for each in shown]}


def _extent(lines: Sequence[Columns], first: int, *, grows: bool = True) -> Columns:
    """Whole decades if the curves may grow, so that the axis stays still."""
    epochs, values = (np.concatenate([[], *(v for ls in lines for v in ls[k])]) for k in "xy")
    powers = np.log10([values.min(), values.max()] if len(values) else [0.1, 1])
    low = np.ceil(powers[0] - 1.01)
    high = max(np.ceil(powers[1] - 0.3) + 0.3, low + 2.01)
    if not grows:
        # Under two decades, only one power of ten might be labelled.
        is_narrow = np.floor(powers[1]) <= np.ceil(powers[0])
        low, high = (np.floor(powers[0]), np.floor(powers[1]) + 1) if is_narrow else powers
    return {"x": np.array([first, epochs.max(initial=10)]), "y": 10 ** np.array([low, high])}


def _plot(sources: Sources, label: str, log_epochs: bool) -> Plot:
    ranges = {"x_range": DataRange1d(range_padding=0), "y_range": DataRange1d(range_padding=0.04)}
    kinds = {"x_axis_type": "log" if log_epochs else "linear", "y_axis_type": "log"}
    plot = theme.new_plot("Epoch", label, **ranges, **kinds)
    plot.xaxis.formatter = NumeralTickFormatter(format="0.[00]a")
    plot.xaxis.ticker.desired_num_ticks = plot.yaxis.ticker.desired_num_ticks = 4
    plot.xaxis.axis_label_standoff = 0
    corners = plot.scatter("x", "y", source=sources["extent"], alpha=0)
    plot.x_range.renderers = plot.y_range.renderers = [corners]
    return plot


def _draw_errors(sources: Sources, label: str, log_epochs: bool) -> Plot:
    plot = _plot(sources, label, log_epochs)
    plot.vspan("x", source=sources["changes"], color=theme.MUTED, line_dash="dotted")
    earlier = plot.multi_line("x", "y", source=sources["earlier"], color="colour", line_width=1.3)
    lines = []
    for name, colour in _KINDS.items():
        plot.multi_line("x", "y", source=sources[f"Other {name}"], color=colour, alpha=0.25)
        style = {"color": colour, "line_width": 2, "name": f"{name} rows"}
        lines.append(plot.multi_line("x", "y", source=sources[name], **style))
    samples = plot.segment(1, 1, 1, 1, source=sources["key"], color="colour", line_width=2)
    theme.add_legend(plot, [LegendItem(label={"field": "name"}, renderers=[samples])])
    tips = [("Epoch", "$snap_x{0,0}"), (label, "$snap_y")]
    theme.add_tips(plot, [earlier], [("", "@name"), *tips])
    theme.add_tips(plot, lines, [("", "$name"), *tips])
    return plot


@functools.lru_cache(maxsize=8)
def _key(n_kinds: int, *earlier: str) -> Columns:
    """The legend is data, since drawing anew for each run would slow short fits."""
    names = [*list(_KINDS)[:n_kinds], *theme.key_labels(earlier)]
    return {"name": names, "colour": [*list(_KINDS.values())[:n_kinds], *_EARLIER[: len(earlier)]]}


def error_curves(
    errors: LossCurves,
    others: Sequence[LossCurves] = (),
    earlier: Sequence[tuple[str, LossCurves]] = (),
    *,
    changes: Sequence[float] = (),
    label: str = "Loss",
    log_epochs: bool = False,
    grows: bool = True,
    caption: str = "",
) -> Chart:
    """One network's errors, with other members' faintly, and one curve for each earlier run."""
    first, validates = int(log_epochs), bool(errors.validation.size)
    before = [each.validation if each.validation.size else each.training for _, each in earlier]
    names, colours = [theme.plain(name) for name, _ in earlier], list(_EARLIER[: len(before)])
    data = {"earlier": _lines(before, first) | {"name": names, "colour": colours}}
    for at, name in enumerate(_KINDS):
        data[name] = _lines([thinned(errors[at])], first)
        data[f"Other {name}"] = _lines([thinned(each[at]) for each in others], first)
    data["extent"] = _extent([*data.values()], first, grows=grows)
    data["changes"] = {"x": np.array(changes, float)}
    data["key"] = _key(1 + validates, *(name for name, _ in earlier))
    return Chart("Error", _draw_errors, (label, log_epochs), data, caption)


def _draw_gauge(sources: Sources, label: str, log_epochs: bool) -> Plot:
    plot = _plot(sources, label, log_epochs)
    line = plot.multi_line("x", "y", source=sources["line"], color=theme.INK, line_width=1.3)
    plot.scatter("x", "y", source=sources["dots"], color=theme.INK, size=4)
    theme.add_tips(plot, [line], [("Epoch", "$snap_x{0,0}"), (label, "$snap_y")])
    return plot


def gauge(
    curve: Doubles, title: str, label: str, *, log_epochs: bool = False, caption: str = ""
) -> Chart:
    """One positive quantity, such as a rate or a norm."""
    line = _lines([thinned(curve)], int(log_epochs))
    dots = {name: each if len(each) <= _MAX_DOTS else each[:0] for name, (each,) in line.items()}
    data = {"line": line, "dots": dots, "extent": _extent([line], int(log_epochs))}
    return Chart(title, _draw_gauge, (label, log_epochs), data, caption)
