"""How strongly a model's outputs respond to each input."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.models.table import TableModel, TableModelLike, as_table_model
from netwright.core.networks.encoding import InfiniteValueError
from netwright.core.networks.graph import Graph
from netwright.core.results import Result, aligned, figure
from netwright.data.model_inputs import locate_infinity, read_inputs
from netwright.fitting.differentiator import Differentiator, differentiator_of

T = TypeVar("T")
_BAR, _MAX_SHOWN = 20, 60


@dataclass(frozen=True)
class InputRanking(Result):
    """The inputs in order of importance. Print it for a table.

    The last axis of each array has an entry for each of `inputs`.

    Attributes
    ----------
    measure : str
        "contribution" or "sensitivity": what the importances are based on.
    inputs : list of str
        Every column that the model was fitted on.
    kinds : list of str
        For each input, "number", "date", "category" or "unused".
    outputs : list of str
        The names of the targets, or of the class probabilities.
    importance : ndarray
        The mean of `effects` over the outputs, with the targets standardised.
    spread : ndarray
        The standard deviation of the importance among the members of the ensemble.
    ranking : list of str
        The inputs, most important first.
    effects : ndarray of shape (outputs, inputs)
        The mean absolute contribution, or the mean absolute derivative times the input's standard
        deviation.
    slopes : ndarray of shape (outputs, inputs)
        The mean derivative, in the data's own units. NaN for a categorical input.
    member_importance : ndarray of shape (members, inputs)
        The importances for each member of the ensemble.
    notes : list of str
        Any remarks on how the ranking was made.
    """

    measure: Literal["contribution", "sensitivity"]
    inputs: list[str]
    kinds: list[str]
    outputs: list[str]
    importance: Doubles
    spread: Doubles
    ranking: list[str]
    effects: Doubles
    slopes: Doubles
    member_importance: Doubles
    notes: list[str]

    def lines(self) -> Iterator[str]:
        top, order = self.importance.max(), np.argsort(-self.importance, kind="stable")
        columns = {"Importance": self.importance}
        if len(self.member_importance) > 1:
            columns["Spread"] = self.spread
        table = [["Input", *columns, ""]]
        for at in order[:_MAX_SHOWN]:
            bar = "#" * round(_BAR * self.importance[at] / top) if top else ""
            bar = "(unused)" if self.kinds[at] == "unused" else bar
            table.append([self.inputs[at], *(f"{x[at]:.4f}" for x in columns.values()), bar])
        mirrored = len(self.outputs) == 2 and np.allclose(self.effects[0], self.effects[1], atol=0)
        if len(self.outputs) == 1 or mirrored:
            table[0].insert(-1, f"Mean slope of {self.outputs[-1]}")
            for row, at in zip(table[1:], order, strict=False):
                row.insert(-1, figure(self.slopes[-1, at]))
        yield from aligned(table, left=(0, len(table[0]) - 1))
        if len(order) > _MAX_SHOWN:
            yield f"And {len(order) - _MAX_SHOWN:,} weaker inputs."
        yield from (f"Note: {note}" for note in self.notes)


def output_names(model: TableModel) -> list[str]:
    if model.classes is not None:
        return [f"p({label})" for label in model.classes.tolist()]
    return list(model.target_names)


def member_graphs(graph: Graph) -> list[Graph]:
    """A graph for each member of the ensemble, which predicts with that member alone."""
    return [replace(graph, members=(each,), ensemble_weights=np.ones(1)) for each in graph.members]


def _votes(model: TableModel) -> bool:
    return not model.graph.members[-1].layers[-1].is_exact


def _differentiate(model: TableModel, X: Any, method: Callable[..., T]) -> T:
    values = read_inputs(model, X)
    try:
        return method(
            differentiator_of(model.graph, chances=model.classifies),
            values,
            model.arguments.get("n_jobs"),
        )
    except InfiniteValueError:  # Looking for one beforehand would cost as much as a small network.
        raise locate_infinity(model.schema, values) from None


def by_input(model: TableModel, by_column: Doubles) -> Doubles:
    """Widen the last axis with zeros for the columns that the model does not read."""
    schema = model.schema
    if len(schema.columns) == len(schema.names):
        return by_column
    used = {column.name for column in schema.columns}
    wide = np.zeros((*by_column.shape[:-1], len(schema.names)))
    wide[..., [name in used for name in schema.names]] = by_column
    return wide


def ranked(model: TableModel, importance: Doubles, members: Doubles) -> dict[str, Any]:
    """The fields of a ranking that follow from the ensemble's importances and its members'."""
    weights, names = model.graph.ensemble_weights, model.schema.names
    return {
        "importance": importance,
        "member_importance": members,
        "spread": np.sqrt(weights @ (members - weights @ members) ** 2),
        "ranking": [names[at] for at in (-importance).argsort(kind="stable").tolist()],
    }


def derivatives(model: TableModelLike, X: Any) -> Doubles:
    """Compute the exact derivative of each output with respect to each input.

    The derivatives are in the data's own units, and a date's unit is one day. A classifier's
    outputs are its probabilities. A missing number and an unused column get 0. A categorical input
    has no derivative, so it gets the standard deviation of the first-order changes in the output
    that switching to each of its categories would cause.

    Parameters
    ----------
    model : estimator or TableModel
        A fitted model of a table.
    X : table
        The rows at which to differentiate.

    Returns
    -------
    ndarray of shape (rows, outputs, inputs)
        The derivatives ∂output/∂input.
    """
    model = as_table_model(model, "derivatives")
    if _votes(model):
        raise NetwrightError(
            "A vote changes in jumps, so it has no useful derivatives. Fit with `combine=mean`."
        )
    return by_input(model, _differentiate(model, X, Differentiator.jacobian))


def sensitivity(model: TableModelLike, X: Any) -> InputRanking:
    """Rank the inputs by the mean absolute derivative of the outputs.

    The importance of an input x for a target y is mean |∂y/∂x| · sd(x) / sd(y), with the standard
    deviations taken from training. So 0.5 means that, if the slope held, moving the input by one
    standard deviation would typically move the target by half of one, or a probability by 0.5.

    Parameters
    ----------
    model : estimator or TableModel
        A fitted model of a table.
    X : table
        The rows to average over.

    Returns
    -------
    InputRanking
        Each input's importance, and the inputs in order.
    """
    model = as_table_model(model, "sensitivity")
    slopes, effects, member_effects = _differentiate(model, X, Differentiator.averages)
    graph, names = model.graph, model.schema.names
    scales = 1.0 if model.classifies else graph.scales[:, None]
    importance = by_input(model, effects.sum(axis=0) / len(effects))
    members = by_input(model, member_effects.sum(axis=1) / len(effects))
    kinds = {column.name: column.kind for column in model.schema.columns}
    notes = [] if importance.any() else ["The model is a constant, so no input matters."]
    if _votes(model):
        notes.append("A vote has no slopes, so these are the slopes of the members' own outputs.")
    return InputRanking(
        measure="sensitivity",
        inputs=list(names),
        kinds=[kinds.get(name, "unused") for name in names],
        outputs=output_names(model),
        effects=by_input(model, effects * scales),
        slopes=by_input(model, np.where(graph.encoding.n_codes, np.nan, slopes)),
        notes=notes,
        **ranked(model, importance, members),
    )
