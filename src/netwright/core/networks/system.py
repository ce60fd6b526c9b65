"""The ensemble of filtered cells that a dynamic model runs, in the user's units."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Indices
from netwright.core.errors import NetwrightError
from netwright.core.models.storage import Json, TensorStore
from netwright.core.networks.cell import Cell
from netwright.core.networks.filtered_cell import FilteredCell, FilterResult, State, kalman_filter
from netwright.core.networks.merging import merged
from netwright.core.networks.warp import Warp

if TYPE_CHECKING:
    from netwright.engine.filters import KalmanFilter

_STARTS_AT_A_TIME = 2**14
_STEPS_TO_REST = 20_000
_SCALING = ("input_centres", "input_scales", "output_centres", "output_scales")


class Linearisation(NamedTuple):
    """For small changes x of the state and u of the inputs: next x = Ax + Bu, y = Cx + Du."""

    A: Doubles
    B: Doubles
    C: Doubles
    D: Doubles


@dataclass(frozen=True, eq=False)
class System:
    """outputs = centres + scales·(the mean of the members, each run on the scaled inputs).

    With `warps`, that sum is on the scale of each output's warp. The methods take and give the
    user's units, with a row for each sample.
    """

    members: tuple[FilteredCell, ...]
    input_centres: Doubles
    input_scales: Doubles
    output_centres: Doubles
    output_scales: Doubles
    warps: tuple[Warp, ...] = ()  # One for each output, or none.
    weights: Doubles | None = None  # Of the members in the mean, unless they are equal.

    def __post_init__(self) -> None:
        shapes = {((each.cell.n_inputs,), (len(each.cell.outputs),)) for each in self.members}
        centres = (self.input_centres.shape, self.output_centres.shape)
        scales = (self.input_scales, self.output_scales)
        agree = shapes == {centres} == {tuple(part.shape for part in scales)}
        agree &= len(self.warps) in (0, len(self.output_centres))
        agree &= self.weights is None or (
            self.weights.shape == (len(self.members),) and bool((self.weights > 0).all())
        )
        if not (agree and all((part > 0).all() for part in scales)):
            raise NetwrightError("The parts of a dynamic model do not agree in size.")

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def n_weights(self) -> int:
        return sum(len(member.cell.parameters) for member in self.members)

    @functools.cached_property
    def shares(self) -> Doubles:
        """Each member's share in the mean."""
        weights = np.ones(len(self.members)) if self.weights is None else self.weights
        return weights / weights.sum()

    @property
    def rest(self) -> State:
        return State(
            np.concatenate([member.rest for member in self.members]),
            np.concatenate([member.rest_covariance.ravel() for member in self.members]),
        )

    @functools.cached_property
    def _places(self) -> list[slice]:
        edges = np.cumsum([0, *(len(member.rest) for member in self.members)])
        return list(itertools.starmap(slice, itertools.pairwise(edges)))

    @functools.cached_property
    def _running_cells(self) -> list[tuple[Cell, slice | Indices, float]]:
        """The cells for a free run, each with its part of the state and its share in the mean."""
        cells = [member.cell for member in self.members]
        if whole := merged(cells, self.shares):
            return [(whole.cell, whole.entries, 1.0)]
        return list(zip(cells, self._places, self.shares.tolist(), strict=True))

    @functools.cached_property
    def _filter(self) -> "KalmanFilter":
        return kalman_filter(self.members)

    @functools.cached_property
    def _state_shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(part.shape for part in self.rest)

    @functools.cached_property
    def _scaling(self) -> Doubles:
        centres = np.append(self.input_centres, self.output_centres)
        return np.array([centres, np.append(self.input_scales, self.output_scales)])

    def _checked(self, state: State) -> State:
        if isinstance(state, State):
            values = np.ascontiguousarray(state.values, np.float64)
            covariances = np.ascontiguousarray(state.covariances, np.float64)
            if (values.shape, covariances.shape) == self._state_shapes:
                return State(values, covariances)
        raise NetwrightError("state must come from this model's initial_state or step.")

    def starting_at(self, state: State) -> Self:
        values = self._checked(state).values
        pairs = zip(self.members, self._places, strict=True)
        return replace(self, members=tuple(replace(m, rest=values[at].copy()) for m, at in pairs))

    def warped(self, outputs: Doubles) -> Doubles:
        """Outputs on the scale on which they are modelled."""
        if not self.warps:
            return outputs
        return np.stack([w.forward(outputs[..., at]) for at, w in enumerate(self.warps)], axis=-1)

    def unwarped(self, warped: Doubles) -> Doubles:
        if not self.warps:
            return warped
        return np.stack([w.back(warped[..., at]) for at, w in enumerate(self.warps)], axis=-1)

    def clipped(self, outputs: Doubles) -> Doubles:
        """Outputs within their limits."""
        if not self.warps:
            return outputs
        return np.stack([w.clipped(outputs[..., at]) for at, w in enumerate(self.warps)], axis=-1)

    def scaled_inputs(self, inputs: Doubles) -> Doubles:
        return np.ascontiguousarray((inputs - self.input_centres) / self.input_scales)

    def scaled_outputs(self, outputs: Doubles) -> Doubles:
        centred = self.warped(outputs) - self.output_centres
        return np.ascontiguousarray(centred / self.output_scales)

    def _mean(self, run: Callable[[Cell, slice | Indices], Doubles]) -> Doubles:
        """The ensemble's outputs in the user's units, given a function that runs one cell."""
        mean = sum(share * run(cell, at) for cell, at, share in self._running_cells)
        return self.unwarped(self.output_centres + self.output_scales * mean)

    def follow(
        self, state: State, inputs: Doubles, measured: Doubles, wanted: Indices | None = None
    ) -> FilterResult:
        """Every member's `FilteredCell.filter`, side by side. The results are scaled."""
        samples = self.scaled_inputs(inputs), self.scaled_outputs(measured)
        return self._filter.follow(self._checked(state), *samples, wanted)

    def mixed(self, result: FilterResult) -> tuple[Doubles, Doubles]:
        """The mean and standard deviation of the members' predictions, on the warps' scale."""
        shape = len(result.predicted), len(self.members), len(self.output_centres)
        runs, variances = result.predicted.reshape(shape), result.variances.reshape(shape)
        mean = self.shares @ runs
        deviations = np.sqrt(self.shares @ (variances + (runs - mean[:, None]) ** 2))
        return self.output_centres + self.output_scales * mean, self.output_scales * deviations

    def filter(self, state: State, inputs: Doubles, measured: Doubles) -> tuple[Doubles, State]:
        """Each output as predicted one step ahead, and the state after the last measurement."""
        result = self.follow(state, inputs, measured)
        by_member = result.predicted.reshape(len(measured), len(self.members), measured.shape[1])
        mean = self.output_centres + self.output_scales * (self.shares @ by_member)
        return self.unwarped(mean), result.estimate

    def step(self, state: State, sample: Doubles) -> tuple[Doubles | None, State]:
        """`filter` for one sample: its inputs and then its measurements, which are overwritten.

        The outputs are None unless they are finite.
        """
        outputs = sample[len(self.input_centres) :]
        for at, warp in enumerate(self.warps):
            outputs[at] = warp.forward_one(outputs[at])
        is_finite, state = self._filter.step(
            self._checked(state), sample, self._scaling, self.shares
        )
        for at, warp in enumerate(self.warps):
            outputs[at] = warp.back_one(outputs[at])
        return outputs if is_finite else None, state

    def run(self, state: State, inputs: Doubles) -> Doubles:
        values, scaled = self._checked(state).values, self.scaled_inputs(inputs)
        return self._mean(lambda cell, at: cell.loop.run(scaled, values[at]))

    def settle(self, inputs: Doubles) -> Doubles:
        scaled, values = self.scaled_inputs(inputs), self.rest.values
        return self._mean(lambda cell, at: cell.loop.settled(scaled, values[at]))

    def held(self, inputs: Doubles) -> State:
        """The state after this row of inputs has been held for long, starting from rest."""
        steady = np.tile(self.scaled_inputs(inputs), (_STEPS_TO_REST, 1))
        end = np.array([_STEPS_TO_REST])
        ends = [each.cell.loop.chain(steady, each.rest, end)[1][0] for each in self.members]
        return self.rest._replace(values=np.concatenate(ends))

    def play(self, inputs: Doubles, segments: NDArray[np.void], starts: Doubles) -> Doubles:
        """Free runs over these segments, each from its row of state values. NaN elsewhere."""
        scaled = self.scaled_inputs(inputs)
        return self._mean(
            lambda cell, at: cell.loop.play(scaled, segments, np.ascontiguousarray(starts[:, at]))
        )

    def ahead(self, inputs: Doubles, measured: Doubles, steps: int) -> Doubles:
        """Each output, from the measurements up to `steps` samples before it."""
        from netwright.engine.kernels.loop import SEGMENT

        outputs, state = np.empty_like(measured), self.rest
        outputs[:steps] = self.run(state, inputs[:steps])
        for first in range(0, len(inputs) - steps + 1, _STARTS_AT_A_TIME):
            count = min(_STARTS_AT_A_TIME, len(inputs) - steps + 1 - first)
            part, starts = slice(first, first + count), np.arange(count)
            result = self.follow(state, inputs[part], measured[part], starts)
            state, segments = result.estimate, np.full(count, -1, SEGMENT)
            segments["first"], segments["end"] = starts, starts + steps
            segments["scored"] = starts + steps - 1
            window = slice(first, first + count + steps - 1)
            runs = self.play(inputs[window], segments, result.states)
            outputs[first + steps - 1 : window.stop] = runs[steps - 1 :]
        return outputs

    def linearised(self, state: State, inputs: Doubles) -> Linearisation:
        from scipy.linalg import block_diag

        scaled, values, parts = self.scaled_inputs(inputs), self._checked(state).values, []
        scales = self.output_scales.copy()
        if self.warps:
            present = self.run(state, inputs[None])[0]
            scales /= [warp.slopes(each) for warp, each in zip(self.warps, present, strict=True)]
        for member, at, share in zip(self.members, self._places, self.shares, strict=True):
            next_state, outputs = member.linearised(values[at], scaled)
            edge, outputs = [len(member.rest)], outputs * scales[:, None] * share
            parts.append([*np.hsplit(next_state, edge), *np.hsplit(outputs, edge)])
        a, b, c, d = zip(*parts, strict=True)
        by_input = 1 / self.input_scales
        return Linearisation(
            block_diag(*a), np.vstack(b) * by_input, np.hstack(c), sum(d) * by_input
        )

    def to_json(self, tensors: TensorStore) -> Json:
        return {
            "members": [member.to_json(tensors) for member in self.members],
            **{name: tensors.put(getattr(self, name)) for name in _SCALING},
            "warps": [warp.to_json(tensors) for warp in self.warps],
            "shares": None if self.weights is None else tensors.put(self.weights),
        }

    @classmethod
    def from_json(cls, data: Json, tensors: TensorStore) -> Self:
        scaling = {name: tensors.get(data[name]) for name in _SCALING}
        n_inputs = len(scaling["input_centres"])
        members = (FilteredCell.from_json(each, n_inputs, tensors) for each in data["members"])
        warps = tuple(Warp.from_json(each, tensors) for each in data["warps"])
        weights = None if data["shares"] is None else tensors.get(data["shares"])
        return cls(tuple(members), **scaling, warps=warps, weights=weights)
