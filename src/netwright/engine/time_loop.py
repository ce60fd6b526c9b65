"""Running a cell on the compiled time loop: freely, to a fixed point, or with a Kalman filter."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.core.errors import DivergenceError
from netwright.core.memory import require_memory
from netwright.core.networks.cell import Cell, Link
from netwright.core.parallel import stop_if_cancelled
from netwright.engine import callbacks
from netwright.engine.kernels import loop
from netwright.engine.kernels.frames import COUNTING, Frame
from netwright.engine.kernels.loop import LINK, MOST_SEGMENTS, STAGE, Wiring
from netwright.engine.kernels.machine import VECTOR_BYTES, buffer
from netwright.engine.kernels.matrices import PANEL
from netwright.engine.program import Program

SETTLING_TOLERANCE = 1e-10
SETTLING_STEPS = 251  # A prime, so that a short cycle does not look like a fixed point.
_MAX_ROUNDS, _ROWS_AT_A_TIME = 400, 256  # Of settling.
_BLOCK = 2048  # Steps on the tape at a time.
_LEADS = (512, 2048)  # Steps within which a model may forget where it started.
_CHUNK = 256  # Steps that pieces take at a time, so that their tape stays in the cache.
_MIN_PIECES, _LANES, _MAX_PIECES, _MAX_LEADS_IN_A_PIECE = 4, 16, 64, 8
_ROUNDING = 1e-12
_NONE = np.empty((0, 0))


def segments_between(edges: Indices, next_segments: Indices | int = -1) -> NDArray[np.void]:
    """Segments from each edge to the next. One passes its last state on to its next, if any."""
    segments = np.empty(len(edges) - 1, loop.SEGMENT)
    segments["first"] = segments["scored"] = edges[:-1]
    segments["end"], segments["next_segment"] = edges[1:], next_segments
    return segments


def held_segments(n_rows: int, n_steps: int) -> NDArray[np.void]:
    """A segment for each row, scored at its last step, whose last state becomes its next start."""
    segments = segments_between(np.arange(n_rows + 1) * n_steps, next_segments=np.arange(n_rows))
    segments["scored"] = segments["end"] - 1
    return segments


def _links(links: Sequence[Link]) -> NDArray[np.void]:
    return np.array(list(map(tuple, links)), LINK)


class TimeLoop:
    """A cell as the tables that the kernels run. They are only read, so threads may share them.

    They hold this process's addresses, so they cannot be pickled.

    In a frame the weights of stages that learn come first, so that derivatives can stop there.
    """

    def __init__(self, cell: Cell, dtype: DTypeLike = np.float64) -> None:
        self.dtype, laid_out = np.dtype(dtype), list(cell.laid_out())
        self._weights, self._n_outputs = cell.weights, len(cell.outputs)
        learns = [(cell.owners[place] >= 0).any() for *_, place in laid_out]
        in_learning_stage = np.repeat(learns, [stage.n_weights for stage in cell.stages])
        self.order = np.argsort(~in_learning_stage, kind="stable")
        self.n_learning = int(in_learning_stage.sum())
        new_places = np.append(np.argsort(self.order), 0)

        self._programs, self._n_units = [], 0  # A program keeps the user's activations alive.
        tables: list[Any] = []
        stages, links = [], list[Link]()
        for (stage, signal, place), learning in zip(laid_out, learns, strict=True):
            program = Program(len(stage.links), dtype, backward=True)
            target = program.add_chain(stage.layers) + self._n_units
            ops = program.ops()
            for name in "source", "target", "memory":
                ops[name] += self._n_units
            ops["weights"] += new_places[place.start]
            first_op = sum(map(len, tables))
            extent = (first_op, first_op + len(ops), len(links), len(links) + len(stage.links))
            stages.append((*extent, self._n_units, target, signal, stage.width, learning))
            self._programs.append(program)
            self._n_units += program.n_units
            tables.append(ops)
            links += stage.links
        self._ops = np.concatenate(tables)
        self.wiring = Wiring(
            np.array(stages, STAGE),
            _links(links),
            _links(cell.state),
            np.array(cell.tracked, np.intp),
            cell.n_inputs,
            len(cell.outputs),
            cell.n_signals,
            cell.depth,
        )

    def with_weights(self, weights: Floats) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _weights=weights)
        return other

    def frame(self, weights: Floats, rows: int = MOST_SEGMENTS) -> Frame:
        dtype, pitch = self.dtype, self.pitch(rows)
        frame = Frame(
            ops=self._ops,
            weights=buffer(len(weights), dtype),
            gradient=np.empty(0, dtype),
            values=buffer(self._n_units * pitch, dtype),
            deltas=buffer(self._n_units * pitch, dtype),
            jacobian=np.empty(0, dtype),
            scratch=buffer(PANEL * pitch, dtype),
            counting=COUNTING,
            random=np.zeros(1, np.uint64),
            chunk=pitch,
        )
        frame.weights[: len(weights)] = weights[self.order]
        return frame

    def pitch(self, rows: int) -> int:
        lanes = VECTOR_BYTES // self.dtype.itemsize
        return 1 if rows == 1 else -(-rows // lanes) * lanes

    def tape(self, n_steps: int, rows: int) -> Floats:
        size = self.wiring.n_signals * (self.wiring.depth + n_steps) * self.pitch(rows)
        what = f"Running {self.wiring.n_signals:,} signals for {n_steps:,} steps"
        require_memory(size * self.dtype.itemsize, what, "Choose a shorter `horizon=`.")
        return buffer(size, self.dtype)

    def play(self, inputs: Doubles, segments: NDArray[np.void], starts: Doubles) -> Doubles:
        """The outputs at the segments' scored samples, and NaN elsewhere."""
        outputs = np.full((len(inputs), self._n_outputs), np.nan)
        if not len(segments):
            return outputs
        longest = int(np.max(segments["end"] - segments["first"]))
        is_chain = (segments["next_segment"] == np.arange(len(segments)) + 1).any()
        together = 1 if is_chain or longest > 16 * _BLOCK else min(len(segments), 16)
        frame, tape = self.frame(self._weights, together), self.tape(longest, together)
        course = loop.Course(inputs, _NONE, segments, starts, _NONE, outputs, _NONE)
        size = together * (2**16 // (together * longest) + 1)
        for first in range(0, len(segments), size):
            stop_if_cancelled()
            numbers = np.arange(first, min(first + size, len(segments)))
            loop.sweep(frame, self.wiring, tape, course, numbers, together)
            callbacks.raise_pending()
        return outputs

    def run(self, inputs: Doubles, state: Doubles) -> Doubles:
        """The outputs of one free run, in memory that does not grow with its length."""
        outputs, done = np.empty((len(inputs), self._n_outputs)), 0
        for lead in _LEADS:
            while (left := len(inputs) - done) >= _MIN_PIECES * lead:
                length = lead * min(max(left // (_LANES * lead), 1), _MAX_LEADS_IN_A_PIECE)
                count = min(left // length, _MAX_PIECES)
                block = inputs[done : done + count * length]
                pieces = block.reshape(count, length, inputs.shape[1])
                part, state = self._side_by_side(pieces, state, lead)
                outputs[done : done + len(part)] = part
                done += len(part)
                if len(part) < count * length:
                    break
        outputs[done:] = self.chain(inputs[done:], state, np.empty(0, np.intp))[0]
        return outputs

    def _advance(self, pieces: Doubles, states: Doubles) -> Doubles:
        """The outputs of pieces by steps by inputs. Each one's state moves on to its end."""
        count, length, n_inputs = pieces.shape
        segments = segments_between(np.arange(count + 1) * _CHUNK, next_segments=np.arange(count))
        outputs = np.empty((count, length, self._n_outputs))
        for first in range(0, length, _CHUNK):
            part = np.s_[:, first : first + _CHUNK]
            inputs = pieces[part].copy().reshape(count * _CHUNK, n_inputs)
            outputs[part] = self.play(inputs, segments, states).reshape(count, _CHUNK, -1)
        return outputs

    def _side_by_side(self, pieces: Doubles, state: Doubles, lead: int) -> tuple[Doubles, Doubles]:
        """The start of a run, and the state after it, with all of its pieces run at once.

        A stable model forgets its state, so each piece's start is guessed by running the last
        `lead` steps of the piece before. The result ends before the first guess that proves wrong.
        """
        guesses = np.tile(state, (len(pieces) - 1, 1))
        self._advance(pieces[:-1, -lead:], guesses)
        states = np.vstack([state, guesses])
        outputs = self._advance(pieces, states)
        with np.errstate(invalid="ignore"):
            misfits = np.abs(states[:-1] - guesses).max(axis=1, initial=0)
        n_right = 1 + int(np.cumprod(misfits < _ROUNDING).sum())
        return outputs[:n_right].reshape(-1, self._n_outputs), states[n_right - 1]

    def chain(self, inputs: Doubles, state: Doubles, wanted: Indices) -> tuple[Doubles, Doubles]:
        """A free run, step after step: its outputs, and the state before each wanted sample."""
        edges = np.unique([*range(0, len(inputs), _BLOCK), *wanted, len(inputs)])
        states = np.tile(state, (len(edges), 1))
        outputs = self.play(
            inputs, segments_between(edges, next_segments=np.arange(1, len(edges))), states
        )
        return outputs, states[edges.searchsorted(wanted)]

    def settled(self, inputs: Doubles, state: Doubles) -> Doubles:
        """For each row of inputs, the outputs once the cell has come to rest from this state."""
        outputs = np.empty((len(inputs), self._n_outputs))
        for first in range(0, len(inputs), _ROWS_AT_A_TIME):
            rows = inputs[first : first + _ROWS_AT_A_TIME]
            held = np.repeat(rows, SETTLING_STEPS, axis=0)
            segments = held_segments(len(rows), SETTLING_STEPS)
            states = np.tile(state, (len(rows), 1))
            for _ in range(_MAX_ROUNDS):
                before = states.copy()
                played = self.play(held, segments, states)
                outputs[first : first + len(rows)] = played[segments["scored"]]
                with np.errstate(invalid="ignore"):
                    is_still = np.abs(states - before).max(axis=1, initial=0) < SETTLING_TOLERANCE
                if is_still.all():
                    break
            else:
                raise DivergenceError(
                    f"The model does not settle on row {first + is_still.argmin()} within "
                    f"{_MAX_ROUNDS * SETTLING_STEPS:,} steps: it oscillates or integrates there."
                )
        return outputs


@functools.lru_cache(maxsize=64)
def _tables(shape: "_Shape") -> TimeLoop:
    return TimeLoop(shape.cell)


@dataclass(frozen=True)
class _Shape:
    """A cell, compared by all but its weights."""

    key: tuple[object, ...]
    cell: Cell = field(compare=False)


def loop_of(cell: Cell) -> TimeLoop:
    """A search makes the same few shapes many times, and they share their tables."""
    owners = None if cell.param_index is None else cell.param_index.tobytes()
    shape = _Shape((cell.n_inputs, cell.stages, cell.outputs, owners), cell)
    return _tables(shape).with_weights(cell.weights)
