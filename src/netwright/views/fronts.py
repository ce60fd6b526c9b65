"""Charts of the Pareto front that `suggest` finds."""

import itertools
from collections.abc import Sequence
from typing import Any

import narwhals
import numpy as np

from netwright.core.errors import NetwrightError
from netwright.data.parsing import names
from netwright.views import marks, theme
from netwright.views.chart import Chart

Objectives = str | Sequence[str] | None

_MAX_PAIRS, _MAX_NUMBERED = 10, 30


def front(
    suggestions: Any, maximize: Objectives = None, minimize: Objectives = None
) -> list[Chart]:
    """Plot a Pareto front, with one chart for each pair of objectives.

    Parameters
    ----------
    suggestions : DataFrame
        The table that `design.suggest` returned.
    maximize, minimize : str or list of str
        The objectives, as they were given to `suggest`.
    """
    table = narwhals.from_native(suggestions, eager_only=True)
    objectives = [
        (_column_of(objective, table.columns), better)
        for given, better in ((maximize, "higher"), (minimize, "lower"))
        for objective in (given if isinstance(given, list | tuple) else [given])
        if objective is not None
    ]
    if len(objectives) < 2:
        raise NetwrightError(
            "A front needs two or more objectives, in `maximize=` and `minimize=`."
        )
    charts = []
    for pair in itertools.islice(itertools.combinations(objectives[::-1], 2), _MAX_PAIRS):
        (x, x_ends), (y, y_ends) = (_with_interval(table, name) for name, _ in pair)
        faint: dict[str, Any] = {"alpha": 0.3, "line_width": 3, "color": theme.BLUE}
        parts = [marks.segments(x_ends[0], y, x_ends[1], y, **faint)] if x_ends else []
        parts += [marks.segments(x, y_ends[0], x, y_ends[1], **faint)] if y_ends else []
        caption = "Numbers count the settings in the table"
        if parts:
            caption += ", and bars are prediction intervals"
        if len(objectives) == 2:
            parts.append(marks.line(np.sort(x), y[np.argsort(x)], line_width=1))
        parts.append(marks.points(x, y, size=8))
        parts.append(marks.points(x[0], y[0], "Best compromise", size=11, color=theme.ORANGE))
        if len(x) <= _MAX_NUMBERED:
            parts.append(marks.labels(x, y, range(1, len(x) + 1)))
        x_label, y_label = (f"{name} ({end} is better)" for name, end in pair)
        charts.append(
            marks.plot("Pareto front", x_label, y_label, *parts, caption=caption, height=420)
        )
    return charts


def _column_of(objective: Any, columns: list[str]) -> str:
    for name in (str(objective), f"p_{objective}"):  # A bare label stands for its probability.
        if (at := names.find(name, columns)) is not None:
            return columns[at]
    raise names.UnknownColumnError(names.not_found(str(objective), columns))


def _with_interval(table: Any, name: str) -> tuple[Any, list[Any]]:
    ends = [f"{name}_low", f"{name}_high"]
    has_interval = set(ends) <= set(table.columns)
    return table[name].to_numpy(), [table[end].to_numpy() for end in ends] if has_interval else []
