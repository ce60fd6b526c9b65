"""The Gauss-Newton matrix of a free run, by forward sensitivities.

Once a segment has been run, its steps can be differentiated many at a time, as rows. Only
S(t) = direct(t) + Σ A(t, delay)·S(t - delay) must go in order, and its vectors run across weights.
"""

from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Floats, Indices
from netwright.engine.kernels.frames import JACOBIAN, REMEMBER, Frame, FramePointer, pointer_to
from netwright.engine.kernels.jit.marks import inlined, inner, kernel
from netwright.engine.kernels.loop import (
    Course,
    Tape,
    Wiring,
    clear,
    differentiate,
    evaluate,
    place_of,
    play,
)
from netwright.engine.kernels.matrices import Matrix, multiply, transpose
from netwright.engine.kernels.tiles import ADD, TILE_VECTORS
from netwright.engine.kernels.vectors import (
    flush_denormals,
    lanes_of,
    load,
    restore_denormals,
    store,
)

STEPS = 16  # Differentiated at a time: a whole number of vectors on every processor.
KEPT_ROWS = 96  # Of the Jacobian, between two updates of the matrix.


class Workspace(NamedTuple):
    """A row has a column for each weight, then the error, then each free entry of the start."""

    n_weights: int
    n_free: int  # The last entries of the state.
    pitch: int  # Of rows.
    window: int  # Rows of sensitivities that a step can reach back to.
    columns: Indices  # For each entry of the state that is fed back, its row in that window.
    counting: Indices
    line: Floats  # One segment's signals.
    pulls: Floats
    feedback: Floats  # A: steps by tracked signals by the window.
    rows: Floats  # S: the window, then steps by tracked signals.
    kept: Floats
    matrix: Floats  # The lower triangle of [J e]ᵀ[J e].
    start_rows: Floats  # Each segment's own rows of that matrix.


@inlined
def _copy(out: Floats, to: int, source: Floats, start: int, count: int) -> None:
    for place in range(0, count, lanes_of(out)):
        store(out, to + place, load(source, start + place), count - place)


@inner
def _absorb(space: Workspace, n_kept: int) -> None:
    size, pitch = space.n_weights + 1 + space.n_free, space.pitch
    panel = TILE_VECTORS * lanes_of(space.kept)
    for column in range(0, size, panel):
        out = Matrix(space.matrix, column * pitch + column, pitch, 1)
        left, right = Matrix(space.kept, column, 1, pitch), Matrix(space.kept, column, pitch, 1)
        shape = (size - column, min(panel, size - column), n_kept)
        multiply(out, left, right, shape, ADD, space.kept)


@inner
def _advance(pointer: FramePointer, wiring: Wiring, space: Workspace, line: Tape, now: int) -> None:
    """Fill the sensitivities of the next steps."""
    n_tracked, pitch, window = len(wiring.tracked), space.pitch, space.window
    pulls = Tape(space.pulls, STEPS, wiring.n_signals * STEPS)
    jacobian = Matrix(pointer[0].jacobian, 0, STEPS, 1)
    fed_back = wiring.state[len(wiring.state) - len(space.columns) :]
    evaluate(pointer, wiring, line, now, 1, STEPS, REMEMBER)
    for number, signal in enumerate(wiring.tracked):
        present = differentiate(pointer, wiring, pulls, signal, STEPS, JACOBIAN)
        direct = Matrix(space.rows, (window + number) * pitch, n_tracked * pitch, 1)
        transpose(direct, jacobian, space.counting, space.n_weights, STEPS)
        for entry, link in enumerate(fed_back):
            source, target = place_of(pulls, present, link), number * window + space.columns[entry]
            for step in range(STEPS):
                slope = space.pulls[np.uintp(source + step)]
                space.feedback[np.uintp(step * n_tracked * window + target)] = slope
    for row in range(window, window + STEPS * n_tracked):
        clear(space.rows, row * pitch + space.n_weights, 1 + space.n_free)
    shape = (n_tracked, space.n_weights + 1 + space.n_free, window)
    if window:
        for row in range(0, STEPS * n_tracked, n_tracked):
            out = Matrix(space.rows, (window + row) * pitch, pitch, 1)
            slopes = Matrix(space.feedback, row * window, window, 1)
            multiply(out, slopes, Matrix(space.rows, row * pitch, pitch, 1), shape, ADD, space.rows)


@inlined
def _single_out(wiring: Wiring, tape: Tape, lane: int, n_steps: int, memory: Floats) -> Tape:
    """One lane's inputs and tracked signals, on a tape whose rows are successive steps."""
    line = Tape(memory, len(memory) // wiring.n_signals, 1)
    for number in range(wiring.n_inputs + len(wiring.tracked)):
        signal = number if number < wiring.n_inputs else wiring.tracked[number - wiring.n_inputs]
        for step in range(wiring.depth + n_steps):
            value = tape.values[np.uintp(step * tape.step + signal * tape.stride + lane)]
            memory[np.uintp(signal * line.stride + step)] = value
    return line


@inner
def _add_segment(
    pointer: FramePointer, wiring: Wiring, space: Workspace, line: Tape, targets: Floats, lead: int
) -> None:
    """Add a segment to the matrix. Its first `lead` steps are not scored."""
    n_tracked, pitch, window, n_kept = len(wiring.tracked), space.pitch, space.window, 0
    clear(space.rows, 0, window * pitch)
    for entry in range(space.n_free):
        space.rows[space.columns[entry] * pitch + space.n_weights + 1 + entry] = 1.0
    for first in range(0, len(targets), STEPS):
        _advance(pointer, wiring, space, line, wiring.depth + first)
        for step in range(max(first, lead), min(first + STEPS, len(targets))):
            for output in range(wiring.n_outputs):
                target = targets[step, output]
                if np.isnan(target):
                    continue
                row = window + (step - first) * n_tracked + output
                _copy(space.kept, n_kept * pitch, space.rows, row * pitch, pitch)
                value = line.values[wiring.tracked[output] * line.stride + wiring.depth + step]
                space.kept[n_kept * pitch + space.n_weights] = value - target
                n_kept += 1
                if n_kept == KEPT_ROWS:
                    _absorb(space, n_kept)
                    n_kept = 0
        _copy(space.rows, 0, space.rows, STEPS * n_tracked * pitch, window * pitch)
    _absorb(space, n_kept)


@inner
def add_batch(
    pointer: FramePointer,
    wiring: Wiring,
    tape: Tape,
    course: Course,
    batch: Indices,
    space: Workspace,
) -> None:
    """Add the listed segments, whose runs are on the tape, to the workspace's matrix."""
    own, size = (space.n_weights + 1) * space.pitch, space.n_free * space.pitch
    for lane, number in enumerate(batch):
        segment = course.segments[number]
        targets = course.targets[segment.first : segment.end]
        line = _single_out(wiring, tape, lane, len(targets), space.line)
        _add_segment(pointer, wiring, space, line, targets, segment.scored - segment.first)
        _copy(space.start_rows, number * size, space.matrix, own, size)
        clear(space.matrix, own, size)


@kernel
def gauss_newton(
    frame: Frame, wiring: Wiring, memory: Floats, course: Course, batch: Indices, space: Workspace
) -> None:
    """Run the listed segments, and add them to the workspace's matrix."""
    before, pointer = flush_denormals(), pointer_to(frame)
    tape, _ = play(pointer, wiring, memory, course, batch)
    add_batch(pointer, wiring, tape, course, batch, space)
    restore_denormals(before)
