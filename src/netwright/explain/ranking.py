"""How strongly a model's outputs respond to each input."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from netwright.base.errors import NetwrightError
from netwright.base.results import Result, aligned, figure
from netwright.explain.differentiator import Differentiator
from netwright.kernels.columns import Doubles
from netwright.kernels.machine import Floats
from netwright.models.inputs import locate_infinity
from netwright.models.table_models import require_table_model
from netwright.network.encoding import InfiniteValueError

_BAR, _MOST_SHOWN = 20, 60


@dataclass(frozen=True)
class Sensitivity(Result):
    """Arrays end in an entry for each of `inputs`: every column that the model was fitted on."""

    inputs: list[str]
    kinds: list[str]  # "number", "date", "category" or "unused"
    outputs: list[str]  # The targets, or the classes whose probabilities respond.
    importance: Doubles  # The mean of `effects` over the outputs, with targets standardised.
    spread: Doubles  # The standard deviation of the members' own importances.
    ranking: list[str]  # The inputs, most important first.
    effects: Doubles  # By output: the mean |derivative| times the input's standard deviation.
    slopes: Doubles  # By output: the mean derivative, in the user's units. NaN for a category.
    member_importance: Doubles
    n_rows: int
    notes: list[str]

    def lines(self) -> Iterator[str]:
        top, order = self.importance.max(), np.argsort(-self.importance, kind="stable")
        columns = {"Importance": self.importance}
        if len(self.member_importance) > 1:
            columns["Spread"] = self.spread
        table = [["Input", *columns, ""]]
        for at in order[:_MOST_SHOWN]:
            bar = "#" * round(_BAR * self.importance[at] / top) if top else ""
            bar = "(unused)" if self.kinds[at] == "unused" else bar
            table.append([self.inputs[at], *(f"{x[at]:.4f}" for x in columns.values()), bar])
        mirrored = len(self.outputs) == 2 and np.array_equal(*self.effects)
        if len(self.outputs) == 1 or mirrored:
            table[0].insert(-1, f"Mean slope of {self.outputs[-1]}")
            for row, at in zip(table[1:], order, strict=False):
                row.insert(-1, figure(self.slopes[-1, at]))
        yield from aligned(table, left=(0, len(table[0]) - 1))
        if len(order) > _MOST_SHOWN:
            yield f"And {len(order) - _MOST_SHOWN:,} weaker inputs."
        yield from (f"Note: {note}" for note in self.notes)


def output_names(model: Any) -> list[str]:
    if is_classifier(model):
        return [f"p({label})" for label in model.classes_.tolist()]
    return list(model.target_names_)


def _votes(model: Any) -> bool:
    return not all(layer.is_exact for each in model.graph_.members for layer in each.layers)


@contextmanager
def _rows_of(model: Any, X: Any, tool: str) -> Iterator[tuple[Differentiator, Floats]]:
    require_table_model(model, tool)
    values = model._values(X)
    try:
        yield Differentiator(model.graph_, chances=is_classifier(model)), values
    except InfiniteValueError:  # Looking for one beforehand would cost as much as a small network.
        raise locate_infinity(model.schema_, values) from None


def _by_input(model: Any, by_column: Doubles) -> Doubles:
    """Widen the last axis with zeros for the columns that the model does not read."""
    schema = model.schema_
    if len(schema.columns) == len(schema.names):
        return by_column
    used = {column.name for column in schema.columns}
    wide = np.zeros((*by_column.shape[:-1], len(schema.names)))
    wide[..., [name in used for name in schema.names]] = by_column
    return wide


def derivatives(model: Any, X: Any) -> Doubles:
    """Exact ∂output/∂input in the user's units, as an array of rows by outputs by inputs.

    A classifier's outputs are its probabilities, and a date's unit is a day. A missing number and
    an unused column get 0. A category, which has no derivative, gets the standard deviation of the
    first-order changes that switching to each of its values would bring.
    """
    with _rows_of(model, X, "derivatives") as (differentiator, values):
        if _votes(model):
            raise NetwrightError(
                "A vote changes in jumps, so it has no useful derivatives. Fit with `combine=mean`."
            )
        return _by_input(model, differentiator.jacobian(values, model.n_jobs))


def sensitivity(model: Any, X: Any) -> Sensitivity:
    """Rank the inputs by the mean size of the outputs' derivatives on these rows.

    An importance of 0.5 says that moving the input by its standard deviation in training typically
    moves a target by half of its own, or a probability by 0.5, were the slope to hold.
    """
    with _rows_of(model, X, "sensitivity") as (differentiator, values):
        slopes, effects, member_effects = differentiator.averages(values, model.n_jobs)
    graph, names = model.graph_, model.schema_.names
    units = 1.0 if is_classifier(model) else graph.scales[:, None]
    importance = _by_input(model, effects.mean(axis=0))
    members = _by_input(model, member_effects.mean(axis=1))
    kinds = {column.name: column.kind for column in model.schema_.columns}
    notes = ["The model is a constant, so no input matters."] * (not importance.any())
    if _votes(model):
        notes.append("A vote has no slopes, so these are the slopes of the voters' own outputs.")
    return Sensitivity(
        inputs=list(names),
        kinds=[kinds.get(name, "unused") for name in names],
        outputs=output_names(model),
        importance=importance,
        spread=np.sqrt(graph.shares @ (members - graph.shares @ members) ** 2),
        ranking=[names[at] for at in np.argsort(-importance, kind="stable")],
        effects=_by_input(model, effects * units),
        slopes=_by_input(model, np.where(graph.encoding.n_codes, np.nan, slopes * units)),
        member_importance=members,
        n_rows=len(values),
        notes=notes,
    )
