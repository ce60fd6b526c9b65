"""An honest score for a model that is trained further.

The rows that an update holds out may have trained the model before, and a model keeps no rows by
which to know them. So their score is set beside one that cannot have that fault, and the worse
stands, with its intervals.
"""

from dataclasses import replace

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.metrics import decide, mean_of_measured
from netwright.core.models.intervals import KnownRange, Novelty
from netwright.core.models.table import TableModel
from netwright.core.networks.graph import Graph
from netwright.fitting import studies
from netwright.fitting.dataset import Dataset, UniqueRows
from netwright.fitting.pipeline import FitResult, Recipe
from netwright.fitting.recipes.warm_start import SEEN_BEFORE, is_large
from netwright.fitting.scoring import HeldOut
from netwright.fitting.summaries import reciprocal

_CHANCE = 1.0  # Standard errors by which unseen rows may be predicted better than was promised.
_ROWS = "rows like those of the update"
_BY_FRESH_FIT = "{}, by networks trained afresh, since the rows may have trained this model before"
_BY_EARLIER = "{}, before the update, whose rows seem to have trained this model already"


def scored(
    update: FitResult, earlier: TableModel, data: Dataset, fresh: Recipe, rng: np.random.Generator
) -> FitResult:
    """`update`, with the score that can be trusted. `fresh` would fit its rows from nothing."""
    if data.n_validation or update.held_out is None:
        return update
    held_out, before = update.held_out, earlier.report.validation
    update = studies.describing(update, _ROWS)
    kept = tuple(_widened(each, update.graph) for each in earlier.novelties)
    promised = _promised_errors(earlier)
    if promised is not None and not is_large(data, earlier.graph):
        if _seem_seen(earlier, held_out, promised) and _is_lower(_errors(held_out), promised):
            method = before.method.removesuffix(_BY_EARLIER.format(""))
            validation = replace(before, method=_BY_EARLIER.format(method))
            others = earlier.report.other_validations
            update = update.reporting(validation=validation, other_validations=others)
            update = replace(update, intervals=earlier.intervals)
        return _with_novelties(update, kept)

    rival = studies.fit_study(data, fresh.unwatched(), rng) if _can_be_split(data) else None
    if rival is None or rival.held_out is None:
        return replace(update, report=update.report.unscored(SEEN_BEFORE), intervals=None)
    if _is_lower(_errors(held_out), _errors(rival.held_out)):
        first, *others = (
            replace(each, method=_BY_FRESH_FIT.format(each.method))
            for each in (rival.report.validation, *rival.report.other_validations)
        )
        update = update.reporting(validation=first, other_validations=tuple(others))
        update = replace(update, intervals=rival.intervals, unscored_classes=rival.unscored_classes)
    return _with_novelties(update, (*kept, *rival.novelties))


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
    """The same, as the model's own fit found them for the easiest kind of new row."""
    promises = []
    for each in (model.report.validation, *model.report.other_validations):
        if each.rmse:
            promises.append(np.square(each.rmse))
        elif model.classifies and each.score is not None:
            promises.append(np.array([1 - each.score if each.cost is None else each.cost]))
    return np.min(promises, axis=0) if promises else None


def _is_lower(errors: Doubles, others: Doubles) -> bool:
    """Over all targets, each by its share of the two."""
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
    return replace(novelty, known=replace(known, low=low, high=high))


def _with_novelties(update: FitResult, novelties: tuple[Novelty, ...]) -> FitResult:
    """New groups, dates and settings keep their wider intervals: the latest of each kind."""
    latest = {x.known.column if isinstance(x.known, KnownRange) else None: x for x in novelties}
    return replace(update, novelties=tuple(latest.values()) if update.intervals else ())
