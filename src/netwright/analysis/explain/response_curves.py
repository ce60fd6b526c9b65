"""Partial dependence: how the mean prediction changes as one input varies."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netwright.analysis.explain import calendar
from netwright.analysis.explain.sensitivity import member_graphs, output_names
from netwright.core.arrays import Doubles, Floats
from netwright.core.errors import DataError
from netwright.core.memory import require_memory
from netwright.core.metrics import softmax
from netwright.core.models.schema import Column
from netwright.core.models.table import TableModel, TableModelLike, as_table_model
from netwright.core.options import require_count
from netwright.core.results import Result, aligned, figure
from netwright.core.text import quoted
from netwright.data.model_inputs import finite_inputs
from netwright.data.parsing import names

_MAX_SHOWN_OUTPUTS = 8


@dataclass(frozen=True)
class ResponseCurve(Result):
    """The partial dependence of the predictions on one input (Friedman 2001).

    Each array has a row for each point and a column for each output.

    Attributes
    ----------
    input : str
        The input's name.
    kind : str
        "number", "date" or "category".
    outputs : list of str
        The names of the targets, or of the class probabilities.
    points : list
        The values that the input is set to: numbers, dates as ISO text, or categories.
    mean : ndarray
        The mean prediction over the rows, with this input set to each point in turn.
    low, high : ndarray
        The 10th and 90th percentiles of those rows' predictions.
    spread : ndarray
        The standard deviation of the mean among the members of the ensemble.
    cycles : dict
        For a date, the curves over the hour, the weekday and the season, if the model uses them.
    """

    input: str
    kind: str
    outputs: list[str]
    points: list[Any]
    mean: Doubles
    low: Doubles
    high: Doubles
    spread: Doubles
    cycles: dict[str, "ResponseCurve"] = field(default_factory=dict)

    def lines(self) -> Iterator[str]:
        header, parts = self.outputs[:_MAX_SHOWN_OUTPUTS], self.mean[:, :_MAX_SHOWN_OUTPUTS]
        if len(header) == 1:
            header = [*header, "10% of rows", "90% of rows", "Members' spread"]
            parts = np.hstack([self.mean, self.low, self.high, self.spread])
        rows = [
            [f"{point:.10g}" if self.kind == "number" else point, *map(figure, row)]
            for point, row in zip(self.points, parts, strict=True)
        ]
        yield from aligned([[self.input, *header], *rows])
        for curve in self.cycles.values():
            yield from ("", *curve.lines())


def response_curves(
    model: TableModelLike,
    X: Any,
    inputs: names.Selection = None,
    *,
    n_points: int = 21,
    max_rows: int = 200,
) -> dict[str, ResponseCurve]:
    """Compute a partial dependence curve for each input.

    One input is varied while the others keep the values that they have in X. A numeric input runs
    over the middle 98% of its values in X, or over its training range if it is constant in X. As a
    date varies, each row keeps its weekday and hour, which get curves of their own in `cycles`.

    Parameters
    ----------
    model : estimator or TableModel
        A fitted model of a table.
    X : table
        The rows to average over.
    inputs : sequence of str or int, optional
        The names or positions of the inputs to vary. By default, all that the model uses.
    n_points : int
        The most points on the curve of a number or a date.
    max_rows : int
        The most rows of X to sample.

    Returns
    -------
    dict of str to ResponseCurve
        The curves, by the name of the input.
    """
    model = as_table_model(model, "response_curves")
    require_count("`n_points=`", n_points, 2)
    require_count("`max_rows=`", max_rows)
    values, graph, schema = finite_inputs(model, X), model.graph, model.schema
    rng = np.random.default_rng(0)  # An even stride could fall in step with a design.
    rows = values[rng.choice(len(values), min(len(values), max_rows), replace=False)]
    width = rows.shape[1] + len(graph.centres) * (len(graph.members) + 2)
    require_memory(8 * n_points * len(rows) * width, "A curve", "Lower `n_points=`.")
    curves = {}
    for place in _places(model, inputs):
        column, ends = schema.columns[place], (graph.encoding.lows, graph.encoding.highs)
        grid = _grid(column, values[:, place], [end[place] for end in ends], n_points)
        along = functools.partial(_curve, model, rows.astype(np.float64), place)
        cells = np.repeat(grid[:, None], len(rows), axis=1)
        cycles: dict[str, ResponseCurve] = {}
        if column.cycles:
            days = np.nan_to_num(rows[:, place].astype(np.float64), nan=np.median(grid).round())
            cells = calendar.near(grid, days, column.cycles)
            for name, _ in column.cycles:
                kind, points, moved = calendar.through(name, days, values[:, place], grid[[0, -1]])
                cycles[name] = along(f"{column.name}: {name}", kind, points, moved)
        curve = along(column.name, column.kind, _labels(column, grid), cells)
        curves[column.name] = replace(curve, cycles=cycles)
    return curves


def _curve(
    model: TableModel,
    rows: Doubles,
    place: int,
    name: str,
    kind: str,
    points: list[Any],
    cells: Doubles,
) -> ResponseCurve:
    """`cells[point, row]` is the value that the column at `place` is set to."""
    graph, varied = model.graph, np.tile(rows, (len(points), 1))
    varied[:, place] = cells.ravel()
    alone = member_graphs(graph)
    members = np.array([each.outputs(varied, model.arguments.get("n_jobs")) for each in alone])
    members = members.reshape(len(alone), len(points), len(rows), -1)
    outputs = np.tensordot(graph.ensemble_weights, members, 1)
    if model.classifies:
        members, outputs = softmax(members), softmax(outputs)
    means = members.mean(axis=2)
    variance = np.tensordot(
        graph.ensemble_weights, (means - np.average(means, 0, graph.ensemble_weights)) ** 2, 1
    )
    low, high = np.quantile(outputs, [0.1, 0.9], axis=1)
    mean, spread = outputs.mean(axis=1), np.sqrt(variance)
    return ResponseCurve(name, kind, output_names(model), points, mean, low, high, spread)


def _places(model: TableModel, inputs: names.Selection) -> Sequence[int]:
    offered = model.schema.names
    used = {column.name: place for place, column in enumerate(model.schema.columns)}
    wanted = used if inputs is None else [offered[at] for at in names.select(inputs, offered)]
    if unused := [name for name in wanted if name not in used]:
        raise DataError(f"The model does not use {quoted(unused[0])}, so it has no curve.")
    return [used[name] for name in wanted]


def _grid(column: Column, cells: Floats, ends: Sequence[float], n_points: int) -> Doubles:
    if column.n_codes:
        return np.arange(column.n_codes, dtype=np.float64)
    cells = cells[~np.isnan(cells)].astype(np.float64)
    levels = np.unique(cells)
    if 1 < len(levels) <= n_points:
        return levels
    if len(levels) > 1:
        middle = np.quantile(cells, [0.01, 0.99])
        ends = list(middle if middle[0] < middle[1] else levels[[0, -1]])
    return np.unique(np.linspace(ends[0], ends[1], n_points))


def _labels(column: Column, grid: Doubles) -> list[Any]:
    if column.n_codes:
        return list(column.labels)
    if column.kind == "date":
        return list(map(calendar.date_text, grid.tolist()))
    return grid.tolist()
