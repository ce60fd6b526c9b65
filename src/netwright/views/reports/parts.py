"""The parts that the reports on tables and on recordings share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from markupsafe import Markup

import netwright
from netwright.analysis.evaluate.own_scores import (
    SCORE_NAMES,
    other_notes,
    validations,
)
from netwright.analysis.evaluate.scores import ClassScores, shown, title
from netwright.core.arrays import Indices
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.table import TableModel
from netwright.core.text import counted
from netwright.views import fitted, page, theme
from netwright.views.chart import Chart
from netwright.views.page import element

# What a page is made of: text, HTML or a chart, or a list of them to place side by side.
Part = str | Chart | Sequence[str | Chart]

MAX_LINES = 40  # Of a table or a list.
_MIN_GAP = 0.02  # Between two scores, to be worth a warning.
_FAR_BEHIND = 1.25  # An RMSE of this many times a linear model's is worth a warning too.


@dataclass(frozen=True)
class Origin:
    """What the caller knows of the data."""

    source: str = ""  # The name of its file.
    trained_on: bool = False  # Whether the model is known to have been fitted on it.
    row_numbers: Indices | None = None  # As the reader knows them, unless they count from 0.
    notes: Sequence[str] = ()  # From reading it.
    reword: Callable[[str], str] = str  # Turns the library's hints into the reader's terms.


def heading(text: str) -> Markup:
    return element("h2", theme.shortened(text))


def chart_hint() -> Markup:
    hint = "Point at a chart to read its values, and drag across it to zoom in."
    return element("p", hint, css="screen-only")


def own_target_tables(model: TableModel) -> Iterator[Markup]:
    """The fit's scores for each of several targets."""
    for each in validations(model):
        if len(each.rmse) > 1:
            targets = zip(
                model.target_names[:MAX_LINES], each.rmse, each.target_scores, strict=False
            )
            rows = (
                [name, theme.amount(error), shown(each.metric, score)]
                for name, error, score in targets
            )
            header = ["Target", "Typical error", SCORE_NAMES[each.metric]]
            yield page.table("Targets out of sample", header, rows, f"For {each.describes}")


def shortfall(
    model: TableModel | DynamicModel, metric: str, score: float | None, count: int
) -> Iterator[str]:
    """A warning if the error is half as large again as the fit expected, beyond chance."""
    if (expected := model.report.validation.score) is None or score is None:
        return
    miss = min(max(1 - expected, 0), 1)
    if expected - score > max(0.5 * miss, _MIN_GAP, 3 * np.sqrt(miss * (1 - miss) / count)):
        yield (
            f"The model does much worse on this data than it should: {title(metric)} is "
            f"{shown(metric, score)} here, well under the {shown(metric, expected)} that the "
            "fit expected."
        )


def linear_rival(metric: str, own: float | None, linear: float | None) -> Iterator[str]:
    """A warning if a linear model did clearly better out of sample."""
    if own is None or linear is None:
        return
    # Scores that agree in every digit shown differ only by rounding.
    is_far_behind = metric == "r2" and 1 - own > max(_FAR_BEHIND**2 * (1 - linear), 1e-5)
    if is_far_behind or linear > own + _MIN_GAP:
        yield (
            f"A linear model scores higher out of sample: {title(metric)} {shown(metric, linear)} "
            f"against {shown(metric, own)}. That simpler model may serve better."
        )


def bullets(name: str, texts: Iterable[str], origin: Origin) -> Markup:
    texts = [theme.shortened(origin.reword(text), 600) for text in dict.fromkeys(texts)]
    if len(texts) > MAX_LINES:
        texts[MAX_LINES:] = [f"And {len(texts) - MAX_LINES:,} more."]
    return page.card(name, element("ul", *(element("li", text) for text in texts)))


def warnings(texts: Iterable[str], origin: Origin) -> Iterator[Markup]:
    if texts := list(texts):
        yield element("div", bullets("Warnings", texts, origin), css="warnings")


def notes(model: TableModel | DynamicModel, origin: Origin) -> list[Markup]:
    own = other_notes(model) if isinstance(model, TableModel) else model.notes
    lists = {"Notes from the fit": own, "Notes on this data": origin.notes}
    if origin.trained_on:
        lists = {"Notes from the fit": [*own, *origin.notes]}
    return [bullets(name, texts, origin) for name, texts in lists.items() if texts]


def details(model: TableModel | DynamicModel, here: Iterable[str], origin: Origin) -> Markup:
    """What only a specialist needs: how each score was obtained, and the recipe."""
    method = f"When it was fitted: {model.report.validation.method}."
    others = model.report.other_validations if isinstance(model, TableModel) else ()
    methods = (method, *(f"For {each.describes}: {each.method}." for each in others), *here)
    recipe = [*model.report.description.lines, f"{counted(model.n_weights, 'weight')} in all"]
    cards = (
        bullets("How the scores were obtained", methods, origin),
        bullets("Model", recipe, origin),
    )
    return page.details("Technical details", page.row(*cards))


def class_table(scores: ClassScores) -> Markup:
    classes = [each for each in scores.by_class if each.n_rows or each.false_alarms]
    caption = (
        "A miss is a row of the class that was called something else, and a false alarm is another "
        "row that was given this class. For the scores, higher is better and 1 is perfect"
    )
    if len(classes) > MAX_LINES:
        caption += f". The {MAX_LINES} of {len(classes):,} with most misses"
        classes = sorted(classes, key=lambda each: -each.misses)[:MAX_LINES]
    measures = ["precision", "recall", "f_measure"]
    if scores.roc_auc is not None:
        measures.append("roc_auc")
    rows = (
        [
            each.label,
            *(f"{count:,.0f}" for count in (each.n_rows, each.misses, each.false_alarms)),
            *(shown(name, vars(each)[name]) for name in measures),
        ]
        for each in classes
    )
    header = ["Class", "Count", "Misses", "False alarms", *map(title, measures)]
    return page.table("Classes", header, rows, caption)


def number(value: float, error: float) -> str:
    """Format a value with enough digits to show an error of that size."""
    if not (0 < error < abs(value) / 100 and abs(value) < 1e15):
        return theme.amount(value)
    return f"{value:,.{min(max(1 - int(np.floor(np.log10(error))), 0), 15)}f}"


def network(model: TableModel | DynamicModel, *diagrams: Chart) -> Iterator[Part]:
    yield heading("Inside the model")
    yield (
        "You do not need this part to use the model. A network passes its inputs, on the left, "
        "through weighted connections to its outputs, on the right. Training adjusts the weights "
        "to lower the error, and a model may average several networks."
    )
    yield from diagrams
    if len(model.report.history.get("epoch", ())):
        chart = fitted.history_chart(model.report.history)
        caption = "An epoch is a pass over the data, and validation rows are hidden from training"
        caption = ". ".join(filter(None, [caption, chart.caption]))
        yield replace(chart, title="Error during training", caption=caption)


def footer(holds: str) -> Markup:
    return element("footer", f"Made by netwright {netwright.__version__}. This page holds {holds}.")
