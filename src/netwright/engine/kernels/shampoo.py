"""One-sided Shampoo as an update rule: a dense layer's step is whitened on the side of its inputs.

The second memory holds Adam's squares, then for each layer its statistics and its preconditioner,
then room to work in.
"""

import numpy as np

from netwright.core.arrays import Floats
from netwright.engine.kernels.descent import UpdatePointer, adam
from netwright.engine.kernels.jit.marks import inlined, inner
from netwright.engine.kernels.matrices import Matrix, multiply
from netwright.engine.kernels.tiles import ADD, SET
from netwright.engine.kernels.vectors import filled, first, lanes_of, load, store, total

_adam = inlined(adam)
_RISE, _FALL = 2.3, 1.8  # s·(2.3 - 1.8s²) lifts a small s fast, and keeps the others in [0.5, 1].


@inner
def _scale(out: Floats, start: int, source: Floats, origin: int, count: int, factor: float) -> float:
    """Copy numbers times a factor, and return the sum of their squares from before."""
    squares = filled(out, 0.0)
    for i in range(0, count, lanes_of(out)):
        value = first(load(source, origin + i), count - i)
        squares += value * value
        store(out, start + i, factor * value, count - i)
    return float(total(squares))


@inner
def _product(memory: Floats, out: int, left: int, right: int, size: int) -> None:
    factors = Matrix(memory, left, size, 1), Matrix(memory, right, size, 1)
    multiply(Matrix(memory, out, size, 1), *factors, (size, size, size), SET, memory)


@inlined
def _inverse_root(memory: Floats, out: int, matrix: int, size: int, room: int, n_steps: int) -> None:
    """Roughly matrix^-½, up to a factor, by Newton-Schulz steps. Few of them damp it."""
    area = size * size
    rest, step, spare = room, room + area, room + 2 * area
    norm = np.sqrt(_scale(memory, rest, memory, matrix, area, 1.0))
    _scale(memory, rest, memory, rest, area, 1 / (norm + 1e-30))
    for number in range(n_steps):
        _scale(memory, step, memory, rest, area, -_FALL)
        for i in range(step, step + area, size + 1):
            memory[i] += _RISE
        if number:
            _product(memory, spare, step, out, size)
        _scale(memory, out, memory, spare if number else step, area, 1.0)
        if number < n_steps - 1:
            _product(memory, spare, step, rest, size)
            _product(memory, rest, spare, step, size)


def shampoo(pointer: UpdatePointer, rate: float, step: int) -> None:
    _adam(pointer, rate, step)
    update = pointer[0]
    parameters, gradient, means = update.parameters, update.gradient, update.first_memory
    memory, settings = update.second_memory, update.settings
    beta1, decay = settings[0], settings[3]
    size_, keep, every, n_newton, room, ahead = settings[4], settings[5], int(settings[6]), int(settings[7]), int(settings[8]), settings[9]
    for at in range(10, len(settings), 4):
        start, height, width = int(settings[at]), int(settings[at + 1]), int(settings[at + 2])
        statistics, count = int(settings[at + 3]), height * width
        preconditioner = statistics + height * height
        if step < 8 or step % 4 == 0:
            norm = np.sqrt(_scale(memory, room, gradient, start, count, 1.0)) + 1e-30
            for i in range(height):
                for j in range(width):
                    memory[np.uintp(room + j * height + i)] = gradient[np.uintp(start + i * width + j)] / (norm * norm)
            _scale(memory, statistics, memory, statistics, height * height, keep)
            factors = Matrix(gradient, start, width, 1), Matrix(memory, room, height, 1)
            multiply(Matrix(memory, statistics, height, 1), *factors, (height, height, width), ADD, memory)
        if step % every == 0 or (step < every and step & (step - 1) == 0):
            _inverse_root(memory, preconditioner, statistics, height, room, n_newton)
        for i in range(start, start + count, lanes_of(means)):
            slope = load(gradient, i)
            mean = beta1 * load(means, i) + (1 - beta1) * slope
            store(means, i, mean, start + count - i)
            store(gradient, i, mean + ahead * slope, start + count - i)
        factors = Matrix(memory, preconditioner, height, 1), Matrix(gradient, start, width, 1)
        multiply(Matrix(memory, room, width, 1), *factors, (height, width, height), SET, memory)
        stride = rate * size_ * np.sqrt(count / (_scale(memory, room, memory, room, count, 1.0) + 1e-30))
        _scale(parameters, start, parameters, start, count - width, 1 - rate * decay)
        for i in range(0, count, lanes_of(means)):
            store(parameters, start + i, load(parameters, start + i) - stride * load(memory, room + i), count - i)
