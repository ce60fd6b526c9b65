"""One-sided Shampoo as an update rule: a layer's step is whitened on the side of its inputs.

The settings are Adam's four, then where free room starts in the second memory and a number of
Newton-Schulz steps, then `LAYER_FIELDS` numbers for each whitened layer. Adam moves the stretches.
"""

import numpy as np

from netwright.core.arrays import Floats
from netwright.engine.kernels.descent import Update, UpdatePointer, adam
from netwright.engine.kernels.jit.marks import inlined, inner
from netwright.engine.kernels.matrices import Matrix, multiply
from netwright.engine.kernels.tiles import ADD, SET
from netwright.engine.kernels.vectors import filled, first, lanes_of, load, store, total

# Its first weight, its inputs with the bias, its units, where its statistics and then its
# preconditioner lie in the second memory, and the steps between two refreshes of that.
LAYER_FIELDS = 5
_N_SETTINGS = 6
_STEP_SIZE = 0.25  # Root mean square, as a part of the rate. Adam's steps are about as large.
_LOOK_AHEAD = 0.1  # The latest gradient's extra weight, as in Nesterov's momentum.
_SAMPLE_EVERY, _KEPT = 4, 0.7  # Steps between samples for the statistics, and what each one keeps.
_RISE, _FALL = 2.3, 1.8  # s·(2.3 - 1.8s²) lifts a small s fast, and keeps the others in [0.5, 1].
_TINY = 1e-30

_adam = inlined(adam)


@inner
def _scale(out: Floats, start: int, source: Floats, origin: int, count: int, gain: float) -> None:
    for i in range(0, count, lanes_of(out)):
        store(out, start + i, gain * load(source, origin + i), count - i)


@inner
def _squares(data: Floats, start: int, count: int) -> float:
    sums = filled(data, 0.0)
    for i in range(0, count, lanes_of(data)):
        value = first(load(data, start + i), count - i)
        sums += value * value
    return float(total(sums)) + _TINY


@inner
def _product(memory: Floats, out: int, left: int, right: int, size: int) -> None:
    factors = Matrix(memory, left, size, 1), Matrix(memory, right, size, 1)
    multiply(Matrix(memory, out, size, 1), *factors, (size, size, size), SET, memory)


@inlined
def _inverse_root(
    memory: Floats, out: int, matrix: int, size: int, room: int, n_steps: int
) -> None:
    """Roughly matrix^-½, up to a factor, by Newton-Schulz steps. Stopping early damps it."""
    area = size * size
    rest, step, spare = room, room + area, room + 2 * area
    _scale(memory, rest, memory, matrix, area, _squares(memory, matrix, area) ** -0.5)
    for number in range(n_steps):
        _scale(memory, step, memory, rest, area, -_FALL)
        for diagonal in range(step, step + area, size + 1):
            memory[diagonal] += _RISE
        if number:
            _product(memory, spare, step, out, size)
        _scale(memory, out, memory, spare if number else step, area, 1.0)
        if number < n_steps - 1:
            _product(memory, spare, step, rest, size)
            _product(memory, rest, spare, step, size)


@inlined
def _add_sample(update: Update, start: int, height: int, width: int, out: int, room: int) -> None:
    """Add G·Gᵀ to the statistics, for a gradient G of unit length."""
    gradient, memory = update.gradient, update.second_memory
    for row in range(height):
        for unit in range(width):
            memory[np.uintp(room + unit * height + row)] = gradient[
                np.uintp(start + row * width + unit)
            ]
    _scale(memory, room, memory, room, height * width, 1 / _squares(memory, room, height * width))
    _scale(memory, out, memory, out, height * height, _KEPT)
    factors = Matrix(gradient, start, width, 1), Matrix(memory, room, height, 1)
    multiply(Matrix(memory, out, height, 1), *factors, (height, height, width), ADD, memory)


def shampoo(pointer: UpdatePointer, rate: float, step: int) -> None:
    _adam(pointer, rate, step)
    update = pointer[0]
    parameters, gradient, means = update.parameters, update.gradient, update.first_memory
    memory, settings, lanes = update.second_memory, update.settings, lanes_of(means)
    beta1, decay, room, n_steps = settings[0], settings[3], int(settings[4]), int(settings[5])
    for at in range(_N_SETTINGS, len(settings), LAYER_FIELDS):
        start, height, width = int(settings[at]), int(settings[at + 1]), int(settings[at + 2])
        statistics, refresh_every = int(settings[at + 3]), int(settings[at + 4])
        preconditioner, count = statistics + height * height, height * width
        if step < 2 * _SAMPLE_EVERY or step % _SAMPLE_EVERY == 0:
            _add_sample(update, start, height, width, statistics, room)
        if step % refresh_every == 0 or step == 1 or step == 4 or step == 12:
            _inverse_root(memory, preconditioner, statistics, height, room, n_steps)

        for i in range(start, start + count, lanes):
            mean = beta1 * load(means, i) + (1 - beta1) * load(gradient, i)
            store(means, i, mean, start + count - i)
            store(gradient, i, mean + _LOOK_AHEAD * load(gradient, i), start + count - i)
        factors = Matrix(memory, preconditioner, height, 1), Matrix(gradient, start, width, 1)
        multiply(Matrix(memory, room, width, 1), *factors, (height, width, height), SET, memory)
        stride = rate * _STEP_SIZE * np.sqrt(count / _squares(memory, room, count))
        _scale(parameters, start, parameters, start, count - width, 1 - rate * decay)
        for i in range(0, count, lanes):
            moved = load(parameters, start + i) - stride * load(memory, room + i)
            store(parameters, start + i, moved, count - i)
