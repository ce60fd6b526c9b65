"""Ops that treat each input alone: a learnt slope, periodic and piecewise features, a clamp."""

import numpy as np

from netwright.core.arrays import Floats
from netwright.engine.kernels.frames import (
    JACOBIAN,
    REMEMBER,
    UPSTREAM,
    FramePointer,
    Op,
    add_to_gradient,
    pitch_of,
)
from netwright.engine.kernels.functions import clip, sine_and_cosine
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


# The piecewise op has `setting` inputs with ramps. Its constants are its reach, the number of ramps
# of each input, and then a gain and an offset for every ramp.
def piecewise_forward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    values, weights = pointer[0].values, pointer[0].weights
    pitch, lanes, n_ramped = pitch_of(values, rows), lanes_of(values), int(op.setting)
    n_functions, step = op.n_out - op.n_in, n_ramped * pitch
    for i in range(0, n_functions * pitch, lanes):
        store(values, op.target * pitch + i, filled(values, 0.0), n_functions * pitch - i)
    copy(values, (op.target + n_functions) * pitch, op.source * pitch, op.n_in * pitch)
    weight, ramp = op.weights, 1 + n_ramped
    for unit in range(n_ramped):
        read, write = (op.source + unit) * pitch, (op.target + unit) * pitch
        for _ in range(int(constant(values, op.callback, 1 + unit))):
            gain = constant(values, op.callback, ramp)
            offset = constant(values, op.callback, ramp + 1)
            for function in range(write, write + n_functions * pitch, step):
                factor = weights[np.uintp(weight)]
                for row in range(0, pitch, lanes):
                    height = clip(gain * load(values, read + row) + offset, 1.0)
                    height = load(values, function + row) + factor * height
                    store(values, function + row, height, pitch)
                weight += 1
            ramp += 2


def piecewise_backward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    frame = pointer[0]
    values, deltas = frame.values, frame.deltas
    pitch, lanes, n_ramped = pitch_of(values, rows), lanes_of(values), int(op.setting)
    n_functions, step = op.n_out - op.n_in, n_ramped * pitch
    weight, ramp = op.weights, 1 + n_ramped
    for unit in range(n_ramped):
        read, write = (op.source + unit) * pitch, (op.target + unit) * pitch
        passed = write + n_functions * pitch
        for _ in range(int(constant(values, op.callback, 1 + unit))):
            gain = constant(values, op.callback, ramp)
            offset = constant(values, op.callback, ramp + 1)
            span = max(constant(values, op.callback, 0) * gain, 1.0)
            for function in range(write, passed, step):
                sums = filled(values, 0.0)
                for row in range(0, pitch, lanes):
                    line = gain * load(values, read + row) + offset
                    delta = load(deltas, function + row)
                    sums += delta * clip(line, 1.0)
                    if mode & JACOBIAN:
                        store(frame.jacobian, weight * pitch + row, delta * clip(line, 1.0), pitch)
                    if mode & UPSTREAM:
                        part = (gain / span * frame.weights[weight]) * delta
                        part = where(line < -span, 0.0, where(line < span, part, 0.0))
                        store(deltas, passed + row, load(deltas, passed + row) + part, pitch)
                add_to_gradient(frame.gradient, weight, sums, pitch, mode)
                weight += 1
            ramp += 2
    if mode & UPSTREAM:
        copy(deltas, op.source * pitch, (op.target + n_functions) * pitch, op.n_in * pitch)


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
