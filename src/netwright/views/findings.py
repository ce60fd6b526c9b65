"""The figures of what the tools find: rankings, responses, races, sizes and tours."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.analysis.explain.response_curves import ResponseCurve, response_curves
from netwright.analysis.explain.sensitivity import InputRanking
from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.models.schema import Schema
from netwright.core.models.table import TableModel, TableModelLike, as_table_model
from netwright.core.networks.images import Shape
from netwright.core.results import figure
from netwright.data.windows import Window
from netwright.views import marks, theme
from netwright.views.chart import Chart

if TYPE_CHECKING:  # Racing imports scikit-learn, which no figure needs.
    from netwright.analysis.explain.contributions import Waterfall
    from netwright.estimators.racing import Lap

MAX_TARGETS = 4  # That get figures of their own.
_MAX_CURVES, _MAX_ASKED = 6, 30
_MAX_BARS, _MAX_CATEGORIES, _MAX_NAMED_PLACES = 20, 12, 40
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
    movers = np.argsort(-np.ptp(curve.mean, axis=0), kind="stable")[: len(theme.SERIES)]
    outputs = sorted(movers) if output is None else [output]
    label = "Probability" if output is None else curve.outputs[output]
    parts, title = [], curve.input
    keys = {at: curve.outputs[at] if output is None else "" for at in outputs}
    if curve.kind == "category":
        shown = slice(_MAX_CATEGORIES)
        names, places = curve.points[shown], np.arange(len(curve.points))[shown]
        for at in outputs:
            if output is not None:
                ends = curve.low[shown, at], places, curve.high[shown, at], places
                parts.append(marks.segments(*ends, line_width=9, alpha=0.18))
            means = curve.mean[shown, at]
            tips = [f"{name}: {theme.amount(x)}" for name, x in zip(names, means, strict=True)]
            parts.append(marks.points(means, places, keys[at], tips, size=8))
        cut = (
            f"{len(names)} of {len(curve.points):,} categories"
            if len(names) < len(curve.points)
            else ""
        )
        ranges = {"x_range": options["y_range"]} if "y_range" in options else {}
        options = {"height": 290} | {k: v for k, v in options.items() if k != "y_range"} | ranges
        options["height"] = max(options["height"], 70 + 26 * len(names))
        return marks.plot(title, label, "", *parts, names=names, caption=cut, **options)
    x = np.array(curve.points, "datetime64[ms]" if curve.kind == "date" else float)
    for at in outputs:
        if output is not None:
            parts.append(marks.band(x, curve.low[:, at], curve.high[:, at]))
        parts.append(marks.line(x, curve.mean[:, at], keys[at]))
    return marks.plot(title, curve.input, label, *parts, **options)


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
    targets = range(min(len(model.target_names), MAX_TARGETS))
    most = _MAX_CURVES if len(targets) == 1 else 3
    for at in [None] if model.classifies else targets:
        shown = curves[:_MAX_ASKED]
        if not shown:
            sizes = ranking.effects.sum(axis=0) if at is None else ranking.effects[at]
            strongest = np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))]
            made = response_curves(model, X, strongest.tolist())
            shown = [made[ranking.inputs[place]] for place in strongest]
        if model.classifies:
            names = spelt_outputs(model)
            names = [f"Probability of {name}" for name in names] if len(names) == 2 else names
            shown = [_with_outputs(curve, names) for curve in shown]
        yield responses(shown, at)


def spelt_outputs(model: TableModel) -> list[str]:
    """The targets or the classes. A class that is a mere number gets its target's name."""
    if model.classes is None or model.classes.dtype.kind not in "biuf":
        return list(model.output_names)
    return [f"{model.target_names[0]} = {label}" for label in model.output_names]


def _with_outputs(curve: ResponseCurve, names: list[str]) -> ResponseCurve:
    cycles = {cycle: replace(each, outputs=names) for cycle, each in curve.cycles.items()}
    return replace(curve, outputs=names, cycles=cycles)


def race(results: Mapping[str, Sequence["Lap"]], label: str = "Error") -> list[Chart]:
    """Plot the errors and times in the result of `compare`, with the best entrant at the top."""
    laps = [lap for each in results.values() for lap in each]
    is_held_out = any(lap.held_out_error is not None for lap in laps)
    measure = "held_out_error" if is_held_out else "all_rows_error"

    def values(name: str, measure: str) -> list[float]:
        return [getattr(lap, measure) for lap in results[name] if lap.all_rows_error is not None]

    def rank(name: str) -> tuple[int, float]:
        errors = values(name, measure)
        return len(results[name]) - len(errors), float(np.median(errors or [0]))

    order = sorted(results, key=rank)
    names = [f"{name} ({n} diverged)" if (n := rank(name)[0]) else name for name in order]

    def chart(title: str, label: str, measure: str) -> Chart:
        runs = [values(name, measure) for name in order]
        medians = [np.median(each or [np.nan]) for each in runs]
        places = np.repeat(range(len(runs)), [len(each) for each in runs])
        seeds = marks.points(np.concatenate(runs), places, color=theme.INK, line_color="white")
        caption = "Bars are medians, and points are seeds"
        return marks.bars(title, label, names, medians, seeds, caption=caption)

    title = "Error on held-out rows" if is_held_out else "Error on the training rows"
    return [chart(title, label, measure), chart("Training time", "Seconds", "seconds")]


def sizes(model: TableModelLike) -> Chart:
    """Plot the held-out score of each size that a `design` function tried for this model."""
    model = as_table_model(model, "sizes")
    history = model.report.size_history
    if not history:
        raise NetwrightError("sizes needs a model that came from a function of nw.design.")
    weights, scores, is_chosen = (
        history["n_weights"],
        history["validation_score"],
        history["chosen"] > 0,
    )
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


def route(
    coordinates: ArrayLike,
    stops: ArrayLike,
    labels: Sequence[str] = (),
    axes: Sequence[str] = ("x", "y"),
    title: str = "Route",
    **options: Any,
) -> Chart:
    """Draw a map of places, joined in the order of `stops`.

    Parameters
    ----------
    coordinates : array-like
        The two coordinates of each place.
    stops : array-like of int
        The indices of the places in the order visited. A closed tour repeats its first stop at the
        end.
    labels : sequence of str, optional
        The names of the places.
    axes : (str, str)
        The labels of the two axes.
    title, **options
        As for `plot`.
    """
    (x, y), stops = np.transpose(coordinates)[:2], np.asarray(stops)
    parts = [
        marks.line(x[stops], y[stops], line_width=1.7),
        marks.points(x, y, tips=labels, color=theme.INK, size=6 if len(x) < 300 else 3),
        marks.points(x[stops[0]], y[stops[0]], "Start", size=12, color=theme.ORANGE),
    ]
    if 0 < len(labels) <= _MAX_NAMED_PLACES:
        parts.append(marks.labels(x, y, labels))
    usual: dict[str, Any] = {"match_aspect": True, "height": 520}
    return marks.plot(title, axes[0], axes[1], *parts, **usual | options)


def legs(costs: Sequence[float], labels: Sequence[str]) -> Chart:
    """Plot the cost of each leg of a tour. `labels` names the stops, so it has one more entry."""
    if len(costs) > _MAX_NAMED_PLACES:
        stops = np.arange(len(costs)) + 1
        return marks.plot("Legs", "Leg", "Cost", marks.boxes(stops - 0.5, stops + 0.5, 0, costs))
    ends = theme.distinct(labels, 17)
    names = [f"{ends[at]} → {ends[at + 1]}" for at in range(len(costs))]
    return marks.bars("Legs", "Cost", names, costs, caption="In order, from the top")
