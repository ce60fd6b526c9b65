"""Batch back-propagation that also tunes the slope λ in y = φ(λv).

A slope only multiplies the weights that feed its unit. So these trainers keep the two apart while
they work, hand out the products, and leave an ordinary network.
"""

from dataclasses import dataclass

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import NetwrightError
from netwright.core.networks.layers import UNITS, Dense
from netwright.core.options import require_flag, require_number
from netwright.engine.objectives.protocol import Capability, Objective
from netwright.engine.objectives.rows import RowObjective, as_rows
from netwright.trainers.base import FULL_BATCH
from netwright.trainers.per_weight import MAX_RATE, MIN_RATE, BatchRule, Reached, RuleSteps

_SLIGHT_CHANGE = 0.01  # In the loss: anything larger counts fully as a fall or a rise.
# The loss fell, stayed or rose (rows), and that trend itself fell, stayed or rose (columns).
_RATE_FACTORS = np.array([[1.05, 1.05, 1.0], [1.1, 1.1, 1.0], [0.8, 0.7, 0.5]])
_SLOPE_FACTORS = np.array([1.01, 0.99, 1.0])


def _units_fed(objective: RowObjective) -> Indices:
    """For each parameter, the number from 1 of the curved unit that it feeds, or else 0."""
    network = objective.network
    units, count = np.zeros(len(network.weights), np.intp), 0
    for (layer, width, place), after in zip(network.placed(), objective.layers[1:], strict=False):
        if isinstance(layer, Dense) and isinstance(after, UNITS):
            units[place] = np.tile(count + 1 + np.arange(layer.width), width + 1)
            count += layer.width
    return network.per_parameter(units)


@dataclass(kw_only=True, repr=False)
class _SlopeTrainer(BatchRule):
    method_needs = FULL_BATCH | Capability.LAYERS

    learning_rate: float = 0.1
    epochs: int = 3000
    patience: int | None = 300

    def check(self) -> None:
        super().check()
        require_number("learning_rate", self.learning_rate)


@dataclass(kw_only=True, repr=False)
class AdaptiveSlope(_SlopeTrainer):
    """Back-propagation that also learns each unit's slope λ in y = φ(λv).

    Δw = -η·∂E/∂w and Δλ = -ρ·∂E/∂λ, with each λ kept between 0.1 and 10 (after Kruschke and
    Movellan 1991).

    Parameters
    ----------
    learning_rate, slope_rate
        η and ρ.
    """

    name = "adaptive-slope"

    slope_rate: float = 0.1

    def check(self) -> None:
        super().check()
        require_number("slope_rate", self.slope_rate, zero=True)

    def steps(self, objective: Objective, at: Reached) -> RuleSteps:
        units = _units_fed(as_rows(objective))
        if not units.any():
            raise NetwrightError("A linear network has no slopes to adapt. Use `trainer=delta`.")
        slopes = np.ones(units.max() + 1)
        while True:
            weights = at.parameters / slopes[units]
            by_slope = np.bincount(units, at.gradient * weights)
            weights -= self.learning_rate * slopes[units] * at.gradient
            change = (slopes - self.slope_rate * by_slope).clip(0.1, 10) - slopes
            change[0] = 0
            at = yield (slopes + change)[units] * weights - at.parameters
            slopes += at.taken * change


def _memberships(change: float) -> Doubles:
    """How far a change is negative, zero and positive."""
    size = min(max(change / _SLIGHT_CHANGE, -1.0), 1.0)
    return np.array([max(-size, 0.0), 1 - abs(size), max(size, 0.0)])


def fuzzy_factors(change: float, trend: float) -> tuple[float, float]:
    """Factors on the rate and the slope, from the loss's relative change and the change in that."""
    degrees = _memberships(change)
    return float(degrees @ _RATE_FACTORS @ _memberships(trend)), float(degrees @ _SLOPE_FACTORS)


@dataclass(kw_only=True, repr=False)
class Fuzzy(_SlopeTrainer):
    """Back-propagation under fuzzy control (after Arabshahi et al. 1992).

    Δw = -η·g. Fuzzy rules on the loss adjust η, and one slope λ that all units share. The rate
    grows while the loss falls or stalls, and is cut when it rises. The slope grows while the loss
    falls and shrinks when it stalls, staying between 0.5 and 2. A change of slope that would raise
    the loss is skipped, since near a minimum it would undo the fit.

    Parameters
    ----------
    learning_rate
        The initial η.
    adapt_slope
        If False, only the learning rate is adjusted.
    """

    name = "fuzzy"

    adapt_slope: bool = True

    def check(self) -> None:
        super().check()
        require_flag("adapt_slope", self.adapt_slope)

    def steps(self, objective: Objective, at: Reached) -> RuleSteps:
        is_sloped = (_units_fed(as_rows(objective)) > 0) & self.adapt_slope
        rate, slope, next_slope, change = self.learning_rate, 1.0, 1.0, 0.0
        while True:
            steepening = (next_slope / slope - 1) * is_sloped * at.parameters
            if steepening.any() and not objective.value(at.parameters + steepening) <= at.value:
                steepening, next_slope = np.zeros_like(steepening), slope
            rates = np.where(is_sloped, rate * slope * next_slope, rate)
            earlier_value, earlier_change = at.value, change
            at = yield steepening - rates * at.gradient
            slope += at.taken * (next_slope - slope)
            change = at.value / earlier_value - 1
            rate_factor, slope_factor = fuzzy_factors(change, change - earlier_change)
            rate = min(max(at.taken * rate * rate_factor, MIN_RATE), MAX_RATE)
            next_slope = min(max(slope * slope_factor, 0.5), 2.0)
