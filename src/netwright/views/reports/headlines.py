"""The top of a report, and what each score means, for a reader who knows no machine learning."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from netwright.analysis.evaluate.evaluation import Evaluation
from netwright.analysis.evaluate.own_scores import rival_score, validations
from netwright.analysis.evaluate.scores import ClassScores, shown, title
from netwright.core.models.dynamic import DynamicModel
from netwright.core.models.report import Validation
from netwright.core.models.table import TableModel
from netwright.core.text import listed
from netwright.views import theme
from netwright.views.page import element

_MAX_ERRORS = 3  # Targets whose errors are given at the top.
_ERRORS = ("rmse", "mae", "pinball", "mean_cost")  # In the user's own units.
MEANINGS = {
    "rmse": "How far off a prediction usually is. Lower is better.",
    "mae": "The average miss, which a few large ones sway less. Lower is better.",
    "r2": "The share of the variation that is explained. Higher is better, and 1 is perfect.",
    "d2": "The share of a fixed guess's loss that is removed. Higher is better, and 1 is perfect.",
    "pinball": "The average miss, with more weight on one side. Lower is better.",
    "below": "The share of values at or below their prediction. It should match the quantile.",
    "accuracy": "The share of answers that are right. Higher is better.",
    "precision": "Of the rows given a class, the share that truly have it. Higher is better.",
    "recall": "Of the rows that have a class, the share that are found. Higher is better.",
    "f_measure": "Precision and recall in one number. Higher is better, and 1 is perfect.",
    "roc_auc": "How well the probabilities sort the rows. Higher is better, and 0.5 is chance.",
    "average_precision": "Precision, averaged over all thresholds. Higher is better.",
    "log_loss": "A penalty for being sure and wrong. Lower is better.",
    "mean_cost": "What a decision costs on average. Lower is better.",
}
_OUT_OF_SAMPLE = (
    "This was measured “out of sample”: on data that was hidden while the model learnt."
)
_UNTESTED = "This model was not tested while it was fitted, so only new data can show its error."


class Headline(NamedTuple):
    name: str
    value: str
    meaning: str
    remark: str = ""


def named(names: Sequence[str]) -> str:
    return listed([theme.shortened(name) for name in names], 4, str)


def written(measure: str, value: float | None) -> str:
    return theme.amount(value) if measure in _ERRORS else shown(measure, value)


def cards(headlines: Iterable[Headline]) -> Markup:
    def card(each: Headline) -> Markup:
        notes = (element("small", text) for text in (each.meaning, each.remark) if text)
        value = element("span", each.name), element("b", each.value)
        return element("div", *value, *notes, css="card")

    return element("div", *map(card, headlines), css="figures")


def _misses(targets: Sequence[str], errors: Sequence[float]) -> str:
    pairs = [(named([name]), theme.amount(x)) for name, x in zip(targets, errors, strict=True)]
    if len(pairs) == 1:
        return "a prediction of {} is typically off by {}".format(*pairs[0])
    each = listed([f"{error} in {name}" for name, error in pairs], _MAX_ERRORS, str)
    return f"predictions are typically off by {each}"


def _expectation(targets: Sequence[str], found: Validation, errors: Sequence[float]) -> str:
    """What to expect of the model, as the end of a sentence."""
    if found.metric == "accuracy":
        right = f"the model gives the right answer {found.score:.1%} of the time"
        if found.cost is None:
            return right
        return f"a decision costs {theme.amount(found.cost)} on average, and {right}"
    if len(errors):
        return _misses(targets, errors)
    return f"the model scores {title(found.metric)} {shown(found.metric, found.score)}"


def _own_cards(
    targets: Sequence[str],
    found: Validation,
    errors: Sequence[float],
    linear: float | None,
    remark: str = "",
) -> Iterator[Headline]:
    metric = found.metric
    if found.cost is not None:
        cost = theme.amount(found.cost)
        yield Headline("Cost a row out of sample", cost, MEANINGS["mean_cost"], remark)
    if len(errors) <= _MAX_ERRORS:
        for target, error in zip(targets, errors, strict=False):
            name = f"Typical error in {named([target])}, out of sample"
            yield Headline(name, theme.amount(error), MEANINGS["rmse"], remark)
    remarks = [remark]
    if found.score_with_outliers is not None:
        remarks.append(
            f"With the outliers counted too, {shown(metric, found.score_with_outliers)}."
        )
    if linear is not None:
        remarks.append(f"A linear (straight-line) model scores {shown(metric, linear)}.")
    name = f"Mean {title(metric)}" if len(targets) > 1 else title(metric)
    score = shown(metric, found.score)
    yield Headline(f"{name} out of sample", score, MEANINGS[metric], " ".join(remarks).strip())


def of_table_fit(model: TableModel) -> Iterator[Markup | str]:
    """What the fit found for each kind of future row, in a sentence and then in figures."""
    if not (every := validations(model)):
        yield element("p", _UNTESTED, css="answer")
        return
    targets, sentences = model.target_names, []
    figures: list[Headline] = []
    for found in every:
        errors = () if found.metric == "d2" else found.rmse  # A quantile is meant to miss.
        sentences.append(f"For {found.describes}, {_expectation(targets, found, errors)}.")
        remark = f"For {found.describes}." if len(every) > 1 else ""
        figures += _own_cards(targets, found, errors, rival_score(model, found), remark)
    if model.is_constant:
        sentences.append("The fit found no pattern, so every row gets the same prediction.")
    yield element("p", " ".join(sentences), css="answer")
    yield _OUT_OF_SAMPLE
    yield cards(figures)


def of_dynamic_fit(model: DynamicModel, situation: str) -> Iterator[Markup | str]:
    """`situation` begins a sentence, and says how the model was run."""
    found, targets = model.report.validation, model.target_names
    if found.score is None:
        yield element("p", _UNTESTED, css="answer")
        return
    rmse = model.report.validation_rmse
    errors = () if rmse is None or model.classifies else rmse.tolist()
    found = replace(found, metric="accuracy") if model.classifies else found
    linear = None if model.forecasting else found.linear_score  # A forecaster is the linear model.
    yield element("p", f"{situation}, {_expectation(targets, found, errors)}.", css="answer")
    yield _OUT_OF_SAMPLE
    yield cards(_own_cards(targets, found, errors, linear))


def of_rows(result: Evaluation, rows: str, n_targets: int) -> Iterator[Headline]:
    """The scores on the rows that the report shows, which `rows` names."""
    own, guessed = result.scores.measures(), result.baseline.measures()

    def scored(name: str, measure: str) -> Headline:
        guess = f"The best fixed guess gives {written(measure, guessed.get(measure))}."
        value = written(measure, own.get(measure))
        return Headline(f"{name} on {rows}", value, MEANINGS[measure], guess)

    if "mean_cost" in own:
        yield scored("Cost a row", "mean_cost")
    elif result.metric == "r2" and n_targets == 1:
        yield scored("Typical error", "rmse")
    yield scored(title(result.metric), result.metric)
    if "below" in own:
        yield Headline(title("below"), shown("below", own["below"]), MEANINGS["below"])
    if isinstance(result.scores, ClassScores):
        wrong = np.count_nonzero(result.truth != result.predictions)
        yield Headline(f"Mistakes on {rows}", f"{wrong:,}", f"Out of {result.n_rows:,}.")
