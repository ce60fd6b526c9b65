"""What a fit is given, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from netwright.base.errors import DataError
from netwright.base.events import Callback
from netwright.fitting.choices import BoundedOutput, Restart, Scaling
from netwright.kernels.columns import Doubles
from netwright.kernels.machine import Floats
from netwright.kernels.matrices import Indices
from netwright.network.graph import Graph
from netwright.network.initial import Init
from netwright.network.intervals import Intervals
from netwright.network.layers import Layer
from netwright.objectives.losses import SQUARED, CrossEntropy, Huber, Loss
from netwright.penalties import Penalty
from netwright.trainers import Trainer


@dataclass(frozen=True)
class Problem:
    """A table of numbers and category codes, with what is to be learnt from it."""

    values: Floats
    n_codes: Indices  # For each column; 0 for a number.
    targets: Doubles  # A column for each target, or one column of class numbers.
    weights: Doubles
    class_weights: Doubles | None = None  # One for each class; None for regression.
    groups: Indices | None = None
    n_own: int = 0  # The last rows are the user's own validation set.
    is_date: Sequence[bool] = ()
    costs: Doubles | None = None  # Of each mistake: true class by predicted class.

    @property
    def classifies(self) -> bool:
        return self.class_weights is not None

    @property
    def n_outputs(self) -> int:
        return self.targets.shape[1] if self.class_weights is None else len(self.class_weights)

    def training_rows(self) -> Indices:
        """The rows that have any weight, less the user's own validation rows."""
        rows = np.flatnonzero(self.weights[: len(self.weights) - self.n_own])
        if self.class_weights is not None:
            rows = rows[self.class_weights[self.labels(rows)] > 0]
        if not len(rows):
            raise DataError("Every row has a weight of zero, so there is nothing to learn from.")
        return rows

    def with_own_validation(self, other: Self) -> Self:
        weights = np.full(len(other.weights), self.weights[self.weights > 0].mean())
        return replace(
            self,
            values=np.vstack([self.values, other.values]),
            targets=np.vstack([self.targets, other.targets]),
            weights=np.concatenate([self.weights, weights]),
            n_own=len(weights),
        )

    def labels(self, rows: Indices) -> Indices:
        return self.targets[rows, 0].astype(np.intp)


@dataclass(frozen=True)
class Settings:
    """The user's choices, checked. None leaves a choice to the recipe."""

    loss: Loss
    hidden: tuple[int, ...] | None = None
    activation: Layer | None = None
    trainer: Trainer | None = None
    n_members: int | None = None
    validate: bool = True
    held_out: float | None = None
    ordered: bool | None = None
    weight_decay: float = 0.0
    dropout: float = 0.0
    callbacks: Sequence[Callback] = ()
    n_jobs: int | None = 1
    scaling: Scaling | None = None
    init: Init | None = None
    output: BoundedOutput | None = None
    restarts: tuple[Restart, ...] = ()
    votes: bool = False
    modular: bool = False
    penalties: tuple[Penalty, ...] = ()  # Their inputs are positions among the problem's columns.

    @property
    def is_automatic(self) -> bool:
        """Whether the recipe is free to choose. If not, the network is the plain textbook one."""
        heuristics = (self.scaling, self.init, self.output, self.restarts, self.votes, self.modular)
        is_open = self.hidden is None and self.trainer is None and not any(heuristics)
        return is_open and not self.penalties and self.loss == self.usual_loss

    @property
    def usual_loss(self) -> Loss:
        """The loss, or the nearest one that needs no special output units."""
        if isinstance(self.loss, Huber | CrossEntropy):
            return self.loss
        return CrossEntropy() if self.loss.classifies else SQUARED

    @property
    def gives_log_odds(self) -> bool:
        """Whether a classifier's outputs are already those of one softmax."""
        return isinstance(self.loss, CrossEntropy) and not (self.votes or self.modular)


@dataclass(frozen=True)
class Outcome:
    graph: Graph
    recipe: str
    history: dict[str, NDArray[np.float64]]
    stop_reasons: list[str]
    method: str = "not scored: every row was used for training"
    score: float | None = None
    linear_score: float | None = None
    intervals: Intervals | None = None
    wild_rows: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    unscored_classes: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    notes: tuple[str, ...] = ()
