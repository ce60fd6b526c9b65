"""What every report has."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

import netwright
from netwright.analysis.evaluate.own_scores import (
    SCORE_NAMES,
    answers,
    other_notes,
    rival_score,
    shown_score,
)
from netwright.analysis.evaluate.scores import ClassScores, shown, title
from netwright.core.arrays import Indices
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.table import TableModel
from netwright.core.results import figure
from netwright.core.text import counted, listed
from netwright.views import fitted, page, theme
from netwright.views.chart import Chart
from netwright.views.page import element

MAX_LINES = 40  # Of a table or a list.
_MAX_ERROR_CARDS = 3
_MIN_GAP = 0.02  # Between two scores, to be worth a warning.


@dataclass(frozen=True)
class Origin:
    """What the caller knows of the data."""

    source: str = ""  # The name of its file.
    trained_on: bool = False  # Whether the model is known to have been fitted on it.
    row_numbers: Indices | None = None  # As the reader knows them, unless they count from 0.
    notes: Sequence[str] = ()  # From reading it.
    reword: Callable[[str], str] = str  # Turns the library's hints into the reader's terms.


class Headline(NamedTuple):
    value: str
    name: str
    remark: str


def heading(text: str) -> Markup:
    return element("h2", theme.shortened(text, 90))


def named(names: Sequence[str]) -> str:
    return listed([theme.shortened(name, 50) for name in names], 4, str)


def headlines(figures: Iterable[Headline]) -> Markup:
    cards = (
        element(
            "div", element("span", name), element("b", value), element("small", remark), css="card"
        )
        for value, name, remark in figures
    )
    return element("div", *cards, css="figures")


def own_score(model: DynamicModel, metric: str) -> Headline:
    """The score that the fit found, on data that did not train it."""
    if model.report.validation.score is None:
        return Headline("none", f"{title(metric)} out of sample", "The fit held nothing out")
    linear = model.report.validation.linear_score
    remark = (
        "Found while fitting"
        if linear is None
        else f"A linear model scores {shown(metric, linear)}"
    )
    return Headline(
        shown(metric, model.report.validation.score), f"{title(metric)} out of sample", remark
    )


def own_scores(model: TableModel) -> Iterator[Headline]:
    """What the fit found for each kind of future row: the cost or typical error, and the score."""
    name = SCORE_NAMES[model.report.validation.metric]
    name = f"Mean {name}" if len(model.target_names) > 1 else name.capitalize()
    if not answers(model):
        yield Headline("none", f"{name} out of sample", "The fit held nothing out")
    for each in answers(model):
        rows = f"For {each.describes}"
        if each.cost is not None:
            yield Headline(figure(each.cost), "Cost a row out of sample", rows)
        if len(each.rmse) <= _MAX_ERROR_CARDS:
            for target, error in zip(model.target_names, each.rmse, strict=False):
                yield Headline(
                    figure(error),
                    f"Typical error in {named([target])}",
                    f"Out of sample, for {each.describes}",
                )
        if each.score_with_outliers is not None:
            rows += (
                f". With the outliers counted too, {shown_score(each, each.score_with_outliers)}"
            )
        if (linear := rival_score(model, each)) is not None:
            rows += f". A linear model scores {shown_score(each, linear)}"
        yield Headline(shown_score(each, each.score), f"{name} out of sample", rows)


def own_target_tables(model: TableModel) -> Iterator[Markup]:
    """The fit's scores for each of several targets."""
    for each in answers(model):
        if len(each.rmse) > 1:
            targets = zip(
                model.target_names[:MAX_LINES], each.rmse, each.target_scores, strict=False
            )
            rows = (
                [name, figure(error), shown_score(each, score)] for name, error, score in targets
            )
            header = ["Target", "Typical error", SCORE_NAMES[each.metric]]
            yield page.table("Targets out of sample", header, rows, f"For {each.describes}")


def shortfall(
    model: TableModel | DynamicModel, metric: str, score: float | None, count: int
) -> Iterator[str]:
    """A warning if the error is half as large again as the fit expected, beyond chance."""
    if (expected := model.report.validation.score) is not None and score is not None:
        miss = min(max(1 - expected, 0), 1)
        if expected - score > max(0.5 * miss, _MIN_GAP, 3 * np.sqrt(miss * (1 - miss) / count)):
            yield (
                f"{title(metric)} is {shown(metric, score)} here, well under the "
                f"{shown(metric, expected)} that the fit expected."
            )


def linear_rival(model: TableModel | DynamicModel) -> Iterator[str]:
    own, linear = model.report.validation.score, model.report.validation.linear_score
    if isinstance(model, TableModel):  # With costs, accuracy is not what the model is for.
        linear = rival_score(model, model.report.validation) if model.costs is None else None
    if own is not None and linear is not None and linear > own + _MIN_GAP:
        yield "A linear model scores higher out of sample."


def bullets(name: str, texts: Iterable[str], origin: Origin) -> Markup:
    texts = [theme.shortened(origin.reword(text), 600) for text in dict.fromkeys(texts)]
    if len(texts) > MAX_LINES:
        texts[MAX_LINES:] = [f"And {len(texts) - MAX_LINES:,} more."]
    return page.card(name, element("ul", *(element("li", text) for text in texts)))


def cautions(
    model: TableModel | DynamicModel, warnings: Iterable[str], origin: Origin
) -> Iterator[Markup]:
    if warnings := list(warnings):
        yield element("div", bullets("Warnings", warnings, origin), css="warnings")
    own = other_notes(model) if isinstance(model, TableModel) else model.notes
    notes = {"Notes from the fit": own, "Notes on this data": origin.notes}
    if origin.trained_on:
        notes = {"Notes from the fit": [*own, *origin.notes]}
    if cards := [bullets(name, texts, origin) for name, texts in notes.items() if texts]:
        yield page.row(*cards)


def evidence(model: TableModel | DynamicModel, here: Iterable[str], origin: Origin) -> Markup:
    method = f"When it was fitted: {model.report.validation.method}."
    others = model.report.other_validations if isinstance(model, TableModel) else ()
    texts = (method, *(f"For {each.describes}: {each.method}." for each in others), *here)
    paragraphs = (element("p", origin.reword(text)) for text in texts)
    return page.card("How we know", *paragraphs)


def class_table(scores: ClassScores) -> Markup:
    classes = [each for each in scores.by_class if each.n_rows or each.false_alarms]
    caption = "Each against all the others"
    if len(classes) > MAX_LINES:
        caption += f". The {MAX_LINES} of {len(classes):,} with most misses"
        classes = sorted(classes, key=lambda each: -each.misses)[:MAX_LINES]
    measures = [
        "precision",
        "recall",
        "f_measure",
        *([] if scores.roc_auc is None else ["roc_auc"]),
    ]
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
    """With enough digits to show an error of that size."""
    if not (0 < error < abs(value) / 100 and abs(value) < 1e15):
        return figure(value)
    return f"{value:,.{min(max(1 - int(np.floor(np.log10(error))), 0), 15)}f}"


def network(model: TableModel | DynamicModel, origin: Origin, *diagrams: Chart) -> Iterator[Any]:
    yield heading("The network")
    recipe = theme.shortened(origin.reword(str(model.report.description)), 900)
    yield f"{recipe}. It has {counted(model.n_weights, 'weight')} in all."
    yield from diagrams
    if len(model.report.history.get("epoch", ())):
        yield replace(fitted.history_chart(model.report.history), title="Error during training")


def footer(holds: str) -> Markup:
    return element("footer", f"Made by netwright {netwright.__version__}. This page holds {holds}.")
