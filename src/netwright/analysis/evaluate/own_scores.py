"""A fit's own validation scores as text, shared by command-line summaries and reports."""

from collections.abc import Iterator

from netwright.analysis.evaluate.scores import shown
from netwright.core.models.report import Validation
from netwright.core.models.table import TableModel
from netwright.core.results import figure

SCORE_NAMES = {"r2": "R²", "d2": "D²", "accuracy": "accuracy"}
_MAX_TARGETS = 20


def validations(model: TableModel) -> list[Validation]:
    """The scored validations, one for each kind of future row. The first is the main one."""
    every = model.report.validation, *model.report.other_validations
    return [each for each in every if each.score is not None]


def other_notes(model: TableModel) -> list[str]:
    """The notes that do not repeat a score."""
    return [note for note in model.notes if note not in model.report.score_notes]


def rival_score(model: TableModel, validation: Validation) -> float | None:
    """The score of a linear model, unless the model is one itself, with or without a link."""
    is_linear = all(member.is_linear for member in model.graph.members)
    return None if is_linear else validation.linear_score


def score_lines(model: TableModel) -> Iterator[str]:
    """A line for each validation score, with its details and its method indented below it."""
    if not validations(model):
        yield model.report.validation.method
    for validation in validations(model):
        name, is_several = SCORE_NAMES[validation.metric], len(validation.rmse) > 1
        score = f"{name} {shown(validation.metric, validation.score)}"
        if validation.cost is not None:
            score = f"cost {figure(validation.cost)} a row, {score}"
        elif is_several:
            score = f"mean {score}"
        elif validation.rmse:
            score = f"typical error {figure(validation.rmse[0])}, {score}"
        linear = rival_score(model, validation)
        beside = (
            "" if linear is None else f"; a linear model scores {shown(validation.metric, linear)}"
        )
        if is_several:
            yield from _target_lines(model, validation)
        yield f"{score} out of sample, for {validation.describes}{beside}"
        if validation.score_with_outliers is not None:
            with_outliers = shown(validation.metric, validation.score_with_outliers)
            yield f"  {name} {with_outliers} with the outliers counted too"
        yield f"  {validation.method}"


def _target_lines(model: TableModel, validation: Validation) -> Iterator[str]:
    name, each = SCORE_NAMES[validation.metric], validation.target_scores
    for target, error, score in zip(
        model.target_names[:_MAX_TARGETS], validation.rmse, each, strict=False
    ):
        yield f"{target}: typical error {figure(error)}, {name} {shown(validation.metric, score)}"
    if len(each) > _MAX_TARGETS:
        yield f"and {len(each) - _MAX_TARGETS:,} more"
