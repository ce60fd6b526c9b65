"""A task's rows in three parts: to train on, to watch, and to score a saved model with."""

from dataclasses import replace
from typing import Any

import numpy as np

from netwright.design.results import as_model
from netwright.fitting.distinct import exhausts_design
from netwright.fitting.folds import LEAST_UNITS
from netwright.fitting.preparing import Units
from netwright.fitting.problem import Outcome
from netwright.fitting.record import HISTORY
from netwright.fitting.scoring import with_scores
from netwright.fitting.screening import screen
from netwright.fitting.trial import Trial
from netwright.models import inputs
from netwright.models.settings import read_settings
from netwright.network.network import Network
from netwright.objectives.rows import Table
from netwright.views.curves import Errors
from netwright.views.live.backdrop import Backdrop
from netwright.views.live.problems import Task
from netwright.views.scene import Meaning

_HELD_OUT = 0.3
_LEAST_ROWS = 20


class Study:
    """Whoever watches the validation rows is choosing by them, so they cannot give the score."""

    def __init__(self, task: Task, model: Any, seed: int) -> None:
        """`model` is an unfitted estimator, which learns its columns here."""
        self.task, self._seed = task, seed
        settings = read_settings(model, classifies=task.classifies)
        problem, self.notes = model._read_problem(task.X, task.y, None, first=True)
        problem = replace(problem, groups=inputs.read_groups(task.groups, len(problem.values)))
        distinct, self._wild_rows = screen(problem, problem.training_rows())
        self._problem, self._distinct, self._meaning = problem, distinct, Meaning.of(model)
        self.units = Units.suited(problem, distinct.rows, settings)
        self.trained, self.watched, self._trial = np.arange(len(distinct)), np.arange(0), None
        is_few = len(distinct) < _LEAST_ROWS or distinct.n_units < LEAST_UNITS
        if not (is_few or exhausts_design(problem, distinct)):
            one_split = replace(settings, held_out=_HELD_OUT)
            trial = Trial.design(problem, distinct, one_split, np.random.default_rng(seed))
            plan, split = trial.plan, trial.plan.splits[0]
            self.trained, self.watched = split.train, split.halves[0]
            unseen = replace(plan, scored=plan.scored & (plan.panels == 1))
            self._trial = replace(trial, plan=unseen, method="rows that the scope never showed")

    def describe(self) -> str:
        if not self._trial:
            return f"All {len(self.trained):,} rows train, since there are too few to hold any out."
        counts = len(self.trained), len(self.watched), int(self._trial.plan.scored.sum())
        text = "{:,} rows train, {:,} validate, and {:,} stay unseen to score a saved model."
        wild = f" Left out as wild: {len(self._wild_rows):,}." * bool(len(self._wild_rows))
        return text.format(*counts) + wild

    def rows(self, noise: float, network: Network, precision: str) -> tuple[Table, Backdrop]:
        """With noise, as a share of each column's spread, on the training rows alone.

        It goes on a quantity's targets, and on a classifier's numeric inputs.
        """
        problem, distinct = self._problem, self._distinct
        if noise:
            name, rows = "values" if problem.classifies else "targets", distinct.rows[self.trained]
            columns = getattr(problem, name).copy()
            spreads = np.ma.masked_invalid(columns[rows]).std(axis=0).filled(0)
            spreads *= problem.n_codes == 0 if problem.classifies else 1
            draws = np.random.default_rng([self._seed, 1]).normal(size=columns[rows].shape)
            columns[rows] += noise * spreads * draws
            problem = replace(problem, **{name: columns})
        shown = np.union1d(self.trained, self.watched)
        parts = (problem.values, problem.targets, distinct.rows[shown])
        places = (np.searchsorted(shown, self.trained), network.n_products, self.task.numbers)
        backdrop = Backdrop(self._meaning, self.units, *parts, *places)
        return self.units.table(problem, distinct.rows, distinct.weights, precision), backdrop

    def model(self, like: Any, network: Network, recipe: str, errors: Errors) -> Any:
        """The network as a fitted estimator, with the arguments of `like`."""
        problem, trial = self._problem, self._trial
        (epochs, losses), checks = errors.training, dict(errors.validation.T)
        columns = (0 * epochs, epochs, losses, np.array([checks.get(at, np.nan) for at in epochs]))
        graph = self.units.graph((network,)).measured(problem.values)
        history, notes = dict(zip(HISTORY, columns, strict=True)), tuple(self.notes)
        outcome = Outcome(graph, recipe, history, [], wild_rows=self._wild_rows, notes=notes)
        if trial:
            judged = trial.rows.rows[trial.plan.judged]
            outputs = network.outputs(self.units.encoding.encode(problem.values, judged, float))
            rng = np.random.default_rng(self._seed)
            outcome = with_scores(outcome, problem, trial, outputs.astype(float), None, rng, 1)
        return as_model(like, outcome, hidden=network.sizes[1:-1])
