"""A dynamic model's figures: its signals against time, and its cell as a diagram."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles
from netwright.core.networks.cell import Cell, Link, Stage
from netwright.core.networks.layers import Dense
from netwright.views import marks, theme
from netwright.views.activities import LayerActivity, kind_of
from netwright.views.chart import Chart
from netwright.views.diagram import layer_diagram

Times = NDArray[Any]  # Numbers, or dates.
_MAX_BUCKETS, _MAX_LAGS = 1000, 40


def envelope(times: Times, values: Doubles) -> tuple[Times, Doubles]:
    """The lowest and the highest sample of each stretch, which draw the same line as all would."""
    size = -(-len(values) // _MAX_BUCKETS)
    if size <= 2:
        return times, values
    buckets = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    is_gap = np.isnan(buckets)
    ends = np.where(is_gap, np.inf, buckets).argmin(1), np.where(is_gap, -np.inf, buckets).argmax(1)
    kept = np.unique(np.arange(len(buckets)) * size + np.array(ends)).clip(max=len(values) - 1)
    return times[kept], values[kept]


def envelope_band(times: Times, low: Doubles, high: Doubles, name: str) -> marks.Mark:
    """A band of any length, by the widest reach of each stretch."""
    starts = np.arange(0, len(times), -(-len(times) // _MAX_BUCKETS))
    ends = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
    return marks.band(times[starts], *ends, name, color=theme.BLUE)


def traces(
    title: str,
    x_label: str,
    y_label: str,
    times: Times,
    signals: Mapping[str, Doubles],
    *more: marks.Mark,
    **options: Any,
) -> Chart:
    """Named signals of any length. Of several, the first is a grey ground for the others."""
    styles: list[dict[str, Any]] = [{"line_width": 1.3} for _ in signals]
    if len(signals) > 1:
        styles[0] = {"line_width": 3.5, "color": theme.FAINT}
    lines = [
        marks.line(*envelope(times, values), name, **style)
        for (name, values), style in zip(signals.items(), styles, strict=True)
    ]
    span: dict[str, Any] = {"x_range": (times[0], times[-1])} if len(times) > 1 else {}
    return marks.plot(title, x_label, y_label, *more, *lines, **span | options)


def correlations(errors: Doubles, signal: Doubles) -> Doubles:
    """Of each error with the signal 0, 1, ... samples before. NaN errors are left out."""
    errors, signal = (np.nan_to_num(each - np.nanmean(each)) for each in (errors, signal))
    lags = range(min(_MAX_LAGS, len(errors) // 4) + 1)
    products = np.array([errors[lag:] @ signal[: len(signal) - lag] for lag in lags])
    return products / (np.linalg.norm(errors) * np.linalg.norm(signal) or 1)


def correlogram(title: str, series: Mapping[str, Doubles], n_samples: int, caption: str) -> Chart:
    """Correlations by lag, over the band that holds 99% of those of white noise."""
    lags, reach = np.arange(max(map(len, series.values()))), 2.58 / np.sqrt(n_samples)
    chance = marks.band(lags, -reach, reach, "Chance", color=theme.MUTED)
    lines = (marks.line(lags, values, name, line_width=1.5) for name, values in series.items())
    return marks.plot(title, "Lag, in samples", "Correlation", chance, *lines, caption=caption)


def _main_path(cell: Cell) -> list[tuple[Stage, range, Doubles]]:
    """Stages with their signals and weights, traced back from the outputs within one step."""
    path, wanted = [], set(cell.outputs)
    for (stage, first, _), network in reversed(
        [*zip(cell.laid_out(), cell.networks(), strict=True)]
    ):
        if wanted.intersection(own := range(first, first + stage.width)):
            path.append((stage, own, network.matrices()[0]))
            wanted = {signal for signal, delay in stage.links if not delay}
    return path[::-1]


def run_with_signals(
    cell: Cell, inputs: Doubles, segments: NDArray[np.void], starts: Doubles
) -> Doubles:
    """Run a cell. Each step gives every stage's signals, and then the main path's inputs."""
    links = _main_path(cell)[0][0].links
    copying = np.eye(len(links) + 1, len(links))
    stages = (*cell.stages, Stage(links, (Dense(len(links)),)))
    everything = tuple(range(cell.n_inputs, cell.n_signals + len(links)))
    opened = Cell(cell.n_inputs, stages, everything, np.append(cell.weights, copying))
    return opened.loop.play(inputs, segments, starts)


def cell_diagram(
    cell: Cell, signals: Doubles, inputs: Sequence[str], outputs: Sequence[str]
) -> Chart:
    """`signals` are steps from `run_with_signals`, turned to have a row for each signal."""
    path = _main_path(cell)
    links = path[0][0].links
    # In an open loop, the measured outputs are inputs too.
    names = dict(enumerate((*inputs, *outputs)[: cell.n_inputs]))
    names |= zip(cell.outputs, outputs, strict=True)

    def name(link: Link) -> str:
        own = names.get(link.signal, f"unit {link.signal + 1 - cell.n_inputs}")
        return f"{own}(t−{link.delay})" if link.delay else f"{own}(t)"

    def layers() -> Iterator[LayerActivity]:
        below, values, kind = links, signals[-len(links) :], "linear"
        for stage, own, matrix in path:
            feeds = np.array([[link == each for link in stage.links] for each in below])
            yield LayerActivity(kind, values, np.vstack([feeds @ matrix[:-1], matrix[-1]]))
            below, kind = tuple(Link(signal, 0) for signal in own), kind_of(stage.layers)
            values = signals[np.subtract(own, cell.n_inputs)]
        yield LayerActivity(kind, values, None)

    caption = "The main path of one step. Shortcuts and feedback are not drawn"
    read = [*map(name, links)]
    return layer_diagram([*layers()], signals.shape[1], read, outputs, caption=caption)
