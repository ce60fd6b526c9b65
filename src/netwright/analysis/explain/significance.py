"""The rows that say most about a model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.metrics import softmax
from netwright.core.models.table import TableModelLike, as_table_model
from netwright.core.networks.graph import Graph
from netwright.core.networks.layers import Dense
from netwright.core.networks.network import Network
from netwright.core.options import require_between, require_choice, require_number
from netwright.core.results import Result, aligned, figure
from netwright.data.model_inputs import finite_inputs
from netwright.fitting.differentiator import Differentiator
from netwright.fitting.summaries import reciprocal, sample_of

MEASURES = {
    "sensitivity": "the size of the outputs' gradient",
    "hidden": "the novelty of the hidden activations",
    "boundary": "nearness to the class boundary",
}
_BLOCK_CELLS, _MAX_SHOWN = 2**21, 20
Measure = Callable[[Floats], Doubles]


@dataclass(frozen=True)
class Patterns(Result):
    """The most significant rows of a table.

    Attributes
    ----------
    by : str
        The measure of significance.
    rows : ndarray
        The positions of the chosen rows in X, most significant first.
    significance : ndarray
        The significance of each chosen row.
    of_every_row : ndarray
        The significance of every row of X, in the order of X.
    """

    by: str
    rows: Indices
    significance: Doubles
    of_every_row: Doubles = field(repr=False)

    def lines(self) -> Iterator[str]:
        n_rows = len(self.of_every_row)
        yield f"The top {len(self.rows):,} of {n_rows:,} rows, by {MEASURES[self.by]}:"
        pairs = zip(self.rows[:_MAX_SHOWN], self.significance, strict=False)
        table = [["Row", "Significance"], *([str(row), figure(value)] for row, value in pairs)]
        yield from aligned(table, left=())
        if len(self.rows) > _MAX_SHOWN:
            yield f"And {len(self.rows) - _MAX_SHOWN:,} more."


def significant_patterns(
    model: TableModelLike, X: Any, *, by: str = "sensitivity", share: float = 0.3
) -> Patterns:
    """Find the rows that say most about a model. The inputs are measured in standard deviations.

    Parameters
    ----------
    model : estimator or TableModel
        A fitted model of a table.
    X : table
        The rows to rank.
    by : {"sensitivity", "hidden", "boundary"}
        The measure of significance. "sensitivity" is the norm of ∂y/∂x. "hidden" is the Mahalanobis
        distance of the last hidden layer's activations from their mean. "boundary" is for
        classifiers, and is 1/(1 + d), where d = |p - ½|/‖∂p/∂x‖ estimates the distance to the class
        boundary.
    share : float
        The fraction of the rows to return.

    Returns
    -------
    Patterns
        The positions of the chosen rows, and their significance.
    """
    model = as_table_model(model, "significant_patterns")
    check_choice(by, share, classifies=model.classifies)
    scores = significance(model.graph, finite_inputs(model, X), by, model.classifies)
    rows = top_rows(scores, share)
    return Patterns(by, rows, scores[rows], scores)


def check_choice(by: str, share: float, *, classifies: bool) -> None:
    require_choice("`by=`", by, MEASURES)
    require_number("`share=`", share)
    require_between("`share=`", share, 0, 1)
    if by == "boundary" and not classifies:
        raise NetwrightError(
            "A regressor has no class boundary. Use `by=sensitivity` or `by=hidden`."
        )


def top_rows(scores: Doubles, share: float) -> Indices:
    return np.argsort(-scores, kind="stable")[: max(math.ceil(share * len(scores) - 1e-9), 1)]


def significance(graph: Graph, values: Floats, by: str, classifies: bool) -> Doubles:
    if by == "hidden":
        measure, width = _novelty(graph, values)
    else:
        measure = _by_gradient(graph, classifies, near_boundary=by == "boundary")
        width = values.shape[1] * len(graph.scales)
    step = _BLOCK_CELLS // width + 1
    return np.concatenate([measure(values[at : at + step]) for at in range(0, len(values), step)])


def _by_gradient(graph: Graph, classifies: bool, *, near_boundary: bool) -> Measure:
    differentiator = Differentiator(graph, chances=classifies)
    gains = np.ones_like(graph.scales) if classifies else reciprocal(graph.scales)
    factors = np.outer(gains, differentiator.spreads)

    def measure(values: Floats) -> Doubles:
        gradients = differentiator.jacobian(values) * factors
        squares = np.einsum("rki,rki->rk", gradients, gradients)
        if not near_boundary:
            return np.sqrt(squares.sum(axis=1))
        chances = softmax(graph.outputs(values))
        margins = np.diff(np.partition(chances, -2, axis=1)[:, -2:])[:, 0] / 2
        slopes = np.sqrt(squares[np.arange(len(values)), chances.argmax(axis=1)])
        return slopes * reciprocal(slopes + margins)

    return measure


def _novelty(graph: Graph, values: Floats) -> tuple[Measure, int]:
    """The "hidden" measure, and the width of the arrays that it works on.

    It uses the member with the largest ensemble weight among those with a hidden layer. For a
    linear model, the encoded inputs take the place of the hidden activations.
    """
    pairs = zip(graph.members, graph.ensemble_weights, strict=True)
    member = max(pairs, key=lambda pair: (len(pair[0].sizes) > 2, pair[1]))[0]
    *_, (depth, width, start) = (
        (depth, width, place.start)
        for depth, (layer, width, place) in enumerate(member.placed())
        if isinstance(layer, Dense)
    )
    body = (
        Network(member.n_inputs, member.layers[:depth], member.weights[:start]) if depth else None
    )

    def activations(rows: Floats) -> Doubles:
        features = graph.encoding.encode(rows, np.arange(len(rows)), member.weights.dtype)
        return (body.outputs(features) if body else features).astype(np.float64)

    sample = activations(values[sample_of(np.arange(len(values)), width)])
    centre = sample.mean(axis=0)
    _, lengths, axes = np.linalg.svd(sample - centre, full_matrices=False)
    # Damped, or an axis along which they barely vary would count as much as any other.
    whitening = axes.T * np.sqrt(len(sample) * reciprocal(lengths**2 + 1e-3 * lengths[0] ** 2))

    def measure(rows: Floats) -> Doubles:
        return np.linalg.norm((activations(rows) - centre) @ whitening, axis=1)

    return measure, max(width, member.n_inputs)
