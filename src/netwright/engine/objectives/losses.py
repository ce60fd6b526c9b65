"""Loss functions: the error of one row's outputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from netwright.core.arrays import Doubles, Floats
from netwright.core.errors import DataError, NetwrightError
from netwright.core.metrics import log_softmax, mean_of_measured, softmax
from netwright.core.networks.layers import Activation, Layer
from netwright.core.options import require_between, require_choice, require_number
from netwright.engine.kernels import losses
from netwright.engine.kernels.frames import Kernels


@dataclass(frozen=True)
class Loss:
    """The defaults suit a loss that sets each output against a target of its own."""

    classifies: ClassVar[bool] = False  # Whether a table's targets are class numbers.
    # Whether it can train and judge networks of any kind, as the automatic recipe needs. If so, it
    # has `row_errors` and `derivatives`. The classical losses suit only their own output units.
    suits_any_network: ClassVar[bool] = False

    @property
    def output(self) -> Activation | None:
        """The inverse link function, which every network ends in. None if there is no link."""
        return None

    @property
    def aims_at_mean(self) -> bool:
        """Whether the best prediction under this loss is the mean of the target."""
        return False

    @property
    def is_quadratic(self) -> bool:
        return False

    @property
    def kernels(self) -> Kernels:
        raise TypeError(f"{type(self).__name__} names no kernels for its value and curvature.")

    @property
    def setting(self) -> float:
        """The one number, beside the sizes, that the kernels are told."""
        return 0.0

    @property
    def constants(self) -> Floats | None:
        """The weights, which never change, of any layers that `chain` appends."""
        return None

    def chain(self, layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        """What runs ahead of the kernels, for a network of these layers."""
        return layers

    def desired(self, targets: Floats, n_outputs: int) -> Floats:
        """What the kernels are given, for a table with these targets."""
        return targets

    def n_targets(self, n_outputs: int) -> int:
        return 1 if self.classifies else n_outputs

    def of_guessing(self, n_outputs: int) -> float:
        """About what a model that has learnt nothing scores on standardised targets."""
        return n_outputs / 2

    def check_targets(self, targets: Doubles) -> None:
        """Raise an error for targets on which the loss is not defined."""

    @property
    def steadying_power(self) -> float:
        """The power of the targets that best stabilises their variance."""
        return 1.0

    def best_constants(self, targets: Doubles, weights: Doubles) -> Doubles:
        """For each quantity, the best prediction that ignores the inputs."""
        return np.nan_to_num(mean_of_measured(targets, weights))

    def row_errors(self, outputs: Doubles, targets: Doubles) -> Doubles:
        """Each row's squared error or deviance, averaged over the outputs, or its log loss.

        A classifier's targets are probabilities here.
        """
        raise TypeError(f"{type(self).__name__} cannot judge held-out outputs.")

    def derivatives(
        self, outputs: Doubles, targets: Doubles, directions: Doubles
    ) -> tuple[Doubles, Doubles]:
        """Each row's gradient by the outputs, and its curvature times each of the directions."""
        raise TypeError(f"{type(self).__name__} cannot judge held-out outputs.")

    def of_constant(self, constant: Doubles, targets: Floats) -> float:
        """The mean training loss of outputs that never vary."""
        targets = np.where(np.isnan(targets), constant, targets)
        return float(self.row_errors(constant, targets).mean()) * len(constant) / 2


@dataclass(frozen=True)
class Huber(Loss):
    """Σ ½e² for errors within ±threshold, and linear beyond (Huber 1964)."""

    threshold: float = 1.0
    suits_any_network = True
    kernels = losses.huber

    def __post_init__(self) -> None:
        if self.threshold != math.inf:
            require_number("Huber's threshold", self.threshold)

    @property
    def setting(self) -> float:
        return self.threshold

    @property
    def is_quadratic(self) -> bool:
        return self.threshold == math.inf

    @property
    def aims_at_mean(self) -> bool:
        return self.is_quadratic

    def row_errors(self, outputs: Doubles, targets: Doubles) -> Doubles:
        errors = outputs - targets
        if self.is_quadratic:
            return np.mean(errors**2, axis=1)
        pulls = errors.clip(-self.threshold, self.threshold)
        return np.mean(pulls * (2 * errors - pulls), axis=1)

    def derivatives(
        self, outputs: Doubles, targets: Doubles, directions: Doubles
    ) -> tuple[Doubles, Doubles]:
        errors = outputs - targets
        if self.is_quadratic:
            return errors, directions
        damping = self.threshold / np.maximum(abs(errors), self.threshold)
        return damping * errors, damping * directions


SQUARED = Huber(math.inf)


LOG_LINK = Activation("exp")
FLOOR = Activation("relu")  # Ends a network that must not go negative, and has no link.


@dataclass(frozen=True)
class Tweedie(Loss):
    """Half the deviance of targets whose variance grows as mean**power, with a log link.

    A power of 0 gives the squared error, 1 the Poisson deviance for counts, and 2 the gamma
    deviance. Those between 1 and 2 suit totals of a random number of amounts (Jørgensen 1987).
    """

    power: float
    suits_any_network = True

    def __post_init__(self) -> None:
        if self.power != 0:
            require_between("A Tweedie power, unless 0,", self.power, 1, 2)

    @property
    def output(self) -> Activation:
        return LOG_LINK

    @property
    def kernels(self) -> Kernels:
        special = {0.0: losses.huber, 1.0: losses.poisson, 2.0: losses.gamma}
        return special.get(self.power, losses.tweedie)

    @property
    def setting(self) -> float:
        return self.power or math.inf  # Which is Huber's threshold.

    @property
    def aims_at_mean(self) -> bool:
        return True

    @property
    def is_quadratic(self) -> bool:
        return self.power == 0

    @property
    def steadying_power(self) -> float:
        return max(1 - self.power / 2, 0.2)  # Near enough a logarithm, and defined at zero.

    def check_targets(self, targets: Doubles) -> None:
        if self.power == 2 and (targets <= 0).any():
            raise DataError(
                f"A gamma loss needs targets above 0, and the lowest is {np.nanmin(targets):g}. "
                "For amounts that can be 0, use `loss=tweedie:1.5`."
            )
        if (targets < 0).any():
            raise DataError(
                f"A log link needs targets of at least 0, and the lowest is {np.nanmin(targets):g}."
                " Fit a new model, without `loss=` or `exposure=`."
            )

    def row_errors(self, outputs: Doubles, targets: Doubles) -> Doubles:
        means, power = np.maximum(outputs, 0) + losses.LEAST_MEAN, self.power
        if power == 0:
            halves = (outputs - targets) ** 2 / 2
        elif power == 1:
            halves = targets * np.log(np.where(targets > 0, targets / means, 1)) + means - targets
        elif power == 2:
            halves = targets / means - 1 - np.log(targets / means)
        else:
            best = targets ** (2 - power) / (1 - power) / (2 - power)
            halves = best + means ** (1 - power) * (means / (2 - power) - targets / (1 - power))
        return 2 * np.mean(halves, axis=1)

    def derivatives(
        self, outputs: Doubles, targets: Doubles, directions: Doubles
    ) -> tuple[Doubles, Doubles]:
        precisions = (np.maximum(outputs, 0) + losses.LEAST_MEAN) ** -self.power
        return precisions * (outputs - targets), precisions * directions


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss, under which a share `level` of the targets lies below the prediction."""

    level: float
    has_log_link: bool = False
    suits_any_network = True
    kernels = losses.pinball

    def __post_init__(self) -> None:
        require_number("A quantile's level", self.level, 1)

    @property
    def output(self) -> Activation | None:
        return LOG_LINK if self.has_log_link else None

    @property
    def setting(self) -> float:
        return self.level

    def best_constants(self, targets: Doubles, weights: Doubles) -> Doubles:
        constants = np.zeros(targets.shape[1])
        for at, column in enumerate(targets.T):
            if (known := ~np.isnan(column)).any():
                constants[at] = np.quantile(
                    column[known], self.level, weights=weights[known], method="inverted_cdf"
                )
        return constants

    def cell_errors(self, outputs: Doubles, targets: Doubles) -> Doubles:
        errors = outputs - targets
        return abs(errors) + (1 - 2 * self.level) * errors

    def row_errors(self, outputs: Doubles, targets: Doubles) -> Doubles:
        return self.cell_errors(outputs, targets).mean(axis=1)

    def derivatives(
        self, outputs: Doubles, targets: Doubles, directions: Doubles
    ) -> tuple[Doubles, Doubles]:
        errors = outputs - targets
        sizes = np.hypot(errors, losses.CORNER)
        return 0.5 * errors / sizes + 0.5 - self.level, 0.5 * directions / sizes


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """-Σ d·ln softmax(v) (Bridle 1990), with a share `smoothing` of d spread over all classes."""

    smoothing: float = 0.0
    classifies = True
    suits_any_network = True
    kernels = (losses.cross_entropy, losses.cross_entropy_curvature)

    def __post_init__(self) -> None:
        require_number("smoothing", self.smoothing, 1, zero=True)

    @property
    def setting(self) -> float:
        return self.smoothing

    def of_guessing(self, n_outputs: int) -> float:
        return math.log(n_outputs)

    def row_errors(self, outputs: Doubles, targets: Doubles) -> Doubles:
        return -np.einsum("rk,rk->r", targets, log_softmax(outputs))

    def derivatives(
        self, outputs: Doubles, targets: Doubles, directions: Doubles
    ) -> tuple[Doubles, Doubles]:
        probabilities = softmax(outputs)
        means = np.einsum("crk,rk->cr", directions, probabilities)
        return probabilities - targets, probabilities * (directions - means[..., None])

    def of_constant(self, constant: Doubles, targets: Floats) -> float:
        return float(-np.exp(constant) @ constant)


@dataclass(frozen=True)
class _Bounded(Loss):
    """A loss that is made for logistic or tanh output units."""

    unit: str

    def __post_init__(self) -> None:
        require_choice("With this loss, output", self.unit, ("logistic", "tanh"))

    @property
    def setting(self) -> float:
        """The width of the unit's range."""
        return 1.0 if self.unit == "logistic" else 2.0


@dataclass(frozen=True)
class UnitEntropy(_Bounded):
    """½Σ[(1+d)·ln((1+d)/(1+y)) + (1-d)·ln((1-d)/(1-y))] for tanh units, and its logistic twin.

    Solla, Levin and Fleisher (1988). The delta is the bare error, so a unit that is saturated on
    the wrong side still learns.
    """

    kernels = losses.unit_entropy

    def chain(self, layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        # The kernel works from the potentials, since saturated outputs have lost their digits.
        return layers[:-1] if layers[-1] == Activation(self.unit) else layers


@dataclass(frozen=True)
class AtanhError(_Bounded):
    """Fahlman's (1988) error signal ln((1+e)/(1-e)), with e as a share of the unit's range.

    The loss is the integral of that signal, (1+e)·ln(1+e) + (1-e)·ln(1-e) times the range, and not
    the squared error. So its gradient is exact, and every trainer can use it.
    """

    kernels = losses.atanh_error


@dataclass(frozen=True)
class OnePerClass(Loss):
    """One output for each class, with a target of `high` for that class and `low` for the others.

    The output activation is used only in training. The finished network ends before it, which ranks
    the classes in the same order.
    """

    measure: Loss = SQUARED
    units: Layer | None = None
    low: float = -1.0
    high: float = 1.0
    classifies = True

    @property
    def kernels(self) -> Kernels:
        return self.measure.kernels

    @property
    def setting(self) -> float:
        return self.measure.setting

    def chain(self, layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
        return self.measure.chain((*layers, self.units) if self.units else layers)

    def desired(self, targets: Floats, n_outputs: int) -> Floats:
        return np.where(targets == np.arange(n_outputs), self.high, self.low).astype(targets.dtype)


# The losses for quantities, each made from the number after its name, or else from this one.
_FOR_QUANTITIES: dict[str, tuple[Callable[[float], Loss], float]] = {
    "huber": (Huber, 1.0),
    "tweedie": (Tweedie, 1.5),
    "quantile": (Quantile, 0.5),
}
_TWEEDIE_POWERS = {"poisson": 1.0, "gamma": 2.0}


def by_name(name: str, number: float | None = None, *, classifies: bool, unit: str | None) -> Loss:
    """The loss that a user names. `unit` is the bounded output activation, if there is one."""
    for_quantities = () if classifies else (*_FOR_QUANTITIES, *_TWEEDIE_POWERS)
    require_choice("loss", name, ("auto", "squared", "cross-entropy", "atanh", *for_quantities))
    if number is not None and name not in _FOR_QUANTITIES:
        raise NetwrightError(f"The loss {name!r} takes no number.")
    if name in ("auto", "squared"):
        return SQUARED
    if name in for_quantities:
        make, usual = _FOR_QUANTITIES.get(name) or (Tweedie, _TWEEDIE_POWERS[name])
        loss = make(usual if number is None else number)
        if unit and loss.output:
            raise NetwrightError(
                f"The loss {name!r} has its own outputs. Leave out `output_activation=`."
            )
        return loss
    if unit:
        return AtanhError(unit) if name == "atanh" else UnitEntropy(unit)
    if name == "cross-entropy" and classifies:
        return CrossEntropy()
    raise NetwrightError(
        f"The loss {name!r} needs logistic or tanh outputs. Set `output_activation=tanh`."
    )
