"""Whether a model learnt anything, and whether it overfits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from netwright.analysis.evaluate.rules import Predictions
from netwright.analysis.evaluate.scores import ClassScores, RegressionScores
from netwright.core.arrays import Doubles, Indices
from netwright.core.metrics import ranks
from netwright.core.results import Result, aligned, figure
from netwright.fitting.summaries import sample_of

NOTHING_LEARNT = "Nothing was learnt"
# Significance thresholds, in standard errors. Folds share training rows, so they need a higher one.
_MIN_Z, _MIN_Z_BY_FOLDS = 3.0, 3.5
_MIN_GAP = 0.05  # Of a constant's error. A smaller gap or loss to a rival is of no consequence.


def _design_effect(values: Doubles, group_ids: Indices) -> float:
    """How many times the variance of a mean is raised by related rows (Kish's design effect)."""
    centred = values - values.mean()
    squares = float(centred @ centred)
    return max(float(np.sum(np.bincount(group_ids, centred) ** 2)) / squares, 1) if squares else 1


def _column_ranks(matrix: Doubles) -> Doubles:
    return np.column_stack([ranks(column) for column in matrix.T])


def _rank_correlation_z(answers: Predictions, group_ids: Indices) -> float:
    """The z-score of the rank correlation between answers and truth, under permutation."""
    truth, guesses = answers.truth, answers.predictions
    width = truth.shape[1] if truth.ndim > 1 else max(truth.max(), guesses.max()) + 1
    rows = sample_of(np.arange(len(truth)), 8 * width)
    if truth.ndim == 1:
        classes, probabilities = np.arange(width), answers.probabilities
        ours = (
            guesses[rows, None] == classes if probabilities is None else probabilities[rows, :width]
        )
        ours, theirs = _column_ranks(ours), (truth[rows, None] == classes).astype(float)
    else:
        ours, theirs = _column_ranks(guesses[rows]), _column_ranks(truth[rows])
    ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    gains = np.sum(ours * theirs, axis=1)
    # The exact variance of that sum over all ways to shuffle the truth.
    variance = np.sum((ours.T @ ours) * (theirs.T @ theirs)) / max(len(rows) - 1, 1)
    return (
        gains.sum() / np.sqrt(variance * _design_effect(gains, group_ids[rows]))
        if variance > 0
        else 0
    )


def _shown_error(scores: RegressionScores | ClassScores) -> tuple[str, float]:
    """The name and the size of the error that the table of scores shows."""
    if isinstance(scores, RegressionScores):
        return ("RMSE", scores.rmse) if scores.pinball is None else ("pinball loss", scores.pinball)
    if scores.mean_cost is None:
        return "error rate", 1 - scores.accuracy
    return "cost a row", scores.mean_cost


def compared_with_constant(
    scores: RegressionScores | ClassScores, baseline: RegressionScores | ClassScores
) -> str:
    """Both errors, and the one as a share of the other."""
    (name, own), (_, usual) = _shown_error(scores), _shown_error(baseline)
    written = "{:.1%}".format if name == "error rate" else figure
    both = f"{name} {written(own)} against {written(usual)}"
    if not 0 <= own < usual:  # A cost may be a gain, and one large target may rule a pooled RMSE.
        return both
    share = f"{own / usual:.2%}" if own < 0.01 * usual else f"{own / usual:.0%}"
    return f"its error is {share} of the best constant's ({both})"


def judge_learning(
    answers: Predictions, error: float, comparison: str, group_ids: Indices, *, by_folds: bool
) -> tuple[bool, str]:
    """Return whether the model learnt anything, and the verdict in words.

    `error` is its loss divided by a constant's. `comparison` describes any gain for the reader.
    """
    min_z, n_rows = _MIN_Z_BY_FOLDS if by_folds else _MIN_Z, len(answers.truth)
    agrees = _rank_correlation_z(answers, group_ids) > min_z
    if answers.truth.ndim > 1 and error < 0.5:  # The chance of landing so near in every group.
        agrees |= error ** ((int(np.count_nonzero(np.bincount(group_ids))) - 1) / 2) < 0.005
    if not np.ptp(answers.truth, axis=0).any():
        return False, "These rows all have one target value, so they cannot show what was learnt."
    if error < 1 - 1e-9:
        if agrees:
            return True, f"The model beats a constant: {comparison}."
        if error < 0.5 and n_rows < 4 * min_z**2:
            return False, f"{n_rows} rows are too few to tell what was learnt from chance."
        return False, f"{NOTHING_LEARNT}: the gain over a constant is within the reach of chance."
    if agrees and answers.truth.ndim == 1:
        return True, (
            "The model ranks the rows better than chance, but its decisions are no better than "
            "always giving one class. Set what mistakes cost with `cost_matrix=`."
        )
    if agrees:
        return False, (
            f"{NOTHING_LEARNT} that is of use: the predictions follow the target, but miss it by "
            "more than a constant does."
        )
    return False, f"{NOTHING_LEARNT}: the model does no better than a constant."


def overfits(errors: tuple[float, float], rival: tuple[float, float]) -> bool:
    """Test whether a model overfits, by Mitchell's (1997) definition.

    It does if a rival model has a higher error on the training rows and a lower one on unseen rows.

    Parameters
    ----------
    errors : tuple of float
        The model's error on the training rows, and on unseen rows.
    rival : tuple of float
        The same two errors for the rival.

    Returns
    -------
    bool
        True if the rival shows that the model overfits.
    """
    return bool(rival[0] > errors[0] and rival[1] < errors[1])


@dataclass(frozen=True)
class RelativeErrors:
    """Errors divided by the best constant's held-out error. For regression, that is 1 - R²."""

    training: float
    held_out: float

    def as_shown(self, metric: str) -> tuple[float, float]:
        """Both ratios as tables show them: for R², as ratios of RMSEs and not of squared errors."""
        power = 0.5 if metric == "r2" else 1
        return self.training**power, self.held_out**power


@dataclass(frozen=True)
class Overfitting(Result):
    """Whether a model overfits, and the evidence. Print it for a table.

    Attributes
    ----------
    overfits : bool
        True if a rival does worse on the training rows and clearly better on unseen ones, or if the
        model's held-out error is far above its training error.
    verdict : str
        The finding, in words.
    errors : RelativeErrors
        The model's `training` and `held_out` errors, divided by a constant's held-out error.
    rivals : dict of str to RelativeErrors
        The same for each rival, by name.
    metric : str
        "r2", "d2" or "accuracy".
    """

    overfits: bool
    verdict: str
    errors: RelativeErrors
    rivals: dict[str, RelativeErrors]
    metric: str

    def lines(self) -> Iterator[str]:
        rows = [
            [name, *(f"{share:.1%}" for share in each.as_shown(self.metric))]
            for name, each in {"this model": self.errors, **self.rivals}.items()
        ]
        error = "RMSE" if self.metric == "r2" else "Error"
        yield from aligned([[f"{error}, beside a constant's", "Training", "Held out"], *rows])
        yield self.verdict


RowErrors = tuple[float, Doubles]  # The mean on training rows, and each held-out row's.


def judge_overfitting(
    own: RowErrors,
    rivals: Mapping[str, RowErrors],
    weights: Doubles | None,
    group_ids: Indices,
    metric: str,
) -> Overfitting:
    """A model overfits if a rival beats it only on unseen rows, or its two errors are far apart."""

    def means(errors: RowErrors) -> RelativeErrors:
        return RelativeErrors(errors[0], float(np.average(errors[1], weights=weights)))

    def is_clear(excess: Doubles) -> bool:
        excess = excess if weights is None else excess * weights / weights.mean()
        standard_error = np.sqrt(excess.var() * _design_effect(excess, group_ids) / len(excess))
        return bool(len(excess) > 1 and excess.mean() > 2 * standard_error)

    ours, theirs = means(own), {name: means(errors) for name, errors in rivals.items()}
    winners = [
        name
        for name, each in theirs.items()
        if overfits((ours.training, ours.held_out), (each.training, each.held_out))
        and each.held_out < (1 - _MIN_GAP) * ours.held_out
        and is_clear(own[1] - rivals[name][1])
    ]
    gap = ours.held_out - ours.training
    is_wide = gap > max(ours.training, _MIN_GAP) and is_clear(own[1] - ours.training)
    if winners:
        best = min(winners, key=lambda name: theirs[name].held_out)
        verdict = f"It overfits: {best} does worse on the training rows, and better on unseen ones."
    elif is_wide:
        training, held_out = ours.as_shown(metric)
        ratio = f"{held_out / training:.1f}" if held_out < 100 * training else "over 100"
        verdict = (
            f"It overfits: its error on unseen rows is {ratio} times that on its training rows. No "
            "rival did better; more rows, or a smaller network, may."
        )
    else:
        verdict = "No clear sign of overfitting."
    return Overfitting(bool(winners) or is_wide, verdict, ours, theirs, metric)
