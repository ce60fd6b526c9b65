"""The figures of a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np

from netwright.base.errors import NetwrightError
from netwright.base.options import require_choice
from netwright.models.inputs import require_length
from netwright.models.table_models import finite_values, require_table_model
from netwright.views.chart import Chart
from netwright.views.curves import Errors, error_curves
from netwright.views.scene import Meaning, Scene
from netwright.views.surfaces import MOST_CLASSES


def _scene(tool: str, model: Any, X: Any, y: Any) -> Scene:
    require_table_model(model, tool)
    values = finite_values(model, X)
    if not len(values):
        raise NetwrightError(f"{tool} needs at least one row.")
    targets = np.empty((len(values), 0)) if y is None else model._read_targets(y)
    require_length("y", targets, len(values))
    held, rows = np.zeros(len(values), bool), np.arange(len(values))
    return Scene(Meaning.of(model), model.graph_.encoding, values, targets, held, rows)


def _position(name: str, value: Any, count: int) -> int:
    if not (isinstance(value, int | np.integer) and 0 <= value < count):
        raise NetwrightError(f"{name} must be a whole number from 0 to {count - 1}, not {value!r}.")
    return int(value)


def _output(model: Any, target: str | None) -> int:
    if target is None:
        return 0
    require_choice("target", target, model.target_names_)
    return model.target_names_.index(target)


def network(
    model: Any, X: Any, y: Any = None, *, row: int | None = None, member: int | None = None
) -> Chart:
    """The weights of one member, by default the largest, and its units' activities on X.

    With `row`, a position in X, it shows that row's signal passing through.
    """
    scene = _scene("network", model, X, y)
    members = model.graph_.members
    largest = max(range(len(members)), key=lambda at: len(members[at].weights))
    member = largest if member is None else _position("member", member, len(members))
    alone = replace(model.graph_, members=(members[member],), shares=np.ones(1))
    picked = None if row is None else scene.only([_position("row", row, len(scene.rows))])
    chart = scene.diagram(alone, picked)
    title = f"Network {member + 1} of {len(members)}" if len(members) > 1 else chart.title
    return replace(chart, title=title)


def errors(model: Any, *, log_epochs: bool = False) -> Chart:
    """The training and validation loss of each network that the fit trained."""
    history = getattr(model, "history_", None)
    if not (isinstance(history, dict) and len(history.get("epoch", ()))):
        raise NetwrightError("errors needs a fitted model whose networks trained for an epoch.")
    members = []
    for member in np.unique(history["member"]):
        curves = (
            np.array([history["epoch"], history[name]])[:, history["member"] == member]
            for name in ("loss", "validation_loss")
        )
        members.append(Errors(*(curve[:, ~np.isnan(curve[1])] for curve in curves)))
    caption = f"The first of {len(members)} networks, and faintly the others" * (len(members) > 1)
    return error_curves(members[0], members[1:], log_epochs=log_epochs, caption=caption)


def predictions(model: Any, X: Any, y: Any, *, target: str | None = None) -> Chart:
    """Predicted against measured values of one target, or a classifier's confusion matrix."""
    return _scene("predictions", model, X, y).agreement(model.graph_, _output(model, target))


def surface(model: Any, X: Any, y: Any, *, target: str | None = None) -> Chart:
    """The fitted surface or the decision boundary of a model with two inputs, under the rows."""
    scene = _scene("surface", model, X, y)
    if not scene.has_map:
        raise NetwrightError(
            f"surface needs two numeric inputs and at most {MOST_CLASSES} classes. Use predictions."
        )
    return scene.map(model.graph_, _output(model, target))
