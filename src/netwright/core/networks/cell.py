"""What every dynamic model does in one step: stages of ordinary layers, joined by delayed links.

A step's signals are numbered: first the inputs, then each stage's outputs in turn.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import NetwrightError
from netwright.core.networks.layers import Dense, Layer
from netwright.core.networks.network import Network, count_weights, placed
from netwright.core.networks.parameters import Weighted

if TYPE_CHECKING:
    from netwright.engine.time_loop import TimeLoop

LONGEST_DELAY = 2000  # The filter that finds a state takes time in its square.


class Link(NamedTuple):
    signal: int
    delay: int  # In steps. 0 reads an input, or an earlier stage of the same step.


def lagged(signals: Iterable[int], *delays: int) -> tuple[Link, ...]:
    return tuple(Link(signal, delay) for signal in signals for delay in delays)


@dataclass(frozen=True)
class Stage:
    links: tuple[Link, ...]  # What its first layer reads.
    layers: tuple[Layer, ...]

    @functools.cached_property
    def width(self) -> int:
        *_, (last, n_in, _) = placed(len(self.links), self.layers)
        return last.n_out(n_in)

    @functools.cached_property
    def n_weights(self) -> int:
        return count_weights(len(self.links), self.layers)

    def renumbered(self, signals: Sequence[int] | Mapping[int, int]) -> "Stage":
        """The same stage in another cell, given the new number of each signal."""
        return Stage(tuple(Link(signals[old], delay) for old, delay in self.links), self.layers)


@dataclass(frozen=True, eq=False)
class Cell(Weighted):
    """Stages that run in order at each step, with one flat vector of weights."""

    n_inputs: int
    stages: tuple[Stage, ...]
    outputs: tuple[int, ...]  # Signals.
    weights: Floats
    param_index: Indices | None = None

    def __post_init__(self) -> None:
        self._check_weights(sum(stage.n_weights for stage in self.stages))
        n_signals = self.n_signals
        for stage, first, _ in self.laid_out():
            if not stage.links or not all(
                0 <= signal < (n_signals if delay else first) and 0 <= delay <= LONGEST_DELAY
                for signal, delay in stage.links
            ):
                raise NetwrightError("A link reads a signal that does not exist at that time.")
        if not self.outputs or not set(self.outputs) <= set(range(self.n_inputs, n_signals)):
            raise NetwrightError("A cell's outputs must be outputs of its stages.")

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name != "loop"}

    @functools.cached_property
    def loop(self) -> "TimeLoop":
        """What runs the cell. The engine is loaded only here."""
        from netwright.engine.time_loop import loop_of

        return loop_of(self)

    def _with(self, **changes: Any) -> Self:
        if changes.keys() == {"weights"}:
            return self.with_weights(changes["weights"])
        return super()._with(**changes)

    def with_weights(self, weights: Floats) -> Self:
        """Training changes only the weights, so what follows from the wiring is kept."""
        if weights.shape != self.weights.shape:
            return super()._with(weights=weights)
        cell = object.__new__(type(self))
        vars(cell).update(vars(self), weights=weights)
        if "loop" in vars(self):
            vars(cell)["loop"] = self.loop.with_weights(cell.weights)
        return cell

    @functools.cached_property
    def depth(self) -> int:
        """The longest delay."""
        return max(link.delay for stage in self.stages for link in stage.links)

    @functools.cached_property
    def n_signals(self) -> int:
        return self.n_inputs + sum(stage.width for stage in self.stages)

    @property
    def owners(self) -> Indices:
        """`param_index`, written out even if every weight is free."""
        return np.arange(len(self.weights)) if self.param_index is None else self.param_index

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, then the width of each stage."""
        return self.n_inputs, *(stage.width for stage in self.stages)

    def laid_out(self) -> Iterator[tuple[Stage, int, slice]]:
        """Each stage with its first signal and the place of its weights."""
        signal, start = self.n_inputs, 0
        for stage in self.stages:
            yield stage, signal, slice(start, start + stage.n_weights)
            signal, start = signal + stage.width, start + stage.n_weights

    def networks(self) -> list[Network]:
        """Each stage as a network of its own."""
        return [
            Network(len(stage.links), stage.layers, self.weights[place])
            for stage, _, place in self.laid_out()
        ]

    def placed(self) -> Iterator[tuple[Layer, int, slice]]:
        """Each layer with its number of inputs and the place of its weights."""
        for stage, _, whole in self.laid_out():
            for layer, n_in, part in placed(len(stage.links), stage.layers):
                yield layer, n_in, slice(whole.start + part.start, whole.start + part.stop)

    @functools.cached_property
    def state(self) -> tuple[Link, ...]:
        """The past values that a step needs: by signal, so past inputs first, and then by delay."""
        longest = np.zeros(self.n_signals, int)
        np.maximum.at(longest, *np.array([link for s in self.stages for link in s.links]).T)
        return tuple(Link(s, d + 1) for s, most in enumerate(longest) for d in range(most))

    @functools.cached_property
    def n_past_inputs(self) -> int:
        return sum(signal < self.n_inputs for signal, _ in self.state)

    @functools.cached_property
    def tracked(self) -> tuple[int, ...]:
        """The outputs, then the other signals that are fed back."""
        fed_back = (signal for signal, _ in self.state if signal >= self.n_inputs)
        return (*self.outputs, *sorted(set(fed_back).difference(self.outputs)))

    def with_every_signal(self) -> "Cell":
        """The same cell, with the signals of all its stages for outputs."""
        return replace(self, outputs=tuple(range(self.n_inputs, self.n_signals)))


class UntrainedCell(NamedTuple):
    cell: Cell
    strengths: Doubles  # How firmly the penalty holds each parameter, relative to the others.


class Builder:
    """A cell under construction. A matrix has a row for each link, and then one of biases."""

    def __init__(self, n_inputs: int) -> None:
        self.inputs, self.next_signal = range(n_inputs), n_inputs
        self._stages: list[Stage] = []
        self._weights: list[Doubles] = []
        self._owners: list[NDArray[np.intp]] = []
        self._strengths: list[float] = []

    @property
    def n_stages(self) -> int:
        return len(self._stages)

    def upcoming(self, width: int, after: int = 0) -> range:
        """The signals of a stage that is yet to come, `after` so many others."""
        return range(self.next_signal + after, self.next_signal + after + width)

    def add(
        self,
        links: Sequence[Link],
        matrix: Doubles,
        unit: Layer | None = None,
        learns: ArrayLike = True,
        strengths: ArrayLike = 1.0,
        shares_with: int | None = None,
    ) -> range:
        """Add a dense stage, and return its signals. It may have an earlier stage's weights."""
        free, param_index = np.broadcast_to(learns, matrix.shape).ravel(), np.full(matrix.size, -1)
        if shares_with is None:
            param_index[free] = len(self._strengths) + np.arange(free.sum())
            self._strengths += np.broadcast_to(strengths, matrix.shape).ravel()[free].tolist()
        self._owners.append(param_index if shares_with is None else self._owners[shares_with])
        self._weights.append(matrix.ravel())
        dense, signals = Dense(matrix.shape[1]), self.upcoming(matrix.shape[1])
        self._stages.append(Stage(tuple(links), (dense, unit) if unit else (dense,)))
        self.next_signal = signals.stop
        return signals

    def fix(self, links: Sequence[Link], matrix: ArrayLike, unit: Layer | None = None) -> range:
        """Add a stage that never learns, and has no biases."""
        with_biases = np.pad(np.array(matrix, float), ((0, 1), (0, 0)))
        return self.add(links, with_biases, unit, learns=False)

    def finish(self, outputs: Sequence[int]) -> UntrainedCell:
        weights, param_index = np.concatenate(self._weights), np.concatenate(self._owners)
        cell = Cell(len(self.inputs), tuple(self._stages), tuple(outputs), weights, param_index)
        return UntrainedCell(cell, np.array(self._strengths))


def with_outputs_measured(cell: Cell) -> Cell:
    """The open loop: links to the outputs read further inputs, which come after the others."""
    n_inputs, n_outputs = cell.n_inputs, len(cell.outputs)

    def moved(link: Link) -> Link:
        if link.delay and link.signal in cell.outputs:
            return Link(n_inputs + cell.outputs.index(link.signal), link.delay)
        return link if link.signal < n_inputs else Link(link.signal + n_outputs, link.delay)

    stages = tuple(Stage(tuple(map(moved, stage.links)), stage.layers) for stage in cell.stages)
    outputs = tuple(signal + n_outputs for signal in cell.outputs)
    return Cell(n_inputs + n_outputs, stages, outputs, cell.weights, cell.param_index)


def with_outputs_summed(cell: Cell, scales: Doubles) -> Cell:
    """The cell whose outputs grow at each step by those of this one, times `scales`."""
    sums = range(cell.n_signals, cell.n_signals + len(scales))
    stage = Stage((*lagged(cell.outputs, 0), *lagged(sums, 1)), (Dense(len(sums)),))
    matrix = np.vstack([np.diag(scales), np.eye(len(sums) + 1, len(sums))])
    weights = np.append(cell.weights, matrix)
    param_index = np.append(cell.owners, np.full(matrix.size, -1))
    return Cell(cell.n_inputs, (*cell.stages, stage), tuple(sums), weights, param_index)


def unsummed(cell: Cell) -> Cell:
    """Undo `with_outputs_summed`."""
    *stages, last = cell.stages
    outputs = tuple(signal for signal, delay in last.links if not delay)
    kept = slice(len(cell.weights) - last.n_weights)
    return Cell(cell.n_inputs, tuple(stages), outputs, cell.weights[kept], cell.owners[kept])
