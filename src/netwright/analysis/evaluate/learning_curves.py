"""How an estimator's scores grow with the number of training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.analysis.evaluate.experiment import Experiment, OnProgress, jobs_for
from netwright.analysis.evaluate.resampling import summarise
from netwright.analysis.evaluate.rules import ClassRules, Predictions
from netwright.analysis.evaluate.schemes import Scheme
from netwright.analysis.evaluate.scores import shown, title
from netwright.analysis.evaluate.scoring import Scoring
from netwright.analysis.refitting import Predictor
from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import NetwrightError
from netwright.core.options import Seed, as_floats
from netwright.core.results import Result, aligned
from netwright.fitting.splits import Fold

_USUAL_FOLDS, _MIN_ROWS = 5, 10


@dataclass(frozen=True)
class LearningCurve(Result):
    """Cross-validated scores for training sets of growing size. Print it for a table.

    Each array has an entry for each size, and each score is a mean over the folds.

    Attributes
    ----------
    metric : str
        "r2", "d2" or "accuracy".
    method : str
        How the rows were split, in words.
    n_rows : ndarray
        The number of training rows.
    training, held_out : ndarray
        The score on the training rows, and on the held-out rows.
    spread : ndarray
        The standard deviation of the held-out score over the folds.
    baseline : float
        The score of the best constant prediction.
    verdict : str
        Whether more rows are likely to help.
    """

    metric: str
    method: str
    n_rows: Indices
    training: Doubles
    held_out: Doubles
    spread: Doubles
    baseline: float
    verdict: str

    def lines(self) -> Iterator[str]:
        columns = zip(self.n_rows, self.training, self.held_out, self.spread, strict=True)
        rows = [[f"{size:,}", *(shown(self.metric, x) for x in rest)] for size, *rest in columns]
        constant = shown(self.metric, self.baseline)
        yield f"{title(self.metric)} {self.method}; a constant scores {constant}."
        yield from aligned([["Rows", "On training rows", "Held out", "Spread"], *rows], left=())
        yield self.verdict


def learning_curve(
    model: Predictor,
    X: Any,
    y: Any,
    *,
    sizes: Sequence[float] = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1),
    cv: Any = None,
    folds: int | None = None,
    leave_out: int | None = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    on_progress: OnProgress = None,
) -> LearningCurve:
    """Cross-validate a model on growing parts of each fold's training rows.

    Parameters
    ----------
    model : estimator
        Any regressor or classifier, as for `cross_validate`.
    X, y : table and array-like
        The inputs and the targets, as for the estimator's `fit`.
    sizes : sequence of float
        The sizes of the training sets. A value up to 1 is a fraction of a fold's training rows, and
        a larger one is a number of rows. Sizes under 10 rows are skipped.
    cv, folds, leave_out, groups, time : optional
        How the rows are split, as for `cross_validate`, except that there are 5 folds by default.
    sample_weight, exposure, rng, n_jobs, on_progress : optional
        As for `cross_validate`.

    Returns
    -------
    LearningCurve
        The training and held-out scores at each size.
    """
    scheme = Scheme(cv, folds, leave_out, time, usual_folds=_USUAL_FOLDS)
    experiment = Experiment.read(
        model, X, y, sample_weight, groups, scheme, Scoring(), rng, exposure
    )
    all_folds, classifies = experiment.splits.folds, isinstance(experiment.rules, ClassRules)
    queues = [_queue(experiment, fold.train) for fold in all_folds]
    counts = _counts(sizes, min(map(len, queues)), experiment.truth.max() + 1 if classifies else 0)
    jobs = [
        (model, Fold(fold.train[np.isin(fold.train, queue[:count])], fold.test, fold.dev))
        for count in counts
        for fold, queue in zip(all_folds, queues, strict=True)
    ]
    results = experiment.run(jobs, jobs_for(model, n_jobs), on_progress)
    parts = [
        results[start : start + len(all_folds)] for start in range(0, len(jobs), len(all_folds))
    ]
    steps = [summarise(experiment, part, {}) for part in parts]
    metric = experiment.rules.metric
    if metric not in steps[0].mean:
        raise NetwrightError("y never varies among the tested rows, so there is no score to draw.")

    def own_score(answers: Predictions) -> float:
        rules = experiment.rules
        return rules.score(answers, rules.constant(answers)).measures().get(metric, np.nan)

    training = [np.mean([own_score(each.training) for each in part]) for part in parts]
    scores = np.array([step.folds[metric] for step in steps])
    return LearningCurve(
        metric,
        experiment.splits.method,
        counts,
        np.array(training),
        scores.mean(axis=1),
        np.array([step.spread[metric] for step in steps]),
        steps[-1].baseline.measures()[metric],
        _verdict(scores, counts) if steps[-1].learnt else steps[-1].verdict,
    )


def _queue(experiment: Experiment, train: Indices) -> Indices:
    """The order in which training rows are added: group by group or, in time order, latest first.

    Each class is added in proportion to its size, so that even the smallest set has every class.
    """
    group_ids = experiment.splits.group_ids
    if experiment.splits.in_blocks:
        train = train[::-1]
    else:
        turns = np.random.default_rng(experiment.seed).permutation(group_ids.max() + 1)
        train = train[np.argsort(turns[group_ids[train]], kind="stable")]
    if not isinstance(experiment.rules, ClassRules):
        return train
    labels, progress = experiment.truth[train], np.empty(len(train))
    for label, size in zip(*np.unique(labels, return_counts=True), strict=True):
        progress[labels == label] = np.arange(size) / size
    return train[np.argsort(progress, kind="stable")]


def _counts(sizes: Sequence[float], most: int, n_classes: int) -> Indices:
    asked = as_floats("`sizes=`", sizes).ravel()
    if not len(asked) or not ((asked > 0) & (asked <= most)).all():
        raise NetwrightError(
            f"`sizes=` are shares up to 1, or numbers of rows up to a fold's {most:,}: {sizes!r}."
        )
    counts = np.unique(np.where(asked <= 1, asked * most, asked).astype(np.intp))
    least = min(max(_MIN_ROWS, n_classes), most)
    return counts[counts >= least] if counts[-1] >= least else np.array([least])


def _verdict(scores: Doubles, counts: Indices) -> str:
    if len(counts) < 2:
        return "One size cannot show a trend."
    gains, error = scores[-1] - scores[-2], 1 - scores[-2].mean()
    step = f"From {counts[-2]:,} to {counts[-1]:,} rows the held-out error"
    if gains.mean() > max(0.05 * error, gains.std() / np.sqrt(len(gains))):
        return f"More rows should help. {step} fell by {gains.mean() / error:.0%}."
    return f"More rows are unlikely to help much. {step} did not clearly fall."
