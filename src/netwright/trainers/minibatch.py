"""The settings that all mini-batch rules share: batches, rates and schedules."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from netwright.core.arrays import Doubles, Floats
from netwright.core.errors import NetwrightError
from netwright.core.networks.layers import Dense
from netwright.core.options import require_choice, require_count, require_number
from netwright.engine.kernels.descent import STRETCH, Update
from netwright.engine.kernels.machine import buffer
from netwright.engine.objectives.blocks import BlockObjective
from netwright.engine.objectives.protocol import (
    MAX_STREAMED_BATCH,
    ONE_BATCH,
    Capability,
    Layered,
    Need,
    Objective,
    Offer,
    SegmentedObjective,
)
from netwright.engine.objectives.rows import RowObjective
from netwright.trainers.base import Trainer
from netwright.trainers.minibatch_runs import MiniBatchRun, RuleMemory, SegmentRun, WindowedRun
from netwright.trainers.runs import Run
from netwright.trainers.sampling import SamplingOptions

# The share of the full rate, by the share of training that is done.
SCHEDULES: dict[str, Callable[[Doubles], Doubles]] = {
    "constant": np.ones_like,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: 0.5 + 0.5 * np.cos(np.pi * done),
    "exponential": lambda done: 0.01**done,
}


@dataclass(kw_only=True, repr=False)
class MiniBatchTrainer(Trainer, SamplingOptions):
    """The base class of the rules that update the weights after each mini-batch.

    `Trainer` and `SamplingOptions` have more settings.

    Parameters
    ----------
    learning_rate
        The learning rate at the peak of the schedule. "auto" keeps each layer's rate below
        1/fan-in, which is stable while the activations are of about unit size.
    batch_size
        The number of rows in each step. 1 is sequential mode, and None uses all rows. An epoch's
        last batch may be smaller.
    schedule
        "constant"; "linear" or "cosine", which fall to zero; or "exponential", which falls to 1%.
    anneal
        τ in a further factor of 1/(1 + t/τ) on the rate, after t whole epochs (Darken and Moody
        1991).
    warmup
        The fraction of training over which the rate first rises from zero.
    layer_rates
        A factor on the rate for each dense layer, or "fan-in" for 1/√fan-in.
    feature_pace
        A factor on the rate for the layers that are not dense, such as slopes and periodic
        features.
    flat_spot
        A constant that is added to the derivative of every activation (Fahlman 1988). It makes the
        gradient inexact.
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
        if self.validate_every > 1:
            return False
        # The compiled loop would test on the noisy rows, or with its kernels for a single row.
        return not (self.varies_rows or self.batch_size == 1 or self.has_stop_rule or self.after)

    def setting_needs(self) -> Iterator[Need]:
        yield from super().setting_needs()
        yield from self.sampling_needs(self.name)
        if self.flat_spot:
            yield Need(Capability.LAYERS, self.name, "flat_spot")
        if not self.has_constant_rate:
            yield Need(Capability.KNOWN_LENGTH, self.name, "a rate that changes")
        if self.batch_size is None or self.batch_size > MAX_STREAMED_BATCH:
            setting = f"a batch_size above {MAX_STREAMED_BATCH:,}"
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
        """The rate of each step, given the share of training that is done by its middle."""
        rates = top_rate * SCHEDULES[self.schedule](done)
        if self.anneal:
            rates /= 1 + np.floor(done * self.epochs) / self.anneal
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
            return SegmentRun(self, objective, parameters, rng)
        objective = self.adapted(objective)
        if isinstance(objective, BlockObjective):
            return WindowedRun(self, objective, parameters, rng)
        return MiniBatchRun(self, objective, parameters, rng)


def parameter_groups(multipliers: Doubles, decayed: np.ndarray) -> np.ndarray:
    """Runs of neighbouring parameters that learn alike, as the rules' kernels take them."""
    changes = (multipliers[1:] != multipliers[:-1]) | (decayed[1:] != decayed[:-1])
    edges = itertools.pairwise([0, *(np.flatnonzero(changes) + 1), len(multipliers)])
    groups = [(start, end, multipliers[start], decayed[start]) for start, end in edges]
    return np.array(groups, STRETCH)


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
