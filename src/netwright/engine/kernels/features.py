"""Ops that treat each input alone: a learnt slope, periodic features and a clamp."""

from netwright.core.arrays import Floats
from netwright.engine.kernels.frames import (
    JACOBIAN,
    REMEMBER,
    FramePointer,
    Op,
    add_to_gradient,
    pitch_of,
)
from netwright.engine.kernels.functions import sine_and_cosine
from netwright.engine.kernels.jit.marks import inlined
from netwright.engine.kernels.vectors import constant, filled, lanes_of, load, store, where


@inlined
def copy(signal: Floats, target: int, source: int, count: int) -> None:
    for i in range(0, count, lanes_of(signal)):
        store(signal, target + i, load(signal, source + i), count - i)


def slope_forward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    values, weights = pointer[0].values, pointer[0].weights
    pitch = pitch_of(values, rows)
    for unit in range(op.n_in):
        source, target = (op.source + unit) * pitch, (op.target + unit) * pitch
        slope = weights[op.weights + unit]
        for row in range(0, pitch, lanes_of(values)):
            store(values, target + row, slope * load(values, source + row), pitch)


def slope_backward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    frame = pointer[0]
    values, deltas, pitch = frame.values, frame.deltas, pitch_of(frame.values, rows)
    for unit in range(op.n_in):
        source, target = (op.source + unit) * pitch, (op.target + unit) * pitch
        weight = op.weights + unit
        slope, sums = frame.weights[weight], filled(values, 0.0)
        for row in range(0, pitch, lanes_of(values)):
            delta = load(deltas, target + row)
            by_slope = delta * load(values, source + row)
            sums += by_slope
            store(deltas, source + row, slope * delta, pitch)
            if mode & JACOBIAN:
                store(frame.jacobian, weight * pitch + row, by_slope, pitch)
        add_to_gradient(frame.gradient, weight, sums, pitch, mode)


# The periodic op passes its inputs on, then adds waves cos(frequency·x + phase). Wave k reads input
# k modulo `setting`, and its two weights lie side by side.
def periodic_forward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    values, weights = pointer[0].values, pointer[0].weights
    pitch, lanes = pitch_of(values, rows), lanes_of(values)
    source, target, count = op.source * pitch, op.target * pitch, op.n_in * pitch
    copy(values, target, source, count)
    for wave in range(op.n_out - op.n_in):
        read = source + wave % int(op.setting) * pitch
        write, memory = target + count + wave * pitch, (op.memory + wave) * pitch
        frequency, phase = weights[op.weights + 2 * wave], weights[op.weights + 2 * wave + 1]
        for row in range(0, pitch, lanes):
            sine, cosine = sine_and_cosine(frequency * load(values, read + row) + phase)
            store(values, write + row, cosine, pitch)
            if mode & REMEMBER:
                store(values, memory + row, 0.0 - sine, pitch)


def periodic_backward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    frame = pointer[0]
    values, deltas = frame.values, frame.deltas
    pitch, lanes = pitch_of(values, rows), lanes_of(values)
    source, target, count = op.source * pitch, op.target * pitch, op.n_in * pitch
    for wave in range(op.n_out - op.n_in):
        unit = wave % int(op.setting) * pitch
        read, passed = source + unit, target + unit
        write, memory = target + count + wave * pitch, (op.memory + wave) * pitch
        weight = op.weights + 2 * wave
        frequency = frame.weights[weight]
        frequency_sums = phase_sums = filled(values, 0.0)
        for row in range(0, pitch, lanes):
            by_phase = load(deltas, write + row) * load(values, memory + row)
            by_frequency = by_phase * load(values, read + row)
            frequency_sums += by_frequency
            phase_sums += by_phase
            store(deltas, passed + row, load(deltas, passed + row) + frequency * by_phase, pitch)
            if mode & JACOBIAN:
                store(frame.jacobian, weight * pitch + row, by_frequency, pitch)
                store(frame.jacobian, (weight + 1) * pitch + row, by_phase, pitch)
        add_to_gradient(frame.gradient, weight, frequency_sums, pitch, mode)
        add_to_gradient(frame.gradient, weight + 1, phase_sums, pitch, mode)
    copy(deltas, source, target, count)


# The clamp's constants are a place, a low and a high bound for each of `setting` inputs.
def clamp_forward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    values = pointer[0].values
    pitch = pitch_of(values, rows)
    copy(values, op.target * pitch, op.source * pitch, op.n_in * pitch)
    for number in range(int(op.setting)):
        start = (op.target + int(constant(values, op.callback, 3 * number))) * pitch
        low = constant(values, op.callback, 3 * number + 1)
        high = constant(values, op.callback, 3 * number + 2)
        for row in range(0, pitch, lanes_of(values)):
            value = load(values, start + row)
            held = where(value < low, low, where(value > high, high, value))
            store(values, start + row, held, pitch)
            slope = where(held == value, filled(values, 1.0), 0.0)
            store(values, (op.memory + number) * pitch + row, slope, pitch)


def clamp_backward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    values, deltas = pointer[0].values, pointer[0].deltas
    pitch = pitch_of(values, rows)
    copy(deltas, op.source * pitch, op.target * pitch, op.n_in * pitch)
    for number in range(int(op.setting)):
        start = (op.source + int(constant(values, op.callback, 3 * number))) * pitch
        for row in range(0, pitch, lanes_of(values)):
            slope = load(values, (op.memory + number) * pitch + row)
            store(deltas, start + row, slope * load(deltas, start + row), pitch)
