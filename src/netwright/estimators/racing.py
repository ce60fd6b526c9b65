"""Comparing trainers, or values of any setting, on the same rows and initial weights."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from netwright.core.arrays import Doubles
from netwright.core.cluster import counting, run_anywhere
from netwright.core.errors import DataError, DivergenceError, NetwrightError
from netwright.core.events import Progress
from netwright.core.models.report import History
from netwright.core.options import require_choice, require_count
from netwright.estimators.tables import TableEstimator
from netwright.fitting.dataset import UniqueRows, unique_rows
from netwright.fitting.scoring import HeldOut
from netwright.fitting.splits import Splitter
from netwright.fitting.task import TableTask
from netwright.trainers import Trainer, from_text

_FIXED = ("trainer", "random_state", "callbacks", "warm_start")  # A race sets these itself.
# A fit's own held-out rows depend on these arguments.
_SHAPING_FOLDS = {
    "n_members",
    "validation",
    "ordered",
    "outliers",
    "ignore",
    "categorical",
    "missing",
}


@dataclass(frozen=True)
class Lap:
    """The result of one fit in `compare`.

    An error is the fraction of misclassified rows, or the RMSE divided by the target's standard
    deviation.
    """

    seed: int
    epochs: int  # Of all its networks together.
    seconds: float  # Spent training them.
    stop_reason: str
    held_out_error: float | None = None  # None if no rows were held out, or training diverged.
    all_rows_error: float | None = None  # On all rows except the outliers.
    linear_error: float | None = None  # Of a linear model, on the same held-out rows.
    validation_method: str | None = None
    notes: tuple[str, ...] = ()  # What the fit left out, guessed or found.
    wild_rows: tuple[int, ...] = ()  # The outliers, named as on an estimator.
    history: History | None = field(default=None, repr=False, compare=False)  # As `history_`.


def entrants(
    model: TableEstimator, trainers: Sequence[str | Trainer], vary: Mapping[str, Sequence[Any]]
) -> Iterator[tuple[str, TableEstimator]]:
    """A named copy of the model for each trainer with each combination of the varied values."""
    own = [name for name in model.get_params(deep=False) if name not in _FIXED]
    for given in trainers:
        trainer = from_text(given) if isinstance(given, str) else given
        for name in vary:
            what = f"With trainer {trainer.name!r}, the setting to vary"
            require_choice(what, name, [*own, *trainer.get_params(deep=False)])
        for values in itertools.product(*vary.values()):
            changes = dict(zip(vary, values, strict=True))
            routed = {f"trainer__{k}" if k not in own else k: v for k, v in changes.items()}
            title = given if isinstance(given, str) else repr(given)
            label = " ".join([title, *(f"{name}={value}" for name, value in changes.items())])
            yield label, clone(model).set_params(trainer=clone(trainer), **routed)


class _Rows(NamedTuple):
    X: Any
    y: Any
    weights: Doubles | None = None  # Rows with a weight of zero take no part.


class _Trial(NamedTuple):
    """The rows that every entrant is given, and any that the race keeps back to score them on."""

    training: _Rows
    groups: Any
    test: _Rows | None = None
    method: str | None = None  # Where the test rows come from, in words.


def _setting_rows_aside(model: TableEstimator, trial: _Trial, seed: int) -> _Trial:
    """The trial with test rows, chosen as a fit of that model would choose its held-out ones."""
    X, y, _ = trial.training
    task = TableTask.read(model.arguments, X, y, groups=trial.groups)
    data, splitter = task.data, replace(Splitter.of(task.settings), n_members=1)
    rows = np.setdiff1d(data.training_rows(), task.recipe().screen(data)[1])
    unique, became = unique_rows(data, rows)
    if not splitter.can_hold_out(data, unique):
        return trial
    splits = splitter.split(data, unique, np.random.default_rng(seed))
    is_test = np.zeros(len(data.values))
    is_test[rows] = np.isin(became, splits.test_rows[splits.is_scored])
    if is_test.sum() < 2:
        return trial
    method = f"{splits.method} from every entrant ({is_test.sum():,.0f} rows scored)"
    return _Trial(_Rows(X, y, 1 - is_test), trial.groups, _Rows(X, y, is_test), method)


def _as_error(model: TableEstimator, score: float | None) -> float | None:
    if score is None:
        return None
    return 1 - score if is_classifier(model) else float(np.sqrt(max(1 - score, 0)))


def _error_on(model: TableEstimator, rows: _Rows) -> float | None:
    """By the measure of the held-out score, which for a quantile is not that of `model.score`."""
    X, y, weights = rows
    task = TableTask.read(model.arguments, X, y, sample_weight=weights, like=model.model_)
    scored = UniqueRows.unmerged(task.data, np.flatnonzero(task.data.sample_weight))
    answers = HeldOut(task.data, scored, model.graph_.outputs(task.data.values)[scored.rows])
    return _as_error(model, answers.score(task.settings.usual_loss))


def _run_lap(model: TableEstimator, trial: _Trial, seed: int) -> Lap:
    latest: dict[int, Progress] = {}
    model = clone(model).set_params(
        random_state=seed, callbacks=[lambda progress: latest.update({progress.member: progress})]
    )

    def effort() -> tuple[int, float]:
        members = latest.values()
        return sum(each.epoch for each in members), sum(each.seconds for each in members)

    X, y, weights = trial.training
    try:
        model.fit(X, y, sample_weight=weights, groups=trial.groups)
    except DivergenceError:
        return Lap(seed, *effort(), stop_reason="diverged")
    report, is_counted = model.model_.report, np.ones(len(y))
    is_counted[report.outlier_rows] = 0
    lap = Lap(
        seed,
        *effort(),
        stop_reason=max(report.stop_reasons, key=report.stop_reasons.count),
        held_out_error=_as_error(model, report.validation.score),
        all_rows_error=_error_on(model, _Rows(X, y, is_counted)),
        linear_error=_as_error(model, report.validation.linear_score),
        validation_method=report.validation.method,
        notes=report.notes,
        wild_rows=tuple(report.outlier_rows.tolist()),
        history=report.history,
    )
    if trial.test is None:
        return lap
    try:
        test_error = _error_on(model, trial.test)
    except DataError as error:  # Or the fault would seem to lie in the training rows.
        raise DataError(f"In the test rows: {error}") from None
    return replace(
        lap, held_out_error=test_error, linear_error=None, validation_method=trial.method
    )


class _Race:
    """A race's entrants and rows. A copy in another process has its own warming up to do."""

    def __init__(self, models: dict[str, TableEstimator], trials: dict[int, _Trial]) -> None:
        self._models, self._trials = models, trials  # A trial for each seed.
        self._warm: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_warm": set()}

    def warm_up(self, label: str) -> None:
        """Fit for one epoch, so that a bad pairing fails early and no lap pays for compiling."""
        if label not in self._warm:
            brief = clone(self._models[label])
            brief.get_params()["trainer"].check()
            _run_lap(brief.set_params(trainer__epochs=1), next(iter(self._trials.values())), 0)
            self._warm.add(label)

    def lap(self, seed: int, label: str) -> Lap:
        self.warm_up(label)
        return _run_lap(self._models[label], self._trials[seed], seed)


def compare(
    model: TableEstimator,
    X: Any,
    y: Any,
    trainers: Sequence[str | Trainer],
    vary: Mapping[str, Sequence[Any]] | None = None,
    *,
    seeds: int | Sequence[int] = 5,
    groups: Any = None,
    X_test: Any = None,
    y_test: Any = None,
    on_progress: Callable[[float], None] | None = None,
) -> dict[str, list[Lap]]:
    """Compare trainers or settings, by fitting the model with each of them for several seeds.

    An entrant is one trainer with one combination of the varied values. Within a seed, every
    entrant is scored on the same rows, and starts from the same weights unless the varied setting
    changes them. If a varied argument, such as `n_members`, would change which rows a fit holds
    out, test rows are set aside first and no entrant trains on them.

    Parameters
    ----------
    model : NetRegressor or NetClassifier
        The estimator to fit copies of. Its `hidden` must be given or varied. The activation is tanh
        unless it names another.
    X, y : array-like
        The inputs and targets, as for `fit`.
    trainers : list of str or Trainer
        The trainers to compare, such as `["lm", "rprop"]`.
    vary : dict, optional
        The values to try for arguments of the model or settings of the trainers, such as
        `{"hidden": [4, 8]}`.
    seeds : int or sequence of int
        The number of seeds, counted from 0, or the seeds themselves.
    groups : array-like, optional
        A group label for each row, as for `fit`.
    X_test, y_test : array-like, optional
        Rows on which to score every entrant, instead of held-out rows.
    on_progress : callable, optional
        Called with the fraction of the fits that have finished.

    Returns
    -------
    dict
        For each entrant's name, a list with a `Lap` for each seed: its errors, epochs, time and
        stop reason.
    """
    vary, arguments = vary or {}, model.get_params(deep=False)
    if isinstance(trainers, str | Trainer) or not len(trainers):
        raise NetwrightError('trainers must be a list, such as ["lm", "rprop"].')
    if isinstance(arguments["hidden"], str) and "hidden" not in vary:
        raise NetwrightError("Give the model its widths, such as hidden=(12,), for a fair race.")
    if (X_test is None) != (y_test is None):
        raise NetwrightError("Give both X_test and y_test, or neither.")
    if not isinstance(seeds, Sequence):
        require_count("seeds", seeds)
        seeds = range(seeds)
    if not seeds:
        raise NetwrightError("A race needs at least one seed.")
    if arguments["activation"] == "auto":  # Which would depend on the trainer.
        model = clone(model).set_params(activation="tanh")
    models = dict(entrants(model, trainers, vary))
    trial = _Trial(_Rows(X, y), groups)
    if X_test is not None:
        trial = trial._replace(test=_Rows(X_test, y_test), method="your own test rows")
    validates = arguments["validation"] is not None or "validation" in vary
    folds_differ = validates and any(len(vary[name]) > 1 for name in _SHAPING_FOLDS & {*vary})
    sets_aside = folds_differ and trial.test is None
    trials = {
        seed: _setting_rows_aside(model, trial, seed) if sets_aside else trial for seed in seeds
    }
    race = _Race(models, trials)
    for label in models:
        race.warm_up(label)
    starts = list(itertools.product(seeds, models))
    tasks = [functools.partial(race.lap, *start) for start in starts]
    results: dict[str, list[Lap]] = {label: [] for label in models}
    # One at a time on one machine, so that no lap slows another.
    laps = run_anywhere(tasks, 1, counting(len(tasks), on_progress))
    for (_, label), lap in zip(starts, laps, strict=True):
        results[label].append(lap)
    return results
