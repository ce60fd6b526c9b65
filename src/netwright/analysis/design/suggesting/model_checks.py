"""Checks that a model has learnt enough to base suggestions on, and for which groups."""

from collections.abc import Iterable, Sequence
from typing import Any

from netwright.core.arrays import Floats
from netwright.core.errors import NetwrightError
from netwright.core.metrics import softmax
from netwright.core.models.intervals import KnownRange
from netwright.core.models.table import TableModel
from netwright.core.text import quoted
from netwright.data.parsing import names
from netwright.data.user_values import column_at

_REFUSAL = "so any suggestion would be a guess."
_WAY_OUT = "Add rows, vary the inputs more widely, or measure the inputs that are missing."
_CLEAR_GAIN = 0.05  # In accuracy.


def open_identifier(model: TableModel, restricted: Iterable[Any]) -> int | None:
    """The position of the group identifier, unless the user named it and so made it a setting."""
    schema = model.schema
    if model.group_column not in [column.name for column in schema.columns]:
        return None
    at = column_at(schema, model.group_column)
    labels = [
        schema.names[x] for x in names.select(model.arguments.get("categorical"), schema.names)
    ]
    is_named = model.group_column in labels or at in [column_at(schema, key) for key in restricted]
    return None if is_named else at


def require_learnt(
    model: TableModel, outputs: Sequence[int], rows: Floats, identifier: int | None
) -> None:
    """Raise an error if the model predicts these outputs no better than a constant does.

    `identifier` is the position of the group identifier, if the suggestions are for a new group.
    """
    if model.is_constant:
        raise NetwrightError(f"The model learnt nothing and is a constant, {_REFUSAL} {_WAY_OUT}")
    report = model.report
    if report.validation.score is None or not outputs:
        return
    # Suggestions stay among known dates and any groups that were named, where it may score higher.
    known = [each.known for each in model.novelties]
    stays = any(isinstance(each, KnownRange) and each.column != identifier for each in known)
    answers = [report.validation, *(report.other_validations if stays else ())]
    best = max(answers, key=lambda each: each.score or 0)
    assert best.score is not None
    if model.classifies:
        unlearnt = [0] if _only_guesses(model, best.score, rows) else []
    else:
        scores = best.target_scores or [best.score] * len(model.target_names)
        unlearnt = [at for at in outputs if scores[at] <= 0]
    if unlearnt:
        way_out = _WAY_OUT
        if identifier is not None:
            way_out = f"For a known {quoted(model.group_column)}, name it with `fixed=`."
        raise NetwrightError(
            f"The model learnt nothing of {quoted(model.target_names[unlearnt[0]])} that holds for "
            f"{best.describes}: out of sample it is no better than a constant, {_REFUSAL} {way_out}"
        )


def _only_guesses(model: TableModel, accuracy: float, rows: Floats) -> bool:
    """Whether a classifier does no better than always predicting the commonest class.

    A good model of a rare class may be no more accurate than that, but is accepted: its
    probabilities claim no higher accuracy, and they vary with the inputs by more than chance.
    """
    if model.costs is not None:  # Such a model gives up accuracy for a lower cost.
        return False
    chances = softmax(model.graph.outputs(rows))
    rates = chances.mean(axis=0)
    if accuracy > rates.max():
        return False
    is_overconfident = chances.max(axis=1).mean() > rates.max() + _CLEAR_GAIN
    # Pearson's statistic, which a fit to noise raises by about 1 for each degree of freedom.
    statistic = len(rows) * (chances.var(axis=0) / rates.clip(1e-12)).sum()
    return bool(is_overconfident or statistic < rows.shape[1] * (len(rates) - 1))
