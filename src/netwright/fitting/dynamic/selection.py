"""Cross-validation of designs by free-run error, and the selection of an ensemble among them."""

import functools
import itertools
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Indices
from netwright.core.cluster import run_anywhere
from netwright.core.metrics import cross_select
from netwright.fitting.dynamic.design import TANH, Design
from netwright.fitting.dynamic.minimising import SearchProgress
from netwright.fitting.dynamic.recordings import Recordings
from netwright.fitting.dynamic.stability import error_of_false_starts
from netwright.fitting.dynamic.training import (
    HorizonCurriculum,
    LinearStarts,
    TrainedCell,
    TrainingOptions,
)
from netwright.fitting.dynamic.validation import N_FOLDS, ValidationSplits

LINEAR_MARGIN = 1.1  # A linear model within this factor of the best squared error is as good.
_CLEAR_LEAD = 1.3  # A ratio of squared errors.
MAX_RESTARTS = 3  # Of a model that ends up unstable.
_ROUNDING = 1e-12  # Of a squared error.
_NEAR_WITH_PLENTY = 1.12  # Held-out errors are then sure, and a worse design only dilutes.
_KEPT = 0.6  # A model nearly integrates if this much of an error in its state outlasts a span.
_SCARCE, _PLENTY = 100, 4000  # Independent samples.
_TRAINING_SHARE = 1 / 3  # As in the .632 bootstrap.
_SCATTER = 0.7  # Of the logarithms of the parts' squared errors.
_NEAR = 2.0  # A design within this factor of the best may join it in an ensemble.
_SURE = 400  # Independent samples, from which one fold tells much.
_Key = tuple[Design, int]  # With the number of the attempt.
_MAX_ROUNDS = 8
_WORTHWHILE = 0.96  # What a round of training must bring the squared error down to.


class _RaceRound(NamedTuple):
    """After these folds, at most `most` designs go on, within a factor `margin` of the best."""

    folds: tuple[int, ...]
    margin: float
    most: int


_ROUNDS = [_RaceRound((1,), margin=2.0, most=6), _RaceRound((1, 2), margin=1.3, most=3)]
_SURE_ROUNDS = [_RaceRound((1,), margin=1.4, most=4), _RaceRound((1, 2), margin=1.2, most=2)]
_ERRATIC_ROUNDS = [_RaceRound((1, 3), margin=3.0, most=4)]


class StageResult(NamedTuple):
    """One stage of one design on one fold."""

    trained: TrainedCell
    is_bounded: bool
    predictions: Doubles  # For the held-out samples. A run that is not bounded guesses the mean.
    errors: Doubles
    training_error: float | None = None  # Squared, in free run. Only scarce samples call for it.

    @property
    def has_failed(self) -> bool:
        """Whether it did worse on some part than the outputs' mean would do on the whole."""
        return not self.is_bounded or bool(self.errors.max() > 0)


@dataclass(frozen=True, eq=False)
class ScoredDesign:
    """One design at one stage of its training, with a model for each fold."""

    by_fold: tuple[StageResult, ...]
    is_checked: bool = False  # Whether those that count as bounded are known to be stable.

    @functools.cached_property
    def models(self) -> tuple[TrainedCell, ...]:
        """The folds' models that did not fail, or else the bounded ones, or else the first."""
        sound = tuple(each.trained for each in self.by_fold if not each.has_failed)
        bounded = tuple(each.trained for each in self.by_fold if each.is_bounded)
        return sound or bounded or (self.by_fold[0].trained,)

    @functools.cached_property
    def predictions(self) -> Doubles:
        return np.concatenate([each.predictions for each in self.by_fold])

    @functools.cached_property
    def errors(self) -> Doubles:
        """As `ValidationSplits.errors`. They are infinite unless most folds were bounded."""
        is_sound = 2 * sum(each.is_bounded for each in self.by_fold) > len(self.by_fold)
        return np.concatenate([each.errors for each in self.by_fold]) + (0 if is_sound else np.inf)

    @functools.cached_property
    def error(self) -> float:
        return float(np.exp(self.errors.mean()))

    @functools.cached_property
    def _training_error(self) -> float | None:
        known = [each.training_error for each in self.by_fold if each.training_error]
        return float(np.exp(np.log(known).mean())) if known else None

    def shrunk(self, error: float) -> float:
        """A held-out error, shrunk towards the training error.

        With few independent samples, a design that cannot even fit them often scores well by luck.
        """
        if self._training_error is None or error == np.inf:
            return error
        return float(error * (self._training_error / error) ** _TRAINING_SHARE)

    @property
    def design(self) -> Design:
        return self.models[0].design

    @property
    def is_linear(self) -> bool:
        return not self.design.hidden


class DesignChoice(NamedTuple):
    chosen: list[ScoredDesign]
    predictions: Doubles  # Each held-out span, by the designs selected on the other spans.
    linear_predictions: Doubles | None


class DesignSelection:
    """Every design that has been tried, with its cross-validated error at each stage."""

    def __init__(
        self,
        splits: ValidationSplits,
        options: TrainingOptions,
        seed: int,
        n_jobs: int | None,
        progress: SearchProgress | None,
    ) -> None:
        self.splits, self._options, self._seed = splits, options, seed
        self._n_jobs, self._progress = n_jobs, progress
        # For each design and attempt, its score after each stage of training.
        self._results: dict[_Key, list[ScoredDesign]] = {}
        self._fits: dict[tuple[Design, int, int], list[StageResult]] = {}  # And for each fold.
        training = splits.folds[0].training
        # Enough to choose by, even for a slow plant. Only the best designs see more.
        sample_size = min(max(40 * training.memory, 8000), 32_000)
        self._samples = {fold: fold.training.thinned(sample_size) for fold in splits.folds}
        self._linear_starts = {fold: LinearStarts() for fold in splits.folds}
        # About how many independent samples the training spans are worth.
        self.n_independent = 4 * training.n_samples / training.memory

    def __getstate__(self) -> dict[str, Any]:
        """A task on a cluster needs none of the earlier results."""
        no_starts = {fold: LinearStarts() for fold in self._samples}
        return vars(self) | {"_results": {}, "_fits": {}, "_linear_starts": no_starts}

    def _penalty(self, candidate: ScoredDesign) -> float:
        """A factor for size, and for what held-out errors cannot show."""
        penalty = len(candidate.models[0].strengths) ** 0.1
        if sum(each.has_silent_units for each in candidate.models) * 2 > len(candidate.models):
            penalty *= 4  # The linear models compete in their own right.
        if self.splits.period and candidate.design.hidden and candidate.design.reads == "all":
            penalty *= 4  # Periodic inputs cannot show whether they were merely memorised.
        if self.is_plentiful and not candidate.is_linear and candidate.design.unit == TANH:
            penalty *= 1.15  # Units that level off extrapolate worse, which decides ties.
        if not candidate.is_linear and self.nearly_integrates(candidate):
            penalty *= 4  # It has learnt the levels that it saw, and another run goes to others.
        return penalty

    def nearly_integrates(self, candidate: ScoredDesign) -> bool:
        """Whether it forgets nothing within a held-out span, though it does not sum increments."""
        design, (training, held_out) = candidate.design, self.splits.folds[0]
        length = max(span.length for span in held_out.spans)
        if design.increments or not design.dead_times or 16 * training.memory < length:
            return False
        return candidate.models[0].slowest_pole > _KEPT ** (1 / length)

    def cost(self, candidate: ScoredDesign) -> float:
        """The error that guides the search, with a factor like Akaike's for the design's size.

        The final choice does without that, since an average of large designs errs less.
        """
        caution = 1 + len(candidate.models[0].strengths) / self.n_independent
        if not candidate.is_linear and candidate.design.unit == TANH and self._scatters(candidate):
            caution *= 2
        return candidate.shrunk(candidate.error) * self._penalty(candidate) * caution

    def _scatters(self, candidate: ScoredDesign) -> bool:
        is_telling = self.is_scarce and candidate.error < np.inf
        return is_telling and bool(candidate.errors.std() > _SCATTER)

    @property
    def is_scarce(self) -> bool:
        return self.n_independent < _SCARCE

    @property
    def is_erratic(self) -> bool:
        """Whether samples are so scarce that even the best design's errors vary widely."""
        return self.is_scarce and any(map(self._scatters, self.ranking()[:1]))

    @property
    def is_plentiful(self) -> bool:
        return self.n_independent >= _PLENTY

    @property
    def least_cost(self) -> float:
        return min(map(self.cost, self.ranking()), default=np.inf)

    def curriculum(
        self, data: Recordings, key: tuple[object, ...], linear_starts: LinearStarts | None = None
    ) -> HorizonCurriculum:
        """Its random numbers depend only on the seed and the key, and so on no thread's timing."""
        rng = np.random.default_rng([self._seed, zlib.crc32(repr(key).encode())])
        return HorizonCurriculum(data, self._options, rng, self._progress, linear_starts)

    def _result(self, trained: TrainedCell, number: int, *, is_stable: bool = True) -> StageResult:
        splits, place = self.splits, self.splits.places[number]
        held = splits.folds[number].held_out
        run = splits.predict(trained.member, held) if is_stable else None
        predictions = np.zeros_like(splits.measured[place]) if run is None else run
        result = StageResult(
            trained, run is not None, predictions, splits.errors(predictions, place)
        )
        if run is None or not self.is_scarce:
            return result
        own = splits.own_squares([trained.member], self._samples[splits.folds[number]])
        return result._replace(training_error=float(own.mean()) + _ROUNDING)

    def _fit_fold(self, design: Design, attempt: int, number: int) -> list[StageResult]:
        fold = self.splits.folds[number]
        for restart in range(MAX_RESTARTS if design.hidden else 1):
            key = (design.hidden, design.order, attempt, restart, fold.held_out.spans[0])
            curriculum = self.curriculum(self._samples[fold], key, self._linear_starts[fold])
            fitted = [self._result(trained, number) for trained in curriculum.stages(design)]
            if fitted[-1].is_bounded or fitted[-1].trained.stopped:
                break
        return fitted

    def _stages(self, keys: Sequence[_Key], numbers: Sequence[int]) -> list[list[ScoredDesign]]:
        """Each design's score on these folds after each stage. Trains what is new."""
        new = [(*key, at) for key in keys for at in numbers if (*key, at) not in self._fits]
        tasks = [functools.partial(self._fit_fold, *each) for each in new]
        self._fits |= zip(new, run_anywhere(tasks, self._n_jobs), strict=True)
        scored = []
        for key in keys:
            fits = [self._fits[*key, at] for at in numbers]
            stages = range(max(map(len, fits)))
            by_stage = (tuple(each[min(at, len(each) - 1)] for each in fits) for at in stages)
            scored.append(list(map(ScoredDesign, by_stage)))
        return scored

    def evaluate(self, designs: Iterable[Design], attempts: int = 1) -> ScoredDesign:
        """The best of these designs. Those that fall behind on the first folds see no more."""
        keys = list(dict.fromkeys((d, attempt) for d in designs for attempt in range(attempts)))
        n_folds = len(self.splits.folds)
        rounds = _SURE_ROUNDS if self.n_independent >= _SURE else _ROUNDS
        rounds = _ERRATIC_ROUNDS if self.is_erratic else rounds
        for numbers, margin, most in rounds if n_folds == N_FOLDS else ():
            costs = [min(map(self.cost, stages)) for stages in self._stages(keys, numbers)]
            bar = min(margin * min(costs), sorted(costs)[:most][-1])
            keys = [
                k for k, cost in zip(keys, costs, strict=True) if cost <= bar or k in self._results
            ]
        new = [key for key in keys if key not in self._results]
        self._results |= zip(new, self._stages(new, range(n_folds)), strict=True)
        return min((each for key in keys for each in self._results[key]), key=self.cost)

    def _checked(self, result: StageResult, number: int) -> StageResult:
        if not result.is_bounded:
            return result
        fold = self.splits.folds[number]
        stable = self.curriculum(self._samples[fold], key=(number,)).stabilised(result.trained)
        if stable is not result.trained:
            result = self._result(stable or result.trained, number, is_stable=stable is not None)
        if stable is None or stable.design.is_classical:  # Those start from zero by rule.
            return result
        astray = error_of_false_starts(stable.member, fold.training)
        return result._replace(errors=np.log(np.exp(result.errors) + astray)) if astray else result

    def check(self, candidates: Iterable[ScoredDesign]) -> bool:
        """Test the stability of the unchecked designs, repair them, and score them again.

        It is costly, so it is kept for those about to be chosen. Returns whether any was unchecked.
        """
        new = [each for each in dict.fromkeys(candidates) if not each.is_checked]
        tasks = [
            functools.partial(self._checked, result, number)
            for each in new
            for number, result in enumerate(each.by_fold)
        ]
        results = iter(run_anywhere(tasks, self._n_jobs))
        for each in new:
            entry = next(entry for entry in self._results.values() if each in entry)
            by_fold = tuple(itertools.islice(results, len(each.by_fold)))
            entry[entry.index(each)] = ScoredDesign(by_fold, is_checked=True)
        return bool(new)

    def ranking(self) -> list[ScoredDesign]:
        """The best stage of each design and attempt, best first."""
        bests = [min(entry, key=lambda each: each.error) for entry in self._results.values()]
        return sorted((each for each in bests if each.error < np.inf), key=self.cost)

    def _train_on(self, candidate: ScoredDesign, widths: Sequence[int]) -> ScoredDesign:
        """Train on all of the one fold's spans, and widen, while that lowers the held-out error."""
        (fold,), (trained,), best, idle = self.splits.folds, candidate.models, candidate, 0
        key = (trained.design.hidden, trained.losses[-1:])
        curriculum, wider = self.curriculum(fold.training, key), list(widths)
        horizon = curriculum.horizons(trained)[-1]
        for _ in range(_MAX_ROUNDS):
            trained = replace(curriculum.train_stage(trained, horizon, n_steps=30), is_longest=True)
            latest = ScoredDesign((self._result(trained, 0),))
            idle = idle + 1 if latest.error > _WORTHWHILE * best.error else 0
            best = min(best, latest, key=lambda each: each.error)
            if idle == 2 or trained.stopped:
                break
            if idle and wider:
                trained = curriculum.widened(best.models[0], wider.pop(0))
        return best

    def train_on(self, widths: Mapping[ScoredDesign, Sequence[int]]) -> None:
        """Train these designs on all training samples, and let each grow to its listed widths."""
        by_size = sorted(widths, key=lambda each: -len(each.models[0].strengths))
        tasks = [functools.partial(self._train_on, each, widths[each]) for each in by_size]
        for earlier, later in zip(by_size, run_anywhere(tasks, self._n_jobs), strict=True):
            next(entry for entry in self._results.values() if earlier in entry).append(later)

    def _best(
        self, entries: Sequence[list[ScoredDesign]], most: int, parts: NDArray[np.bool_]
    ) -> list[ScoredDesign]:
        """The best stable designs on these parts, each at its best stage."""

        @functools.cache
        def error(each: ScoredDesign) -> float:
            return float(np.exp(each.errors[parts].mean()))

        @functools.cache
        def cost(each: ScoredDesign) -> float:
            return each.shrunk(error(each)) * self._penalty(each)

        linear = (each for entry in self._results.values() for each in entry if each.is_linear)
        bar = min(map(error, linear), default=np.inf) / LINEAR_MARGIN
        while True:
            bests = (min(entry, key=cost) for entry in entries)
            ranked = sorted((each for each in bests if each.error < np.inf), key=cost)
            # A small network costs little, but one that is no better than a line only dilutes.
            ranked = [each for each in ranked if error(each) < bar] or ranked
            near = _NEAR_WITH_PLENTY if self.is_plentiful else _NEAR
            chosen = [each for each in ranked[:most] if cost(each) <= near * cost(ranked[0])]
            if not self.check(chosen):
                return chosen

    def _cross_selected(
        self, entries: Sequence[list[ScoredDesign]], most: int
    ) -> tuple[list[ScoredDesign], Doubles]:
        splits = self.splits
        quarters = splits.quarters[splits.parts]

        def choose(samples: Indices) -> list[ScoredDesign]:
            return self._best(entries, most, np.isin(splits.quarters, quarters[samples]))

        def predict(chosen: list[ScoredDesign], samples: Indices) -> Doubles:
            # A model that failed is no member of the result, so another stands in for it.
            fold = next(at for at, place in enumerate(splits.places) if samples[0] < place.stop)
            others = (each for each in self.ranking() if each.is_linear == chosen[0].is_linear)
            sound = [each for each in chosen if not each.by_fold[fold].has_failed]
            if chosen and not sound:
                sound = [each for each in others if not each.by_fold[fold].has_failed][:1]
            runs = [each.predictions[samples] for each in sound or chosen]
            return np.mean(runs, axis=0) if runs else np.zeros_like(splits.measured[samples])

        return cross_select(quarters, choose, predict)

    def _is_as_good(self, linear: Doubles, networks: Doubles) -> bool:
        """Whether the linear model is as good. One bad part does not undo a lead on most others."""
        splits = self.splits
        own, others = splits.squares(linear).sum(), splits.squares(networks).sum() + _ROUNDING
        usual_ratio = np.exp(np.mean(splits.errors(linear) - splits.errors(networks)))
        is_mostly_behind = (
            self.is_scarce and usual_ratio > _CLEAR_LEAD and _CLEAR_LEAD * own > others
        )
        return bool(own <= LINEAR_MARGIN * others and not is_mostly_behind)

    def select(self, kinds: Collection[str], most: int, *, prefers_linear: bool) -> DesignChoice:
        """The best designs of these kinds, or a linear model if that is as good.

        Each held-out span is predicted by the designs selected on the other spans, so the error of
        the predictions does not gain from the selection. Those errors, which are the ones that
        the user is told, decide between the networks and the linear model.
        """
        entries = list(self._results.values())
        of_networks = [e for e in entries if not e[0].is_linear and e[0].design.kind in kinds]
        networks, predictions = self._cross_selected(of_networks, most)
        linear, baseline = self._cross_selected([e for e in entries if e[0].is_linear], most=1)
        if not linear:
            return DesignChoice(networks, predictions, None)
        if not networks or (prefers_linear and self._is_as_good(baseline, predictions)):
            return DesignChoice(linear, baseline, baseline)
        return DesignChoice(networks, predictions, baseline)
