"""The mini-batch loop, and the update rules that it calls by address."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netwright.core.arrays import Doubles, Floats, Indices
from netwright.engine.kernels.frames import (
    GRADIENT,
    NOISE,
    REMEMBER,
    Frame,
    FramePointer,
    call,
    pointer_to,
)
from netwright.engine.kernels.jit.marks import address_of, inlined, inner, kernel
from netwright.engine.kernels.jit.signatures import INTEGER, REAL, ArrayType, PointerType, TupleType
from netwright.engine.kernels.passes import Rows, sweep_chunks
from netwright.engine.kernels.penalties import Terms, add_terms
from netwright.engine.kernels.random import shuffle
from netwright.engine.kernels.vectors import (
    filled,
    first,
    flush_denormals,
    lanes_of,
    load,
    restore_denormals,
    sqrt,
    store,
    total,
    where,
)

# Neighbouring parameters that learn alike. A table of these is far smaller than a rate for each.
STRETCH = np.dtype([("start", np.intp), ("end", np.intp), ("pace", "f8"), ("decayed", "f8")])


class Update(NamedTuple):
    """What a rule works on. It knows nothing of layers."""

    parameters: Floats
    gradient: Floats
    first_memory: Floats
    second_memory: Floats
    stretches: NDArray[np.void]
    settings: NDArray[np.float64]


UpdatePointer = Any


@functools.cache
def rule_address(rule: Callable[..., None], dtype: DTypeLike) -> int:
    """Compile `rule(update pointer, rate, step number from 1)` for one precision."""
    floats = [ArrayType(np.dtype(dtype))] * 4
    update = TupleType(Update, (*floats, ArrayType(STRETCH), ArrayType(REAL)))
    return address_of(rule, PointerType(update), REAL, INTEGER)


def adam(pointer: UpdatePointer, rate: float, step: int) -> None:
    update = pointer[0]
    parameters, means, squares = update.parameters, update.first_memory, update.second_memory
    beta1, beta2, epsilon, decay = update.settings[:4]
    unbias = np.sqrt(1 - beta2 ** float(step))
    floor, stride = filled(parameters, epsilon * unbias), rate * unbias / (1 - beta1 ** float(step))
    for stretch in update.stretches:
        size = filled(parameters, stride * stretch.pace)
        shrink, end = filled(parameters, rate * decay * stretch.decayed), stretch.end
        for i in range(stretch.start, end, lanes_of(parameters)):
            gradient, value = load(update.gradient, i), load(parameters, i)
            mean = beta1 * load(means, i) + (1 - beta1) * gradient
            square = beta2 * load(squares, i) + (1 - beta2) * gradient * gradient
            value -= shrink * value + size * mean / (sqrt(square) + floor)
            store(means, i, mean, end - i)
            store(squares, i, square, end - i)
            store(parameters, i, value, end - i)


def plain(pointer: UpdatePointer, rate: float, step: int) -> None:
    update = pointer[0]
    parameters = update.parameters
    for stretch in update.stretches:
        size, end = filled(parameters, rate * stretch.pace), stretch.end
        for i in range(stretch.start, end, lanes_of(parameters)):
            store(parameters, i, load(parameters, i) - size * load(update.gradient, i), end - i)


def momentum(pointer: UpdatePointer, rate: float, step: int) -> None:
    """The share of the last move that is kept is `constant` + `per_rate`·rate."""
    update = pointer[0]
    parameters, moves = update.parameters, update.first_memory
    constant, per_rate, looks_ahead = update.settings
    kept = filled(parameters, constant + per_rate * rate)
    for stretch in update.stretches:
        size, end = filled(parameters, rate * stretch.pace), stretch.end
        for i in range(stretch.start, end, lanes_of(parameters)):
            push = size * load(update.gradient, i)
            move = kept * load(moves, i) - push
            store(moves, i, move, end - i)
            if looks_ahead:
                move = kept * move - push
            store(parameters, i, load(parameters, i) + move, end - i)


@inner
def _add_decay(update: Update, weight_decay: float) -> float:
    """Add the gradient of ½·weight_decay·Σw², and return its value."""
    squares = filled(update.gradient, 0.0)
    for stretch in update.stretches:
        for i in range(stretch.start, stretch.end, lanes_of(update.gradient)):
            value = stretch.decayed * first(load(update.parameters, i), stretch.end - i)
            squares += value * value
            gradient = load(update.gradient, i) + weight_decay * value
            store(update.gradient, i, gradient, stretch.end - i)
    return 0.5 * weight_decay * total(squares)


@inner
def _keep_signs(update: Update, signs: Floats) -> None:
    """Stop at zero each parameter that has crossed it against its sign. NaN passes through."""
    end = update.stretches[len(update.stretches) - 1].end
    for i in range(0, end, lanes_of(signs)):
        value = load(update.parameters, i)
        store(update.parameters, i, where(value * load(signs, i) < 0.0, 0.0, value), end - i)


@inlined
def _spread(parameters: Floats, param_index: Indices, weights: Floats) -> None:
    """Set the weights that the parameters own."""
    for weight, owner in enumerate(param_index):
        if owner >= 0:
            weights[weight] = parameters[owner]


class EpochTests(NamedTuple):
    """Held-out rows in two halves, and what a slice records of each epoch that it finishes."""

    first: Indices
    second: Indices
    losses: Doubles  # Epochs by halves: the sums over their rows. It has no rows if nobody asks.
    parameters: Floats  # Epochs by parameters.


@inner
def _test(pointer: FramePointer, table: Rows, live: Floats, tests: EpochTests, epoch: int) -> None:
    for half, rows in enumerate((tests.first, tests.second)):
        tests.losses[epoch, half] = sweep_chunks(pointer, table, rows, 1.0, 0)
    for place in range(tests.parameters.shape[1]):
        tests.parameters[epoch, place] = live[place]


class Steps(NamedTuple):
    """One slice of training."""

    rule: int
    taken: int  # Steps taken before this slice,
    place: int  # and how many of them in the current epoch.
    rates: NDArray[np.float64]  # One for each step.
    batch: int
    order: Indices
    shuffles: bool  # Whether each epoch begins by shuffling the order.
    epoch_losses: NDArray[np.float64]  # Sums over rows, from the slice's first epoch on.
    signs: Floats  # That each parameter must keep, or 0. Empty if none has any.
    tests: EpochTests


@kernel
def descend(
    frame: Frame,
    table: Rows,
    update: Update,
    steps: Steps,
    param_index: Indices,
    weight_decay: float,
    terms: Terms | None,
) -> None:
    """`param_index` is empty if the frame's weights and gradient are the update's own.

    Without terms, this compiles to a loop that holds none of their code.
    """
    before, pointer, update_pointer = flush_denormals(), pointer_to(frame), pointer_to(update)
    per_epoch = (len(steps.order) + steps.batch - 1) // steps.batch
    epoch, place = 0, steps.place
    _spread(update.parameters, param_index, frame.weights)
    for step in range(len(steps.rates)):
        if place == 0 and steps.shuffles:
            shuffle(frame.random, steps.order)
        rows = steps.order[place * steps.batch : (place + 1) * steps.batch]
        if len(param_index):
            update.gradient[:] = 0
        mode = REMEMBER | NOISE | GRADIENT
        loss = sweep_chunks(pointer, table, rows, 1 / len(rows), mode)
        if terms is not None:
            loss += add_terms(terms, table, rows, 1 / len(rows), mode & GRADIENT)
        for weight, owner in enumerate(param_index):
            if owner >= 0:
                update.gradient[owner] += frame.gradient[weight]
        if weight_decay:
            loss += _add_decay(update, weight_decay)
        steps.epoch_losses[epoch] += loss * len(rows)
        call(steps.rule, (update_pointer, steps.rates[step], steps.taken + step + 1))
        if len(steps.signs):
            _keep_signs(update, steps.signs)
        _spread(update.parameters, param_index, frame.weights)
        place += 1
        if place == per_epoch:
            if len(steps.tests.losses):
                _test(pointer, table, update.parameters, steps.tests, epoch)
            epoch, place = epoch + 1, 0
    restore_denormals(before)
