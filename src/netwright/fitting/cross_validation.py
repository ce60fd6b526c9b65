"""Training every candidate on every fold, and choosing the epochs to keep."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import DivergenceError
from netwright.core.models.report import describe_networks
from netwright.core.networks.network import Network
from netwright.engine.objectives.losses import Loss
from netwright.engine.objectives.rows import EncodedData
from netwright.fitting.splits import Fold, Splits
from netwright.fitting.training import CandidateSpec, Member, Workers

# The fraction by which the test loss at the chosen epoch may exceed its minimum, at an R² of 1.
_SLACK = 0.3
_UNSEEN_CLASS_COUNT = 0.01

Attempts = list[Member]  # One member's restarts, or just the one.
Checkpoint = tuple[Member, int]  # A member and an epoch.
# Chooses a member's checkpoint, given its number and the half of its fold, if any, to ignore.
Selector = Callable[[int, int | None], Checkpoint]


@dataclass(frozen=True)
class Candidate:
    """The networks that were trained from one `CandidateSpec`."""

    spec: CandidateSpec
    members: list[Member]  # All that were trained, restarts included.
    checkpoints: list[Checkpoint]  # For each member, the one chosen on all test rows.
    networks: list[Network]  # The network at each of those checkpoints.
    out_of_fold: Doubles  # Each test row's outputs, from a checkpoint that was chosen without it.

    def describe(self) -> str:
        return self.spec.label or self.describe_networks()

    def describe_networks(self) -> str:
        epochs = [epoch for _, epoch in self.checkpoints]
        low, high = min(epochs), max(epochs)
        span = f"{low}" if low == high else f"{low} to {high}"
        trainer = self.checkpoints[0][0].spec.trainer
        return f"{describe_networks(self.networks)} ({trainer.label}, {span} epochs)"


def cross_fit(
    specs: Sequence[CandidateSpec],
    data: EncodedData,
    splits: Splits,
    workers: Workers,
    rng: np.random.Generator,
) -> list[Candidate]:
    """Each spec trained once for each member's fold, unless it diverged and is optional."""
    trained = train_members(specs, data, splits.member_folds, workers, rng)
    return [cross_tested(spec, members, data, splits) for spec, members in trained]


def cross_tested(
    spec: CandidateSpec, members: list[Attempts], data: EncodedData, splits: Splits
) -> Candidate:
    """Choose the members' checkpoints, and compute their out-of-fold outputs."""
    select = _common_epoch(spec, members, data, splits) if spec.checkpoints else _own_epoch(members)
    chosen = [select(number, None) for number in range(len(members))]
    return _candidate(spec, members, chosen, _out_of_fold(select, data, splits))


def fit_every_row(
    specs: Sequence[CandidateSpec],
    data: EncodedData,
    n_members: int,
    workers: Workers,
    rng: np.random.Generator,
) -> list[Candidate]:
    """With no rows held out, each member is the last epoch of its attempt with the lowest loss."""
    candidates, folds = [], [Fold(np.arange(len(data.inputs)))] * n_members
    for spec, members in train_members(specs, data, folds, workers, rng):
        best = [min(attempts, key=lambda member: member.losses[-1:]) for attempts in members]
        chosen = [(member, member.best_epoch) for member in best]
        candidates.append(_candidate(spec, members, chosen, np.empty((0, 1))))
    return candidates


def best_constant(data: EncodedData, rows: Indices, loss: Loss, n_outputs: int) -> Doubles:
    """The outputs of a model that ignores its inputs: typical targets, or log frequencies."""
    targets, weights = data.targets[rows].astype(np.float64), data.sample_weight[rows]
    if not loss.classifies:
        return loss.best_constants(targets, weights.astype(np.float64))
    counts = np.bincount(targets[:, 0].astype(np.intp), weights, n_outputs) + _UNSEEN_CLASS_COUNT
    return np.log(counts / counts.sum())


def train_members(
    specs: Sequence[CandidateSpec],
    data: EncodedData,
    folds: Sequence[Fold],
    workers: Workers,
    rng: np.random.Generator,
) -> Iterator[tuple[CandidateSpec, list[Attempts]]]:
    """Each spec with a member for each fold, unless it diverged and is optional."""
    attempts = [spec.restarts or (spec,) for spec in specs]
    jobs = [(attempt, fold) for each in attempts for fold in folds for attempt in each]
    results = iter(workers.train(jobs, data, rng))
    for spec, each in zip(specs, attempts, strict=True):
        members = [list(filter(None, itertools.islice(results, len(each)))) for _ in folds]
        if all(members):
            yield spec, members
        elif not spec.optional:
            raise DivergenceError(f"Every restart diverged. {spec.trainer.if_diverged}")


def _candidate(
    spec: CandidateSpec, members: list[Attempts], chosen: list[Checkpoint], out_of_fold: Doubles
) -> Candidate:
    everyone = [member for attempts in members for member in attempts]
    networks = [member.finished(epoch) for member, epoch in chosen]
    return Candidate(spec, everyone, chosen, networks, out_of_fold)


def _out_of_fold(select: Selector, data: EncodedData, splits: Splits) -> Doubles:
    """Members that share a fold are averaged."""
    places, outputs = [], []
    for number, fold in enumerate(splits.member_folds):
        for half, rows in enumerate(fold.halves):
            member, epoch = select(number, half)
            places.append(np.searchsorted(splits.test_rows, rows))
            outputs.append(member.finished(epoch).outputs(data.inputs, rows))
    sums = np.zeros((len(splits.test_rows), outputs[0].shape[1]))
    for at, part in zip(places, outputs, strict=True):
        sums[at] += part
    return sums / np.bincount(np.concatenate(places))[:, None]


def _own_epoch(members: list[Attempts]) -> Selector:
    """Early stopping: each member's best checkpoint, of any of its restarts."""

    def select(number: int, silent_half: int | None) -> Checkpoint:
        halves = [half for half in (0, 1) if half != silent_half]

        def loss_then_latest(checkpoint: Checkpoint) -> tuple[float, int]:
            member, epoch = checkpoint
            return member.test_losses[epoch][halves].sum(), -epoch

        options = [(member, epoch) for member in members[number] for epoch in member.checkpoints]
        return min(options, key=loss_then_latest)

    return select


def _common_epoch(
    spec: CandidateSpec, attempts: list[Attempts], data: EncodedData, splits: Splits
) -> Selector:
    """One epoch for all members, by the losses of all folds."""
    members, epochs, n_folds = [only for (only,) in attempts], spec.checkpoints, len(splits.folds)
    sums = np.zeros((len(epochs), n_folds, 2))  # By epoch, fold and half.
    for number, member in enumerate(members):
        sums[:, number % n_folds] += [member.test_losses[member.kept_epoch(at)] for at in epochs]
    data = spec.subtask(data) if spec.subtask else data
    constant = best_constant(data, splits.test_rows, spec.loss, members[0].start.n_outputs)
    constant_loss = spec.loss.of_constant(constant, data.targets[splits.test_rows])
    constant_loss *= sum(member.n_test for member in members)

    def select(number: int, silent_half: int | None) -> Checkpoint:
        has_say = np.ones((n_folds, 2), bool)
        if silent_half is not None:
            has_say[number % n_folds, silent_half] = False
        losses = sums[:, has_say].sum(axis=1)
        # Averaging cancels much of each member's overfitting, unless the target is mostly noise.
        # So the higher the R², the further we go past the best epoch of a single member.
        explained = max(0.0, 1 - losses.min() / constant_loss) if constant_loss else 0.0
        slack = abs(losses.min()) * _SLACK * explained**2  # An exact fit can round below 0.
        last = np.flatnonzero(losses <= losses.min() + slack)[-1]
        return members[number], members[number].kept_epoch(epochs[last])

    return select
