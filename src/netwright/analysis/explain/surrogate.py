"""Surrogate models: small, quick ensembles that show what a set of columns can predict."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.metrics import r2
from netwright.core.networks.graph import Graph
from netwright.core.networks.network import Network, count_weights, dense_layers
from netwright.engine.objectives.losses import SQUARED, CrossEntropy, Loss, Quantile
from netwright.fitting import candidates
from netwright.fitting.cross_validation import cross_fit
from netwright.fitting.dataset import Dataset, UniqueRows
from netwright.fitting.differentiator import Averages, Differentiator
from netwright.fitting.preprocessing import Preprocessor, Size
from netwright.fitting.settings import Settings
from netwright.fitting.splits import Splits, Splitter
from netwright.fitting.stacking import Stack, simplest_adequate
from netwright.fitting.training import CandidateSpec, Workers
from netwright.trainers import BayesianLM

_BAYESIAN_WORK = 1e9
MIN_GROUPS = 12  # Fewer unrelated rows than this can show nothing.


@dataclass(frozen=True)
class SurrogateFit:
    """A stack of a constant, a linear model and networks, and how it did on held-out rows."""

    graph: Graph
    averages: Averages
    losses: Doubles  # For each held-out row, weighted, on scaled targets.
    guessing: float  # A constant's mean loss.
    score: float  # R² or accuracy.
    skill: float  # The share of a constant's squared error, or of its mistakes, that is removed.


@dataclass(frozen=True)
class Surrogate:
    """Rows that are split into folds once, so that sets of columns can be compared row by row."""

    data: Dataset
    rows: UniqueRows
    splits: Splits
    settings: Settings
    n_steps: int
    seed: int

    @classmethod
    def on(
        cls,
        data: Dataset,
        unique: UniqueRows,
        rng: np.random.Generator,
        *,
        n_members: int,
        n_steps: int,
        most_rows: int,
        loss: Loss = SQUARED,
        ordered: bool | None = None,
        n_jobs: int | None = 1,
    ) -> Self:
        """`loss` is the real model's. It is used only if it has a log link or is for a quantile."""
        if len(unique) > most_rows:
            unique = unique.only(np.sort(rng.choice(len(unique), most_rows, replace=False)))
        if not (loss.output or isinstance(loss, Quantile)):
            loss = CrossEntropy() if data.classifies else SQUARED
        settings = Settings(loss, n_members=n_members, ordered=ordered, n_jobs=n_jobs or 1)
        splits = Splitter.of(settings).split(data, unique, rng)
        return cls(data, unique, splits, settings, n_steps, int(rng.integers(2**32)))

    def _specs(self, size: Size) -> list[CandidateSpec]:
        settings = self.settings
        specs = [candidates.linear(size, settings), candidates.quick(size, settings, self.n_steps)]
        # Among few rows, only a prior that can silence an input finds what the others do.
        layers = dense_layers((8,), size.n_outputs, "silu") + settings.output_layers
        trainer = BayesianLM(epochs=40)
        n_weights = count_weights(size.n_features, layers)
        if trainer.work(n_weights, size.n_rows, size.n_outputs) < _BAYESIAN_WORK:
            start = functools.partial(Network.random, size.n_features, layers)
            checkpoints = (8, 20, trainer.epochs)
            specs.append(
                CandidateSpec(start, trainer, settings.loss, checkpoints=checkpoints, optional=True)
            )
        return specs

    def fit(self, columns: Sequence[int], attempt: int = 0) -> SurrogateFit:
        """Fit on these columns alone. Each `attempt` starts from different random weights."""
        unique, splits, rows = self.rows, self.splits, np.arange(len(self.rows))
        data = replace(
            self.data,
            values=self.data.values[unique.rows].take(columns, axis=1),
            targets=self.data.targets[unique.rows],
            n_codes=self.data.n_codes[list(columns)],
            cycles=[self.data.cycles[at] for at in columns] if self.data.cycles else (),
            exposure=None if self.data.exposure is None else self.data.exposure[unique.rows],
        )
        preprocessor = Preprocessor.learn(data, rows, self.settings)
        encoded = preprocessor.encode(data, rows, unique.weights, np.float32)
        specs = self._specs(preprocessor.size(len(splits.folds[0].train)))
        workers = Workers(self.settings.n_jobs, use_cluster=False)
        trained = cross_fit(
            specs, encoded, splits, workers, np.random.default_rng(self.seed + attempt)
        )
        stack = Stack(trained, encoded, splits, self.settings.loss)
        weights, outputs = stack.select(simplest_adequate)
        # If nothing beats a constant, the networks still have an opinion on the columns.
        graph = stack.ensemble(weights if weights.any() else np.eye(len(weights))[-1], preprocessor)
        averages = Differentiator(graph, chances=data.classifies).averages(data.values)

        constants, row_weights = stack.out_of_fold.constants, stack.out_of_fold.sample_weight
        targets = encoded.targets[splits.test_rows].astype(np.float64)
        if data.classifies:
            labels = data.labels(splits.test_rows)
            targets = np.eye(data.n_outputs)[labels]
            score, guessed = (
                float(np.average(each.argmax(axis=1) == labels, weights=row_weights))
                for each in (outputs, constants)
            )
            skill = (score - guessed) / (1 - guessed) if guessed < 1 else 0.0
        else:
            score = skill = r2(targets, outputs, row_weights, baseline=constants)
        losses, guessing = (
            self.settings.loss.row_errors(each, np.where(np.isnan(targets), each, targets))
            * (row_weights / row_weights.mean())
            for each in (outputs, constants)
        )
        return SurrogateFit(graph, averages, losses, float(guessing.mean()), score, skill)
