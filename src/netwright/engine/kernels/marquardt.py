"""Levenberg-Marquardt on a cell's free runs, many steps to a call.

On a short recording a step takes less time than Python would need to arrange it. The steps are
those of `LevenbergMarquardt` on a `SequenceObjective`, which the tests hold them to.
"""

from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Doubles, Indices
from netwright.engine.kernels.cholesky import MAX_DAMPING, MIN_DAMPING, solve
from netwright.engine.kernels.frames import Frame, FramePointer, pointer_to
from netwright.engine.kernels.jit.marks import inlined, inner, kernel
from netwright.engine.kernels.loop import Course, Wiring, clear, play, read_off, tape_of
from netwright.engine.kernels.sensitivities import Workspace, add_batch
from netwright.engine.kernels.vectors import flush_denormals, restore_denormals


class Problem(NamedTuple):
    """The parameters are the cell's, and then the changes to each segment's free start."""

    owners: Indices  # For each weight that may learn, its parameter or -1.
    strengths: Doubles  # Of the penalty, over the number of scored samples.
    starts: Doubles  # Before any change.
    start_scale: float
    n_scored: int
    order: Indices  # Of the segments,
    together: int  # of which so many run side by side.


class Descent(NamedTuple):
    parameters: Doubles
    damping: Doubles  # One number, which the next call goes on from.
    tolerance: float
    trial: Doubles
    gradient: Doubles
    matrix: Doubles
    diagonal: Doubles
    factor: Doubles  # The solver's memory,
    factor_pitch: int
    step: Doubles  # and its right side, which becomes the solution.


@inner
def _set(
    pointer: FramePointer, course: Course, problem: Problem, n_free: int, parameters: Doubles
) -> float:
    """Put the parameters in their places, and return the factor from ½Σe² to the value."""
    weights, starts, exponent = pointer[0].weights, course.starts, 0.0
    for weight, owner in enumerate(problem.owners):
        if owner >= 0:
            weights[weight] = parameters[owner]
    at = len(parameters) - n_free * len(starts)
    for number in range(len(starts)):
        for entry in range(starts.shape[1] - n_free, starts.shape[1]):
            change = problem.start_scale * parameters[at]
            starts[number, entry] = problem.starts[number, entry] + change
            at += 1
    for at, strength in enumerate(problem.strengths):
        exponent += strength * parameters[at] * parameters[at]
    return np.exp(min(exponent, 100.0)) / problem.n_scored


@inner
def _squares(
    pointer: FramePointer, wiring: Wiring, memory: Doubles, course: Course, problem: Problem
) -> float:
    total = 0.0
    for first in range(0, len(problem.order), problem.together):
        batch = problem.order[first : first + problem.together]
        tape, _ = play(pointer, wiring, memory, course, batch)
        total += read_off(wiring, tape, memory[:0], course, batch)
    return total


@inlined
def _gather(space: Workspace, problem: Problem, descent: Descent, scale: float) -> None:
    """The lower triangle and the gradient by parameters, from those by weights."""
    matrix, gradient, owners = descent.matrix, descent.gradient, problem.owners
    error, n_starts = space.n_weights, space.n_free * len(problem.order)
    for row in range(len(gradient)):
        gradient[row] = 0.0
        for column in range(row + 1):
            matrix[row, column] = 0.0
    for i, owner in enumerate(owners):
        if owner < 0:
            continue
        gradient[owner] += scale * space.matrix[error * space.pitch + i]
        for j in range(i + 1):
            if owners[j] >= 0:
                copies = 2.0 if owners[j] == owner and j != i else 1.0
                product = copies * scale * space.matrix[np.uintp(i * space.pitch + j)]
                matrix[np.uintp(max(owner, owners[j])), np.uintp(min(owner, owners[j]))] += product
    across = scale * problem.start_scale
    for number in range(n_starts):
        row, at, entry = (
            len(gradient) - n_starts + number,
            number * space.pitch,
            number % space.n_free,
        )
        gradient[row] = across * space.start_rows[at + error]
        for j, owner in enumerate(owners):
            if owner >= 0:
                matrix[row, owner] += across * space.start_rows[np.uintp(at + j)]
        for other in range(entry + 1):
            product = space.start_rows[at + error + 1 + other]
            matrix[row, row - entry + other] = across * problem.start_scale * product


@kernel
def descend(
    frame: Frame,
    wiring: Wiring,
    memory: Doubles,
    course: Course,
    space: Workspace,
    problem: Problem,
    descent: Descent,
    values: Doubles,
) -> int:
    """Take a step for each of `values`, and fill them in. Returns how many lowered the value."""
    before, pointer = flush_denormals(), pointer_to(frame)
    parameters, gradient, step = descent.parameters, descent.gradient, descent.step
    scale = _set(pointer, course, problem, space.n_free, parameters)
    damping, n_done, is_stalled = descent.damping[0], 0, False
    while n_done < len(values) and not is_stalled:
        clear(space.matrix, 0, space.pitch * (space.n_weights + 1 + space.n_free))
        for first in range(0, len(problem.order), problem.together):
            batch = problem.order[first : first + problem.together]
            # If one batch holds all segments, the trial that was accepted is still on the tape.
            if n_done == 0 or len(batch) < len(problem.order):
                play(pointer, wiring, memory, course, batch)
            add_batch(pointer, wiring, tape_of(wiring, memory, len(batch)), course, batch, space)
        value = 0.5 * scale * space.matrix[space.n_weights * (space.pitch + 1)]
        _gather(space, problem, descent, scale)
        for at, strength in enumerate(problem.strengths):
            gradient[at] += 2 * value * strength * parameters[at]
            descent.matrix[at, at] += 2 * value * strength

        growth, is_stalled = 2.0, True
        while damping < MAX_DAMPING and value < np.inf:
            for at in range(len(parameters)):
                step[at], descent.diagonal[at] = -gradient[at], damping
            if solve(descent.factor, descent.factor_pitch, descent.matrix, descent.diagonal, step):
                expected = 0.0
                for at in range(len(parameters)):
                    descent.trial[at] = parameters[at] + step[at]
                    expected += 0.5 * step[at] * (damping * step[at] - gradient[at])
                scale = _set(pointer, course, problem, space.n_free, descent.trial)
                values[n_done] = scale * _squares(pointer, wiring, memory, course, problem)
                fall = value - values[n_done]
                if fall > descent.tolerance * value and expected > 0:
                    quality = 2 * min(fall / expected, 1.0) - 1
                    damping = max(damping * max(1 / 3, 1 - quality**3), MIN_DAMPING)
                    for at in range(len(parameters)):
                        parameters[at] = descent.trial[at]
                    n_done, is_stalled = n_done + 1, False
                    break
                if expected <= descent.tolerance * value:
                    break
            damping, growth = damping * growth, 2 * growth
    descent.damping[0] = damping
    restore_denormals(before)
    return n_done
