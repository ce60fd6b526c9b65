"""What all mini-batch rules share: batches, shuffling, schedules and the compiled loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from netwright.base.errors import NetwrightError
from netwright.base.options import require_choice, require_count, require_number
from netwright.kernels.descent import Steps, rule_address
from netwright.kernels.machine import Floats
from netwright.kernels.random import new_state
from netwright.network.layers import Dense
from netwright.network.network import Network
from netwright.objectives.blocks import BlockObjective
from netwright.objectives.rows import SLICE_WORK, RowObjective, Table, Vector
from netwright.trainers.base import Trainer
from netwright.trainers.lessons import Lessons, Teaching
from netwright.trainers.runs import Run
from netwright.trainers.tricks import without_flat_spots

# The share of the full rate, by the share of training that is done.
SCHEDULES: dict[str, Callable[[Vector], Vector]] = {
    "constant": np.ones_like,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: 0.5 + 0.5 * np.cos(np.pi * done),
    "exponential": lambda done: 0.01**done,
}
_LEAST_STEP_WORK = 2**14  # A step has a fixed cost, however small the network and the batch.


@dataclass(kw_only=True, repr=False)
class MiniBatchTrainer(Trainer, Teaching):
    """A compiled update rule, applied after each batch of rows. `Teaching` has more settings.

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

    def rule_settings(self, top_rate: float) -> list[float]:
        return []

    def adapted(self, objective: RowObjective) -> RowObjective:
        """The objective with the method's own changes to the gradient."""
        return without_flat_spots(objective, self.flat_spot)

    def layer_paces(self, fan_ins: list[int]) -> list[float]:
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

    def rate_and_paces(self, network: Network) -> tuple[float, Vector]:
        """The top rate, and each parameter's multiple of it."""
        dense = [(n_in, at) for layer, n_in, at in network.placed() if isinstance(layer, Dense)]
        paces, limits = np.full(len(network.weights), float(self.feature_pace)), []
        for (n_in, place), pace in zip(dense, self.layer_paces([n for n, _ in dense]), strict=True):
            paces[place] = pace
            limits += [self.safe_rate(n_in) / pace] if pace else []
        rate = min(limits, default=0.1) if self.learning_rate == "auto" else self.learning_rate
        return rate, network.per_parameter(paces)

    def rates(self, top_rate: float, done: Vector) -> Vector:
        rates = top_rate * SCHEDULES[self.schedule](done)
        if self.anneal:
            rates /= 1 + done * self.epochs / self.anneal
        return rates * np.minimum(done / self.warmup, 1) if self.warmup else rates

    def begin(self, objective: RowObjective, parameters: Floats, rng: np.random.Generator) -> Run:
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


class MiniBatchRun(Run):
    def __init__(
        self,
        trainer: MiniBatchTrainer,
        objective: RowObjective,
        parameters: Floats,
        rng: np.random.Generator,
        span: tuple[float, float] = (0.0, 1.0),  # Where it starts, and how long an epoch is.
    ) -> None:
        self._span = span
        self._trainer, self._objective, self._random = trainer, objective, new_state(rng)
        self._top_rate, paces = trainer.rate_and_paces(objective.network)
        settings = np.array(trainer.rule_settings(self._top_rate), np.float64)
        self._update = objective.new_update(parameters, paces, settings)
        super().__init__(self._update.parameters[: objective.size])
        self._lessons = Lessons(trainer, objective, rng)
        self._batch = int(min(trainer.batch_size or np.inf, len(objective.rows)))
        self._n_steps, self._place, self._per_epoch = 0, 0, 1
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

    def advance(self, until_epoch: int) -> None:
        lessons = self._lessons
        if not self._place:
            lessons.shake(self.parameters, self.epoch)
            self._order, self._table = lessons.rows(self.parameters), lessons.table(self.epoch)
            if not len(self._order):
                self.stop_reason = "every row is learnt"
                return
            self._per_epoch = -(-len(self._order) // self._batch)
        losses = self._descend(self.epoch + 1 if lessons.vary else until_epoch)
        if losses and lessons.is_selective:  # The rows that were shown are not a fair sample.
            losses = [self._objective.value(self.parameters)]
        self.losses += losses

    def _descend(self, until_epoch: int) -> list[float]:
        """Run one slice, and return the mean loss of each epoch that it finishes."""
        trainer, objective, per_epoch = self._trainer, self._objective, self._per_epoch
        step_work = max(objective.row_work * (self._batch + 8), _LEAST_STEP_WORK)
        start = self.epoch * per_epoch + self._place
        end = min(until_epoch * per_epoch, start + SLICE_WORK // step_work + 1)
        done = (np.arange(start, end) + 0.5) / (max(trainer.epochs, 1) * per_epoch)
        done = self._span[0] / max(trainer.epochs, 1) + self._span[1] * done
        sums = np.zeros(end // per_epoch - self.epoch + 1)
        sums[0] = self._unfinished_loss
        steps = Steps(
            rule=rule_address(type(trainer).rule, objective.dtype),
            taken=self._n_steps,
            place=self._place,
            rates=trainer.rates(self._top_rate, done),
            batch=self._batch,
            order=self._order,
            shuffles=self._lessons.shuffles,
            epoch_losses=sums,
        )
        objective.descend(self._update, steps, self._random, self._table)
        self._n_steps, self._place = self._n_steps + end - start, end % per_epoch
        self._unfinished_loss = sums[-1]
        return (sums[:-1] / len(self._order)).tolist()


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
        self._windows: Iterator[Table] = iter(())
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
        span = self.position, window.n_rows / self._objective.n_rows
        run = MiniBatchRun(self._trainer, window, self.parameters, self._rng, span)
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
