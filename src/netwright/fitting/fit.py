"""The way in: from a problem and settings to a fitted graph."""

import functools
from dataclasses import replace

import numpy as np

from netwright.base.errors import DataError
from netwright.base.parallel import serial_blas
from netwright.fitting import recipe, textbook
from netwright.fitting.candidates import settle_unjudged
from netwright.fitting.committee import train_all, train_families
from netwright.fitting.distinct import Distinct, exhausts_design
from netwright.fitting.folds import LEAST_OF_CLASS, LEAST_UNITS, Split
from netwright.fitting.members import Family
from netwright.fitting.preparing import Units
from netwright.fitting.problem import Outcome, Problem, Settings
from netwright.fitting.record import history_of
from netwright.fitting.screening import screen
from netwright.fitting.validated import fit_validated
from netwright.kernels.columns import Doubles
from netwright.kernels.matrices import Indices
from netwright.objectives.rows import Table

_UNVALIDATED_MEMBERS = 4
_WHOLE_DESIGN = (
    "The rows run through the few possible inputs, so the model was trained on all of them. The "
    "score is for combinations of inputs that training never saw, and says little about the others."
)


def _fit_every_row(
    problem: Problem, rows: Indices, weights: Doubles, settings: Settings, rng: np.random.Generator
) -> Outcome:
    units = Units.suited(problem, rows, settings)
    size = units.size(len(rows))
    if settings.is_automatic:
        families = [recipe.unjudged(size, settings)]
    else:
        families = textbook.families(size, settings)
    n_members = settings.n_members or (_UNVALIDATED_MEMBERS if settings.hidden is None else 1)
    table = units.table(problem, rows, weights, families[0].trainer.precision)
    return train_unjudged(families, n_members, table, units, settings, rng)


def train_unjudged(
    families: list[Family],
    n_members: int,
    table: Table,
    units: Units,
    settings: Settings,
    rng: np.random.Generator,
) -> Outcome:
    train_jobs = functools.partial(
        train_all, table=table, rng=rng, n_jobs=settings.n_jobs, callbacks=settings.callbacks
    )
    everything = Split(np.arange(len(table.shares)))
    trained = train_families(families, [everything] * n_members, train_jobs)
    candidate = textbook.joined([settle_unjudged(*each) for each in trained])
    graph = units.graph(tuple(candidate.networks))
    if settings.votes:  # Laplace's rule: with all in favour, the odds are n_members + 1 to one.
        graph = replace(graph, scales=graph.scales * np.log(n_members + 1))
    return Outcome(
        graph,
        textbook.describe(candidate),
        history_of(candidate.members),
        [member.stop_reason for member in candidate.members],
    )


def _too_few_to_hold_out(problem: Problem, distinct: Distinct) -> bool:
    if problem.n_own:
        return False
    if problem.classifies and np.bincount(problem.labels(distinct.rows)).max() < LEAST_OF_CLASS:
        return True
    return problem.groups is None and distinct.n_units < LEAST_UNITS


def fit(problem: Problem, settings: Settings, rng: np.random.Generator) -> Outcome:
    rows = problem.training_rows()
    with serial_blas():
        if not settings.validate:
            return _fit_every_row(problem, rows, problem.weights[rows], settings, rng)
        distinct, wild_rows = screen(problem, rows)
        if problem.groups is not None and distinct.n_units < 2 and not problem.n_own:
            raise DataError("All rows are in one group, so none can be held out. Give more groups.")
        every_row = (problem, distinct.rows, distinct.weights, settings, rng)
        if _too_few_to_hold_out(problem, distinct):
            outcome = replace(
                _fit_every_row(*every_row), method="not scored: too few distinct rows"
            )
        elif exhausts_design(problem, distinct):
            scoring = fit_validated(problem, distinct, replace(settings, callbacks=()), rng)
            outcome = replace(
                _fit_every_row(*every_row),
                method=scoring.method,
                score=scoring.score,
                linear_score=scoring.linear_score,
                intervals=scoring.intervals,
                notes=(_WHOLE_DESIGN,),
            )
        else:
            outcome = fit_validated(problem, distinct, settings, rng)
    return replace(outcome, wild_rows=wild_rows)
