"""Scoring a model for each kind of future row: known or new groups, repeats, and later dates.

The pipeline's cross-validation gives a score for one kind. For each other kind, the model that the
pipeline chose is replayed: it is trained again on suitable folds, with nothing chosen anew. If the
scores differ, the report has both, and rows of the harder kind get wider intervals.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netwright.core.arrays import Indices
from netwright.core.models.intervals import KnownRange, KnownSettings, Novelty
from netwright.core.models.report import Validation
from netwright.core.networks.graph import Graph
from netwright.core.parallel import serial_blas
from netwright.fitting import lead_times, pipeline, stand_ins
from netwright.fitting.dataset import Dataset, is_complete_design
from netwright.fitting.designs import DesignedExperiment
from netwright.fitting.drift import clock_column, errors_follow_each_other
from netwright.fitting.pipeline import (
    FitResult,
    Prepared,
    Recipe,
    fit_prepared,
    prepare,
)
from netwright.fitting.splits import DRIFT_NOTE, Splitter, forward, no_rows

_COMPLETE_DESIGN = (
    "The rows cover the few possible combinations of inputs, so the model was trained on all of "
    "them. The score is for combinations of inputs that training never saw, and says little "
    "about the others."
)
_HELD = (
    "For later rows the model holds the trend at its last level, because continuing the trend "
    "did not predict any better."
)
_MIN_RATIO = 1.2  # Two errors count as different above this ratio, or a higher one on few rows.
_MIN_DATED_ROWS = 30
_MAX_REFITTED_RUNS = 400  # With more runs, refitting on all of them gains too little.
_MIN_REPLICATED = 1.5


def fit_study(data: Dataset, recipe: Recipe, rng: np.random.Generator) -> FitResult:
    """Fit as `pipeline.fit` does, and score for every kind of future row that the data shows."""
    if not (recipe.can_be_replayed and recipe.settings.validate):
        return pipeline.fit(data, recipe, rng)
    with serial_blas():
        unique, outlier_rows = recipe.screen(data)
        recipe = recipe.adapted(data, unique)
        splitter = recipe.splitter(data, unique)
        design = None if splitter.ordered else DesignedExperiment.find(data, unique)
        if design and splitter.can_hold_out(data, design.unrelated_runs):
            return _fit_design(design, outlier_rows, recipe, rng)
        prepared = prepare(data, unique, outlier_rows, splitter, rng)
        if prepared.splits and is_complete_design(data, unique):
            result = _scored_then_trained_on_all(prepared, recipe, rng)
            return replace(result.reporting(notes=(_COMPLETE_DESIGN,)), unscored_classes=no_rows())
        result = fit_prepared(prepared, recipe, rng)
        if data.n_validation or not result.held_out:
            return result
        if recipe.settings.ordered is None and errors_follow_each_other(result.held_out):
            prepared = prepare(data, unique, outlier_rows, replace(splitter, ordered=True), rng)
            result = fit_prepared(prepared, recipe, rng)
            result = result.reporting(notes=(DRIFT_NOTE, *result.report.notes))
        return with_other_futures(result, prepared, rng, may_hold=recipe.settings.is_automatic)


def with_other_futures(
    result: FitResult, prepared: Prepared, rng: np.random.Generator, *, may_hold: bool = False
) -> FitResult:
    """The result with its scores for known groups and for later rows, where those differ."""
    result = _with_known_groups(result, prepared, rng)
    is_described = prepared.data.groups is not None or bool(result.report.other_validations)
    return with_later_rows(result, prepared, rng, may_hold=may_hold, is_described=is_described)


def _scored_then_trained_on_all(
    prepared: Prepared, recipe: Recipe, rng: np.random.Generator
) -> FitResult:
    """Take the score and intervals from the folds, and then train the model on every row."""
    scored = fit_prepared(prepared, recipe.unwatched(), rng)
    whole = fit_prepared(replace(prepared, splits=None), recipe, rng)
    report = replace(whole.report, validation=scored.report.validation)
    return replace(scored, graph=whole.graph, report=report)


def _fit_design(
    design: DesignedExperiment, outlier_rows: Indices, recipe: Recipe, rng: np.random.Generator
) -> FitResult:
    data, runs, settings = design.data, design.unrelated_runs, recipe.settings
    splitter = replace(recipe.splitter(data, runs), ordered=False)
    leaves_folds_open = splitter.n_members is None and splitter.fraction is None
    splits = design.splits(rng) if leaves_folds_open else splitter.split(data, runs, rng)
    prepared = Prepared(data, runs, splits, outlier_rows, is_design=True)
    if not settings.is_automatic and is_complete_design(data, design.runs):
        result = _scored_then_trained_on_all(prepared, recipe, rng)  # It has no choice to replay.
    else:
        result = fit_prepared(prepared, recipe, rng)
    if not result.replay:
        return result
    if settings.is_automatic and len(runs) <= _MAX_REFITTED_RUNS:  # Every run counts.
        whole = result.replay(replace(prepared, splits=None), rng)
        result = replace(result.reporting(description=whole.report.description), graph=whole.graph)
    return with_replicates(result, design, splitter, rng)


def with_replicates(
    result: FitResult, design: DesignedExperiment, splitter: Splitter, rng: np.random.Generator
) -> FitResult:
    """A result that was scored on runs, with any lack of fit and its score for a new setting."""
    if not design.is_replicated:
        return result

    data = design.data
    result = describing(result, "a repeat of the design's own settings")
    result = replace(result, report=result.report.noting(*design.lack_of_fit(result.graph)))
    # With categories alone and every combination run, there is no new setting to ask about.
    is_exhausted = (
        data.n_codes.all() and np.prod(data.n_codes.astype(float)) <= design.runs.n_groups
    )
    if is_exhausted or not splitter.can_hold_out(data, design.runs):
        return result
    cells = np.zeros(len(data.values), np.intp)
    cells[design.runs.rows] = design.runs.group_ids
    by_cell = replace(data, groups=cells, group_noun="settings")
    by_setting = prepare(by_cell, design.runs, no_rows(), splitter, rng)
    new = _replayed(result, by_setting, "a new setting", rng)
    return with_answer(result, new, design.settings) if errs_more(new, result) else result


def _with_known_groups(
    result: FitResult, prepared: Prepared, rng: np.random.Generator
) -> FitResult:
    """Add a score for further rows of known groups or settings, if those are easier to predict.

    The inputs can reveal a row's group. A new row does not say whether its group is a known one, so
    it gets no separate interval.
    """
    data, unique = prepared.data, prepared.training
    if data.groups is not None:
        new, known = f"new {data.group_noun}", f"further rows of known {data.group_noun}"
        result = describing(result, new)
    else:
        new, known = "new settings", "repeats of known settings"
    is_log = result.held_out is None or result.held_out.blocks is not None
    # Where the targets are coarse, one row of a setting would be tested on all that disagree.
    is_coarse = data.groups is None and data.classifies
    if is_log or is_coarse or len(unique) < max(_MIN_REPLICATED * unique.n_groups, _MIN_DATED_ROWS):
        return result
    rows = replace(unique, group_ids=np.arange(len(unique)))
    ungrouped = replace(data, groups=None)
    splitter = Splitter(n_members=1, ordered=False)
    within = _replayed(result, prepare(ungrouped, rows, no_rows(), splitter, rng), known, rng)
    return with_answer(describing(result, new), within) if errs_more(result, within) else result


def with_later_rows(
    result: FitResult,
    prepared: Prepared,
    rng: np.random.Generator,
    *,
    may_hold: bool = False,
    is_described: bool = False,
) -> FitResult:
    """Add a score and intervals for later rows, if an input is a date or counts time.

    With `may_hold`, the model is retrained to hold its trend level after the last training time, if
    that predicts as well. `is_described` says that the result's own score already names the rows
    that it is for. Otherwise they are called rows from the same period.
    """
    data, unique = prepared.data, prepared.training
    is_log = result.held_out is not None and result.held_out.blocks is not None
    column = clock_column(data, unique.rows, is_log=is_log)
    if column is None or len(unique) < _MIN_DATED_ROWS:
        return result
    times = data.values[unique.rows, column]
    if not (splits := forward(data, unique, times)):
        return result
    later = _replayed(result, Prepared(data, unique, splits), "later rows", rng)
    if later.held_out is None:
        return result
    if may_hold and result.replay and _can_bend(result.graph) and errs_more(later, result):
        stopped = stand_ins.with_clock_stopped(Prepared(data, unique, splits), column)
        held = _replayed(result, stopped, "later rows", rng)
        if not errs_more(held, later):  # Continuing a trend is risky, so it must be clearly better.
            extra_rows = stand_ins.later_rows(result.graph, prepared, column)
            graph = result.replay(replace(prepared, extra_rows=extra_rows), rng).graph
            result, later = replace(result, graph=graph, report=result.report.noting(_HELD)), held
    is_worse = errs_more(later, result)
    if not is_described:
        result = describing(result, "rows from the same period")
    known = KnownRange(column, float(np.nanmin(times)), float(np.nanmax(times)))
    if later.intervals and later.held_out:
        later = replace(
            later, intervals=lead_times.widening(later.intervals, later.held_out, known)
        )
    result = with_answer(result, later, known)
    return cautious_first(result) if is_worse else result


def _can_bend(graph: Graph) -> bool:
    """Whether networks have most of the weight. A linear model cannot rise and then stay level."""
    has_hidden_units = [not member.is_linear for member in graph.members]
    return bool(graph.ensemble_weights @ has_hidden_units > 0.5)


def _replayed(
    result: FitResult, prepared: Prepared, describes: str, rng: np.random.Generator
) -> FitResult:
    assert result.replay
    return describing(result.replay(prepared, rng), describes)


def _scores(result: FitResult) -> list[Validation]:
    return [result.report.validation, *result.report.other_validations]


def _with_scores(result: FitResult, scores: Sequence[Validation]) -> FitResult:
    return result.reporting(validation=scores[0], other_validations=tuple(scores[1:]))


def describing(result: FitResult, rows: str) -> FitResult:
    """The result with these words for the future rows that its held-out rows stand for."""
    scores, at = _scores(result), result.held_out_place
    scores[at] = replace(scores[at], describes=rows)
    return _with_scores(result, scores)


def errs_more(first: FitResult, second: FitResult, min_ratio: float = _MIN_RATIO) -> bool:
    """Whether the first result's held-out errors exceed the second's by more than chance."""
    if first.held_out is None or second.held_out is None:
        return False
    n_rows = min(len(first.held_out.rows), len(second.held_out.rows))
    ratio = min_ratio * (1 + 0.7 / n_rows**0.5)
    return bool((first.held_out.typical_errors > ratio * second.held_out.typical_errors).any())


def with_answer(
    result: FitResult, other: FitResult, known: KnownRange | KnownSettings | None = None
) -> FitResult:
    """The result with the other's score too, and its intervals for rows that are not `known`."""
    result = _with_scores(result, [*_scores(result), _scores(other)[other.held_out_place]])
    if known is None or other.intervals is None or result.intervals is None:
        return result
    return replace(result, novelties=(*result.novelties, Novelty(known, other.intervals)))


def cautious_first(result: FitResult) -> FitResult:
    """The result with its worst score first, which is the one that `validation_score_` gives."""
    scores = _scores(result)
    merits = [-each.cost if each.cost else each.score or 0 for each in scores]
    order = np.argsort(merits, kind="stable").tolist()
    result = replace(result, held_out_place=order.index(result.held_out_place))
    return _with_scores(result, [scores[at] for at in order])
