"""The figures of `nw.explain`: importances, contributions and response curves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from netwright.analysis.explain.response_curves import ResponseCurve, response_curves
from netwright.analysis.explain.sensitivity import InputRanking
from netwright.core.arrays import Doubles
from netwright.core.models.schema import Schema
from netwright.core.models.table import TableModel, TableModelLike, as_table_model
from netwright.core.networks.images import Shape
from netwright.core.results import figure
from netwright.data.windows import Window
from netwright.views import marks, theme
from netwright.views.chart import Chart

if TYPE_CHECKING:
    from netwright.analysis.explain.contributions import Waterfall

_MAX_CURVES, _MAX_ASKED = 6, 30
_MAX_BARS, _MAX_CATEGORIES = 20, 12
_MEASURES = {
    "contribution": (
        "Mean size of contribution",
        "Longer bars matter more. At 0.5, an input typically moves a prediction by half of the "
        "target's standard deviation, or a probability by 0.5",
    ),
    "sensitivity": (
        "Sensitivity",
        "How far the output moves when an input moves by its own spread",
    ),
}


def importance(ranking: InputRanking, model: TableModelLike | None = None) -> Chart:
    """Plot the most important inputs of a ranking as bars.

    If `model` is given and is convolutional, the importances are drawn as a map in the shape of its
    examples instead.
    """
    fitted = None if model is None else as_table_model(model, "importance")
    if fitted and fitted.image_shape:
        return _importance_map(ranking, fitted.schema, fitted.image_shape)
    order = np.argsort(-ranking.importance, kind="stable")
    order = order[np.array(ranking.kinds)[order] != "unused"]
    shown, (label, caption) = order[:_MAX_BARS], _MEASURES[ranking.measure]
    sizes, spreads, places = ranking.importance[shown], ranking.spread[shown], np.arange(len(shown))
    whiskers = []
    if len(ranking.member_importance) > 1:
        low = (sizes - spreads).clip(min=0)
        whiskers = [marks.segments(low, places, sizes + spreads, places, color=theme.INK)]
        caption += ". Lines show how much the model's networks disagree"
    if len(order) > len(shown):
        caption += f". The strongest {len(shown)} of {len(order):,}"
    names = [ranking.inputs[at] for at in shown]
    return marks.bars("Importance", label, names, sizes, *whiskers, caption=caption)


def waterfall(found: "Waterfall") -> Chart:
    """Plot how each input's contribution leads from the base value to one row's prediction."""
    steps, levels = found.shown(), found.levels()
    names = [f"{step.input} = {step.value}" if step.value else step.input for step in steps]
    places, rises = np.arange(len(steps)), np.diff(levels) >= 0
    tips = np.array(
        [f"{name}: {theme.amount(x.contribution)}" for name, x in zip(names, steps, strict=True)]
    )
    left, right, top = levels[:-1], levels[1:], places - 0.36
    parts = [
        marks.boxes(left[kind], right[kind], top[kind], top[kind] + 0.72, name, tips[kind].tolist())
        for name, kind in (("Raises it", rises), ("Lowers it", ~rises))
    ]
    joints = marks.segments(levels[1:], places, levels[1:], places + 1, color=theme.MUTED)
    end = marks.points(found.prediction, len(steps), color=theme.INK, size=9)
    caption = (
        f"From the base of {figure(found.base)} to the prediction of {figure(found.prediction)}"
    )
    return marks.plot(
        "Contributions",
        found.output,
        "",
        joints,
        *parts,
        marks.rule(x=found.base, name="Base"),
        end,
        names=[*names, "Prediction"],
        caption=caption,
    )


def image(title: str, values: Doubles, label: str, caption: str = "") -> Chart:
    shape = float(np.clip(1.25 * values.shape[1] / values.shape[0], 1, 3))
    cells = marks.cells(values, label)
    return marks.plot(title, "Column", "Line", cells, caption=caption, aspect_ratio=shape)


def _importance_map(ranking: InputRanking, schema: Schema, shape: Shape) -> Chart:
    n_channels, height, width = shape
    sizes = ranking.importance[np.array(ranking.kinds) != "unused"].reshape(height, width, -1)
    caption = "How strongly the class probabilities respond to each value"
    if height > 1:
        return image("Importance", sizes.sum(axis=2), "Sensitivity", caption)
    window = Window.of(schema)
    names = [f"Channel {at + 1}" for at in range(n_channels)]
    names = [channel.name for channel in window.channels] if window else names
    strongest = np.argsort(-sizes[0].sum(axis=0), kind="stable")[: len(theme.SERIES)]
    lines = (marks.line(range(width), sizes[0, :, at], names[at]) for at in strongest)
    return marks.plot("Importance", "Sample", "Sensitivity", *lines, caption=caption)


def response(curve: ResponseCurve, output: int | None = None, **options: Any) -> Chart:
    """Plot how the prediction changes with one input.

    `output` is the index of the target or class to draw, with a band that covers 80% of the rows.
    By default it is the last of one or two outputs. Of more outputs, those that change the most
    are drawn together, without bands. `options` are passed to `plot`.
    """
    if output is None and len(curve.outputs) <= 2:
        output = len(curve.outputs) - 1
    if output is None:
        movers = np.argsort(-np.ptp(curve.mean, axis=0), kind="stable")[: len(theme.SERIES)]
        label, keys = "Probability", {at: curve.outputs[at] for at in sorted(movers)}
    else:
        label, keys = curve.outputs[output], {output: ""}
    if curve.kind == "category":
        return _category_response(curve, label, keys, output, **options)
    x = np.array(curve.points, "datetime64[ms]" if curve.kind == "date" else float)
    parts = [marks.line(x, curve.mean[:, at], key) for at, key in keys.items()]
    if output is not None:
        parts.insert(0, marks.band(x, curve.low[:, output], curve.high[:, output]))
    return marks.plot(curve.input, curve.input, label, *parts, **options)


def _category_response(
    curve: ResponseCurve, label: str, keys: dict[int, str], banded: int | None, **options: Any
) -> Chart:
    """A line of the chart for each category, so the predictions run along the x axis."""
    names = curve.points[:_MAX_CATEGORIES]
    places, parts = np.arange(len(names)), []
    if banded is not None:
        ends = curve.low[places, banded], places, curve.high[places, banded], places
        parts.append(marks.segments(*ends, line_width=9, alpha=0.18))
    for at, key in keys.items():
        means = curve.mean[places, at]
        tips = [f"{name}: {theme.amount(x)}" for name, x in zip(names, means, strict=True)]
        parts.append(marks.points(means, places, key, tips, size=8))
    caption = ""
    if len(names) < len(curve.points):
        caption = f"{len(names)} of {len(curve.points):,} categories"
    if "y_range" in options:
        options["x_range"] = options.pop("y_range")
    options["height"] = max(options.get("height", 290), 70 + 26 * len(names))
    return marks.plot(curve.input, label, "", *parts, names=names, caption=caption, **options)


def responses(curves: Sequence[ResponseCurve], output: int | None = None) -> list[Chart]:
    """Plot several response curves on one scale, so that their slopes can be compared."""
    curves = [each for curve in curves for each in (curve, *curve.cycles.values())]
    at = slice(None) if output is None else output
    if output is None and curves and len(curves[0].outputs) <= 2:
        at = -1
    low = min((curve.low[:, at].min() for curve in curves), default=0)
    high = max((curve.high[:, at].max() for curve in curves), default=0)
    room = 0.05 * (high - low) or 0.5
    return [
        response(curve, output, y_range=(low - room, high + room), height=260) for curve in curves
    ]


def response_rows(
    model: TableModelLike, X: Any, ranking: InputRanking, curves: Sequence[ResponseCurve] = ()
) -> Iterator[list[Chart]]:
    """A row of curves for each of the first targets, or one for all classes."""
    model = as_table_model(model, "response_rows")
    if not curves and model.image_shape:  # One pixel's curve says little.
        return
    targets = range(min(len(model.target_names), theme.MAX_TARGETS))
    most = _MAX_CURVES if len(targets) == 1 else 3
    for at in [None] if model.classifies else targets:
        shown = curves[:_MAX_ASKED]
        if not shown:
            sizes = ranking.effects.sum(axis=0) if at is None else ranking.effects[at]
            strongest = np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))]
            made = response_curves(model, X, strongest.tolist())
            shown = [made[ranking.inputs[place]] for place in strongest]
        if model.classifies:
            names = output_labels(model)
            names = [f"Probability of {name}" for name in names] if len(names) == 2 else names
            shown = [_with_outputs(curve, names) for curve in shown]
        yield responses(shown, at)


def output_labels(model: TableModel) -> list[str]:
    """The targets or the classes. A class that is a mere number gets its target's name."""
    if model.classes is None or model.classes.dtype.kind not in "biuf":
        return list(model.output_names)
    return [f"{model.target_names[0]} = {label}" for label in model.output_names]


def _with_outputs(curve: ResponseCurve, names: list[str]) -> ResponseCurve:
    cycles = {cycle: replace(each, outputs=names) for cycle, each in curve.cycles.items()}
    return replace(curve, outputs=names, cycles=cycles)
