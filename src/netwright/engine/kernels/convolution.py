"""The convolution op. Its weights are K[m, n, channel, map], and then a bias for each map.

A line of a plane is one stretch of memory, for all the rows of a chunk. So the op is a matrix
product whose right factor slides over the input, with nothing copied and no case for a lone row.
"""

from netwright.engine.kernels import sparse_convolution
from netwright.engine.kernels.frames import (
    ACCUMULATE,
    GRADIENT,
    JACOBIAN,
    UPSTREAM,
    Frame,
    FramePointer,
    Op,
    pitch_of,
)
from netwright.engine.kernels.jit.marks import inlined, inner
from netwright.engine.kernels.matrices import Matrix, Shape, corner
from netwright.engine.kernels.planes import Planes, clear, convolution_layout
from netwright.engine.kernels.tiles import (
    ADD,
    BIAS,
    DOT_COLUMNS,
    TILE_VECTORS,
    dot_tile,
    multiply_tile,
)
from netwright.engine.kernels.vectors import filled, first, lanes_of, load, store, total

Repeat = tuple[int, int, int]  # A count, and how far the left and the right factor move each time.
_BAND = 1024  # Numbers of each plane in a tile of the gradient, which stays in the first cache.


@inner
def _slide(
    matrices: tuple[Matrix, Matrix, Matrix, Matrix],
    shape: Shape,
    finish: int,
    repeats: tuple[Repeat, Repeat],
) -> None:
    """Of (out, left, right, biases), out = left·right, summed over the repeats."""
    (out, left, right, biases), (height, width, depth) = matrices, shape
    for column in range(0, width, TILE_VECTORS * lanes_of(out.data)):
        row = 0
        while row < height:
            factors = corner(left, row, 0), corner(right, 0, column)
            tiles = (corner(out, row, column), *factors, corner(biases, row, 0))
            row += multiply_tile(tiles, (height - row, width - column, depth), finish, repeats)


def forward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    values, weights = pointer[0].values, pointer[0].weights
    pitch = pitch_of(values, rows)
    source, target, tall, wide = convolution_layout(op, pitch)
    tap = source.number * target.number
    down, across = (tall, wide * tap, source.line), (wide, tap, pitch)
    through = (source.number, target.number, source.size)
    outer, (depth, weight_step, value_step) = (
        (across, through) if source.number >= wide else (through, across)  # The longer goes inside.
    )
    left = Matrix(weights, op.weights, 1, weight_step)
    biases = Matrix(weights, op.weights + tall * wide * tap, 1, 1)
    for y in range(target.height):
        out = Matrix(values, target.start + y * target.line, target.size, 1)
        right = Matrix(values, source.start + y * source.line, value_step, 1)
        _slide((out, left, right, biases), (target.number, target.line, depth), BIAS, (down, outer))


@inner
def _add_gradient(frame: Frame, op: Op, pitch: int) -> None:
    source, target, tall, wide = convolution_layout(op, pitch)
    maps, tap = target.number, source.number * target.number
    # A tile's rows are channels or, if those are too few to fill it, the taps of one line.
    across, through = (wide, tap, pitch), (source.number, maps, source.size)
    (n_outer, outer_weights, outer_values), (count, weight_step, value_step) = (
        (across, through) if source.number >= min(wide, 4) else (through, across)
    )
    band = max(_BAND // target.line, 1)
    for y in range(0, target.height, band):
        lines = ((min(band, target.height - y), source.line, target.line),)
        for o in range(0, maps, DOT_COLUMNS):
            deltas = Matrix(
                frame.deltas, target.start + o * target.size + y * target.line, target.size, 1
            )
            row = covered = 0
            while row < count:
                for m in range(tall):
                    for n in range(n_outer):
                        weight = op.weights + m * wide * tap + n * outer_weights + o
                        unit = source.start + (y + m) * source.line + n * outer_values
                        out = corner(Matrix(frame.gradient, weight, weight_step, 1), row, 0)
                        inputs = corner(Matrix(frame.values, unit, value_step, 1), row, 0)
                        shape = (count - row, maps - o, target.line)
                        covered = dot_tile((out, inputs, deltas, out), shape, ADD, lines)
                row += covered


@inlined
def _add_bias_gradient(frame: Frame, target: Planes, biases: int) -> None:
    deltas, lanes = frame.deltas, lanes_of(frame.deltas)
    whole = target.size & -(2 * lanes)
    for o in range(target.number):
        start = target.start + o * target.size
        even = odd = filled(deltas, 0.0)
        for i in range(start, start + whole, 2 * lanes):
            even, odd = even + load(deltas, i), odd + load(deltas, i + lanes)
        for i in range(whole, target.size, lanes):
            even += first(load(deltas, start + i), target.size - i)
        frame.gradient[biases + o] += total(even + odd)


@inner
def _write_jacobian(frame: Frame, op: Op, pitch: int) -> None:
    source, target, tall, wide = convolution_layout(op, pitch)
    fan_in = tall * wide * source.number
    for k in range(fan_in + 1):
        tap, channel = divmod(k, source.number)
        inputs = (
            source.start + channel * source.size + tap // wide * source.line + tap % wide * pitch
        )
        for o in range(target.number):
            deltas, weight = target.start + o * target.size, op.weights + k * target.number + o
            for row in range(0, pitch, lanes_of(frame.values)):
                sums = filled(frame.values, 0.0)
                for y in range(target.height):
                    for x in range(row, target.line, pitch):
                        term = load(frame.deltas, deltas + y * target.line + x)
                        if k < fan_in:
                            term *= load(frame.values, inputs + y * source.line + x)
                        sums += term
                store(frame.jacobian, weight * pitch + row, sums, pitch)


def backward(pointer: FramePointer, op: Op, rows: int, mode: int) -> None:
    frame = pointer[0]
    pitch = pitch_of(frame.values, rows)
    source, target, tall, wide = convolution_layout(op, pitch)
    tap = source.number * target.number
    if mode & GRADIENT:
        if not mode & ACCUMULATE:
            clear(frame.gradient, op.weights, tall * wide * tap + target.number)
        _add_bias_gradient(frame, target, op.weights + tall * wide * tap)
        if mode & (UPSTREAM | JACOBIAN) == UPSTREAM and sparse_convolution.pays(frame, op, pitch):
            sparse_convolution.backward(frame, op, pitch)
            return
        _add_gradient(frame, op, pitch)
    if mode & JACOBIAN:
        _write_jacobian(frame, op, pitch)
    if mode & UPSTREAM:
        for y in range(source.height):
            start = source.start + y * source.line
            for channel in range(source.number):
                clear(frame.deltas, start + channel * source.size, source.line)
            # Only these lines of the window reach this line of the input.
            top, bottom = max(y - target.height + 1, 0), min(y + 1, tall)
            repeats = (1, 0, 0), (bottom - top, wide * tap, -target.line)
            right = Matrix(frame.deltas, target.start + (y - top) * target.line, target.size, 1)
            for n in range(wide):
                out = Matrix(frame.deltas, start + n * pitch, source.size, 1)
                left = Matrix(frame.weights, op.weights + (top * wide + n) * tap, target.number, 1)
                shape = (source.number, target.line, target.number)
                _slide((out, left, right, left), shape, ADD, repeats)
