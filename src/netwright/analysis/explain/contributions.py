"""Shapley contributions: how much each input adds to each prediction."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from netwright.analysis.explain.background import summary_rows
from netwright.analysis.explain.calendar import date_text
from netwright.analysis.explain.sensitivity import by_input, output_names
from netwright.analysis.explain.shapley import Shapley, pool_size
from netwright.core.arrays import Doubles, Floats
from netwright.core.errors import DataError, NetwrightError
from netwright.core.memory import require_memory
from netwright.core.metrics import softmax
from netwright.core.models.schema import Column
from netwright.core.models.table import TableModel, TableModelLike, as_table_model
from netwright.core.options import require_between
from netwright.core.results import Result, aligned, figure
from netwright.core.text import listed, quoted
from netwright.data.model_inputs import exposure_for, finite_inputs, read_exposure

_PREDICTIONS_A_ROW = 768  # Split among the walks, so a narrow table gets more walks.
_MIN_WALKS, _MAX_WALKS = 24, 96
_MAX_EFFORT = 1000
_MAX_STEPS, _BAR = 15, 30  # Of a waterfall.
_MAX_SHOWN = 60


class WaterfallStep(NamedTuple):
    input: str
    value: str  # The row's own, as text.
    contribution: float


@dataclass(frozen=True)
class Waterfall(Result):
    """The steps from the base value to one row's prediction. Print it for a text chart.

    Attributes
    ----------
    output : str
        The target or class probability that is explained.
    base : float
        The mean prediction over the background rows.
    prediction : float
        The prediction for this row.
    steps : list of WaterfallStep
        Each input's name, value and contribution, with the largest contribution first.
    """

    output: str
    base: float
    prediction: float
    steps: list[WaterfallStep]

    def shown(self) -> list[WaterfallStep]:
        """The steps to display. If there are many, the smallest are merged into one."""
        if len(self.steps) <= _MAX_STEPS:
            return self.steps
        first, rest = self.steps[: _MAX_STEPS - 1], self.steps[_MAX_STEPS - 1 :]
        return [
            *first,
            WaterfallStep(f"{len(rest):,} others", "", sum(each.contribution for each in rest)),
        ]

    def levels(self) -> Doubles:
        """The base value, and then the running total after each displayed step."""
        return np.cumsum([self.base, *(step.contribution for step in self.shown())])

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"steps": [step._asdict() for step in self.steps]}

    def lines(self) -> Iterator[str]:
        levels = self.levels()
        places = np.rint(_BAR * (levels - levels.min()) / (np.ptp(levels) or 1)).astype(int)
        # Enough digits to show the steps, however far the level is from zero.
        decimals = int(np.clip(3 - np.floor(np.log10(np.ptp(levels) or 1)), 0, 15))
        totals = [f"{level:z,.{decimals}f}" for level in levels]
        rows = [
            ["Input", "Value", "Contribution", self.output, ""],
            ["(base)", "", "", totals[0], ""],
        ]
        for at, step in enumerate(self.shown()):
            left, right = sorted(places[at : at + 2])
            bar = " " * left + ("+" if step.contribution > 0 else "-") * (right - left)
            change = f"{step.contribution:+z,.{decimals}f}"
            rows.append([step.input, step.value, change, totals[at + 1], bar])
        yield from aligned([*rows, ["(prediction)", "", "", totals[-1], ""]], left=(0, 1, 4))


@dataclass(frozen=True)
class Contributions(Result):
    """Each input's contribution to each prediction: `base + values.sum(axis=1) == predictions`.

    If the model has a single output, the arrays have no axis for the outputs.

    Attributes
    ----------
    inputs : list of str
        Every column that the model was fitted on. An unused column contributes 0.
    outputs : list of str
        The names of the targets, or of the class probabilities.
    base : float or ndarray
        The mean prediction over the background rows. With an exposure, each row has its own.
    is_exact : bool
        True if the Shapley values are exact, and False if they were estimated by sampling.
    values : ndarray of shape (rows, inputs, outputs)
        The contributions.
    predictions : ndarray of shape (rows, outputs)
        The predictions that they add up to.
    model : TableModel
        The model that is explained.
    rows : ndarray
        The explained rows, as the numbers that the model reads.
    """

    inputs: list[str]
    outputs: list[str]
    base: Any
    is_exact: bool
    values: Doubles = field(repr=False)
    predictions: Doubles = field(repr=False)
    model: TableModel = field(repr=False)
    rows: Floats = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        arrays = {"values": self.values.tolist(), "predictions": self.predictions.tolist()}
        return super().to_json() | arrays

    def waterfall(self, row: int = 0, output: Any = None) -> Waterfall:
        """Return the contributions to one row's prediction, largest first.

        Parameters
        ----------
        row : int
            The row's position in X.
        output : str, optional
            The target or class to explain. By default, the first target or the most probable class.
        """
        n_rows, model = len(self.values), self.model
        if not (isinstance(row, int | np.integer) and -n_rows <= row < n_rows):
            raise NetwrightError(f"`row=` must be a position from 0 to {n_rows - 1}, not {row!r}.")
        predictions = np.atleast_1d(self.predictions[row])
        at = int(predictions.argmax()) if model.classifies else 0
        if output is not None:
            at = _output_at(model, str(output))
        values = self.values[row].reshape(len(self.inputs), -1)[:, at]
        by_name = dict(zip(self.inputs, values.tolist(), strict=True))
        steps = [
            WaterfallStep(column.name, _as_text(column, float(cell)), by_name[column.name])
            for column, cell in zip(model.schema.columns, self.rows[row], strict=True)
        ]
        steps.sort(key=lambda step: -abs(step.contribution))
        base = np.atleast_1d(np.broadcast_to(self.base, self.predictions.shape)[row])
        return Waterfall(self.outputs[at], float(base[at]), float(predictions[at]), steps)

    def lines(self) -> Iterator[str]:
        if len(self.values) == 1:
            yield from self.waterfall().lines()
            return
        sizes = abs(self.values).mean(axis=0).reshape(len(self.inputs), -1)
        order = np.argsort(-sizes.sum(axis=1), kind="stable")[:_MAX_SHOWN]
        yield f"The mean absolute contribution of each input, over {len(self.values):,} rows."
        rows = [[self.inputs[at], *map(figure, sizes[at])] for at in order]
        yield from aligned([["Input", *self.outputs], *rows])


def _output_at(model: TableModel, name: str) -> int:
    for names in (model.output_names, output_names(model)):
        if name in names:
            return names.index(name)
    raise NetwrightError(f"The model predicts {listed(model.output_names)}, not {quoted(name)}.")


def _as_text(column: Column, cell: float) -> str:
    if np.isnan(cell):
        return "(missing)"
    if column.n_codes:
        return column.labels[int(cell)] if cell >= 0 else "(unknown)"
    if column.kind == "date":
        return date_text(cell)
    return f"{cell:.7g}" if abs(cell) < 1e5 else f"{cell:.12g}"


def predictions_of(model: TableModel, rows: Doubles) -> Doubles:
    outputs = model.graph.outputs(np.ascontiguousarray(rows))
    return softmax(outputs) if model.classifies else outputs


def count_walks(model: TableModel, effort: float = 1) -> int:
    usual = _PREDICTIONS_A_ROW / (2 * max(len(model.schema.columns) - 1, 1))
    return max(round(effort * min(max(usual, _MIN_WALKS), _MAX_WALKS)), 1)


def sample_rows(rows: Floats, count: int) -> Doubles:
    """At most `count` of the rows, chosen at random but the same each time."""
    if len(rows) > count:
        rows = rows[np.random.default_rng(0).choice(len(rows), count, replace=False)]
    return rows.astype(np.float64)


@functools.lru_cache(maxsize=2)  # Making one takes as long as explaining 70 rows.
def _against_summaries(model: TableModel, n_walks: int) -> Shapley:
    background = summary_rows(model, pool_size(n_walks))
    return Shapley(functools.partial(predictions_of, model), background, n_walks)


def explainer_for(model: TableModel, background: Any, effort: float) -> Shapley:
    require_between("`effort=`", effort, 0.01, _MAX_EFFORT)
    n_walks = count_walks(model, effort)
    if background is None:
        return _against_summaries(model, n_walks)
    if not len(rows := finite_inputs(model, background)):
        raise DataError("The background has no rows.")
    rows = sample_rows(rows, 2 * pool_size(n_walks))
    return Shapley(functools.partial(predictions_of, model), rows, n_walks)


def explained(model: TableModel, explainer: Shapley, X: Any, exposure: Any = None) -> Contributions:
    rows, base = finite_inputs(model, X), explainer.base.copy()
    n_bytes = 16 * len(rows) * len(model.schema.names) * len(base)
    require_memory(n_bytes, f"Explaining {len(rows):,} rows", "Give fewer at a time.")
    amounts = None
    if exposure is not None:
        amounts = read_exposure(exposure_for(model, X, exposure), X, len(rows))[:, None]
    values = explainer.values(rows.astype(np.float64), model.arguments.get("n_jobs"))
    values = by_input(model, values.swapaxes(1, 2)).swapaxes(1, 2)
    predictions = predictions_of(model, rows)
    if amounts is not None:
        base, predictions = base * amounts, predictions * amounts
        values = values * amounts[..., None]
    if len(explainer.base) == 1:
        base, values, predictions = base.T[0], values[..., 0], predictions[:, 0]
    inputs, outputs = list(model.schema.names), output_names(model)
    return Contributions(
        inputs, outputs, base, explainer.is_exact, values, predictions, model, rows
    )


def contributions(
    model: TableModelLike,
    X: Any,
    *,
    background: Any = None,
    exposure: Any = None,
    effort: float = 1,
) -> Contributions:
    """Split each row's prediction among the inputs, using Shapley values.

    The contributions and the base value add up exactly to the prediction, in the target's units or
    as a probability. A row gets the same contributions alone as in any batch.

    Parameters
    ----------
    model : estimator or TableModel
        A fitted model of a table.
    X : table
        The rows to explain.
    background : table, optional
        The rows to compare with, such as the training table or one reference row. By default,
        synthetic rows are made from the model's summaries of its training table.
    exposure : str or array-like, optional
        As for `predict`. With an exposure, the predicted totals are explained. Without one, the
        rates are.
    effort : float
        The amount of sampling, as a multiple of the default. Four times the effort halves the
        sampling error.

    Returns
    -------
    Contributions
        The contributions, the base value and the predictions.
    """
    model = as_table_model(model, "contributions")
    return explained(model, explainer_for(model, background, effort), X, exposure)
