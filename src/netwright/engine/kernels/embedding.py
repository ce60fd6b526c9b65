"""The ops of an embedding. Each passes its first `setting` inputs on as they are."""

import numpy as np

from netwright.engine.kernels.features import copy
from netwright.engine.kernels.frames import ACCUMULATE, GRADIENT, FramePointer, Op, pitch_of
from netwright.engine.kernels.vectors import constant, filled, lanes_of, load, store


def pass_forward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    """The other outputs are left to a dense op."""
    pitch = pitch_of(pointer[0].values, rows)
    copy(pointer[0].values, op.target * pitch, op.source * pitch, int(op.setting) * pitch)


def pass_backward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    pitch = pitch_of(pointer[0].values, rows)
    copy(pointer[0].deltas, op.source * pitch, op.target * pitch, int(op.setting) * pitch)


# A look-up reads the other inputs as numbers of rows in its weights. Its constant is how many there
# are; the biases follow them. A row's sum is made in the op's memory, with a lane for each output.
def lookup_forward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    values, weights = pointer[0].values, pointer[0].weights
    pitch, n_numbers = pitch_of(values, rows), int(op.setting)
    width, sums = op.n_out - n_numbers, op.memory * pitch
    biases = op.weights + int(constant(values, op.callback, 0)) * width
    copy(values, op.target * pitch, op.source * pitch, n_numbers * pitch)
    for row in range(pitch):
        for lane in range(0, width, lanes_of(values)):
            found = load(weights, biases + lane)
            for unit in range(op.source + n_numbers, op.source + op.n_in):
                index = int(values[np.uintp(unit * pitch + row)])
                if index >= 0:
                    found += load(weights, op.weights + index * width + lane)
            store(values, sums + lane, found, width - lane)
        for unit in range(width):
            place = (op.target + n_numbers + unit) * pitch + row
            values[np.uintp(place)] = values[np.uintp(sums + unit)]


def lookup_backward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    """Only the gradient. A network that needs more takes the embedding in its dense form."""
    if not mode & GRADIENT:
        return
    values, deltas, gradient = pointer[0].values, pointer[0].deltas, pointer[0].gradient
    pitch, lanes, n_numbers = pitch_of(values, rows), lanes_of(values), int(op.setting)
    width, n_rows = op.n_out - n_numbers, int(constant(values, op.callback, 0))
    turned, end = op.memory * pitch, op.weights + (n_rows + 1) * width
    if not mode & ACCUMULATE:
        for i in range(op.weights, end, lanes):
            store(gradient, i, filled(gradient, 0.0), end - i)
    for unit in range(width):
        for row in range(rows):
            delta = deltas[np.uintp((op.target + n_numbers + unit) * pitch + row)]
            values[np.uintp(turned + row * width + unit)] = delta
    for unit in range(n_numbers, op.n_in + 1):
        for row in range(rows):
            index = (
                int(values[np.uintp((op.source + unit) * pitch + row)])
                if unit < op.n_in
                else n_rows
            )
            for lane in range(0, width if index >= 0 else 0, lanes):
                at = op.weights + index * width + lane
                delta = load(values, turned + row * width + lane)
                store(gradient, at, load(gradient, at) + delta, width - lane)
