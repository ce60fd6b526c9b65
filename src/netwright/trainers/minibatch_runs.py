"""A mini-batch rule at work: on a table, on the windows of a stream, or on recordings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.engine.kernels.descent import EpochTests, Steps, rule_address
from netwright.engine.kernels.loop import apply_rule
from netwright.engine.kernels.machine import buffer
from netwright.engine.kernels.random import new_state
from netwright.engine.objectives.blocks import BlockObjective
from netwright.engine.objectives.protocol import (
    Objective,
    SegmentedObjective,
)
from netwright.engine.objectives.rows import SLICE_WORK, EncodedData, RowObjective
from netwright.trainers.runs import Run, Tested
from netwright.trainers.sampling import RowSampler
from netwright.trainers.signs import signs_of

if TYPE_CHECKING:
    from netwright.trainers.minibatch import MiniBatchTrainer

_MIN_STEP_WORK = 2**14  # A step has a fixed cost, however small the network and the batch.
_MAX_RECORDED = 2**20  # Parameters that a slice keeps, over all the epochs that it tests.
_SEGMENT_STEPS = 64  # In one slice of training on recordings.
_LONGEST_GRADIENT = 5.0


@dataclass(frozen=True)
class RuleMemory:
    """What a rule has learnt beside the parameters, to carry on with other rows."""

    first: Floats
    second: Floats
    n_steps: int


class _RuleRun(Run):
    """The state of a rule: its memory, its schedule and its place in the epoch.

    `start` holds the parameters, and then any constants that the passes read from the same memory.
    An item is what a batch is made of: a row, or a segment of a recording.
    """

    def __init__(
        self, trainer: "MiniBatchTrainer", objective: Objective, start: Floats, n_items: int
    ) -> None:
        self._trainer, self._top_rate = trainer, trainer.top_rate(objective.layout)
        self._rule = rule_address(type(trainer).rule, objective.dtype)
        self._update = trainer.new_update(objective, start)
        super().__init__(self._update.parameters[: objective.size])
        self._batch = min(trainer.batch_size or n_items, n_items)
        self._per_epoch = -(-n_items // self._batch)
        self._n_steps, self._place = 0, 0  # Steps taken in all, and in this epoch.
        self._unfinished_loss = 0.0

    @property
    def position(self) -> float:
        return self.epoch + self._place / self._per_epoch

    @property
    def memory(self) -> RuleMemory:
        update = self._update
        return RuleMemory(update.first_memory.copy(), update.second_memory.copy(), self._n_steps)

    def resume(self, memory: RuleMemory) -> None:
        self._update.first_memory[:], self._update.second_memory[:] = memory.first, memory.second
        self._n_steps = memory.n_steps

    def _next_steps(self, until_epoch: int, most: int) -> Doubles:
        """For each step of the next slice, the fraction of training that is done by its middle."""
        start = self.epoch * self._per_epoch + self._place
        end = min(until_epoch * self._per_epoch, start + most)
        return (np.arange(start, end) + 0.5) / (max(self._trainer.epochs, 1) * self._per_epoch)

    def _count(self, n_steps: int) -> None:
        self._n_steps += n_steps
        self._place = (self._place + n_steps) % self._per_epoch


class MiniBatchRun(_RuleRun):
    """Steps over the rows of a table, a slice of them in each compiled call.

    On one window of a larger table, its epoch starts at `first_epoch` and lasts `epoch_length`.
    """

    def __init__(
        self,
        trainer: "MiniBatchTrainer",
        objective: RowObjective,
        parameters: Floats,
        rng: np.random.Generator,
        first_epoch: float = 0.0,
        epoch_length: float = 1.0,
    ) -> None:
        start = objective.with_constants(parameters)
        super().__init__(trainer, objective, start, len(objective.rows))
        self._objective, self._random = objective, new_state(rng)
        self._sampler = RowSampler(trainer, objective, rng)
        self._first_epoch, self._epoch_length = first_epoch, epoch_length
        self._signs = np.empty(0, objective.dtype)
        if (signs := signs_of(objective)) is not None:
            self._signs = buffer(objective.size, objective.dtype)
            self._signs[: objective.size] = signs
        self._halves = objective.rows[:0], objective.rows[:0]

    def test_each_epoch(self, first: Indices, second: Indices) -> bool:
        if not self._trainer.tests_within_slices or self._batch == 1 or self._objective.regulariser:
            return False
        self._halves = np.array(first, np.intp), np.array(second, np.intp)
        return True

    def advance(self, until_epoch: int) -> None:
        sampler = self._sampler
        if not self._place:
            sampler.add_weight_noise(self.parameters, self.epoch)
            self._order, self._table = sampler.rows(self.parameters), sampler.table(self.epoch)
            if not len(self._order):
                self.stop_reason = "every row is learnt"
                return
            self._per_epoch = -(-len(self._order) // self._batch)
        losses = self._descend(self.epoch + 1 if self._trainer.varies_rows else until_epoch)
        if losses and sampler.is_selective:  # The rows that were shown are not a fair sample.
            losses = [self._objective.value(self.parameters)]
        self.losses += losses

    def _descend(self, until_epoch: int) -> list[float]:
        """Run one slice, and return the mean loss of each epoch that it finishes."""
        trainer, objective = self._trainer, self._objective
        step_work = max(objective.row_work * (self._batch + 8), _MIN_STEP_WORK)
        is_tested = any(map(len, self._halves))
        if is_tested:
            until_epoch = min(until_epoch, self.epoch + 1 + _MAX_RECORDED // objective.size)
        done = self._next_steps(until_epoch, SLICE_WORK // step_work + 1)
        done = self._first_epoch / max(trainer.epochs, 1) + self._epoch_length * done
        sums = np.zeros((self._place + len(done)) // self._per_epoch + 1)
        sums[0] = self._unfinished_loss
        n_tested = len(sums) - 1 if is_tested else 0
        tested = Tested(
            np.empty((n_tested, 2)), np.empty((n_tested, objective.size), objective.dtype)
        )
        steps = Steps(
            rule=self._rule,
            taken=self._n_steps,
            place=self._place,
            rates=trainer.rates(self._top_rate, done),
            batch=self._batch,
            order=self._order,
            shuffles=self._sampler.shuffles,
            epoch_losses=sums,
            signs=self._signs,
            tests=EpochTests(*self._halves, *tested),
        )
        objective.descend(self._update, steps, self._random, self._table)
        self._count(len(done))
        self._unfinished_loss, self.tested = sums[-1], tested if n_tested else None
        return (sums[:-1] / len(self._order)).tolist()


def clipped(gradient: Doubles, longest: float = _LONGEST_GRADIENT) -> Doubles:
    """Gradients through time can explode in one batch (Pascanu et al. 2013)."""
    return gradient / max(float(np.sqrt(gradient @ gradient)) / longest, 1)


class SegmentRun(_RuleRun):
    """Truncated back-propagation through time, where a batch is some segments of recordings.

    Each starts from the state in which the one before it last ended. The gradient stops there, so
    the segments' length is that of the truncation.
    """

    def __init__(
        self,
        trainer: "MiniBatchTrainer",
        objective: SegmentedObjective,
        parameters: Floats,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(trainer, objective, parameters, objective.n_segments)
        self._objective, self._rng = objective, rng
        self._order = np.arange(objective.n_segments)

    def advance(self, until_epoch: int) -> None:
        objective, update = self._objective, self._update
        if not self._place and self._trainer.order == "shuffled":
            self._rng.shuffle(self._order)
        done = self._next_steps(self.epoch + 1, _SEGMENT_STEPS)
        for rate in self._trainer.rates(self._top_rate, done).tolist():
            batch = self._order[self._place * self._batch : (self._place + 1) * self._batch]
            loss, gradient = objective.batch_gradient(self.parameters, batch)
            update.gradient[: objective.size] = clipped(gradient)
            self._count(1)
            apply_rule(self._rule, update, rate, self._n_steps)
            self._unfinished_loss += loss
        if not self._place:
            self.losses.append(self._unfinished_loss / objective.n_scored)
            self._unfinished_loss = 0.0


class WindowedRun(Run):
    """Epochs over blocks: a run on each window of rows, with the memory of the one before."""

    def __init__(
        self,
        trainer: "MiniBatchTrainer",
        objective: BlockObjective,
        parameters: Floats,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(parameters.astype(objective.dtype))
        self._trainer, self._objective, self._rng = trainer, objective, rng
        self._windows: Iterator[EncodedData] = iter(())
        self._run: MiniBatchRun | None = None
        self._n_seen, self._n_showing, self._loss = 0, 0, 0.0

    @property
    def position(self) -> float:
        return self.epoch + self._n_seen / self._objective.n_rows

    def _next_run(self) -> MiniBatchRun:
        if not self._n_seen:
            self._windows = self._objective.blocks.windows(self._rng)
        window = self._objective.over(next(self._windows))
        self._n_showing = window.n_rows
        length = window.n_rows / self._objective.n_rows
        run = MiniBatchRun(self._trainer, window, self.parameters, self._rng, self.position, length)
        if self._run:
            run.resume(self._run.memory)
        return run

    def advance(self, until_epoch: int) -> None:
        run = self._run = self._run if self._run and not self._run.epoch else self._next_run()
        run.advance(1)
        self.parameters = run.parameters
        if run.epoch:
            self._n_seen += self._n_showing
            self._loss += run.losses[0] * self._n_showing
        if self._n_seen == self._objective.n_rows:
            self.losses.append(self._loss / self._n_seen)
            self._n_seen, self._loss = 0, 0.0
