"""Designed networks as ordinary fitted estimators."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.fitting.problem import Outcome
from netwright.network.graph import Graph
from netwright.network.layers import UNITS, Dense


def as_model(
    like: Any, outcome: Outcome, sizes: Mapping[str, ArrayLike] | None = None, **arguments: Any
) -> Any:
    """A new estimator with the columns, targets and arguments of `like`, and the outcome's graph.

    `sizes` becomes its `size_history_`, and `arguments` replace those of `like`.
    """
    model = copy.copy(like)
    vars(model).update({"trainer": copy.deepcopy(like.trainer), **arguments})
    model._adopt(outcome, [])
    if sizes is not None:
        model.size_history_ = {name: np.array(part, np.float64) for name, part in sizes.items()}
    return model


def describe(graph: Graph) -> str:
    largest = max(graph.members, key=lambda member: len(member.weights))
    pairs = itertools.pairwise(largest.layers)
    units = [unit for op, unit in pairs if isinstance(op, Dense) and isinstance(unit, UNITS)]
    kind = getattr(units[0], "name", "custom") if units else "linear"
    count = f"{len(graph.members)} networks of up to" if graph.members[1:] else "1 network of"
    n_places = sum(len(member.weights) for member in graph.members)
    free = f" with {graph.n_weights:,} of {n_places:,} weights free" * (graph.n_weights < n_places)
    return f"{count} {'-'.join(map(str, largest.sizes))} {kind}{free}"


def shape_arguments(like: Any, graph: Graph) -> dict[str, Any]:
    """The arguments that must change for the estimator to describe the graph, and train it on."""
    shapes = {member.sizes[1:-1] for member in graph.members}
    arguments: dict[str, Any] = {"hidden": shapes.pop() if len(shapes) == 1 else "auto"}
    if len(graph.members) == 1:
        arguments |= {"n_members": "auto", "combine": "mean", "restarts": 1, "modular": False}
    return {name: value for name, value in arguments.items() if name in like.get_params(False)}
