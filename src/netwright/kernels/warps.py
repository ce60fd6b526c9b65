"""Ops that resample each image through an affine map of its own: to normalise it, or to jitter it.

The output at (u, v) from the centre is the input at (x + a·u + b·v, y + c·u + d·v) from the centre,
interpolated bilinearly, with zeros beyond the edges. The op's first memory units hold the maps.
"""

import math

import numpy as np

from netwright.kernels.compiler import inlined, inner
from netwright.kernels.convolution import clear
from netwright.kernels.frames import NOISE, FramePointer, Op, pitch_of
from netwright.kernels.machine import Floats
from netwright.kernels.random import RandomState, next_bits
from netwright.kernels.vectors import lanes_of, load, store

Affine = tuple[float, float, float, float, float, float]  # x, a, b, y, c, d
MAP_UNITS = 6
RADIUS = 0.25  # Of a rescaled image's ink, as a share of the image's side.
FAINT = 1e-9  # Ink that every image has at its centre, so that a blank one has moments too.
GRAIN = 1 / 12  # The variance of ink within one pixel.


@inlined
def _keep(values: Floats, start: int, pitch: int, affine: Affine) -> None:
    for place in range(MAP_UNITS):
        values[start + place * pitch] = affine[place]


@inlined
def _cell(position: float, length: int) -> tuple[int, float]:
    """The pixel at or before a position from the centre, and how far past it that lies."""
    position += (length - 1) / 2 + 2
    position = position if position > 0 else 0.0  # Also for NaN, which must not become an index.
    position = position if position < length + 2 else length + 2.0
    return int(position) - 2, position - int(position)


@inlined
def _pixel(values: Floats, plane: int, y: int, x: int, shape: tuple[int, int, int]) -> float:
    height, width, pitch = shape
    inside = np.uintp(y) < np.uintp(height) and np.uintp(x) < np.uintp(width)
    return float(values[np.uintp(plane + (y * width + x) * pitch)]) if inside else 0.0


@inlined
def _corners(
    values: Floats, plane: int, y: int, x: int, shape: tuple[int, int, int]
) -> tuple[float, float, float, float]:
    above = _pixel(values, plane, y, x, shape), _pixel(values, plane, y, x + 1, shape)
    return (
        *above,
        _pixel(values, plane, y + 1, x, shape),
        _pixel(values, plane, y + 1, x + 1, shape),
    )


@inner
def _resample(values: Floats, op: Op, pitch: int) -> None:
    _, height, width = op.shape
    x0, a, b = (
        values[op.memory * pitch :],
        values[(op.memory + 1) * pitch :],
        values[(op.memory + 2) * pitch :],
    )
    y0, c, d = (
        values[(op.memory + 3) * pitch :],
        values[(op.memory + 4) * pitch :],
        values[(op.memory + 5) * pitch :],
    )
    for unit in range(op.n_in):
        channel, place = divmod(unit, height * width)
        u, v = place % width - (width - 1) / 2, place // width - (height - 1) / 2
        plane, out = (
            (op.source + channel * height * width) * pitch,
            values[(op.target + unit) * pitch :],
        )
        for row in range(pitch):
            x, right = _cell(x0[row] + a[row] * u + b[row] * v, width)
            y, down = _cell(y0[row] + c[row] * u + d[row] * v, height)
            nw, ne, sw, se = _corners(values, plane + row, y, x, (height, width, pitch))
            north, south = nw + right * (ne - nw), sw + right * (se - sw)
            out[row] = north + down * (south - north)


@inlined
def _within(random: RandomState, limit: float) -> float:
    return limit * (float(next_bits(random) >> np.uint64(11)) * 2.0**-52 - 1)


def jitter(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    frame = pointer[0]
    values, random, pitch = frame.values, frame.random, pitch_of(frame.values, rows)
    if not mode & NOISE:
        for i in range(0, op.n_in * pitch, lanes_of(values)):
            value = load(values, op.source * pitch + i)
            store(values, op.target * pitch + i, value, op.n_in * pitch - i)
        return
    shift, turn, zoom = op.details[:3]
    for row in range(pitch):
        x, y, angle = _within(random, shift), _within(random, shift), _within(random, turn)
        if op.shape[1] == 1:  # A part of a sample would blur away a signal's highest frequencies.
            x, y, angle = np.rint(_within(random, math.floor(shift) + 0.5)), 0.0, 0.0
        size = 1 + _within(random, zoom)
        cosine, sine = size * math.cos(angle), size * math.sin(angle)
        _keep(values, op.memory * pitch + row, pitch, (x, cosine, -sine, y, sine, cosine))
    _resample(values, op, pitch)


@inner
def _moments(values: Floats, op: Op, pitch: int, row: int) -> tuple[float, ...]:
    """Of the ink, which is each value's square: its sum, its centre, and its three covariances."""
    channels, height, width = op.shape
    mass, x, y, xx, xy, yy = FAINT, 0.0, 0.0, 0.0, 0.0, 0.0
    for line in range(channels * height):
        v = line % height - (height - 1) / 2
        for column in range(width):
            u = column - (width - 1) / 2
            ink = float(values[(op.source + line * width + column) * pitch + row]) ** 2
            mass, x, y = mass + ink, x + ink * u, y + ink * v
            xx, xy, yy = xx + ink * u * u, xy + ink * u * v, yy + ink * v * v
    x, y = x / mass, y / mass
    return mass, x, y, xx / mass - x * x, xy / mass - x * y, yy / mass - y * y


@inlined
def _slant_and_size(op: Op, xx: float, xy: float, yy: float) -> tuple[float, float, float]:
    """Also the ink's mean square radius once it stands upright."""
    slant = xy / (yy + GRAIN) if op.details[2] else 0.0
    spread = xx + yy + 2 * GRAIN - slant * xy
    wanted = RADIUS**2 * (op.shape[1] ** 2 + op.shape[2] ** 2) / 2
    return slant, math.sqrt(spread / wanted) if op.details[1] else 1.0, spread


def normalise_forward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    values = pointer[0].values
    pitch, centres = pitch_of(values, rows), op.details[0]
    for row in range(pitch):
        _, x, y, xx, xy, yy = _moments(values, op, pitch, row)
        slant, size, _ = _slant_and_size(op, xx, xy, yy)
        affine = (centres * x, size, size * slant, centres * y, 0.0, size)
        _keep(values, op.memory * pitch + row, pitch, affine)
    _resample(values, op, pitch)


def normalise_backward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    """A pixel acts on the outputs that sample it and, through the moments, on the whole map."""
    values, deltas = pointer[0].values, pointer[0].deltas
    pitch, (_, height, width), centres = pitch_of(values, rows), op.shape, op.details[0]
    sampled = (op.memory + MAP_UNITS) * pitch
    clear(deltas, sampled, op.n_in * pitch)
    for row in range(pitch):
        mass, x0, y0, xx, xy, yy = _moments(values, op, pitch, row)
        slant, size, spread = _slant_and_size(op, xx, xy, yy)
        by_x = by_y = by_size = by_slant = 0.0
        for unit in range(op.n_in):
            place, delta = unit % (height * width), deltas[(op.target + unit) * pitch + row]
            u, v = place % width - (width - 1) / 2, place // width - (height - 1) / 2
            x, right = _cell(centres * x0 + size * (u + slant * v), width)
            y, down = _cell(centres * y0 + size * v, height)
            plane = (unit - place) * pitch + row
            nw, ne, sw, se = _corners(
                values, op.source * pitch + plane, y, x, (height, width, pitch)
            )
            along = delta * ((1 - down) * (ne - nw) + down * (se - sw))
            below = delta * ((1 - right) * (sw - nw) + right * (se - ne))
            by_x, by_y = by_x + centres * along, by_y + centres * below
            by_size += along * (u + slant * v) + below * v
            by_slant += along * size * v
            for i in range(max(y, 0), min(y + 2, height)):
                for j in range(max(x, 0), min(x + 2, width)):
                    share = (down if i > y else 1 - down) * (right if j > x else 1 - right)
                    deltas[sampled + plane + (i * width + j) * pitch] += share * delta
        by_xx = op.details[1] * by_size * size / (2 * spread)
        by_xy = op.details[2] * by_slant / (yy + GRAIN) - 2 * slant * by_xx
        by_yy = by_xx * (1 + slant**2) - by_slant * slant / (yy + GRAIN)
        for unit in range(op.n_in):
            u = unit % width - (width - 1) / 2 - x0
            v = unit // width % height - (height - 1) / 2 - y0
            by_ink = (
                by_x * u
                + by_y * v
                + by_xx * (u * u - xx)
                + by_xy * (u * v - xy)
                + by_yy * (v * v - yy)
            )
            at = (op.source + unit) * pitch + row
            deltas[at] = deltas[sampled + unit * pitch + row] + 2 * values[at] * by_ink / mass
