"""The piecewise op. It looks each value up among the knots, so a row's cost hardly grows with them.

It has `setting` inputs with knots, and `Piecewise.constants` describes their tables. Its memory
holds each value's ramp, then how far up that ramp the value is, and then a number for each knot.
"""

from typing import NamedTuple

import numpy as np

from netwright.core.arrays import Floats
from netwright.engine.kernels.features import copy
from netwright.engine.kernels.frames import (
    ACCUMULATE,
    GRADIENT,
    JACOBIAN,
    UPSTREAM,
    Frame,
    FramePointer,
    Op,
    pitch_of,
)
from netwright.engine.kernels.functions import clip
from netwright.engine.kernels.jit.marks import inlined
from netwright.engine.kernels.planes import clear
from netwright.engine.kernels.vectors import constant, filled, lanes_of, load, store, where


class _Input(NamedTuple):
    """Where one input's numbers start."""

    n_ramps: int
    knots: int  # Among the constants,
    gains: int
    cells: int
    n_cells: int
    weights: int  # among the weights,
    values: int  # and in the signals.
    ramps: int
    rises: int


@inlined
def _number(op: Op, index: int) -> float:
    return constant(op.details, op.callback, index)  # `details` only makes it a float64.


@inlined
def _width(op: Op) -> int:
    return (op.n_out - op.n_in) // int(op.setting)


@inlined
def _input(op: Op, unit: int, pitch: int) -> _Input:
    count, n_cells = int(_number(op, 1 + 4 * unit)), int(_number(op, 2 + 4 * unit))
    knots, n_earlier = int(_number(op, 3 + 4 * unit)), int(_number(op, 4 + 4 * unit))
    return _Input(
        count,
        knots,
        knots + count + 1,
        knots + 2 * count + 1,
        n_cells,
        op.weights + n_earlier * _width(op),
        (op.source + unit) * pitch,
        (op.memory + unit) * pitch,
        (op.memory + int(op.setting) + unit) * pitch,
    )


@inlined
def _locate(values: Floats, op: Op, at: _Input, pitch: int) -> None:
    """In short loops, of which a processor can run many turns at once."""
    like, table, last, lanes = op.details, op.callback, at.n_ramps - 1, lanes_of(values)
    lowest, last_cell = _number(op, at.knots), at.n_cells - 1.0
    cells_per_unit = at.n_cells / (_number(op, at.knots + at.n_ramps) - lowest)
    for row in range(0, pitch, lanes):
        cell = (load(values, at.values + row) - lowest) * cells_per_unit
        cell = where(cell > 0.0, cell, 0.0)  # NaN too.
        store(values, at.ramps + row, where(cell < last_cell, cell, last_cell), pitch)
    for row in range(pitch):
        ramp = constant(like, table, at.cells + int(values[np.uintp(at.ramps + row)]))
        values[np.uintp(at.ramps + row)] = ramp
    for row in range(pitch):
        x, ramp = values[np.uintp(at.values + row)], int(values[np.uintp(at.ramps + row)])
        # The first step takes no branch, which would often be guessed wrong.
        ramp = min(ramp + (x >= constant(like, table, at.knots + ramp + 1)), last)
        while (x >= constant(like, table, at.knots + ramp + 1)) & (ramp < last):
            ramp += 1
        values[np.uintp(at.ramps + row)] = ramp
        rise = (x - constant(like, table, at.knots + ramp)) * constant(like, table, at.gains + ramp)
        values[np.uintp(at.rises + row)] = rise
    for row in range(0, pitch, lanes):
        store(values, at.rises + row, clip(load(values, at.rises + row) - 1.0, 1.0), pitch)


def forward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    values, weights = pointer[0].values, pointer[0].weights
    pitch, n_ramped, width = pitch_of(values, rows), int(op.setting), _width(op)
    middles = (op.memory + 2 * n_ramped) * pitch
    copy(values, (op.target + n_ramped * width) * pitch, op.source * pitch, op.n_in * pitch)
    for unit in range(n_ramped):
        at = _input(op, unit, pitch)
        _locate(values, op, at, pitch)
        for function in range(width):
            total = 0.0
            for ramp in range(at.n_ramps):
                weight = np.float64(weights[np.uintp(at.weights + function + ramp * width)])
                values[np.uintp(middles + ramp)] = 2 * total + weight
                total += weight
            out, whole = (op.target + function * n_ramped + unit) * pitch, values.dtype.type(total)
            for row in range(pitch):
                ramp = int(values[np.uintp(at.ramps + row)])
                weight = weights[np.uintp(at.weights + function + ramp * width)]
                middle = values[np.uintp(middles + ramp)] - whole
                values[np.uintp(out + row)] = middle + weight * values[np.uintp(at.rises + row)]


@inlined
def _add_gradient(frame: Frame, op: Op, at: _Input, function: int, out: int, rows: int) -> None:
    """Share each delta between the knots around its value. A ramp is 1 above it, and -1 below."""
    values, width = frame.values, _width(op)
    sums = (op.memory + 2 * int(op.setting)) * pitch_of(values, rows)
    clear(values, sums, at.n_ramps + 1)
    for row in range(rows):
        knot, delta = (
            sums + int(values[np.uintp(at.ramps + row)]),
            frame.deltas[np.uintp(out + row)],
        )
        lean = delta * values[np.uintp(at.rises + row)]
        values[np.uintp(knot)] += delta - lean
        values[np.uintp(knot + 1)] += delta + lean
    balance = 0.0
    for knot in range(at.n_ramps + 1):
        balance += 0.5 * values[np.uintp(sums + knot)]
    for ramp in range(at.n_ramps):
        balance -= values[np.uintp(sums + ramp)]
        frame.gradient[np.uintp(at.weights + function + ramp * width)] += balance


@inlined
def _write_jacobian(frame: Frame, op: Op, at: _Input, function: int, out: int, pitch: int) -> None:
    for row in range(0, pitch, lanes_of(frame.values)):
        own, rise = load(frame.values, at.ramps + row), load(frame.values, at.rises + row)
        delta = load(frame.deltas, out + row)
        for ramp in range(at.n_ramps):
            place = (at.weights + function + ramp * _width(op)) * pitch + row
            store(frame.jacobian, place, delta * clip(2.0 * (own - ramp) + rise, 1.0), pitch)


@inlined
def _pass_on(
    frame: Frame, op: Op, at: _Input, function: int, out: int, to: int, pitch: int
) -> None:
    values, deltas, width = frame.values, frame.deltas, _width(op)
    like, table = op.details, op.callback
    lowest, highest = _number(op, at.knots), _number(op, at.knots + at.n_ramps)
    for row in range(pitch):
        x, ramp = values[np.uintp(at.values + row)], int(values[np.uintp(at.ramps + row)])
        weight = frame.weights[np.uintp(at.weights + function + ramp * width)]
        if lowest <= x < highest:
            slope = weight * constant(like, table, at.gains + ramp)
            deltas[np.uintp(to + row)] += slope * deltas[np.uintp(out + row)]


@inlined
def _pass_on_broadly(
    frame: Frame, op: Op, at: _Input, function: int, out: int, to: int, pitch: int
) -> None:
    """Each ramp's slope is spread over the layer's reach, so many ramps count at each value."""
    values, deltas, width, reach = frame.values, frame.deltas, _width(op), _number(op, 0)
    for ramp in range(at.n_ramps):
        low, high = _number(op, at.knots + ramp), _number(op, at.knots + ramp + 1)
        spread = max(reach - (high - low) / 2, 0.0)
        weight = frame.weights[np.uintp(at.weights + function + ramp * width)]
        slope = filled(values, 2 * weight / (high - low + 2 * spread))
        for row in range(0, pitch, lanes_of(values)):
            x, part = load(values, at.values + row), slope * load(deltas, out + row)
            part = where(x < low - spread, 0.0, where(x < high + spread, part, 0.0))
            store(deltas, to + row, load(deltas, to + row) + part, pitch)


def backward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    frame = pointer[0]
    pitch, n_ramped, width = pitch_of(frame.values, rows), int(op.setting), _width(op)
    passed = (op.target + n_ramped * width) * pitch
    for unit in range(n_ramped):
        at = _input(op, unit, pitch)
        if mode & GRADIENT and not mode & ACCUMULATE:
            clear(frame.gradient, at.weights, at.n_ramps * width)
        for function in range(width):
            out = (op.target + function * n_ramped + unit) * pitch
            if mode & GRADIENT:
                _add_gradient(frame, op, at, function, out, rows)
            if mode & JACOBIAN:
                _write_jacobian(frame, op, at, function, out, pitch)
            if mode & UPSTREAM and _number(op, 0):
                _pass_on_broadly(frame, op, at, function, out, passed + unit * pitch, pitch)
            elif mode & UPSTREAM:
                _pass_on(frame, op, at, function, out, passed + unit * pitch, pitch)
    if mode & UPSTREAM:
        copy(frame.deltas, op.source * pitch, passed, op.n_in * pitch)
