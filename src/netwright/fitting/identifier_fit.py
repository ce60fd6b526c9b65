"""The second fit of a table whose rows come in groups, with the groups' identifier as an input.

The first fit, of the "population", holds whole groups out and does not read the identifier. The
second is kept if it predicts further rows of known groups better, or if the user asked for the
identifier as an input. For groups that it never saw, it takes the first fit's score and errors.
"""

from dataclasses import dataclass, replace

import numpy as np

from netwright.core.models.intervals import KnownRange
from netwright.core.networks.graph import Graph
from netwright.core.parallel import serial_blas
from netwright.fitting import stand_ins
from netwright.fitting.dataset import Dataset, UniqueRows, unique_rows
from netwright.fitting.designs import DesignedExperiment
from netwright.fitting.pipeline import (
    FitResult,
    Recipe,
    fit_prepared,
    intervals_of,
    prepare,
)
from netwright.fitting.scoring import design_effect
from netwright.fitting.studies import (
    cautious_first,
    describing,
    errs_more,
    with_answer,
    with_later_rows,
)

IDENTIFIER_USED = (
    "{} names groups of rows, and is an input. For a group that it has not seen, the model "
    "predicts as for an average group."
)
IDENTIFIER_LEFT_OUT = (
    "{} names groups of rows, so each was held out whole. It is not used as an input; list it in "
    "`categorical=` to make it one."
)
# With fewer rows for each setting, repeats are not scored separately.
_MAX_CHEAP_SUBJECTS = 100  # More are inputs only if their errors show that they differ.


@dataclass(frozen=True)
class Subjects:
    """A dataset that has, as one more category, the identifier of its groups."""

    data: Dataset
    column: int  # Its last code is for a group that training never saw.
    is_wanted: bool  # Whether the user asked for it as an input.

    @property
    def new_code(self) -> int:
        return int(self.data.n_codes[self.column]) - 1

    @property
    def further_rows(self) -> str:
        """How a score's description names more rows of the groups that training saw."""
        return f"further rows of known {self.data.group_noun}"

    def as_new(self) -> Dataset:
        """The same rows, as if no group were known."""
        values = self.data.values.copy()
        values[:, self.column] = self.new_code
        return replace(self.data, values=values)


def with_subjects(
    population: FitResult,
    data: Dataset,
    subjects: Subjects,
    recipe: Recipe,
    rng: np.random.Generator,
) -> FitResult | None:
    """Fit a second model with the group identifier as an input. Return None if it does not help.

    `population` is the fit without the identifier. To learn what to predict for an unseen group,
    the second model also trains on rows that have no known identifier, and whose targets are the
    population model's predictions.
    """
    if not (subjects.is_wanted or groups_may_differ(population, subjects)):
        return None
    known_data = replace(subjects.data, groups=None)
    kept = np.setdiff1d(known_data.training_rows(), population.report.outlier_rows)
    unique = unique_rows(known_data, kept)[0]
    settings = replace(recipe.settings, loss=population.loss or recipe.settings.loss, callbacks=())
    recipe = replace(recipe, settings=settings)
    with serial_blas():
        splitter = replace(recipe.splitter(known_data, unique), ordered=bool(settings.ordered))
        if design := DesignedExperiment.find(known_data, unique):
            unique = design.unrelated_runs
        prepared = prepare(known_data, unique, population.report.outlier_rows, splitter, rng)
        extra_rows = stand_in_rows(population.graph, data, subjects, unique)
        prepared = replace(prepared, extra_rows=extra_rows)
        known = fit_prepared(prepared, recipe, rng)
        is_better = errs_more(population, known, min_ratio=1)
        if not (is_better or subjects.is_wanted):
            return None
        if data.n_validation or population.held_out is None or known.held_out is None:
            return known
        known = with_later_rows(known, prepared, rng, may_hold=settings.is_automatic)
        known = describing(known, subjects.further_rows)
        # The same errors, for a model of their spread that reads the identifier too.
        unknown = replace(population.held_out, data=replace(subjects.as_new(), groups=None))
        new = replace(population, intervals=intervals_of(unknown, settings, rng))
    return with_new_groups(known, new, subjects)


def with_new_groups(known: FitResult, new: FitResult, subjects: Subjects) -> FitResult:
    """`known`, with the score and the intervals of `new` for groups that it never saw."""
    new = describing(new, f"new {subjects.data.group_noun}")
    codes = KnownRange(subjects.column, 0, subjects.new_code - 1)
    return cautious_first(with_answer(known, new, codes))


def groups_may_differ(population: FitResult, subjects: Subjects) -> bool:
    """Whether a second fit is worth its time: the groups are few, or their residuals differ."""
    held_out = population.held_out
    if held_out is None or subjects.new_code <= _MAX_CHEAP_SUBJECTS:
        return held_out is not None
    rows = held_out.rows
    excess = max(design_effect(column, rows) for column in held_out.residuals.T) - 1
    return excess > 0.05 * (len(rows) / rows.n_groups - 1)  # An intraclass correlation.


def stand_in_rows(graph: Graph, data: Dataset, subjects: Subjects, unique: UniqueRows) -> Dataset:
    """Rows of no known group, with the answers of a model that reads no identifier."""
    rows = stand_ins.sample(data, unique)
    as_new = subjects.data.take(rows)
    as_new.values[:, subjects.column] = subjects.new_code
    return stand_ins.answering(as_new, graph.outputs(data.values[rows]), unique.weights.mean())
