"""Small committees, trained in a blink, that find out what a set of columns can predict."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax

from netwright.explain.differentiator import Averages, Differentiator
from netwright.fitting import recipe
from netwright.fitting.blending import choose_shares
from netwright.fitting.choices import Scaling
from netwright.fitting.committee import Contest, train_all
from netwright.fitting.distinct import Distinct
from netwright.fitting.members import Family
from netwright.fitting.preparing import Units
from netwright.fitting.problem import Problem, Settings
from netwright.fitting.trial import Trial
from netwright.kernels.columns import Doubles
from netwright.network.graph import Graph
from netwright.network.network import Network, count_weights, dense_layers
from netwright.objectives.losses import SQUARED, CrossEntropy
from netwright.trainers import BayesianLM

_BAYESIAN_WORK = 1e9
LEAST_UNITS = 12  # Fewer unrelated rows than this can show nothing.


@dataclass(frozen=True)
class Finding:
    """A blend of a constant, a linear model and networks, and how it did on held-out rows."""

    graph: Graph
    averages: Averages
    losses: Doubles  # For each held-out row, weighted: squared and standardised, or logarithmic.
    guessing: float  # A constant's mean loss.
    score: float  # R² or accuracy.
    skill: float  # The share of a constant's squared error, or of its mistakes, that is removed.


@dataclass(frozen=True)
class Scout:
    """Rows cut into folds once, so that findings for different columns can be compared in pairs."""

    problem: Problem
    trial: Trial
    settings: Settings
    n_steps: int
    seed: int

    @classmethod
    def on(
        cls,
        problem: Problem,
        distinct: Distinct,
        rng: np.random.Generator,
        *,
        n_members: int,
        n_steps: int,
        most_rows: int,
        ordered: bool | None = None,
        n_jobs: int | None = 1,
    ) -> Self:
        if len(distinct) > most_rows:
            distinct = distinct.only(np.sort(rng.choice(len(distinct), most_rows, replace=False)))
        loss = CrossEntropy() if problem.classifies else SQUARED
        settings = Settings(loss, n_members=n_members, ordered=ordered, n_jobs=n_jobs or 1)
        trial = Trial.design(problem, distinct, settings, rng)
        return cls(problem, trial, settings, n_steps, int(rng.integers(2**32)))

    def _families(self, size: recipe.Size) -> list[Family]:
        settings = self.settings
        families = [recipe.linear(size, settings), recipe.quick(size, settings, self.n_steps)]
        # Among few rows, only a prior that can silence an input finds what the others do.
        layers, trainer = dense_layers((8,), size.n_outputs, "silu"), BayesianLM(epochs=40)
        n_weights = count_weights(size.n_features, layers)
        if trainer.work(n_weights, size.n_rows, size.n_outputs) < _BAYESIAN_WORK:
            start = functools.partial(Network.random, size.n_features, layers)
            stops = (8, 20, trainer.epochs)
            families.append(Family("bayesian", start, trainer, settings.loss, 0.0, stops, True))
        return families

    def look(self, columns: Sequence[int], attempt: int = 0) -> Finding:
        """Another `attempt` starts from other weights."""
        trial, plan, rows = self.trial, self.trial.plan, np.arange(len(self.trial.rows))
        problem = replace(
            self.problem,
            values=self.problem.values[trial.rows.rows].take(columns, axis=1),
            targets=self.problem.targets[trial.rows.rows],
            n_codes=self.problem.n_codes[list(columns)],
        )
        units = Units.learn(problem, rows, Scaling("robust"))
        table = units.table(problem, rows, trial.rows.weights, np.float32)
        size = units.size(len(plan.splits[0].train))
        families = self._families(size)
        rng, n_classes = (
            np.random.default_rng(self.seed + attempt),
            problem.n_outputs * problem.classifies,
        )
        train = functools.partial(
            train_all, table=table, rng=rng, n_jobs=self.settings.n_jobs, stays_here=True
        )
        contest = Contest.run(families, table, plan, n_classes, trial.n_independent, train)
        shares, outputs = contest.decide(functools.partial(choose_shares, one_family=False))
        # If nothing beats a constant, the networks still have an opinion on the columns.
        graph = units.graph(*contest.committee(shares if shares.any() else np.eye(len(shares))[-1]))
        averages = Differentiator(graph, chances=problem.classifies).averages(problem.values)

        weights, truth = contest.ballot.weights, table.targets[plan.judged]
        both = np.array([outputs, contest.ballot.baselines])
        if problem.classifies:
            labels = truth[:, 0].astype(np.intp)
            losses = -log_softmax(both, axis=2)[:, np.arange(len(labels)), labels]
            error, guessed = np.average(both.argmax(axis=2) != labels, 1, weights)
        else:
            losses = np.mean((both - truth) ** 2, axis=2)
            error, guessed = np.average(losses, 1, weights)
        skill = float(1 - error / guessed) if guessed else 0.0
        score, losses = float(1 - error) if problem.classifies else skill, losses * weights
        losses /= weights.mean()
        return Finding(graph, averages, losses[0], float(losses[1].mean()), score, skill)
