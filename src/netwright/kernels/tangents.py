"""Ops that carry a direction through a network, and that differentiate its units further."""

from netwright.kernels import functions
from netwright.kernels.activations import OpKernel
from netwright.kernels.compiler import inlined
from netwright.kernels.frames import ACCUMULATE, GRADIENT, FramePointer, Op, pitch_of
from netwright.kernels.matrices import Matrix, multiply
from netwright.kernels.tiles import SET
from netwright.kernels.vectors import Vec, filled, lanes_of, load, sqrt, store, where

# An op names its units by their place here, counted from 1.
UNIT_NAMES = ("logistic", "tanh", "scaled-tanh", "silu", "softclip", "relu", "linear")
_LOGISTIC, _TANH, _SCALED_TANH, _SILU, _SOFTCLIP, _RELU = range(1, 7)


@inlined
def _of_tanh(v: Vec, height: float, gain: float) -> tuple[Vec, Vec, Vec]:
    t = functions.tanh(gain * v)
    slope = (height * gain) * (1.0 - t * t)
    return slope, (-2 * gain) * t * slope, (gain * gain) * slope * (6.0 * t * t - 2.0)


@inlined
def _derivatives(unit: float, v: Vec) -> tuple[Vec, Vec, Vec]:
    """φ′, φ″ and φ‴."""
    if unit == _LOGISTIC:
        return _of_tanh(v, 0.5, 0.5)
    if unit == _TANH:
        return _of_tanh(v, 1.0, 1.0)
    if unit == _SCALED_TANH:
        return _of_tanh(v, 1.7159, 2 / 3)
    if unit == _SILU:
        one, two, three = _of_tanh(v, 0.5, 0.5)
        gate = 0.5 + 0.5 * functions.tanh(0.5 * v)
        return gate + v * one, 2.0 * one + v * two, 3.0 * two + v * three
    if unit == _SOFTCLIP:
        square = 1.0 / (1.0 + v * v * (1 / 9))
        slope = square * sqrt(square)
        bend = slope * square * (-1 / 3)
        return slope, v * bend, bend * (1.0 - (5 / 9) * v * v * square)
    zero = filled(v, 0.0)
    return where(v > 0.0, 1.0, zero) if unit == _RELU else zero + 1.0, zero, zero


def _derived_unit(order: int) -> OpKernel:
    """An activation whose value is that derivative of φ, and whose slope is the next."""

    def forward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
        values, pitch = pointer[0].values, pitch_of(pointer[0].values, rows)
        count = op.n_in * pitch
        for i in range(0, count, lanes_of(values)):
            derivatives = _derivatives(op.setting, load(values, op.source * pitch + i))
            store(values, op.target * pitch + i, derivatives[order - 1], count - i)
            store(values, op.memory * pitch + i, derivatives[order], count - i)

    forward.__qualname__ = f"derivative_{order}_forward"  # Names its cache and symbol.
    return forward


DERIVED_UNITS = {order: _derived_unit(order) for order in (1, 2)}


def add_through_slopes(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    """Backward, for potentials that the unit itself has already given its deltas."""
    values, deltas, pitch = pointer[0].values, pointer[0].deltas, pitch_of(pointer[0].values, rows)
    source, count = op.source * pitch, op.n_in * pitch
    for i in range(0, count, lanes_of(values)):
        more = load(deltas, op.target * pitch + i) * load(values, op.memory * pitch + i)
        store(deltas, source + i, load(deltas, source + i) + more, count - i)


def unbiased_dense(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    """u = Wᵀt. With zeros in place of the ones, the dense op's backward kernel serves it too."""
    frame = pointer[0]
    values, pitch = frame.values, pitch_of(frame.values, rows)
    for row in range(0, pitch, lanes_of(values)):
        store(values, (op.source + op.n_in) * pitch + row, filled(values, 0.0), pitch)
    out = Matrix(values, op.target * pitch, pitch, 1)
    left = Matrix(frame.weights, op.weights, 1, op.n_out)
    right = Matrix(values, op.source * pitch, pitch, 1)
    multiply(out, left, right, (op.n_out, pitch, op.n_in), SET, values)


def times_slopes(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    """t = φ′·u, where the op's memory is the output of the op that gave φ′."""
    values, pitch = pointer[0].values, pitch_of(pointer[0].values, rows)
    count = op.n_in * pitch
    for i in range(0, count, lanes_of(values)):
        product = load(values, op.source * pitch + i) * load(values, op.memory * pitch + i)
        store(values, op.target * pitch + i, product, count - i)


def to_both_factors(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    """Backward for `times_slopes`. The deltas of φ′ add up over all directions."""
    values, deltas, pitch = pointer[0].values, pointer[0].deltas, pitch_of(pointer[0].values, rows)
    source, slopes, count = op.source * pitch, op.memory * pitch, op.n_in * pitch
    for i in range(0, count, lanes_of(values)):
        delta = load(deltas, op.target * pitch + i)
        store(deltas, source + i, delta * load(values, slopes + i), count - i)
        so_far = load(deltas, slopes + i)
        store(deltas, slopes + i, so_far + delta * load(values, source + i), count - i)


def idle_weights(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    """Backward, for a first op that holds `setting` weights which the loss does not depend on."""
    if mode & GRADIENT and not mode & ACCUMULATE:
        for weight in range(int(op.setting)):
            pointer[0].gradient[op.weights + weight] = 0
