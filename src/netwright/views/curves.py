"""Quantities against the epoch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from bokeh.models import DataRange1d, NumeralTickFormatter, Plot

from netwright.kernels.columns import Doubles
from netwright.views import theme
from netwright.views.chart import Chart, Columns, Sources

MOST_POINTS = 600
_EARLIER = (theme.GREEN, theme.PURPLE, *theme.SERIES[4:6])
MOST_EARLIER = len(_EARLIER)


class Errors(NamedTuple):
    """Each curve has a row of epochs and a row of values."""

    training: Doubles
    validation: Doubles


def thinned(curve: Doubles) -> Doubles:
    """At most `MOST_POINTS`, which cover a linear axis and a logarithmic one, with the lowest."""
    epochs, values = curve
    if len(epochs) <= MOST_POINTS:
        return curve
    count, last = MOST_POINTS // 3, epochs[-1]
    wanted = np.concatenate([np.linspace(0, last, count), np.geomspace(1, last, count // 2)])
    places = np.searchsorted(epochs, wanted).clip(max=len(epochs) - 1)
    return curve[:, np.unique([*places, values.argmin()])]


def _lines(curves: Sequence[Doubles], first: int) -> Columns:
    """What logarithmic axes can show of each curve."""
    shown = [each[:, (each[0] >= first) & (each[1] > 0) & (each[1] < 1e30)] for each in curves]
    return {"x": [each[0] for each in shown], "y": [each[1] for each in shown]}


def _extent(lines: Sequence[Columns], first: int) -> Columns:
    """Whole decades, so that the axis stays still while the curves grow."""
    epochs, values = (np.concatenate([[], *(v for ls in lines for v in ls[k])]) for k in "xy")
    powers = np.log10([values.min(), values.max()] if len(values) else [0.1, 1])
    low = np.ceil(powers[0] - 1.01)
    high = max(np.ceil(powers[1] - 0.3) + 0.3, low + 2.01)
    return {"x": np.array([first, epochs.max(initial=10)]), "y": 10 ** np.array([low, high])}


def _plot(sources: Sources, label: str, log_epochs: bool) -> Plot:
    ranges = {"x_range": DataRange1d(range_padding=0), "y_range": DataRange1d(range_padding=0.04)}
    kinds = {"x_axis_type": "log" if log_epochs else "linear", "y_axis_type": "log"}
    plot = theme.new_plot("Epoch", label, **ranges, **kinds)
    plot.xaxis.formatter = NumeralTickFormatter(format="0.[00]a")
    plot.xaxis.ticker.desired_num_ticks = plot.yaxis.ticker.desired_num_ticks = 4
    corners = plot.scatter("x", "y", source=sources["extent"], alpha=0)
    plot.x_range.renderers = plot.y_range.renderers = [corners]
    return plot


def _draw_errors(
    sources: Sources, label: str, log_epochs: bool, validates: bool, earlier: tuple[str, ...]
) -> Plot:
    plot = _plot(sources, label, log_epochs)
    plot.vspan("x", source=sources["changes"], color=theme.FAINT, line_dash="dotted")
    before = plot.multi_line("x", "y", source=sources["earlier"], color="colour", line_width=1.3)
    lines, key = [before], []
    for name, colour in [("Training", theme.BLUE), ("Validation", theme.ORANGE)][: 1 + validates]:
        source = sources[name]
        plot.multi_line("x", "y", source=sources[f"Other {name}"], color=colour, alpha=0.25)
        lines.append(plot.multi_line("x", "y", source=source, color=colour, line_width=2))
        key.append((name, {"color": colour, "line_width": 2}))
    key += [(name, {"color": colour}) for name, colour in zip(earlier, _EARLIER, strict=False)]
    theme.add_key(plot, key, 3)
    theme.add_tips(plot, lines, [("Epoch", "$snap_x{0,0}"), (label, "$snap_y")])
    return plot


def error_curves(
    errors: Errors,
    others: Sequence[Errors] = (),
    earlier: Sequence[tuple[str, Errors]] = (),
    *,
    changes: Sequence[float] = (),
    label: str = "Loss",
    log_epochs: bool = False,
    caption: str = "",
) -> Chart:
    """One network's errors, with other members' faintly, and one curve for each earlier run."""
    first, validates = int(log_epochs), bool(errors.validation.size)
    before = [each.validation if each.validation.size else each.training for _, each in earlier]
    data = {"earlier": _lines(before, first) | {"colour": list(_EARLIER[: len(before)])}}
    for at, name in enumerate(("Training", "Validation")):
        data[name] = _lines([thinned(errors[at])], first)
        data[f"Other {name}"] = _lines([thinned(each[at]) for each in others], first)
    data |= {"extent": _extent([*data.values()], first), "changes": {"x": np.array(changes, float)}}
    labels = (label, log_epochs, validates, tuple(name for name, _ in earlier))
    return Chart("Error", _draw_errors, labels, data, caption)


def _draw_gauge(sources: Sources, label: str, log_epochs: bool) -> Plot:
    plot = _plot(sources, label, log_epochs)
    line = plot.multi_line("x", "y", source=sources["line"], color=theme.INK, line_width=1.3)
    theme.add_tips(plot, [line], [("Epoch", "$snap_x{0,0}"), (label, "$snap_y")])
    return plot


def gauge(
    curve: Doubles, title: str, label: str, *, log_epochs: bool = False, caption: str = ""
) -> Chart:
    """One positive quantity, such as a rate or a norm."""
    line = _lines([thinned(curve)], int(log_epochs))
    data = {"line": line, "extent": _extent([line], int(log_epochs))}
    return Chart(title, _draw_gauge, (label, log_epochs), data, caption)
