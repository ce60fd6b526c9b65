"""Adam."""

from dataclasses import dataclass

from netwright.core.options import require_number
from netwright.engine.kernels import descent
from netwright.trainers.minibatch import MiniBatchTrainer


@dataclass(kw_only=True, repr=False)
class Adam(MiniBatchTrainer):
    """Adam (Kingma and Ba 2015): the usual choice for large tables and wide networks.

    Δw = -η·(m̂/(√v̂ + ε) + decay·w), where m̂ and v̂ are bias-corrected running means of the
    gradient g and of g². `MiniBatchTrainer` has the other settings.

    Parameters
    ----------
    learning_rate
        η. "auto" is 0.2 divided by the largest fan-in, kept between 0.001 and 0.01.
    beta1, beta2
        The fractions of the running means m and v that each step keeps.
    epsilon
        ε, which keeps the denominator above zero.
    decay
        Decoupled weight decay (Loshchilov and Hutter 2019). It does not apply to biases.
    """

    name = "adam"
    rule = descent.adam

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    decay: float = 0.0

    def check(self) -> None:
        super().check()
        require_number("beta1", self.beta1, 1, zero=True)
        require_number("beta2", self.beta2, 1, zero=True)
        require_number("epsilon", self.epsilon)
        require_number("decay", self.decay, zero=True)

    def safe_rate(self, fan_in: int) -> float:
        # Every weight moves by about the rate, so a unit's input moves fan-in times as far.
        return min(max(0.2 / fan_in, 1e-3), 1e-2)

    def rule_settings(self, top_rate: float) -> list[float]:
        return [self.beta1, self.beta2, self.epsilon, self.decay]
