"""The choices that make a dynamic model, before any weight is known."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles
from netwright.core.networks.layers import Activation, Layer

Lags = tuple[tuple[int, ...], ...]  # For each column.
TANH = Activation("tanh")


class NoiseModel(NamedTuple):
    """The form of a disturbance that past innovations drive. See the module `innovations`."""

    order: int  # Of its own dynamics.
    drifts: bool = False  # Whether it is a random walk.
    at_output: bool = False  # Otherwise it enters the plant's equation.


@dataclass(frozen=True)
class Design:
    """The structure of one model. The search varies these fields."""

    kind: str = "narx"
    hidden: tuple[int, ...] = ()
    order: int = 1  # Past outputs that are read, or states for each output.
    dead_times: tuple[int, ...] = ()  # For each input.
    n_taps: int | None = None  # Samples of each input that are read. None is order + 1.
    increments: bool = False  # Whether the cell gives each output's change.
    # What the hidden units read: "all", "state" or "inputs". The rest acts through the linear path.
    # With increments, "speed" is each output's last change, on which dry friction depends.
    reads: str = "all"
    strength: float = 30.0  # Of the penalty on the weights.
    unit: Layer = TANH
    freezes_poles: bool = False  # Whether the linear path's poles are frozen in training.
    noise: NoiseModel | None = None  # With one, it is trained on errors one step ahead.
    idle_inputs: tuple[int, ...] = ()  # Those that are not read.
    # If given, these replace what `order` and `dead_times` would give.
    given_output_lags: Lags | None = None
    given_input_lags: Lags | None = None
    n_states: int | None = None
    # For the classical kinds.
    delays: tuple[int, ...] = (1,)
    mask: tuple[tuple[tuple[bool, ...], ...], ...] | None = None  # Delay, from unit, to unit.
    output_units: tuple[int, ...] | None = None
    time_constant: float = 5.0  # In samples.
    solver: str = "euler"

    @property
    def is_classical(self) -> bool:
        """Whether it starts every recording from zero, and has no linear path."""
        return self.kind not in ("narx", "state-space")

    @property
    def starts_from_free_run(self) -> bool:
        """Whether its linear path is initialised from a linear model trained in free run."""
        return self.kind == "state-space" or self.reads == "speed" or self.freezes_poles

    def output_lags(self, n_outputs: int) -> Lags:
        return self.given_output_lags or (tuple(range(1, self.order + 1)),) * n_outputs

    @property
    def input_lags(self) -> Lags:
        count = self.n_taps or self.order + 1
        usual = tuple(tuple(range(dead, dead + count)) for dead in self.dead_times)
        lags = enumerate(self.given_input_lags or usual)
        return tuple(() if column in self.idle_inputs else each for column, each in lags)

    def states(self, n_outputs: int) -> int:
        return self.n_states or self.order * n_outputs

    def least_warm_up(self, n_outputs: int) -> int:
        """The fewest measured samples that determine the state."""
        if self.kind == "narx":
            lags = self.output_lags(n_outputs)
            return max(max(each, default=0) for each in lags) + self.increments
        return 0 if self.is_classical else -(-self.states(n_outputs) // n_outputs) + self.increments


def random_matrix(n_links: int, width: int, rng: np.random.Generator, size: float = 1.0) -> Doubles:
    return rng.normal(0, size / np.sqrt(n_links + 1), (n_links + 1, width))
