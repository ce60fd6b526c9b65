"""The inputs, ranked by how much they contribute to predictions."""

from dataclasses import replace
from typing import Any

import numpy as np

from netwright.analysis.explain.background import summary_rows
from netwright.analysis.explain.contributions import count_walks, sample_rows
from netwright.analysis.explain.sensitivity import (
    InputRanking,
    by_input,
    member_graphs,
    ranked,
    sensitivity,
)
from netwright.analysis.explain.shapley import Shapley, pool_size
from netwright.core.arrays import Doubles
from netwright.core.metrics import softmax
from netwright.core.models.table import TableModel, TableModelLike, as_table_model
from netwright.data.model_inputs import finite_inputs
from netwright.fitting.summaries import reciprocal

_MAX_ROWS, _MIN_ROWS = 500, 60  # How many rows are explained.
_MAX_WALKS, _MIN_WALKS = 24, 8  # A mean over rows needs fewer than one row does.
_USUAL_WORK, _MAX_WORK = 3e10, 3e11  # Multiply-adds.
_CELL_WORK = 100  # The cost, in multiply-adds, of setting one cell for one member.
_MIN_BACKGROUND = 10
_FEW_ROWS = (
    "X has very few rows, so they are compared with the model's summaries of its training table."
)
_TOO_LARGE = (
    "Contributions would be slow for a model of this size, so the inputs are ranked by their "
    "mean slopes."
)


def importance(model: TableModelLike, X: Any) -> InputRanking:
    """Rank the inputs by their mean absolute contribution to the predictions.

    An importance of 0.5 means that the input typically moves the prediction away from its mean over
    X by half a standard deviation of the target, or by 0.5 in probability. The pixels of images,
    the samples of signals and the inputs of a very large model are ranked by `sensitivity` instead.

    Parameters
    ----------
    model : estimator or TableModel
        A fitted model of a table.
    X : table
        The rows to average over. At most 500 of them are sampled.

    Returns
    -------
    InputRanking
        Each input's importance, and the inputs in order.
    """
    model = as_table_model(model, "importance")
    by_slopes = sensitivity(model, X)
    if model.image_shape or model.is_constant:
        return by_slopes
    graph, n_columns = model.graph, len(model.schema.columns)
    prediction_work = sum(member.n_products + _CELL_WORK * n_columns for member in graph.members)
    walk_work = 2 * n_columns * prediction_work
    if walk_work * _MIN_WALKS * 2 * _MIN_ROWS > _MAX_WORK:  # Choosing the walks doubles the work.
        return replace(by_slopes, notes=[*by_slopes.notes, _TOO_LARGE])
    affordable = _USUAL_WORK / walk_work
    n_walks = int(np.clip(affordable / _MAX_ROWS, _MIN_WALKS, min(_MAX_WALKS, count_walks(model))))
    n_rows = int(np.clip(affordable / n_walks, _MIN_ROWS, _MAX_ROWS))

    rows = finite_inputs(model, X)
    background, notes = sample_rows(rows, pool_size(n_walks)), []
    if len(rows) < _MIN_BACKGROUND:
        background, notes = summary_rows(model, pool_size(n_walks)), [_FEW_ROWS]
    explainer = Shapley(_WithMembers(model), background, n_walks)
    values = explainer.values(sample_rows(rows, n_rows), model.arguments.get("n_jobs"))
    sizes = abs(values).mean(axis=0).T.reshape(-1, len(graph.centres), n_columns)
    sizes = by_input(model, sizes)
    units = 1.0 if model.classifies else reciprocal(graph.scales)[:, None]
    standard = (sizes * units).mean(axis=1)
    return replace(
        by_slopes,
        measure="contribution",
        effects=sizes[0],
        notes=notes,
        **ranked(model, standard[0], standard[1:]),
    )


class _WithMembers:
    """Predicts with the ensemble and with each member, for the cost of the ensemble alone."""

    def __init__(self, model: TableModel) -> None:
        self._model, self._members = model, member_graphs(model.graph)

    def __call__(self, rows: Doubles) -> Doubles:
        rows = np.ascontiguousarray(rows)
        members = np.stack([each.outputs(rows) for each in self._members], axis=1)
        mean = np.einsum("rmo,m->ro", members, self._model.graph.ensemble_weights)
        outputs = np.concatenate([mean[:, None], members], axis=1)
        return (softmax(outputs) if self._model.classifies else outputs).reshape(len(rows), -1)
