"""Matrix products and transposition on flat buffers."""

from typing import NamedTuple

from netwright.core.arrays import Floats, Indices
from netwright.engine.kernels.jit.marks import inlined, inner
from netwright.engine.kernels.machine import MOST_LANES
from netwright.engine.kernels.tiles import (
    DOT_COLUMNS,
    TILE_VECTORS,
    dot_tile,
    multiply_tile,
    transpose_tile,
)
from netwright.engine.kernels.vectors import lanes_of

Shape = tuple[int, int, int]  # Of a product: its rows, its columns, and the length of each sum.
PANEL = TILE_VECTORS * MOST_LANES  # Columns transposed at a time: the widest tile's worth.


class Matrix(NamedTuple):
    data: Floats
    start: int
    row_step: int
    column_step: int  # Only the left factor of a product may have a step other than 1.


@inlined
def corner(matrix: Matrix, row: int, column: int) -> Matrix:
    """The part of a matrix from that row and column on."""
    start = matrix.start + row * matrix.row_step + column * matrix.column_step
    return Matrix(matrix.data, start, matrix.row_step, matrix.column_step)


@inner
def multiply(
    out: Matrix, left: Matrix, right: Matrix, shape: Shape, finish: int, gates: Floats
) -> None:
    """out = left·right."""
    height, width, depth = shape
    lanes, column = lanes_of(out.data), 0
    widest = TILE_VECTORS * lanes
    while column < width:
        # A tile of one vector is slow, so the one before it leaves it a second.
        leaves_one = TILE_VECTORS > 2 and widest < width - column <= widest + lanes
        row, columns = 0, min(widest - lanes if leaves_one else widest, width - column)
        while row < height:
            tiles = corner(out, row, column), corner(left, row, 0), corner(right, 0, column)
            rest = (height - row, columns, depth)
            row += multiply_tile((*tiles, Matrix(gates, 0, 0, 0)), rest, finish, ())
        column += columns


@inner
def transpose(out: Matrix, source: Matrix, rows: Indices, count: int, width: int) -> None:
    """out[j, i] = source[rows[i], j] for i < count; the last vector is padded with the last row."""
    lanes = lanes_of(out.data)
    for row in range(0, count, lanes):
        for column in range(0, width, lanes):
            transpose_tile(
                out.data,
                out.start + column * out.row_step + row,
                out.row_step,
                source.data,
                source.start + column,
                source.row_step,
                rows,
                row,
                count - 1,
                width - column,
            )


@inner
def multiply_by_dots(
    out: Matrix, left: Matrix, right: Matrix, shape: Shape, finish: int, gates: Floats
) -> None:
    """out = left·rightᵀ as dot products of rows, which is best if they are long or few."""
    height, width, depth = shape
    row = covered = 0
    while row < height:  # A tile is at least as tall as wide, so its rows stay in the cache.
        for column in range(0, width, DOT_COLUMNS):
            tiles = corner(out, row, column), corner(left, row, 0), corner(right, column, 0)
            rest = (height - row, width - column, depth)
            covered = dot_tile((*tiles, Matrix(gates, 0, 0, 0)), rest, finish, ())
        row += covered


@inlined
def multiply_transposed(
    out: Matrix,
    left: Matrix,
    right: Matrix,
    shape: Shape,
    finish: int,
    scratch: Floats,
    counting: Indices,
    lower_only: bool,
) -> None:
    """out = left·rightᵀ, turning `right` over one cached panel at a time."""
    height, width, depth = shape
    panel = Matrix(scratch, 0, PANEL, 1)
    for column in range(0, width, PANEL):
        columns, row = min(PANEL, width - column), column if lower_only else 0
        transpose(panel, corner(right, column, 0), counting, columns, depth)
        part = (height - row, columns, depth)
        multiply(corner(out, row, column), corner(left, row, 0), panel, part, finish, scratch)
