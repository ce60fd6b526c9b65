"""Register tiles: the two pieces of matrix work that must be unrolled while code is generated."""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from netwright.engine.kernels.jit.marks import Returns, instruction
from netwright.engine.kernels.machine import N_REGISTERS, VECTOR_BYTES

if TYPE_CHECKING:
    from netwright.engine.kernels.jit.emitter import Emitter

# The most rows in a tile, by its width in vectors. The sums, one row of the right factor and one
# number of the left must all stay in registers.
_TALLEST = {4: 6, 3: 8, 2: 8, 1: 8} if N_REGISTERS == 32 else {2: 6, 1: 8}
TILE_VECTORS = max(_TALLEST)
DOT_COLUMNS = 4 if VECTOR_BYTES == 64 else 2

# How a product is stored: as it is, added to what was there, through a ReLU, or zeroed wherever
# `gates`, laid out like the product, is not positive. A product with repeats may also be added to
# a bias for each row, which `gates` then holds. ADD and RECTIFY combine.
SET, ADD, RECTIFY, GATE, BIAS = 0, 1, 2, 4, 8


class _Operand:
    """A `Matrix` in generated code."""

    def __init__(self, emit: Emitter, fields: list[Any]) -> None:
        self.builder = emit.builder
        self.array, self.start, self.row_step, self.column_step = fields

    def index(self, row: Any, column: Any, contiguous: bool = True) -> Any:
        builder = self.builder
        row, column = (self.start.type(i) if isinstance(i, int) else i for i in (row, column))
        across = column if contiguous else builder.mul(column, self.column_step)
        return builder.add(builder.add(self.start, builder.mul(row, self.row_step)), across)


@contextlib.contextmanager
def _repeating(emit: Emitter, repeats: Any, *factors: _Operand) -> Iterator[list[_Operand]]:
    """A loop for each (count, left step, right step), which moves the factors along their data."""
    builder, moved = emit.builder, list(map(copy.copy, factors))
    with contextlib.ExitStack() as loops:
        for count, *steps in repeats:
            index = loops.enter_context(emit.loop(count))
            for factor, step in zip(moved, steps, strict=True):
                factor.start = builder.add(factor.start, builder.mul(index, step))
        yield moved


def _emit_tile(
    emit: Emitter, operands: list[_Operand], height: int, vectors: int, arguments: list[Any]
) -> None:
    builder, lanes = emit.builder, emit.kind.lanes
    (out, *factors, gates), (width, depth, finish, repeats) = operands, arguments
    cells = list(itertools.product(range(height), range(0, vectors * lanes, lanes)))
    sums = {cell: emit.variable(emit.zero) for cell in cells}

    def when(choice: int) -> Any:
        bit = builder.and_(finish, finish.type(choice))
        return builder.if_then(builder.icmp_signed("!=", bit, finish.type(0)))

    with when(ADD):
        for cell in cells:
            builder.store(emit.load(out.array, out.index(*cell)), sums[cell])
    if repeats:
        with when(BIAS):
            for (row, _), cell in sums.items():
                bias = emit.address(gates.array, gates.index(row, 0), depth.type(1))
                builder.store(emit.spread(builder.load(bias)), cell)

    with (
        _repeating(emit, repeats, *factors) as (left, right),
        emit.loop(depth) as k,
    ):
        across = {
            column: emit.load(right.array, right.index(k, column))
            for column in range(0, vectors * lanes, lanes)
        }
        for row in range(height):
            index = left.index(row, k, contiguous=False)
            factor = emit.spread(builder.load(emit.address(left.array, index, index.type(1))))
            for column, vector in across.items():
                cell = sums[row, column]
                builder.store(emit.math("fmuladd", factor, vector, builder.load(cell)), cell)

    with when(RECTIFY):
        for cell in sums.values():
            negative = builder.fcmp_ordered("<", builder.load(cell), emit.zero)
            builder.store(builder.select(negative, emit.zero, builder.load(cell)), cell)
    with when(GATE):
        for place, cell in sums.items():
            is_open = builder.fcmp_ordered(
                ">", emit.load(gates.array, out.index(*place)), emit.zero
            )
            builder.store(builder.select(is_open, builder.load(cell), emit.zero), cell)

    last = (vectors - 1) * lanes
    room = builder.sub(width, width.type(last))
    for row, column in cells:
        if column != last:
            emit.store(out.array, out.index(row, column), builder.load(sums[row, column]))
    with builder.if_else(emit.fills_vector(room)) as (whole, part):
        with whole:
            for row in range(height):
                emit.store(out.array, out.index(row, last), builder.load(sums[row, last]))
        with part:
            for row in range(height):
                value = builder.load(sums[row, last])
                emit.store_first(out.array, out.index(row, last), value, room)


@instruction(Returns.INTEGER)
def multiply_tile(emit: Emitter, matrices: Any, shape: Any, finish: Any, repeats: Any) -> Any:
    """Of (out, left, right, gates), multiply the largest tile that fits, and return its height.

    Every sum runs through the depth in order, so no result depends on the tile that held it.
    With `repeats`, it goes on through the products of the moved factors, as a convolution does.
    """

    builder, operands = emit.builder, [_Operand(emit, matrix) for matrix in matrices]
    rows, columns, depth = shape
    done, covered = builder.append_basic_block("done"), emit.variable(rows)
    for vectors, tallest in _TALLEST.items():
        wide_enough = builder.icmp_signed(">", columns, emit.size((vectors - 1) * emit.kind.lanes))
        with builder.if_then(wide_enough):
            for tall in tallest, 4, 1:
                fits = builder.icmp_signed(">=", rows, emit.size(tall))
                if tall == 6:  # Of 8 or 9 rows, two tiles of 4 leave fewer to do one by one.
                    halved = builder.lshr(rows, emit.size(1))
                    fits = builder.and_(fits, builder.icmp_signed("!=", halved, emit.size(4)))
                with builder.if_then(fits):
                    _emit_tile(emit, operands, tall, vectors, [columns, depth, finish, repeats])
                    builder.store(emit.size(tall), covered)
                    builder.branch(done)
    builder.branch(done)
    builder.position_at_end(done)
    return builder.load(covered)


def _totals(emit: Emitter, vectors: list[Any]) -> Any:
    """One vector whose lane i is the sum of vectors[i]; there is one for each lane."""
    for step in _halvings(emit):
        vectors = [
            emit.builder.fadd(*_swap_blocks(emit, vectors[row], vectors[row + step], step))
            for row in range(step)
        ]
    return vectors[0]


def _emit_dots(
    emit: Emitter, operands: list[_Operand], width: int, shape: list[Any], finish: Any, repeats: Any
) -> None:
    builder, lanes = emit.builder, emit.kind.lanes
    (out, *factors, gates), (rows, columns, depth), height = operands, shape, lanes // width
    sums = [emit.variable(emit.zero) for _ in range(lanes)]
    # Past an edge the last row or column stands in, and repeats its sums.
    lefts = [emit.at_most(row, rows) for row in range(height)]
    rights = [emit.at_most(column, columns) for column in range(width)]

    def add_products(read: Callable[[Any, Any], Any], k: Any) -> None:
        across = [read(right.array, right.index(column, k)) for column in rights]
        down = [read(left.array, left.index(row, k)) for row in lefts]
        for cell, (a, b) in zip(sums, itertools.product(down, across), strict=True):
            builder.store(emit.math("fmuladd", a, b, builder.load(cell)), cell)

    whole = builder.and_(depth, depth.type(-lanes))
    with _repeating(emit, repeats, *factors) as (left, right):
        with emit.loop(whole, lanes) as k:
            add_products(emit.load, k)
        with builder.if_then(builder.icmp_signed("<", whole, depth)):
            rest = builder.sub(depth, whole)
            add_products(lambda array, index: emit.load_first(array, index, rest), whole)

    totals = _totals(emit, [builder.load(cell) for cell in sums])
    adding = builder.icmp_signed("==", finish, finish.type(ADD))
    if width == 1:  # The column is contiguous.
        is_open = builder.fcmp_ordered(">", emit.load(gates.array, out.start), emit.zero)
        gating = builder.icmp_signed("==", finish, finish.type(GATE))
        totals = builder.select(gating, builder.select(is_open, totals, emit.zero), totals)
        runs = [(out.start, totals, builder.add(lefts[-1], rows.type(1)))]
    else:  # Narrow vectors, since a masked store takes as long as the sums on some processors.
        emit, room = emit.with_lanes(width), builder.add(rights[-1], rows.type(1))
        turn = [emit.integers(range(row * width, (row + 1) * width)) for row in range(height)]
        runs = [
            (out.index(row, 0), builder.shuffle_vector(totals, totals, order), room)
            for row, order in zip(lefts, turn, strict=True)
        ]
    earlier = [emit.load(out.array, index) for index, _, _ in runs]
    for (index, value, room), old in zip(runs, earlier, strict=True):
        value = builder.select(adding, builder.fadd(value, old), value)
        emit.store_some(out.array, index, value, room)


@instruction(Returns.INTEGER)
def dot_tile(emit: Emitter, matrices: Any, shape: Any, finish: Any, repeats: Any) -> Any:
    """Of (out, left, right, gates), fill a vector's worth of out = left·rightᵀ; return its height.

    The tile is DOT_COLUMNS wide, unless all of `out` is one contiguous column, which alone can
    be gated.
    """

    builder, operands = emit.builder, [_Operand(emit, matrix) for matrix in matrices]
    is_column = builder.icmp_signed("==", operands[0].row_step, emit.size(1))
    with builder.if_else(is_column) as (column, block):
        with column:
            _emit_dots(emit, operands, 1, shape, finish, repeats)
        with block:
            _emit_dots(emit, operands, DOT_COLUMNS, shape, finish, repeats)
    lanes = emit.kind.lanes
    return builder.select(is_column, emit.size(lanes), emit.size(lanes // DOT_COLUMNS))


def _halvings(emit: Emitter) -> list[int]:
    return [emit.kind.lanes >> halving for halving in range(1, emit.kind.lanes.bit_length())]


def _swap_blocks(emit: Emitter, upper: Any, lower: Any, step: int) -> tuple[Any, Any]:
    """Exchange the odd blocks of `step` lanes in one vector with the even blocks of the other."""
    lanes, shuffle = emit.kind.lanes, emit.builder.shuffle_vector
    low = emit.integers(lanes + i - step if i & step else i for i in range(lanes))
    high = emit.integers(lanes + i if i & step else i + step for i in range(lanes))
    return shuffle(upper, lower, low), shuffle(upper, lower, high)


def _transposed(emit: Emitter, vectors: list[Any]) -> list[Any]:
    for step in _halvings(emit):
        for row in (row for row in range(len(vectors)) if not row & step):
            pair = _swap_blocks(emit, vectors[row], vectors[row + step], step)
            vectors[row], vectors[row + step] = pair
    return vectors


@instruction(Returns.NOTHING)
def transpose_tile(
    emit: Emitter,
    out: Any,
    out_start: Any,
    out_step: Any,
    source: Any,
    start: Any,
    step: Any,
    rows: Any,
    first_row: Any,
    last_row: Any,
    width: Any,
) -> None:
    """Write up to a vector's `width` columns of the listed source rows as rows of `out`.

    Lane i comes from rows[first_row + i], and lanes past `last_row` repeat that row.
    """
    builder, size = emit.builder, start.type
    starts = []
    for lane in range(emit.kind.lanes):
        place = builder.add(first_row, size(lane))
        place = builder.select(builder.icmp_signed("<", place, last_row), place, last_row)
        row = builder.load(emit.address(rows, place, size(1)))
        starts.append(builder.add(start, builder.mul(row, step)))

    def write(column: int, vector: Any) -> None:
        emit.store(out, builder.add(out_start, builder.mul(size(column), out_step)), vector)

    with builder.if_else(emit.fills_vector(width), likely=True) as (whole, part):
        with whole:
            vectors = [emit.load(source, index) for index in starts]
            for column, vector in enumerate(_transposed(emit, vectors)):
                write(column, vector)
        with part:
            vectors = [emit.load_first(source, index, width) for index in starts]
            for column, vector in enumerate(_transposed(emit, vectors)):
                with builder.if_then(builder.icmp_signed("<", size(column), width)):
                    write(column, vector)
