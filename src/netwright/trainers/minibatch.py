"""What all mini-batch rules share: batches, shuffling, schedules and the compiled loop."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.networks.layers import Dense
from netwright.core.options import require_choice, require_count, require_number
from netwright.engine.kernels.descent import STRETCH, EpochTests, Steps, Update, rule_address
from netwright.engine.kernels.loop import apply_rule
from netwright.engine.kernels.machine import buffer
from netwright.engine.kernels.random import new_state
from netwright.engine.objectives.blocks import BlockObjective
from netwright.engine.objectives.protocol import (
    MOST_STREAMED_BATCH,
    ONE_BATCH,
    Capability,
    Layered,
    Need,
    Objective,
    Offer,
    SegmentedObjective,
)
from netwright.engine.objectives.rows import SLICE_WORK, EncodedData, RowObjective
from netwright.trainers.base import Trainer
from netwright.trainers.runs import Run, Tested
from netwright.trainers.sampling import RowSampler, SamplingOptions
from netwright.trainers.signs import signs_of

# The share of the full rate, by the share of training that is done.
SCHEDULES: dict[str, Callable[[Doubles], Doubles]] = {
    "constant": np.ones_like,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: 0.5 + 0.5 * np.cos(np.pi * done),
    "exponential": lambda done: 0.01**done,
}
_LEAST_STEP_WORK = 2**14  # A step has a fixed cost, however small the network and the batch.
_MAX_RECORDED = 2**20  # Parameters that a slice keeps, over all the epochs that it tests.
_SEGMENT_STEPS = 64  # In one slice of training on recordings.
_LONGEST_GRADIENT = 5.0


@dataclass(kw_only=True, repr=False)
class MiniBatchTrainer(Trainer, SamplingOptions):
    """A compiled update rule, applied after each batch. `SamplingOptions` has more settings.

    Parameters
    ----------
    learning_rate : the rate at the top of the schedule. "auto" keeps each layer's below 1/fan-in,
        which is stable while the signals are of about unit size.
    batch_size : rows in a step; 1 is sequential mode, and None takes all. An epoch's last batch
        may be smaller.
    schedule : "constant", "linear" or "cosine" down to zero, or "exponential" down to 1%.
    anneal : τ in a further factor 1/(1 + epoch/τ) (Darken and Moody 1991).
    warmup : the share of training over which the rate first rises from zero.
    layer_rates : a factor on the rate for each dense layer, or "fan-in" for 1/√fan-in.
    feature_pace : how many times faster slopes and periodic features learn than dense layers.
    flat_spot : added to every unit's slope (Fahlman 1988), which makes the gradient inexact.
    """

    rule: ClassVar[Callable[..., None]]
    uses_batches = keeps_signs = True
    remembers_losses = False
    if_diverged = "Lower learning_rate."

    learning_rate: float | Literal["auto"] = "auto"
    batch_size: int | None = 32
    epochs: int = 200
    schedule: str = "constant"
    anneal: float | None = None
    warmup: float = 0.0
    layer_rates: Sequence[float] | Literal["fan-in"] | None = None
    feature_pace: float = 1.0
    flat_spot: float = 0.0
    patience: int | None = 30
    precision: str = "float32"

    def check(self) -> None:
        super().check()
        if self.learning_rate != "auto":
            require_number("learning_rate", self.learning_rate)
        if self.batch_size is not None:
            require_count("batch_size", self.batch_size)
        require_choice("schedule", self.schedule, SCHEDULES)
        if self.anneal is not None:
            require_number("anneal", self.anneal)
        require_number("warmup", self.warmup, 1, zero=True)
        require_number("feature_pace", self.feature_pace, zero=True)
        require_number("flat_spot", self.flat_spot, zero=True)
        if isinstance(self.layer_rates, tuple | list):
            for factor in self.layer_rates:
                require_number("Each of layer_rates", factor, zero=True)
        elif self.layer_rates is not None:
            require_choice("layer_rates, unless numbers in brackets,", self.layer_rates, ["fan-in"])

    @property
    def has_constant_rate(self) -> bool:
        return self.schedule == "constant" and not (self.warmup or self.anneal)

    @property
    def tests_within_slices(self) -> bool:
        # The compiled loop would test on the noisy rows, or with its kernels for a single row.
        return not (self.varies_rows or self.batch_size == 1 or self.has_stop_rule or self.after)

    def setting_needs(self) -> Iterator[Need]:
        yield from super().setting_needs()
        yield from self.sampling_needs(self.name)
        if self.flat_spot:
            yield Need(Capability.LAYERS, self.name, "flat_spot")
        if not self.has_constant_rate:
            yield Need(Capability.KNOWN_LENGTH, self.name, "a rate that changes")
        if self.batch_size is None or self.batch_size > MOST_STREAMED_BATCH:
            setting = f"a batch_size above {MOST_STREAMED_BATCH:,}"
            yield Need(Capability.LARGE_BATCHES, self.name, setting)

    def rule_settings(self, top_rate: float) -> list[float]:
        return []

    def adapted(self, objective: RowObjective) -> RowObjective:
        """A table's objective with the method's own changes to the gradient."""
        return objective.without_flat_spots(self.flat_spot) if self.flat_spot else objective

    def layer_multipliers(self, fan_ins: list[int]) -> list[float]:
        if self.layer_rates is None:
            return [1.0] * len(fan_ins)
        if self.layer_rates == "fan-in":
            return [fan_in**-0.5 for fan_in in fan_ins]
        if len(self.layer_rates) != len(fan_ins):
            raise NetwrightError(
                f"layer_rates needs a number for each of this network's {len(fan_ins)} layers, "
                f"the output layer included, not {self.layer_rates!r}."
            )
        return list(self.layer_rates)

    def safe_rate(self, fan_in: int) -> float:
        return min(0.1, 1 / (fan_in + 1))

    def _dense_layers(self, layout: Layered) -> list[tuple[int, slice, float]]:
        """Each one's fan-in, the place of its weights, and its multiple of the rate."""
        dense = [(n_in, at) for layer, n_in, at in layout.placed() if isinstance(layer, Dense)]
        multipliers = self.layer_multipliers([n_in for n_in, _ in dense])
        return [(*each, factor) for each, factor in zip(dense, multipliers, strict=True)]

    def top_rate(self, layout: Layered) -> float:
        """The learning rate at the top of the schedule."""
        if self.learning_rate != "auto":
            return self.learning_rate
        layers = self._dense_layers(layout)
        limits = [self.safe_rate(n_in) / factor for n_in, _, factor in layers if factor]
        return min(limits, default=0.1)

    def rate_multipliers(self, layout: Layered) -> Doubles:
        """Each parameter's multiple of the learning rate."""
        multipliers = np.full(len(layout.weights), float(self.feature_pace))
        for _, place, factor in self._dense_layers(layout):
            multipliers[place] = factor
        return layout.per_parameter(multipliers)

    def rates(self, top_rate: float, done: Doubles) -> Doubles:
        rates = top_rate * SCHEDULES[self.schedule](done)
        if self.anneal:
            rates /= 1 + done * self.epochs / self.anneal
        return rates * np.minimum(done / self.warmup, 1) if self.warmup else rates

    def new_update(self, objective: Objective, start: Floats) -> Update:
        """The memory that the rule works in, with these parameters."""
        groups = parameter_groups(self.rate_multipliers(objective.layout), objective.decayed)
        settings = np.array(self.rule_settings(self.top_rate(objective.layout)), np.float64)
        live, gradient, first, second = (buffer(len(start), objective.dtype) for _ in range(4))
        live[: len(start)] = start
        return Update(live, gradient, first, second, groups, settings)

    def begin(self, objective: Objective, parameters: Floats, rng: np.random.Generator) -> Run:
        if not isinstance(objective, RowObjective):
            assert isinstance(objective, SegmentedObjective)
            return _SegmentRun(self, objective, parameters, rng)
        objective = self.adapted(objective)
        if isinstance(objective, BlockObjective):
            return _WindowedRun(self, objective, parameters, rng)
        return MiniBatchRun(self, objective, parameters, rng)


@dataclass(frozen=True)
class RuleMemory:
    """What a rule has learnt beside the parameters, to carry on with other rows."""

    first: Floats
    second: Floats
    n_steps: int


def parameter_groups(multipliers: Doubles, decayed: np.ndarray) -> np.ndarray:
    """Runs of neighbouring parameters that learn alike, as the rules' kernels take them."""
    changes = (multipliers[1:] != multipliers[:-1]) | (decayed[1:] != decayed[:-1])
    edges = itertools.pairwise([0, *(np.flatnonzero(changes) + 1), len(multipliers)])
    groups = [(start, end, multipliers[start], decayed[start]) for start, end in edges]
    return np.array(groups, STRETCH)


class _RuleRun(Run):
    """The state of a rule: its memory, its schedule and its place in the epoch.

    `start` holds the parameters, and then any constants that the passes read from the same memory.
    An item is what a batch is made of: a row, or a segment of a recording.
    """

    def __init__(
        self, trainer: MiniBatchTrainer, objective: Objective, start: Floats, n_items: int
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
        trainer: MiniBatchTrainer,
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
        step_work = max(objective.row_work * (self._batch + 8), _LEAST_STEP_WORK)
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


def resumed(
    trainer: Trainer,
    objective: RowObjective,
    parameters: Floats,
    rng: np.random.Generator,
    memory: RuleMemory | None = None,
) -> MiniBatchRun:
    """A run on one batch of a stream, which goes on from the rule's memory of earlier batches."""
    trainer.require(Offer(*ONE_BATCH.limits, *objective.offers.limits))
    assert isinstance(trainer, MiniBatchTrainer)  # All others need to know the run's length.
    run = MiniBatchRun(trainer, trainer.adapted(objective), parameters, rng)
    if memory:
        run.resume(memory)
    return run


def clipped(gradient: Doubles, longest: float = _LONGEST_GRADIENT) -> Doubles:
    """Gradients through time can explode in one batch (Pascanu et al. 2013)."""
    return gradient / max(float(np.sqrt(gradient @ gradient)) / longest, 1)


class _SegmentRun(_RuleRun):
    """Truncated back-propagation through time, where a batch is some segments of recordings.

    Each starts from the state in which the one before it last ended. The gradient stops there, so
    the segments' length is that of the truncation.
    """

    def __init__(
        self,
        trainer: MiniBatchTrainer,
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


class _WindowedRun(Run):
    """Epochs over blocks: a run on each window of rows, with the memory of the one before."""

    def __init__(
        self,
        trainer: MiniBatchTrainer,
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
