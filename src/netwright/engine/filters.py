"""The Kalman filter of one cell, or of an ensemble's members, on the compiled kernels."""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from netwright.core.arrays import Doubles, Indices
from netwright.core.networks.filtered_cell import FilteredCell, FilterResult, State
from netwright.core.networks.merging import side_by_side
from netwright.core.parallel import stop_if_cancelled
from netwright.engine import callbacks
from netwright.engine.kernels import filtering
from netwright.engine.kernels.frames import Frame
from netwright.engine.kernels.loop import LINK
from netwright.engine.kernels.machine import VECTOR_BYTES, buffer

_SLICE_WORK = 2**28  # Entries of covariances that are updated between chances to hear Ctrl-C.
_MAX_SLICE = 8192
_NO_SAMPLES = np.empty(0, np.intp)


def _layout(members: Sequence[FilteredCell]) -> tuple[NDArray[np.void], dict[str, int]]:
    """Each member's sizes and places, and the whole length of each array."""
    lanes, rows, ends = VECTOR_BYTES // 8, [], dict[str, int]()
    for member in members:
        cell = member.cell
        n_tracked, n_state = len(cell.tracked), len(cell.state)
        n_joint = n_tracked + n_state + cell.n_inputs
        pitch = -(-n_joint // lanes) * lanes
        lengths = {
            "tracked": n_tracked,
            "state": n_state,
            "input": cell.n_inputs,
            "output": len(cell.outputs),
            "joint": n_joint,
            "covariance": n_state**2,
            "process_noise": n_tracked**2,
            "slopes": n_tracked * (n_state + cell.n_inputs),
            "spread": n_joint * pitch,
        }
        rows.append((n_tracked, n_state, n_joint, pitch, *(ends.get(name, 0) for name in lengths)))
        ends = {name: ends.get(name, 0) + length for name, length in lengths.items()}
    return np.array(rows, filtering.MEMBER), ends


def _renaming(member: FilteredCell) -> list[int]:
    """The state takes its predecessors' slots, and the new signals take those that fall free."""
    cell, taken = member.cell, member.successors.tolist()
    n_tracked = len(cell.tracked)
    free = sorted(set(range(n_tracked + len(taken) + cell.n_inputs)).difference(taken))
    return [*free[:n_tracked], *taken, *free[n_tracked:]]


class KalmanFilter:
    """Threads may share one, since each gets memory of its own to work in."""

    def __init__(self, members: Sequence[FilteredCell]) -> None:
        self._members, self._local = members, threading.local()
        self._table, self._lengths = _layout(members)
        self._cell = members[0].cell
        self._wiring = self._cell.loop.wiring
        if len(members) > 1:
            self._cell, moves = side_by_side([member.cell for member in members])
            cells = [(member.cell, moved) for member, moved in zip(members, moves, strict=True)]
            state = [(moved[s], delay) for cell, moved in cells for s, delay in cell.state]
            tracked = [moved[signal] for cell, moved in cells for signal in cell.tracked]
            self._wiring = self._cell.loop.wiring._replace(
                state=np.array(state, LINK), tracked=np.array(tracked, np.intp)
            )

    def _memory(self) -> tuple[Frame, filtering.Filter]:
        if (memory := getattr(self._local, "memory", None)) is not None:
            return memory
        members, lengths, cell = self._members, self._lengths, self._cell
        n_places = cell.n_signals * (cell.depth + 1)
        work = filtering.Filter(
            self._table,
            members[0].cell.n_inputs,
            len(members[0].cell.outputs),
            process_noise=np.concatenate([member.process_noise.ravel() for member in members]),
            noise=np.concatenate([member.measurement_noise for member in members]),
            successors=np.array([at for member in members for at in _renaming(member)], np.intp),
            slots=np.zeros(lengths["joint"], np.intp),
            next_slots=np.zeros(lengths["joint"], np.intp),
            signals=np.zeros(n_places),
            pulls=np.zeros(n_places),
            slopes=np.zeros(lengths["slopes"]),
            joint=np.zeros(lengths["joint"]),
            spread=buffer(lengths["spread"], np.float64),
            column=buffer(int(self._table["pitch"].max()), np.float64),
            predicted=np.zeros(lengths["output"]),
            variances=np.zeros(lengths["output"]),
        )
        self._local.memory = cell.loop.frame(cell.weights, rows=1), work
        return self._local.memory

    def load(self, member: FilteredCell) -> None:
        """On this thread, take the weights and noise of a member that is wired as its only one."""
        frame, work = self._memory()
        frame.weights[: len(member.cell.weights)] = member.cell.weights[member.cell.loop.order]
        work.process_noise[:] = member.process_noise.ravel()
        work.noise[:] = member.measurement_noise

    def follow(
        self,
        start: State,
        inputs: Doubles,
        measured: Doubles,
        wanted: Indices | None = None,
        period: int = 0,
    ) -> FilterResult:
        """See `FilteredCell.filter`. The members' outputs and states stand side by side."""
        (frame, work), wanted = self._memory(), _NO_SAMPLES if wanted is None else wanted
        predicted, variances = np.empty((2, len(measured), len(work.predicted)))
        states = np.empty((len(wanted), len(start.values)))
        after = (start.values.copy(), start.covariances.copy())
        before = start[:] if period else after
        size = min(_SLICE_WORK // self._lengths["spread"] + 1, _MAX_SLICE)
        size += -size % (period or 1)
        for first in range(0, len(measured), size):
            stop_if_cancelled()
            part, kept = slice(first, first + size), slice(None)
            if size < len(measured):
                kept = slice(*wanted.searchsorted([first, first + size]))
            track = filtering.Track(
                predicted[part], variances[part], wanted[kept] - first, states[kept]
            )
            samples = (inputs[part], measured[part], int(period or size))
            filtering.follow(frame, self._wiring, work, *samples, before, after, track)
            callbacks.raise_pending()
        return FilterResult(predicted, variances, states, State(*after), work.slopes.copy())

    def step(
        self, state: State, sample: Doubles, scaling: Doubles, shares: Doubles
    ) -> tuple[bool, State]:
        """See `filtering.step`."""
        frame, work = self._memory()
        after = np.empty(len(state.values)), np.empty(len(state.covariances))
        is_finite = filtering.step(
            frame, self._wiring, work, scaling, shares, sample, state[:], after
        )
        callbacks.raise_pending()
        return is_finite, State(*after)
