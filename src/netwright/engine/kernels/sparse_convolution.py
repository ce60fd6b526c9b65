"""A convolution's backward pass when most of its deltas are zero, as they are behind max pooling.

Zeros can be skipped only if a vector runs across channels, and not across rows as elsewhere. So a
vector's worth of rows at a time is turned over into scratch memory, and its results turned back.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from netwright.core.arrays import Floats
from netwright.engine.kernels.frames import Frame, Op
from netwright.engine.kernels.jit.marks import Returns, inlined, inner, instruction
from netwright.engine.kernels.machine import MOST_LANES
from netwright.engine.kernels.planes import Planes, clear, convolution_layout
from netwright.engine.kernels.tiles import transpose_tile
from netwright.engine.kernels.vectors import filled, lanes_of, load, total, where

if TYPE_CHECKING:
    from netwright.engine.kernels.jit.emitter import Emitter

Grid = tuple[int, int, int, int]
# Fewer channels would leave vectors mostly empty, and fewer taps would not repay the search.
_FEWEST_CHANNELS, _FEWEST_TAPS = MOST_LANES // 2, 128
_DENSEST = 0.26  # Of the deltas. Pooling by 2x2 leaves a quarter, and pooling by 2 too many.


def room(shape: tuple[int, ...], window: tuple[int, int], out_shape: tuple[int, ...]) -> int:
    """The scratch that `backward` needs."""
    if shape[0] < _FEWEST_CHANNELS:
        return 0
    n_taps = out_shape[0] * window[0] * (window[1] * shape[0] + MOST_LANES)
    a_row = 2 * math.prod(shape) + math.prod(out_shape) + 6 * MOST_LANES
    return 2 * n_taps + (MOST_LANES + 2) * a_row


@inlined
def _padded(count: int) -> int:
    """Room for that many numbers and for a vector that overhangs them, in whole cache lines."""
    return (count + 2 * MOST_LANES - 1) & -MOST_LANES


@inlined
def pays(frame: Frame, op: Op, pitch: int) -> bool:
    n_taps = op.shape[0] * op.details[0] * op.details[1]
    if pitch == 1 or op.shape[0] < _FEWEST_CHANNELS or n_taps < _FEWEST_TAPS:
        return False
    deltas, count = frame.deltas, op.n_out * pitch
    zeros, one = filled(deltas, 0.0), filled(deltas, 1.0)
    for i in range(op.target * pitch, op.target * pitch + count, lanes_of(deltas)):
        zeros += where(load(deltas, i) == 0.0, one, 0.0)
    return total(zeros) >= (1 - _DENSEST) * count


@inner
def _turn(frame: Frame, planes: Planes, pitch: int, start: int, is_input: bool) -> None:
    """Copy a vector's worth of rows to scratch: row by row, with the planes varying fastest."""
    signal, scratch = frame.values if is_input else frame.deltas, frame.scratch
    lanes, n_pixels = lanes_of(signal), planes.size // pitch
    step = _padded(n_pixels * planes.number)
    for pixel in range(n_pixels):
        for plane in range(0, planes.number, lanes):
            to = start + pixel * planes.number + plane
            at = planes.start + plane * planes.size + pixel * pitch
            last = min(planes.number - plane, lanes) - 1
            transpose_tile(
                scratch, to, step, signal, at, planes.size, frame.counting, 0, last, lanes
            )


@inner
def _turn_back(frame: Frame, planes: Planes, pitch: int, start: int) -> None:
    deltas, scratch = frame.deltas, frame.scratch
    lanes, n_pixels = lanes_of(deltas), planes.size // pitch
    step = _padded(n_pixels * planes.number)
    for pixel in range(n_pixels):
        for plane in range(0, planes.number, lanes):
            to = planes.start + plane * planes.size + pixel * pitch
            at, width = start + pixel * planes.number + plane, planes.number - plane
            transpose_tile(
                deltas, to, planes.size, scratch, at, step, frame.counting, 0, lanes - 1, width
            )


@inlined
def _list_nonzero(scratch: Floats, to: int, start: int, steps: int, grid: Grid) -> int:
    """Pairs of a delta and its place on a grid of (lines, columns, line step, column step)."""
    lines, columns, line_step, column_step = grid
    for y in range(lines):
        place, move = scratch.dtype.type(y * line_step), scratch.dtype.type(column_step)
        for _ in range(columns):  # With no branch, which would often be guessed wrong.
            delta = scratch[np.uintp(start)]
            scratch[np.uintp(to)], scratch[np.uintp(to + 1)] = delta, place
            to, start, place = to + 2 * (delta != 0), start + steps, place + move
    return to


@instruction(Returns.NOTHING)
def _add_runs(emit: Emitter, scratch: Any, pairs: Any, to: Any, source: Any, count: Any) -> None:
    """Add to a constant `count` of vectors those at each listed place, times its delta."""
    builder, (listed, end), one = emit.builder, pairs, emit.size(1)
    places = [emit.size(at * emit.kind.lanes) for at in range(count.constant)]
    sums = [emit.variable(emit.load(scratch, builder.add(to, place))) for place in places]
    with emit.loop(builder.sub(end, listed), 2) as pair:
        at = builder.add(listed, pair)
        delta, offset = (
            builder.load(emit.address(scratch, each, one)) for each in (at, builder.add(at, one))
        )
        start = builder.add(source, builder.fptosi(offset, one.type))
        for place, cell in zip(places, sums, strict=True):
            vector = emit.load(scratch, builder.add(start, place))
            builder.store(
                emit.math("fmuladd", emit.spread(delta), vector, builder.load(cell)), cell
            )
    for place, cell in zip(places, sums, strict=True):
        emit.store(scratch, builder.add(to, place), builder.load(cell))


@inlined
def _add_listed(scratch: Floats, listed: int, end: int, to: int, source: int, span: int) -> None:
    """Add to a run of numbers the runs at the listed places, each times its delta.

    The more sums at a time, the less each waits. Multiples of five fit a window five pixels wide.
    """
    lanes, i = lanes_of(scratch), 0
    while i + 10 * lanes <= span:
        _add_runs(scratch, (listed, end), to + i, source + i, 10)
        i += 10 * lanes
    if i + 5 * lanes <= span:
        _add_runs(scratch, (listed, end), to + i, source + i, 5)
        i += 5 * lanes
    while i + 2 * lanes <= span:
        _add_runs(scratch, (listed, end), to + i, source + i, 2)
        i += 2 * lanes
    if i < span:
        _add_runs(scratch, (listed, end), to + i, source + i, 1)


@inner
def backward(frame: Frame, op: Op, pitch: int) -> None:
    """Add to the gradient of the kernels, and write the deltas of the input."""
    source, target, tall, wide = convolution_layout(op, pitch)
    scratch, maps, channels = frame.scratch, target.number, source.number
    lanes, columns, area = lanes_of(scratch), target.line // pitch, target.size // pitch
    run, line = wide * channels, op.shape[2] * channels  # Of a window, and of the input.
    span = (run + lanes - 1) & -lanes
    # In scratch: the kernels, their gradient, the inputs, their deltas, the outputs', and a list.
    n_taps, in_step, out_step = maps * tall * span, _padded(op.n_in), _padded(op.n_out)
    inputs, upstream = 2 * n_taps, lanes * in_step
    outputs = inputs + 2 * upstream
    listed = outputs + lanes * out_step
    clear(scratch, 0, 2 * n_taps)
    for o in range(maps):
        for m in range(tall):
            for i in range(run):
                weight = frame.weights[np.uintp(op.weights + (m * run + i) * maps + o)]
                scratch[np.uintp((o * tall + m) * span + i)] = weight

    for row in range(0, pitch, lanes):
        these = Planes(source.start + row, channels, source.height, source.line, source.size)
        _turn(frame, these, pitch, inputs, True)
        _turn(frame, Planes(target.start + row, op.n_out, 1, pitch, pitch), pitch, outputs, False)
        for lane in range(lanes):
            image, deltas = inputs + lane * in_step, outputs + lane * out_step
            for o in range(maps):
                grid = target.height, columns, line, channels
                end = _list_nonzero(scratch, listed, deltas + o * area, 1, grid)
                if end > listed:
                    for m in range(tall):
                        to = n_taps + (o * tall + m) * span
                        _add_listed(scratch, listed, end, to, image + m * line, span)
            clear(scratch, image + upstream, in_step)
            for y in range(target.height):
                for x in range(columns):
                    grid = 1, maps, 0, tall * span
                    end = _list_nonzero(scratch, listed, deltas + y * columns + x, area, grid)
                    if end > listed:
                        for m in range(tall):
                            to = image + upstream + (y + m) * line + x * channels
                            _add_listed(scratch, listed, end, to, m * span, span)
        _turn_back(frame, these, pitch, inputs + upstream)

    for o in range(maps):
        for m in range(tall):
            for i in range(run):
                part = scratch[np.uintp(n_taps + (o * tall + m) * span + i)]
                frame.gradient[np.uintp(op.weights + (m * run + i) * maps + o)] += part
