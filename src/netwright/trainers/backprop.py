"""Back-propagation and its closest relatives."""

import math
from dataclasses import dataclass

from netwright.core.errors import NetwrightError
from netwright.core.networks.layers import UNITS, Dense
from netwright.core.options import require_choice, require_flag, require_number
from netwright.engine.kernels import descent, tricks
from netwright.engine.objectives.protocol import Capability
from netwright.engine.objectives.rows import RowObjective
from netwright.engine.program import GradientOverride
from netwright.trainers.minibatch import MiniBatchTrainer


@dataclass(kw_only=True, repr=False)
class Backprop(MiniBatchTrainer):
    """Back-propagation with plain gradient descent (Rumelhart, Hinton and Williams 1986).

    Δw = -η·g, where g is the mean gradient of a batch. `batch_size=1` is sequential (online) mode,
    and `batch_size=None` is batch mode. `MiniBatchTrainer` has the other settings.
    """

    name = "backprop"
    rule = descent.plain

    batch_size: int | None = 8
    epochs: int = 300
    patience: int | None = 50


@dataclass(kw_only=True, repr=False)
class Momentum(Backprop):
    """Gradient descent with momentum (Polyak 1964).

    Δw = -η·g + α·Δw′, where Δw′ is the previous step. On a steady slope, the effective rate grows
    to η/(1 - α).

    Parameters
    ----------
    momentum
        α.
    anneal_momentum
        Whether α falls in proportion to the learning rate.
    nesterov
        Whether to take the gradient at the point that the momentum is about to reach (Sutskever et
        al. 2013).
    """

    name = "momentum"
    rule = descent.momentum

    batch_size: int | None = 32
    momentum: float = 0.9
    anneal_momentum: bool = False
    nesterov: bool = False

    def check(self) -> None:
        super().check()
        require_number("momentum", self.momentum, 1, zero=True)
        require_flag("anneal_momentum", self.anneal_momentum)
        require_flag("nesterov", self.nesterov)
        if self.anneal_momentum and self.has_constant_rate:
            raise NetwrightError("anneal_momentum follows the rate, so set anneal or a schedule.")

    def safe_rate(self, fan_in: int) -> float:
        # Momentum adds up the noise of successive batches as well as their signal.
        calm = 0.1 * (self.batch_size or math.inf) * (1 - self.momentum)
        return super().safe_rate(fan_in) * min(calm, 1)

    def rule_settings(self, top_rate: float) -> list[float]:
        kept = [0, self.momentum / top_rate] if self.anneal_momentum else [self.momentum, 0]
        return [*kept, self.nesterov]


@dataclass(kw_only=True, repr=False)
class ChenMars(Backprop):
    """Back-propagation with a differential step size (Chen and Mars 1990).

    The output weights change by Δw = η·e·x, where e is the error, and the hidden layers take a
    tenth of the usual step. Leaving the activation's slope φ′ out of the output delta keeps
    saturated outputs learning, but makes the gradient inexact. Linear and softmax outputs have no
    φ′ to leave out.

    Parameters
    ----------
    hidden_pace
        The hidden layers' learning rate, as a fraction of η.
    hidden_signal
        What is propagated back to the hidden layers: "delta" for e·φ′, or "error" for e alone.
    """

    name = "chen-mars"
    method_needs = Capability.LAYERS

    batch_size: int | None = 4
    hidden_pace: float = 0.1
    hidden_signal: str = "delta"

    def check(self) -> None:
        super().check()
        require_number("hidden_pace", self.hidden_pace)
        require_choice("hidden_signal", self.hidden_signal, ("delta", "error"))
        if self.flat_spot:
            raise NetwrightError(
                'chen-mars is a cure for flat spots by itself. For flat_spot, use "backprop".'
            )

    def layer_multipliers(self, fan_ins: list[int]) -> list[float]:
        *hidden, output = super().layer_multipliers(fan_ins)
        return [*(self.hidden_pace * factor for factor in hidden), output]

    def adapted(self, objective: RowObjective) -> RowObjective:
        """The output weights learn from e in place of e·φ′, and so may the hidden ones."""
        last = len(objective.layers) - 1
        if not isinstance(objective.layers[last], UNITS):
            return objective  # Linear, softmax and cross-entropy outputs have that delta already.
        overrides = {last: GradientOverride(tricks.straight_through)}
        if self.hidden_signal == "delta" and isinstance(objective.layers[last - 1], Dense):
            overrides[last - 1] = GradientOverride(tricks.through_slopes_late)
        return objective.rerouted(overrides)
