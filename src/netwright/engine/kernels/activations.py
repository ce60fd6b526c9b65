"""Ops that treat every number alone. Each leaves its slopes for one shared backward pass."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from netwright.core.networks.activations import (
    EXP_TOP,
    PIECEWISE_LINES,
    SCALED_TANH_GAIN,
    SCALED_TANH_HEIGHT,
)
from netwright.engine.kernels import functions
from netwright.engine.kernels.frames import (
    NOISE,
    REMEMBER,
    FramePointer,
    Op,
    OpKernel,
    call,
    pitch_of,
)
from netwright.engine.kernels.jit.marks import inlined
from netwright.engine.kernels.random import next_bits
from netwright.engine.kernels.vectors import (
    Vec,
    filled,
    lanes_of,
    load,
    sqrt,
    store,
    uniform,
    where,
)

Pair = tuple[Vec, Vec]
Triple = tuple[Vec, Vec, Vec]
_EXP_KNEE = math.log(EXP_TOP)


def _elementwise(name: str, curve: Callable[[Vec], tuple[Vec, ...]], place: int) -> OpKernel:
    """The op whose value stands at that place among the curve's results, before its slope."""

    def forward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
        values = pointer[0].values
        pitch = pitch_of(values, rows)
        source, target, memory = op.source * pitch, op.target * pitch, op.memory * pitch
        count = op.n_in * pitch
        for i in range(0, count, lanes_of(values)):
            results = curve(load(values, source + i))
            store(values, target + i, results[place], count - i)
            if mode & REMEMBER:
                store(values, memory + i, results[place + 1], count - i)

    forward.__qualname__ = name  # Names its file in the cache.
    return forward


class ActivationOps(NamedTuple):
    """The ops that give φ, φ′ and φ″. Only penalties use the last two."""

    value: OpKernel
    first_derivative: OpKernel
    second_derivative: OpKernel


def _ops(value_and_slope: Callable[[Vec], Pair], slopes: Callable[[Vec], Triple]) -> ActivationOps:
    """From φ and φ′, as quick as they can be, and from φ′, φ″ and φ‴."""
    name = value_and_slope.__name__.lstrip("_")
    return ActivationOps(
        _elementwise(name, inlined(value_and_slope), place=0),
        _elementwise(f"{name}_first_derivative", inlined(slopes), place=0),
        _elementwise(f"{name}_second_derivative", inlined(slopes), place=1),
    )


def _straight_ops(value_and_slope: Callable[[Vec], Pair]) -> ActivationOps:
    """For a curve made of straight lines."""
    curve = inlined(value_and_slope)
    return _ops(value_and_slope, lambda v: (curve(v)[1], filled(v, 0.0), filled(v, 0.0)))


@inlined
def _tanh_slopes(v: Vec, height: float, gain: float) -> Triple:
    """Of height·tanh(gain·v)."""
    t = functions.tanh(gain * v)
    slope = (height * gain) * (1.0 - t * t)
    return slope, (-2 * gain) * t * slope, (gain * gain) * slope * (6.0 * t * t - 2.0)


def _linear(v: Vec) -> Pair:
    return v, filled(v, 1.0)


def _logistic(v: Vec) -> Pair:
    y = 1.0 / (1.0 + functions.exp(0.0 - v))
    return y, y - y * y


def _tanh(v: Vec) -> Pair:
    y = functions.tanh(v)
    return y, 1.0 - y * y


def _scaled_tanh(v: Vec) -> Pair:
    y = functions.tanh(v * SCALED_TANH_GAIN)
    return SCALED_TANH_HEIGHT * y, (SCALED_TANH_HEIGHT * SCALED_TANH_GAIN) * (1.0 - y * y)


def _relu(v: Vec) -> Pair:
    return where(v < 0.0, 0.0, v), where(v > 0.0, 1.0, filled(v, 0.0))


def _silu(v: Vec) -> Pair:
    gate = 1.0 / (1.0 + functions.exp(0.0 - v))
    y = v * gate
    return y, gate + y - y * gate


def _silu_slopes(v: Vec) -> Triple:
    one, two, three = _tanh_slopes(v, 0.5, 0.5)
    gate = 0.5 + 0.5 * functions.tanh(0.5 * v)
    return gate + v * one, 2.0 * one + v * two, 3.0 * two + v * three


def _softclip(v: Vec) -> Pair:
    shrink = 1.0 / sqrt(1.0 + v * v * (1 / 9))
    return v * shrink, shrink * shrink * shrink


def _softclip_slopes(v: Vec) -> Triple:
    square = 1.0 / (1.0 + v * v * (1 / 9))
    slope = square * sqrt(square)
    bend = slope * square * (-1 / 3)
    return slope, v * bend, bend * (1.0 - (5 / 9) * v * v * square)


def _piecewise_sigmoid(v: Vec) -> Pair:
    size = functions.clip(where(v < 0.0, 0.0 - v, v), 1e9)  # The flat line times infinity is NaN.
    gain, height = PIECEWISE_LINES[0]
    tail, slope = (0.5 - height) - gain * size, filled(v, gain)  # Its distance from 0 or 1.
    for gain, height in PIECEWISE_LINES[1:]:
        line = (0.5 - height) - gain * size
        tail, slope = where(line > tail, line, tail), where(line > tail, gain, slope)
    return where(v < 0.0, tail, 1.0 - tail), slope


def _exp(v: Vec) -> Pair:
    below = where(v > _EXP_KNEE, _EXP_KNEE, v)
    slope = functions.exp(below)
    return slope + EXP_TOP * (v - below), slope


def _exp_slopes(v: Vec) -> Triple:
    bend = where(v > _EXP_KNEE, 0.0, functions.exp(v))
    return where(v > _EXP_KNEE, EXP_TOP, bend), bend, bend


ACTIVATION_OPS = {
    "logistic": _ops(_logistic, lambda v: _tanh_slopes(v, 0.5, 0.5)),
    "tanh": _ops(_tanh, lambda v: _tanh_slopes(v, 1.0, 1.0)),
    "scaled-tanh": _ops(
        _scaled_tanh, lambda v: _tanh_slopes(v, SCALED_TANH_HEIGHT, SCALED_TANH_GAIN)
    ),
    "relu": _straight_ops(_relu),
    "silu": _ops(_silu, _silu_slopes),
    "piecewise-sigmoid": _straight_ops(_piecewise_sigmoid),
    "linear": _straight_ops(_linear),
    "softclip": _ops(_softclip, _softclip_slopes),
    "exp": _ops(_exp, _exp_slopes),
}


def through_slopes(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    values, deltas = pointer[0].values, pointer[0].deltas
    pitch = pitch_of(values, rows)
    source, target, memory = op.source * pitch, op.target * pitch, op.memory * pitch
    count = op.n_in * pitch
    for i in range(0, count, lanes_of(values)):
        store(deltas, source + i, load(deltas, target + i) * load(values, memory + i), count - i)


def softmax(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    values = pointer[0].values
    pitch = pitch_of(values, rows)
    for row in range(0, pitch, lanes_of(values)):
        top, mass = load(values, op.source * pitch + row), filled(values, 0.0)
        for k in range(1, op.n_in):
            potential = load(values, (op.source + k) * pitch + row)
            top = where(potential > top, potential, top)
        for k in range(op.n_in):
            mass += functions.exp(load(values, (op.source + k) * pitch + row) - top)
        for k in range(op.n_in):
            output = functions.exp(load(values, (op.source + k) * pitch + row) - top) / mass
            store(values, (op.target + k) * pitch + row, output, pitch)
            store(values, (op.memory + k) * pitch + row, output, pitch)


def through_softmax(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    """δ ← y·(δ - Σyδ), with y the outputs that were remembered."""
    values, deltas = pointer[0].values, pointer[0].deltas
    pitch = pitch_of(values, rows)
    for row in range(0, pitch, lanes_of(values)):
        mean = filled(values, 0.0)
        for k in range(op.n_in):
            output = load(values, (op.memory + k) * pitch + row)
            mean += output * load(deltas, (op.target + k) * pitch + row)
        for k in range(op.n_in):
            output = load(values, (op.memory + k) * pitch + row)
            delta = output * (load(deltas, (op.target + k) * pitch + row) - mean)
            store(deltas, (op.source + k) * pitch + row, delta, pitch)


def dropout(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    frame = pointer[0]
    values, pitch = frame.values, pitch_of(frame.values, rows)
    source, target, memory = op.source * pitch, op.target * pitch, op.memory * pitch
    count, rate, seed = op.n_in * pitch, 0.0, np.intp(0)
    if mode & NOISE:
        rate, seed = op.setting, np.intp(next_bits(frame.random) >> np.uint64(32))
    kept = filled(values, 1 / (1 - rate))
    for i in range(0, count, lanes_of(values)):
        slope = where(uniform(values, seed + i) < rate, 0.0, kept)
        store(values, target + i, load(values, source + i) * slope, count - i)
        store(values, memory + i, slope, count - i)


def callback(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    """Hand the potentials to Python, with the places for the values and the slopes."""
    values = pointer[0].values
    pitch = pitch_of(values, rows)
    unit = pitch * values.itemsize
    start = np.intp(values.ctypes.data)
    places = (start + op.source * unit, start + op.target * unit, start + op.memory * unit)
    call(op.callback, (*places, op.n_in * pitch))
