"""The penalties that a user can ask for, as checked values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Self

from netwright.core.errors import NetwrightError
from netwright.core.options import require_choice, require_count, require_flag, require_number

Weight = float | str | Sequence[float]
Inputs = str | int | Sequence[str | int] | None
_SEARCHED = (0.01, 0.1, 1.0, 10.0, 100.0)  # Multiples of the default weight.
_MAX_COMPONENTS = 64


class Penalty:
    """The base class of the penalties. Each adds a term μ·R to the mean loss.

    Attributes
    ----------
    weight : float, sequence of float or "search"
        The strength μ. Given several numbers, a network is trained with each, and the one that does
        best on held-out rows is kept. "search" tries 0.01, 0.1, 1, 10 and 100 times the default.
    """

    name: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]
    _weight_words: ClassVar[tuple[str, ...]] = ("search",)

    weight: Weight

    def __post_init__(self) -> None:
        for name, value in vars(self).items():  # Lists become tuples, which cannot change.
            if isinstance(value, Iterable) and not isinstance(value, str):
                vars(self)[name] = tuple(value)
        if isinstance(self.weight, str):
            require_choice("A penalty's weight, unless a number,", self.weight, self._weight_words)
            return
        for weight in (self.weight or [()]) if isinstance(self.weight, tuple) else [self.weight]:
            require_number("A penalty's weight", weight, zero=True)

    @property
    def is_searched(self) -> bool:
        """Whether several weights are compared on held-out rows."""
        return isinstance(self.weight, tuple) or self.weight == "search"

    @property
    def is_steered(self) -> bool:
        """Whether fuzzy control adjusts the weight during training."""
        return self.weight == "fuzzy"

    @property
    def weights(self) -> tuple[float, ...]:
        """The weights to try. Fuzzy control starts from the default weight."""
        usual: Any = type(self).weight
        weight: Any = self.weight
        if isinstance(weight, str):
            return (usual,) if self.is_steered else tuple(usual * each for each in _SEARCHED)
        return tuple(weight) if isinstance(weight, Sequence) else (weight,)

    def trials(self) -> list[Self]:
        """The penalty with each of the weights that are to be tried."""
        return [replace(self, weight=(w,)) for w in self.weights] if self.is_searched else [self]


@dataclass(frozen=True)
class Sensitivity(Penalty):
    """Lower or raise the outputs' sensitivity to inputs (controlled learning, after Mrázová).

    R = ½·mean Σᵣ sᵣ², where sᵣ = ‖∂y/∂xᵣ‖ and the mean is over the rows. Slopes are in the
    network's own units. By default those are standard deviations of the target, or log-odds, for
    one standard deviation of the input.

    Parameters
    ----------
    inputs : str, int or sequence of those, optional
        The names or positions of the columns r. By default, every numeric column.
    weight : float, sequence of float, "search" or "fuzzy"
        The strength, as for `Penalty`. "fuzzy" adjusts it during training until the root mean
        square of sᵣ is at the goal. With 0, the sensitivity is only recorded.
    direction : {"down", "up"}
        Whether to lower the sensitivity or to raise it. For "up", R = ½·mean Σᵣ (goal - sᵣ)², so
        that the slopes stay bounded.
    goal : float, optional
        The slope at which the penalty switches off. The default is 0 for "down" and 1 for "up".
    simplified : bool
        If True, sᵣ is the norm of the first layer's weights from input r. This costs almost nothing
        to compute, and also works for categorical inputs.
    """

    name = "sensitivity"
    _weight_words = ("search", "fuzzy")

    inputs: Inputs = None
    weight: Weight = 0.01
    direction: str = "down"
    goal: float | None = None
    simplified: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.weight, Real) and self.weight < 0:
            raise NetwrightError(
                'To raise the sensitivity, keep the weight positive and set direction="up".'
            )
        super().__post_init__()
        require_choice("direction", self.direction, ("down", "up"))
        require_flag("simplified", self.simplified)
        if self.goal is not None:
            require_number("goal", self.goal)
        elif self.is_steered:
            raise NetwrightError("Fuzzy control needs a sensitivity to steer to, such as goal=0.1.")

    @property
    def free_slopes(self) -> tuple[float, float]:
        """The range of sᵣ in which the penalty is zero."""
        if self.is_steered:  # The weight alone holds the mean at the goal, so never switch off.
            return (0.0, 0.0) if self.direction == "down" else (4 * (self.goal or 1), float("inf"))
        return (
            (0.0, self.goal or 0.0)
            if self.direction == "down"
            else (self.goal or 1.0, float("inf"))
        )


@dataclass(frozen=True)
class Curvature(Penalty):
    """Smooth the fitted function by penalising its second derivatives (Bishop 1993).

    R = ½·mean Σᵣ Σₖ (∂²yₖ/∂xᵣ²)², computed by three-point finite differences.

    Parameters
    ----------
    inputs : str, int or sequence of those, optional
        The names or positions of the columns r. By default, every numeric column. Each column costs
        two more passes through the network.
    weight : float, sequence of float or "search"
        The strength, as for `Penalty`.
    """

    name = "curvature"

    inputs: Inputs = None
    weight: Weight = 1e-3
    simplified: ClassVar[bool] = False  # It has no such form, and so cannot reach categories.


InputPenalty = Sensitivity | Curvature  # Those that act on chosen inputs.


@dataclass(frozen=True)
class UnitCurvature(Penalty):
    """Keep each hidden unit in the nearly linear part of its activation function.

    R = ½·mean Σ φ″(v)², summed over the hidden units, where φ is the activation function and v is
    the unit's weighted input.

    Parameters
    ----------
    weight : float, sequence of float or "search"
        The strength, as for `Penalty`.
    """

    name = "unit-curvature"

    weight: Weight = 1e-3


@dataclass(frozen=True)
class SoftSharing(Penalty):
    """Pull the weights towards a few shared values (soft weight sharing, Nowlan and Hinton 1992).

    R = -Σᵢ ln Σⱼ πⱼ·Normal(wᵢ; μⱼ, sⱼ²). This Gaussian mixture is learnt along with the weights wᵢ,
    and no sⱼ falls below 0.01. Biases are not penalised.

    Parameters
    ----------
    components : int
        The number of Gaussians in the mixture, at most 64.
    weight : float, sequence of float or "search"
        The strength, as for `Penalty`.
    """

    name = "soft-sharing"

    components: int = 3
    weight: Weight = 1e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("components", self.components)
        require_number("components", self.components, _MAX_COMPONENTS + 1)


BY_NAME: dict[str, Any] = {
    kind.name: kind for kind in (Sensitivity, Curvature, UnitCurvature, SoftSharing)
}


def from_settings(name: str, settings: dict[str, Any]) -> Penalty:
    require_choice("A penalty", name, BY_NAME)
    for setting in settings:
        require_choice(f"A setting of {name}", setting, [f.name for f in fields(BY_NAME[name])])
    return BY_NAME[name](**settings)
