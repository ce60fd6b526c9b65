"""Promising settings of a model's inputs."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from netwright.analysis.design.suggesting.goals import Formulas, Target, quantity_names
from netwright.analysis.design.suggesting.model_checks import open_identifier, require_learnt
from netwright.analysis.design.suggesting.model_goals import ModelGoals
from netwright.analysis.design.suggesting.region import Region, by_name
from netwright.analysis.design.suggesting.search import Assessment, SettingsSearch
from netwright.core.arrays import Doubles
from netwright.core.errors import DataError, DataWarning, NetwrightError
from netwright.core.models.schema import Schema
from netwright.core.models.table import TableModel, TableModelLike, as_table_model
from netwright.core.options import Seed, generator, require_between, require_count, require_number
from netwright.core.parallel import serial_blas
from netwright.core.results import figure
from netwright.core.text import listed, unused_name
from netwright.data.model_inputs import finite_inputs
from netwright.data.parsing import names
from netwright.data.user_values import as_table

_MAX_ROWS, _MAX_SUGGESTIONS = 20_000, 1000
USUAL_COUNT, _USUAL_GAP = 5, 0.5
_FRONT_COUNT, _FRONT_GAP = 12, 0.1
_USUAL_COVERAGE = 0.9
_LOWER_COVERAGES = (0.8, 0.5)  # To fall back on. One end of each holds for 90% and for 75%.
_NEW_GROUP = "(new)"


def _coverages(
    model: TableModel, goals: ModelGoals, rows: Doubles, confidence: Any, coverage: float | None
) -> list[float | None]:
    """The interval coverages at which constraints on predictions must hold, in the order to try."""
    if confidence is None:
        return [None]
    if confidence != "auto":
        require_between("`confidence=`", confidence, 0.5, 0.9999)
        if confidence == 0.5:
            return [None]
        if model.classifies or not goals.specifications:
            raise NetwrightError(
                "`confidence=` is for a constraint on a predicted quantity, such as "
                '"strength >= 50". For a class, put the constraint on its probability.'
            )
        try:
            model.bounds(rows[:1], goals.outputs(rows[:1]), 2 * confidence - 1)
        except NetwrightError as error:
            raise NetwrightError(
                f"A confidence of {confidence:g} needs intervals of {2 * confidence - 1:g}. {error}"
            ) from None
        return [2 * confidence - 1]
    if not (goals.specifications and model.intervals):
        return [None]
    first = coverage or _USUAL_COVERAGE
    n_rows = min(each.n_rows for each in (model.intervals, *(x.intervals for x in model.novelties)))
    levels = [first, *(each for each in _LOWER_COVERAGES if each < first)]
    return [*(each for each in levels if each <= n_rows / (n_rows + 1)), None]


def _confidence(coverage: float | None) -> str:
    return f"{50 + 50 * (coverage or 0):.4g}%"


def _unmet(goals: ModelGoals, assessment: Assessment) -> NetwrightError:
    """The error that names the conditions which even the closest points do not meet."""
    violations, cause = assessment.violations[assessment.is_near], "meets every condition"
    ways = "Loosen one"
    if violations.size and (least := violations.min(axis=0)).any():
        at = int(least.argmax())
        cause, ways = f"meets {goals.texts[at]!r}", "Loosen it"
        place = len(goals.objectives) + at
        if goals.coverage and place in goals.specifications:
            cause += f" with {_confidence(goals.coverage)} confidence"
            ways = "Loosen it, lower `confidence=`"
        if np.isfinite(least[at]):
            cause += f": the closest misses by {figure(least[at] * goals.sizes[place])}"
    elif violations.any(axis=1).all() and violations.size:
        texts = dict.fromkeys(np.array(goals.texts)[violations.any(axis=0)].tolist())
        cause = f"meets all of {listed(list(texts))} at once"
        if goals.coverage:
            cause += f", with {_confidence(goals.coverage)} confidence"
    return NetwrightError(
        f"No setting near the data was found that {cause}. {ways}, or let the search go farther "
        "from the data with `reach=2`, where the model knows less."
    )


def _found(
    goals: ModelGoals,
    search: SettingsSearch,
    coverages: Sequence[float | None],
    n: int,
    apart: float,
) -> Doubles:
    """The best settings at the first of the coverages that any setting meets."""
    for coverage in coverages:
        goals.coverage = coverage
        candidates = search.candidates(
            n, max(apart, _USUAL_GAP) if len(goals.objectives) > 1 else apart
        )
        if len(points := search.best(candidates, n, apart)):
            return points
    raise _unmet(goals, search.assess(candidates))


def _warn_if_unsure(goals: ModelGoals, highest: float | None, wanted: float) -> None:
    """Warn if the confidence was lowered. `highest` is the most that the intervals allow."""
    if goals.coverage == wanted:
        return
    cause = "No setting was found that meets"
    if goals.coverage == highest:
        cause = "The model held out too few rows to promise"
    texts = dict.fromkeys(goals.texts[at - len(goals.objectives)] for at in goals.specifications)
    outcome = f"These hold with {_confidence(goals.coverage)}."
    if goals.coverage is None:
        outcome = "These hold for the predictions alone, and may well fail in practice."
    message = f"{cause} {listed(list(texts))} with {_confidence(wanted)} confidence. {outcome}"
    warnings.warn(message, DataWarning, stacklevel=3)


def _predictions(
    model: TableModel, goals: ModelGoals, points: Doubles, coverage: float | None
) -> dict[str, Doubles]:
    outputs, labels = goals.outputs(points), quantity_names(model)
    parts = {"": outputs}
    if coverage is not None and model.intervals is not None:
        try:
            parts["_low"], parts["_high"] = model.bounds(points, outputs, coverage)
        except NetwrightError:  # Too few rows were held out, which need not stop a suggestion.
            if coverage != _USUAL_COVERAGE:
                raise
    columns = {
        name + end: part[:, at] for at, name in enumerate(labels) for end, part in parts.items()
    }
    shown = [*labels, *model.schema.names, *model.output_names]
    objectives = zip(map(str, goals.objectives), goals.evaluate(points)[0].T, strict=False)
    return columns | {
        objective: values
        for objective, values in objectives
        if names.find(objective, shown) is None
    }


def _with_new_label(schema: Schema, at: int) -> Schema:
    """The schema in which the identifier's code for unknown groups is labelled as a new group."""
    column = schema.columns[at]
    column = replace(column, categories=(*column.categories, _NEW_GROUP), has_pool=False)
    return replace(schema, columns=(*schema.columns[:at], column, *schema.columns[at + 1 :]))


def suggest(
    model: TableModelLike,
    X: Any,
    maximize: Formulas = None,
    minimize: Formulas = None,
    target: Target = None,
    *,
    fixed: Mapping[Any, Any] | None = None,
    bounds: Mapping[Any, Any] | None = None,
    constraints: Formulas = None,
    confidence: float | Literal["auto"] | None = "auto",
    n: int | None = None,
    apart: float | None = None,
    reach: float = 1.0,
    whole: names.Selection = None,
    coverage: float | None = _USUAL_COVERAGE,
    rng: Seed = 0,
) -> Any:
    """Suggest distinct input settings that the model expects to do well, best first.

    A model that learnt nothing is refused. If an input is a group identifier, the settings are for
    a new group, unless `fixed` or `bounds` names known ones. For a model with an exposure, the
    predictions are rates.

    Parameters
    ----------
    model : estimator or TableModel
        A fitted model of a table.
    X : table
        Rows like those that trained the model. Suggestions stay near them.
    maximize, minimize : str or list of str, optional
        The objectives. Each is a target, an input, a class, or a formula such as "strength /
        cement". A class's probability is written as `p_` and its label. With several objectives the
        result is a Pareto front: settings at which no objective can improve unless another gets
        worse. Its first row is the best when all objectives count equally, each in its standard
        deviations over X.
    target : float or mapping, optional
        Values to reach, by name. Without an objective they are approached as closely as possible.
        With one, they must be met.
    fixed : mapping, optional
        Values that inputs must have, by name.
    bounds : mapping, optional
        By name, a pair (low, high) that replaces the input's range in X, or the categories that are
        allowed.
    constraints : str or list of str, optional
        Comparisons of inputs and predictions, such as "cement + slag <= 500".
    confidence : float, "auto" or None
        The probability, such as 0.95, with which each inequality on a numeric prediction must hold.
        "auto" makes it hold over the whole prediction interval that is shown or, failing that, with
        the highest confidence possible, and warns. None or 0.5 applies it to the prediction alone.
    n : int, optional
        The most rows to return. The default is 5, or 12 for a Pareto front.
    apart : float, optional
        The least distance between two suggestions, in standard deviations of the inputs. The
        default is 0.5, or 0.1 for a Pareto front.
    reach : float
        How far a suggestion may lie from the nearest row of X, as a multiple of the usual distance
        between those rows. With infinity, only the bounds apply.
    whole : sequence of str or int, optional
        The inputs that must be whole numbers. By default, those that are always whole in X, except
        coded levels such as -1, 0 and 1.
    coverage : float or None
        The coverage of the prediction intervals. A regressor has intervals if it held out enough
        rows.
    rng : int or Generator
        The random seed.

    Returns
    -------
    DataFrame
        A frame of the same kind as X, or else a Polars frame. It has the inputs, the predictions
        with their `_low` and `_high` bounds or the class probabilities, the value of any formula
        that was an objective, and the `distance` to the nearest row of X.
    """
    model = as_table_model(model, "suggest")
    if n is not None:
        require_count("n", n)
        require_number("n", n, _MAX_SUGGESTIONS + 1)
    if apart is not None:
        require_number("apart", apart)
    if reach != np.inf:
        require_number("reach", reach)
    if coverage is not None:
        require_number("coverage", coverage, 1)
    fixed, bounds = by_name("fixed", fixed), by_name("bounds", bounds)
    rng, schema = generator(rng), model.schema
    goals = ModelGoals(model, maximize, minimize, target, constraints)
    is_front = len(goals.objectives) > 1
    n = n or (_FRONT_COUNT if is_front else USUAL_COUNT)
    apart = apart or (_FRONT_GAP if is_front else _USUAL_GAP)
    values = finite_inputs(model, X)
    if not len(values):
        raise DataError("X has no rows, and suggestions must stay near some.")
    if len(values) > _MAX_ROWS:
        values = values[rng.choice(len(values), _MAX_ROWS, replace=False)]
    identifier = open_identifier(model, [*fixed, *bounds])
    require_learnt(model, goals.used_outputs(), values, identifier)
    if identifier is not None:  # Nobody can choose to be a patient or a batch of the past.
        values = values.copy()
        values[:, identifier] = schema.columns[identifier].unknown_code
    with serial_blas():
        region = Region(schema, values)
        region.restrict(fixed, bounds, whole)
        goals.calibrate(region.rows[:: len(region.rows) // 500 + 1], region.scales)
        coverages = _coverages(model, goals, region.rows, confidence, coverage)
        points = _found(goals, SettingsSearch(goals, region, reach, rng), coverages, n, apart)
        if confidence == "auto" and goals.specifications and not model.classifies:
            _warn_if_unsure(goals, coverages[0], coverage or _USUAL_COVERAGE)
        more = _predictions(model, goals, points, coverage)
        more[unused_name("distance", more)] = region.distances(points, region.nearest(points))
    if identifier is not None:
        schema = _with_new_label(schema, identifier)
    return as_table(schema, points, more, X, np.flatnonzero(region.is_whole))
