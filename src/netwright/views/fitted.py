"""The figures of a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np

from netwright.analysis.explain.sensitivity import member_graphs
from netwright.core.errors import NetwrightError
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.gren import GRENModel
from netwright.core.models.model import HasModel, Model, as_model
from netwright.core.models.report import History
from netwright.core.models.table import TableModel, TableModelLike, as_table_model
from netwright.core.networks.graph import Graph
from netwright.core.networks.images import Convolution
from netwright.core.options import require_choice
from netwright.data.labelled import require_same_order
from netwright.data.model_inputs import (
    exposure_for,
    finite_inputs,
    read_exposure,
    read_measured,
)
from netwright.views import marks, theme
from netwright.views.chart import Chart
from netwright.views.curves import LossCurves, error_curves
from netwright.views.gallery import pictures
from netwright.views.scene import Scene
from netwright.views.surfaces import MAX_CLASSES

_MAX_KERNELS = 64


def scene_of(
    tool: str, model: TableModel, X: Any, y: Any, *, output: int = 0, exposure: Any = None
) -> Scene:
    """The rows that have the target to be drawn. A model of rates is drawn beside rates."""
    values = finite_inputs(model, X)
    if not len(values):
        raise NetwrightError(f"{tool} needs at least one row.")
    rows, targets = np.arange(len(values)), np.empty((len(values), 0))
    if y is not None:
        require_same_order(X, y=y, exposure=exposure)
        targets, sizes, _ = read_measured(model, y, np.ones(len(values)))
        if (exposure := exposure_for(model, X, exposure)) is not None:
            sizes = sizes * read_exposure(exposure, X, len(values))
        rows = np.flatnonzero((sizes > 0) & ~np.isnan(targets[:, output]))
        if not len(rows):
            raise NetwrightError(f"{tool} needs at least one row that has the target.")
        values, targets = values[rows], targets[rows] / sizes[rows, None]
    return Scene(model, model.graph.encoding, values, targets, np.zeros(len(rows), bool), rows)


def typical_member(graph: Graph) -> int:
    """Of the kind of network with the most ensemble weight in all, the member with the most."""
    kinds: dict[object, list[int]] = {}
    for at, member in enumerate(graph.members):
        kinds.setdefault(member.layers, []).append(at)
    weights = graph.ensemble_weights
    heaviest = max(kinds.values(), key=lambda members: weights[members].sum())
    return heaviest[weights[heaviest].argmax()]


def _position(name: str, value: Any, count: int) -> int:
    if not (isinstance(value, int | np.integer) and 0 <= value < count):
        raise NetwrightError(f"{name} must be a whole number from 0 to {count - 1}, not {value!r}.")
    return int(value)


def _output(model: TableModel, target: str | None) -> int:
    if target is None:
        return 0
    require_choice("target", target, model.target_names)
    return model.target_names.index(target)


def network(
    model: TableModelLike,
    X: Any,
    y: Any = None,
    *,
    row: int | None = None,
    member: int | None = None,
    exposure: Any = None,
) -> Chart:
    """Draw one network of a model: its weights, and its units' activities on the rows of X.

    Parameters
    ----------
    model : fitted estimator
        A regressor or a classifier.
    X, y : array-like
        The rows on which to run the network, and optionally their targets.
    row : int, optional
        The position in X of one row, whose signal is then shown passing through the network.
    member : int, optional
        Which member of the ensemble to draw. By default, the largest.
    exposure : array-like or str, optional
        For a model of rates, as for `fit`.
    """
    model = as_table_model(model, "network")
    scene = scene_of("network", model, X, y, exposure=exposure)
    members = model.graph.members
    largest = max(range(len(members)), key=lambda at: len(members[at].weights))
    member = largest if member is None else _position("member", member, len(members))
    picked = None
    if row is not None:  # `scene` lacks the rows that have no target.
        every_row = scene_of("network", model, X, None)
        row = _position("row", row, len(every_row.rows))
        picked = (scene if row in scene.rows else every_row).numbered(row)
    chart = scene.diagram(member_graphs(model.graph)[member], picked)
    title = f"Network {member + 1} of {len(members)}" if len(members) > 1 else chart.title
    return replace(chart, title=title)


def kernels(model: TableModelLike) -> Chart:
    """Draw the kernels of a model's first convolution.

    The channels of an image's kernel are averaged. Those of a signal's kernel are drawn as separate
    rows.
    """
    member = as_table_model(model, "kernels").graph.members[0]
    for layer, _, place in member.placed():
        if isinstance(layer, Convolution):
            weights = member.weights[place][: -layer.maps].reshape(*layer.window, -1, layer.maps).T
            stack = weights[..., 0] if layer.window[0] == 1 else weights.mean(axis=1).swapaxes(1, 2)
            stack = stack[:_MAX_KERNELS]
            lines = {
                f"{at + 1}–{min(at + 16, len(stack))}": stack[at : at + 16]
                for at in range(0, len(stack), 16)
            }
            caption = "The patterns that the first layer looks for. Blue is positive"
            return pictures("Kernels", lines, signed=True, caption=caption)
    raise NetwrightError("kernels needs a network with a convolution.")


def errors(model: Model | HasModel[Model], *, log_epochs: bool = False) -> Chart:
    """Plot the training and validation loss of each of a model's networks against the epoch.

    `log_epochs` makes the epoch axis logarithmic.
    """
    history = _history(model)
    if not len(history.get("epoch", ())):
        raise NetwrightError("errors needs a fitted model whose networks trained for an epoch.")
    return history_chart(history, log_epochs=log_epochs)


def _history(model: Model | HasModel[Model]) -> History:
    try:
        fitted = as_model(model)
    except AttributeError:  # NotFittedError is one, and its own name would import scikit-learn.
        return {}
    if isinstance(fitted, TableModel | DynamicModel):
        return fitted.report.history
    return fitted.history if isinstance(fitted, GRENModel) else {}


def history_chart(history: History, *, log_epochs: bool = False) -> Chart:
    members = []
    for member in np.unique(history["member"]):
        curves = (
            np.array([history["epoch"], history[name]])[:, history["member"] == member]
            for name in ("loss", "validation_loss")
        )
        members.append(LossCurves(*(curve[:, ~np.isnan(curve[1])] for curve in curves)))
    caption = ""
    if len(members) > 1:
        caption = f"The first of {len(members)} networks, and faintly the others"
    return error_curves(
        members[0], members[1:], log_epochs=log_epochs, grows=False, caption=caption
    )


def predictions(
    model: TableModelLike, X: Any, y: Any, *, target: str | None = None, exposure: Any = None
) -> Chart:
    """Plot predicted against measured values or, for a classifier, the confusion matrix.

    Parameters
    ----------
    model : fitted estimator
        A regressor or a classifier.
    X, y : array-like
        The inputs and the measured targets.
    target : str, optional
        Which of several targets to plot. By default, the first.
    exposure : array-like or str, optional
        For a model of rates, as for `fit`. The plot then shows rates.
    """
    model = as_table_model(model, "predictions")
    output = _output(model, target)
    scene = scene_of("predictions", model, X, y, output=output, exposure=exposure)
    return scene.agreement(model.graph, output)


def surface(
    model: TableModelLike, X: Any, y: Any, *, target: str | None = None, exposure: Any = None
) -> Chart:
    """Plot the fitted surface or decision boundary of a model with two inputs, with the rows.

    The parameters are as for `predictions`.
    """
    model = as_table_model(model, "surface")
    output = _output(model, target)
    scene = scene_of("surface", model, X, y, output=output, exposure=exposure)
    if not scene.has_map:
        raise NetwrightError(
            f"surface needs two numeric inputs and at most {MAX_CLASSES} classes. Use predictions."
        )
    return scene.map(model.graph, output)


def sizes(model: TableModelLike) -> Chart:
    """Plot the held-out score of each size that a `design` function tried for this model."""
    model = as_table_model(model, "sizes")
    history = model.report.size_history
    if not history:
        raise NetwrightError("sizes needs a model that came from a function of nw.design.")
    weights, scores = history["n_weights"], history["validation_score"]
    is_chosen = history["chosen"] > 0
    label = "Held-out accuracy" if model.classifies else "Held-out R²"
    if not np.isfinite(scores).any():
        scores, label = history["training_error"], "Training error"
    ring: dict[str, Any] = {"size": 15, "fill_alpha": 0, "line_width": 2.5, "color": theme.ORANGE}
    return marks.plot(
        "Score against size",
        "Weights",
        label,
        marks.line(weights, scores, alpha=0.4),
        marks.points(weights, scores, size=7),
        marks.points(weights[:1], scores[:1], "First", size=10, marker="square", color=theme.INK),
        marks.points(weights[is_chosen], scores[is_chosen], "Chosen", **ring),
        log="x" if weights.max() > 10 * weights.min() > 0 else "",
        height=340,
    )
