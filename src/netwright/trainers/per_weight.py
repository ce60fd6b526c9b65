"""Batch rules in which every weight finds its own step size. A prime marks the previous epoch."""

from abc import abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.errors import NetwrightError
from netwright.core.options import require_number
from netwright.engine.objectives.protocol import Capability, Need, Objective
from netwright.engine.objectives.rows import as_rows
from netwright.trainers.base import FULL_BATCH, FullBatchTrainer
from netwright.trainers.runs import Iterates


class Reached(NamedTuple):
    """Where a step led, and the share of it that was taken."""

    parameters: Doubles
    value: float
    gradient: Doubles
    taken: float = 1.0


RuleSteps = Generator[Doubles, Reached, None]
MIN_RATE, MAX_RATE = 1e-6, 10.0
_MIN_STEP, _MAX_HALVINGS = 1e-8, 30


@dataclass(kw_only=True, repr=False)
class BatchRule(FullBatchTrainer):
    """The base class of the rules that take one step an epoch, from the gradient over all rows.

    Parameters
    ----------
    max_rise
        A step that raises the loss by more than this fraction is halved until it does not, and the
        rule's rates are halved with it. None accepts every step, as the textbook rule does.
    flat_spot
        A constant that is added to the derivative of every activation (Fahlman 1988). It makes the
        gradient inexact.
    """

    method_needs = FULL_BATCH
    if_diverged = "Lower learning_rate, or set max_rise=0.04."

    epochs: int = 1000
    max_rise: float | None = 0.04
    flat_spot: float = 0.0
    patience: int | None = 100
    precision: str = "float32"

    def check(self) -> None:
        super().check()
        require_number("flat_spot", self.flat_spot, zero=True)
        if self.max_rise is not None:
            require_number("max_rise", self.max_rise, zero=True)

    def setting_needs(self) -> Iterator[Need]:
        yield from super().setting_needs()
        if self.flat_spot:
            yield Need(Capability.LAYERS, self.name, "flat_spot")

    @abstractmethod
    def steps(self, objective: Objective, at: Reached) -> RuleSteps:
        """Yield each step, and be told where it led."""

    def iterates(self, objective: Objective, parameters: Doubles) -> Iterates:
        if self.flat_spot:
            objective = as_rows(objective).without_flat_spots(self.flat_spot)
        at = Reached(parameters, *objective.value_and_gradient(parameters))
        steps = self.steps(objective, at)
        step = next(steps)
        while at.value != 0:
            for halvings in range(_MAX_HALVINGS):
                trial = at.parameters + step
                value, gradient = objective.value_and_gradient(trial)
                if self.max_rise is None or value <= at.value * (1 + self.max_rise):
                    at = Reached(trial, value, gradient, 0.5**halvings)
                    break
                step = step / 2
            else:
                return "no step lowers the loss"
            yield at.parameters, at.value
            step = steps.send(at)
        return "the loss vanished"


@dataclass(kw_only=True, repr=False)
class DeltaDelta(BatchRule):
    """The delta-delta rule, with a learning rate for each weight (Jacobs 1988).

    Δw = -η·g, and each weight's η grows by γ·g·g′, where g′ is the previous epoch's gradient.

    Parameters
    ----------
    learning_rate
        The initial η of every weight.
    gain
        γ.
    """

    name = "delta-delta"

    learning_rate: float = 0.1
    gain: float = 1.0
    epochs: int = 3000
    patience: int | None = 300

    def check(self) -> None:
        super().check()
        require_number("learning_rate", self.learning_rate)
        require_number("gain", self.gain, zero=True)

    def steps(self, objective: Objective, at: Reached) -> RuleSteps:
        gradient = at.gradient
        rates = np.full_like(gradient, self.learning_rate)
        while True:
            earlier = gradient
            *_, gradient, taken = yield -rates * gradient
            rates = (taken * rates + self.gain * gradient * earlier).clip(MIN_RATE, MAX_RATE)


@dataclass(kw_only=True, repr=False)
class DeltaBarDelta(BatchRule):
    """The delta-bar-delta rule, with a learning rate for each weight (Jacobs 1988).

    Δw = -η·g. Each η grows by κ if g has the same sign as its running mean ḡ, and shrinks by a
    fraction β if it has the other sign. The mean is ḡ = (1 - θ)·g + θ·ḡ′.

    Parameters
    ----------
    learning_rate
        The initial η of every weight.
    increase, decrease, smoothing
        κ, β and θ.
    """

    name = "delta-bar-delta"

    learning_rate: float = 0.1
    increase: float = 0.01
    decrease: float = 0.2
    smoothing: float = 0.7

    def check(self) -> None:
        super().check()
        require_number("learning_rate", self.learning_rate)
        require_number("increase", self.increase, zero=True)
        require_number("decrease", self.decrease, 1, zero=True)
        require_number("smoothing", self.smoothing, 1, zero=True)

    def steps(self, objective: Objective, at: Reached) -> RuleSteps:
        gradient = at.gradient
        rates, mean = np.full_like(gradient, self.learning_rate), np.zeros_like(gradient)
        while True:
            mean = (1 - self.smoothing) * gradient + self.smoothing * mean
            *_, gradient, taken = yield -rates * gradient
            agreement, rates = gradient * mean, taken * rates
            rates += self.increase * (agreement > 0) - self.decrease * rates * (agreement < 0)


@dataclass(kw_only=True, repr=False)
class Quickprop(BatchRule):
    """Quickprop, which jumps to the minimum of a parabola fitted along each weight (Fahlman 1988).

    Δw = Δw′·g/(g′ - g), where a prime marks the previous epoch. The factor on Δw′ is at most μ in
    size, and is μ if the gradient has not shrunk. Unless the last step overshot, -η·g is added.

    Parameters
    ----------
    learning_rate, max_growth
        η and μ.
    """

    name = "quickprop"

    learning_rate: float = 0.1
    max_growth: float = 1.75

    def check(self) -> None:
        super().check()
        require_number("learning_rate", self.learning_rate)
        require_number("max_growth", self.max_growth)

    def steps(self, objective: Objective, at: Reached) -> RuleSteps:
        gradient = at.gradient
        step, most = -self.learning_rate * gradient, self.max_growth
        while True:
            earlier = gradient
            *_, gradient, taken = yield step
            easing = earlier - gradient
            factors = np.full_like(gradient, most)
            np.divide(gradient, easing, out=factors, where=easing * earlier > 0)
            push = self.learning_rate * gradient * (gradient * step <= 0)
            step = taken * step * np.minimum(np.maximum(factors, -most), most) - push


@dataclass(kw_only=True, repr=False)
class Rprop(BatchRule):
    """Resilient propagation, which uses only the gradient's sign (Riedmiller and Braun 1993).

    Δw = -Δ·sign(g). Each weight's step size Δ is multiplied by η⁺ while g keeps its sign, and by η⁻
    when the sign changes. This is the variant iRprop⁻ (Igel and Hüsken 2000), in which a weight
    rests for one epoch after a change of sign.

    Parameters
    ----------
    first_step, max_step
        The initial Δ, and the largest allowed.
    increase, decrease
        η⁺ and η⁻.
    """

    name = "rprop"
    if_diverged = "Lower max_step, or set max_rise=0.04."

    first_step: float = 0.01
    max_step: float = 1.0
    increase: float = 1.2
    decrease: float = 0.5
    max_rise: float | None = None

    def check(self) -> None:
        super().check()
        require_number("max_step", self.max_step)
        require_number("first_step", self.first_step)
        require_number("increase", self.increase)
        require_number("decrease", self.decrease, 1)
        if self.increase < 1 or self.first_step > self.max_step:
            raise NetwrightError("rprop needs increase ≥ 1, and first_step ≤ max_step.")

    def steps(self, objective: Objective, at: Reached) -> RuleSteps:
        gradient = at.gradient
        sizes, signs = np.full_like(gradient, self.first_step), np.sign(gradient)
        while True:
            *_, gradient, taken = yield -sizes * signs
            earlier, signs = signs, np.sign(gradient)
            agreement = (earlier * signs).astype(np.int8)
            sizes *= np.array([taken, taken * self.increase, taken * self.decrease])[agreement]
            sizes = np.minimum(np.maximum(sizes, _MIN_STEP), self.max_step)
            signs *= agreement >= 0
