"""Updating a model with more rows, and scoring the result honestly.

The rows that an update holds out may have trained the model before, and a model keeps no rows by
which to recognise them. So their score is compared with one that cannot have that bias, and the
worse of the two is reported, with its intervals.
"""

from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.events import watched
from netwright.core.metrics import decide, mean_of_measured
from netwright.core.models.intervals import KnownRange, Novelty
from netwright.core.models.table import TableModel
from netwright.core.networks.graph import Graph
from netwright.fitting import studies
from netwright.fitting.dataset import Dataset, UniqueRows
from netwright.fitting.lead_times import with_known_times
from netwright.fitting.pipeline import FitResult, Recipe
from netwright.fitting.recipes.warm_start import LARGE_SHARE, SEEN_BEFORE, WarmStart, share_of_first
from netwright.fitting.scoring import HeldOut
from netwright.fitting.summaries import reciprocal
from netwright.fitting.task import TableTask

_OUTGROWN_SHARE = 1.5  # Of the first fit's rows.
_OUTGROWN = (
    "The update has far more rows than the first fit had, so its networks were chosen and trained "
    "afresh. The columns are read as before."
)
_CHANCE = 1.0  # Standard errors by which new rows may beat the model's own validation error.
_ROWS = "rows like those of the update"
_BY_FRESH_FIT = "{}, by networks trained afresh, since the rows may have trained this model before"
_SCORED_EARLIER = (
    "The update's rows seem to have trained this model already, so the score and the intervals "
    "are those from before the update."
)


def update(earlier: TableModel, task: TableTask, rng: np.random.Generator) -> FitResult:
    """The earlier model, trained further on the task's rows."""
    recipe, is_outgrown = task.recipe(earlier), _is_outgrown(earlier, task)
    with watched(task.settings.callbacks, task.signature):
        result = studies.fit_study(task.data, task.recipe() if is_outgrown else recipe, rng)
    if is_outgrown:
        return replace(result, report=result.report.noting(_OUTGROWN))
    if isinstance(recipe, WarmStart):
        return _scored(result, earlier, task.data, task.recipe(), rng)
    return result


def _is_outgrown(earlier: TableModel, task: TableTask) -> bool:
    """Whether the update has so many rows that a fresh fit would clearly beat a warm start."""
    data, graph, settings = task.data, earlier.graph, task.settings
    is_designed = earlier.report.size_history or any(
        member.param_index is not None for member in graph.members
    )
    if is_designed or earlier.image_shape or earlier.group_column or data.n_validation:
        return False
    rows = data.training_rows()
    if data.classifies and len(np.unique(data.labels(rows))) < data.n_outputs:
        return False
    has_outgrown = share_of_first(data, graph) > _OUTGROWN_SHARE and _can_be_split(data)
    return has_outgrown and settings.is_automatic and settings.validate


def _scored(
    result: FitResult, earlier: TableModel, data: Dataset, fresh: Recipe, rng: np.random.Generator
) -> FitResult:
    """Give `result` a score that can be trusted. `fresh` is a recipe for a fit from scratch."""
    if data.n_validation or result.held_out is None:
        return result
    if not _can_be_split(data):
        return _unscored(result, "not scored: the update's rows are all of one class or group")
    held_out, before = result.held_out, earlier.report.validation
    result = studies.describing(result, _ROWS)
    kept = tuple(_widened(each, result.graph) for each in earlier.novelties)
    promised = _promised_errors(earlier)
    if promised is not None and share_of_first(data, earlier.graph) < LARGE_SHARE:
        if _seem_seen(earlier, held_out, promised) and _is_lower(_errors(held_out), promised):
            others = earlier.report.other_validations
            result = result.reporting(validation=before, other_validations=others)
            report = result.report.noting(_SCORED_EARLIER)
            result = replace(result, report=report, intervals=earlier.intervals)
        return _with_novelties(result, kept)

    rival = studies.fit_study(data, fresh.unwatched(), rng)
    if rival.held_out is None:
        return _unscored(result, SEEN_BEFORE)
    if _is_lower(_errors(held_out), _errors(rival.held_out)):
        first, *rest = (
            replace(each, method=_BY_FRESH_FIT.format(each.method))
            for each in (rival.report.validation, *rival.report.other_validations)
        )
        result = result.reporting(validation=first, other_validations=tuple(rest))
        result = replace(result, intervals=rival.intervals, unscored_classes=rival.unscored_classes)
    return _with_novelties(result, (*kept, *rival.novelties))


def _unscored(result: FitResult, reason: str) -> FitResult:
    return replace(result, report=result.report.unscored(reason), intervals=None)


def _can_be_split(data: Dataset) -> bool:
    """A fresh fit refuses a lone group, and has nothing to tell apart in a lone class."""
    rows = data.training_rows()
    has_groups = data.groups is None or np.ptp(data.groups[rows]) > 0
    return bool(has_groups and (not data.classifies or np.ptp(data.labels(rows)) > 0))


def _row_errors(held_out: HeldOut) -> Doubles:
    """Rows by targets: squared errors, NaN if unmeasured. Of classes, the cost or 1 if wrong."""
    data = held_out.data
    if not data.classifies:
        return (held_out.targets - held_out.predictions) ** 2
    costs = 1 - np.eye(data.n_outputs) if data.costs is None else data.costs
    return costs[data.labels(held_out.rows.rows), decide(held_out.outputs, data.costs)][:, None]


def _errors(held_out: HeldOut) -> Doubles:
    return mean_of_measured(_row_errors(held_out), held_out.rows.weights)


def _promised_errors(model: TableModel) -> Doubles | None:
    """What `_errors` should be on the easiest kind of new row, by the model's own validation."""
    promises = []
    for each in (model.report.validation, *model.report.other_validations):
        if each.rmse:
            promises.append(np.square(each.rmse))
        elif model.classifies and each.score is not None:
            promises.append(np.array([1 - each.score if each.cost is None else each.cost]))
    return np.min(promises, axis=0) if promises else None


def _is_lower(errors: Doubles, others: Doubles) -> bool:
    """Whether the errors are lower on average over the targets, by their relative differences."""
    return bool(np.sum((errors - others) * reciprocal(abs(errors) + abs(others))) < 0)


def _seem_seen(earlier: TableModel, held_out: HeldOut, promised: Doubles) -> bool:
    """Whether the earlier model does better on the rows than it should on new ones."""
    data = held_out.data
    rows = UniqueRows.unmerged(data, data.training_rows())
    own = HeldOut(data, rows, earlier.graph.outputs(data.values[rows.rows]))
    errors = _errors(own)
    variances = mean_of_measured((_row_errors(own) - errors) ** 2, rows.weights) / len(rows)
    return _is_lower(errors + _CHANCE * np.sqrt(variances), promised)


def _widened(novelty: Novelty, graph: Graph) -> Novelty:
    """The update's dates are known ones now."""
    known, encoding = novelty.known, graph.encoding
    if not isinstance(known, KnownRange) or encoding.n_codes[known.column]:
        return novelty
    low, high = float(encoding.lows[known.column]), float(encoding.highs[known.column])
    return with_known_times(novelty, replace(known, low=low, high=high))


def _with_novelties(result: FitResult, novelties: tuple[Novelty, ...]) -> FitResult:
    """New groups, dates and settings keep their wider intervals: the latest of each kind."""
    latest = {x.known.column if isinstance(x.known, KnownRange) else None: x for x in novelties}
    return replace(result, novelties=tuple(latest.values()) if result.intervals else ())
