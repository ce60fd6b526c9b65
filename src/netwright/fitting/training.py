"""Training networks on folds: one network with its checkpoints, or many in parallel."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Literal

import numpy as np

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.cluster import active_client, run_anywhere
from netwright.core.errors import DivergenceError
from netwright.core.events import Callback, Inside, Meter, show_inside
from netwright.core.models.report import HISTORY, History
from netwright.core.networks.network import Network
from netwright.core.parallel import run_all
from netwright.engine.objectives.blocks import BlockObjective, Blocks
from netwright.engine.objectives.losses import Loss
from netwright.engine.objectives.rows import EncodedData, RowObjective
from netwright.engine.penalties.kinds import Penalty
from netwright.engine.penalties.objective import penalised
from netwright.fitting.splits import Fold
from netwright.trainers import penalty_control
from netwright.trainers.base import DivergenceCheck, Trainer, require_sound
from netwright.trainers.loop import Monitor, ProgressMonitor, ProgressReporter, run_training
from netwright.trainers.runs import LAST_EPOCH, Run, Tested

Start = Callable[[np.random.Generator], Network]
Subtask = Callable[[EncodedData], EncodedData]
Conversion = Callable[[Network], Network]

_THREAD_WORK = 2e8  # Multiply-adds below which starting threads costs more than it saves.
_ROW_WORK = 1500  # What a row costs beside its multiply-adds, which is most in a tiny network.
_SLICE_WORK = 5e6  # With shorter slices, threads lose more to the GIL than they gain.
_EPOCHS_IN_SLICE = 20  # About, for a run that tests on its held-out rows without a pause.
_PROBE_ROWS = 256  # Enough to tell whether training ended far worse than it began.


@dataclass(frozen=True, eq=False)
class CandidateSpec:
    """One way to make a network: its initial weights, its trainer and its loss.

    With `checkpoints`, every member saves its weights at those epochs, and one epoch is later
    chosen for all members, which is more stable on small folds. Without them, each member uses
    early stopping by itself.
    """

    start: Start
    trainer: Trainer
    loss: Loss
    _: KW_ONLY
    weight_decay: float = 0.0
    checkpoints: tuple[int, ...] = ()
    penalties: tuple[Penalty, ...] = ()  # On the network's inputs.
    label: str = ""  # What it is or, for a restart, what sets it apart.
    is_baseline: bool = False  # The linear baseline, which is not reported to callbacks.
    # A linear or quadratic model (a "formula") is preferred unless networks clearly beat it.
    formula: Literal["", "linear", "quadratic"] = ""
    optional: bool = False  # Whether to go on if it diverges.
    max_rows: int | None = None  # It trains on a sample of at most this many rows.
    # If there are any, each member is the best of these.
    restarts: tuple["CandidateSpec", ...] = ()
    # The rows to train on, if the data at hand is only a sample of them.
    blocks: Blocks | None = None
    # For a network that learns a task of its own, and must be converted to join the others.
    subtask: Subtask | None = None
    convert: Conversion | None = None

    @property
    def keeps_last(self) -> bool:
        """A steered penalty reaches its goal only late, so no earlier epoch will do."""
        return any(penalty.is_steered for penalty in self.penalties)

    def starting_at(self, network: Network) -> "CandidateSpec":
        return replace(self, start=lambda _: network)

    def objective(self, network: Network, data: EncodedData, rows: Indices | None) -> RowObjective:
        parts = (network, data, self.loss, rows, self.weight_decay)
        if self.blocks:
            return BlockObjective(*parts, blocks=self.blocks)
        return penalised(*parts, penalties=self.penalties)


@dataclass
class Member:
    """The record of one network's training."""

    spec: CandidateSpec
    start: Network
    n_train: int
    n_test: int
    checkpoints: dict[int, Floats] = field(default_factory=dict)  # Parameters, by epoch.
    test_losses: dict[int, Doubles] = field(default_factory=dict)  # Summed over each half.
    losses: list[float] = field(default_factory=list)  # The training loss of each epoch.
    penalty_history: penalty_control.Record = field(default_factory=dict)
    stop_reason: str = ""

    def kept_epoch(self, epoch: int) -> int:
        """That epoch, or the last checkpoint before it."""
        return max((at for at in self.checkpoints if at <= epoch), default=min(self.checkpoints))

    @property
    def best_epoch(self) -> int:
        """The checkpoint with the lowest test loss or, with no test rows, the last."""
        if not self.n_test:
            return max(self.checkpoints)
        return min(self.checkpoints, key=lambda epoch: self.test_losses[epoch].sum())

    def at(self, epoch: int) -> Network:
        return self.start.with_parameters(self.checkpoints[self.kept_epoch(epoch)])

    def finished(self, epoch: int) -> Network:
        """The network at that epoch, in the form that joins an ensemble."""
        return self.spec.convert(self.at(epoch)) if self.spec.convert else self.at(epoch)


def history_of(members: Sequence[Member], *, every_epoch: bool = True) -> History:
    """Columns with a row for each epoch of each member, or only for each that was tested."""
    names = (*HISTORY, *max((each.penalty_history for each in members), key=len, default={}))
    rows = []
    for number, member in enumerate(members):
        readings = zip(member.losses, *member.penalty_history.values(), strict=True)
        for epoch, (loss, *penalties) in enumerate(readings, 1):
            if epoch in member.test_losses:
                test_loss = member.test_losses[epoch].sum() / member.n_test
                rows.append((number, epoch, loss, test_loss, *penalties))
            elif every_epoch:
                rows.append((number, epoch, loss, np.nan, *penalties))
    columns = np.array(rows, np.float64).reshape(-1, len(names)).T.copy()
    return dict(zip(names, columns, strict=True))


class FoldMonitor(Monitor):
    """Tests a run on its fold, keeps the checkpoints that may be wanted, and stops it early."""

    def __init__(self, objective: RowObjective, fold: Fold, member: Member) -> None:
        self._objective, self._halves, self._member = objective, fold.halves, member
        self._planned = member.spec.checkpoints
        self.stops_early = bool(member.n_test) and not self._planned
        # For the first half, the second half, and both.
        self._lowest, self._best_epochs = np.full(3, np.inf), np.zeros(3, np.intp)
        self._pause: int | None = None
        self._run_tests = False  # Whether the run tests each epoch inside its slices.
        self.curve: list[tuple[int, float]] = []  # Epochs with their mean test losses.

    @property
    def best_epoch(self) -> int:
        return int(self._best_epochs[-1])

    def latest_loss(self) -> float | None:
        return self.curve[-1][1] if self.curve else None

    def begin(self, run: Run) -> None:
        if self.stops_early:
            self.test(run)
            self._run_tests = run.test_each_epoch(*self._halves)

    def next_pause(self, run: Run) -> int | None:
        patience = self._member.spec.trainer.patience
        if self._run_tests:  # It cannot run out of patience any sooner.
            return self.best_epoch + patience if patience else None
        later = (epoch for epoch in self._planned if epoch > run.epoch)
        every = self._member.spec.trainer.validate_every
        self._pause = (run.epoch // every + 1) * every if self.stops_early else next(later, None)
        return self._pause

    def after_slice(self, run: Run) -> None:
        if run.tested:
            self._record(run.epoch, run.tested)
        elif run.epoch == self._pause and self._member.n_test:
            self.test(run)
        else:
            return
        patience = self._member.spec.trainer.patience
        if self.stops_early and patience and run.epoch - self.best_epoch >= patience:
            run.stop_reason = f"no better on held-out rows for {patience} epochs"

    def test(self, run: Run) -> None:
        loss_on = self._objective.held_out_loss
        losses = [len(half) * loss_on(run.parameters, half) for half in self._halves]
        self._record(run.epoch, Tested(np.array([losses]), run.parameters[None]))

    def _record(self, last_epoch: int, tested: Tested) -> None:
        member, epochs = self._member, range(last_epoch + 1 - len(tested.losses), last_epoch + 1)
        losses = np.column_stack([tested.losses, tested.losses.sum(axis=1)])
        losses[np.isnan(losses)] = np.inf
        lowest, best_epochs = losses.min(axis=0), epochs.start + losses.argmin(axis=0)
        if not member.test_losses or member.spec.keeps_last:
            self._best_epochs[:] = last_epoch
        else:
            self._best_epochs = np.where(lowest < self._lowest, best_epochs, self._best_epochs)
        self._lowest = np.minimum(lowest, self._lowest)
        member.test_losses.update(zip(epochs, losses[:, :2], strict=True))
        self.curve += zip(epochs, (losses[:, 2] / member.n_test).tolist(), strict=True)
        wanted = epochs if self._planned else sorted(set(self._best_epochs.tolist()))
        if not self._planned:
            member.checkpoints = {
                at: each for at, each in member.checkpoints.items() if at in wanted
            }
        for epoch in filter(epochs.__contains__, wanted):
            self.keep(epoch, tested.parameters[epoch - epochs.start])

    def keep(self, epoch: int, parameters: Floats) -> None:
        # The parameters of any penalties come before the network's.
        own = parameters[self._objective.size - len(self._member.start.parameters) :]
        self._member.checkpoints[epoch] = own.astype(self._objective.dtype)


def train_member(
    spec: CandidateSpec,
    start: Network,
    data: EncodedData,
    fold: Fold,
    rng: np.random.Generator,
    reporter: ProgressReporter | None = None,
    number: int = 0,
) -> Member:
    """Train one network, which the reporter knows by that number."""
    trainer, rows = spec.trainer, fold.train
    member = Member(spec, start, n_train=len(rows), n_test=len(fold.test))
    stride = 1 if spec.max_rows is None else len(rows) // spec.max_rows + 1
    objective = spec.objective(start, spec.subtask(data) if spec.subtask else data, rows[::stride])
    run = penalty_control.start(trainer, objective, rng, member.penalty_history)
    first_loss = objective.mean_loss(run.parameters, rows[:_PROBE_ROWS])
    first_loss += np.inf if spec.keeps_last else objective.penalty_value(run.parameters)

    validation = FoldMonitor(objective, fold, member)
    monitors = [DivergenceCheck(trainer), validation]
    validation.begin(run)
    if reporter:
        show_inside(reporter.callbacks, Inside(trainer, objective, run, validation.curve))
        progress = ProgressMonitor(
            reporter,
            number,
            trainer.epochs,
            every_epoch=not spec.checkpoints,
            validation_loss=validation.latest_loss,
        )
        monitors.append(progress)
    run_training(run, spec.checkpoints[-1] if spec.checkpoints else trainer.epochs, monitors)

    if not validation.best_epoch:  # Otherwise sound weights were kept, whatever happened later.
        require_sound(trainer, run, max(first_loss, spec.loss.of_guessing(start.n_outputs)))
    if not member.n_test:
        validation.keep(run.epoch, run.parameters)
    elif run.epoch not in member.test_losses:
        validation.test(run)
    member.losses, member.stop_reason = run.losses, run.stop_reason or LAST_EPOCH
    return member


Job = tuple[CandidateSpec, Fold]


@dataclass(frozen=True)
class Workers:
    """Trains networks on threads or a cluster, and reports their progress to the callbacks."""

    n_jobs: int | None = 1
    callbacks: Sequence[Callback] = ()
    use_cluster: bool = True  # The active one, if any. Jobs of milliseconds are not worth the trip.
    # For a fit that trains in stages: the part of it that this one spans, and its first number.
    progress: tuple[float, float] = (0.0, 1.0)
    first_member: int = 0

    def train_one(
        self, spec: CandidateSpec, data: EncodedData, fold: Fold, rng: np.random.Generator
    ) -> Member:
        (member,) = self.train([(replace(spec, optional=False), fold)], data, rng)
        assert member  # Only an optional one can be None.
        return member

    def train(
        self, jobs: Sequence[Job], data: EncodedData, rng: np.random.Generator
    ) -> list[Member | None]:
        """Each job's member, or None for an optional one that diverged."""
        specs = [spec for spec, _ in jobs]
        starts = [spec.start(own) for spec, own in zip(specs, rng.spawn(len(jobs)), strict=True)]
        rngs = rng.spawn(len(jobs))
        works = [_work(job, start) for job, start in zip(jobs, starts, strict=True)]
        reported = [at for at, spec in enumerate(specs) if self.callbacks and not spec.is_baseline]
        reporter = ProgressReporter(
            self.callbacks, [works[at] for at in reported], self.progress, self.first_member
        )
        order = sorted(range(len(jobs)), key=lambda at: -works[at])  # So that threads end together.

        def train_here(at: int) -> Member | None:
            progress = (reporter, reported.index(at)) if at in reported else ()
            return _attempt(jobs[at], starts[at], data, rngs[at], *progress)

        def on_done(place: int) -> None:
            if order[place] in reported:
                reporter.finish(reported.index(order[place]))

        if self._goes_to_cluster(specs):
            bare = EncodedData(data.inputs, data.targets, data.sample_weight)  # No dataset travels.
            tasks = [
                functools.partial(_attempt_remotely, jobs[at], starts[at], bare, rngs[at])
                for at in order
            ]
            members = run_anywhere(tasks, self.n_jobs, on_done)
        else:
            tasks = [functools.partial(train_here, at) for at in order]
            members = run_all(tasks, self.n_jobs if _gains_from_threads(jobs, works) else 1)
        # Those from a cluster hold copies, and a copy of a user's activation is not equal to it.
        return [
            member and replace(member, spec=specs[at], start=starts[at])
            for at, member in sorted(zip(order, members, strict=True), key=lambda pair: pair[0])
        ]

    def _goes_to_cluster(self, specs: Sequence[CandidateSpec]) -> bool:
        """Only a meter can follow work on a cluster, and streamed rows stay where they are."""
        if not self.use_cluster or len(specs) < 2 or any(spec.blocks for spec in specs):
            return False
        return all(isinstance(each, Meter) for each in self.callbacks) and bool(active_client())


def _work(job: Job, start: Network) -> float:
    spec, fold = job
    n_rows = spec.blocks.n_rows if spec.blocks else len(fold.train)
    return spec.trainer.work(start.n_products, n_rows, start.n_outputs)


def _gains_from_threads(jobs: Sequence[Job], works: Sequence[float]) -> bool:
    work, n_slices = sum(works), 0
    for spec, fold in jobs:
        if spec.blocks and not spec.trainer.uses_batches:
            return False  # Its sums over blocks use the threads themselves.
        work += _ROW_WORK * len(fold.train) * spec.trainer.epochs
        stops_early = len(fold.test) and not spec.checkpoints
        epochs = spec.trainer.epochs if stops_early else 1
        tests_itself = spec.trainer.tests_within_slices and not spec.penalties
        n_slices += math.ceil(epochs / _EPOCHS_IN_SLICE) if tests_itself else epochs
    return work > max(_THREAD_WORK, _SLICE_WORK * n_slices)


def _attempt(
    job: Job,
    start: Network,
    data: EncodedData,
    rng: np.random.Generator,
    reporter: ProgressReporter | None = None,
    number: int = 0,
) -> Member | None:
    spec, fold = job
    try:
        return train_member(spec, start, data, fold, rng, reporter, number)
    except DivergenceError:
        if not spec.optional:
            raise
        return None


def _attempt_remotely(
    job: Job, start: Network, data: EncodedData, rng: np.random.Generator
) -> Member | None:
    return _attempt(job, start, data, copy.deepcopy(rng))  # A cluster may run a task twice.
