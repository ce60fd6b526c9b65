"""The automatic recipe: several kinds of network compete with a linear model, and are stacked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.metrics import base_rate_shift, mean_of_measured
from netwright.core.models.report import Description
from netwright.core.networks.graph import Graph
from netwright.fitting import candidates, links
from netwright.fitting.cross_validation import Candidate
from netwright.fitting.dataset import Dataset, UniqueRows
from netwright.fitting.drift import clock_column
from netwright.fitting.extrapolation import with_linear_path
from netwright.fitting.pipeline import Ensemble, Prepared, Recipe
from netwright.fitting.preprocessing import Preprocessor, Size
from netwright.fitting.recipes import kinds
from netwright.fitting.recipes.choice import Chooser
from netwright.fitting.stacking import (
    Stack,
    mixture,
)
from netwright.fitting.summaries import reciprocal
from netwright.fitting.training import CandidateSpec

# Also tried without a log link.
_RIVALS = candidates.linear, candidates.quadratic, kinds.smooth, kinds.bayesian
_NETWORKS_PER_FOLD = 2
_MAX_CALIBRATION_ROWS, _SAMPLE_ROWS = 200_000, 5000


class Automatic(Recipe):
    can_look_up = True
    drops_losers = True

    @property
    def records_every_epoch(self) -> bool:
        return False

    def adapted(self, data: Dataset, unique: UniqueRows) -> Self:
        return replace(self, settings=links.with_link(self.settings, data, unique))

    def size(self, prepared: Prepared, preprocessor: Preprocessor, n_rows: int) -> Size:
        size = preprocessor.size(n_rows)
        rows = prepared.training.rows[:: len(prepared.training) // _SAMPLE_ROWS + 1]
        sample = preprocessor.encoding.encode(
            prepared.data.values, rows, np.float32, by_index=preprocessor.by_index
        )
        return replace(size, sample=sample)

    def candidates(self, prepared: Prepared, size: Size) -> list[CandidateSpec]:
        settings = self.settings
        if not prepared.splits:  # With no rows to choose by, the safest kind is the only one.
            safest = kinds.smooth(size, settings)
            assert safest
            return [replace(safest, checkpoints=(), optional=False)]
        specs = [spec for kind in kinds.tried(size, settings) if (spec := kind(size, settings))]
        if settings.loss.output and settings.chooses_loss and prepared.data.exposure is None:
            specs += links.without_link(
                prepared.data, prepared.training.rows, size, settings, _RIVALS
            )
        return specs

    def combine(
        self,
        prepared: Prepared,
        stack: Stack,
        preprocessor: Preprocessor,
        rng: np.random.Generator,
    ) -> Ensemble:
        mixes = self.settings.n_members is None
        choice = Chooser(stack, prepared, preprocessor, mixes).choose()
        used = list(dict.fromkeys([choice.line, *np.flatnonzero(choice.weights).tolist()]))
        replay = Settled(
            self.settings,
            specs=tuple(_at_chosen_epoch(stack.candidates[at]) for at in used),
            weights=choice.weights[used],
            constant=stack.fold_constants.mean(axis=0),
            by_index=preprocessor.by_index,
        )
        kept = _thinned(stack.candidates, choice.weights, self.settings.stretch)
        return Ensemble(
            mixture(kept, choice.weights, replay.constant, stack.loss, preprocessor),
            _describe(kept, choice.weights),
            choice.outputs,
            choice.notes,
            linear=choice.linear,
            replay=replay,
        )

    def calibrated(
        self, graph: Graph, prepared: Prepared, out_of_fold: Doubles | None = None
    ) -> Graph:
        data, rows, splits = prepared.data, prepared.training.rows, prepared.splits
        if splits and splits.looks_ahead:  # A correction by all rows would know the future's level.
            return graph
        graph = self._right_on_average(graph, prepared, out_of_fold)
        if data.classifies or self.settings.loss.output or all(x.is_linear for x in graph.members):
            return graph
        clock = clock_column(data, rows, is_log=bool(splits and splits.in_blocks))
        return with_linear_path(graph, data, rows, clock)

    def _right_on_average(
        self, graph: Graph, prepared: Prepared, out_of_fold: Doubles | None
    ) -> Graph:
        """Correct the graph's bias, to match the mean target or the frequency of each class.

        Training damps the rare large errors of a heavy tail, so predictions come out a little low.
        Label smoothing and a fitted temperature both favour the rare class.
        """
        data, loss = prepared.data, self.settings.loss
        if not (loss.aims_at_mean or data.classifies):
            return graph
        step = len(prepared.training) // _MAX_CALIBRATION_ROWS + 1
        training = prepared.training.only(np.arange(0, len(prepared.training), step))
        rows, weights = training.rows, training.weights
        outputs = graph.outputs(data.values[rows], self.settings.n_jobs)
        if data.classifies:
            shifts = [_to_base_rate(data, training, outputs)]
            # Networks memorise some rare training rows, and so predict too few among new rows.
            # The mean of the two corrections is nearly right for both.
            if out_of_fold is not None and prepared.splits and not prepared.splits.in_blocks:
                held_out = prepared.held_out(graph, out_of_fold)
                shifts.append(_to_base_rate(data, held_out.rows, held_out.outputs))
            return replace(graph, centres=graph.centres + np.mean(shifts, axis=0))
        weights = weights if data.exposure is None else weights * data.exposure[rows]
        outputs[np.isnan(data.targets[rows])] = np.nan
        errors = np.nan_to_num(mean_of_measured(data.targets[rows] - outputs, weights))
        if not loss.output:
            return replace(graph, centres=graph.centres + errors)
        # A shift could make positive outputs negative, and a factor cannot.
        means = mean_of_measured(outputs, weights)
        return replace(graph, scales=graph.scales * (1 + errors * reciprocal(means)))


@dataclass(frozen=True)
class Settled(Automatic):
    """What the automatic recipe chose, to be trained on other rows with no choice made again."""

    has_baseline = False
    drops_losers = False

    specs: tuple[CandidateSpec, ...]  # The first is the linear model, even if it has no weight.
    weights: Doubles
    constant: Doubles
    by_index: bool  # Whether the specs read categories that way.

    def preprocessor(self, data: Dataset, rows: Indices) -> Preprocessor:
        return replace(super().preprocessor(data, rows), by_index=self.by_index)

    def size(self, prepared: Prepared, preprocessor: Preprocessor, n_rows: int) -> Size:
        return preprocessor.size(n_rows)

    def candidates(self, prepared: Prepared, size: Size) -> list[CandidateSpec]:
        return list(self.specs)

    def combine(
        self,
        prepared: Prepared,
        stack: Stack,
        preprocessor: Preprocessor,
        rng: np.random.Generator,
    ) -> Ensemble:
        outputs = stack.out_of_fold.outputs(self.weights)
        linear = stack.candidates[0].out_of_fold if self.weights[1:].any() else outputs
        ensemble = self.average(stack.candidates, preprocessor)
        return replace(ensemble, out_of_fold=outputs, linear=linear)

    def average(self, trained: Sequence[Candidate], preprocessor: Preprocessor) -> Ensemble:
        # With no folds to tell them apart, a formula's members are all the same.
        own = [replace(x, networks=x.networks[:1]) if x.spec.formula else x for x in trained]
        own = _thinned(own, self.weights, self.settings.stretch)
        graph = mixture(own, self.weights, self.constant, self.settings.loss, preprocessor)
        return Ensemble(graph, _describe(own, self.weights))


def _to_base_rate(data: Dataset, rows: UniqueRows, outputs: Doubles) -> Doubles:
    assert data.class_weights is not None
    labels = data.labels(rows.rows)
    return base_rate_shift(outputs, labels, rows.weights * data.class_weights[labels])


def _thinned(trained: Sequence[Candidate], weights: Doubles, stretch: float) -> list[Candidate]:
    """Keep about two large networks for each fold, shared among the kinds by their weights.

    More copies of a kind add size and almost no accuracy. The kinds take the folds in turn.
    """
    is_large = [x.spec.trainer.uses_batches for x in trained]
    per_weight = _NETWORKS_PER_FOLD * max(stretch, 1) / max(float(weights @ is_large), 1e-9)
    kept, turn = list(trained), 0
    for at in np.flatnonzero(weights * is_large).tolist():
        networks = trained[at].networks
        count = int(np.clip(round(weights[at] * per_weight * len(networks)), 1, len(networks)))
        kept[at] = replace(
            trained[at], networks=[networks[(turn + k) % len(networks)] for k in range(count)]
        )
        turn += count
    return kept


def _at_chosen_epoch(candidate: Candidate) -> CandidateSpec:
    epoch = max(epoch for _, epoch in candidate.checkpoints)
    return replace(candidate.spec, checkpoints=(max(epoch, 1),), optional=False)


def _describe(trained: Sequence[Candidate], weights: Doubles) -> Description:
    pairs = zip(weights, trained, strict=True)
    parts = [(weight / weights.sum(), each.describe()) for weight, each in pairs if weight]
    if len(parts) <= 1:
        return Description.of(parts[0][1] if parts else "a constant")
    return Description(tuple(f"{part:.0%} {text}" for part, text in sorted(parts, reverse=True)))
