"""The dense op. Its weights are a matrix of inputs by outputs, with the biases as a last row."""

from netwright.engine.kernels.frames import (
    ACCUMULATE,
    GRADIENT,
    JACOBIAN,
    UPSTREAM,
    FramePointer,
    Op,
    add_to_gradient,
    pitch_of,
)
from netwright.engine.kernels.jit.marks import inlined
from netwright.engine.kernels.matrices import (
    Matrix,
    corner,
    multiply,
    multiply_by_dots,
    multiply_transposed,
)
from netwright.engine.kernels.tiles import ADD, DOT_COLUMNS, GATE, RECTIFY, SET
from netwright.engine.kernels.vectors import filled, first, lanes_of, load, store, where

# What it costs, in multiply-adds of vectors, to add up one vector's lanes and to transpose one.
_TOTAL_COST, _TRANSPOSE_COST = 4, 10
_DEPTH = 128  # Inputs of a wide layer at a time, so that they and their weights stay in the cache.


def forward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    frame = pointer[0]
    values, pitch = frame.values, pitch_of(frame.values, rows)
    # The spare unit after every signal is set to one, so that the biases are ordinary weights.
    for row in range(0, pitch, lanes_of(values)):
        store(values, (op.source + op.n_in) * pitch + row, filled(values, 1.0), pitch)
    out = Matrix(values, op.target * pitch, pitch, 1)
    left = Matrix(frame.weights, op.weights, 1, op.n_out)
    right = Matrix(values, op.source * pitch, pitch, 1)
    height, width, depth = op.n_out, pitch, op.n_in + 1
    if rows == 1:
        left, right = right, Matrix(frame.weights, op.weights, op.n_out, 1)
        height, width = 1, op.n_out
    start = 0
    while start < depth:
        end = depth if depth - start < 2 * _DEPTH else start + _DEPTH
        finish = (ADD if start else SET) | (RECTIFY if op.relu_after and end == depth else SET)
        factors = corner(left, 0, start), corner(right, start, 0)
        multiply(out, *factors, (height, width, end - start), finish, values)
        start = end


@inlined
def _dots_are_quicker(n_in: int, n_out: int, rows: int, lanes: int) -> bool:
    """Whether the gradient costs less as dot products than after a transposition of the deltas."""
    by_dots = n_in * -(-n_out // DOT_COLUMNS) * DOT_COLUMNS * (rows / lanes + _TOTAL_COST)
    return by_dots < (n_in + _TRANSPOSE_COST) * -(-n_out // lanes) * rows


@inlined
def _add_bias_gradient(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    deltas, gradient = pointer[0].deltas, pointer[0].gradient
    pitch, lanes = pitch_of(deltas, rows), lanes_of(deltas)
    last = pitch - lanes
    spare = pointer[0].values[(op.source + op.n_in) * pitch]  # One, or zero for an unbiased op.
    for unit in range(op.n_out):
        start = (op.target + unit) * pitch
        sums = first(load(deltas, start + last), rows - last)
        for row in range(0, last, lanes):
            sums += load(deltas, start + row)
        add_to_gradient(gradient, op.weights + op.n_in * op.n_out + unit, spare * sums, pitch, mode)


@inlined
def _back_from_lone_output(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    """The gradient and the upstream deltas together, so that the inputs are read only once."""
    frame = pointer[0]
    values, deltas = frame.values, frame.deltas
    pitch, lanes = pitch_of(values, rows), lanes_of(values)
    target, is_gated, last = op.target * pitch, op.relu_before, pitch - lanes
    for unit in range(op.n_in):
        start, weight = (op.source + unit) * pitch, frame.weights[op.weights + unit]
        sums = product = filled(values, 0.0)
        for row in range(0, pitch, lanes):
            value, delta = load(values, start + row), load(deltas, target + row)
            sums, product = sums + product, value * delta
            passed = where(value > 0.0, weight * delta, 0.0) if is_gated else weight * delta
            store(deltas, start + row, passed, lanes)
        sums += first(product, rows - last)  # The last vector may end in padding.
        add_to_gradient(frame.gradient, op.weights + unit, sums, pitch, mode)
    _add_bias_gradient(pointer, op, rows, mode)


def backward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    if op.n_out == 1 and rows > 1 and mode & GRADIENT and mode & UPSTREAM and not mode & JACOBIAN:
        _back_from_lone_output(pointer, op, rows, mode)
        return
    frame = pointer[0]
    pitch, lanes = pitch_of(frame.values, rows), lanes_of(frame.values)
    inputs = Matrix(frame.values, op.source * pitch, pitch, 1)
    deltas = Matrix(frame.deltas, op.target * pitch, pitch, 1)

    if mode & GRADIENT:
        gradient = Matrix(frame.gradient, op.weights, op.n_out, 1)
        shape, finish = (op.n_in + 1, op.n_out, rows), ADD if mode & ACCUMULATE else SET
        if rows == 1:
            multiply(gradient, inputs, deltas, shape, finish, frame.values)
        elif _dots_are_quicker(op.n_in, op.n_out, rows, lanes):
            if not op.n_in % (lanes // DOT_COLUMNS):  # The biases would need tiles of their own.
                shape = (op.n_in, op.n_out, rows)
                _add_bias_gradient(pointer, op, rows, mode)
            multiply_by_dots(gradient, inputs, deltas, shape, finish, frame.gradient)
        else:
            multiply_transposed(
                gradient, inputs, deltas, shape, finish, frame.scratch, frame.counting, False
            )

    if mode & JACOBIAN:
        for i in range(op.n_in + 1):
            for j in range(op.n_out):
                weight = op.weights + i * op.n_out + j
                for row in range(0, pitch, lanes):
                    value = load(frame.values, inputs.start + i * pitch + row)
                    delta = load(frame.deltas, deltas.start + j * pitch + row)
                    store(frame.jacobian, weight * pitch + row, value * delta, pitch)

    if mode & UPSTREAM:
        upstream = Matrix(frame.deltas, op.source * pitch, pitch, 1)
        weights = Matrix(frame.weights, op.weights, op.n_out, 1)
        finish = GATE if op.relu_before else SET
        if rows == 1:
            multiply_by_dots(
                upstream, weights, deltas, (op.n_in, 1, op.n_out), finish, frame.values
            )
        else:
            multiply(upstream, weights, deltas, (op.n_in, pitch, op.n_out), finish, frame.values)
