"""Racing: cross-validation that stops training the candidates that have clearly lost.

All candidates are trained on the first fold or two. The test rows of those folds are split into two
parts, and a candidate is dropped only if each part alone would drop it. So no row's score depends
on a decision that the other part would not have made, and each row's stacking weights still come
from other rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netwright.engine.objectives.losses import Loss
from netwright.engine.objectives.rows import EncodedData
from netwright.fitting.cross_validation import Candidate, cross_fit, cross_tested, train_members
from netwright.fitting.splits import Splits
from netwright.fitting.stacking import Stack
from netwright.fitting.training import CandidateSpec, Workers

_MIN_VOTERS = 100  # Unrelated test rows.
_MIN_VOTE = 0.5  # A network stays if its stacking weight is at least this fraction of the mean.
_SPARE_CHECKPOINTS = 2  # Training goes this far past the best checkpoint so far.


def race(
    specs: Sequence[CandidateSpec],
    data: EncodedData,
    splits: Splits,
    loss: Loss,
    workers: Workers,
    rng: np.random.Generator,
) -> list[Candidate]:
    """Like `cross_fit`, but without the candidates that lose under `loss` on the first folds."""
    if not (first_round := _first_folds(splits)):
        return cross_fit(specs, data, splits, workers, rng)
    part = first_round.n_members / splits.n_members
    started = cross_fit(specs, data, first_round, replace(workers, progress=(0, part)), rng)
    votes = _votes(Stack(started, data, first_round, loss))
    kept = [
        each
        for each, vote in zip(started, votes, strict=True)
        if vote >= _MIN_VOTE or each.spec.formula
    ]
    earlier = {_shortened(each): [[member] for member in each.members] for each in kept}
    n_watched = sum(len(each.members) for each in started if not each.spec.is_baseline)
    workers = replace(workers, progress=(part, 1), first_member=n_watched)
    later_folds = splits.member_folds[first_round.n_members :]
    return [
        cross_tested(spec, earlier[spec] + later, data, splits)
        for spec, later in train_members(list(earlier), data, later_folds, workers, rng)
    ]


def _first_folds(splits: Splits) -> Splits | None:
    """The folds of the first round. None if they have too few rows, or are blocks of time."""
    if splits.in_blocks:
        return None
    for count in range(1, min(2, len(splits.folds) // 3) + 1):
        first_round = replace(splits, folds=splits.folds[:count], n_members=count)
        if first_round.effective_size >= _MIN_VOTERS:
            return first_round
    return None


def _votes(stack: Stack) -> list[float]:
    """Each candidate's stacking weight over the networks' mean, in its better part."""
    rows, parts = stack.out_of_fold, stack.splits.selection_folds
    everyone = range(len(stack.candidates))
    weights = np.array(
        [rows.only(np.flatnonzero(parts == part)).best_weights(everyone) for part in (0, 1)]
    )
    is_network = np.array([not each.spec.formula for each in stack.candidates])
    means = weights @ is_network / max(is_network.sum(), 1)
    return (weights / means[:, None].clip(1e-9)).max(axis=0).tolist()


def _shortened(candidate: Candidate) -> CandidateSpec:
    """Without the epochs that lie far into overfitting."""
    spec, best = candidate.spec, max(epoch for _, epoch in candidate.checkpoints)
    n_useful = int(np.searchsorted(spec.checkpoints, best)) + 1
    return replace(spec, checkpoints=spec.checkpoints[: n_useful + _SPARE_CHECKPOINTS])
