"""Training one network: slices, checks on held-out rows, stop rules and progress."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np

from netwright.base.events import Callback, Inside, Meter, Progress, interval, show_inside
from netwright.base.parallel import stop_if_cancelled
from netwright.fitting import modules, steering
from netwright.fitting.folds import Split
from netwright.kernels.columns import Doubles
from netwright.kernels.machine import Floats
from netwright.kernels.matrices import Indices
from netwright.network.layers import Winner
from netwright.network.network import Network
from netwright.objectives.blocks import BlockObjective, Blocks
from netwright.objectives.losses import Loss
from netwright.objectives.rows import RowObjective, Table
from netwright.penalties import Penalty
from netwright.penalties.objective import PenalisedObjective
from netwright.trainers import Run, Trainer
from netwright.trainers.base import require_sound
from netwright.trainers.runs import LAST_EPOCH

Start = Callable[[np.random.Generator], Network]


@dataclass(frozen=True)
class Family:
    """One way to make a network.

    With `checkpoints`, its members keep their weights at those epochs, and one epoch is later
    chosen for all of them, which is steadier on small folds. Without, each stops early by itself.
    """

    name: str
    start: Start
    trainer: Trainer
    loss: Loss
    weight_decay: float = 0.0
    checkpoints: tuple[int, ...] = ()
    optional: bool = False  # Whether the fit can go on without it, should it diverge.
    most_rows: int | None = None  # Beyond which more rows would teach it nothing.
    restarts: tuple["Family", ...] = ()  # If any, each member is the best of these.
    variant: str = ""  # What sets one restart apart.
    module: int | None = None  # The one output that it learns, in a modular net.
    votes: bool = False
    penalties: tuple[Penalty, ...] = ()  # Their inputs are positions among the network's.
    blocks: Blocks | None = None  # The rows to train on, if the table holds only a sample of them.

    @property
    def keeps_last(self) -> bool:
        """A steered penalty reaches its goal only late, so no earlier epoch will do."""
        return any(penalty.is_steered for penalty in self.penalties)

    def objective(self, network: Network, table: Table, rows: Indices | None) -> RowObjective:
        parts = (network, table, self.loss, rows, self.weight_decay)
        if self.blocks:
            return BlockObjective(*parts, blocks=self.blocks)
        if not self.penalties:
            return RowObjective(*parts)
        steering.require_pairing(self.trainer, self.penalties)
        return PenalisedObjective(*parts, penalties=self.penalties)


@dataclass
class Trained:
    family: Family
    network: Network  # As it started.
    snapshots: dict[int, Floats] = field(default_factory=dict)  # Parameters, by epoch.
    checks: dict[int, Doubles] = field(default_factory=dict)  # Each held-out half's summed loss.
    losses: list[float] = field(default_factory=list)
    n_held_out: int = 0
    stop_reason: str = ""
    record: steering.Record = field(default_factory=dict)  # Of the penalties.

    def kept_epoch(self, epoch: int) -> int:
        """That epoch, or the last one kept before it."""
        return max((at for at in self.snapshots if at <= epoch), default=min(self.snapshots))

    def at(self, epoch: int) -> Network:
        return self.network.with_parameters(self.snapshots[self.kept_epoch(epoch)])

    def finished(self, epoch: int) -> Network:
        """The network at that epoch, in the form that joins a committee."""
        network, family = self.at(epoch), self.family
        if family.module is not None and family.loss.classifies:
            return modules.with_one_output(network)
        return replace(network, layers=(*network.layers, Winner())) if family.votes else network


class Reporter:
    """Tells the callbacks, one call at a time, how far a whole fit has come."""

    def __init__(self, callbacks: Sequence[Callback], works: Sequence[float]) -> None:
        self.callbacks, self._lock = callbacks, threading.Lock()
        self._shares = (np.array(works) + 1) / (sum(works) + len(works))
        self._done, self._due = np.zeros(len(works)), [0.0] * len(works)

    def report(self, member: int, done: float, run: Run, validation_loss: float | None) -> bool:
        """Whether a callback asks this member to stop."""
        if not self.callbacks or (done < 1 and perf_counter() < self._due[member]):
            return False
        with self._lock:
            self._done[member] = done
            loss = run.losses[-1] if run.losses else np.nan
            fraction = min(float(self._done @ self._shares), 1.0)
            progress = Progress(member, run.epoch, loss, validation_loss, fraction, run.seconds)
            answers = [callback(progress) for callback in self.callbacks]
            self._due[member] = perf_counter() + interval(self.callbacks)
            stop = any(isinstance(answer, bool | np.bool_) and answer for answer in answers)
            self._done[member] = max(done, stop)
            return stop

    def finish(self, member: int) -> None:
        """Tell the meters of a member that was trained elsewhere."""
        self._done[member] = 1
        for callback in self.callbacks:
            if isinstance(callback, Meter):
                callback.show(min(float(self._done @ self._shares), 1.0))


class _Watch:
    """Scores the held-out halves, and keeps the weights that may be wanted later."""

    def __init__(self, objective: RowObjective, split: Split, trained: Trained) -> None:
        self._objective, self._halves = objective, split.halves
        self._keep_all, self.trained = bool(trained.family.checkpoints), trained
        self._n_own = objective.size - len(trained.network.parameters)  # Those of penalties.
        self._lowest, self._best = np.full(3, np.inf), np.zeros(3, np.intp)  # Each half, and both.
        self.latest: float | None = None
        self.curve: list[tuple[int, float]] = []

    @property
    def best_epoch(self) -> int:
        return int(self._best[-1])

    def keep(self, epoch: int, parameters: Floats) -> None:
        self.trained.snapshots[epoch] = parameters[self._n_own :].astype(self._objective.dtype)

    def check(self, epoch: int, parameters: Floats) -> None:
        trained = self.trained
        sums = [
            len(half) * self._objective.held_out_loss(parameters, half) for half in self._halves
        ]
        sums = [value if value == value else np.inf for value in (*sums, sum(sums))]
        trained.checks[epoch], self.latest = np.array(sums[:2]), sums[2] / trained.n_held_out
        self.curve.append((epoch, self.latest))
        improved = np.less(sums, self._lowest) | (
            len(trained.checks) == 1 or trained.family.keeps_last
        )
        self._lowest, self._best[improved] = np.minimum(sums, self._lowest), epoch
        if self._keep_all or improved.any():
            self.keep(epoch, parameters)
        if not self._keep_all:
            trained.snapshots = {at: w for at, w in trained.snapshots.items() if at in self._best}


def train(
    family: Family,
    network: Network,
    table: Table,
    split: Split,
    rng: np.random.Generator,
    report: Callable[[float, Run, float | None], bool] | None,
    callbacks: Sequence[Callback] = (),
) -> Trained:
    """Train one member. `report` hears of each slice, and may ask for a stop."""
    trainer = family.trainer
    rows = split.train[:: len(split.train) // (family.most_rows or len(split.train) + 1) + 1]
    if family.module is not None:
        table = modules.table_for(family.module, table, classifies=family.loss.classifies)
    objective = family.objective(network, table, rows)
    trained = Trained(family, network, n_held_out=sum(map(len, split.halves)))
    if isinstance(objective, PenalisedObjective):
        run = steering.start(trainer, objective, rng, trained.record)
    else:
        run = trainer.start(objective, network.parameters, rng)
    watch = _Watch(objective, split, trained)
    stops_early = bool(split.halves) and not family.checkpoints
    loss_at_start = objective.mean_loss(run.parameters, split.train[:256])
    loss_at_start += np.inf if family.keeps_last else objective.penalty_value(run.parameters)
    if stops_early:
        watch.check(0, run.parameters)
    show_inside(callbacks, Inside(trainer, objective, run, watch.curve))

    while run.epoch < trainer.epochs and not run.stop_reason:
        stop_if_cancelled()
        pause = min((at for at in family.checkpoints if at > run.epoch), default=trainer.epochs)
        if stops_early or (report and not (family.checkpoints or interval(callbacks))):
            pause = run.epoch + 1
        run.advance(pause)
        require_sound(trainer, run)
        if run.epoch == pause and split.halves:
            watch.check(run.epoch, run.parameters)
            if (
                stops_early
                and trainer.patience
                and run.epoch - watch.best_epoch >= trainer.patience
            ):
                run.stop_reason = f"no better on held-out rows for {trainer.patience} epochs"
        last = run.stop_reason or run.epoch == trainer.epochs
        done = 1.0 if last else run.position / trainer.epochs
        if report and report(done, run, watch.latest) and not last:
            run.stop_reason = "a callback asked"

    if not watch.best_epoch:  # Otherwise sound weights were kept, whatever happened afterwards.
        require_sound(trainer, run, max(loss_at_start, family.loss.of_guessing(network.n_outputs)))
    if not split.halves:
        watch.keep(run.epoch, run.parameters)
    elif run.epoch not in trained.checks:
        watch.check(run.epoch, run.parameters)
    trained.losses, trained.stop_reason = run.losses, run.stop_reason or LAST_EPOCH
    return trained
