"""The user's choices for a table's fit, as checked values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from netwright.core.errors import NetwrightError
from netwright.core.events import Callback
from netwright.core.networks.activations import SATURATIONS
from netwright.core.networks.initial import Init
from netwright.core.networks.layers import Activation, Layer
from netwright.core.options import require_between, require_choice, require_number
from netwright.engine.objectives.losses import SQUARED, CrossEntropy, Loss
from netwright.engine.penalties.kinds import Penalty
from netwright.trainers.base import Trainer

SCALINGS = ("standard", "robust", "range", "centre", "none", "pca", "whiten")


@dataclass(frozen=True)
class Scaling:
    """How inputs are scaled. "pca" and "whiten" rotate the standardised features."""

    name: str = "standard"
    kept_variance: float = 1.0

    def __post_init__(self) -> None:
        require_choice("scaling", self.name, SCALINGS)
        require_number("The share of variance to keep", self.kept_variance)
        require_between("The share of variance to keep", self.kept_variance, 0, 1)
        if self.kept_variance != 1 and not self.rotates:
            raise NetwrightError("Only pca and whiten take a share of the variance to keep.")

    @property
    def rotates(self) -> bool:
        return self.name in ("pca", "whiten")


@dataclass(frozen=True)
class BoundedOutput:
    """Output units with asymptotes, and targets that stay `offset` inside them."""

    name: str
    offset: float | None = None

    def __post_init__(self) -> None:
        require_choice('output_activation, unless "linear",', self.name, SATURATIONS)
        if self.offset is not None:
            low, high, _ = SATURATIONS[self.name]
            require_number("The target offset", self.offset, (high - low) / 2, zero=True)

    @property
    def activation(self) -> Activation:
        return Activation(self.name)

    @property
    def target_range(self) -> tuple[float, float]:
        low, high, usual = SATURATIONS[self.name]
        offset = usual if self.offset is None else self.offset
        return low + offset, high - offset


@dataclass(frozen=True)
class Restart:
    """One attempt at a network."""

    hidden: tuple[int, ...] | None
    trainer: Trainer | None
    changes: dict[str, Any]  # What sets it apart, beside its first weights.


@dataclass(frozen=True)
class Settings:
    """The checked arguments of a table's fit. None leaves a choice to the recipe."""

    loss: Loss
    hidden: tuple[int, ...] | None = None
    activation: Layer | None = None
    trainer: Trainer | None = None
    n_members: int | None = None
    validate: bool = True
    held_out: float | None = None  # A fraction of the rows, in place of folds.
    ordered: bool | None = None
    weight_decay: float = 0.0
    dropout: float = 0.0
    callbacks: Sequence[Callback] = ()
    n_jobs: int | None = 1
    chooses_loss: bool = False  # Whether the recipe may put one with a log link in its place.
    keeps_outliers: bool = False
    monotone: tuple[tuple[str | int, int], ...] = ()  # Columns, each with 1 or -1.
    directions: tuple[int, ...] = ()  # The same for each of the dataset's columns, or 0.
    effort: float = 1.0  # The automatic recipe's work, as a multiple of the usual.
    spread_hidden: tuple[int, ...] = (32, 16)  # Of the networks that give intervals their width.
    # Any of the rest asks for the textbook recipe.
    scaling: Scaling | None = None
    init: Init | None = None
    output: BoundedOutput | None = None
    restarts: tuple[Restart, ...] = ()
    votes: bool = False
    modular: bool = False
    penalties: tuple[Penalty, ...] = ()  # Their inputs are positions among the dataset's columns.

    @property
    def is_automatic(self) -> bool:
        """Whether the recipe is free to choose. If not, the network is the plain textbook one."""
        heuristics = (self.scaling, self.init, self.output, self.restarts, self.votes, self.modular)
        is_open = self.hidden is None and self.trainer is None and not any(heuristics)
        return is_open and not self.penalties and self.loss.suits_any_network

    @property
    def stretch(self) -> float:
        """The factor that `effort` puts on each of the epochs, the folds and the weights."""
        return self.effort**0.3

    @property
    def usual_loss(self) -> Loss:
        """The loss, or the nearest one that suits any network. It judges held-out outputs."""
        if self.loss.suits_any_network:
            return self.loss
        return CrossEntropy() if self.loss.classifies else SQUARED

    @property
    def output_layers(self) -> tuple[Layer, ...]:
        """What follows the last dense layer. A classifier's output units belong to its loss."""
        if self.output and not self.loss.classifies:
            return (self.output.activation,)
        return (self.loss.output,) if self.loss.output else ()

    @property
    def gives_log_odds(self) -> bool:
        """Whether a classifier's outputs are already those of one softmax."""
        return isinstance(self.loss, CrossEntropy) and not (self.votes or self.modular)
